//! Reads the nodes in the output of `scontrol show node` or `sinfo`.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use gpucensus_model::{Text, hostlist, limits};
use serde::Deserialize;

use super::{
    Belief, Offer,
    drain::{Duty, REASON_PREFIX},
};
use crate::input::excerpt;

const HOW: &str = "use `scontrol show node`, or `sinfo -h -N -o '%N|%G'`";
/// Far above a node with every MIG profile on each of its cards.
const MAX_GRES_BYTES: usize = 2048;

pub fn read(text: &str) -> anyhow::Result<Vec<Belief>> {
    let mut nodes = Nodes::default();
    if text.trim_start().starts_with('{') {
        read_json(text, &mut nodes)?;
    } else {
        let is_scontrol = text.contains("NodeName=");
        let mut columns = None;
        let lines = text
            .lines()
            .flat_map(|line| line.split('\r'))
            .zip(1..)
            .filter(|(line, _)| !line.trim().is_empty() && !is_prompt(line));
        for (line, number) in lines {
            let read =
                if is_scontrol { read_scontrol(line, &mut nodes) } else { read_sinfo(line, &mut columns, &mut nodes) };
            read.with_context(|| format!("line {number}"))?;
        }
        if let Some(name) = nodes.awaiting_gres {
            bail!("node {name} has no Gres=, so the text may be cut off: {HOW}");
        }
    }
    nodes.end_block();
    ensure!(!nodes.by_name.is_empty(), "it lists no node: {HOW}");
    Ok(nodes.by_name.into_values().collect())
}

fn is_prompt(line: &str) -> bool {
    line.trim_start().starts_with("```") || line.contains("sinfo ") || line.contains("scontrol show")
}

#[derive(Default)]
struct Nodes {
    /// sinfo repeats a node for each of its partitions.
    by_name: BTreeMap<Text, Belief>,
    awaiting_gres: Option<String>,
    block: Block,
    /// Repeats too, so that few bytes cannot ask for much work.
    named: usize,
}

/// What has been read of one node's state.
#[derive(Default)]
struct Block {
    name: Text,
    /// Such as `IDLE+DRAIN`.
    state: Option<String>,
    /// Only its start matters.
    reason: Option<String>,
}

impl Block {
    fn duty(&self) -> Option<Duty> {
        let state = self.state.as_ref()?.to_ascii_uppercase();
        let is_ours = self.reason.as_ref().is_some_and(|reason| reason.starts_with(REASON_PREFIX));
        let has = |word: &str| state.split('+').any(|flag| flag.starts_with(word));
        // A node that was switched off for its repair is down too, and keeps our reason.
        Some(if has("DRAIN") && is_ours {
            if has("UNKNOWN") { Duty::DrainedByUsAndUnknown } else { Duty::DrainedByUs }
        } else if ["DRAIN", "DOWN", "FAIL", "FUTURE"].into_iter().any(has) {
            Duty::DrainedByOthers
        } else {
            Duty::InService
        })
    }
}

impl Nodes {
    fn end_block(&mut self) {
        let block = std::mem::take(&mut self.block);
        if let Some(belief) = self.by_name.get_mut(&block.name) {
            belief.duty = block.duty();
        }
    }

    fn add(&mut self, names: &str, gres: &str) -> anyhow::Result<()> {
        let offers = offers(&gres.to_ascii_lowercase())?;
        let names = hostlist::expand(names)?;
        self.named += names.len();
        ensure!(self.named <= 4 * hostlist::MAX_HOSTS, "the limit is {} node entries", 4 * hostlist::MAX_HOSTS);
        for name in names {
            limits::check_node_name(&name)?;
            let as_printed = if offers.is_empty() { "none" } else { gres }.into();
            let belief = Belief { name: name.clone(), offers: offers.clone(), as_printed, ..Belief::default() };
            self.by_name.insert(name, belief);
        }
        Ok(())
    }
}

fn read_json(text: &str, nodes: &mut Nodes) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Listing {
        nodes: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        name: String,
        gres: Option<String>,
        /// A list of flags, or in older releases one word and `state_flags`.
        state: Option<serde_json::Value>,
        #[serde(default)]
        state_flags: Vec<String>,
        reason: Option<String>,
    }
    let listing: Listing = serde_json::from_str(text).context("it is not the JSON of `scontrol show node --json`")?;
    for Entry { name, gres, state, state_flags, reason } in listing.nodes {
        nodes.add(&name, gres.as_deref().unwrap_or_default())?;
        let state = state.map(|state| {
            let words = state.as_array().map_or(std::slice::from_ref(&state), Vec::as_slice).iter();
            words
                .filter_map(|word| word.as_str())
                .chain(state_flags.iter().map(String::as_str))
                .collect::<Vec<_>>()
                .join("+")
        });
        nodes.block = Block { name: name.into(), state, reason };
        nodes.end_block();
    }
    Ok(())
}

