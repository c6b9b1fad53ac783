use std::sync::Arc;

use super::{
    Verdict::{Jit, Native, No, Partial, Unknown},
    rollout::{Module, Status},
    targets::Coverage,
    *,
};
use crate::{
    CudaVersion, Gpu, GpuSpec, GpuState, MigInstance, Node, System,
    capability::CAPABILITIES,
    drivers::{BRANCHES, Branch, toolkits},
    memory::MIB,
};

/// `driver` is a version, or `cuda 12.6` for a level alone.
fn node(name: &str, ccs: &str, driver: &str) -> Node {
    let gpu = |cc: &str| {
        let spec = GpuSpec { cc: cc.parse().ok(), ..GpuSpec::default() };
        Gpu { state: GpuState::Ok, spec: spec.into(), ..Gpu::default() }
    };
    let cuda = driver.strip_prefix("cuda ").map(|level| level.parse().unwrap());
    let system = System { driver: driver.parse().ok(), cuda, cpu_arch: Some("x86_64".into()), ..System::default() };
    Node { name: name.into(), system: system.into(), gpus: ccs.split(' ').map(gpu).collect(), ..Node::default() }
}

fn changed(mut node: Node, change: impl Fn(&mut Gpu)) -> Node {
    change(&mut Arc::make_mut(&mut node.gpus)[0]);
    node
}

fn described(arch: &str, cuda: &str) -> Job {
    let arch = (!arch.is_empty()).then(|| arch.parse().unwrap());
    Job::described(arch.as_ref(), cuda.parse().ok(), None).unwrap()
}

/// `containers` are lists of targets, with `|` between them.
fn library(name: &str, containers: &str, cuda: &str) -> Library {
    let toolkit = cuda.parse().unwrap();
    let mut library = Library {
        name: name.into(),
        shared: name.ends_with(".so"),
        toolkit: Toolkit::Known(toolkit),
        ..Library::default()
    };
    for list in containers.split('|') {
        let images = list.parse::<ArchList>().unwrap().images(PtxVersion::of(toolkit)).collect();
        *library.containers.entry(Container(images)).or_default() += 1;
    }
    library
}

fn job(libraries: impl IntoIterator<Item = Library>) -> Job {
    Job::of_program(Program::new(libraries).unwrap(), None)
}

#[track_caller]
fn check(job: &Job, node: &Node, verdict: Verdict, words: &str) {
    let group = &job.judge_fleet(&alike(node.rows())).groups[0];
    assert!(group.verdict == verdict && group.reason.contains(words), "not {verdict}: {words}; {group:?} for {job:?}");
}

#[test]
fn cubins_ptx_and_suffixes_reach_the_gpus_that_nvidia_lists() {
    for (arch, native, jit) in [
        ("sm_80", "8.0 8.6 8.7 8.9", ""),
        ("8.6", "8.6 8.7 8.9", ""),
        ("sm_87", "8.7", ""),
        ("sm_90a", "9.0", ""),
        ("compute_90a", "", "9.0"),
        ("sm_100", "10.0 10.3 10.7", ""),
        ("sm_100a", "10.0", ""),
        ("sm_100f", "10.0 10.3 10.7", ""),
        ("compute_103f", "", "10.3 10.7"),
        ("sm_120f", "12.0 12.1", ""),
        ("compute_120", "", "12.0 12.1"),
        ("9.0+PTX", "9.0", "10.0 10.3 10.7 11.0 12.0 12.1"),
    ] {
        for cc in "7.5 8.0 8.6 8.7 8.9 9.0 10.0 10.3 10.7 11.0 12.0 12.1".split(' ') {
            let among = |list: &str| list.split(' ').any(|listed| listed == cc);
            let verdict = [(among(native), Native), (among(jit), Jit)].into_iter().find(|case| case.0);
            check(&described(arch, "13.5"), &node("n", cc, "cuda 13.5"), verdict.map_or(No, |case| case.1), "");
        }
    }
}

