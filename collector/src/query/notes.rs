//! What a reader must know beside an answer's rows, as counts and as sentences.

use gpucensus_model::{Field, Filter, NodeStatus, Value, fields, filter::Predicate};
use jiff::Timestamp;

use super::selection::Selection;
use crate::snapshot::{Part, Snapshot};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Notes {
    pub simulated: bool,
    /// The snapshot has no nodes at all.
    pub is_fleet_empty: bool,
    /// The collector has not reached its database since then.
    pub stale_since: Option<Timestamp>,
    /// GPUs left out because the filter's verdict rests on an unknown value.
    pub unjudged_gpus: usize,
    /// Some of the fields that are unknown in those.
    pub unknown_fields: Vec<Field>,
    /// Matching GPUs in MIG mode, each of which counts as one whole card.
    pub mig_gpus: usize,
    /// Matching GPUs whose state is not `ok`.
    pub not_ok_gpus: usize,
    /// Those GPUs are left out of the answer's counts.
    pub capacity_only: bool,
    /// Matching GPUs whose UUID another node lists too.
    pub duplicate_gpus: usize,
    /// Nodes in the answer whose GPUs count as they were last seen.
    pub offline_nodes: usize,
    /// Matching nodes left out because they are retired.
    pub retired_nodes: usize,
    /// Nodes that the filter does not rule out, and whose probe failed before any GPU was seen.
    pub unread_nodes: usize,
    /// Nodes that the filter does not rule out, and that may have more GPUs than they show.
    pub partly_read_nodes: usize,
    /// GPUs left out that GB in place of GiB would have found.
    pub box_size_gpus: usize,
    /// In a summary: counted GPUs whose memory is unknown, and those whose memory is the host's.
    pub unknown_memory_gpus: usize,
    pub shared_memory_gpus: usize,
    /// The retention setting has removed history that was asked for: nothing is left from before then.
    pub history_begins: Option<Timestamp>,
    /// Further sentences, such as why the filter may not mean what its writer did.
    pub hints: Vec<String>,
    /// Sentences on the checks that an audit could not make.
    pub unchecked: Vec<String>,
}

impl Notes {
    /// Whether the answer may be about fewer GPUs than there are.
    pub fn misses_gpus(&self) -> bool {
        self.unread_nodes + self.partly_read_nodes > 0
    }

    /// In lower case and without a full stop, the weightiest first.
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        sentences.extend(self.simulated.then(|| "this fleet is simulated".to_owned()));
        sentences.extend(self.stale_since.map(|since| {
            format!("this answer may be stale: the collector has not reached its database since {since:.0}")
        }));
        sentences.extend(
            self.history_begins
                .map(|begins| format!("the retention setting has removed the history before {begins:.0}")),
        );
        let unknown: Vec<_> = self.unknown_fields.iter().map(|field| format!("{field} is null")).collect();
        let unjudged = format!("could not be judged: a value is unknown; `{}` finds those", unknown.join(" or "));
        let not_ok = if self.capacity_only {
            "not ok, and not counted; name `state` in the filter to count those"
        } else {
            "not ok"
        };
        let counted = [
            (self.unjudged_gpus, "GPU", unjudged.as_str()),
            (self.box_size_gpus, "more GPU", "would match with GB, the size on the box: GiB counts exact bytes"),
            (self.not_ok_gpus, "matching GPU is", not_ok),
            (self.duplicate_gpus, "matching GPU is", "listed by another node too: the filter `duplicate` finds those"),
            (self.offline_nodes, "node is", "offline, and counted as last seen"),
            (self.unread_nodes, "node", "could not be read, and may have GPUs: `gpu_count is null` finds those nodes"),
            (
                self.partly_read_nodes,
                "node",
                "may have more GPUs, which were not all read: `problems` finds those nodes",
            ),
            (
                self.mig_gpus,
                "GPU is",
                "in MIG mode and counted whole, though a job gets only an instance: `not mig` leaves those out",
            ),
            (self.unknown_memory_gpus, "GPU is", "in no memory total: the size is unknown"),
            (self.shared_memory_gpus, "GPU is", "totalled under memory_shared: the memory is the host's"),
        ];
        for (count, subject, rest) in counted.into_iter().filter(|(count, ..)| *count > 0) {
            sentences.push(format!("{} {rest}", how_many(count, subject)));
        }
        sentences.extend(self.hints.iter().chain(&self.unchecked).cloned());
        sentences
    }
}

/// `1 node is`, `2 nodes are`, `2 nodes`.
fn how_many(count: usize, subject: &str) -> String {
    match subject.strip_suffix(" is") {
        _ if count == 1 => format!("1 {subject}"),
        Some(noun) => format!("{count} {noun}s are"),
        None => format!("{count} {subject}s"),
    }
}

