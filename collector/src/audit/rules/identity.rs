//! One UUID on several nodes: a cloned image, a dump imported under two names, or a card that moved.

use gpucensus_model::{GpuState, Severity};

use crate::audit::{
    case::{Cases, Cause, Opening, group, listed, subject_of},
    hit::Hit,
};

pub const DUPLICATE: &str = "duplicate_uuid";

/// The node's cards that the ledger has flagged.
pub fn duplicates(node: Hit<'_>) -> Option<Hit<'_>> {
    node.gpus_where(|gpu| gpu.duplicate && gpu.state != GpuState::Missing)
}

/// `hits` are the [`duplicates`] of the whole fleet.
pub fn check(hits: Vec<Hit<'_>>, cases: &mut Cases) {
    let holders = group(hits.iter().flat_map(|&hit| hit.gpus().filter_map(move |gpu| Some((gpu.uuid?, hit)))));
    let holders: foldhash::HashMap<_, _> =
        holders.into_iter().map(|(uuid, holders)| (uuid, format!("listed by {}", subject_of(&holders)))).collect();
    cases.add(
        Cause::new(DUPLICATE, Severity::Error, Opening::HasGpus, "with a UUID that another node lists too")
            .advice(
                "These cards may be counted twice. Retire the name that is out of date with `gpucensus node retire`.",
            )
            .on(hits)
            .detail(move |hit| listed(hit.gpus().filter_map(|gpu| holders.get(&gpu.uuid?)))),
    );
}
