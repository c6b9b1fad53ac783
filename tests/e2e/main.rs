//! End-to-end tests, as one program so that they link once. Each module tells one operator's story.

mod agent;
mod assets;
mod audit;
mod can_run;
mod completions;
mod demo;
mod deploy;
mod dumps;
mod fields;
mod findings;
mod fronts;
mod history;
mod http;
mod manual;
mod probe;
mod queries;
mod real_gpu;
mod schedulers;
mod storage;
mod trust;
