//! Makes one report of each node's dumps. GPUs are joined by UUID or PCI address, never by their order.

use std::collections::HashMap;

use gpucensus_model::{Gpu, GpuState, ProblemCode, Report, limits, natural};

use super::{Dump, Found, Reading, Remark, Tool};

/// More runs than anyone saves of one node. Each is compared with all before it.
const MAX_DUMPS_OF_A_NODE: usize = 100;

/// Dumps that are taken within this time of each other show one state of their node.
const ONE_SITTING: jiff::SignedDuration = jiff::SignedDuration::from_hours(24);

pub fn into_reports(found: Found) -> Reading {
    let mut reading = Reading {
        reports: Vec::new(),
        errors: found.errors,
        warnings: found.warnings,
        ignored_columns: found.ignored_columns,
    };
    let mut dumps = found.dumps;
    dumps.sort_by(|a, b| {
        natural::compare(&a.report.node, &b.report.node)
            .then(a.tool.cmp(&b.tool))
            .then(b.report.taken.cmp(&a.report.taken))
    });
    for of_node in dumps.chunk_by_mut(|a, b| a.report.node == b.report.node) {
        let of_node = without_outdated(of_node, &mut reading.warnings);
        match merge(of_node, &mut reading.warnings) {
            Ok(mut report) => {
                report.settle();
                reading.reports.push(report);
            }
            Err(error) => reading.errors.push(error),
        }
    }
    reading
}

/// Leaves out the dumps that a much newer, whole one of the same cards has outdated.
fn without_outdated<'a>(dumps: &'a mut [Dump], warnings: &mut Vec<Remark>) -> &'a mut [Dump] {
    let whole = dumps.iter().filter(|dump| !dump.report.partial && dump.report.taken.is_some());
    let Some(newest) = whole.max_by_key(|dump| dump.report.taken).filter(|_| dumps.len() > 1).cloned() else {
        return dumps;
    };
    let is_outdated = |dump: &Dump| {
        let age = newest.report.taken.zip(dump.report.taken).map(|(newest, taken)| newest.duration_since(taken));
        age.is_some_and(|age| age > ONE_SITTING) && may_be_one_node(&newest, dump)
    };
    dumps.sort_by_key(is_outdated);
    let (current, outdated) = dumps.split_at_mut(dumps.partition_point(|dump| !is_outdated(dump)));
    warnings
        .extend(outdated.iter().map(|dump| dump.remark(format!("it is left out, because {} is newer", newest.file))));
    current
}

/// `dumps` are one node's, the most trusted first.
fn merge(dumps: &mut [Dump], warnings: &mut Vec<Remark>) -> Result<Report, Remark> {
    let refused = |dump: &Dump, refusal: limits::Refused| dump.remark(refusal.0);
    if let Some(dump) = dumps.get(MAX_DUMPS_OF_A_NODE) {
        return Err(dump.remark(format!("the limit is {MAX_DUMPS_OF_A_NODE} dumps of one node")));
    }
    limits::check_node_name(&dumps[0].report.node).map_err(|refusal| refused(&dumps[0], refusal))?;
    for (position, dump) in dumps.iter().enumerate() {
        limits::check_report(&dump.report).map_err(|refusal| refused(dump, refusal))?;
        if let Some(other) = dumps[..position].iter().find(|other| !may_be_one_node(other, dump)) {
            return Err(dump.remark(format!(
                "this dump and the one at {}:{} seem to be of different machines: give each its own file name, \
                 `host: ` prefix or node column",
                other.file, other.line
            )));
        }
    }
    let whole = dumps.iter().any(|dump| !dump.report.partial);
    let declared = dumps.iter().filter_map(|dump| dump.declared).max().unwrap_or(0);
    // One failure says it better than "cut off" does, unless the dump has GPUs too.
    let failed = dumps.iter().any(|dump| dump.tool == Tool::Failure);
    for dump in dumps.iter_mut().filter(|dump| dump.tool != Tool::Probe) {
        if failed && dump.tool != Tool::Failure && dump.report.gpus.is_empty() {
            dump.report.problems.clear();
        }
        warnings.extend(dump.report.problems.iter().map(|problem| dump.remark(&problem.message)));
    }

    let [first, others @ ..] = dumps else { unreachable!("a node has a dump") };
    if first.tool == Tool::Probe && others.is_empty() {
        return Ok(std::mem::take(&mut first.report));
    }
    let mut report = Report { node: first.report.node.clone(), ..std::mem::take(&mut first.report) };
    first.report.node.clone_from(&report.node);
    for dump in others {
        report.system.fill_from(&dump.report.system);
        report.taken = report.taken.max(dump.report.taken);
        if !join_gpus(&mut report.gpus, dump) {
            warnings.push(dump.remark(format!(
                "its GPUs are left out, because no UUID or PCI address ties them to those in {}",
                first.file
            )));
        }
        let new: Vec<_> = dump.report.problems.drain(..).filter(|problem| !report.problems.contains(problem)).collect();
        report.problems.extend(new);
        report.problems.truncate(limits::MAX_PROBLEMS);
        limits::check_report(&report).map_err(|refusal| refused(dump, refusal))?;
    }
    conclude(&mut report, whole, declared);
    Ok(report)
}