/// The fields of `filter` that are unknown in the first rows of `unknown`, which has bits for each span.
pub(super) fn unknown_fields(snapshot: &Snapshot, filter: &Filter, unknown: &[u8]) -> Vec<Field> {
    const SPANS_LOOKED_AT: usize = 64;
    const FIELDS_NAMED: usize = 3;
    let spans = snapshot.index().spans.iter().zip(unknown).filter(|(_, rows)| **rows != 0).take(SPANS_LOOKED_AT);
    let rows: Vec<_> = spans.map(|(span, rows)| span.row(snapshot, rows.trailing_zeros())).collect();
    let is_unknown = |field: &&Field| rows.iter().any(|&row| field.value(row).is_null());
    filter.fields().into_iter().filter(is_unknown).take(FIELDS_NAMED).cloned().collect()
}

pub(super) fn partly_read_nodes(snapshot: &Snapshot, filter: &Filter) -> usize {
    let nodes = snapshot.index().partly_read.iter().map(|span| span.node(snapshot));
    nodes.filter(|node| node.status != NodeStatus::Retired && filter.judge(node.row()) != Some(false)).count()
}

/// Whoever names one of these knows that MIG divides cards.
pub(super) fn is_about_mig(field: &Field) -> bool {
    use fields::*;
    [MIG, MIG_INSTANCES, MIG_PROFILE, MIG_MEMORY, MIG_MEMORY_NOMINAL, MIG_LAYOUT].contains(field)
}

/// For an answer that is empty.
pub(super) fn hints(selection: &Selection) -> Vec<String> {
    let mut hints = Vec::new();
    if selection.gpus == 0 && selection.notes.retired_nodes > 0 {
        let nodes = how_many(selection.notes.retired_nodes, "matching node is");
        hints.push(format!("{nodes} retired: add `and node_status = retired`"));
    }
    hints
}

/// For any answer: under `not`, a test that fits nothing gives a full answer, not an empty one.
pub fn misreadings(whole: &Snapshot, filter: &Filter) -> Vec<String> {
    let labels = filter
        .fields()
        .into_iter()
        .take_while(|_| !crate::interrupt::is_asked())
        .filter_map(|field| absent_label(whole, field))
        .take(3);
    let tests = filter.predicates();
    let pattern = tests.iter().any(|test| test.looks_like_a_pattern());
    let pattern = pattern.then(|| "* and | are plain text here: use ~ for part of a name, `or`, or a host list".into());
    labels.chain(tests.iter().find_map(|test| inexact_model(whole, test))).chain(pattern).collect()
}

pub fn absent_label(whole: &Snapshot, field: &Field) -> Option<String> {
    let Field::Label(key) = field else { return None };
    let column = whole.parts.column(field, Part::Labels);
    let is_absent = |&number: &u32| column.values[column.codes[number as usize] as usize].is_null();
    (!whole.is_empty() && whole.index().numbers(Part::Labels).iter().all(is_absent)).then(|| {
        let keys: Vec<_> = super::columns::labels(whole).take(10).map(|label| label.name()).collect();
        let known = if keys.is_empty() { String::new() } else { format!("; the fleet has {}", keys.join(", ")) };
        format!("no node has the label {key:.80}{known}")
    })
}

fn inexact_model(whole: &Snapshot, test: &Predicate) -> Option<String> {
    let wanted = test.wanted().filter(|_| *test.field() == fields::MODEL)?.min()?.to_string();
    let models = whole.index().examples(Part::Product).map(|span| test.field().value(span.row(whole, 0)));
    let models: std::collections::BTreeSet<Value<'_>> = models.collect();
    let exists = models.iter().any(|model| test.judge(model) == Some(true));
    let near = models.iter().find(|model| !exists && model.to_string().to_lowercase().contains(&wanted))?;
    Some(format!("= takes a model's whole name, such as \"{near}\"; `model ~ {wanted:?}` finds part of one"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simulated_and_stale_come_first_and_counts_agree_with_their_verbs() {
        let stale_since = "2027-01-02T03:04:05.6Z".parse().ok();
        let notes = Notes { offline_nodes: 2, not_ok_gpus: 1, stale_since, simulated: true, ..Notes::default() };
        let expected = [
            "this fleet is simulated",
            "this answer may be stale: the collector has not reached its database since 2027-01-02T03:04:05Z",
            "1 matching GPU is not ok",
            "2 nodes are offline, and counted as last seen",
        ];
        assert_eq!(notes.sentences(), expected);
        assert!(Notes::default().sentences().is_empty());
    }
}
