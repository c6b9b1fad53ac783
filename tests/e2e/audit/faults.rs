//! Each fault rule, where it must fire and where it must not.

use gpucensus_model::{MigInstance, NodeStatus, Problem, ProblemCode};

use super::*;

fn problem(node: &mut Node, code: ProblemCode, gpu: Option<usize>) {
    let pci = gpu.and_then(|gpu| node.gpus[gpu].pci);
    node.problems.push(Problem::new(code, format!("what {code} means")).on_gpu(pci));
}

fn set_mig(spec: &mut GpuSpec) {
    (spec.mig, spec.mig_next) = (Some(true), Some(true));
}

#[test]
fn a_healthy_fleet_has_no_finding_and_nothing_unchecked() {
    let audit = expect(&h100s(20), &[]);
    assert_eq!((audit.nodes, audit.gpus, audit.unchecked), (20, 160, vec![]));
    expect(&[], &[]);
}

#[test]
fn a_lost_gpu_is_one_finding_unless_it_takes_other_cards_down() {
    let lose = |others| {
        move |node: &mut Node| {
            all_states(node, others);
            gpus(node)[3].state = GpuState::Lost;
            spec(node, 2).nvlinks_up = Some(12);
            problem(node, ProblemCode::GpuLost, Some(3));
            problem(node, ProblemCode::CudaFailed, None);
        }
    };
    let finding = &expect_of_one(lose(GpuState::Ok), &["error gpu_lost gpu002"]).findings[0];
    assert_eq!(finding.message, "1 GPU of gpu002: the card has fallen off the bus");
    assert!(finding.evidence[0].starts_with("gpu002: GPU 3 at 0000:6c:00.0, serial "), "{finding:?}");
    assert!(finding.evidence[0].ends_with("what gpu_lost means"));
    assert_eq!(Vec::from_iter(finding.gpus.iter().map(|card| card.index)), [Some(3)]);
    expect_of_one(lose(GpuState::Unusable), &["error cuda_failed gpu002", "error gpu_lost gpu002"]);
}

#[test]
fn missing_and_unusable_gpus_are_errors_and_no_odd_count() {
    expect_of_one(|node| gpus(node)[0].state = GpuState::Missing, &["error gpu_missing gpu002"]);
    expect_of_one(|node| gpus(node)[0].state = GpuState::Unusable, &["error gpu_unusable gpu002"]);
    expect_of_one(|node| gpus(node)[0].state = GpuState::Unknown, &["error gpu_unreadable gpu002"]);
    let emptied = |node: &mut Node| {
        all_states(node, GpuState::Missing);
        problem(node, ProblemCode::NoGpu, None);
    };
    expect_of_one(emptied, &["error gpu_missing gpu002"]);
}

#[test]
fn a_problem_is_the_one_finding_for_the_gpus_that_it_takes_away() {
    use ProblemCode::*;
    #[rustfmt::skip]
    let codes = [
        NoDriver, DriverTooOld, DriverMismatch, GpuUnreadable, GpuNotInDriver, GpuOtherDriver, NvmlFailed, CudaFailed,
        FabricManager, StubLibrary, PermissionDenied, DevicesLost, ProbeHung, ProbeCrashed,
    ];
    for code in codes {
        let broken = |node: &mut Node| {
            all_states(node, GpuState::Unusable);
            problem(node, code, None);
        };
        let audit = expect_of_one(broken, &[&format!("error {code} gpu002")]);
        assert_eq!(audit.findings[0].evidence, [format!("gpu002: what {code} means")]);
    }
    let another_card = |node: &mut Node| {
        (gpus(node)[0].state, gpus(node)[1].state) = (GpuState::Unusable, GpuState::Unusable);
        problem(node, GpuNotInDriver, Some(0));
    };
    expect_of_one(another_card, &["error gpu_not_in_driver gpu002", "error gpu_unusable gpu002"]);
}

#[test]
fn a_problem_that_costs_no_capacity_is_no_error() {
    expect_of_one(|node| problem(node, ProblemCode::NvmlFailed, None), &["warning nvml_failed gpu002"]);
    expect_of_one(|node| problem(node, ProblemCode::DumpIncomplete, None), &["warning dump_incomplete gpu002"]);
    expect_of_one(|node| problem(node, ProblemCode::ProbePaused, None), &["info probe_paused gpu002"]);
    let newer = Problem { code: "from_the_future".into(), message: "why".into(), pci: None };
    expect_of_one(|node| node.problems.push(newer), &["warning node_problem gpu002"]);
    let login_node = |node: &mut Node| {
        keep_gpus(node, 0);
        problem(node, ProblemCode::NoGpu, None);
    };
    expect_of_one(login_node, &["info no_gpu gpu002"]);
    let passed_through = |node: &mut Node| {
        (gpus(node)[0].state, spec(node, 0).kernel_driver) = (GpuState::Unusable, Some("vfio-pci".into()));
        problem(node, ProblemCode::GpuOtherDriver, Some(0));
    };
    expect_of_one(passed_through, &["info gpu_other_driver gpu002"]);
}

#[test]
fn no_nvidia_rule_judges_another_vendor() {
    let amd = |node: &mut Node| {
        all_specs(node, |spec| *spec = GpuSpec { vendor: Some("AMD".into()), ..GpuSpec::default() });
        set_driver(node, "535.183.01");
    };
    assert_eq!(expect_of_one(amd, &[]).unchecked, []);
}

#[test]
fn offline_nodes_are_found_but_not_imported_or_retired_ones() {
    expect_of_one(|node| node.status = NodeStatus::Offline, &["warning node_offline gpu002"]);
    expect_of_one(|node| node.status = NodeStatus::Imported, &[]);
    let retired = |node: &mut Node| {
        node.status = NodeStatus::Retired;
        all_states(node, GpuState::Lost);
    };
    assert_eq!(expect_of_one(retired, &[]).nodes, 19);
}

