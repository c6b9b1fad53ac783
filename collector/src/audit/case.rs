//! What rules hand in: causes with their hits, and what could not be checked. Sentences about nodes are made later,
//! once the filter and the waivers have decided which hits each finding holds.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use gpucensus_model::{NodeStatus, Severity, Text, counted, hostlist};

use super::hit::{Hit, Mark};

/// All that a finding says apart from its nodes. Hits with equal causes make one finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    pub severity: Severity,
    pub rule: Text,
    /// The message, after its opening.
    pub rest: Cow<'static, str>,
    pub opening: Opening,
    /// Evidence that holds for all hits.
    pub facts: Vec<String>,
    pub advice: Cow<'static, str>,
}

/// How a message names its nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Opening {
    /// Not at all.
    None,
    /// "gpu[1-2]:"
    Names,
    /// "3 GPUs of gpu[1-2]:", or as `Names` if it means whole nodes.
    Cards,
    /// "gpu[1-2] have 3 GPUs"
    HasGpus,
    /// The names, then the form of the verb for one node or for several.
    Verb(&'static str, &'static str),
}

impl Opening {
    pub const HAS: Self = Self::Verb("has", "have");
    pub const IS: Self = Self::Verb("is", "are");
    pub const RUNS: Self = Self::Verb("runs", "run");
}

/// Evidence about one hit, beside which GPUs it means; may be empty.
pub type Detail = Arc<dyn Fn(Hit<'_>) -> String + Send + Sync>;

#[derive(Clone)]
pub struct Case {
    pub cause: Arc<Cause>,
    pub detail: Option<Detail>,
    pub marks: Vec<Mark>,
}

impl Cause {
    pub fn new(
        rule: impl Into<Text>,
        severity: Severity,
        opening: Opening,
        rest: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { rule: rule.into(), severity, opening, rest: rest.into(), facts: Vec::new(), advice: Cow::default() }
    }

    pub fn facts(self, facts: impl IntoIterator<Item = String>) -> Self {
        Self { facts: facts.into_iter().collect(), ..self }
    }

    pub fn advice(self, advice: impl Into<Cow<'static, str>>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    pub fn on<'a>(self, hits: impl IntoIterator<Item = Hit<'a>>) -> Case {
        Case { cause: Arc::new(self), detail: None, marks: hits.into_iter().map(|hit| hit.mark).collect() }
    }

    /// `hostlist` is the folded names of `hits`.
    pub fn message(&self, hits: &[Hit<'_>], hostlist: &str) -> String {
        let (subject, rest) = (subject(hostlist, hits.len()), &self.rest);
        let gpus = || counted(hits.iter().map(|hit| hit.gpu_count()).sum(), "GPU");
        let verb = |singular, plural| if hits.len() == 1 { singular } else { plural };
        match self.opening {
            Opening::None => rest.to_string(),
            Opening::Cards if hits.iter().all(|hit| !hit.is_whole()) => format!("{} of {subject}: {rest}", gpus()),
            Opening::Cards | Opening::Names => format!("{subject}: {rest}"),
            Opening::HasGpus => format!("{subject} {} {} {rest}", verb("has", "have"), gpus()),
            Opening::Verb(singular, plural) => format!("{subject} {} {rest}", verb(singular, plural)),
        }
    }
}

impl Case {
    pub fn detail(self, detail: impl Fn(Hit<'_>) -> String + Send + Sync + 'static) -> Self {
        Self { detail: Some(Arc::new(detail)), ..self }
    }
}

/// Nodes as the subject of a sentence: their host list if it is short, else their number.
fn subject(hostlist: &str, nodes: usize) -> String {
    const LONGEST_LIST: usize = 60;
    if nodes == 1 || hostlist.len() <= LONGEST_LIST { hostlist.into() } else { format!("{nodes} nodes") }
}

pub fn subject_of(hits: &[Hit<'_>]) -> String {
    subject(&hostlist::fold(hits.iter().map(|hit| &hit.node.name)), hits.len())
}

/// A check that could not be made.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub reason: &'static str,
    pub rule: Text,
    /// Completes "could not check".
    pub subject: Text,
}

/// What some rules made of some nodes.
#[derive(Default)]
pub struct Cases {
    pub found: Vec<Case>,
    pub gaps: BTreeMap<Gap, Vec<Mark>>,
}

impl Cases {
    /// A case without hits is dropped.
    pub fn add(&mut self, case: Case) {
        if !case.marks.is_empty() {
            self.found.push(case);
        }
    }

    pub fn cannot_check<'a>(&mut self, gap: Gap, hits: impl IntoIterator<Item = Hit<'a>>) {
        let mut marks = hits.into_iter().map(|hit| hit.mark).peekable();
        if marks.peek().is_some() {
            self.gaps.entry(gap).or_default().extend(marks);
        }
    }

    /// For values that the nodes' reports lack.
    pub fn not_reported(&mut self, rule: &str, subject: &str, hits: &[Hit<'_>]) {
        const BY_DUMP: &str = "the dump does not say; the whole of `nvidia-smi -q` says more, and an agent most";
        const BY_AGENT: &str = "the driver does not say, or the agent is of an older release";
        for (is_imported, reason) in [(true, BY_DUMP), (false, BY_AGENT)] {
            let hits = hits.iter().filter(|hit| (hit.node.status == NodeStatus::Imported) == is_imported);
            self.cannot_check(Gap { reason, rule: rule.into(), subject: subject.into() }, hits.copied());
        }
    }
}

/// The items under each key, in their order.
pub fn group<K: Ord, T>(items: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|(key, item)| groups.entry(key).or_default().push(item));
    groups
}

/// The distinct `texts`, in their order, on one line.
pub fn listed<S: AsRef<str> + PartialEq>(texts: impl IntoIterator<Item = S>) -> String {
    let mut distinct = Vec::new();
    for text in texts {
        if !distinct.contains(&text) {
            distinct.push(text);
        }
    }
    distinct.iter().map(S::as_ref).collect::<Vec<_>>().join("; ")
}
