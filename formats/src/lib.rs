//! Reads and writes users' files: dumps of NVIDIA's tools, CUDA binaries, tables of labels, and what schedulers print and take.
//!
//! It knows the model and nothing of collectors, and it prints nothing: progress and remarks go to the caller.

pub mod binary;
pub mod dumps;
pub mod input;
pub mod labels;
pub mod schedulers;
mod spreadsheet;
