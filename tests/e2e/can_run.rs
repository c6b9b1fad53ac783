//! A user asks where a program will run, what to build for, and what a new driver would do.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

use gpucensus_model::{Gpu, GpuSpec, GpuState, Report, System, memory::MIB};
use gpucensus_tests::{
    process::{Finished, run},
    programs::{command, shared, workspace},
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Made-up nodes of two GPUs each, as dumps.
struct Fleet(TempDir);

impl Fleet {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("dumps")).unwrap();
        for (node, model, cc, mib, driver, cpu_arch, second) in [
            ("k80", "Tesla K80", "3.7", 11441, "470.256.02", "x86_64", GpuState::Ok),
            ("v100", "Tesla V100-SXM2-32GB", "7.0", 32768, "580.178.04", "x86_64", GpuState::Ok),
            ("t4", "Tesla T4", "7.5", 15360, "580.178.04", "x86_64", GpuState::Ok),
            ("a100", "NVIDIA A100-SXM4-40GB", "8.0", 40960, "620.70.10", "x86_64", GpuState::Ok),
            ("h1", "NVIDIA H100 80GB HBM3", "9.0", 81559, "580.178.04", "x86_64", GpuState::Ok),
            ("h2", "NVIDIA H100 80GB HBM3", "9.0", 81559, "580.178.04", "x86_64", GpuState::Lost),
            ("h3", "NVIDIA H100 80GB HBM3", "9.0", 81559, "550.127.05", "x86_64", GpuState::Ok),
            ("gh200", "NVIDIA GH200 480GB", "9.0", 97871, "580.178.04", "aarch64", GpuState::Ok),
            ("b200", "NVIDIA B200", "10.0", 183359, "580.178.04", "x86_64", GpuState::Ok),
        ] {
            let (model, memory_total) = (Some(model.into()), Some(mib * MIB));
            let spec = GpuSpec { model, cc: cc.parse().ok(), memory_total, ..GpuSpec::default() };
            let gpu = |(index, state)| Gpu { index: Some(index), state, spec: spec.clone().into(), ..Gpu::default() };
            let system = System { driver: driver.parse().ok(), cpu_arch: Some(cpu_arch.into()), ..System::default() };
            let gpus = [(0, GpuState::Ok), (1, second)].map(gpu).into();
            let report = Report { node: node.into(), system, gpus, ..Report::default() };
            fs::write(home.path().join(format!("dumps/{node}.json")), report.to_json().to_string()).unwrap();
        }
        Self(home)
    }

    fn ask(&self, args: &[&str]) -> Finished {
        run(command("gpucensus", self.0.path()).args(args).args(["--from", "dumps"]))
    }

    /// As `native: a b; no: c`.
    fn verdicts(&self, question: &[&str]) -> String {
        let groups = self.ask(&[&["can-run", "-o", "json"], question].concat()).json();
        let line = |verdict| {
            let groups = groups.as_array().unwrap().iter().filter(|group| group["verdict"] == verdict);
            let nodes: BTreeSet<_> = groups.flat_map(|group| words(&group["nodes"])).collect();
            (!nodes.is_empty()).then(|| format!("{verdict}: {}", Vec::from_iter(nodes).join(" ")))
        };
        ["native", "jit", "unknown", "partial", "no"].into_iter().filter_map(line).collect::<Vec<_>>().join("; ")
    }
}

fn words(array: &Value) -> impl Iterator<Item = &str> {
    array.as_array().unwrap().iter().map(|word| word.as_str().unwrap())
}

fn program(name: &str) -> String {
    workspace().join("tests/fixtures/binaries").join(name).display().to_string()
}

#[test]
fn verdicts_match_what_the_programs_did_on_an_h100() {
    let (fleet, truth) = (Fleet::new(), fs::read_to_string(program("truth.tsv")).unwrap());
    assert_eq!(truth.lines().count(), 13);
    for line in truth.lines().skip(1) {
        let [name, outcome, errors, flags] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let expected = match (outcome, errors) {
            ("runs", _) if flags.contains("code=compute_") => "jit",
            ("runs", _) => "native",
            (_, "first=0 second=209") => "partial",
            _ => "no",
        };
        let answer = fleet.ask(&["can-run", &program(name), "--where", "node = h1", "-o", "json"]);
        assert_eq!(answer.expect((outcome == "fails").into()).json()[0]["verdict"], expected, "{name}");
    }
}