#[test]
fn drivers_and_tegra_boards_have_their_say() {
    for (arch, cuda, cc, driver, verdict, words) in [
        ("9.0", "13.0", "9.0", "550.127.05", No, "needs driver 580 or newer, has 550.127.05"),
        ("9.0", "12.8", "9.0", "535.54.03", Native, "minor-version compatibility"),
        ("9.0", "12.8", "9.0", "525.53", No, "needs driver 525.60.13 or newer"),
        ("9.0", "11.8", "9.0", "620.70.10", Native, "has sm_90"),
        ("8.0+PTX", "12.8", "9.0", "550.127.05", No, "PTX 8.7 needs driver 570 or newer"),
        ("8.0+PTX", "12.6", "9.0", "555.42.02", Jit, "add sm_90"),
        ("7.0", "10.2", "7.0", "418.39", No, "needs driver 440"),
        ("3.7", "11.8", "3.7", "470.256.02", Native, ""),
        ("3.7", "11.8", "3.7", "535.54.03", No, "install branch 470"),
        ("5.0", "12.0", "3.7", "470.256.02", No, "470 is the last for this GPU"),
        ("7.5", "13.0", "7.0", "580.65.06", No, "build for sm_70 with CUDA 12.9 or older"),
        ("7.0 7.5", "13.0", "7.0", "580.65.06", No, ""),
        ("8.0", "13.0", "9.0", "550.54", No, "build for sm_90; needs driver 580"),
        ("8.0", "12.6", "8.7", "cuda 12.6", No, "build for sm_87"),
        ("8.0", "13.2", "8.7", "cuda 13.0", No, ""),
        ("8.0", "", "8.7", "cuda 13.2", Unknown, "Orin"),
        ("8.7", "13.0", "8.7", "cuda 12.6", No, "JetPack"),
        ("8.7", "13.0", "8.7", "595.78", Unknown, "level is not known"),
        ("5.0", "10.2", "5.3", "cuda 10.2", No, ""),
        ("7.2", "11.4", "7.5", "470.82.01", No, ""),
        ("sm_101", "12.9", "11.0", "cuda 13.0", Unknown, "Thor"),
        ("10.0", "12.9", "10.1", "cuda 12.9", No, ""),
        ("9.0", "12.8", "9.0", "", Unknown, "level is not known"),
        ("9.0", "12.8", "?", "570.26", Unknown, "capability is not known"),
        ("12.0f", "13.0", "12.5", "cuda 14.0", Unknown, "family"),
        ("8.0 10.0", "", "8.0", "470.82.01", No, "needs driver 525"),
        ("8.0+PTX", "", "9.0", "550.54", Jit, "as new as the toolkit"),
        ("", "13.0", "7.0", "580.65.06", No, "use CUDA 12.9 or older"),
        ("", "11.8", "10.0", "580.65.06", Unknown, "needs PTX"),
        ("", "12.8", "8.9", "570.26", Native, "sm_89"),
    ] {
        check(&described(arch, cuda), &node("n", cc, driver), verdict, words);
    }
    assert!(Job::described(Some(&"7.0".parse().unwrap()), "13.0".parse().ok(), None).is_err());
}

#[test]
fn every_toolkit_writes_ptx_that_its_own_driver_compiles() {
    for toolkit in toolkits() {
        let expected = if toolkit == CudaVersion::new(12, 6) { CudaVersion::new(12, 5) } else { toolkit };
        assert_eq!(PtxVersion::of(toolkit).first_cuda(), expected);
    }
    for (major, minor, branch) in [(5, 0, 367), (6, 3, 410), (7, 8, 520), (8, 5, 555), (8, 6, 565), (9, 3, 610)] {
        assert_eq!(Branch::first_with(PtxVersion { major, minor }.first_cuda()).unwrap().number, branch);
    }
}

#[test]
fn target_lists_are_read_in_each_tools_spelling() {
    let expected: ArchList = "8.0 9.0+PTX".parse().unwrap();
    for text in [
        "8.0;9.0 +ptx",
        "SM_80, sm_90, compute_90",
        "80-real;90",
        "TORCH_CUDA_ARCH_LIST=\"8.0 9.0+PTX\"",
        "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]",
        "-gencode arch=compute_75,code=sm_80 -arch=sm_90",
        "['sm_80', 'sm_90', 'compute_90']",
    ] {
        assert_eq!(text.parse().as_ref(), Ok(&expected), "{text}");
    }
    for text in ["", " ; ", "Ampere", "8.0a", "9.0f", "8.10", "+PTX", "sm_", &"8.0 ".repeat(2000)] {
        assert!(text.parse::<ArchList>().is_err(), "{text}");
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["8", "9", "0", ".", "a", "f", "sm_", "+ptx", "-real", " ", "=", "arch", "é", "255"];
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..7)).map(|_| rng.choice(pieces).unwrap()).collect();
        assert!(text.parse::<ArchList>().ok().is_none_or(|list| list.targets().next().is_some()), "{text}");
    }
}

