//! A notification's JSON: `text` for people in a chat, and `events` for programs.

use gpucensus_model::{Severity, Text, counted, hostlist, printable};
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::news::{Event, Kind};
use crate::registers::Message;

const MAX_EVENTS: usize = 1000;
/// Slack cuts a text at 4,000 characters.
const MAX_TEXT_CHARACTERS: usize = 3500;
const LONGEST_LINE: usize = 600;
/// Up to this many events of one rule get a line each.
const EVENTS_IN_FULL: usize = 3;

/// The collector that a message comes from.
#[derive(Clone)]
pub struct Sender {
    /// Where a browser finds its pages.
    pub url: String,
    pub is_simulated: bool,
}

impl Sender {
    /// `events` are in order of kind, severity and rule.
    pub fn message(&self, events: &[Event], now: Timestamp) -> Message {
        let listed: Vec<_> = events.iter().take(MAX_EVENTS).map(|event| self.event(event)).collect();
        let left_out = events.len() - listed.len();
        envelope(
            now,
            json!({"text": self.text(events), "simulated": self.is_simulated, "events": listed, "events_left_out": left_out}),
        )
    }

    fn event(&self, Event { kind, node, life, message, advice }: &Event) -> Json {
        let card = life.card.as_deref();
        let link = match card.and_then(|card| card.uuid) {
            Some(uuid) => format!("{}/card?id={uuid}", self.url),
            None => format!("{}/node?name={node}", self.url),
        };
        json!({
            "kind": kind,
            "rule": life.rule,
            "severity": life.severity,
            "node": node,
            "pci": card.and_then(|card| card.pci),
            "uuid": card.and_then(|card| card.uuid),
            "serial": card.and_then(|card| card.serial.as_ref()),
            "since": life.since,
            "message": message,
            "advice": advice,
            "link": link,
        })
    }

    fn text(&self, events: &[Event]) -> String {
        let counts = events.chunk_by(|a, b| a.kind == b.kind).map(|alike| match alike[0].kind {
            Kind::Opened => counted(alike.len(), "new finding"),
            Kind::SilenceEnded => format!("{} no longer silenced", counted(alike.len(), "finding")),
            Kind::Closed => format!("{} closed", counted(alike.len(), "finding")),
        });
        let mark = if self.is_simulated { " (simulated)" } else { "" };
        let mut text = format!("gpucensus{mark}: {}", counts.collect::<Vec<_>>().join(", "));

        let is_alike =
            |a: &Event, b: &Event| (a.kind, a.life.severity, &a.life.rule) == (b.kind, b.life.severity, &b.life.rule);
        for line in events.chunk_by(is_alike).flat_map(lines) {
            let line = inert(&format!("{line:.LONGEST_LINE$}"));
            if text.len() + line.len() > MAX_TEXT_CHARACTERS {
                text += "\nand more";
                break;
            }
            text += &format!("\n• {line}");
        }
        format!("{text}\n{}/audit", self.url)
    }
}

/// `events` are of one kind and one rule.
fn lines(events: &[Event]) -> Vec<String> {
    let Event { kind, life, advice, .. } = &events[0];
    let opening = match kind {
        Kind::Opened => format!("{} {}", life.severity, life.rule),
        Kind::SilenceEnded => format!("silence ended, still {} {}", life.severity, life.rule),
        Kind::Closed => "closed".into(),
    };
    if events.len() <= EVENTS_IN_FULL {
        let line = |Event { message, advice, life, .. }: &Event| {
            let card =
                life.card.as_deref().filter(|_| *kind != Kind::Closed).map(|card| format!(" ({})", card.description()));
            format!("{opening}: {message}{}. {advice}", card.unwrap_or_default()).trim_end().into()
        };
        return events.iter().map(line).collect();
    }
    let nodes: Vec<_> = events.iter().map(|event| event.node.clone()).collect();
    let advice = if events.iter().all(|event| event.advice == *advice) { advice } else { "" };
    let rule = if *kind == Kind::Closed { format!(" {}", life.rule) } else { String::new() };
    let nodes = hostlist::abridged(&nodes);
    vec![format!("{opening}{rule}: {} on {nodes}. {advice}", counted(events.len(), "finding")).trim_end().into()]
}

/// Swaps the marks with which a chat mentions somebody or makes a link for marks that look alike. Slack and Mattermost
/// share no way to escape them. `events` has the exact text.
fn inert(text: &str) -> String {
    let marks: Vec<char> = printable(text).chars().collect();
    let swap = |position: usize| {
        let (before, after) = (position.checked_sub(1).map(|it| marks[it]), marks.get(position + 1).copied());
        let is_scheme =
            before.is_some_and(|it| it.is_alphabetic() && !it.is_ascii_hexdigit()) && after.is_some_and(|it| it != ' ');
        match marks[position] {
            '<' => '‹',
            '>' => '›',
            '@' => '＠',
            '#' => '＃',
            '~' => '∼',
            '*' => '∗',
            '&' => '＆',
            '(' if before == Some(']') => '（',
            ':' if is_scheme || after == Some('/') || before == Some(']') && after != Some(' ') => '∶',
            '.' if after.is_some_and(char::is_alphabetic) => '․',
            other => other,
        }
    };
    (0..marks.len()).map(swap).collect()
}

fn envelope(now: Timestamp, mut body: Json) -> Message {
    let id = Text::from(format!("{:032x}", fastrand::u128(..)));
    (body["id"], body["time"]) = (json!(id), json!(now));
    Message { id, body: body.to_string().into() }
}

pub fn test(severity: Severity, now: Timestamp) -> Message {
    let text = format!("gpucensus: this is a test. Findings of the level {severity} or worse will be announced here.");
    envelope(now, json!({"text": text, "test": true, "events": [], "events_left_out": 0}))
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_can_mention_nobody_and_link_to_nothing() {
        let hostile = "<!channel> @here ~town [a](b) https://a.example www.a.example mailto:a &lt;\n#tag";
        assert_eq!(
            super::inert(hostile),
            "‹!channel› ＠here ∼town [a]（b) https∶//a․example www․a․example mailto∶a ＆lt;\\u000a＃tag"
        );
        let usual = "gpu[1-2]: GPU at 0000:3b:00.0 runs 580.65.06. Reset it.";
        assert_eq!(super::inert(usual), usual);
    }
}
