//! The listing with one row for each group of GPUs.

use gpucensus_model::{Field, Kind, Value, fields, sheet::Column};

use super::{
    Answer, Query,
    answer::Rows,
    columns,
    order::Ranks,
    selection::{Selection, Unit},
};
use crate::{
    Error,
    snapshot::{Instance, Part, Snapshot},
};

const USUAL_GROUPS: [Field; 3] = [fields::MODEL, fields::CC, fields::MEMORY_NOMINAL];

pub struct GroupRows {
    by: Vec<Field>,
    /// The columns shown: positions in `by`, and after those, in [`Group::totals`].
    shown: Vec<usize>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Default)]
pub struct Group {
    /// Has the values that the group is for.
    example: Option<Unit>,
    gpus: u32,
    not_ok: u32,
    nodes: u32,
    last_node: Option<u32>,
    /// In the order of [`Memory`].
    gpus_by_memory: [u32; 3],
    bytes_by_memory: [u64; 3],
}

#[derive(Clone, Copy)]
enum Memory {
    Own,
    Shared,
    Unknown,
}

impl Group {
    fn headings(by: &[Field]) -> [Column; 5] {
        let memory = if by.contains(&fields::MEMORY) { "memory_total" } else { "memory" };
        let [gpus, not_ok, nodes] = ["gpus", "not_ok", "nodes"].map(|name| Column::new(name, Kind::Integer));
        [gpus, not_ok, nodes, Column::new(memory, Kind::Size), Column::new("memory_shared", Kind::Size)]
    }

    fn totals(&self) -> [Value<'static>; 5] {
        let ([own, _, unknown], [own_bytes, shared_bytes, _]) = (self.gpus_by_memory, self.bytes_by_memory);
        let memory = (own > 0 || unknown == 0).then_some(own_bytes);
        [self.gpus.into(), self.not_ok.into(), self.nodes.into(), memory.into(), shared_bytes.into()]
    }

    fn value<'a>(&self, snapshot: &'a Snapshot, by: &[Field], column: usize) -> Value<'a> {
        match by.get(column) {
            Some(field) => self.example.map(|unit| field.value(unit.first_row(snapshot))).into(),
            None => self.totals()[column - by.len()].clone(),
        }
    }
}

impl GroupRows {
    pub fn cell<'a>(&self, snapshot: &'a Snapshot, row: usize, column: usize) -> Value<'a> {
        self.groups[row].value(snapshot, &self.by, self.shown[column])
    }
}

pub fn answer(mut selection: Selection, query: &Query, by: &[String], with_total: bool) -> Result<Answer, Error> {
    selection.notes.capacity_only = !query.filter.names_state();
    columns::check_keys(by, "group")?;
    let mut by = columns::choose(columns::names(by), |name| Ok(vec![columns::field(name)?]))?;
    if by.is_empty() {
        by = USUAL_GROUPS.into();
    }
    if by.iter().any(super::notes::is_about_mig) {
        selection.notes.mig_gpus = 0;
    }
    let all: Vec<_> = by.iter().map(Column::from).chain(Group::headings(&by)).collect();
    let mut shown = columns::choose(columns::names(&query.columns), |name| Ok(vec![columns::position(&all, name)?]))?;
    if shown.is_empty() {
        shown.extend(0..all.len());
    }
    let keys = columns::sort_keys(&query.sort, |name| columns::position(&all, name))?;

    let total_row = with_total.then(|| {
        let totals = groups(&selection, &[]).pop().unwrap_or_default().totals();
        shown.iter().map(|column| column.checked_sub(by.len()).map_or(Value::Null, |it| totals[it].clone())).collect()
    });
    let groups = groups(&selection, &by);
    let Selection { snapshot, mut notes, .. } = selection;
    let gpus_with = |memory: Memory| groups.iter().map(|group| group.gpus_by_memory[memory as usize] as usize).sum();
    (notes.shared_memory_gpus, notes.unknown_memory_gpus) = (gpus_with(Memory::Shared), gpus_with(Memory::Unknown));
    let (total, mut ranks) = (groups.len(), Ranks::new(groups.len()));
    for key in keys {
        ranks.then_by(groups.iter().map(|group| group.value(&snapshot, &by, key.by)), key.descending);
    }
    let columns = shown.iter().map(|&column| all[column].clone()).collect();
    let rows = Rows::Groups(GroupRows { by, shown, groups: query.page(ranks.sorted(groups)).collect() });
    Ok(Answer { columns, total, notes, snapshot, rows, total_row, turn: None })
}

/// In the order of their values.
fn groups(selection: &Selection, by: &[Field]) -> Vec<Group> {
    let (snapshot, index) = (&selection.snapshot, selection.snapshot.index());
    let units = selection.units_alike_in(by.iter());
    let mut ranks = Ranks::new(units.len());
    by.iter().for_each(|field| ranks.then_by_field(snapshot, &units, field, false));

    let memory_of = |product: &Instance| {
        let spec = if let Instance::Spec(spec) = product { Some(spec) } else { None };
        match spec.and_then(|spec| Some((spec.integrated, spec.memory()?))) {
            Some((Some(true), bytes)) => (Memory::Shared, bytes),
            Some((_, bytes)) => (Memory::Own, bytes),
            None => (Memory::Unknown, 0),
        }
    };
    let memories: Vec<_> = snapshot.parts.instances(Part::Product).iter().map(memory_of).collect();

    let mut groups = vec![Group::default(); ranks.bound as usize];
    for (unit, rank) in units.into_iter().zip(ranks.of_row) {
        let (group, span, gpus) = (&mut groups[rank as usize], index.spans[unit.span as usize], unit.rows.count_ones());
        group.example = Some(unit);
        group.not_ok += if span.is_ok { 0 } else { gpus };
        if selection.counts(span) {
            let (memory, bytes) = memories[span.parts[Part::Product as usize] as usize];
            group.gpus += gpus;
            group.nodes += u32::from(group.last_node.replace(span.node) != Some(span.node));
            group.gpus_by_memory[memory as usize] += gpus;
            group.bytes_by_memory[memory as usize] += bytes * u64::from(gpus);
        }
    }
    groups.retain(|group| group.example.is_some());
    groups
}
