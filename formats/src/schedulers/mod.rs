//! The fleet in the terms of schedulers and Ansible: configuration for them, and checks of what they believe.

mod devices;
pub mod export;
pub mod reconcile;
