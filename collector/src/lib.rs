//! The collector: it takes agents' reports, keeps them in a database, and answers questions about the fleet.
//!
//! ```text
//! server -> access -> grpc, http, web -> service -> ledger -> store
//!                                               \-> query, audit, history, notify -> snapshot
//! ```

pub mod access;
pub mod audit;
mod clock;
mod error;
mod figures;
mod grpc;
mod history;
mod http;
mod interrupt;
mod ledger;
mod notify;
pub mod query;
mod rate;
mod records;
mod registers;
mod server;
mod service;
pub mod snapshot;
mod store;
mod tls;
mod web;

pub use clock::Clock;
pub use error::Error;
pub use http::http_paths;
pub use ledger::{NewToken, NodeEdit};
pub use notify::{NotifyConfig, Webhook};
pub use records::Role;
pub use server::{Collector, Config, embedded, recover_admin_token};
pub use service::{AuditQuery, Audited, ChangeCursor, Changes, ChangesQuery, Service, Shown, Subject, Trend};
pub use store::{Database, backup, copy};
pub use tls::{KeyFiles, TlsConfig};