#[test]
fn a_fleet_is_grouped_by_verdict_with_reasons() {
    let (fleet, file) = (Fleet::new(), program("sm90"));
    let answer = fleet.ask(&["can-run", &file, "--where", "model ~ H100", "-o", "json"]).expect(1);
    let group = |verdict, reason, driver, gpus, nodes: &[&str]| {
        let model = "NVIDIA H100 80GB HBM3";
        json!({"verdict": verdict, "reason": reason, "model": model, "cc": "9.0", "driver": driver, "gpus": gpus, "nodes": nodes})
    };
    let expected = [
        group("native", "has sm_90", "580.178.04", 3, &["h1", "h2"]),
        group("no", "needs driver 580 or newer, has 550.127.05", "550.127.05", 2, &["h3"]),
    ];
    assert_eq!(answer.json(), json!(expected));
    assert!(answer.stderr.contains("it runs on 3 of 5 GPUs"), "{}", answer.stderr);
    // h2 has a lost card, which a job could be given.
    assert_eq!(fleet.ask(&["can-run", &file, "-o", "hostlist"]).expect(1).stdout, "h1\n");
    assert!(fleet.ask(&["can-run", &file]).stdout.contains("use a build for aarch64"));
    assert_eq!(fleet.verdicts(&[&file, "--where", "state = lost"]), "no: h2");
    fleet.ask(&["can-run", &file, "--where", "cc = 12.0"]).expect(1);
}

#[test]
fn a_job_can_be_described() {
    let fleet = Fleet::new();
    assert_eq!(
        fleet.verdicts(&["--arch", "7.5 8.0+PTX", "--cuda", "12.8", "--memory", "40GB"]),
        "native: a100; jit: b200 gh200 h1 h2; no: h3 k80 t4 v100"
    );
    assert_eq!(fleet.verdicts(&["--arch", "sm_90a", "--where", "cc >= 9"]), "native: gh200 h1 h2 h3; no: b200");
}

#[test]
fn a_question_that_cannot_be_answered_says_why() {
    let fleet = Fleet::new();
    fs::write(fleet.0.path().join("cut"), &fs::read(program("sm90")).unwrap()[..9000]).unwrap();
    for (args, words) in [
        (&["can-run"][..], "name a file"),
        (&["can-run", "/bin/sh"], "has no CUDA code"),
        (&["can-run", "dumps"], "has no CUDA code"),
        (&["can-run", "cut"], "cut short"),
        (&["can-run", "."], "cut: the ELF file is damaged"),
        (&["can-run", "absent"], "cannot read absent"),
        (&["can-run", "--arch", "hopper"], "not a target such as"),
        (&["can-run", "--memory", "40"], "needs a unit"),
        (&["can-run", "--arch", "7.0", "--cuda", "13"], "CUDA 13.0 cannot build sm_70"),
        (&["plan-driver", "581"], "the nearest is 580"),
    ] {
        fleet.ask(args).expect_error(words);
    }
}

#[test]
fn each_build_that_targets_prints_runs_on_its_nodes() {
    let fleet = Fleet::new();
    let builds = fleet.ask(&["targets", "-o", "json"]).expect(0).json();
    let builds = builds.as_array().unwrap();
    assert_eq!(builds.iter().map(|build| &build["torch"]).collect::<Vec<_>>(), ["7.0 8.0 9.0 10.0", "3.7"]);
    for build in builds {
        let filter = format!("node in ({})", Vec::from_iter(words(&build["nodes"])).join(","));
        for (form, cuda) in [("gencode", "cuda_min"), ("cmake", "cuda_max"), ("torch", "cuda_max")] {
            let (arch, cuda) = (build[form].as_str().unwrap(), build[cuda].as_str().unwrap());
            fleet.ask(&["can-run", "--arch", arch, "--cuda", cuda, "--where", &filter]).expect(0);
        }
    }
    let text = fleet.ask(&["targets", "arch = Volta or arch = Turing", "--native"]).expect(0).stdout;
    assert!(text.contains("# CUDA 10.0 to 12.9\n") && text.contains("ARCHITECTURES=\"70-real;75-real\""), "{text}");
}

