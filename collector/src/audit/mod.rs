//! Audits a snapshot: faults on single nodes (`rules`), nodes that differ from their peers (`peers`), and a site's own
//! expectations (`policy`). The [`Auditor`] runs them and gathers their cases into a [`Survey`], which `report` puts
//! into words.
//!
//! Rules always see the whole fleet. A filter only narrows what is reported, so that a node gets the same verdict
//! whether it is audited alone or with the rest.

mod auditor;
mod case;
mod cover;
mod hit;
pub(crate) mod lives;
mod peers;
pub mod policy;
mod report;
mod rules;
mod sightings;
mod survey;

use std::sync::Arc;

pub use auditor::Auditor;
pub use cover::Standing;
use gpucensus_model::{Audit, Text, faults::FAULTS, filter::Filter};
use jiff::civil::Date;
pub use policy::Policy;
pub use report::{Outline, Worst};
pub use sightings::Sighting;
pub use survey::Survey;

use crate::snapshot::Snapshot;

/// `day` decides which driver branches and waivers have ended. Retired nodes are left out.
pub fn audit(snapshot: &Arc<Snapshot>, filter: &Filter, policy: Policy, day: Date) -> Audit {
    Auditor::new(Arc::new(policy), day).survey(snapshot).report(filter, &Standing::default())
}

/// The name of every built-in rule.
pub fn rule_names() -> Vec<Text> {
    let fixed = [
        rules::OFFLINE,
        rules::identity::DUPLICATE,
        rules::bulletins::DRIVER,
        rules::bulletins::TOOLKIT,
        rules::software::END_OF_LIFE,
        rules::software::TOOLKIT,
        peers::MIXED_MODEL,
        policy::check::ABSENT,
        policy::check::UNEXPECTED,
        policy::check::EXPECTED_GPUS,
        policy::check::UNUSED,
        report::WAIVER_EXPIRED,
        report::WAIVER_UNUSED,
    ];
    let named = FAULTS.iter().map(|fault| fault.code).chain(fixed);
    let of_peers = peers::fields().flat_map(|field| [format!("odd_{field}"), format!("mixed_{field}")]);
    named.map(Text::const_new).chain(of_peers.map(Text::from)).collect()
}