#[test]
fn only_a_library_that_chooses_its_kernels_has_optional_ones() {
    for (name, containers, cc, verdict, words) in [
        ("app", "8.0 9.0|8.0", "9.0", Partial, "1 of 2 containers"),
        ("lib.so", "8.0 9.0|8.0", "9.0", Partial, "1 of 2 containers"),
        ("lib.so", "8.0|9.0", "9.0", Partial, ""),
        ("app", "8.0 9.0|9.0a", "8.0", Partial, ""),
        ("lib.so", "8.0 9.0|9.0a", "8.0", Native, "1 of 2 containers are optional"),
        ("lib.so", "8.0|9.0a", "9.0", Partial, ""),
        ("lib.so", "9.0a|10.0a", "9.0", Native, "optional"),
        ("lib.so", "9.0a|10.0a", "8.0", No, ""),
        ("lib.so", "7.5 8.0 9.0|7.5|8.0|9.0", "8.6", Native, "2 of 4"),
        ("lib.so", "7.5 8.0 9.0|7.5|8.0|9.0", "10.0", No, ""),
        ("app", "7.5 8.0 9.0|7.5|8.0|9.0|9.0a", "9.0", Native, "2 of 5"),
        ("lib.so", "7.5 8.0 9.0a 10.0f|7.5", "9.0", Native, "1 of 2 containers are optional"),
        ("lib.so", "7.5 8.0 9.0a 10.0f|7.5 8.0", "9.0", Partial, ""),
        ("lib.so", "8.0 9.0 12.0|9.0+PTX|12.0+PTX", "8.0", Native, "2 of 3 containers are optional"),
        ("lib.so", "8.0 9.0|8.0 9.0 9.0a", "8.0", Native, "1 of 2 containers also have optional"),
        ("app", "9.0|8.0+PTX", "9.0", Jit, "1 of 2 containers"),
    ] {
        check(&job([library(name, containers, "13.0")]), &node("n", cc, "580.65.06"), verdict, words);
    }
}

#[test]
fn relocatable_ptx_rescues_only_the_container_linked_from_it() {
    let linked = |containers, objects| {
        job([Library { relocatable: library("", objects, "13.0").containers, ..library("app", containers, "13.0") }])
    };
    let h100 = node("n", "9.0", "580.65.06");
    check(&linked("8.0", "8.0+PTX|8.0+PTX"), &h100, Jit, "");
    check(&linked("8.0", "8.0+PTX|8.0"), &h100, Partial, "only 1 of 2");
    check(&linked("8.0|8.0", "8.0+PTX"), &h100, Partial, "");
    check(&linked("9.0|8.0", "9.0+PTX"), &h100, Partial, "");
}

#[test]
fn a_wheel_may_hold_alternative_and_optional_libraries() {
    let versions = || [library("b/lib_cuda118.so", "6.0 8.0", "11.8"), library("b/lib_cuda130.so", "8.0 10.0", "13.0")];
    check(&job(versions()), &node("n", "6.0", "580.65.06"), Native, "lib_cuda118.so is the best of 2");
    check(&job(versions()), &node("n", "8.0", "580.65.06"), Native, "lib_cuda130.so is the best of 2");
    let with_13 = Job::of_program(Program::new(versions()).unwrap().with_cuda(CudaVersion::new(13, 0)), None);
    check(&with_13, &node("n", "6.0", "580.65.06"), No, "");

    let extras = job([library("_C.so", "8.0", "12.8"), library("_C_cutlass_90a.so", "9.0a", "12.8")]);
    check(&extras, &node("n", "8.0", "570.26"), Native, "1 of 2 libraries are optional");
    check(&extras, &node("n", "9.0", "570.26"), Partial, "_C.so: has no machine code for 9.0");
    check(&extras, &node("n", "7.5", "570.26"), No, "");
    let numbered = job([library("lib1.so", "8.0", "12.8"), library("lib2.so", "9.0", "12.8")]);
    check(&numbered, &node("n", "9.0", "570.26"), Partial, "1 of 2 libraries may fail");
}

#[test]
fn a_files_cpu_toolkit_and_compression_count() {
    let (plain, h100) = (|| library("app", "9.0", "12.8"), node("n", "9.0", "535.54.03"));
    check(&job([Library { cpu_arch: Some("aarch64".into()), ..plain() }]), &h100, No, "use a build for x86_64");
    check(&job([Library { zstd: true, ..plain() }]), &h100, No, "needs driver 550");
    let unread = job([Library { toolkit: Toolkit::Unread, ..plain() }]);
    check(&unread, &h100, Unknown, "--cuda");
    check(&unread, &node("n", "9.0", "580.65.06"), Native, "");

    let dumped = Node { system: System { cpu_arch: None, ..(*h100.system).clone() }.into(), ..h100 };
    let answer = job([Library { cpu_arch: Some("aarch64".into()), ..plain() }]).judge_fleet(&alike(dumped.rows()));
    assert_eq!((answer.runs_everywhere(), answer.unknown_cpu), (true, 1));
}

