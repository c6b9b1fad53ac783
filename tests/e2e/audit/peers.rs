//! Odd one out, and the false alarms that it must not raise.

use gpucensus_model::Severity;
use gpucensus_model::{Field, Labels, MigInstance, memory::MIB};

use super::*;

pub type Edit = fn(&mut Node);

/// For each field on which peers should agree, a way to differ in it and in nothing else.
pub const DIFFERENCES: [(&str, Edit); 12] = [
    ("driver", |node| {
        let branch = node.system.driver.unwrap().branch();
        system(node).driver = format!("{branch}.1.01").parse().ok();
    }),
    ("cuda", |node| system(node).cuda = "13.9".parse().ok()),
    ("memory", |node| all_specs(node, |spec| spec.memory_total = spec.memory_total.map(|bytes| bytes / 2))),
    ("vbios", |node| gpus(node).iter_mut().for_each(|gpu| gpu.vbios = Some("11.00.11.00.11".into()))),
    ("ecc", |node| all_specs(node, |spec| set_ecc(spec, spec.ecc != Some(true)))),
    ("power_limit", |node| all_specs(node, |spec| spec.power_limit = Some(60))),
    ("persistence", |node| all_specs(node, |spec| spec.persistence = Some(false))),
    ("compute_mode", |node| all_specs(node, |spec| spec.compute_mode = Some("exclusive_process".into()))),
    ("pcie_width", |node| spec(node, 1).pcie_width = Some(8)),
    ("nvlinks_up", |node| spec(node, 0).nvlinks_up = Some(1)),
    ("mig_layout", |node| (0..node.gpus.len()).for_each(|gpu| slice(node, gpu, "7g.80gb"))),
    ("gpu_count", |node| keep_gpus(node, node.gpus.len() - 1)),
];

fn slice(node: &mut Node, gpu: usize, profile: &str) {
    (spec(node, gpu).mig, spec(node, gpu).mig_next) = (Some(true), Some(true));
    gpus(node)[gpu].mig_devices = vec![MigInstance { profile: Some(profile.into()), ..MigInstance::default() }];
}

fn fleet(count: usize, edited: usize, edit: impl Fn(&mut Node)) -> Vec<Node> {
    let mut nodes = h100s(count);
    nodes[..edited].iter_mut().for_each(edit);
    nodes
}

#[test]
fn in_every_field_a_minority_is_a_warning_a_split_is_information_and_too_few_give_no_verdict() {
    for field in Field::all().filter(Field::peers_should_agree) {
        let (_, edit) = DIFFERENCES.iter().find(|(name, _)| *name == field.name()).expect("a difference to test");
        expect(&fleet(20, 2, edit), &[&format!("warning odd_{field} gpu[001-002]")]);
        expect(&fleet(5, 1, edit), &[&format!("warning odd_{field} gpu001")]);
        // Where a field has a worse direction, a bad batch is no milder than one bad node.
        let has_a_worse_way = ["ecc", "pcie_width", "nvlinks_up", "gpu_count"].contains(&&*field.name());
        for (count, edited, split) in [(20, 10, 20), (4, 2, 4), (100, 15, 15)] {
            let (kind, last) = if has_a_worse_way { ("warning odd", edited) } else { ("info mixed", split) };
            expect(&fleet(count, edited, edit), &[&format!("{kind}_{field} gpu[001-{last:03}]")]);
        }
        if field.name() == "gpu_count" {
            // Seven SXM modules need no peers.
            expect(&fleet(1, 1, edit), &["warning odd_gpu_count gpu001"]);
            continue;
        }
        expect(&fleet(20, 20, edit), &[]);
        // A single card that differs is still held against its neighbours.
        if !["pcie_width", "nvlinks_up"].contains(&&*field.name()) {
            assert_eq!(unchecked(&expect(&fleet(3, 1, edit), &[]), "odd_*"), "gpu[001-003]");
        }
    }
}

#[test]
fn an_old_driver_is_one_finding_with_all_that_follows_from_it() {
    let mut nodes = h100s(312);
    [16, 202].into_iter().for_each(|node| set_driver(&mut nodes[node], "570.124.06"));
    let finding = &expect(&nodes, &["warning odd_driver gpu[017,203]"]).findings[0];
    assert_eq!(finding.message, "gpu[017,203] run driver 570.124.06; 310 other H100 80GB HBM3 nodes run 580.178.04");
    assert_eq!(
        finding.evidence[1],
        "gpu[017,203]: branch 570 reached its end of life in 2026-02; the installed toolkit 13.0 is newer than this driver"
    );
}

#[test]
fn a_fault_that_the_peers_driver_would_not_mend_keeps_its_finding() {
    let mut nodes = fleet(20, 20, |node| {
        set_driver(node, "570.124.06");
        system(node).toolkits = Some(vec![]);
    });
    set_driver(&mut nodes[0], "570.26");
    expect(&nodes, &["warning driver_end_of_life gpu[001-020]", "warning odd_driver gpu001"]);
}

