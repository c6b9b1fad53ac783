//! The overview's map: one cell for each node, in groups. A large fleet gets one bar for each group instead.

mod colouring;

use std::{cmp::Reverse, sync::Arc};

use foldhash::HashMap;
use gpucensus_model::{Field, Node, NodeStatus, Value, fields, filter::condition};
use maud::{Markup, html};

use self::colouring::{Colouring, Key};
use super::{Link, Visit, charts::percent, controls, link::all_of, parts};
use crate::{
    Error,
    http::params::{AT, Param},
    query,
    snapshot::Snapshot,
};

pub const COLOUR: Param = Param::text("colour", "The field that colours the map");
pub const GROUP: Param = Param::text("group", "The label that groups the map, or `none`");
const NO_GROUPS: &str = "none";

/// Past any of these the map has bars.
const MAX_CELLS: usize = 2000;
const MAX_CELL_TEXT_BYTES: usize = 150_000;
const MAX_GROUPS_OF_CELLS: usize = 300;
/// Past this many groups, only some keep a bar of their own.
const MAX_BARS: usize = 96;
const BARS_KEPT: usize = 34;
const MAX_LABELS_OFFERED: usize = 100;

struct Group {
    title: String,
    /// `None` where no filter finds these nodes.
    filter: Option<String>,
    /// Positions among the nodes that are not retired.
    members: Vec<usize>,
}

struct Map<'a> {
    visit: &'a Visit,
    nodes: Vec<&'a Node>,
    colouring: Colouring,
}

pub fn panel(visit: &Visit, snapshot: &Arc<Snapshot>) -> Result<Markup, Error> {
    let nodes = Vec::from_iter(snapshot.nodes().iter().map(|it| &**it).filter(|it| it.status != NodeStatus::Retired));
    let labels = Vec::from_iter(query::labels(snapshot).take(MAX_LABELS_OFFERED));
    let colour = visit.params.read(&COLOUR, str::parse)?.unwrap_or(fields::STATE);
    let label = match visit.params.get(&GROUP) {
        None => labels.iter().find(|label| **label == Field::Label("rack".into())).or(labels.first()).cloned(),
        Some(NO_GROUPS) => None,
        Some(_) => visit.params.read(&GROUP, str::parse::<Field>)?,
    };
    if label.as_ref().is_some_and(|field| !matches!(field, Field::Label(_))) {
        return Err(Error::Invalid("the map is grouped by a label, such as label.rack, or by none".into()));
    }
    let groups = groups(&nodes, label.as_ref());
    let colouring =
        if colour == fields::STATE { Colouring::by_state(&nodes) } else { Colouring::by_field(snapshot, &colour)? };
    let map = Map { visit, nodes, colouring };

    let group = label.as_ref().map_or(NO_GROUPS.into(), Field::name);
    let names = || labels.iter().map(Field::to_string);
    let choices = html! {
        (select(&COLOUR, "Colour by", &colour.name(), Field::all().map(|field| field.to_string()).chain(names())))
        (select(&GROUP, "Group by", &group, names().chain([NO_GROUPS.into()])))
    };
    Ok(html! {
        section.panel.map #map {
            header { h2 { "Nodes" } (map.legend()) (controls::form(visit, &[AT], "Redraw", &choices)) }
            @if map.has_room_for_cells() && groups.len() <= MAX_GROUPS_OF_CELLS {
                div.cells { @for group in &groups { (map.cells(group)) } }
            } @else {
                div.shares { @for group in &map.fewer(groups) { (map.bar(group)) } }
            }
        }
    })
}

fn select(param: &Param, label: &str, chosen: &str, names: impl Iterator<Item = String>) -> Markup {
    let names = Vec::from_iter(names);
    html! {
        label { (label) select name=(param.name) {
            @if !names.iter().any(|name| name == chosen) { option selected { (chosen) } }
            @for name in names { option selected[name == chosen] { (name) } }
        } }
    }
}

fn groups(nodes: &[&Node], label: Option<&Field>) -> Vec<Group> {
    let Some(label) = label else {
        return vec![Group { title: "All".into(), filter: Some(String::new()), members: (0..nodes.len()).collect() }];
    };
    let mut members = HashMap::<Value<'_>, Vec<usize>>::default();
    for (position, node) in nodes.iter().enumerate() {
        members.entry(label.value(node.row())).or_default().push(position);
    }
    let mut members = Vec::from_iter(members);
    members.sort_unstable();
    let group = |(value, members): (Value<'_>, _)| Group {
        title: if value.is_null() { "no label".into() } else { parts::label(&value, label.kind()) },
        filter: Some(condition(label, &value)),
        members,
    };
    members.into_iter().map(group).collect()
}

