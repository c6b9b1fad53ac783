//! No import destroys what is known.

use std::fs;

use gpucensus_tests::{collector::Collector, process::Finished};

use super::fixture;
use crate::history::{gpus, story};

const KNOWN: &str = "node,model,memory,uuid,serial,driver,state";

fn import(collector: &Collector, file: &str, content: &str) -> Finished {
    fs::write(collector.home().join(file), content).unwrap();
    collector.cli(&["import", file])
}

/// With what it knows of gpu1, and that card's serial.
fn with_a_rich_import() -> (Collector, Vec<String>, String) {
    let collector = Collector::start();
    import(&collector, "gpu1.txt", &fixture("recordings/h100/nvidia-smi.txt")).expect(0);
    let (known, serial) = (gpus(&collector, KNOWN), gpus(&collector, "serial").remove(0));
    assert!(known[0].contains("GPU-") && known[0].ends_with(",ok"), "{known:?}");
    (collector, known, serial)
}

#[test]
fn a_table_of_assets_is_refused_and_a_short_table_erases_nothing() {
    let (collector, known, serial) = with_a_rich_import();
    for table in
        [format!("serial,po,warranty_end\n{serial},PO-1,2029-01-01\n"), format!("node,serial\ngpu1,{serial}\n")]
    {
        import(&collector, "assets.csv", &table).expect_error("card label");
    }
    let imported =
        import(&collector, "assets.csv", &format!("node,serial,persistence_mode,po\ngpu1,{serial},Enabled,PO-1\n"));
    assert!(imported.expect(0).stderr.contains("these columns are ignored: po"));
    assert_eq!(gpus(&collector, KNOWN), known);
}

#[test]
fn a_poorer_dump_and_an_unreached_host_leave_what_was_known() {
    let (collector, known, _) = with_a_rich_import();
    let whole = fixture("recordings/h100/nvidia-smi.txt");
    let cut_off = &whole[..whole.find("GPU 0000").unwrap()];
    let unreached = "gpu1: ssh: connect to host gpu1 port 22: No route to host\n";
    for dump in [&fixture("recordings/h100/deviceQuery.txt"), unreached, cut_off] {
        import(&collector, "gpu1.txt", dump).expect(0);
        assert_eq!(gpus(&collector, KNOWN), known);
    }
    assert_eq!(story(&collector, &["changes"]), ["node_joined gpu1"]);

    // A driver that fails is news.
    import(&collector, "gpu1.txt", "Failed to initialize NVML: Unknown Error\n").expect(0);
    assert_eq!(gpus(&collector, "state"), ["unknown"]);
}

#[test]
fn a_card_of_another_model_inherits_nothing() {
    let (collector, ..) = with_a_rich_import();
    import(&collector, "gpu1.csv", "index,name\n0,NVIDIA L4\n").expect(0);
    assert_eq!(gpus(&collector, "model,uuid,serial"), ["NVIDIA L4,,"]);
}

#[test]
fn an_older_dump_does_not_replace_a_newer() {
    let collector = Collector::start();
    let csv = |date: &str, driver: &str| {
        format!("timestamp, index, name, driver_version\n{date} 10:00:00.123, 0, NVIDIA L4, {driver}\n")
    };
    import(&collector, "gpu1.csv", &csv("2025/06/01", "570.124.06")).expect(0);
    import(&collector, "gpu1.csv", &csv("2025/09/01", "570.124.06")).expect(0);
    import(&collector, "gpu1.csv", &csv("2025/07/01", "535.54.03")).expect_error("take a new dump");
    let text = "Timestamp : Sun Jun  4 09:00:00 2023\nDriver Version : 535.54.03\nAttached GPUs : 0\n";
    import(&collector, "gpu1.txt", text).expect_error("its dump is of 2023-06-04 09:00:00");
    assert_eq!(gpus(&collector, "driver"), ["570.124.06"]);

    // Nor within one import, and a date from a wrong clock bars nothing.
    import(&collector, "gpu2.csv", &csv("2099/01/01", "550.54.15")).expect(0);
    for (file, dump) in [("gpu2.log", csv("2024/01/01", "535.54.03")), ("gpu2.txt", csv("2025/01/01", "560.35.03"))] {
        fs::write(collector.home().join(file), dump).unwrap();
    }
    collector.cli(&["import", "gpu2.log", "gpu2.txt"]).expect(0);
    assert_eq!(gpus(&collector, "driver"), ["570.124.06", "560.35.03"]);
}

#[test]
fn colour_codes_around_a_flag_do_not_hide_it() {
    let plain = fixture("cases/power-brake/n1.txt");
    let coloured = super::read(plain.replace(": Active", ": \x1b[01;31mActive\x1b[m"));
    assert_eq!(coloured.reports, super::read(plain).reports);
}

#[test]
fn junk_of_any_shape_gets_one_error() {
    let hosts: String = (0..300_000).map(|number| format!("host{number}: some words\n")).collect();
    for (junk, cause) in [
        ("x\n".repeat(600_000), "too short"),
        (hosts, "hosts in a file"),
        (format!("name,index\n{}", "123456789,0000\n".repeat(30_000)), "other places cannot be read"),
        (format!("{{\"node\": \"a\", \"gpus\": [{}{{}}]}}\n", "{},".repeat(20_000)), "nearly empty"),
    ] {
        let reading = super::read(junk);
        assert!(reading.reports.is_empty() && reading.warnings.is_empty(), "{cause}");
        assert!(matches!(&reading.errors[..], [only] if only.message.contains(cause)), "{:?}", reading.errors.first());
    }
}
