//! The rules that judge each node on its own.

pub mod bulletins;
mod faults;
pub mod identity;
pub mod software;

use gpucensus_model::{NodeStatus, Severity};
use jiff::civil::Date;

use super::{
    Policy,
    case::{Cases, Cause, Opening},
    hit::Hit,
};

pub const OFFLINE: &str = "node_offline";

pub fn check(nodes: &[Hit<'_>], policy: &Policy, day: Date, cases: &mut Cases) {
    let offline = nodes.iter().copied().filter(|hit| hit.node.status == NodeStatus::Offline);
    cases.add(
        Cause::new(OFFLINE, Severity::Warning, Opening::IS, "offline")
            .advice("Check the machine and its agent. If it is gone for good, run `gpucensus node retire`.")
            .on(offline)
            .detail(|hit| hit.node.last_seen.get().map(|time| format!("last seen {time:.0}")).unwrap_or_default()),
    );
    faults::check(nodes, cases);
    software::check(nodes, day, cases);
    bulletins::check(nodes, &policy.bulletins, day, cases);
}
