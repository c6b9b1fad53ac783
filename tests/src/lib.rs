//! The harness of the end-to-end tests: it builds the real programs, runs them, and waits on conditions.

pub mod agent;
pub mod browser;
pub mod collector;
pub mod http;
pub mod nvidia_smi;
mod ports;
pub mod postgres;
pub mod process;
pub mod programs;
pub mod proxy;
pub mod receiver;
pub mod slurm;
mod wait;
pub mod wire;

pub use ports::reserve_port;
pub use wait::{wait_for, wait_until};
