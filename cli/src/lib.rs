//! The `gpucensus` program, as a library so that tests and benchmarks can use its simulated fleet.

pub mod client;
pub mod commands;
pub mod folders;
pub mod output;
mod progress;
pub mod simulated;
pub mod source;
pub mod transfer;
