//! Policy files: rules, expected counts, the list of nodes, waivers, and mistakes.

use gpucensus_collector::audit::policy::MAX_BYTES;
use gpucensus_model::{NodeStatus, Problem, ProblemCode, Severity};

use super::*;

fn found(nodes: &[Node], policy: &str) -> Vec<String> {
    lines(&audit_on(TODAY, nodes, "", policy))
}

#[test]
fn a_rule_reports_what_breaks_it_and_not_what_is_unknown() {
    let policy = "[[rule]]\nname = 'power'\nwhere = 'cc >= 9.0'\nrequire = 'power_limit <= 600'\nseverity = 'Error'\n\
                  message = 'over the power budget'";
    let mut nodes = h100s(3);
    all_specs(&mut nodes[1], |spec| spec.power_limit = None);
    all_specs(&mut nodes[2], |spec| spec.power_limit = Some(600));
    let audit = audit_on(TODAY, &nodes, "", policy);
    assert_eq!((lines(&audit), unchecked(&audit, "power")), (vec!["error power gpu001".into()], "gpu002".into()));
    assert_eq!(audit.findings[0].message, "gpu001: over the power budget");
    assert_eq!(audit.findings[0].evidence[1], "gpu001: `power_limit <= 600` fails: power_limit is 700");
    assert_eq!(found(&nodes, "[[rule]]\nrequire = 'driver >= 595'"), ["warning rule_1 gpu[001-003]"]);
    assert_eq!(found(&nodes, "[[rule]]\nrequire = 'driver = 580'"), [""; 0]);
}

#[test]
fn an_entry_that_matches_nothing_is_reported_whatever_the_filter() {
    let policy = "\n[[rule]]\nwhere = 'model ~ H1000'\nrequire = 'ecc'\n[[expect]]\nwhere = 'cc = 3.7'\ngpus = 2";
    let audit = audit_on(TODAY, &h100s(5), "", policy);
    let messages: Vec<_> = audit.findings.iter().map(|finding| &finding.message).collect();
    let expected = ["rule rule_1, at line 2", "the expected count, at line 5"];
    assert_eq!(messages, expected.map(|what| format!("{what} of the policy, matches nothing")).each_ref());
    let outside = "[[rule]]\nwhere = 'node = gpu001'\nrequire = 'not ecc'";
    assert_eq!(audit_on(TODAY, &h100s(5), "node = gpu002", outside).findings, []);
}

#[test]
fn an_expected_count_replaces_the_vote() {
    let policy = "[[expect]]\nwhere = 'node = gpu005'\ngpus = 7\n[[expect]]\nwhere = 'model ~ H100'\ngpus = 8";
    let mut nodes = h100s(30);
    keep_gpus(&mut nodes[0], 4);
    keep_gpus(&mut nodes[1], 7);
    gpus(&mut nodes[2])[0].state = GpuState::Missing;
    keep_gpus(&mut nodes[4], 7);
    let expected = ["error expected_gpus gpu001", "error expected_gpus gpu002", "error gpu_missing gpu003"];
    assert_eq!(found(&nodes, policy), expected);
    assert_eq!(found(&h100s(5), "[[expect]]\ngpus = 4"), ["warning expected_gpus gpu[001-005]"]);
}

#[test]
fn a_failed_probe_is_not_zero_gpus() {
    let mut nodes = h100s(5);
    keep_gpus(&mut nodes[0], 0);
    assert_eq!(found(&nodes, "[[expect]]\ngpus = 8"), ["error expected_gpus gpu001"]);
    nodes[0].problems.push(Problem::new(ProblemCode::ProbeHung, "hung"));
    let audit = audit_on(TODAY, &nodes, "", "[[expect]]\ngpus = 8");
    assert_eq!(
        (lines(&audit), unchecked(&audit, "expected_gpus")),
        (vec!["error probe_hung gpu001".into()], "gpu001".into())
    );
}

#[test]
fn a_node_that_never_reported_is_found() {
    let mut nodes = h100s(6);
    assert_eq!(found(&nodes, "nodes = 'gpu[001-006]'"), [""; 0]);
    nodes[1].status = NodeStatus::Retired;
    let policy = "nodes = ['gpu[002-008]', 'gpu008']";
    assert_eq!(
        found(&nodes, policy),
        ["error node_absent gpu002", "error node_absent gpu[007-008]", "info node_unexpected gpu001"]
    );
    assert_eq!(lines(&audit_on(TODAY, &nodes, "node = gpu007", policy)), ["error node_absent gpu007"]);
    assert_eq!(unchecked(&audit_on(TODAY, &nodes, "model ~ H100", policy), "*"), "gpu[007-008]");
}

