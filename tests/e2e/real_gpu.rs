//! The probe against the real driver. Run it on a GPU node: `cargo test --workspace real_gpu -- --ignored`.

use std::{env, process::Command};

use gpucensus_tests::{
    nvidia_smi,
    process::{run, run_with_input},
    programs::artifact,
};

#[test]
#[ignore = "needs an NVIDIA GPU and nvidia-smi"]
fn the_probe_agrees_with_nvidia_smi() {
    // A GPU node seldom has Cargo, so the program may be one that was built elsewhere.
    let program = env::var_os("GPUCENSUS_PROGRAM").unwrap_or_else(|| artifact("gpucensus").into());
    let report = run(Command::new(&program).args(["probe", "-o", "json"])).expect(0).json();
    let csv = run(Command::new("nvidia-smi").args([nvidia_smi::QUERY, "--format=csv"])).expect(0).stdout;
    nvidia_smi::assert_agrees(&report, &csv);
    let text = run(Command::new("nvidia-smi").arg("-q")).expect(0).stdout;
    let dumps =
        run_with_input(Command::new(program).args(["import", "-", "--dry-run", "-o", "json"]), text).expect(0).json();
    nvidia_smi::assert_flags_agree(&report, &dumps[0]);
    assert_eq!(report["problems"], serde_json::json!([]));
}
