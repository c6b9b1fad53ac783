//! `ShowService`.

use gpucensus_proto::v1::{self, show_response::Part, show_service_server::ShowService};
use tonic::Request;

use super::{Answer, Grpc, Parts, inventory::send, time};
use crate::{Shown, Subject};

#[tonic::async_trait]
impl ShowService for Grpc {
    type ShowStream = Parts<v1::ShowResponse>;

    async fn show(&self, request: Request<v1::ShowRequest>) -> Answer<Self::ShowStream> {
        let v1::ShowRequest { name, at } = request.into_inner();
        let Shown { is_node, nodes, departed, findings, history, notes } =
            self.0.show(Subject::Name(name), time(at)).await?;
        let head = Part::Head(v1::ShowHead { is_node, notes: Some((&notes).into()) });
        let nodes = nodes.into_iter().map(move |found| {
            let node = Some(v1::Node::new(&found.node, found.node.gpus.iter(), gpucensus_proto::VbiosPlace::Spec));
            Part::Node(v1::ShownNode { node, cards: found.positions, departed })
        });
        let findings = findings.into_iter().map(|finding| Part::Finding((&finding).into()));
        let parts = [head]
            .into_iter()
            .chain(nodes)
            .chain(findings)
            .chain(history.into_iter().map(|it| Part::Change(it.into())));
        Ok(send(parts.map(|part| v1::ShowResponse { part: Some(part) })))
    }
}
