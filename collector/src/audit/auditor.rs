//! Runs the rules, and keeps what they found for as long as what they read stays the same.
//!
//! The rules about single nodes run on one page of the snapshot at a time, and successive snapshots share the pages in
//! which nothing changed. Peers are compared again only in the model and the field whose digest has changed. So after
//! one report an audit redoes 64 nodes and a comparison or two, and copies the rest.

use std::{mem, sync::Arc};

use foldhash::HashMap;
use gpucensus_model::NodeStatus;
use jiff::civil::Date;

use super::{
    Policy, Survey,
    case::Cases,
    hit::{Hit, Mark},
    peers::{self, Seating},
    policy::check::{self, Usage},
    rules,
    survey::{Numbering, Part},
};
use crate::snapshot::{Page, Snapshot};

pub struct Auditor {
    policy: Arc<Policy>,
    day: Date,
    /// By the page's address.
    pages: HashMap<usize, Arc<PageAudit>>,
    comparisons: peers::Comparisons,
}

/// What was found on one page. Its marks count from the page's first node.
struct PageAudit {
    /// Held so that no other page gets its address.
    _page: Arc<Page>,
    cases: Arc<Cases>,
    duplicates: Vec<Mark>,
    usage: Usage,
    seating: Seating,
}

impl Auditor {
    pub fn new(policy: Arc<Policy>, day: Date) -> Self {
        Self { policy, day, pages: HashMap::default(), comparisons: peers::Comparisons::default() }
    }

    /// Whether what it has kept holds under this policy on this day.
    pub fn is_for(&self, policy: &Arc<Policy>, day: Date) -> bool {
        Arc::ptr_eq(&self.policy, policy) && self.day == day
    }

    pub fn survey(&mut self, snapshot: &Arc<Snapshot>) -> Survey {
        let pages = self.audit_pages(snapshot);
        let nodes = snapshot.nodes();
        let mut parts = Vec::with_capacity(pages.len() + 1);
        let (mut duplicates, mut usage) = (Vec::new(), Usage::new());
        for (first, page) in &pages {
            parts.push(Part { cases: Arc::clone(&page.cases), numbering: Numbering::From(*first) });
            let in_fleet = page.duplicates.iter().map(|&mark| Numbering::From(*first).apply(mark));
            duplicates.extend(in_fleet.map(|mark| mark.on(&nodes[mark.number as usize])));
            usage.extend(&page.usage);
        }
        let seatings = pages.iter().map(|(first, page)| (*first, &page.seating));
        let usual_drivers = self.comparisons.compare(seatings, nodes, &self.policy.peers_by, self.day, &mut parts);

        let (absent, mut of_fleet) = (check::absent_nodes(&self.policy, snapshot), Cases::default());
        let stand_ins = absent.iter().zip(nodes.len()..).map(|(node, number)| Hit::new(node, number));
        check::fleet(&self.policy, stand_ins, &usage, &mut of_fleet);
        rules::identity::check(duplicates, &mut of_fleet);
        parts.push(Part { cases: Arc::new(of_fleet), numbering: Numbering::From(0) });

        let mut survey = Survey::new(Arc::clone(snapshot), absent, Arc::clone(&self.policy), self.day, parts);
        rules::software::leave_to_odd_driver(&mut survey.cases, &usual_drivers, nodes, self.day);
        survey
    }

    /// Each with the number of its first node.
    fn audit_pages(&mut self, snapshot: &Snapshot) -> Vec<(u32, Arc<PageAudit>)> {
        let (mut known, mut first) = (mem::take(&mut self.pages), 0);
        let mut audits = Vec::with_capacity(snapshot.pages().len());
        for page in snapshot.pages().iter().take_while(|_| !crate::interrupt::is_asked()) {
            let address = Arc::as_ptr(page).addr();
            let audit = known.remove(&address).unwrap_or_else(|| Arc::new(self.audit_page(page)));
            self.pages.insert(address, Arc::clone(&audit));
            audits.push((first, audit));
            first += page.nodes.len() as u32;
        }
        audits
    }

    fn audit_page(&self, page: &Arc<Page>) -> PageAudit {
        let nodes = page.nodes.iter().enumerate().map(|(number, node)| Hit::new(node, number));
        let nodes: Vec<_> = nodes.filter(|hit| hit.node.status != NodeStatus::Retired).collect();
        let mut cases = Cases::default();
        rules::check(&nodes, &self.policy, self.day, &mut cases);
        let (usage, counted) = check::nodes(&self.policy, &nodes, &mut cases);
        let seating = self.comparisons.seat(&nodes, &self.policy.peers_by, &counted, &mut cases);
        let duplicates =
            nodes.iter().filter_map(|&node| rules::identity::duplicates(node)).map(|hit| hit.mark).collect();
        PageAudit { _page: Arc::clone(page), cases: Arc::new(cases), duplicates, usage, seating }
    }
}
