//! Turns a comparison into cases: `odd_FIELD` for what is probably a mistake, `mixed_FIELD` for what is probably meant.

use gpucensus_model::{DriverVersion, Field, Severity, Value};
use jiff::civil::Date;

use super::{
    compare::{Comparison, Oddity, Reading},
    traits::Traits,
};
use crate::audit::{
    case::{Case, Cases, Cause, Opening, group, listed, subject_of},
    hit::Hit,
    rules::software,
};

const IF_MEANT: &str = "If this is meant, do nothing. To compare within clusters or racks, use --peers-by label.KEY.";
/// How many of a split's values are named.
const VALUES_SHOWN: usize = 8;

pub struct Topic<'t> {
    pub field: &'t Field,
    pub traits: Traits,
    /// "H100 nodes".
    pub peers: String,
    pub day: Date,
}

/// What a node with an odd driver should do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DriverStep {
    FollowPeers,
    /// The peers' driver is newer, but has ended too.
    UpgradeAll,
    /// The peers' driver would not drive all its cards; this is the last branch that does.
    StayAt(u16),
    AheadOfSupported,
    AheadOfEnded,
}

impl Topic<'_> {
    /// Nodes that are sent to their peers' driver also go into `usual_drivers`.
    pub fn add(&self, comparison: Comparison<'_>, cases: &mut Cases, usual_drivers: &mut Vec<(u32, DriverVersion)>) {
        for (oddity, hits) in comparison.odd {
            let fact = oddity.peers.map(|agreeing| format!("{agreeing} of {} {}", comparison.voters, self.peers));
            let (Value::Driver(found), Value::Driver(usual)) = (&oddity.found, &oddity.usual) else {
                cases.add(self.odd(&oddity, fact, hits));
                continue;
            };
            for (step, hits) in group(hits.into_iter().map(|hit| (self.step(*found, *usual, hit), hit.whole()))) {
                if step == DriverStep::FollowPeers {
                    usual_drivers.extend(hits.iter().map(|hit| (hit.mark.number, *usual)));
                }
                cases.add(self.odd_driver(&oddity, fact.as_deref(), step, hits));
            }
        }
        let (field, traits) = (self.field.clone(), self.traits);
        let mixed = format!("mixed_{field}");
        let camps = comparison.split.iter().map(|camp| (self.reading(&camp.value), camp.hits.as_slice()));
        cases.add(split(&mixed, &self.peers, &field.name(), camps, comparison.has_majority));
        cases.add(
            Cause::new(mixed, Severity::Info, Opening::HAS, format!("GPUs of one model that differ in {field}"))
                .advice("If this is meant, do nothing.")
                .on(comparison.uneven.into_iter().map(Hit::whole))
                .detail(move |hit| {
                    let values = hit.node.rows().map(|row| field.value(row)).filter(|value| !value.is_null());
                    listed(values.map(|value| traits.phrase(&value)))
                }),
        );
    }

    /// `fact` is "310 of 312 H100 nodes".
    fn odd(&self, oddity: &Oddity<'_>, fact: Option<String>, hits: Vec<Hit<'_>>) -> Case {
        let (found, usual) = (self.traits.phrase(&oddity.found), self.traits.phrase(&oddity.usual));
        let others =
            oddity.peers.map_or("most GPUs in the same node".into(), |count| format!("{count} other {}", self.peers));
        let (opening, with) = if oddity.partly { (Opening::HasGpus, "with ") } else { (Opening::HAS, "") };
        let is_fine = self.traits.more_is_fine && oddity.found > oddity.usual;
        let (severity, advice) =
            if is_fine { (Severity::Info, IF_MEANT) } else { (Severity::Warning, self.traits.advice) };
        let is_of_gpu = self.field.scope().is_of_gpu();
        Cause::new(format!("odd_{}", self.field), severity, opening, format!("{with}{found}; {others} have {usual}"))
            .facts(fact.map(|fact| format!("{fact} have {usual}")))
            .advice(advice)
            .on(hits.into_iter().map(|hit| if is_of_gpu { hit } else { hit.whole() }))
    }

    fn step(&self, found: DriverVersion, usual: DriverVersion, hit: Hit<'_>) -> DriverStep {
        let has_ended = usual.facts().is_some_and(|branch| software::has_ended(branch, self.day) == Some(true));
        let last = software::last_branch(hit.node).filter(|&last| last < usual.branch());
        match (found > usual, has_ended, last) {
            (true, true, _) => DriverStep::AheadOfEnded,
            (true, false, _) => DriverStep::AheadOfSupported,
            (false, _, Some(last)) => DriverStep::StayAt(last),
            (false, true, None) => DriverStep::UpgradeAll,
            (false, false, None) => DriverStep::FollowPeers,
        }
    }

    fn odd_driver(&self, oddity: &Oddity<'_>, fact: Option<&str>, step: DriverStep, hits: Vec<Hit<'_>>) -> Case {
        let (severity, advice) = match step {
            DriverStep::FollowPeers => (Severity::Warning, self.traits.advice.into()),
            DriverStep::UpgradeAll => {
                (Severity::Warning, "The peers' branch is past its end of life: upgrade them all together.".into())
            }
            DriverStep::StayAt(last) => (
                Severity::Info,
                format!("Keep it apart from its peers: branch {last} is the last for one of its cards."),
            ),
            DriverStep::AheadOfSupported => {
                (Severity::Warning, "It is ahead. The others should follow, unless this is only a trial.".into())
            }
            DriverStep::AheadOfEnded => {
                (Severity::Info, "It is ahead. The others should follow: their branch is past its end of life.".into())
            }
        };
        let (Oddity { found, usual, peers, .. }, day) = (oddity, self.day);
        let message = format!("driver {found}; {} other {} run {usual}", peers.unwrap_or_default(), self.peers);
        Cause::new(format!("odd_{}", self.field), severity, Opening::RUNS, message)
            .facts(fact.map(|fact| format!("{fact} run {usual}")))
            .advice(advice)
            .on(hits)
            .detail(move |hit| listed(software::consequences(hit.node, day)))
    }

    fn reading(&self, reading: &Reading<'_>) -> String {
        match reading {
            Reading::Same(value) => self.traits.phrase(value),
            Reading::Uneven(values) => {
                let known = values.iter().filter(|value| !value.is_null());
                format!("a mix ({})", listed(known.map(|value| self.traits.phrase(value))))
            }
        }
    }
}

/// Information about `camps`, largest first. It names the nodes outside the majority, or all if there is none.
pub fn split<'a: 'c, 'c>(
    rule: &str,
    peers: &str,
    what: &str,
    camps: impl Iterator<Item = (String, &'c [Hit<'a>])>,
    has_majority: bool,
) -> Case {
    let camps: Vec<_> = camps.collect();
    let hits = camps.iter().skip(has_majority.into()).flat_map(|camp| camp.1).map(|hit| hit.whole());
    let shown = || camps.iter().take(VALUES_SHOWN);
    let counts = shown().map(|(value, hits)| format!("{} with {value}", hits.len()));
    let more = (camps.len() > VALUES_SHOWN).then(|| format!("and {} more values", camps.len() - VALUES_SHOWN));
    let message = format!("{peers} differ in {what}: {}", counts.chain(more).collect::<Vec<_>>().join(", "));
    Cause::new(rule, Severity::Info, Opening::None, message)
        .facts(shown().map(|(value, hits)| format!("{}: {value}", subject_of(hits))))
        .advice(IF_MEANT)
        .on(hits)
}
