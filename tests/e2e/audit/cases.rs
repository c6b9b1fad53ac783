//! Public bug reports, rebuilt as dumps in `tests/cases`.

use gpucensus_tests::{
    process::{Finished, run},
    programs::{command, workspace},
};
use serde_json::Value as Json;

fn ask(case: &str, arguments: &[&str]) -> Finished {
    let (home, dumps) = (tempfile::tempdir().unwrap(), workspace().join("tests/cases").join(case));
    run(command("gpucensus", home.path()).args(arguments).arg("--from").arg(dumps))
}

fn findings(case: &str) -> Vec<Json> {
    ask(case, &["audit", "-o", "json"]).json().as_array().unwrap().clone()
}

fn text(finding: &Json, key: &str) -> String {
    finding[key].as_str().unwrap().into()
}

#[test]
fn each_broken_node_is_found_and_only_errors_take_its_cards_away() {
    for (case, expected, not_ok) in [
        ("fabric-not-ready", "error fabric_manager failed,stuck", "failed,stuck"),
        ("power-brake", "error power_brake n1", "n1"),
        ("page-retirement", "warning reset_needed v1", ""),
        ("vgpu-unlicensed", "warning vgpu_unlicensed vm1", ""),
    ] {
        let found =
            findings(case).into_iter().map(|it| ["severity", "rule", "hostlist"].map(|key| text(&it, key)).join(" "));
        assert_eq!(Vec::from_iter(found), [expected]);
        assert_eq!(ask(case, &["nodes", "state != ok", "-o", "hostlist"]).stdout.trim(), not_ok);
    }
    assert_eq!(ask("fabric-not-ready", &["can-run", "--arch", "9.0", "-o", "hostlist"]).stdout, "good\n");
}

#[test]
fn a_bad_batch_is_a_warning() {
    for (file, rule, nodes) in
        [("ecc.csv", "odd_ecc", 8), ("short.csv", "odd_gpu_count", 6), ("pair.csv", "odd_gpu_count", 1)]
    {
        let found = findings(&format!("bad-batch/{file}"));
        let finding = found.iter().find(|finding| finding["rule"] == rule).unwrap_or_else(|| panic!("{found:#?}"));
        assert_eq!((text(finding, "severity"), finding["nodes"].as_array().unwrap().len()), ("warning".into(), nodes));
    }
}

#[test]
fn a_node_ahead_of_an_ended_driver_is_not_sent_back_to_it() {
    let found = findings("downgrade-advice");
    let odd = found.iter().find(|finding| finding["rule"] == "odd_driver").unwrap();
    assert_eq!([text(odd, "hostlist"), text(odd, "severity")], ["n5", "info"]);
    assert!(text(odd, "advice").contains("The others should follow"));
}
