//! The faults of the model's table. Each is a rule of the same name.

use std::sync::Arc;

use gpucensus_model::faults::{self, Fault};

use crate::audit::{
    case::{Cases, Cause, Opening, group, listed},
    hit::Hit,
};

pub fn check(nodes: &[Hit<'_>], cases: &mut Cases) {
    let (mut found, mut unknown) = (Vec::new(), Vec::new());
    for &node in nodes {
        for diagnosis in faults::diagnose(&node.node.gpus, &node.node.problems) {
            let hit = diagnosis.gpu.map_or(node, |position| node.only(position));
            found.push(((diagnosis.fault.code, diagnosis.severity), hit));
        }
        for alike in node.node.gpus.chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec) && a.state == b.state) {
            for (fault, subject) in faults::unchecked(&alike[0]) {
                let hit = node.gpus_where(|gpu| alike.as_ptr_range().contains(&std::ptr::from_ref(gpu)));
                unknown.extend(hit.map(|hit| ((fault.code, subject), hit)));
            }
        }
    }
    for ((code, severity), hits) in group(found) {
        let fault = Fault::of(code);
        let cause = Cause::new(code, severity, Opening::Cards, fault.cause).advice(fault.remedy);
        cases.add(cause.on(hits).detail(move |hit| detail(fault, hit)));
    }
    for ((code, subject), hits) in group(unknown) {
        cases.not_reported(code, subject, &hits);
    }
}

/// The probe's own words, and the model of a card that has left.
fn detail(fault: &Fault, hit: Hit<'_>) -> String {
    let problems = hit.node.problems.iter().filter(|problem| Fault::of(&problem.code).code == fault.code);
    let problems = problems.filter(|problem| hit.is_whole() || hit.gpus().any(|gpu| problem.concerns(gpu)));
    let gone = hit.gpus().filter(|gpu| gpu.state == gpucensus_model::GpuState::Missing);
    listed(problems.map(|problem| problem.message.as_str()).chain(gone.filter_map(|gpu| gpu.spec.model.as_deref())))
}
