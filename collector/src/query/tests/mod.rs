//! The engine against a naive evaluator, which looks at every row and keeps no index.

mod random;

use std::collections::{BTreeMap, BTreeSet};

use gpucensus_model::{
    Field, GpuState, NodeStatus, Row, Value,
    sheet::{Encoding, Writer},
};

use self::random::{NaiveFilter, pick};
use super::*;

const FIELDS: [&str; 13] = [
    "node",
    "index",
    "uuid",
    "model",
    "driver",
    "cc",
    "pci",
    "memory",
    "label.rack",
    "state",
    "node_status",
    "power_limit",
    "serial",
];

struct Case {
    rng: fastrand::Rng,
    fleet: Vec<Arc<Node>>,
    snapshot: Arc<Snapshot>,
    naive: NaiveFilter,
}

fn cases(mut check: impl FnMut(&mut Case)) {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let fleet = random::fleet(&mut rng);
        // Carried forward from another fleet, whose parts it must not show.
        let earlier = random::fleet(&mut rng);
        let gone: Vec<_> = earlier.iter().map(|node| node.name.clone()).collect();
        let (first, second) = fleet.split_at(fleet.len() / 2);
        let snapshot = Arc::new(Snapshot::new(earlier).updated(first.to_vec(), &gone).updated(second.to_vec(), &[]));
        let mut case = Case { naive: random::filter(&mut rng, 0), rng, fleet, snapshot };
        for _ in 0..20 {
            check(&mut case);
            case.naive = random::filter(&mut case.rng, 3);
        }
    }
}

impl Case {
    fn query(&self, listing: Listing) -> Query {
        let filter = Filter::parse(&self.naive.text, jiff::Timestamp::UNIX_EPOCH).unwrap();
        Query { listing, filter, ..Query::default() }
    }

    fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.fleet.iter().filter(|node| node.status != NodeStatus::Retired || self.naive.text.contains("retired"))
    }

    fn rows_judged(&self, verdict: Option<bool>) -> Vec<Row<'_>> {
        self.nodes().flat_map(|node| node.rows()).filter(|row| (self.naive.judge)(*row) == verdict).collect()
    }

    fn is_capacity(&self, row: &Row<'_>) -> bool {
        is_ok(row) || self.naive.text.contains("state")
    }

    fn some_fields(&mut self, most: usize) -> Vec<String> {
        let mut fields = FIELDS.map(String::from).to_vec();
        self.rng.shuffle(&mut fields);
        fields.truncate(self.rng.usize(1..=most));
        fields
    }

    #[track_caller]
    fn assert_rows(&self, query: &Query, expected: Vec<Vec<Value<'_>>>) -> Notes {
        let answer = query.answer(&self.snapshot).unwrap();
        assert_eq!(answer.total, expected.len(), "{query:?}");
        let expected: Vec<_> = expected.into_iter().skip(query.offset).take(query.limit.unwrap_or(9999)).collect();
        assert_eq!(Vec::from_iter(answer.rows()), expected, "{query:?}");

        let (encoding, mut bytes) = ([Encoding::Json, Encoding::Csv][expected.len() % 2], Vec::new());
        let mut writer = Writer::begin(encoding, &answer.columns, &mut bytes);
        expected.iter().for_each(|row| writer.row(row, &mut bytes));
        writer.end(&mut bytes);
        let notes = answer.notes.clone();
        assert!(Vec::from_iter(answer.into_chunks(encoding)).concat() == bytes, "{query:?}");
        notes
    }
}

fn is_ok(row: &Row<'_>) -> bool {
    row.gpu.unwrap().state == GpuState::Ok
}

fn values<'a>(fields: &[String], row: Row<'a>) -> Vec<Value<'a>> {
    fields.iter().map(|name| Field::named(name).value(row)).collect()
}

fn node_count<'a>(rows: impl Iterator<Item = &'a Row<'a>>) -> usize {
    rows.map(|row| &row.node.name).collect::<BTreeSet<_>>().len()
}

