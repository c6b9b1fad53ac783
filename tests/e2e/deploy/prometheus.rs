use std::{fs, process::Command};

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    process::{Process, run},
    receiver::Receiver,
    reserve_port, wait_until,
};
use serde_json::Value as Json;

use super::{deployed, items, text};

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_pass_their_tests() {
    run(Command::new("promtool").args(["test", "rules"]).arg(deployed("prometheus/alerts.test.yaml"))).expect(0);
}

#[test]
#[ignore = "needs prometheus, promtool and prometheus-alertmanager"]
fn prometheus_scrapes_a_collector_and_answers_every_panel_and_alert() {
    let collector = Collector::start_with(&["--tls"]);
    let mut scenario = Scenario::h100s(1, 4);
    scenario.gpus[3].fall_off_the_bus();
    FakeNode::new("gpu1", scenario).report_once(&collector.token("join")).expect(0);

    let read = |path: &str| fs::read_to_string(deployed(path)).unwrap();
    let write = |name: &str, contents: &str| fs::write(collector.home().join(name), contents).unwrap();
    let (alerts, dashboard) = (read("prometheus/alerts.yaml"), read("grafana/dashboard.json"));
    let config = read("prometheus/prometheus.yaml").replace("localhost:7141", &collector.address);
    let (receiver, manager_address) = (Receiver::start(), format!("127.0.0.1:{}", reserve_port()));
    let route = "route: {receiver: test, group_by: [node], group_wait: 0s, group_interval: 1s}";
    write(
        "alertmanager.yaml",
        &format!("{route}\nreceivers: [{{name: test, webhook_configs: [{{url: '{}'}}]}}]", receiver.url),
    );
    let mut manager = Command::new("prometheus-alertmanager");
    manager.current_dir(collector.home()).args([
        "--config.file=alertmanager.yaml",
        "--storage.path=alerts",
        "--cluster.listen-address=",
    ]);
    let mut manager = Process::spawn(manager.args(["--web.listen-address", &manager_address]));
    manager.wait_for_line("Listening on");
    let alerting = format!("alerting: {{alertmanagers: [{{static_configs: [{{targets: ['{manager_address}']}}]}}]}}\n");
    write("prometheus.yaml", &(config + &alerting + "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"));
    write("alerts.yaml", &alerts.replace("for: 5m", "for: 1s"));
    write("gpucensus.token", &collector.token("read"));
    write("gpucensus-ca.pem", &collector.cli(&["ca"]).expect(0).stdout);
    let address = format!("127.0.0.1:{}", reserve_port());
    let mut prometheus = Command::new("prometheus");
    prometheus.current_dir(collector.home()).args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data"]);
    let mut prometheus = Process::spawn(prometheus.args(["--web.listen-address", &address]));
    prometheus.wait_for_line("Server is ready");
    let values = |query: &str| -> Vec<String> {
        let arguments = ["query", "instant", "-o", "json", &format!("http://{address}"), query];
        let answer = run(Command::new("promtool").args(arguments)).expect(0).json();
        items(&answer).iter().map(|sample| text(&sample["value"][1]).to_owned()).collect()
    };

    let lost = &collector.json(&["gpus", "state = lost"])[0];
    let is_about_it = |status: &str| {
        let mut alerts = receiver.messages().into_iter().flat_map(|message| items(&message["alerts"]).to_vec());
        alerts.any(|it| it["status"] == status && it["labels"]["node"] == "gpu1" && it["labels"]["pci"] == lost["pci"])
    };
    wait_until("the alert", || is_about_it("firing"));
    let both = format!("{alerts} {dashboard}");
    let words = both.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("gpucensus_") && *word != "gpucensus_findings_unlisted") {
        wait_until(name, || !values(name).is_empty());
    }
    let dashboard: Json = serde_json::from_str(&dashboard.replace("$job", "gpucensus")).unwrap();
    let queries = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = queries.map(|target| text(&target["expr"]).replace("$__rate_interval", "1m")).collect();
    for query in &queries {
        wait_until(query, || !values(query).is_empty());
    }
    let top_row: Vec<_> = queries[..6].iter().flat_map(|query| values(query)).collect();
    assert_eq!(top_row, ["3", &(3 * 85_520_809_984_u64).to_string(), "1", "1", "0", "1"]);

    collector
        .cli(&["silence", "add", "gpu1", "--slot", text(&lost["pci"]), "--for", "1d", "--reason", "known"])
        .expect(0);
    wait_until("its end", || is_about_it("resolved"));
}