#[test]
fn gb_is_the_size_on_the_box_and_gib_is_what_cuda_can_use() {
    let needs = |size: &str| Job::described(None, None, Some(size.parse().unwrap())).unwrap();
    let h100 = |usable: Option<u64>, profiles: &[(&str, u64)]| {
        changed(node("n", "9.0", "580.65.06"), |gpu| {
            let spec = Arc::make_mut(&mut gpu.spec);
            (spec.memory_total, spec.memory_usable) = (Some(81559 * MIB), usable.map(|mib| mib * MIB));
            let instance = |&(profile, mib): &(&str, u64)| MigInstance {
                profile: Some(profile.into()),
                memory: Some(mib * MIB),
                ..MigInstance::default()
            };
            gpu.mig_devices = profiles.iter().map(instance).collect();
        })
    };
    check(&needs("80GB"), &h100(Some(81079), &[]), Native, "");
    check(&needs("81GB"), &h100(Some(81079), &[]), No, "has 80 GB");
    check(&needs("79.5GiB"), &h100(Some(81079), &[]), No, "has 79.2 GiB");
    check(&needs("79.5GiB"), &h100(None, &[]), Unknown, "");
    check(&needs("70GiB"), &h100(None, &[]), Native, "");
    check(&needs("1GB"), &node("n", "9.0", "580.65.06"), Unknown, "");
    let sliced = h100(Some(81079), &[("1g.10gb", 9984), ("3g.40gb", 40448)]);
    check(&needs("10GB"), &sliced, Native, "");
    check(&needs("40GB"), &sliced, Partial, "1 of 2 MIG instances");
    check(&needs("40GiB"), &sliced, No, "largest MIG instance has 39.5 GiB");
    let unsliced = changed(h100(None, &[]), |gpu| Arc::make_mut(&mut gpu.spec).mig = Some(true));
    check(&described("9.0", "12.8"), &unsliced, No, "no instances");
}

#[test]
fn a_host_is_listed_only_if_every_gpu_that_a_job_could_get_runs_it() {
    let nodes = [
        node("n10", "9.0 9.0", "570.26"),
        node("mixed", "9.0 7.0", "570.26"),
        changed(node("n9", "? 9.0", "570.26"), |gpu| Arc::make_mut(&mut gpu.spec).vendor = Some("Intel".into())),
    ];
    let not_volta = nodes.iter().flat_map(Node::rows).filter(|row| row.gpu.unwrap().spec.cc != "7.0".parse().ok());
    let answer = described("9.0", "12.8").judge_fleet(&alike(not_volta));
    assert_eq!((answer.groups.len(), answer.gpus(), answer.other_vendors), (1, 4, 1));
    assert_eq!(answer.groups[0].nodes, ["mixed", "n9", "n10"]);
    assert_eq!(answer.hosts, ["n9", "n10"]);
    assert!(!described("9.0", "12.8").judge_fleet(&[]).runs_everywhere());
}

#[test]
fn targets_are_the_fewest_in_the_fewest_builds() {
    let builds = |fleet: &[(&str, &str)], coverage| {
        let nodes: Vec<_> = fleet.iter().map(|(ccs, driver)| node("n", ccs, driver)).collect();
        let plan = targets::plan(&alike(nodes.iter().flat_map(Node::rows)), coverage);
        let text = |build: &targets::Build| format!("{} {}-{}", build.cmake(), build.cuda_min, build.cuda_max);
        plan.builds.iter().map(text).collect::<Vec<_>>().join(", ").replace("-real", "")
    };
    let fewest = |fleet| builds(fleet, Coverage::Fewest);
    assert_eq!(fewest(&[("8.0 8.6 8.9 9.0", "580.65.06")]), "80;90 11.8-13.5");
    assert_eq!(builds(&[("8.0 8.6 8.9", "550.54")], Coverage::Exact), "80;86;89 11.8-12.9");
    assert_eq!(fewest(&[("7.0 7.5", "580.65.06"), ("10.7", "620.70")]), "70;100 12.8-12.9");
    assert_eq!(fewest(&[("3.7", "470.82.01"), ("9.0 10.0", "580.65.06")]), "90;100 12.8-13.5, 37 6.5-11.8");
    assert_eq!(fewest(&[("8.0", "580.65.06"), ("8.7", "cuda 12.6")]), "80;87 11.4-12.9");
    assert_eq!(fewest(&[("? 15.0", "580.65.06")]), "");
}

