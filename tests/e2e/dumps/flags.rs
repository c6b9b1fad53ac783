//! Health flags in each of nvidia-smi's three forms. The text and the XML are a real H100's, with one value changed.

use super::*;

/// `text` with `value` in place of the value of its first line that holds `key`, after the line that holds `after`.
fn with(text: &str, after: &str, key: &str, value: &str) -> String {
    let start = text.find(after).unwrap_or_else(|| panic!("no {after}"));
    let line = start + text[start..].find(key).unwrap_or_else(|| panic!("no {key}"));
    let from = line + text[line..].find([':', '>']).unwrap() + 1;
    format!("{}{value}{}", &text[..from], &text[from + text[from..].find(['\n', '<']).unwrap()..])
}

#[test]
fn each_flag_is_read_from_text_xml_and_csv() {
    let (text, xml) = (fixture("recordings/h100/nvidia-smi.txt"), fixture("recordings/h100/nvidia-smi.xml"));
    #[rustfmt::skip]
    let flags = [
        ("HW Power Brake Slowdown", "<clocks_event_reason_hw_power_brake_slowdown", "clocks_event_reasons.hw_power_brake_slowdown", "Active", "power_brake", "true faulty"),
        ("SRAM Threshold Exceeded", "<sram_threshold_exceeded", "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded", "Yes", "sram_threshold", "true faulty"),
        ("Remapping Failure Occurred", "<remapped_row_failure", "remapped_rows.failure", "Yes", "remap_failed", "true faulty"),
        ("Pending Page Blacklist", "<pending_retirement", "retired_pages.pending", "Yes", "remap_pending", "true ok"),
        ("GPU Recovery Action", "<gpu_recovery_action", "gpu_recovery_action", "Reboot", "recovery_action", "reboot unusable"),
        ("TPC Repair Pending", "<tpc_repair_pending", "", "Yes", "repair_pending", "true ok"),
        ("    State ", "<state", "fabric.state", "In Progress", "fabric_state", "in_progress unusable"),
        ("    Summary ", "<summary", "fabric.health.summary", "Unhealthy", "fabric_health", "unhealthy faulty"),
    ];
    for (line, element, column, value, field, expected) in flags {
        let mut dumps = vec![with(&text, "Product Name", line, value), with(&xml, "<gpu ", element, value)];
        dumps.extend((!column.is_empty()).then(|| format!("name, {column}\nNVIDIA H100 80GB HBM3, {value}\n")));
        for dump in dumps {
            assert_eq!(rows(&report(&dump), &format!("{field} state")), [expected], "{dump:.100}");
        }
    }
    let bits = "name, clocks_throttle_reasons.active\nT4, 0x0000000000000088\nT4, 0x0000000000000001\n";
    assert_eq!(rows(&report(bits), "state"), ["faulty", "ok"]);
}

#[test]
fn a_warning_about_the_inforom_is_no_row_and_is_not_lost() {
    let warning = "WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n";
    let csv = format!("name, pci.bus_id\nT4, 00000000:3A:00.0\nT4, 00000000:3B:00.0\n{warning}");
    assert_eq!(rows(&report(csv), "inforom_ok"), ["null", "false"]);
    let nameless = report(format!("name\nT4\n{warning}"));
    assert_eq!((nameless.gpus.len(), codes(&nameless)), (1, vec!["inforom_corrupt"]));
}

#[test]
fn an_idle_link_and_a_forgotten_error_count_are_unknown() {
    let links =
        "name, pstate, pcie.link.width.current, pcie.link.width.max\nL4, P8, 8, 16\nL4, P0, 8, 16\nL4, P8, 16, 16\n";
    assert_eq!(rows(&report(links), "pcie_width"), ["null", "8", "16"]);
    let errors = "name, persistence_mode, ecc.errors.uncorrected.volatile.total, ecc.errors.uncorrected.aggregate.total\n\
                  T4, Disabled, 0, 2\nT4, Enabled, 0, 2\nT4, Disabled, 0, 0\n";
    assert_eq!(rows(&report(errors), "ecc_errors"), ["null", "false", "false"]);
}

#[test]
#[ignore = "needs ../shared"]
fn a_public_dump_with_the_power_brake_on_is_faulty() {
    let dump = fs::read(workspace().join("../shared/dumps/smi-text/h100x8-535.txt")).unwrap();
    assert_eq!(rows(&report(dump), "state"), ["faulty"; 8]);
}
