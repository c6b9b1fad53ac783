use std::{fs, process::Command};

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    postgres::Postgres,
    process::{Process, Signal, run},
    programs::workspace,
    reserve_port, wait_for, wait_until,
};
use serde_json::{Value as Json, json};

use super::{cluster::Cluster, deployed, items, kubelet::Pod, text};

#[test]
#[ignore = "needs helm"]
fn the_chart_lints_and_refuses_wrong_values() {
    let helm = |line: &str| run(Command::new("helm").args(line.split(' ')).arg(deployed("helm/gpucensus")));
    for values in ["agent.nfd.enabled=true", "collector.postgres.secret=db,collector.replicas=3", "agent.enabled=false"]
    {
        helm(&format!("lint --strict --kube-version 1.30 --set {values}")).expect(0);
    }
    for (values, cause) in [("collector.replicas=2", "need PostgreSQL"), ("agent.driverRot=/", "driverRot")] {
        assert!(helm(&format!("template --set {values}")).expect(1).stderr.contains(cause));
    }
    assert!(helm("template --set agent.ephemeral=true").expect(0).stdout.contains("--join-ephemeral"));
    assert!(!helm("template --set secrets.create=false").expect(0).stdout.contains("kind: Secret"));
}

#[test]
fn the_chart_and_the_image_have_the_version_of_the_programs() {
    let version = env!("CARGO_PKG_VERSION");
    for (file, words) in [
        ("deploy/helm/gpucensus/Chart.yaml", "appVersion: "),
        ("deploy/container/compose.yaml", "image: gpucensus:"),
        ("docs/containers.md", "/gpucensus:"),
    ] {
        assert!(fs::read_to_string(workspace().join(file)).unwrap().contains(&format!("{words}{version}")), "{file}");
    }
}

#[test]
#[ignore = "needs helm, etcd, kubectl, kube-apiserver, kube-controller-manager, curl and PostgreSQL"]
fn on_a_real_api_server() {
    let cluster = Cluster::start();
    one_install_enrols_the_nodes_and_upgrades_keep_them(&cluster);
    replicas_share_postgresql(&cluster);
}

fn one_install_enrols_the_nodes_and_upgrades_keep_them(cluster: &Cluster) {
    let release = Release { cluster, namespace: "census" };
    let nodes =
        [FakeNode::new("gpu1", Scenario::h100s(1, 8)), FakeNode::new("ip-10-0-0-2.internal", Scenario::h100s(2, 2))];
    let operator = nodes[1].root().join("run/nvidia/driver");
    fs::create_dir_all(&operator).and_then(|()| fs::rename(nodes[1].root().join("usr"), operator.join("usr"))).unwrap();
    for node in &nodes {
        cluster.create(&json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": node.name, "labels": {"kubernetes.io/os": "linux"}},
            "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]},
        }));
    }
    release.helm("install --create-namespace --set agent.nfd.enabled=true,agent.labels.price=$(HOME)");
    release.wait_for_pods("agent", 2);
    release.wait_for_pods("collector", 1);
    let join = cluster.secret("-n census secret/gpucensus-agent", "join.token");
    let service = cluster.get("-n census service/gpucensus-collector");
    assert!(join.contains(&format!("@gpucensus-collector.census.svc:{}/", service["spec"]["ports"][0]["port"])));
    assert_eq!(cluster.get("-n census secret/gpucensus-agent")["data"].as_object().unwrap().len(), 1);

    let secrets = || cluster.get("-n census secret/gpucensus-collector")["data"].take();
    let first_secrets = secrets();
    let report = |price: Json| {
        let mut collector = release.start_collector(&nodes[0]);
        nodes.iter().for_each(|node| release.report(node, &collector));
        let found = collector.json(&["summary", "--by", "node,label.price"]);
        let found: Vec<_> =
            items(&found).iter().map(|row| json!([row["node"], row["gpus"], row["label.price"]])).collect();
        assert_eq!(found, [json!([nodes[0].name, 8, price]), json!([nodes[1].name, 2, price])]);
        let tokens = collector.json(&["token", "list"]);
        let joins: Vec<_> = items(&tokens).iter().filter(|it| it["role"] == "join").map(|it| &it["uses"]).collect();
        assert_eq!(joins, [2], "each node enrols once");
        assert!(collector.process.stop(Signal::TERM).success());
    };
    report(json!("$(HOME)"));
    let features = nodes[0].root().join("etc/kubernetes/node-feature-discovery/features.d/gpucensus");
    assert!(fs::read_to_string(features).unwrap().contains("/count=8\n"));

    release.helm("upgrade --set agent.labels.price=2000000,collector.options.retention=400d");
    assert_eq!(secrets(), first_secrets);
    report(json!("2000000"));

    cluster.run("helm -n census uninstall gpucensus").expect(0);
    release.helm("install");
    assert_eq!(secrets(), first_secrets);
    report(Json::Null);
}

