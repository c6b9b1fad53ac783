//! The matching nodes, gathered into sets on which any job or driver does the same, so that each set is judged once.

use std::sync::Arc;

use foldhash::HashMap;
use gpucensus_model::{Filter, Gpu, Node, run::Alike};

use super::{
    Notes, nodes,
    selection::{Selection, bits},
};
use crate::snapshot::{Part, Snapshot};

/// As [`super::matches`] chooses them.
pub fn alike(snapshot: &Arc<Snapshot>, filter: &Filter, capacity_only: bool) -> (Vec<Alike>, Notes) {
    let mut selection = Selection::new(snapshot, filter);
    selection.notes.capacity_only = capacity_only && !filter.names_state();
    let (snapshot, spans) = (&*selection.snapshot, &selection.snapshot.index().spans);
    let counted = |span: usize| if selection.counts(spans[span]) { selection.rows[span] } else { 0 };
    let (mut sets, mut known, mut key) = (Vec::<Alike>::new(), HashMap::default(), Vec::new());
    for own in nodes::rows(&selection).map(|node| node.spans) {
        let first = spans[own.start];
        // From its first span, not its first that matches.
        let own =
            own.start - spans[..own.start].iter().rev().take_while(|span| span.node == first.node).count()..own.end;
        if !first.is_empty() && own.clone().all(|span| counted(span) == 0) {
            continue;
        }
        key.clear();
        key.extend(own.clone().map(|span| {
            let parts = [Part::Product, Part::System, Part::State].map(|part| spans[span].parts[part as usize]);
            (parts, spans[span].length, counted(span))
        }));
        let node = first.node(snapshot);
        if let Some(&set) = known.get(&key).filter(|_| !first.is_particular) {
            Vec::push(&mut sets[set as usize].names, node.name.clone());
            continue;
        }
        let chosen = own.flat_map(|span| bits(counted(span)).map(move |bit| spans[span].gpu(bit) as usize)).collect();
        let example = if first.is_particular { Node::clone(node) } else { stand_in(node) };
        known.extend((!first.is_particular).then(|| (key.clone(), sets.len() as u32)));
        sets.push(Alike { node: example, chosen, names: vec![node.name.clone()] });
    }
    (sets, selection.notes)
}

/// Only what all nodes of the set share, so that no rule can pass off one node's setting as the others'.
fn stand_in(node: &Node) -> Node {
    let mut gpus = Vec::with_capacity(node.gpus.len());
    for run in node.gpus.chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec)) {
        let spec = Arc::new(run[0].spec.product());
        gpus.extend(run.iter().map(|gpu| Gpu { state: gpu.state, spec: Arc::clone(&spec), ..gpu.clone() }));
    }
    Node { system: Arc::clone(&node.system), gpus: gpus.into(), ..Node::default() }
}
