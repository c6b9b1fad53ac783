//! The fleet at one moment, immutable. Every query reads one snapshot, whether of the present or of the past.

mod dictionary;
mod index;

use std::sync::{Arc, OnceLock};

pub(crate) use dictionary::Dictionary;
use gpucensus_model::{Node, Text, natural};
pub(crate) use index::{Index, Part, Span};

/// Successive snapshots share the pages in which no node changed.
const PAGE_NODES: usize = 64;

pub(crate) type Page = Arc<[Arc<Node>]>;

#[derive(Default)]
pub struct Snapshot {
    /// In natural order of name, retired nodes included. No page is empty.
    pages: Vec<Page>,
    /// These two are made on first use: during a rollout, most snapshots are replaced before anybody asks.
    nodes: OnceLock<Vec<Arc<Node>>>,
    index: OnceLock<Index>,
}

impl Snapshot {
    pub fn new(mut nodes: Vec<Arc<Node>>) -> Self {
        nodes.sort_unstable_by(|a, b| natural::compare(&a.name, &b.name));
        Self { pages: nodes.chunks(PAGE_NODES).map(Page::from).collect(), nodes: nodes.into(), ..Self::default() }
    }

    /// This snapshot without the nodes named in `removed`, and with `changed` added or replaced.
    pub fn updated(&self, changed: Vec<Arc<Node>>, removed: &[Text]) -> Self {
        let changes = changed.iter().map(|node| (&node.name, Some(node)));
        let mut edits: Vec<_> = removed.iter().map(|name| (name, None)).chain(changes).collect();
        edits.sort_by(|a, b| natural::compare(a.0, b.0));
        let (mut edits, mut rest) = (edits.as_slice(), self.pages.as_slice());
        let mut pages = Vec::with_capacity(rest.len() + 1);
        while let Some((name, _)) = edits.first() {
            pages.extend_from_slice(rest.split_off(..page_for(rest, name)).unwrap_or_default());
            let mut nodes = rest.split_off_first().map_or_else(Vec::new, |page| page.to_vec());
            let is_here = |name: &str| rest.first().is_none_or(|next| natural::compare(name, &next[0].name).is_lt());
            while let Some(((name, node), later)) = edits.split_first().filter(|((name, _), _)| is_here(name)) {
                let place = position(&nodes, name).map_or_else(|gap| gap..gap, |found| found..found + 1);
                nodes.splice(place, node.cloned());
                edits = later;
            }
            match nodes.len() {
                0 => {}
                length if length < 2 * PAGE_NODES => pages.push(nodes.into()),
                _ => pages.extend(nodes.chunks(PAGE_NODES).map(Page::from)),
            }
        }
        pages.extend_from_slice(rest);
        Self { pages, ..Self::default() }
    }

    /// In natural order of name, retired ones included. The first call takes time in proportion to the fleet.
    pub fn nodes(&self) -> &[Arc<Node>] {
        self.nodes.get_or_init(|| self.pages.concat())
    }

    pub(crate) fn pages(&self) -> &[Page] {
        &self.pages
    }

    /// The node's position in [`Self::nodes`].
    pub(crate) fn number_of(&self, name: &str) -> Option<usize> {
        let (before, rest) = self.pages.split_at(page_for(&self.pages, name));
        Some(before.iter().map(|page| page.len()).sum::<usize>() + position(rest.first()?, name).ok()?)
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        let page = self.pages.get(page_for(&self.pages, name))?;
        position(page, name).ok().map(|found| &page[found])
    }

    /// Whether this is a made-up fleet, going by its first node: an inventory is all real or all simulated.
    pub fn is_simulated(&self) -> bool {
        self.pages.first().is_some_and(|page| page[0].system.simulated)
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn len(&self) -> usize {
        self.nodes.get().map_or_else(|| self.pages.iter().map(|page| page.len()).sum(), Vec::len)
    }

    pub(crate) fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(self.nodes()))
    }
}

/// The page that holds `name`, or would.
fn page_for(pages: &[Page], name: &str) -> usize {
    pages.partition_point(|page| natural::compare(&page[0].name, name).is_le()).saturating_sub(1)
}

fn position(nodes: &[Arc<Node>], name: &str) -> Result<usize, usize> {
    nodes.binary_search_by(|node| natural::compare(&node.name, name))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn updates_give_the_same_nodes_as_a_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut snapshot, mut expected) = (Snapshot::default(), BTreeMap::new());
        let name = |number: u32| Text::from(format!("gpu{number}"));
        for round in 0..60 {
            let first = rng.u32(..1000);
            let removed: Vec<_> = (first..first + rng.u32(..2) * rng.u32(..400)).collect();
            let changed: Vec<_> = (0..rng.choice([0, 1, 5, 400]).unwrap()).map(|_| rng.u32(..1000)).collect();
            let last_seen = jiff::Timestamp::from_second(round).ok();
            let node =
                |&number: &u32| Arc::new(Node { name: name(number), last_seen: last_seen.into(), ..Node::default() });
            expected.retain(|number, _| !removed.contains(number));
            expected.extend(changed.iter().map(|number| (*number, node(number))));

            snapshot =
                snapshot.updated(changed.iter().map(node).collect(), &Vec::from_iter(removed.into_iter().map(name)));
            assert_eq!(snapshot.len(), expected.len());
            assert!(snapshot.nodes().iter().eq(expected.values()));
            assert!((0..1000).step_by(7).all(|number| snapshot.node(&name(number)) == expected.get(&number)));
        }
    }
}
