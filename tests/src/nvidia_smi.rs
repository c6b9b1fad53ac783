//! Comparing a report with nvidia-smi's own answer, recorded or live.

use serde_json::Value;

pub const QUERY: &str = "--query-gpu=index,name,uuid,serial,pci.bus_id,compute_cap,memory.total,driver_version,\
                     vbios_version,ecc.mode.current,mig.mode.current,power.limit";

/// Compares a report with what nvidia-smi printed for [`QUERY`].
pub fn assert_agrees(report: &Value, csv: &str) {
    let (gpus, rows): (_, Vec<_>) = (report["gpus"].as_array().unwrap(), csv.lines().skip(1).collect());
    assert!(!rows.is_empty());
    assert_eq!(gpus.iter().filter(|gpu| gpu["vendor"] == "NVIDIA").count(), rows.len());
    for row in rows {
        let theirs: Vec<_> = row.split(", ").collect();
        let gpu = gpus.iter().find(|gpu| gpu["uuid"] == theirs[2]).unwrap_or_else(|| panic!("no {}", theirs[2]));
        let text = |field: &str| gpu[field].as_str().unwrap_or("unknown").to_owned();
        let mode =
            |field: &str| gpu[field].as_bool().map_or("unknown", |on| if on { "Enabled" } else { "Disabled" }).into();
        let ours: [String; 12] = [
            gpu["index"].to_string(),
            text("model"),
            text("uuid"),
            text("serial"),
            format!("{:0>16}", text("pci").to_uppercase()),
            text("cc"),
            format!("{} MiB", gpu["memory"].as_u64().unwrap_or(0) >> 20),
            text("driver"),
            text("vbios"),
            mode("ecc"),
            mode("mig"),
            format!("{}.00 W", gpu["power_limit"]),
        ];
        for (ours, theirs) in ours.iter().zip(theirs).filter(|(_, theirs)| !theirs.starts_with('[')) {
            assert_eq!(ours, theirs);
        }
        assert_eq!(gpu["state"], "ok");
    }
}

/// Compares the health flags in a report with those that `import --dry-run` read from `nvidia-smi -q`.
pub fn assert_flags_agree(report: &Value, dump: &Value) {
    const FLAGS: &str = "power_brake sram_threshold unrepairable_memory repair_pending remap_pending remap_failed \
                         recovery_action fabric_state fabric_health vgpu_licensed state";
    for theirs in dump["gpus"].as_array().unwrap() {
        let ours = report["gpus"].as_array().unwrap().iter().find(|gpu| gpu["uuid"] == theirs["uuid"]).unwrap();
        for flag in FLAGS.split(' ').filter(|flag| !theirs[flag].is_null()) {
            assert_eq!(ours[flag], theirs[flag], "{flag}");
        }
    }
}
