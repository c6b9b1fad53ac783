//! A real agent on a fake node, judged by what a real collector then answers.

mod any_fault;
mod broken;
mod flags;
mod manners;
mod setup;
mod shared_files;
mod stream;
mod unusual;

use std::process::Command;

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    process::{Process, run},
    wait_for,
};
use serde_json::{Value, json};

const NODE: &str = "gpu1";

/// One node and its collector.
struct Story {
    node: FakeNode,
    collector: Collector,
    join: String,
}

/// What the collector says of the node.
struct Seen {
    /// By PCI address, with every field.
    gpus: Vec<Value>,
    codes: Value,
    shown: String,
}

impl Story {
    fn new(scenario: Scenario) -> Self {
        let collector = Collector::start_with(&["--heartbeat", "400ms"]);
        Self { node: FakeNode::new(NODE, scenario), join: collector.token("join"), collector }
    }

    /// With `count` H100s that the collector already knows.
    fn healthy(count: u8) -> Self {
        let story = Self::new(Scenario::h100s(1, count));
        story.report().expect(&vec!["ok"; count.into()], &[]);
        story
    }

    fn agent(&self) -> Command {
        self.node.agent(&self.join)
    }

    fn start(&self, options: &[&str]) -> Process {
        let mut agent = Process::spawn(self.agent().args(options));
        agent.wait_for_line("connected");
        agent
    }

    fn report(&self) -> Seen {
        run(self.agent().arg("--once")).expect(0);
        self.seen()
    }

    fn seen(&self) -> Seen {
        let gpus = self.collector.json(&["gpus", "--columns", "all", "--sort", "pci"]).as_array().unwrap().clone();
        let codes = gpus.first().map_or(Value::Null, |gpu| gpu["problems"].clone());
        Seen { gpus, codes, shown: self.collector.cli(&["show", NODE]).stdout }
    }

    #[track_caller]
    fn wait_for(&self, states: &[&str], codes: &[&str]) -> Seen {
        wait_for(&format!("{states:?} with {codes:?}"), || Some(self.seen()).filter(|seen| seen.is(states, codes)))
    }

    fn count(&self, filter: &str) -> usize {
        self.collector.json(&["gpus", filter]).as_array().unwrap().len()
    }

    fn changes(&self) -> Vec<Value> {
        self.collector.changes(&[]).as_array().unwrap().clone()
    }
}

impl Seen {
    fn is(&self, states: &[&str], codes: &[&str]) -> bool {
        self.gpus.iter().map(|gpu| &gpu["state"]).eq(states) && self.codes == json!(codes)
    }

    /// `codes` are in alphabetical order, each once.
    #[track_caller]
    fn expect(self, states: &[&str], codes: &[&str]) -> Self {
        assert!(self.is(states, codes), "expected {states:?} with {codes:?}, but:\n{}", self.shown);
        self
    }

    #[track_caller]
    fn says(&self, words: &str) {
        assert!(self.shown.contains(words), "no {words:?} in:\n{}", self.shown);
    }
}

#[track_caller]
fn assert_has(row: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(row.get(field), Some(value), "{field}");
    }
}