#[test]
fn whatever_targets_prints_passes_can_run() {
    let mut rng = fastrand::Rng::with_seed(9);
    for _ in 0..150 {
        let mut random_node = |number| {
            let facts = rng.choice(&CAPABILITIES).unwrap();
            let supports = |branch: &&Branch| {
                branch.cuda >= facts.first_cuda && facts.last_driver.is_none_or(|last| branch.number <= last)
            };
            let branch = rng.choice(BRANCHES.iter().filter(supports).collect::<Vec<_>>()).unwrap();
            let driver = if facts.tegra { format!("cuda {}", branch.cuda) } else { format!("{}.99", branch.number) };
            node(&format!("n{number}"), &facts.cc.to_string(), &driver)
        };
        let nodes: Vec<_> = (0..6).map(&mut random_node).collect();
        let coverage = rng.choice([Coverage::Fewest, Coverage::Exact]).unwrap();
        let plan = targets::plan(&alike(nodes.iter().flat_map(Node::rows)), coverage);
        assert_eq!(plan.builds.iter().map(|build| build.gpus).sum::<usize>(), nodes.len(), "{nodes:?}");
        for build in &plan.builds {
            let rows = || nodes.iter().filter(|node| build.nodes.contains(&node.name)).flat_map(Node::rows);
            for text in [build.gencode(), build.cmake()].into_iter().chain(build.torch()) {
                for cuda in toolkits().filter(|cuda| (build.cuda_min..=build.cuda_max).contains(cuda)) {
                    let job = described(&text, &cuda.to_string());
                    let groups = job.judge_fleet(&alike(rows())).groups;
                    assert!(job.notes().is_empty(), "{text} with {cuda}");
                    assert!(groups.iter().all(|group| group.verdict == Native), "{text} with {cuda}: {groups:?}");
                }
            }
        }
    }
}

#[test]
fn a_rollout_names_what_stands_in_the_way() {
    let step = |node: Node, wanted: &str| {
        rollout::plan(&[Alike::from(&node)], wanted.parse().unwrap()).unwrap().remove(0).step
    };
    for (ccs, driver, wanted, status, module, words) in [
        ("7.0", "580.65.06", "620", Status::Stranded, None, "the last branch for Volta (7.0) is 580"),
        ("7.0 8.0", "550.54", "580", Status::Pending, Some(Module::Proprietary), "has 550.54"),
        ("10.0", "570.26", "535", Status::Stranded, None, "needs 570 or newer"),
        ("10.0", "620.70.06", "620", Status::Done, Some(Module::Open), ""),
        ("9.0", "620.70.06", "620.70.10", Status::Pending, Some(Module::Either), ""),
        ("9.0", "620.70.06", "580", Status::Newer, Some(Module::Either), ""),
        ("3.7 9.0", "470.82.01", "620", Status::Conflict, None, "470 or older"),
        ("7.0 12.0", "570.26", "580", Status::Conflict, None, "proprietary module"),
        ("8.7", "540.4.0", "620", Status::Jetson, None, ""),
        ("? 9.0", "570.26", "620", Status::Unknown, None, ""),
        ("9.0", "570.26", "700", Status::Unknown, Some(Module::Either), "newer than gpucensus"),
    ] {
        let step = step(node("n", ccs, driver), wanted);
        assert!((step.status, step.module) == (status, module) && step.reason.contains(words), "{ccs}: {step:?}");
    }
    let problems = vec![crate::Problem::new(crate::ProblemCode::DriverMismatch, "580 against 620")];
    assert_eq!(step(Node { problems, ..node("n", "9.0", "620.70.10") }, "620").status, Status::Pending);
    assert_eq!(step(node("n", "9.0", "581.57"), "580").status, Status::Done);
    let grace = changed(node("n", "9.0", "550.54"), |gpu| Arc::make_mut(&mut gpu.spec).model = Some("GH200".into()));
    assert_eq!(step(grace, "620").module, Some(Module::Open));
    assert!(rollout::plan(&[], "581".parse().unwrap()).unwrap_err().0.contains("nearest is 580"));
}

/// Each node alone, with the GPUs that `rows` have of it.
fn alike<'a>(rows: impl IntoIterator<Item = crate::Row<'a>>) -> Vec<Alike> {
    let rows = Vec::from_iter(rows);
    let of_node = |rows: &[crate::Row<'_>]| {
        let position =
            |row: &crate::Row<'_>| row.node.gpus.iter().position(|gpu| std::ptr::eq(gpu, row.gpu.unwrap())).unwrap();
        Alike { chosen: rows.iter().map(position).collect(), ..rows[0].node.into() }
    };
    rows.chunk_by(|a, b| std::ptr::eq(a.node, b.node)).map(of_node).collect()
}
