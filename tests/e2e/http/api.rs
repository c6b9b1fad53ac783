//! The API gives what the command line gives.

use gpucensus_collector::http_paths;
use gpucensus_tests::collector::Collector;
use serde_json::{Value as Json, json};

use crate::queries::{awkward_fleet, filled, node, spec};

#[test]
fn each_listing_equals_the_commands_in_json_and_csv() {
    let collector = awkward_fleet();
    let cases: [(&str, &[(&str, &str)]); 7] = [
        ("gpus", &[]),
        ("gpus", &[("filter", "memory >= 40GB"), ("columns", "node,uuid,label.rack"), ("sort", "-cc"), ("limit", "5")]),
        ("nodes", &[]),
        ("nodes", &[("min_gpus", "4")]),
        ("summary", &[("by", "model,driver")]),
        ("audit", &[]),
        ("audit", &[("filter", "node = gpu2"), ("peers_by", "label.rack")]),
    ];
    for (command, params) in cases {
        let option = |(name, value): &(&str, &str)| match *name {
            "filter" => value.to_string(),
            _ => format!("--{}={value}", name.replace('_', "-")),
        };
        let cli = |format| {
            let mut cli = collector.command();
            gpucensus_tests::process::run(cli.args([command, "-o", format]).args(params.iter().map(option)))
        };
        let get = |format| {
            collector.http().get(&format!("/api/v1/{command}"), &[params, &[("format", format)]].concat()).expect(200)
        };
        assert_ne!(get("json").json(), json!([]), "{command} {params:?}");
        assert_eq!(get("json").json(), cli("json").json(), "{command} {params:?}");
        assert_eq!(get("CSV").body, cli("csv").stdout, "{command} {params:?}");
    }
    let http = collector.http();
    http.get("/api/v1/gpus", &[("format", "csv")]).saying("\"'=cmd|");
    assert_eq!(http.get("/api/v1/nodes", &[("filter", "cc >= 9"), ("format", "hostlist")]).body, "gpu[1-2,11]\n");
}

#[test]
fn notes_travel_in_headers() {
    let collector = awkward_fleet();
    let count = collector.http().get("/api/v1/gpus/count", &[("filter", "cc = 9.0")]);
    assert_eq!(count.json(), json!({"gpus": 8}));
    let counts = ["unjudged-gpus", "not-ok-gpus", "simulated"].map(|name| count.header(&format!("gpucensus-{name}")));
    assert_eq!(counts, [Some("1"), Some("1"), None]);
    let said = collector.cli(&["gpus", "cc = 9.0", "--count"]).stderr;
    let notes = Vec::from_iter(count.headers.get_all("gpucensus-note"));
    assert!(notes.len() == said.lines().count() && notes.iter().all(|note| said.contains(note.to_str().unwrap())));

    let odd = collector.http().get("/api/v1/gpus", &[("filter", "label.é = x")]).expect(200);
    assert!(odd.headers.get_all("gpucensus-note").iter().any(|note| note.to_str().unwrap().contains("\\u{e9}")));
}

