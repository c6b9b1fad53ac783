use std::sync::Arc;

use super::*;
use crate::{CudaVersion, Gpu, GpuSpec, GpuState, MigInstance, Node, System, memory::MIB};

fn now() -> Timestamp {
    "2027-01-10T00:00:00Z".parse().unwrap()
}

/// An H100 whose ECC mode is unknown, with an H200's smallest MIG slice.
fn node() -> Node {
    let spec = GpuSpec {
        model: Some("NVIDIA H100 80GB HBM3".into()),
        cc: "9.0".parse().ok(),
        memory_total: Some(81559 * MIB),
        power_limit: Some(700),
        mig: Some(true),
        ..GpuSpec::default()
    };
    let slice = MigInstance { profile: Some("1g.18gb+me".into()), memory: Some(16384 * MIB), ..MigInstance::default() };
    let gpu = Gpu {
        uuid: "GPU-5eed0001-7c41-4b0e-9a53-2d6f18c0e7a1".parse().ok(),
        pci: "3b:00.0".parse().ok(),
        state: GpuState::Ok,
        vbios: Some("96.00.9F.00.01".into()),
        mig_devices: vec![slice],
        spec: spec.into(),
        ..Gpu::default()
    };
    let system = System {
        driver: "570.124.06".parse().ok(),
        cuda: "12.8".parse().ok(),
        toolkits: Some(vec![CudaVersion::new(11, 8), CudaVersion::new(12, 4)]),
        ..System::default()
    };
    Node {
        name: "gpu070".into(),
        last_seen: "2027-01-05T12:00:00.5Z".parse().ok().into(),
        system: system.into(),
        labels: Arc::new([("rack".into(), "r10".into()), ("note".into(), r#"It's "É" \ or"#.into())].into()),
        gpus: [gpu].into(),
        ..Node::default()
    }
}

#[track_caller]
fn assert_verdict(expected: Option<bool>, filters: &str) {
    let node = node();
    for text in filters.split(';') {
        let filter = Filter::parse(text, now()).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(filter.judge(node.rows().next().unwrap()), expected, "{text}");
    }
}

#[test]
fn versions_compare_by_number_and_a_short_one_is_a_series() {
    assert_verdict(
        Some(true),
        "cc < 10.0; cc = sm_90; cc in (8.0, 9); driver > 570.26; driver = 570; driver <= 570; driver = R570.124;
         driver = 570.124.6; driver in (550, 570); cuda = 12; cuda < 12.10; vbios > 96.00.74.00.01",
    );
    assert_verdict(Some(false), "driver > 570; driver = 57; driver != 570; cuda > 12; cuda = 12.0");
}

#[test]
fn gb_is_the_size_on_the_box_and_gib_is_exact() {
    assert_verdict(
        Some(true),
        "memory = 80GB; memory >= 80 g; memory = 81559MiB; memory < 80GiB; memory = 85520809984B; memory_nominal = 80;
         memory in (40 GB, 80 GB); mig_memory = 18GB; mig_memory = 16GiB",
    );
    assert_verdict(Some(false), "memory > 80GB; memory >= 80GiB; mig_memory = 16GB");
}

#[test]
fn what_people_type_is_accepted() {
    assert_verdict(
        Some(true),
        r#"; CC == 9.0 && Mig; !integrated || fp8 AND NOT fp4; model ~ 'h100 80'; model ~ “H100”; arch = hopper;
         model !~ GeForce; node in gpu[001-064,070]; node in login1,gpu[069-071] and mig; node not in (a, b[1-3]);
         label.rack in [r1, r10]; label.rack > r9; label.note ~ é; power_limit >= 700 W; mig = on; state <> LOST;
         uuid ~ GPU-5EED; pci = 00000000:3B:00.0; last_seen < 3 days ago; last_seen > 2027-01-05 11:59; serial = null;
         fp8 or fp4 and fp4; node = a or node = gpu070 or node = b; arch = ada or model = x or cc = 8 or cc = 9"#,
    );
    assert_verdict(Some(false), "label.rack = R10; node = gpu70; not fp8 or fp4");
}

#[test]
fn an_unknown_value_matches_neither_way() {
    assert_verdict(None, "ecc; not ecc; ecc != true; label.pool != a; ecc and mig; ecc or fp4; sms not in (1)");
    assert_verdict(Some(true), "ecc or mig; ecc is null; cc is not null; not (ecc and fp4)");
}

#[test]
fn a_field_is_compared_with_another_of_its_type() {
    assert_verdict(
        Some(true),
        "power_limit = POWER_LIMIT; toolkits < cuda; cuda > toolkits and mig; mig_memory < memory",
    );
    assert_verdict(Some(false), "memory != memory; toolkits > cuda; model = vendor");
    assert_verdict(None, "pcie_width < pcie_width_max; not memory > memory_usable");
    assert!(Filter::parse("memory > sms", now()).unwrap_err().message.contains("fields of one type"));
}

#[test]
fn the_comparisons_that_fail_are_named_as_they_were_written() {
    let filter =
        Filter::parse("cc = 9 and driver != 570 and not (mig or fp4) and (cuda>13 or memory in (1GB))", now()).unwrap();
    let failures = filter.failures(node().rows().next().unwrap()).into_iter().map(|(text, _)| text);
    assert_eq!(Vec::from_iter(failures), ["driver != 570", "not mig", "cuda>13", "memory in (1GB)"]);
}

#[test]
fn a_list_matches_if_any_item_does() {
    assert_verdict(Some(true), "toolkits = 11.8; toolkits >= 12; toolkits; not problems; problems != gpu_lost");
    assert_verdict(Some(false), "toolkits != 11.8; toolkits > 12.4; problems is null");
}

#[test]
fn an_error_points_at_the_place() {
    let error = Filter::parse("cc >= 8.0 and memroy > 4GB", now()).unwrap_err().to_string();
    let lines = ["there is no field \"memroy\"; did you mean memory?", "  cc >= 8.0 and memroy > 4GB"];
    assert_eq!(error, format!("{}\n{}\n                ^^^^^^", lines[0], lines[1]));
    for (text, place, words) in [
        ("memory >= 40", "40", "needs a unit"),
        ("state = lots", "lots", "did you mean lost?"),
        ("node_status = down", "down", "one of online, offline"),
        ("arch >= ampere", ">=", "compare cc"),
        ("model ~ RTX 4090", "4090", "needs quotes"),
        ("model = 'H100", "'H100", "not closed"),
        ("cc", "cc", "quote the filter"),
        ("cc => 8", "=>", "expected one of"),
        ("(ecc", "", "expected `)`"),
        ("memory > 4GB ecc", "ecc", "expected `and`"),
        ("last_seen < 3d", "3d", "3d ago"),
        ("last_seen = 2027-01-02", "2027-01-02", "exact second"),
        ("node in n[1-999999999]", "n[1-999999999]", "more than 250000"),
        ("node in a[1-200000] or node in b[1-200000]", "b[1-200000]", "more than 250000"),
    ] {
        let error = Filter::parse(text, now()).unwrap_err();
        assert!(error.message.contains(words), "{error}");
        assert_eq!(&text[error.span], place);
    }
}

#[test]
fn length_nesting_and_comparisons_have_limits() {
    let nested = |depth: usize| format!("{}ecc{}", "(".repeat(depth), ")".repeat(depth));
    assert!(Filter::parse(&nested(MAX_DEPTH), now()).is_ok());
    for (text, words) in [
        (nested(MAX_DEPTH + 1), "nested"),
        ("!".repeat(MAX_BYTES), "nested"),
        ("é".repeat(MAX_BYTES), "longer than"),
        (vec!["ecc"; MAX_COMPARISONS + 1].join(" or "), "comparisons"),
    ] {
        let error = Filter::parse(&text, now()).unwrap_err().to_string();
        assert!(error.contains(words) && error.len() < 500, "{error}");
    }
}

#[test]
fn the_written_form_needs_no_clock_or_zone() {
    let zone = || TimeZone::fixed(jiff::tz::offset(2));
    let filter = Filter::parse_in("last_seen > '2027-01-02' and last_seen < 1d ago", now(), zone).unwrap();
    assert_eq!(filter.to_string(), r#"last_seen > "2027-01-01T22:00:00Z" and last_seen < "2027-01-09T00:00:00Z""#);
}

#[test]
fn the_condition_for_a_rows_own_value_finds_it() {
    let node = node();
    for field in Field::all().chain(Field::labels_of([&*node.labels])) {
        assert_verdict(Some(true), &condition(&field, &field.value(node.rows().next().unwrap())));
    }
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces = "cc memory node last_seen model ecc label.é in is not null and or = < ~ ! ( ) [ ] , ' \" “ \\ 8 . GB \
                  d ago a[1-3] é \x1b - :";
    let pieces: Vec<_> = pieces.split(' ').chain([" "; 12]).collect();
    let (mut rng, node, mut accepted) = (fastrand::Rng::with_seed(3), node(), 0);
    for _ in 0..5000 {
        let rest: String = (0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let text = format!("{} {}{rest}", pieces[rng.usize(..7)], ["", "=", "<", "in "][rng.usize(..4)]);
        match Filter::parse(&text, now()) {
            Ok(filter) => accepted += usize::from(filter.judge(node.row()).is_none()),
            Err(error) => assert!(text.get(error.span.clone()).is_some() && !error.to_string().contains('\x1b')),
        }
    }
    assert!(accepted > 100);
}
