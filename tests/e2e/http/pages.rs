//! The pages, as their HTML.

use std::collections::BTreeSet;

use gpucensus::simulated::Fleet;
use gpucensus_model::{Problem, ProblemCode, Report};
use gpucensus_tests::{collector::Collector, http::Client};

use crate::queries::{awkward_fleet, filled, node, spec};

pub const MARKUP: &str = "\"'><img src=x onerror=alert(1)>&amp;";

/// The awkward fleet, and gpu20 with markup wherever a report can have it, and with cards that have no UUID.
pub fn fleet_with_markup() -> Collector {
    let mut report = node(20, "570.26", 2, spec(MARKUP, "8.6", 24564));
    report.labels = [("rack".into(), MARKUP.into())].into();
    report.problems.push(Problem::new(ProblemCode::GpuLost, MARKUP));
    report.gpus.iter_mut().for_each(|gpu| (gpu.uuid, gpu.serial) = (None, Some(MARKUP.into())));
    filled(awkward_fleet(), [report])
}

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    tag.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

/// Each link's URL and tag.
fn links(page: &str) -> impl Iterator<Item = (String, &str)> {
    let tags = page.split("<a").skip(1).map(|rest| rest.split('>').next().unwrap());
    tags.filter_map(|tag| Some((attribute(tag, "href")?.replace("&amp;", "&"), tag)))
        .filter(|(url, _)| url != "#content")
}

/// Follows the links of `path`, and checks each number that a link shows against the list that it leads to.
fn follow_links(http: &Client, path: &str, seen: &mut BTreeSet<String>) -> usize {
    let mut counts = 0;
    for (url, tag) in links(&http.get(path, &[]).expect(200).body) {
        let count = attribute(tag, "data-gpus").or(attribute(tag, "data-nodes"));
        if !seen.insert(url.clone()) && count.is_none() {
            continue;
        }
        let page = http.get(&url, &[]);
        assert_eq!(page.status, 200, "{url} on {path}: {}", page.body);
        assert!(url.starts_with("/api/") || !page.body.contains("<img src=x"), "{url}");
        if let Some(count) = count {
            let total = page.body.split_once("id=\"total\">").unwrap().1.split(' ').next().unwrap();
            assert_eq!(total.replace(',', ""), count, "{url} on {path}");
            counts += 1;
        }
    }
    counts
}

#[test]
fn every_link_works_every_figure_leads_to_as_many_rows_and_markup_stays_text() {
    let (collector, mut seen) = (fleet_with_markup(), BTreeSet::new());
    let coloured =
        ["model", "memory", "memory_nominal", "problems", "ecc", "label.rack"].map(|it| format!("/?colour={it}"));
    let others =
        ["/", "/gpus?columns=all", "/nodes", "/node?name=gpu20", "/audit", "/changes", "/can-run", "/can-run?arch=9.0"];
    let paths = coloured.iter().map(String::as_str).chain(others);
    let counts: usize = paths.map(|path| follow_links(&collector.http(), path, &mut seen)).sum();
    assert!(counts > 100 && seen.iter().any(|url| url.starts_with("/card?node=gpu20&pci=")), "{counts}: {seen:?}");

    let page = collector.http().get("/", &[]).saying("&lt;img src=x");
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    for path in ["/", "/gpus", "/node", "/card", "/audit", "/changes", "/can-run", "/login"] {
        for name in ["filter", "at", "name", "id", "columns", "sort", "colour", "group", "arch", "next", "code", MARKUP]
        {
            assert!(!collector.http().get(path, &[(name, MARKUP)]).body.contains("<img src=x"), "{path} {name}");
        }
    }
}

#[test]
fn a_mistake_is_shown_in_place_with_the_form() {
    let collector = awkward_fleet();
    let get = |path, query: &[(&str, &str)]| collector.http().get(path, query);
    let page = get("/gpus", &[("filter", "memroy > 8GB")]).expect(400);
    page.saying("value=\"memroy &gt; 8GB\"").saying("did you mean memory?").saying("^^^^^^");
    get("/can-run", &[("memory", "40")]).expect(400).saying("memory: ");
    get("/node", &[("name", "gpu99")]).expect(404).saying("no node is named gpu99");
    get("/card", &[("id", "S99")]).expect(404).saying("S99");
    get("/gpus", &[("offset", &u64::MAX.to_string())]).expect(200).saying("past the end");
}

#[test]
fn pages_show_the_past_and_what_is_not_known() {
    let (collector, before) = (awkward_fleet(), jiff::Timestamp::now().to_string());
    collector.cli(&["node", "retire", "gpu1"]).expect(0);
    let get = |path, query: &[(&str, &str)]| collector.http().get(path, query).expect(200);
    get("/gpus", &[]).saying(">8 GPUs<");
    get("/gpus", &[("at", &before)]).saying(">12 GPUs<").saying("Back to now");
    get("/gpus", &[("filter", "cc >= 9")]).saying("1 GPU could not be judged");
    get("/card", &[("id", "S1-0")]).saying("2 GPUs answer to this").saying("retired");
    get("/node", &[("name", "gpu13")]).saying("could not be read").saying("no driver is loaded");
    get("/can-run", &[("arch", "sm_90a"), ("at", &before)]).saying("It runs on 7 of 11 GPUs").saying("gpu1");
}

#[test]
fn an_empty_fleet_says_how_to_begin() {
    let collector = Collector::start();
    for path in ["/", "/gpus", "/nodes"] {
        collector.http().get(path, &[]).expect(200).saying("gpucensus token create --role join");
    }
    collector.http().get("/audit", &[]).saying("Nothing was audited");
}

#[test]
fn a_large_fleet_with_a_label_on_each_node_keeps_its_pages_small_and_marked() {
    let fleet = Fleet::benchmark(1);
    let report = |number| {
        let mut report: Report = fleet.report(number);
        report.gpus.truncate(1);
        report.labels.insert("asset".into(), format!("tag-{number}").into());
        report
    };
    let collector = filled(Collector::start_with(&["--simulated"]), (0..2100).map(report));
    for path in
        ["/", "/?group=label.asset&colour=model", "/gpus?columns=all", "/audit", "/changes", "/can-run?cuda=12.8"]
    {
        let page = collector.http().get(path, &[]).expect(200).saying("Simulated fleet");
        assert!(page.body.len() < 500_000, "{path} has {} bytes", page.body.len());
    }
    collector.cli(&["node", "label", "node-001234", "odd=yes"]).expect(0);
    let map = collector.http().get("/", &[("group", "label.asset"), ("colour", "label.odd")]);
    map.saying(">tag-1234<").saying("2,099 other groups");
    collector.http().get("/gpus", &[("offset", "2000")]).saying("2,001–2,100 of 2,100").saying("simulated-gpus.csv");
    assert_eq!(collector.http().get("/api/v1/audit", &[]).header("gpucensus-simulated"), Some("true"));
}
