//! Changes, laid out for people.

use std::collections::{HashMap, HashSet};

use gpucensus_model::{Change, ChangeKind, PciAddress, Text, Value, counted, hostlist};
use jiff::{SignedDuration, Timestamp};

use super::{Column, Table};

/// Like changes are one event while each follows the last within this time.
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(1);
/// Fewer than this many keep a row each.
const LEAST_FOLDED: usize = 3;

pub fn table_columns() -> Vec<Column> {
    ["time", "node", "gpu", "serial", "change"].map(Column::from).to_vec()
}

pub fn table_row(change: &Change) -> [Value<'_>; 5] {
    // The slot is shorter than the UUID, and is what a technician needs.
    let gpu = change.pci.map_or_else(|| change.uuid.into(), Value::Pci);
    [change.time.into(), (&change.node).into(), gpu, (&change.serial).into(), change.description().into()]
}

/// The row on one line, for when later rows are not known yet.
pub fn sentence(change: &Change) -> String {
    let cells = table_row(change).into_iter().filter(|value| !value.is_null());
    cells.map(|value| value.to_string()).collect::<Vec<_>>().join("  ")
}

/// Makes one row of the same change on many nodes or cards. Give it the changes oldest first.
#[derive(Default)]
pub struct Folded {
    groups: Vec<Group>,
    /// For each description, its newest group.
    newest: HashMap<String, usize>,
}

struct Group {
    /// All of them, until there are enough to fold.
    first: Vec<Change>,
    places: HashSet<(Text, Option<PciAddress>, Option<gpucensus_model::GpuUuid>)>,
    last: Timestamp,
}

impl Folded {
    pub fn push(&mut self, change: Change) {
        let (description, place) =
            (change.description(), change.node.clone().map(|node| (node, change.pci, change.uuid)));
        // The same change in the same place is a second event. A card that has gone is always worth its own row.
        let is_open = |group: &Group| {
            change.time.duration_since(group.last) <= LONGEST_GAP
                && place.as_ref().is_some_and(|place| !group.places.contains(place))
                && !matches!(change.kind, ChangeKind::GpuMissing | ChangeKind::GpuMoved)
        };
        let position = self.newest.get(&description).copied().filter(|&position| is_open(&self.groups[position]));
        let position = position.unwrap_or_else(|| {
            self.groups.push(Group { first: Vec::new(), places: HashSet::new(), last: change.time });
            self.newest.insert(description, self.groups.len() - 1);
            self.groups.len() - 1
        });
        let group = &mut self.groups[position];
        group.places.extend(place);
        group.last = change.time;
        if group.first.len() < LEAST_FOLDED {
            group.first.push(change);
        }
    }

    /// Returns whether any row stands for several changes.
    pub fn print(&self) -> anyhow::Result<bool> {
        let (mut rows, mut has_folded) = (Vec::new(), false);
        for Group { first, places, .. } in &self.groups {
            if first.len() < LEAST_FOLDED {
                rows.extend(first.iter().map(|change| (change.time, table_row(change))));
                continue;
            }
            let [time, _, gpu, _, description] = table_row(&first[0]);
            let gpus = if gpu.is_null() { gpu } else { counted(places.len(), "GPU").into() };
            let nodes = hostlist::fold(places.iter().map(|place| &place.0)).into();
            rows.push((first[0].time, [time, nodes, gpus, Value::Null, description]));
            has_folded = true;
        }
        rows.sort_by_key(|(time, _)| *time);
        // The host list comes last, so that a long one pushes nothing aside.
        let order = [0, 4, 2, 3, 1];
        let mut table = Table::new(order.map(|column| table_columns().swap_remove(column)).to_vec());
        rows.iter().for_each(|(_, row)| table.push(&order.map(|column| row[column].clone())));
        table.print().map(|()| has_folded)
    }
}
