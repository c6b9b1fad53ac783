use gpucensus_tests::slurm::Slurm;

use super::Site;

const HOPPER: &str = "sm_90,sm_ge_35,sm_ge_50,sm_ge_60,sm_ge_70,sm_ge_75,sm_ge_80,sm_ge_86,sm_ge_89,sm_ge_90,vram_ge_8g,\
    vram_ge_10g,vram_ge_12g,vram_ge_16g,vram_ge_20g,vram_ge_24g,vram_ge_32g,vram_ge_40g,vram_ge_48g,vram_ge_80g";

#[test]
fn the_export_is_right_for_mixed_mig_and_sick_nodes() {
    let expected = format!(
        "\
# broken: left out, because not every GPU could be read
# h3: GPU at 0000:13:00.0 is lost, and stays in the node's lines
# mig: AutoDetect, because the device files of MIG instances change
# old: AutoDetect, because not every GPU's device file is known

# gres.conf
NodeName=h[1-3] AutoDetect=off Name=gpu Type=h100_80gb_hbm3 File=/dev/nvidia[0-3]
NodeName=mig,old AutoDetect=nvml
NodeName=mixed AutoDetect=off Name=gpu Type=l40s File=/dev/nvidia[0,2]
NodeName=mixed AutoDetect=off Name=gpu Type=tesla_t4 File=/dev/nvidia1

# slurm.conf: add each Gres= and Features= to the nodes' own NodeName= line
GresTypes=gpu
NodeName=h[1-3] Gres=gpu:h100_80gb_hbm3:4 Features={HOPPER}
NodeName=mig Gres=gpu:a100-sxm4-40gb:1,gpu:a100-sxm4-40gb_1g.5gb:2,gpu:a100-sxm4-40gb_3g.20gb:1 \
Features=sm_80,sm_ge_35,sm_ge_50,sm_ge_60,sm_ge_70,sm_ge_75,sm_ge_80
NodeName=mixed Gres=gpu:l40s:2,gpu:tesla_t4:1 \
Features=sm_ge_35,sm_ge_50,sm_ge_60,sm_ge_70,sm_ge_75,vram_ge_8g,vram_ge_10g,vram_ge_12g,vram_ge_16g
NodeName=old Gres=gpu:titan_x:1 Features=sm_61,sm_ge_35,sm_ge_50,sm_ge_60,vram_ge_8g,vram_ge_10g,vram_ge_12g
"
    );
    let site = Site::new();
    assert_eq!(site.print(&["export", "slurm"]), expected);
    let filtered = site.print(&["export", "slurm", "model ~ T4", "--only", "gres.conf"]);
    assert_eq!(filtered.lines().filter(|line| line.starts_with("NodeName=mixed ")).count(), 2);
    assert_eq!(filtered.lines().count(), 3);
}

const AGREEING: [(&str, &str); 6] = [
    ("h[1-2]", "gpu:h100:4(S:0-1),shard:40"),
    ("h3", "GPU:3"),
    ("mixed", "gpu:l40s:2(S:0,2),gpu:t4:no_consume:1(S:1)"),
    ("mig", "gpu:a100:1,gpu:a100_3g.20gb:1,gpu:1g.5gb:2"),
    ("old", "gpu:pascal:1"),
    ("login1,broken", "(null)"),
];

#[test]
fn every_form_of_slurms_output_is_read() {
    let site = Site::new();
    let expand = |names| gpucensus_model::hostlist::expand(names).unwrap();
    let each = || AGREEING.iter().flat_map(|&(names, gres)| expand(names).into_iter().map(move |name| (name, gres)));
    let block = |(name, gres)| {
        format!(
            "NodeName={name} Arch=x86_64\r\n   Gres={gres}\r\n   GresUsed=gpu:0\r\n   Reason=was Gres=gpu:9\r\n\r\n"
        )
    };
    let json: Vec<_> = each().map(|(name, gres)| serde_json::json!({ "name": name, "gres": gres })).collect();
    for form in [
        each().map(block).collect(),
        each().map(|(name, gres)| format!("NodeName={name} CPUTot=2 Gres={gres} State=IDLE\n")).collect(),
        each().map(|(name, gres)| format!("{name}|{gres}|ib\n").repeat(2)).collect(),
        "$ sinfo -o '%P %N %G'\nPARTITION NODELIST GRES\n".to_owned()
            + &AGREEING.map(|(names, gres)| format!("main* {names} {gres}\n")).concat(),
        serde_json::json!({ "nodes": json }).to_string(),
    ] {
        let answer = site.reconcile("slurm", &form, "").expect(0);
        assert!(
            answer.stderr.contains("nodes compared: 6") && answer.stderr.contains("could be read: broken"),
            "{form}"
        );
    }
}

