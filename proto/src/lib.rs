//! The `gpucensus.v1` protocol, its conversions to and from the model, and the client's side of a connection.

pub mod audit;
mod change;
pub mod codec;
pub mod connection;
mod library;
mod loopback;
pub mod private_file;
mod report;
mod tls;
pub mod token;
mod value;

pub use report::{InvalidReport, VbiosPlace, labels_from_wire, labels_to_wire};
pub use tls::{COLLECTOR_NAME, crypto_provider};

#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("gpucensus.v1");
}

/// The protocol's own description, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// A time on the wire, in microseconds since 1970. One that is out of range is unknown.
pub fn time_from_wire(micros: Option<i64>) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_microsecond(micros?).ok()
}