#[test]
fn identity_conflicts_and_repeated_uuids_are_errors() {
    expect_of_one(|node| problem(node, ProblemCode::IdentityConflict, None), &["error identity_conflict gpu002"]);
    let mut nodes = h100s(20);
    gpus(&mut nodes[4])[0].uuid = nodes[1].gpus[2].uuid;
    (gpus(&mut nodes[4])[0].duplicate, gpus(&mut nodes[1])[2].duplicate) = (true, true);
    let audit = expect(&nodes, &["error duplicate_uuid gpu[002,005]"]);
    assert!(audit.findings[0].evidence[0].ends_with("listed by gpu[002,005]"));
    // A card that moved.
    (gpus(&mut nodes[4])[0].duplicate, gpus(&mut nodes[1])[2].state) = (false, GpuState::Missing);
    expect(&nodes, &["error gpu_missing gpu002"]);
}

#[test]
fn a_memory_error_is_one_finding() {
    let flags = |failed, errors, pending| {
        move |node: &mut Node| {
            let spec = spec(node, 5);
            (spec.remap_failed, spec.ecc_errors, spec.remap_pending) = (failed, Some(errors), Some(pending));
        }
    };
    expect_of_one(flags(Some(true), true, true), &["error remap_failed gpu002"]);
    expect_of_one(flags(Some(false), true, true), &["warning ecc_errors gpu002"]);
    expect_of_one(flags(Some(false), false, true), &["warning reset_needed gpu002"]);
    expect_of_one(|node| spec(node, 0).recovery_action = Some("reboot".into()), &["error reset_required gpu002"]);
    assert_eq!(unchecked(&expect_of_one(flags(None, false, false), &[]), "remap_failed"), "gpu002");
}

#[test]
fn a_pending_change_is_reported_in_place_of_the_odd_value() {
    expect_of_one(|node| spec(node, 0).ecc_next = Some(false), &["warning ecc_pending gpu002"]);
    expect_of_one(|node| spec(node, 0).ecc = Some(false), &["warning ecc_pending gpu002"]);
    expect_of_one(|node| spec(node, 0).mig_next = Some(true), &["warning mig_pending gpu002"]);
    expect_of_one(|node| spec(node, 0).mig = Some(true), &["warning mig_pending gpu002"]);
    assert_eq!(unchecked(&expect_of_one(|node| spec(node, 0).ecc_next = None, &[]), "ecc_pending"), "gpu002");
}

#[test]
fn mig_without_instances_is_found_unless_the_dump_cannot_list_them() {
    let mut nodes = h100s(20);
    for node in &mut nodes {
        all_specs(node, set_mig);
        let slice = MigInstance { profile: Some("7g.80gb".into()), ..MigInstance::default() };
        gpus(node).iter_mut().for_each(|gpu| gpu.mig_devices = vec![slice.clone()]);
    }
    expect(&nodes, &[]);
    gpus(&mut nodes[1]).iter_mut().for_each(|gpu| gpu.mig_devices.clear());
    expect(&nodes, &["warning mig_no_instances gpu002"]);
    all_specs(&mut nodes[1], |spec| spec.mig_unlisted = true);
    assert_eq!(unchecked(&expect(&nodes, &[]), "mig_no_instances"), "gpu002");
}

fn on_driver(version: &str) -> Vec<Node> {
    let mut nodes = h100s(5);
    for node in &mut nodes {
        set_driver(node, version);
        system(node).toolkits = Some(vec![]);
    }
    nodes
}

#[test]
fn a_branch_ends_after_its_last_month() {
    let found = |version, day| lines(&audit_on(day, &on_driver(version), "", ""));
    assert_eq!(found("535.183.01", date(2026, 6, 30)), [""; 0]);
    assert_eq!(found("535.183.01", date(2026, 7, 1)), ["warning driver_end_of_life gpu[001-005]"]);
    assert_eq!(found("575.57.08", TODAY), ["warning driver_end_of_life gpu[001-005]"]);
    for (version, day) in [("575.57.08", date(2025, 7, 1)), ("700.10", TODAY)] {
        let audit = audit_on(day, &on_driver(version), "", "");
        assert_eq!((lines(&audit), unchecked(&audit, "driver_end_of_life")), (vec![], "gpu[001-005]".into()));
    }
}

#[test]
fn end_of_life_is_no_warning_where_no_driver_could_mend_it() {
    let with_cc = |cc: &str| {
        let mut nodes = on_driver("470.256.02");
        nodes.iter_mut().for_each(|node| all_specs(node, |spec| spec.cc = cc.parse().ok()));
        nodes
    };
    expect(&with_cc("3.7"), &["info driver_end_of_life gpu[001-005]"]);
    expect(&with_cc("7.0"), &["warning driver_end_of_life gpu[001-005]"]);
    expect(&with_cc("8.7"), &[]);
}

#[test]
fn a_toolkit_is_too_new_by_the_rules_of_minor_version_compatibility() {
    let with = |toolkits: &'static [&str]| {
        |node: &mut Node| system(node).toolkits = Some(toolkits.iter().map(|text| text.parse().unwrap()).collect())
    };
    expect_of_one(with(&["11.8", "13.0"]), &[]);
    expect_of_one(with(&["12.8", "13.2"]), &["info toolkit_too_new gpu002"]);
    expect_of_one(with(&["14.0"]), &["warning toolkit_too_new gpu002"]);
    assert_eq!(unchecked(&expect_of_one(|node| system(node).toolkits = None, &[]), "toolkit_too_new"), "gpu002");
}