#[test]
fn a_fleet_that_is_mixed_on_purpose_gets_no_warning() {
    for count in (1..60).chain([100, 200, 1000]) {
        let nodes: Vec<_> = Fleet::mixed(3).nodes(count).iter().map(|node| Node::clone(node)).collect();
        let audit = audit(&nodes);
        assert!(audit.worst().is_none_or(|worst| worst == Severity::Info), "{count}: {:#?}", audit.findings);
    }
}

#[test]
fn a_smaller_server_is_information_even_with_its_own_firmware_and_links() {
    let smaller = |node: &mut Node| {
        keep_gpus(node, 4);
        all_specs(node, |spec| spec.nvlinks_up = Some(12));
        gpus(node).iter_mut().for_each(|gpu| gpu.vbios = Some("96.00.01".into()));
    };
    expect(&fleet(100, 1, smaller), &["info mixed_gpu_count gpu001"]);
    let mut nodes = fleet(100, 50, smaller);
    keep_gpus(&mut nodes[0], 3);
    keep_gpus(&mut nodes[99], 7);
    spec(&mut nodes[99], 0).nvlinks_up = Some(12);
    let split = "info mixed_gpu_count gpu[002-099]";
    expect(&nodes, &["warning odd_gpu_count gpu001", "warning odd_gpu_count gpu100", split]);
}

#[test]
fn one_card_of_two_is_short() {
    let mut nodes = fleet(10, 10, |node| keep_gpus(node, 2));
    keep_gpus(&mut nodes[0], 1);
    expect(&nodes, &["warning odd_gpu_count gpu001"]);
}

#[test]
fn an_unknown_value_is_no_outlier() {
    let forget = |node: &mut Node| {
        *system(node) = System::default();
        gpus(node).iter_mut().for_each(|gpu| gpu.vbios = None);
        all_specs(node, |spec| *spec = GpuSpec { model: spec.model.clone(), cc: spec.cc, ..GpuSpec::default() });
    };
    let audit = expect_of_one(forget, &[]);
    for rule in ["odd_driver", "odd_vbios", "odd_memory", "odd_mig_layout", "driver_end_of_life", "remap_failed"] {
        assert_eq!(unchecked(&audit, rule), "gpu002", "{rule}");
    }
    expect_of_one(|node| gpus(node)[3].vbios = None, &[]);
    assert_eq!(unchecked(&expect_of_one(|node| all_specs(node, |spec| spec.model = None), &[]), "odd_*"), "gpu002");
    // Nor does it vote.
    let mut nodes = fleet(20, 17, forget);
    all_specs(&mut nodes[19], |spec| spec.power_limit = Some(500));
    expect(&nodes, &[]);
}

#[test]
fn sizes_that_differ_by_ecc_driver_or_tool_are_the_same() {
    let sized = |usual: u64, other: u64, ecc: Option<bool>| {
        let mut nodes = fleet(20, 20, |node| all_specs(node, |spec| spec.memory_total = Some(usual * MIB)));
        all_specs(&mut nodes[0], |spec| {
            (spec.memory_total, spec.memory_usable, spec.ecc, spec.ecc_next) = (None, Some(other * MIB), ecc, ecc);
        });
        nodes
    };
    expect(&sized(81559, 81079, Some(true)), &[]);
    expect(&sized(81920, 81251, Some(true)), &[]);
    expect(&sized(256703, 255900, Some(true)), &[]);
    expect(&sized(10752, 12288, None), &[]);
    expect(&sized(46068, 49140, Some(false)), &["warning odd_ecc gpu001"]);
    expect(&sized(12288, 10240, Some(true)), &["warning odd_memory gpu001"]);
}

#[test]
fn the_vendor_prefix_makes_no_other_model() {
    let older = |node: &mut Node| {
        all_specs(node, |spec| (spec.model, spec.power_limit) = (Some("H100 80GB HBM3".into()), Some(500)));
    };
    expect_of_one(older, &["warning odd_power_limit gpu002"]);
}

#[test]
fn gpus_are_compared_within_a_node_that_has_no_peers() {
    let alone = |edit: Edit| fleet(1, 1, edit);
    let audit = expect(&alone(|node| spec(node, 3).pcie_width = Some(8)), &["warning odd_pcie_width gpu001"]);
    let message = "gpu001 has 1 GPU with PCIe width x8; most GPUs in the same node have PCIe width x16";
    assert_eq!(audit.findings[0].message, message);
    expect(
        &alone(|node| (0..4).for_each(|gpu| spec(node, gpu).pcie_width = Some(8))),
        &["info mixed_pcie_width gpu001"],
    );
    expect(&alone(|node| slice(node, 0, "1g.10gb")), &["info mixed_mig_layout gpu001"]);
    expect(&alone(|node| spec(node, 0).nvlinks_up = Some(20)), &["info odd_nvlinks_up gpu001"]);
}