#[test]
fn gpus_and_their_notes_equal_the_naive_ones() {
    cases(|case| {
        let keys = if case.rng.bool() { case.some_fields(3) } else { Vec::new() };
        let keys: Vec<_> = keys.iter().map(|name| (Field::named(name), case.rng.bool())).collect();
        let query = Query {
            columns: case.some_fields(11),
            sort: keys.iter().map(|(field, down)| format!("{}{field}", if *down { "-" } else { "" })).collect(),
            offset: pick(&mut case.rng, &[0, 0, 3]),
            limit: pick(&mut case.rng, &[None, None, Some(0), Some(20)]),
            ..case.query(Listing::Gpus)
        };
        let mut rows = case.rows_judged(Some(true));
        for (field, down) in keys.iter().rev() {
            rows.sort_by(|a, b| {
                let (a, b) = (field.value(*a), field.value(*b));
                if *down && !a.is_null() && !b.is_null() { b.cmp(&a) } else { a.cmp(&b) }
            });
        }
        let notes = case.assert_rows(&query, rows.iter().map(|row| values(&query.columns, *row)).collect());

        let unread = |node: &&Arc<Node>| node.gpus.is_empty() && !node.problems.is_empty();
        let unread = case.nodes().filter(unread).filter(|node| (case.naive.judge)(node.row()) != Some(false));
        assert_eq!(notes.unread_nodes, unread.count());
        assert_eq!(notes.unjudged_gpus, case.rows_judged(None).len());
        assert_eq!(notes.duplicate_gpus, rows.iter().filter(|row| row.gpu.unwrap().duplicate).count());
        assert_eq!(notes.not_ok_gpus, rows.iter().filter(|row| !is_ok(row)).count());
        assert_eq!(notes.offline_nodes, node_count(rows.iter().filter(|row| row.node.status == NodeStatus::Offline)));
        assert_eq!(count(&case.snapshot, &query.filter).gpus, rows.len());
        for row in case.fleet.iter().flat_map(|node| node.rows().take(2)) {
            assert_eq!(query.filter.judge(row), (case.naive.judge)(row), "{}", case.naive.text);
        }
    });
}

#[test]
fn nodes_equal_the_naive_ones() {
    cases(|case| {
        let min_gpus = pick(&mut case.rng, &[None, Some(1), Some(4)]);
        let query = Query { columns: vec!["node,gpus,not_ok".into()], ..case.query(Listing::Nodes { min_gpus }) };
        let (mut rows, mut whole) = (Vec::new(), Vec::new());
        for node in case.nodes() {
            let matching: Vec<_> = node.rows().filter(|row| (case.naive.judge)(*row) == Some(true)).collect();
            let counted: Vec<_> = matching.iter().filter(|row| min_gpus.is_none() || case.is_capacity(row)).collect();
            let is_bare_match = node.gpus.is_empty() && (case.naive.judge)(node.row()) == Some(true);
            if is_bare_match || !counted.is_empty() {
                whole.push((&node.name, Vec::from_iter(counted.iter().map(|row| row.gpu.unwrap().uuid))));
            }
            if counted.len() >= min_gpus.unwrap_or(1) as usize || (is_bare_match && min_gpus.is_none()) {
                let known = |count: usize| (!is_bare_match || node.problems.is_empty()).then_some(count).into();
                let not_ok = matching.iter().filter(|row| !is_ok(row)).count();
                rows.push(vec![node.name.as_str().into(), known(counted.len()), known(not_ok)]);
            }
        }
        case.assert_rows(&query, rows);
        let (found, _) = matches(&case.snapshot, &query.filter, min_gpus.is_some());
        let found = found.iter().map(|it| (&it.node.name, Vec::from_iter(it.gpus().map(|gpu| gpu.uuid))));
        assert_eq!(Vec::from_iter(found), whole);
    });
}

#[test]
fn summaries_equal_the_naive_ones() {
    cases(|case| {
        let by = case.some_fields(4);
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        case.rows_judged(Some(true)).into_iter().for_each(|row| groups.entry(values(&by, row)).or_default().push(row));
        let totals = |(mut values, rows): (Vec<_>, Vec<Row<'_>>)| {
            let counted: Vec<_> = rows.iter().filter(|row| case.is_capacity(row)).collect();
            let specs = || counted.iter().map(|row| &row.gpu.unwrap().spec);
            let sizes = |shared| {
                specs()
                    .filter(move |spec| (spec.integrated == Some(true)) == shared)
                    .filter_map(|spec| spec.memory_total)
            };
            let is_unknown = sizes(false).count() == 0 && specs().any(|spec| spec.memory_total.is_none());
            values.extend([
                Value::from(counted.len()),
                rows.iter().filter(|row| !is_ok(row)).count().into(),
                node_count(counted.iter().copied()).into(),
                (!is_unknown).then(|| sizes(false).sum::<u64>()).into(),
                sizes(true).sum::<u64>().into(),
            ]);
            values
        };
        case.assert_rows(&case.query(Listing::Summary { by, total: false }), groups.into_iter().map(totals).collect());
    });
}

#[test]
fn judging_like_nodes_once_equals_judging_each() {
    use gpucensus_model::run::{Alike, rollout, targets};
    cases(|case| {
        let filter = case.query(Listing::Gpus).filter;
        let alone = |found: &super::Match| Alike {
            chosen: found.positions.iter().map(|&it| it as usize).collect(),
            ..Alike::from(&*found.node)
        };
        let each: Vec<_> = super::matches(&case.snapshot, &filter, true).0.iter().map(alone).collect();
        let (sets, driver) = (super::alike::alike(&case.snapshot, &filter, true).0, "580".parse().unwrap());
        assert_eq!(rollout::plan(&sets, driver), rollout::plan(&each, driver), "{filter}");
        let builds = |fleet| {
            Vec::from_iter(
                targets::plan(fleet, targets::Coverage::Exact).builds.into_iter().map(|it| (it.gpus, it.nodes)),
            )
        };
        assert_eq!(builds(&sets), builds(&each), "{filter}");
    });
}
