//! The fleet at one moment, immutable. Every query reads one snapshot, whether of the present or of the past.

mod dictionary;
mod index;
mod page;
mod parts;

use std::sync::{Arc, OnceLock};

pub(crate) use dictionary::Dictionary;
use gpucensus_model::{Node, Text, natural};
pub(crate) use index::Index;
pub(crate) use page::{Cards, IDENTITIES, Page, Span, UNKNOWN, fingerprint};
pub(crate) use parts::{Instance, Part, Parts, is_per_card};

/// Successive snapshots share the pages in which no node changed. A page that grows to twice this is split.
const PAGE_NODES: usize = 64;
/// The parts are numbered anew when this many, and as many as there were, have come since the last time.
const SPARE_PARTS: usize = 4096;
/// So are the pages, if removals have left this many; a span has 16 bits for its page.
const MAX_PAGES: usize = 50_000;

#[derive(Default)]
pub struct Snapshot {
    /// In natural order of name. No page is empty.
    pages: Vec<Arc<Page>>,
    pub(crate) parts: Arc<Parts>,
    /// How many parts there were when all were last known to be in use.
    live_parts: usize,
    /// These two are made on first use: during a rollout, most snapshots are replaced before anybody asks.
    nodes: OnceLock<Vec<Arc<Node>>>,
    index: OnceLock<Index>,
}

/// A node of a page in the making.
enum Source<'a> {
    /// Its position in the old page.
    Kept(usize),
    New(&'a Arc<Node>),
}

impl Snapshot {
    pub fn new(mut nodes: Vec<Arc<Node>>) -> Self {
        nodes.sort_unstable_by(|a, b| natural::compare(&a.name, &b.name));
        let parts = Arc::<Parts>::default();
        let mut numbers = parts.numbers();
        let page = |nodes: &[Arc<Node>]| {
            let mut page = Page::with_capacity(nodes.len());
            nodes.iter().for_each(|node| page.add(node, &mut numbers));
            Arc::new(page)
        };
        let pages = nodes.chunks(PAGE_NODES).map(page).collect();
        let live_parts = numbers.len();
        drop(numbers);
        Self { pages, parts, live_parts, nodes: nodes.into(), index: OnceLock::new() }
    }

    /// This snapshot without the nodes named in `removed`, and with `changed` added or replaced.
    pub fn updated(&self, changed: Vec<Arc<Node>>, removed: &[Text]) -> Self {
        let changes = changed.iter().map(|node| (&node.name, Some(node)));
        let mut edits: Vec<_> = removed.iter().map(|name| (name, None)).chain(changes).collect();
        edits.sort_by(|a, b| natural::compare(a.0, b.0));

        let (mut edits, mut rest, no_page) = (edits.as_slice(), self.pages.as_slice(), Page::default());
        let mut pages = Vec::with_capacity(rest.len() + 1);
        while let Some((name, _)) = edits.first() {
            pages.extend_from_slice(rest.split_off(..page_for(rest, name)).unwrap_or_default());
            let old = rest.split_off_first().map_or(&no_page, |page| page);
            let is_here =
                |name: &str| rest.first().is_none_or(|next| natural::compare(name, &next.nodes[0].name).is_lt());
            let here = edits.iter().take_while(|(name, _)| is_here(name)).count();
            self.rewrite(old, edits.split_off(..here).unwrap_or_default(), &mut pages);
        }
        pages.extend_from_slice(rest);
        let updated = Self { pages, parts: Arc::clone(&self.parts), live_parts: self.live_parts, ..Self::default() };
        if self.parts.numbers().len() > 2 * self.live_parts + SPARE_PARTS || updated.pages.len() > MAX_PAGES {
            return Self::new(updated.nodes().to_vec());
        }
        updated
    }

    /// Adds to `pages` what `edits` make of `old`. Of two edits of one name, the later counts.
    fn rewrite(&self, old: &Page, edits: &[(&Text, Option<&Arc<Node>>)], pages: &mut Vec<Arc<Page>>) {
        let (mut sources, mut next) = (Vec::with_capacity(old.nodes.len() + edits.len()), 0);
        for (name, node) in edits.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last) {
            let (start, end) = position(&old.nodes, name).map_or_else(|gap| (gap, gap), |found| (found, found + 1));
            sources.extend((next..start).map(Source::Kept).chain(node.map(Source::New)));
            next = end;
        }
        sources.extend((next..old.nodes.len()).map(Source::Kept));
        let mut numbers = self.parts.numbers();
        for sources in sources.chunks(if sources.len() < 2 * PAGE_NODES { 2 * PAGE_NODES } else { PAGE_NODES }) {
            let mut page = Page::with_capacity(sources.len());
            for source in sources {
                match source {
                    Source::Kept(slot) => page.copy(old, *slot),
                    Source::New(node) => page.add(node, &mut numbers),
                }
            }
            pages.push(Arc::new(page));
        }
    }

    /// In natural order of name, with any retired ones that it holds. The first call takes time in proportion to the fleet.
    pub fn nodes(&self) -> &[Arc<Node>] {
        self.nodes.get_or_init(|| {
            let mut nodes = Vec::with_capacity(self.len());
            self.pages.iter().for_each(|page| nodes.extend_from_slice(&page.nodes));
            nodes
        })
    }

    pub(crate) fn pages(&self) -> &[Arc<Page>] {
        &self.pages
    }

    /// For each span of the index.
    pub(crate) fn cards(&self) -> impl Iterator<Item = &Cards> {
        self.pages.iter().flat_map(|page| &page.cards)
    }

    /// The node's position in [`Self::nodes`].
    pub(crate) fn number_of(&self, name: &str) -> Option<usize> {
        let (before, rest) = self.pages.split_at(page_for(&self.pages, name));
        Some(before.iter().map(|page| page.nodes.len()).sum::<usize>() + position(&rest.first()?.nodes, name).ok()?)
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        let nodes = &self.pages.get(page_for(&self.pages, name))?.nodes;
        position(nodes, name).ok().map(|found| &nodes[found])
    }

    /// Whether this is a made-up fleet, going by its first node: an inventory is all real or all simulated.
    pub fn is_simulated(&self) -> bool {
        self.pages.first().is_some_and(|page| page.nodes[0].system.simulated)
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn len(&self) -> usize {
        self.nodes.get().map_or_else(|| self.pages.iter().map(|page| page.nodes.len()).sum(), Vec::len)
    }

    pub(crate) fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(&self.pages))
    }
}

/// The page that holds `name`, or would.
fn page_for(pages: &[Arc<Page>], name: &str) -> usize {
    pages.partition_point(|page| natural::compare(&page.nodes[0].name, name).is_le()).saturating_sub(1)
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