#[test]
fn a_narrow_slot_in_every_server_is_its_design() {
    let mut nodes = fleet(20, 20, |node| spec(node, 3).pcie_width = Some(8));
    expect(&nodes, &[]);
    spec(&mut nodes[6], 5).pcie_width = Some(8);
    let audit = expect(&nodes, &["warning odd_pcie_width gpu007"]);
    assert!(audit.findings[0].evidence[1].starts_with("gpu007: GPU 5 at"), "{:?}", audit.findings);
}

#[test]
fn a_card_in_a_large_minority_is_held_against_its_neighbours() {
    let mut nodes = fleet(100, 15, |node| all_specs(node, |spec| spec.power_limit = Some(500)));
    spec(&mut nodes[0], 2).power_limit = Some(300);
    let audit = expect(&nodes, &["warning odd_power_limit gpu001", "info mixed_power_limit gpu[002-015]"]);
    assert!(audit.findings[0].message.ends_with("same node have a power limit of 500 W"));
}

#[test]
fn two_models_in_a_node_are_information() {
    let other = |node: &mut Node| {
        spec(node, 0).model = Some("NVIDIA T400".into());
        gpus(node)[0].vbios = Some("1".into());
    };
    let audit = expect_of_one(other, &["warning odd_gpu_count gpu002", "info mixed_model gpu002"]);
    assert_eq!(audit.findings[0].message, "gpu002 has 7 SXM modules; a baseboard has 8");
}

#[test]
fn the_gpus_of_one_board_differ_in_vbios_by_design() {
    let k80s = |node: &mut Node| {
        for (position, gpu) in gpus(node).iter_mut().enumerate() {
            gpu.serial = Some(format!("board{}", position / 2).into());
            let spec = Arc::make_mut(&mut gpu.spec);
            (spec.model, spec.attributes) = (Some("Tesla K80".into()), Default::default());
            gpu.vbios = Some(format!("80.21.1F.00.0{}", 1 + position % 2).into());
        }
    };
    expect(&fleet(1, 1, k80s), &[]);
    let mut nodes = fleet(20, 20, k80s);
    gpus(&mut nodes[3])[5].vbios = Some("80.21.1B.00.02".into());
    assert_eq!(expect(&nodes, &["warning odd_vbios gpu004"]).findings[0].gpus.len(), 2);
}

#[test]
fn advice_sends_no_node_to_an_older_ended_or_stranding_driver() {
    let advice = |own: &str, peers: &str, cc: &str| {
        let mut nodes = fleet(20, 20, |node| set_driver(node, peers));
        set_driver(&mut nodes[0], own);
        (spec(&mut nodes[0], 7).model, spec(&mut nodes[0], 7).cc) = (Some("a display card".into()), cc.parse().ok());
        audit(&nodes).findings.into_iter().find(|finding| finding.rule == "odd_driver").unwrap().advice
    };
    assert!(advice("580.65.06", "620.70.10", "8.6").starts_with("Install the peers' driver"));
    assert!(advice("620.70.10", "580.65.06", "8.6").starts_with("It is ahead"));
    assert!(advice("550.54.15", "570.26", "8.6").contains("upgrade them all"));
    assert!(advice("580.65.06", "620.70.10", "6.1").contains("580 is the last"));
}

#[test]
fn a_label_splits_peers() {
    let mut nodes = fleet(100, 6, |node| {
        node.labels = Labels::from([("cluster".into(), "test".into())]).into();
        set_driver(node, "620.70.10");
    });
    set_driver(&mut nodes[0], "580.178.04");
    expect(&nodes, &["warning odd_driver gpu[002-006]"]);
    let audit = audit_on(TODAY, &nodes, "", "peers_by = 'label.cluster'");
    assert_eq!(lines(&audit), ["warning odd_driver gpu001"]);
    let message = &audit.findings[0].message;
    assert!(message.ends_with("5 other H100 80GB HBM3 nodes with label.cluster test run 620.70.10"), "{message}");
}

#[test]
fn a_filter_narrows_the_report_but_not_the_peers() {
    let mut nodes = fleet(20, 2, |node| set_driver(node, "580.65.06"));
    spec(&mut nodes[0], 3).remap_failed = Some(true);
    nodes[19].labels = Arc::default();
    let audit = audit_on(TODAY, &nodes, "node = gpu002", "");
    assert_eq!((lines(&audit), audit.nodes, audit.gpus), (vec!["warning odd_driver gpu002".into()], 1, 8));
    assert!(audit.findings[0].message.contains("; 18 other H100"));
    assert_eq!(lines(&audit_on(TODAY, &nodes, "index = 0", "")), ["warning odd_driver gpu[001-002]"]);
    assert_eq!(unchecked(&audit_on(TODAY, &nodes, "label.cluster = training", ""), "*"), "gpu020");
}
