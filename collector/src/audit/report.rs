//! From a survey's cases to findings: keeps what the filter chooses, applies the waivers, and puts it into words.

use gpucensus_model::{
    Audit, CardKey, Finding, Gpu, Node, NodeStatus, Severity, Unchecked, Waived, bulletins::BULLETINS_DATE, counted,
    drivers::FACTS_DATE, filter::Filter, hostlist,
};
use jiff::civil::Date;

use crate::{interrupt, registers::Life};

use super::{
    Survey,
    case::{Case, subject_of},
    cover::{Covers, Standing},
    hit::Hit,
    policy::Waiver,
};

/// Lines of evidence about single nodes, in one finding.
const MAX_EVIDENCE: usize = 20;

/// A finding without its words.
pub struct Outline {
    pub rule: gpucensus_model::Text,
    pub severity: Severity,
    pub nodes: usize,
}

/// The findings that are not waived.
pub struct Worst {
    pub all: Vec<Outline>,
    /// The first few, without evidence and cards.
    pub findings: Vec<Finding>,
}

impl Worst {
    pub fn count(&self, severity: Severity) -> usize {
        self.all.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl Survey {
    /// Puts only the `worded` worst findings into words, which is most of an audit's cost.
    pub fn worst(&self, worded: usize, standing: &Standing) -> Worst {
        let (mut worst, mut covers) = (Worst { all: Vec::new(), findings: Vec::new() }, Covers::new(self, standing));
        for case in &self.cases {
            for (_, hits) in covers.split(&case.cause, self.hits(case)).into_iter().filter(|(cover, _)| cover.is_none())
            {
                worst.all.push(Outline {
                    rule: case.cause.rule.clone(),
                    severity: case.cause.severity,
                    nodes: hits.len(),
                });
                if worst.findings.len() < worded {
                    worst.findings.push(headline(case, &hits, None));
                }
            }
        }
        worst
    }

    pub fn report(&self, filter: &Filter, standing: &Standing) -> Audit {
        let (mut covers, mut findings) = (Covers::new(self, standing), Vec::new());
        for case in &self.cases {
            // Split before the filter, so that a waiver for nodes outside it is not taken for unused.
            for (cover, hits) in covers.split(&case.cause, self.hits(case)) {
                let chosen = chosen(filter, hits.into_iter());
                if case.marks.is_empty() || !chosen.is_empty() {
                    findings.push(finding(case, &chosen, cover.map(|cover| covers.terms(cover)), standing));
                }
            }
        }
        let unused = self.policy.waivers.iter().zip(covers.used).filter(|(_, used)| !used);
        findings.extend(unused.map(|(waiver, _)| idle(waiver, self.day)));
        sort(&mut findings);

        let (unchecked, bulletins_date) = (self.unchecked(filter), Some(BULLETINS_DATE));
        let mut audit =
            Audit { findings, unchecked, nodes: 0, gpus: 0, day: self.day, facts_date: FACTS_DATE, bulletins_date };
        for node in self.audited().filter(|node| filter.chooses(node)) {
            audit.nodes += 1;
            audit.gpus += if filter.is_empty() {
                node.gpus.len()
            } else {
                node.rows().filter(|&row| filter.judge(row) == Some(true)).count()
            } as u64;
        }
        audit
    }

    /// The findings of one node, in words about it alone: those of the whole node, and of its GPUs that pass `test`.
    pub fn findings_of(&self, name: &str, test: impl Fn(&Gpu) -> bool, standing: &Standing) -> Vec<Finding> {
        let Some(number) = self.snapshot.number_of(name) else { return Vec::new() };
        let (mut findings, mut covers) = (Vec::new(), Covers::new(self, standing));
        for case in &self.cases {
            let Ok(place) = case.marks.binary_search_by_key(&number, |mark| mark.number as usize) else { continue };
            let hit = self.hit(case.marks[place]);
            let Some(hit) = (if hit.is_whole() { Some(hit) } else { hit.narrowed(&test) }) else { continue };
            for (cover, hits) in covers.split(&case.cause, vec![hit]) {
                findings.push(finding(case, &hits, cover.map(|cover| covers.terms(cover)), standing));
            }
        }
        sort(&mut findings);
        findings
    }

    fn audited(&self) -> impl Iterator<Item = &Node> {
        self.snapshot
            .nodes()
            .iter()
            .take_while(|_| !interrupt::is_asked())
            .map(|node| &**node)
            .filter(|node| node.status != NodeStatus::Retired)
    }

    /// Checks that could not be made on the same nodes, for the same reason, share an entry.
    fn unchecked(&self, filter: &Filter) -> Vec<Unchecked> {
        let mut shared: Vec<(&str, Vec<u32>, Vec<_>)> = Vec::new();
        for (gap, marks) in self.gaps() {
            let hits = chosen(filter, marks.into_iter().map(|mark| self.hit(mark)));
            let numbers: Vec<_> = hits.iter().map(|hit| hit.mark.number).collect();
            match shared.iter_mut().find(|(reason, nodes, _)| *reason == gap.reason && *nodes == numbers) {
                Some((.., gaps)) => gaps.push(gap),
                None if numbers.is_empty() => {}
                None => shared.push((gap.reason, numbers, vec![gap])),
            }
        }
        let mut entries = Vec::new();
        for (reason, numbers, gaps) in shared {
            entries.push(Unchecked {
                rules: gaps.iter().map(|gap| gap.rule.clone()).collect(),
                subject: in_a_sentence(gaps.iter().map(|gap| gap.subject.as_str()).collect()),
                nodes: numbers.into_iter().map(|number| self.snapshot.nodes()[number as usize].name.clone()).collect(),
                reason: reason.into(),
            });
        }
        let undecided = self.audited().chain(&self.absent).filter(|node| is_undecided(filter, node));
        let nodes: Vec<_> = undecided.map(|node| node.name.clone()).collect();
        if !nodes.is_empty() {
            let reason = "the filter reads a value that is unknown".into();
            entries.push(Unchecked { rules: vec!["*".into()], subject: "anything".into(), nodes, reason });
        }
        entries
    }
}

/// "a, b and c".
fn in_a_sentence(mut items: Vec<&str>) -> String {
    items.dedup();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Worst first, with the waived ones last.
fn sort(findings: &mut [Finding]) {
    findings.sort_by(|a, b| (a.waived.is_some(), a.severity, &a.rule).cmp(&(b.waived.is_some(), b.severity, &b.rule)));
}

/// Whether the filter leaves out the node, or a GPU of it, only because a value is unknown.
fn is_undecided(filter: &Filter, node: &Node) -> bool {
    filter.judge(node.row()).is_none() && (node.gpus.is_empty() || node.rows().any(|row| filter.judge(row).is_none()))
}

/// What `filter` leaves of `hits`.
fn chosen<'a>(filter: &Filter, hits: impl Iterator<Item = Hit<'a>>) -> Vec<Hit<'a>> {
    let narrow = |hit: Hit<'a>| {
        if filter.is_empty() || hit.is_whole() {
            return filter.chooses(hit.node).then_some(hit);
        }
        hit.narrowed(|gpu| filter.judge(hit.row(gpu)) == Some(true))
    };
    hits.take_while(|_| filter.is_empty() || !interrupt::is_asked()).filter_map(narrow).collect()
}

