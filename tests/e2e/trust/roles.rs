use gpucensus_collector::access::need_of;
use gpucensus_proto::token::{Secret, Token};
use gpucensus_tests::{
    collector::Collector,
    wire::{WireAgent, block_on, connect, report},
};
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{Code, Request, client::Grpc};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

/// Every RPC of every service that the collector says it has.
async fn rpcs(admin: &Token) -> Vec<String> {
    let mut client = ServerReflectionClient::new(connect(&admin.target, &admin.secret).await.unwrap());
    let request = ServerReflectionRequest {
        message_request: Some(MessageRequest::ListServices(String::new())),
        ..Default::default()
    };
    let mut replies = client.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner();
    let Some(MessageResponse::ListServicesResponse(list)) = replies.message().await.unwrap().unwrap().message_response
    else {
        panic!("no list of services");
    };
    let sets = [
        gpucensus_proto::DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut rpcs = Vec::new();
    for file in sets.into_iter().flat_map(|bytes| FileDescriptorSet::decode(bytes).unwrap().file) {
        for service in &file.service {
            rpcs.extend(
                service.method.iter().map(|it| format!("/{}.{}/{}", file.package(), service.name(), it.name())),
            );
        }
    }
    assert!(list.service.len() > 5);
    assert!(list.service.iter().all(|service| rpcs.iter().any(|rpc| rpc.starts_with(&format!("/{}/", service.name)))));
    rpcs
}

/// Written apart from the collector's table, so that a slip in either shows.
fn may_call(holder: &str, rpc: &str) -> bool {
    match rpc.rsplit('.').next().unwrap().split_once('/').unwrap() {
        ("Health", _) => true,
        ("AgentService", "Stream") => holder == "node",
        ("AgentService", "Enrol") => ["join", "admin"].contains(&holder),
        (
            "InventoryService" | "RunService" | "ShowService" | "HistoryService" | "AuditService" | "TrustService"
            | "ServerReflection",
            _,
        ) => ["read", "admin"].contains(&holder),
        _ => holder == "admin",
    }
}

#[test]
fn every_rpc_admits_only_its_roles() {
    let collector = Collector::start();
    let admin = collector.admin_token();
    let mut holders =
        vec![("node", WireAgent::joined(&admin, report("a", [1])).secret), ("stranger", Secret::generate())];
    holders.extend(["join", "read", "admin"].map(|role| (role, collector.token(role).parse().unwrap())));
    block_on(async {
        for rpc in rpcs(&admin).await {
            assert!(need_of(&rpc).is_some(), "{rpc} is not in the table");
            for (holder, secret) in &holders {
                let mut grpc = Grpc::new(connect(&admin.target, secret).await.unwrap());
                grpc.ready().await.unwrap();
                let codec = tonic_prost::ProstCodec::<(), ()>::default();
                let code = grpc
                    .server_streaming(Request::new(()), rpc.parse().unwrap(), codec)
                    .await
                    .err()
                    .map(|it| it.code());
                // The stranger's calls soon pass the limit on failed logins.
                let refused =
                    matches!(code, Some(Code::Unauthenticated | Code::PermissionDenied | Code::ResourceExhausted));
                assert_eq!(!refused, may_call(holder, &rpc), "{holder} calling {rpc} got {code:?}");
                assert_ne!(code, Some(Code::Unimplemented), "{rpc}");
            }
        }
    });
}

#[test]
fn a_node_reports_only_as_itself() {
    let collector = Collector::start();
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    agent.tell(|it| *it = report("b", [1, 2]));
    assert_eq!(crate::history::gpus(&collector, "node"), ["a", "a"]);
}