#[test]
fn a_waived_finding_is_counted_and_fails_nothing_until_the_waiver_expires() {
    let policy = "[[waiver]]\nrule = 'node_offline'\nnodes = 'gpu001'\nreason = 'in repair'\nexpires = 2027-01-02";
    let mut nodes = h100s(5);
    assert_eq!(found(&nodes, policy), ["info waiver_unused"]);
    nodes[0].status = NodeStatus::Offline;
    let audit = audit_on(TODAY, &nodes, "", policy);
    assert_eq!((audit.worst(), audit.count(Severity::Warning), audit.count_waived()), (None, 0, 1));
    assert_eq!(audit.findings[0].waived.as_ref().unwrap().reason, "in repair");
    assert_eq!(audit_on(TODAY, &nodes, "node = gpu003", policy).findings, []);
    nodes[1].status = NodeStatus::Offline;
    assert_eq!(found(&nodes, policy), ["warning node_offline gpu002", "waived warning node_offline gpu001"]);
    let next_day = audit_on(date(2027, 1, 3), &nodes, "", policy);
    assert_eq!(lines(&next_day), ["warning node_offline gpu[001-002]", "info waiver_expired"]);
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    let waiver = "[[waiver]]\nrule = 'gpu_lost'\nreason = 'x'\n";
    for (policy, line, words) in [
        ("# site\n[[rule]]\nrequire = 'memroy > 1GB'", 3, "did you mean memory?"),
        ("[[rule]]\nrequire = '''\necc and\ncc >= eight\n'''", 4, "compute capability"),
        ("[[rule]]\nrequire = 'ecc'\nseverity = 'fatal'", 3, "error, warning or info"),
        ("[[rule]]\nrequire = 'ecc'\nwere = 'mig'", 3, "unknown field `were`"),
        ("\n[[rule]]\nwhere = 'ecc'", 2, "missing field `require`"),
        ("[[rule]]\nrequire = ' '", 2, "require is empty"),
        (&"[[rule]]\nrequire = 'ecc'\nname = 'gpu_lost'\n".repeat(2), 6, "already"),
        ("[[expect]]\ngpus = -1", 2, "-1"),
        ("\n\nnodes = 'gpu[1-'", 3, "not closed"),
        ("peers_by = 'vbios'", 1, "a GPU's field"),
        ("\r\n\r\nnodes = gpu1\r\n", 3, "quoted"),
        (waiver, 1, "missing field `expires`"),
        (&format!("{waiver}expires = '01/02/2027'"), 4, "year first"),
        ("[[waiver]]\nrule = 'gpu_lots'\nreason = 'x'\nexpires = 2027-01-01", 2, "no rule gpu_lots"),
        ("[[waiver]]\nrule = 'gpu_lost'\nreason = ''\nexpires = 2027-01-01", 3, "reason is empty"),
        (&"[[expect]]\ngpus = 1\n".repeat(201), 401, "at most 200"),
        (&"[[expect]]\nwhere = 'node in n[1-250000]'\ngpus = 1\n".repeat(5), 14, "at most 1000000 nodes"),
        (&"#".repeat(MAX_BYTES + 1), 1, "at most 1048576 bytes"),
    ] {
        let error = Policy::parse(policy, Timestamp::UNIX_EPOCH).unwrap_err();
        assert!(error.line == line && error.message.contains(words), "{policy:.80}: {error}");
    }
}

#[test]
fn no_damage_to_the_manuals_policy_makes_the_reader_or_the_audit_panic() {
    let manual = std::fs::read_to_string(gpucensus_tests::programs::workspace().join("docs/audit.md")).unwrap();
    let policy = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let nodes = h100s(5);
    assert!(found(&nodes, policy).iter().any(|line| line.starts_with("error node_absent")));
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..1000 {
        let mut text: Vec<char> = policy.chars().collect();
        for _ in 0..random.usize(1..4) {
            let position = random.usize(..text.len());
            text[position] = random.choice(['"', '\'', '\n', '[', ']', '=', 'é', '\\', '0', ' ', '\0']).unwrap();
        }
        let text = String::from_iter(text);
        match Policy::parse(&text, Timestamp::UNIX_EPOCH) {
            Ok(_) => drop(found(&nodes, &text)),
            Err(error) => assert!(error.line <= text.lines().count() + 1, "{error}"),
        }
    }
}