fn may_be_one_node(a: &Dump, b: &Dump) -> bool {
    let pairs = || a.report.gpus.iter().flat_map(|one| b.report.gpus.iter().map(move |other| (one, other)));
    let differ_in_a_slot = |(one, other): (&Gpu, &Gpu)| {
        same(one.pci, other.pci) == Some(true)
            && (same(one.uuid, other.uuid) == Some(false) || same(one.spec.cc, other.spec.cc) == Some(false))
    };
    if pairs().any(differ_in_a_slot) {
        return false;
    }
    if pairs().next().is_none() || pairs().any(|(one, other)| same(one.uuid, other.uuid) == Some(true)) {
        return true;
    }
    // Servers of one make have the same PCI addresses, so one tool's output twice in a file proves nothing.
    let repeated = a.tool == b.tool && a.file == b.file;
    let disjoint = pairs().all(|(one, other)| same_card(one, other) == Some(false));
    if a.report.partial || b.report.partial { disjoint || !repeated } else { !disjoint && !repeated }
}

/// `None` unless both are known.
fn same<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<bool> {
    Some(a? == b?)
}

fn same_card(a: &Gpu, b: &Gpu) -> Option<bool> {
    same(a.uuid, b.uuid).or(same(a.pci, b.pci))
}

/// False if the dump's GPUs can be told neither to be among `gpus` nor not to be: adding them might count cards twice.
fn join_gpus(gpus: &mut Vec<Gpu>, dump: &Dump) -> bool {
    let known = gpus.len();
    let only_card = matches!((&gpus[..], &dump.report.gpus[..]), ([a], [b]) if same(a.spec.model.as_ref(), b.spec.model.as_ref()) == Some(true));
    let place = |gpu: &Gpu| {
        let verdicts = || gpus.iter().map(|other| same_card(gpu, other));
        match verdicts().position(|verdict| verdict.unwrap_or(only_card)) {
            Some(position) => Some(Some(position)),
            // A card that does not answer is in no tool's list.
            None => (dump.tool == Tool::Failure || verdicts().all(|verdict| verdict.is_some())).then_some(None),
        }
    };
    let Some(places) = dump.report.gpus.iter().map(place).collect::<Option<Vec<_>>>() else { return false };

    let places = || dump.report.gpus.iter().zip(&places);
    // Two tools number the cards alike only if both see them all, so peers are renumbered.
    let index_here = |gpu: &Gpu, place: Option<usize>| match place {
        Some(position) => gpus[position].index,
        None => gpu.index.filter(|&index| gpus.iter().all(|other| other.index != Some(index))),
    };
    let indexes: HashMap<_, _> = places().map(|(gpu, &place)| (gpu.index, index_here(gpu, place))).collect();
    let sees_all = dump.report.gpus.len() >= known;
    for (gpu, &place) in places() {
        let renumber = |peers: gpucensus_model::PeerSet| peers.iter().map(|peer| *indexes.get(&Some(peer))?).collect();
        let peers = gpu.peers.filter(|_| sees_all).and_then(renumber);
        let gpu = Gpu { index: gpu.index.and(indexes[&gpu.index]), peers, ..gpu.clone() };
        match place.map(|position| &mut gpus[position]) {
            Some(known) => {
                known.fill_from(&gpu);
                if known.state == GpuState::Ok {
                    known.state = gpu.state;
                }
            }
            None => gpus.push(gpu),
        }
    }
    true
}

/// What follows from all of a node's dumps together.
fn conclude(report: &mut Report, some_dump_is_whole: bool, declared: usize) {
    let unplaced = |problem: &gpucensus_model::Problem| {
        problem.pci.is_none() && (problem.is(ProblemCode::GpuLost) || problem.is(ProblemCode::GpuUnreadable))
    };
    report.partial = !some_dump_is_whole || report.gpus.len() < declared || report.problems.iter().any(unplaced);
    if !report.partial {
        report.problems.retain(|problem| !problem.is(ProblemCode::DumpIncomplete));
    }
    report.system.cuda = report.system.cuda.or_else(|| Some(report.system.driver?.facts()?.cuda));
}