#[test]
fn a_driver_plan_shows_the_stranded_and_the_progress() {
    let fleet = Fleet::new();
    let plan = fleet.ask(&["plan-driver", "620", "-o", "json"]).expect(1);
    let groups = plan.json();
    let nodes_with = |key: &str, value: &str| {
        let chosen = groups.as_array().unwrap().iter().filter(|group| group[key] == value);
        chosen.flat_map(|group| words(&group["nodes"])).collect::<Vec<_>>()
    };
    assert_eq!(nodes_with("status", "stranded"), ["k80", "v100"]);
    assert_eq!(nodes_with("module", "open"), ["b200", "gh200"]);
    assert!(plan.stderr.contains("1 of 7 nodes that can take it (14%); stranded: 2"), "{}", plan.stderr);
    let pending = fleet.ask(&["plan-driver", "R580", "--where", "cc >= 7", "-o", "hostlist"]).expect(0);
    assert_eq!(pending.stdout, "h3\n");
}

/// The one wheel whose name starts so, in the folder that `GPUCENSUS_TEST_WHEELS` names.
fn wheel(prefix: &str) -> String {
    let folder = PathBuf::from(env::var_os("GPUCENSUS_TEST_WHEELS").expect("GPUCENSUS_TEST_WHEELS names a folder"));
    let mut names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    folder.join(names.find(|name| name.starts_with(prefix)).expect(prefix)).display().to_string()
}

#[test]
#[ignore = "needs ../shared, and the wheels of its binaries/wheels.json in GPUCENSUS_TEST_WHEELS"]
fn public_wheels_have_the_targets_that_cuobjdump_lists() {
    let fleet = Fleet::new();
    let listed: Value = serde_json::from_slice(&fs::read(shared().join("binaries/wheels.json")).unwrap()).unwrap();
    for expected in listed["wheels"].as_array().unwrap() {
        let found = fleet.ask(&["can-run", &wheel(expected["file"].as_str().unwrap()), "--list", "-o", "json"]).json();
        assert_eq!(found.as_array().unwrap().len(), expected["libraries"].as_object().unwrap().len());
        for library in found.as_array().unwrap() {
            let counts = &expected["libraries"][library["file"].as_str().unwrap()]["with_all_fatbin"];
            let names = |kind: &str| counts[kind].as_object().unwrap().keys().cloned();
            let targets = names("cubin_counts").chain(names("ptx_counts").map(|name| name.replace("sm_", "compute_")));
            assert_eq!(words(&library["targets"]).map(String::from).collect::<BTreeSet<_>>(), targets.collect());
        }
    }
    for (name, verdicts) in [
        ("nvidia_curand", "native: a100 b200 h1 h2 h3 t4 v100; no: gh200 k80"),
        ("bitsandbytes", "native: a100 b200 h1 h2 h3 t4 v100; no: gh200 k80"),
        ("torchao", "native: a100; partial: b200 h1 h2 h3; no: gh200 k80 t4 v100"),
    ] {
        assert_eq!(fleet.verdicts(&[&wheel(name)]), verdicts, "{name}");
    }
}

#[test]
fn a_node_is_not_listed_for_a_gpu_that_failed_or_was_not_read() {
    let (fleet, ask) = (Fleet::new(), ["can-run", "--arch", "7.0 9.0", "-o", "hostlist", "--where"]);
    let hosts = |filter| fleet.ask(&[&ask[..], &[filter]].concat()).expect(1).stdout;
    assert_eq!(hosts("node in (h1, h2) and state in (ok, lost)"), "h1\n");

    let half = "index, name, compute_cap, driver_version, count\n0, Tesla V100, 7.0, 580.178.04, 2\n";
    fs::write(fleet.0.path().join("dumps/half.csv"), half).unwrap();
    assert_eq!(hosts("node in (half, h1)"), "h1\n");

    fs::write(fleet.0.path().join("dumps/down.txt"), "No devices were found\n").unwrap();
    assert_eq!(hosts("node in (down, h1)"), "h1\n");
    let plan = fleet.ask(&["plan-driver", "580", "--where", "node = down", "-o", "json"]).expect(1).json();
    assert_eq!(plan[0]["status"], "unknown");
}