/// A node's block, or its one line with `-o`. A later `Gres=` is free text, as in a `Reason=`.
fn read_scontrol(line: &str, nodes: &mut Nodes) -> anyhow::Result<()> {
    let mut words = line.split_whitespace().skip_while(|&word| word == ">").peekable();
    if let Some(name) = words.peek().and_then(|word| word.strip_prefix("NodeName=")) {
        if let Some(earlier) = nodes.awaiting_gres.replace(name.into()) {
            bail!("node {earlier} has no Gres=: {HOW}");
        }
        nodes.end_block();
        nodes.block.name = name.into();
    }
    for (key, value) in [("State=", &mut nodes.block.state), ("Reason=", &mut nodes.block.reason)] {
        if value.is_none() {
            *value = words.clone().find_map(|word| word.strip_prefix(key)).map(String::from);
        }
    }
    match (words.find_map(|word| word.strip_prefix("Gres=")), nodes.awaiting_gres.clone()) {
        (Some(gres), Some(name)) => {
            nodes.awaiting_gres = None;
            nodes.add(&name, gres)
        }
        _ => Ok(()),
    }
}

/// `columns` are those of the names and of the GRES, once a header has told them.
fn read_sinfo(line: &str, columns: &mut Option<(usize, usize)>, nodes: &mut Nodes) -> anyhow::Result<()> {
    let cells: Vec<_> = match ['|', ';'].into_iter().find(|&mark| line.contains(mark)) {
        Some(mark) => line.split(mark).map(str::trim).collect(),
        None => line.split_whitespace().collect(),
    };
    if let Some(names) = cells.iter().position(|&cell| matches!(cell, "NODELIST" | "HOSTNAMES")) {
        let gres = cells.iter().position(|&cell| cell == "GRES").with_context(|| format!("no GRES column: {HOW}"))?;
        *columns = Some((names, gres));
        return Ok(());
    }
    let (names, gres) = match *columns {
        Some((names, gres)) => (cells.get(names), cells.get(gres)),
        // With more columns and no header, only the second can be trusted to be the GRES, and only if it looks so.
        None => (cells.first(), cells.get(1).filter(|&&cell| cell.contains(':') || matches!(cell, "(null)" | "gpu"))),
    };
    let (names, gres) =
        names.zip(gres).with_context(|| format!("{:?} is not a node and its GRES: {HOW}", excerpt(line)))?;
    // sinfo -O pads or cuts each cell to 20 characters.
    let is_cut = gres.len() >= 20 && line.contains("  ") && line.len().is_multiple_of(20) && !gres.ends_with(')');
    ensure!(!is_cut, "sinfo -O may have cut {gres:?} short: {HOW}");
    nodes.add(names, gres)
}

/// From `gpu:a100:4(S:0-1),gpu:t4:1(S:0,2),shard:20`. Shards and MPS are shares of the same GPUs.
fn offers(gres: &str) -> anyhow::Result<Vec<Offer>> {
    ensure!(gres.len() <= MAX_GRES_BYTES, "the limit is {MAX_GRES_BYTES} bytes of GRES for a node");
    let damaged = || format!("cannot read the GRES {:?}, which may be cut off: {HOW}", excerpt(gres));
    ensure!(gres.matches('(').count() == gres.matches(')').count() && !gres.ends_with(','), damaged());
    let outside_parentheses: String = gres.split(['(', ')']).step_by(2).collect();
    let offer = |entry: &str| {
        let parts: Vec<_> = entry.split(':').filter(|&part| part != "no_consume").collect();
        match parts[..] {
            ["gpu"] => Ok(Some(Offer { type_name: None, count: 1 })),
            ["gpu", count] => count.parse().map(|count| Some(Offer { type_name: None, count })),
            ["gpu", name, .., count] => count.parse().map(|count| Some(Offer { type_name: Some(name.into()), count })),
            _ => Ok(None),
        }
    };
    let offers = outside_parentheses.split(',').filter_map(|entry| offer(entry).transpose());
    offers.collect::<Result<_, _>>().ok().with_context(damaged)
}
