//! Random sick fleets: the states agree with the audit, and an audit that is carried forward equals a fresh one.

use fastrand::Rng;
use gpucensus_collector::audit::Auditor;
use gpucensus_model::{
    NodeStatus, Problem, ProblemCode, Severity,
    faults::{self, Effect, Fault},
};
use strum::VariantNames;

use super::{peers::DIFFERENCES, *};

const FLAGS: [fn(&mut GpuSpec); 14] = [
    |it| it.remap_failed = Some(true),
    |it| it.sram_threshold = Some(true),
    |it| it.unrepairable_memory = Some(true),
    |it| it.power_brake = Some(true),
    |it| it.ecc_errors = Some(true),
    |it| it.remap_pending = Some(true),
    |it| it.inforom_ok = Some(false),
    |it| it.fabric_state = Some("failed".into()),
    |it| it.fabric_health = Some("unhealthy".into()),
    |it| it.recovery_action = Some("reboot".into()),
    |it| it.recovery_action = Some("drain_p2p".into()),
    |it| it.virtualization = Some("host_vgpu".into()),
    |it| it.vendor = Some("AMD".into()),
    |it| *it = GpuSpec::default(),
];

fn sicken(node: &mut Node, rng: &mut Rng) {
    if node.gpus.is_empty() {
        return;
    }
    let gpu = rng.usize(..node.gpus.len());
    match rng.u8(..6) {
        0 | 1 => FLAGS[rng.usize(..FLAGS.len())](spec(node, gpu)),
        2 => gpus(node)[gpu].state = rng.choice(GpuState::VARIANTS).unwrap().parse().unwrap(),
        3 => {
            let code: ProblemCode = rng.choice(ProblemCode::VARIANTS).unwrap().parse().unwrap();
            let is_of_a_card = rng.bool() || matches!(Fault::of(code.into()).effect, Effect::Card(_));
            node.problems.push(Problem::new(code, "why").on_gpu(node.gpus[gpu].pci.filter(|_| is_of_a_card)));
        }
        4 => node.status = rng.choice([NodeStatus::Offline, NodeStatus::Imported, NodeStatus::Online]).unwrap(),
        _ if node.gpus.len() > 1 => DIFFERENCES[rng.usize(..DIFFERENCES.len())].1(node),
        _ => {}
    }
    faults::settle(Arc::make_mut(&mut node.gpus), &node.problems);
}

fn sick_fleet(count: usize, rng: &mut Rng) -> Vec<Node> {
    let mut nodes: Vec<_> = Fleet::mixed(rng.u64(..)).nodes(count).iter().map(|node| Node::clone(node)).collect();
    for _ in 0..count {
        let position = rng.usize(..count);
        sicken(&mut nodes[position], rng);
    }
    nodes
}

#[test]
fn a_card_has_an_error_just_if_it_is_not_ok() {
    let (mut rng, mut sick) = (Rng::with_seed(15), 0);
    for _ in 0..20 {
        let nodes = sick_fleet(100, &mut rng);
        let audit = audit(&nodes);
        let of_hardware = |finding: &&Finding| {
            Fault::of(&finding.rule).code == finding.rule && Fault::of(&finding.rule).effect != Effect::None
        };
        for node in &nodes {
            let own: Vec<_> =
                audit.findings.iter().filter(of_hardware).filter(|it| it.nodes.contains(&node.name)).collect();
            let is_whole = |finding: &Finding| finding.gpus.iter().all(|card| card.node != node.name);
            let names = |finding: &Finding, gpu: &Gpu| {
                finding.gpus.iter().any(|card| card.node == node.name && card.pci == gpu.pci)
            };
            for gpu in node.gpus.iter() {
                let has_error = own.iter().any(|it| it.severity == Severity::Error && names(it, gpu));
                let has_cause = own.iter().any(|it| is_whole(it) || names(it, gpu));
                assert!(
                    if gpu.state == GpuState::Ok { !has_error } else { has_cause },
                    "{:?} with {own:#?}",
                    gpu.state
                );
                sick += usize::from(gpu.state != GpuState::Ok);
            }
            let is_well = node.gpus.iter().all(|gpu| gpu.state == GpuState::Ok)
                && node.gpus.iter().any(|gpu| gpu.spec.is_nvidia());
            let is_of_a_gone_card =
                node.problems.iter().any(|it| it.pci.is_some() && !node.gpus.iter().any(|gpu| it.concerns(gpu)));
            assert!(!is_well || is_of_a_gone_card || own.iter().all(|it| it.severity != Severity::Error), "{own:#?}");
        }
    }
    assert!(sick > 500, "{sick}");
}

#[test]
fn an_audit_that_is_carried_forward_equals_a_fresh_one() {
    let text =
        "nodes = 'h100-[001-030]'\n[[rule]]\nrequire = 'power_limit != 60'\n[[expect]]\nwhere = 'model ~ T4'\ngpus = 4";
    for (seed, text) in [(1, ""), (2, text), (3, "peers_by = 'label.rack'")] {
        let (mut rng, policy) = (Rng::with_seed(seed), Policy::parse(text, Timestamp::UNIX_EPOCH).unwrap());
        let mut nodes = sick_fleet(200, &mut rng);
        let (mut auditor, mut fleet) = (Auditor::new(policy.clone().into(), TODAY), snapshot(&nodes[..150]));
        for round in 0..60 {
            let node = &mut nodes[rng.usize(..200)];
            sicken(node, &mut rng);
            fleet = Arc::new(match rng.u8(..8) {
                0 => fleet.updated(Vec::new(), std::slice::from_ref(&node.name)),
                _ => fleet.updated(vec![Arc::new(node.clone())], &[]),
            });
            let fresh = audit::audit(
                &Arc::new(Snapshot::new(fleet.nodes().to_vec())),
                &Filter::default(),
                policy.clone(),
                TODAY,
            );
            assert!(
                auditor.survey(&fleet).report(&Filter::default(), &Default::default()) == fresh,
                "seed {seed}, round {round}"
            );
        }
    }
}
