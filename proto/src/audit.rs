//! An audit as the messages of `AuditService.Audit`, and back.

use gpucensus_model::{Audit, CardKey, Finding, Silenced, Text, Unchecked, Waived, hostlist};

use crate::v1::{self, audit_response::Part};

/// A finding about a whole fleet would not fit in one message with its cards.
const CARDS_IN_A_PART: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("the collector's audit cannot be read: use the same release of gpucensus as the collector")]
pub struct Unreadable;

/// The summary, then each finding followed by its cards, then what was not checked.
pub fn to_messages(audit: &Audit, notes: v1::Notes) -> Vec<v1::AuditResponse> {
    let mut parts = vec![Part::Summary(v1::AuditSummary {
        nodes: audit.nodes,
        gpus: audit.gpus,
        simulated: notes.simulated,
        day: audit.day.to_string(),
        facts_date: audit.facts_date.to_string(),
        bulletins_date: audit.bulletins_date.map(|date| date.to_string()),
        stale_since: notes.stale_since,
        notes: Some(notes),
    })];
    for finding in &audit.findings {
        parts.push(Part::Finding(finding.into()));
        for cards in finding.gpus.chunks(CARDS_IN_A_PART) {
            parts.push(Part::Cards(v1::Cards { cards: cards.iter().map(Into::into).collect() }));
        }
    }
    parts.extend(audit.unchecked.iter().map(|entry| {
        Part::Unchecked(v1::Unchecked {
            rules: to_wire(&entry.rules),
            subject: entry.subject.clone(),
            nodes: to_wire(&entry.nodes),
            reason: entry.reason.clone(),
        })
    }));
    parts.into_iter().map(|part| v1::AuditResponse { part: Some(part) }).collect()
}

pub fn from_messages(messages: Vec<v1::AuditResponse>) -> Result<(Audit, v1::Notes), Unreadable> {
    let mut parts = messages.into_iter().filter_map(|message| message.part);
    let Some(Part::Summary(summary)) = parts.next() else { return Err(Unreadable) };
    let mut audit = Audit {
        findings: Vec::new(),
        unchecked: Vec::new(),
        nodes: summary.nodes,
        gpus: summary.gpus,
        day: parse(&summary.day)?,
        facts_date: parse(&summary.facts_date)?,
        bulletins_date: summary.bulletins_date.as_deref().map(parse).transpose()?,
    };
    for part in parts {
        match part {
            Part::Summary(_) => return Err(Unreadable),
            Part::Finding(finding) => audit.findings.push(finding.try_into()?),
            Part::Cards(more) => {
                audit.findings.last_mut().ok_or(Unreadable)?.gpus.extend(more.cards.into_iter().map(CardKey::from));
            }
            Part::Unchecked(entry) => audit.unchecked.push(Unchecked {
                rules: from_wire(entry.rules),
                subject: entry.subject,
                nodes: from_wire(entry.nodes),
                reason: entry.reason,
            }),
        }
    }
    Ok((audit, summary.notes.ok_or(Unreadable)?))
}

fn to_wire(names: &[Text]) -> Vec<String> {
    names.iter().map(Text::to_string).collect()
}

fn from_wire(names: Vec<String>) -> Vec<Text> {
    names.into_iter().map(Text::from).collect()
}

fn parse<T: std::str::FromStr>(text: &str) -> Result<T, Unreadable> {
    text.parse().map_err(|_| Unreadable)
}

/// Without its cards.
impl From<&Finding> for v1::Finding {
    fn from(finding: &Finding) -> Self {
        let waived = |terms: &Waived| v1::Waived {
            reason: terms.reason.clone(),
            expires: terms.expires.to_string(),
            silence: terms.silence.as_ref().map(|it| v1::Silenced {
                id: it.id,
                author: it.author.to_string(),
                until: it.until.as_microsecond(),
            }),
        };
        Self {
            rule: finding.rule.to_string(),
            severity: finding.severity.to_string(),
            nodes: to_wire(&finding.nodes),
            message: finding.message.clone(),
            evidence: finding.evidence.clone(),
            advice: finding.advice.clone(),
            waived: finding.waived.as_ref().map(waived),
            since: finding.since.map(jiff::Timestamp::as_microsecond),
        }
    }
}

impl TryFrom<v1::Finding> for Finding {
    type Error = Unreadable;

    fn try_from(finding: v1::Finding) -> Result<Self, Unreadable> {
        let silenced = |it: v1::Silenced| {
            Some(Silenced { id: it.id, author: it.author.into(), until: crate::time_from_wire(Some(it.until))? })
        };
        let waived = |terms: v1::Waived| {
            Ok(Waived {
                expires: parse(&terms.expires)?,
                reason: terms.reason,
                silence: terms.silence.and_then(silenced),
            })
        };
        Ok(Self {
            rule: finding.rule.into(),
            severity: parse(&finding.severity)?,
            hostlist: hostlist::fold(&finding.nodes),
            nodes: from_wire(finding.nodes),
            gpus: Vec::new(),
            message: finding.message,
            evidence: finding.evidence,
            advice: finding.advice,
            waived: finding.waived.map(waived).transpose()?,
            since: crate::time_from_wire(finding.since),
        })
    }
}

impl From<&CardKey> for v1::CardKey {
    fn from(card: &CardKey) -> Self {
        Self {
            node: card.node.to_string(),
            index: card.index.map(Into::into),
            pci: card.pci.map(|pci| pci.to_string()),
            uuid: card.uuid.map(|uuid| uuid.to_string()),
            serial: card.serial.as_deref().map(Into::into),
        }
    }
}

impl From<v1::CardKey> for CardKey {
    fn from(card: v1::CardKey) -> Self {
        Self {
            node: card.node.into(),
            index: card.index.and_then(|index| index.try_into().ok()),
            pci: card.pci.and_then(|pci| pci.parse().ok()),
            uuid: card.uuid.and_then(|uuid| uuid.parse().ok()),
            serial: card.serial.map(Into::into),
        }
    }
}