#[test]
fn counts_types_and_lone_nodes_are_told() {
    let site = Site::new();
    let sinfo =
        "h1|gpu:h100:8\nh2.example.org|gpu:a100:4\nh3|gpu:h100:4\nmixed|gpu:l4:2,gpu:t4:1\nmig|gpu:a100:2\nnew|gpu:1\n";
    assert_eq!(
        site.differences("slurm", sinfo, ""),
        [
            "h1 count",
            "h2 type",
            "h3 unhealthy",
            "mig count",
            "mixed type",
            "new only_in_scheduler",
            "old only_in_inventory"
        ]
    );
    assert_eq!(site.differences("slurm", sinfo, "cc < 8"), ["mixed type", "old only_in_inventory"]);
    assert_eq!(site.differences("slurm", sinfo, "node in (new, h1)"), ["h1 count", "new only_in_scheduler"]);
}

#[test]
fn output_that_would_mislead_is_refused() {
    let site = Site::new();
    for (input, cause) in [
        ("", "lists no node"),
        ("PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\nmain* up infinite 2 idle h[1-2]", "line 1: no GRES column"),
        ("main*|gpu:4|h1", "not a valid node name"),
        ("h1 1 main* idle", "is not a node and its GRES"),
        ("h1|gpu:h100:4\nh2|gpu:nvidia_h100_80gb", "line 2: cannot read the GRES"),
        ("mig                 gpu:a100_1g.5gb:2,gp", "may have cut"),
        ("NodeName=h1 Arch=x86_64\n   CPUAlloc=0", "may be cut off"),
    ] {
        site.reconcile("slurm", input, "").expect_error(cause);
    }
    site.reconcile("slurm", "h1|gpu:4", "node = typo").expect_error("no node could be compared");
}

#[test]
#[ignore = "needs slurmctld and slurm-client"]
fn slurmctld_accepts_the_export_and_agrees_with_the_fleet() {
    let site = Site::new();
    let slurm = Slurm::start(|arguments| site.print(arguments));
    for command in ["scontrol show node", "sinfo -h -N -o '%N|%G|%f'", "sinfo -o '%P|%N|%G'"] {
        let output = slurm.shell(command).expect(0).stdout;
        assert_eq!(site.differences("slurm", &output, ""), ["h3 unhealthy"], "{output}");
    }

    let placed = |request: &str| {
        slurm.shell(&format!("sbatch --begin=now+1day --wrap=true {}", request.replace('&', "\\&"))).code == Some(0)
    };
    assert!(placed("--gres=gpu:h100_80gb_hbm3:4 --constraint=sm_ge_80&vram_ge_40g"));
    assert!(!placed("--gres=gpu:tesla_t4:1 --constraint=sm_ge_80&vram_ge_40g"));
    assert!(placed("--gres=gpu:a100-sxm4-40gb_1g.5gb:2"));
    assert!(!placed("--gres=gpu:l40s:3"));
    // No slurmd has registered, so slurmctld would refuse to resume it.
    let shown =
        slurm.shell("scontrol update NodeName=h1 State=DRAIN Reason='gpucensus: lost'; scontrol show node h1").stdout;
    let mut reconcile = site.gpucensus(&["reconcile", "slurm", "-", "-o", "commands"]);
    let answer = gpucensus_tests::process::run_with_input(&mut reconcile, shown).expect(0);
    assert!(answer.stdout.is_empty() && answer.stderr.contains("not heard from them"), "{answer:?}");

    let complaints: Vec<_> = slurm
        .controller
        .log()
        .lines()
        .map(str::to_lowercase)
        .filter(|line| line.contains("error") && line.contains("gres"))
        .collect();
    assert_eq!(complaints, [""; 0]);
}
