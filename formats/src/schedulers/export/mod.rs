//! Configuration made from the fleet. It describes what is installed, sick or not.

pub mod ansible;
pub mod slurm;