fn replicas_share_postgresql(cluster: &Cluster) {
    let (release, postgres) = (Release { cluster, namespace: "shared" }, Postgres::start());
    cluster.run("kubectl create namespace shared").expect(0);
    cluster.run("kubectl label namespace shared pod-security.kubernetes.io/enforce=restricted").expect(0);
    let url = postgres.database();
    cluster.run(&format!("kubectl -n shared create secret generic db --from-literal url={url}")).expect(0);
    release.helm("install --set collector.replicas=2,collector.postgres.secret=db,collector.postgres.key=url");
    // The restricted policy admits these, though not the agents.
    release.wait_for_pods("collector", 2);
    assert_eq!(cluster.get("-n shared persistentvolumeclaims")["items"], json!([]));

    let node = FakeNode::new("gpu1", Scenario::h100s(1, 4));
    let [first, second] = [(); 2].map(|()| release.start_collector(&node));
    release.report(&node, &first);
    wait_until("the other replica", || items(&second.json(&["gpus"])).len() == 4);
    release.report(&node, &second);
}

struct Release<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
}

struct CollectorPod {
    process: Process,
    address: String,
    pod: Pod,
}

impl Release<'_> {
    fn helm(&self, line: &str) {
        let mut helm = self.cluster.command(&format!("helm -n {} {line} gpucensus", self.namespace));
        run(helm.arg(deployed("helm/gpucensus"))).expect(0);
    }

    fn wait_for_pods(&self, component: &str, count: usize) {
        let query = format!("-n {} pods -l app.kubernetes.io/component={component}", self.namespace);
        let pods = wait_for(&query, || Some(self.cluster.get(&query)).filter(|it| items(&it["items"]).len() == count));
        assert!(!pods["items"][0]["spec"]["containers"].to_string().contains("nvidia.com/"), "it takes a GPU");
    }

    fn start_collector(&self, node: &FakeNode) -> CollectorPod {
        let pod = Pod::new(self.cluster, &format!("-n {} deployment/gpucensus-collector", self.namespace), node);
        let port = reserve_port();
        let address = format!("127.0.0.1:{port}");
        let mut process = Process::spawn(&mut pod.main(&address));
        process.wait_for_line("listening");
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"].map(|name| &pod.container[name]["httpGet"]) {
            let url = format!("{}://{address}{}", text(&probe["scheme"]), text(&probe["path"]));
            let mut curl = Command::new("curl");
            run(curl.args(["--fail", "--noproxy", "*", "--cacert", &pod.moved("/secrets/ca.crt"), &url])).expect(0);
        }
        CollectorPod { process, address, pod }
    }

    fn report(&self, node: &FakeNode, collector: &CollectorPod) {
        let pod = Pod::new(self.cluster, &format!("-n {} daemonset/gpucensus-agent", self.namespace), node);
        run(pod.main(&collector.address).arg("--once")).expect(0);
    }
}

impl CollectorPod {
    fn json(&self, arguments: &[&str]) -> Json {
        run(self.pod.exec(&["gpucensus"]).args(arguments).args(["-o", "json"])).expect(0).json()
    }
}