impl Map<'_> {
    fn key(&self, node: usize) -> &Key {
        &self.colouring.keys[self.colouring.of_node[node]]
    }

    fn has_room_for_cells(&self) -> bool {
        let text = |(position, node): (usize, &&Node)| 2 * node.name.len() + self.key(position).label.len();
        self.nodes.len() <= MAX_CELLS && self.nodes.iter().enumerate().map(text).sum::<usize>() <= MAX_CELL_TEXT_BYTES
    }

    /// The keys that occur among `members`, and how often.
    fn tally(&self, members: impl Iterator<Item = usize>) -> impl Iterator<Item = (&Key, usize)> {
        let mut counts = vec![0; self.colouring.keys.len()];
        members.for_each(|node| counts[self.colouring.of_node[node]] += 1);
        self.colouring.keys.iter().zip(counts).filter(|(_, count)| *count > 0)
    }

    fn link(&self, group: Option<&str>, key: Option<&str>) -> Option<Link> {
        Some(self.visit.nodes(&all_of([group?, key?])))
    }

    fn legend(&self) -> Markup {
        html! {
            ul.legend {
                @for (key, count) in self.tally(0..self.nodes.len()) {
                    li { a href=[self.link(Some(""), key.filter.as_deref())] data-nodes=(count) {
                        i.cell.(key.class) {} (key.label) " " b { (parts::number(count)) }
                    } }
                }
            }
        }
    }

    fn title(&self, group: &Group) -> Markup {
        html! { a.title href=[self.link(group.filter.as_deref(), Some(""))] { (group.title) } }
    }

    /// The script lets the arrow keys move among the cells, so that they are one stop for the tab key.
    fn cells(&self, group: &Group) -> Markup {
        html! {
            div.group.wide[group.members.len() > 32] {
                (self.title(group))
                div { @for &node in &group.members {
                    @let (name, key) = (&self.nodes[node].name, self.key(node));
                    a.cell.(key.class) href=(self.visit.node(name)) title={ (name) ": " (key.label) } {}
                } }
            }
        }
    }

    /// Keeps the groups that have the fleet's rarest keys, which are its faults and its odd ones.
    fn fewer(&self, groups: Vec<Group>) -> Vec<Group> {
        if groups.len() <= MAX_BARS {
            return groups;
        }
        let mut frequency = vec![0; self.colouring.keys.len()];
        self.colouring.of_node.iter().for_each(|&key| frequency[key] += 1);
        let rarest = |group: &Group| group.members.iter().map(|&node| frequency[self.colouring.of_node[node]]).min();
        let mut groups = Vec::from_iter(groups.into_iter().enumerate());
        groups.sort_by_cached_key(|(_, group)| (rarest(group), Reverse(group.members.len())));
        let commonest = frequency.iter().copied().max();
        let rest = groups.split_off(groups.partition_point(|(_, group)| rarest(group) < commonest).min(BARS_KEPT));
        groups.sort_by_key(|(position, _)| *position);
        let title = parts::counted(rest.len(), if groups.is_empty() { "group" } else { "other group" });
        let rest = Group { title, filter: None, members: rest.into_iter().flat_map(|(_, it)| it.members).collect() };
        groups.into_iter().map(|(_, group)| group).chain([rest]).collect()
    }

    fn bar(&self, group: &Group) -> Markup {
        let tally = Vec::from_iter(self.tally(group.members.iter().copied()));
        // One faulty node among thousands must still show.
        let width = |count: usize| (100 * count).max(4 * group.members.len());
        let start = |place: usize| tally[..place].iter().map(|&(_, count)| width(count)).sum::<usize>();
        let whole = start(tally.len());
        html! {
            div.group {
                (self.title(group))
                svg aria-hidden="true" {
                    @for (place, &(key, count)) in tally.iter().enumerate() {
                        rect.(key.class) x=(percent(start(place), whole)) width=(percent(width(count), whole))
                            height="100%" {}
                    }
                }
                div { @for (key, count) in tally {
                    a href=[self.link(group.filter.as_deref(), key.filter.as_deref())] title=(key.label) {
                        i.cell.(key.class) {} (parts::number(count))
                    }
                } }
            }
        }
    }
}
