//! Someone brings the dumps that they already have.

mod accidents;
mod corpus;
mod flags;
mod import;
mod layouts;
mod merging;
mod pastes;
mod properties;

use std::{fs, path::PathBuf};

use gpucensus_formats::dumps::{Naming, Reading};
use gpucensus_model::{Field, Report};
use gpucensus_tests::programs::workspace;

const H100_DUMPS: [&str; 5] =
    ["deviceQuery.txt", "deviceQueryDrv.txt", "nvidia-smi.txt", "nvidia-smi.xml", "nvidia-smi.csv"];

pub fn fixture_path(name: &str) -> PathBuf {
    workspace().join("tests").join(name)
}

fn fixture(name: &str) -> String {
    fs::read_to_string(fixture_path(name)).unwrap()
}

/// The text of every fixture.
fn fixtures() -> Vec<String> {
    let simulated = fs::read_dir(fixture_path("dumps")).unwrap().map(|entry| entry.unwrap().path());
    let recorded = H100_DUMPS.map(|file| fixture_path("recordings/h100").join(file));
    let mut paths: Vec<_> = simulated.chain(recorded).filter(|path| !path.ends_with("README.md")).collect();
    paths.sort();
    paths.into_iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn read(content: impl AsRef<[u8]>) -> Reading {
    Reading::of_file("gpu7.txt", content.as_ref(), Naming::default())
}

#[track_caller]
fn reports(content: impl AsRef<[u8]>) -> Vec<Report> {
    let reading = read(content);
    assert_eq!(reading.errors, []);
    reading.reports
}

#[track_caller]
fn report(content: impl AsRef<[u8]>) -> Report {
    let [report] = reports(content).try_into().unwrap();
    report
}

/// The one error, as the user sees it.
#[track_caller]
fn error(content: impl AsRef<[u8]>) -> String {
    let [error] = read(content).errors.try_into().unwrap();
    error.to_string()
}

/// For each GPU, the JSON values of the space-separated `fields`, with spaces between and without quotes.
fn rows(report: &Report, fields: &str) -> Vec<String> {
    let node = report.to_node();
    let cell = |row, name| serde_json::json!(Field::named(name).value(row)).to_string().replace('"', "");
    node.rows().map(|row| fields.split(' ').map(|name| cell(row, name)).collect::<Vec<_>>().join(" ")).collect()
}

fn codes(report: &Report) -> Vec<&str> {
    report.problems.iter().map(|problem| problem.code.as_str()).collect()
}

/// As pdsh prints `text`.
fn prefixed(host: &str, text: &str) -> String {
    text.lines().map(|line| format!("{host}: {line}\n")).collect()
}
