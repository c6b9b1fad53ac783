//! The gRPC handlers. By the time one runs, `access` has admitted the caller.

mod admin;
mod agent;
mod audit;
mod history;
mod inventory;
mod run;
mod show;

use std::{pin::Pin, sync::Arc};

use futures_util::Stream;
use gpucensus_model::Filter;
use gpucensus_proto::v1::{
    admin_service_server::AdminServiceServer, agent_service_server::AgentServiceServer,
    audit_service_server::AuditServiceServer, history_service_server::HistoryServiceServer,
    inventory_service_server::InventoryServiceServer, run_service_server::RunServiceServer,
    show_service_server::ShowServiceServer, trust_service_server::TrustServiceServer,
};
use jiff::Timestamp;
use tonic::{Request, Response, Status, service::Routes};
use tonic_health::ServingStatus;

use crate::{Error, Service, clock::from_micros, records::TokenRecord, service::Caller};

/// Bytes in any message but an import or a job's libraries. The largest real report is about 20 KB.
const MAX_MESSAGE: usize = 1 << 20;
const MAX_UPLOAD: usize = 16 << 20;

type Answer<T> = Result<Response<T>, Status>;
type Parts<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Implements every gRPC service.
#[derive(Clone)]
struct Grpc(Arc<Service>);

pub fn router(service: &Arc<Service>) -> anyhow::Result<axum::Router> {
    let grpc = || Grpc(Arc::clone(service));
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(gpucensus_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(service.stopping().clone().run_until_cancelled_owned(report_health(Arc::clone(service), reporter)));
    let routes = Routes::new(health.max_decoding_message_size(1024))
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(AgentServiceServer::new(grpc()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(InventoryServiceServer::new(grpc()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(AuditServiceServer::new(grpc()).max_decoding_message_size(audit::MAX_MESSAGE))
        .add_service(HistoryServiceServer::new(grpc()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(ShowServiceServer::new(grpc()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(RunServiceServer::new(grpc()).max_decoding_message_size(MAX_UPLOAD))
        .add_service(TrustServiceServer::new(grpc()).max_decoding_message_size(MAX_MESSAGE))
        .add_service(AdminServiceServer::new(grpc()).max_decoding_message_size(MAX_UPLOAD));
    Ok(routes.into_axum_router())
}

async fn report_health(service: Arc<Service>, reporter: tonic_health::server::HealthReporter) {
    for ready in [true, false].into_iter().cycle() {
        reporter.set_service_status("", if ready { ServingStatus::Serving } else { ServingStatus::NotServing }).await;
        service.readiness_leaves(ready).await;
    }
}

impl Grpc {
    fn filter(&self, text: &str) -> Result<Filter, Error> {
        Filter::parse(text, self.0.now()).map_err(|error| Error::Invalid(error.to_string()))
    }
}

fn time(micros: Option<i64>) -> Option<Timestamp> {
    micros.map(from_micros)
}

fn token_of<T>(request: &Request<T>) -> Result<Arc<TokenRecord>, Error> {
    match request.extensions().get() {
        Some(Caller::Token(token)) => Ok(Arc::clone(token)),
        _ => Err(Error::Forbidden("this needs a token".into())),
    }
}
