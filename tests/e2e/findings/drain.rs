use gpucensus_model::GpuState;
use gpucensus_tests::process::{Finished, run_with_input};
use serde_json::json;

use super::*;

pub fn commands(collector: &Collector, scheduler: &str, input: &str) -> Finished {
    run_with_input(collector.command().args(["reconcile", scheduler, "-", "-o", "commands"]), input)
}

/// Two nodes with a lost card, and three without.
fn fleet() -> Collector {
    let collector = Collector::start();
    for (number, name) in (1..).zip(["sick1", "sick2", "well1", "well2", "well3"]) {
        let state = if name.starts_with("sick") { GpuState::Lost } else { GpuState::Ok };
        join(&collector, name, [number]).tell(|it| it.gpus[0].state = state);
    }
    collector
}

const LOST: &str = "GPU at 0000:00:00.0 (GPU-7e57";

#[test]
fn slurm_gets_back_only_what_we_drained_and_is_well() {
    let collector = fleet();
    let nodes = [
        ("sick1", 1, "MIXED", ""),
        ("sick2", 1, "IDLE+DRAIN", "Reason=gpucensus: lost [root@2027-01-02]"),
        ("well1", 1, "DOWN+DRAIN", "Reason=gpucensus: lost [root@2027-01-02]"),
        ("well2", 1, "IDLE+DRAIN", "Reason=fan, not Reason=gpucensus: [root@2027-01-02]"),
        ("well3", 2, "IDLE+DRAIN", "Reason=gpucensus: missing [root@2027-01-02]"),
    ];
    for gap in ["\n   ", " "] {
        let block = |(name, gpus, state, reason)| {
            format!("NodeName={name}{gap}Gres=gpu:{gpus}{gap}State={state} Weight=1{gap}{reason}\n")
        };
        let answer = commands(&collector, "slurm", &nodes.map(block).concat()).expect(1);
        let lines: Vec<_> = answer.stdout.lines().collect();
        assert!(lines[0].starts_with(&format!("scontrol update NodeName=sick1 State=DRAIN Reason='gpucensus: {LOST}")));
        assert_eq!(lines[1..], ["scontrol update NodeName=well1 State=RESUME"]);
        assert!(answer.stderr.contains("another number of GPUs than they have: well3"), "{answer:?}");
    }
    commands(&collector, "slurm", "sick1|gpu:1").expect_error("scontrol show node");
}

#[test]
fn kubernetes_gets_back_only_what_we_cordoned_and_is_well() {
    let collector = fleet();
    let node = |(name, is_cordoned, is_marked): (&str, bool, bool)| {
        let annotations = if is_marked { json!({"gpucensus/cordoned": "lost"}) } else { json!({}) };
        let status = json!({"allocatable": {"nvidia.com/gpu": "1"}});
        json!({"metadata": {"name": name, "annotations": annotations}, "spec": {"unschedulable": is_cordoned}, "status": status})
    };
    let nodes = [
        ("sick1", false, false),
        ("sick2", true, false),
        ("well1", true, true),
        ("well2", true, false),
        ("well3", false, true),
    ];
    let answer = commands(&collector, "kubernetes", &json!({"items": nodes.map(node)}).to_string()).expect(1);
    let lines: Vec<_> = answer.stdout.lines().collect();
    assert!(lines[0].starts_with(&format!("kubectl annotate --overwrite node sick1 gpucensus/cordoned='{LOST}")));
    assert!(lines[0].ends_with("is lost' && kubectl cordon sick1"));
    let unmark = |node| format!("kubectl annotate node {node} gpucensus/cordoned-");
    assert_eq!(lines[1..], [format!("kubectl uncordon well1 && {}", unmark("well1")), unmark("well3")]);
    commands(&collector, "kubernetes", &json!({"items": [node(("sick1.$(id)", false, false))]}).to_string())
        .expect_error("not a valid node name");
}