fn finding(case: &Case, hits: &[Hit<'_>], waived: Option<Waived>, standing: &Standing) -> Finding {
    let lives = hits.iter().flat_map(|hit| {
        let is_its = |life: &&Life| {
            life.is_of(&case.cause.rule, None) || hit.gpus().any(|gpu| life.is_of(&case.cause.rule, Some(gpu)))
        };
        standing.lives_of(&hit.node.name).iter().filter(|life| !life.is_closed()).filter(is_its)
    });
    Finding {
        since: lives.map(|life| life.since).min(),
        gpus: hits.iter().flat_map(|hit| hit.gpus().map(|gpu| CardKey::new(&hit.node.name, gpu))).collect(),
        evidence: case.cause.facts.iter().cloned().chain(evidence_of_nodes(case, hits)).collect(),
        ..headline(case, hits, waived)
    }
}

fn headline(case: &Case, hits: &[Hit<'_>], waived: Option<Waived>) -> Finding {
    let nodes: Vec<_> = hits.iter().map(|hit| hit.node.name.clone()).collect();
    let (cause, hostlist) = (&case.cause, hostlist::fold(&nodes));
    Finding {
        rule: cause.rule.clone(),
        severity: cause.severity,
        gpus: Vec::new(),
        message: cause.message(hits, &hostlist),
        nodes,
        hostlist,
        evidence: Vec::new(),
        advice: cause.advice.to_string(),
        since: None,
        waived,
    }
}

/// One line for all nodes of which the same can be said.
fn evidence_of_nodes(case: &Case, hits: &[Hit<'_>]) -> Vec<String> {
    let (mut lines, mut left_out) = (Vec::<(String, Vec<Hit<'_>>)>::new(), 0);
    for (place, &hit) in hits.iter().enumerate() {
        let parts = [which_gpus(hit), case.detail.as_ref().map(|detail| detail(hit)).unwrap_or_default()];
        let text = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        match lines.iter().position(|line| line.0 == text) {
            Some(position) => lines[position].1.push(hit),
            None if lines.len() < MAX_EVIDENCE => lines.push((text, vec![hit])),
            None => {
                left_out = hits.len() - place;
                break;
            }
        }
    }
    if !case.cause.facts.is_empty() && lines.iter().all(|line| line.0.is_empty()) {
        return Vec::new();
    }
    let line = |(text, hits): (String, Vec<Hit<'_>>)| {
        let otherwise = if hits[0].is_whole() { "the node" } else { "every GPU" };
        format!("{}: {}", subject_of(&hits), if text.is_empty() { otherwise } else { &text })
    };
    let rest = (left_out > 0).then(|| format!("and {} more; a filter shows them", counted(left_out, "node")));
    lines.into_iter().map(line).chain(rest).collect()
}

/// Empty if it means the whole node.
fn which_gpus(hit: Hit<'_>) -> String {
    let name = |gpu: &Gpu| match (gpu.index, gpu.pci, gpu.uuid) {
        (Some(index), ..) => index.to_string(),
        (_, Some(pci), _) => format!("at {pci}"),
        (.., Some(uuid)) => uuid.to_string(),
        _ => "?".into(),
    };
    match (hit.gpus().next(), hit.gpu_count()) {
        (Some(gpu), 1) => {
            let slot = gpu.pci.filter(|_| gpu.index.is_some()).map(|pci| format!(" at {pci}")).unwrap_or_default();
            let serial = gpu.serial.as_ref().map(|serial| format!(", serial {serial}")).unwrap_or_default();
            format!("GPU {}{slot}{serial}", name(gpu))
        }
        (Some(_), count) if count < hit.node.gpus.len() => {
            format!("GPUs {}", hit.gpus().map(name).collect::<Vec<_>>().join(", "))
        }
        _ => String::new(),
    }
}

pub const WAIVER_EXPIRED: &str = "waiver_expired";
pub const WAIVER_UNUSED: &str = "waiver_unused";

/// A waiver that waived nothing.
fn idle(waiver: &Waiver, day: Date) -> Finding {
    let Waiver { line, rule: waived_rule, terms, .. } = waiver;
    let (rule, what, advice) = if day > terms.expires {
        (WAIVER_EXPIRED, format!("expired on {}", terms.expires), "Renew it or remove it.")
    } else {
        (WAIVER_UNUSED, "matches no finding".into(), "Remove it if the fault is mended.")
    };
    Finding {
        rule: rule.into(),
        severity: Severity::Info,
        nodes: Vec::new(),
        hostlist: String::new(),
        gpus: Vec::new(),
        message: format!("the waiver of {waived_rule}, at line {line} of the policy, {what}"),
        evidence: vec![format!("its reason: {}", terms.reason)],
        advice: advice.into(),
        since: None,
        waived: None,
    }
}