#[test]
fn a_mistaken_question_is_refused_not_guessed() {
    let collector = awkward_fleet();
    for (path, query, words) in [
        ("gpus", "filtre=cc%3E8", "there is no parameter \"filtre\"; this takes filter"),
        ("gpus", "filter=ecc&filter=mig", "filter is given twice"),
        ("gpus", "filter=memroy%3E8GB", "did you mean memory?"),
        ("gpus", "limit=-1", "limit: \"-1\" is not a count"),
        ("gpus", "format=xml", "format must be one of json, csv"),
        ("gpus/count", "at=soon", "at: "),
        ("summary", "by=%FF", "there is no field"),
        ("diff", "", "give the parameter from"),
    ] {
        let problem = collector.http().get(&format!("/api/v1/{path}?{query}"), &[]).expect(400).json();
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
}

#[test]
fn a_small_answer_has_a_length_and_a_large_one_streams() {
    let mut report = node(1, "570.26", 8, spec("NVIDIA L4", "8.9", 23034));
    report.gpus.iter_mut().for_each(|gpu| gpu.uuid = None);
    let named = |number| gpucensus_model::Report { node: format!("n{number}").into(), ..report.clone() };
    let collector = filled(Collector::start(), (0..2100).map(named));
    let page = collector.http().get("/api/v1/gpus", &[("limit", "100"), ("offset", "16750")]);
    assert_eq!((page.header("gpucensus-total"), page.json().as_array().unwrap().len()), (Some("16800"), 50));
    assert!(page.header("content-length").is_some());
    let all = collector.http().get("/api/v1/gpus", &[("format", "csv")]);
    assert_eq!((all.header("transfer-encoding"), all.body.lines().count()), (Some("chunked"), 16801));
    let changes = collector.http().get("/api/v1/changes", &[]).json();
    assert_eq!(changes.as_array().unwrap().iter().filter(|change| change["kind"] == "node_joined").count(), 2100);
}

#[test]
fn history_is_served() {
    let collector = awkward_fleet();
    let (http, before) = (collector.http(), jiff::Timestamp::now().to_string());
    collector.cli(&["node", "label", "gpu1", "rack=moved"]).expect(0);
    let get = |path: &str, query: &[(&str, &str)]| http.get(&format!("/api/v1/{path}"), query).expect(200).json();
    let kind = ("kind", "field_changed");
    for changes in [
        get("changes", &[("since", &before), kind]),
        get("changes", &[("limit", "1"), kind]),
        get("diff", &[("from", &before)]),
    ] {
        assert_eq!(changes.as_array().unwrap().len(), 1, "{changes}");
        let seen = ["kind", "node", "field", "before", "after"].map(|key| changes[0][key].as_str().unwrap());
        assert_eq!(seen, ["field_changed", "gpu1", "label.rack", "r0", "moved"]);
    }
    assert_eq!(get("changes", &[("since", &before), ("at", &before)]), json!([]));
    assert_eq!(get("gpus/count", &[("filter", "label.rack = moved"), ("at", &before)]), json!({"gpus": 0}));
    assert_eq!(get("history", &[("card", "S1-0")])[0]["node"], "gpu1");
    http.get("/api/v1/changes", &[("format", "csv")]).saying(",field_changed,gpu1,,,label.rack,r0,moved,");
}

#[test]
fn the_openapi_document_describes_every_endpoint_and_what_it_gives() {
    let collector = awkward_fleet();
    let document = collector.http().get("/api/v1/openapi.json", &[]).expect(200).json();
    for path in http_paths().into_iter().filter(|path| path.starts_with("/api/") && !path.ends_with(".json")) {
        let operation = &document["paths"][path]["get"];
        let takes = |name| operation["parameters"].as_array().unwrap().iter().any(|param| param["name"] == name);
        let query = Vec::from_iter(
            [("from", "1d"), ("card", "S1-0"), ("arch", "9.0"), ("driver", "580")]
                .into_iter()
                .filter(|(name, _)| takes(*name)),
        );
        let schema = &operation["responses"]["200"]["content"]["application/json"]["schema"];
        let answer = collector.http().get(path, &query).expect(200).json();
        assert_ne!(answer, json!([]), "{path}");
        assert_fits(&answer, schema, &document);
    }
}

fn assert_fits(value: &Json, schema: &Json, document: &Json) {
    let schema = schema["$ref"].as_str().map_or(schema, |path| document.pointer(&path[1..]).unwrap());
    assert!(schema.is_object(), "{value} is not described");
    let kind = match value {
        Json::Null => "null",
        Json::Bool(_) => "boolean",
        Json::Number(number) if number.is_f64() || schema["type"][0] == "number" => "number",
        Json::Number(_) => "integer",
        Json::String(_) => "string",
        Json::Array(_) => "array",
        Json::Object(_) => "object",
    };
    let Some(allowed) = schema.get("type") else { return };
    assert!(allowed.to_string().contains(kind), "{value} does not fit {schema}");
    value.as_array().into_iter().flatten().for_each(|item| assert_fits(item, &schema["items"], document));
    for (key, item) in value.as_object().into_iter().flatten() {
        assert_fits(item, &schema["properties"][key], document);
    }
}
