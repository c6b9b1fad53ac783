//! Plants faults in random mixed fleets: the audit must find all of them, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use gpucensus_model::Severity;
use gpucensus_model::{NodeStatus, Problem, ProblemCode, Text};

use super::{
    peers::{DIFFERENCES, Edit},
    *,
};

/// The rule that must find it, and how to plant it.
const FAULTS: [(&str, Edit); 13] = [
    ("gpu_lost", |node| gpus(node)[0].state = GpuState::Lost),
    ("gpu_missing", |node| gpus(node)[1].state = GpuState::Missing),
    ("gpu_unusable", |node| gpus(node)[1].state = GpuState::Unusable),
    ("node_offline", |node| node.status = NodeStatus::Offline),
    ("duplicate_uuid", |node| gpus(node)[0].duplicate = true),
    ("remap_failed", |node| spec(node, 0).remap_failed = Some(true)),
    ("ecc_errors", |node| spec(node, 1).ecc_errors = Some(true)),
    ("ecc_pending", |node| spec(node, 0).ecc_next = node.gpus[0].spec.ecc.map(|on| !on)),
    ("mig_pending", |node| spec(node, 0).mig_next = node.gpus[0].spec.mig.map(|on| !on)),
    ("toolkit_too_new", |node| system(node).toolkits = Some(vec!["14.0".parse().unwrap()])),
    ("identity_conflict", |node| node.problems.push(Problem::new(ProblemCode::IdentityConflict, "twice"))),
    ("driver_mismatch", |node| {
        all_states(node, GpuState::Unusable);
        node.problems.push(Problem::new(ProblemCode::DriverMismatch, "580 against 570"));
    }),
    ("mig_no_instances", |node| {
        (spec(node, 0).mig, spec(node, 0).mig_next) = (Some(true), Some(true));
        gpus(node)[0].mig_devices.clear();
    }),
];

/// Whether the hardware has what the fault breaks.
fn can_have(node: &Node, rule: &str) -> bool {
    let spec = &node.gpus[0].spec;
    match rule {
        "odd_nvlinks_up" => spec.nvlinks_up > Some(1),
        "mig_no_instances" => node.name.starts_with("mig"),
        "odd_mig_layout" => node.name.starts_with('h'),
        _ => true,
    }
}

#[test]
fn every_planted_fault_is_found_and_nothing_else() {
    let odd = DIFFERENCES.iter().map(|&(field, plant)| (format!("odd_{field}"), plant));
    let faults: Vec<_> = odd.chain(FAULTS.map(|(rule, plant)| (rule.to_owned(), plant))).collect();
    let mut rules_tried = BTreeSet::new();
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut nodes: Vec<_> =
            Fleet::mixed(seed).nodes(random.usize(60..500)).iter().map(|node| Node::clone(node)).collect();
        nodes.retain(|node| node.name.starts_with("mig") || node.name.starts_with("a100") || random.u8(..10) > 1);
        random.shuffle(&mut nodes);
        // For each model, its nodes and how many of them have a fault.
        let mut models = BTreeMap::<_, (usize, usize)>::new();
        nodes.iter().for_each(|node| models.entry(node.gpus[0].spec.model.clone()).or_default().0 += 1);

        let mut planted = BTreeSet::new();
        for node in nodes.iter_mut().take(random.usize(..60)) {
            let (rule, plant) = &faults[random.usize(..faults.len())];
            let (peers, faulty) = models.get_mut(&node.gpus[0].spec.model).unwrap();
            if can_have(node, rule) && *faulty < (*peers / 5).min(3) {
                *faulty += 1;
                plant(node);
                planted.insert((Text::new(rule), node.name.clone()));
                rules_tried.insert(rule);
            } else if random.bool() && *peers > 30 {
                // Noise that is no fault.
                all_specs(node, |spec| spec.memory_total = spec.memory().map(|bytes| bytes - 9_000_000));
            }
        }
        let audit = audit(&nodes);
        let alarms = audit.findings.iter().filter(|finding| finding.severity != Severity::Info);
        let found: Vec<_> =
            alarms.flat_map(|finding| finding.nodes.iter().map(|node| (finding.rule.clone(), node.clone()))).collect();
        assert_eq!((found.len(), BTreeSet::from_iter(found)), (planted.len(), planted), "seed {seed}");
    }
    assert_eq!(rules_tried.len(), faults.len());
}
