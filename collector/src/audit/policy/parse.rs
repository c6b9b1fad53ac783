//! Reads a policy file. Every mistake is shown at its line.

use std::{fmt::Display, ops::Range};

use gpucensus_model::{
    Field, Labelled, Severity, Text, Waived,
    bulletins::{Bulletin, Fix, Product, Score},
    filter::{Filter, Predicate},
    hostlist, limits, natural, printable,
};
use jiff::{Timestamp, civil::Date};
use serde::Deserialize;
use toml::Spanned;

use super::{ExpectedCount, Policy, Rule, Waiver};
use crate::audit::rule_names;

pub const MAX_BYTES: usize = 1 << 20;
/// Rules and expected counts together.
const MAX_RULES: usize = 200;
const MAX_WAIVERS: usize = 2000;
/// Over all of the file's filters, each of which is judged for every GPU.
const MAX_COMPARISONS: usize = 2000;
/// Over all of its host lists.
const MAX_NAMES: usize = 1_000_000;
const MAX_BULLETINS: usize = 200;
/// Cards of one waiver, and fixed versions of one bulletin.
const MAX_ITEMS: usize = 64;
const MAX_PEERS_BY: usize = 8;
/// Characters of the wrong line that an error shows.
const LINE_SHOWN: usize = 120;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}\n{line:>5} | {text}")]
pub struct PolicyError {
    pub line: usize,
    pub message: String,
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    peers_by: Option<Spanned<Texts>>,
    nodes: Option<Spanned<Texts>>,
    #[serde(default, alias = "rules")]
    rule: Vec<Spanned<RuleEntry>>,
    #[serde(default)]
    expect: Vec<Spanned<ExpectEntry>>,
    #[serde(default, alias = "waivers")]
    waiver: Vec<Spanned<WaiverEntry>>,
    #[serde(default, alias = "bulletins")]
    bulletin: Vec<Spanned<BulletinEntry>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text in quotes, or a list of such")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    name: Option<Spanned<String>>,
    r#where: Option<Spanned<String>>,
    require: Spanned<String>,
    severity: Option<Spanned<String>>,
    message: Option<Spanned<String>>,
    advice: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExpectEntry {
    r#where: Option<Spanned<String>>,
    gpus: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaiverEntry {
    rule: Spanned<String>,
    nodes: Option<Spanned<Texts>>,
    cards: Option<Spanned<Texts>>,
    reason: Spanned<String>,
    expires: Spanned<toml::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BulletinEntry {
    id: Spanned<toml::Value>,
    date: Spanned<toml::Value>,
    product: Spanned<String>,
    score: Spanned<f64>,
    fixed: Spanned<Texts>,
}

impl Texts {
    fn items(&self) -> Vec<String> {
        self.joined().split([',', ' ']).filter(|item| !item.is_empty()).map(String::from).collect()
    }

    fn joined(&self) -> String {
        match self {
            Self::One(text) => text.clone(),
            Self::Many(texts) => texts.join(","),
        }
    }
}

impl Policy {
    /// `now` is what a filter's `3d ago` counts back from.
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, PolicyError> {
        let line_ends = text.match_indices('\n').map(|(position, _)| position).take_while(|&end| end <= MAX_BYTES);
        Reader { text, now, line_ends: line_ends.collect(), names: 0, comparisons: 0 }.policy()
    }
}

/// Reads the fields that split peers, separated by commas.
pub fn parse_peers_by(names: &str) -> Result<Vec<Field>, String> {
    let field = |name: &str| match name.parse::<Field>() {
        Ok(field) if field.scope().is_of_gpu() => {
            Err(format!("{field} is a GPU's field: split peers by a node's, such as label.cluster"))
        }
        Ok(field) => Ok(field),
        Err(unknown) if unknown.nearest.is_none() => {
            Err(format!("{unknown}; a label is written label.{}", unknown.name))
        }
        Err(unknown) => Err(unknown.to_string()),
    };
    let names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
    if names.clone().count() > MAX_PEERS_BY {
        return Err(format!("peers can be split by at most {MAX_PEERS_BY} fields"));
    }
    names.map(field).collect()
}

type Read<T> = Result<T, PolicyError>;

struct Reader<'t> {
    text: &'t str,
    now: Timestamp,
    line_ends: Vec<usize>,
    names: usize,
    comparisons: usize,
}

impl Reader<'_> {
    fn policy(&mut self) -> Read<Policy> {
        if self.text.len() > MAX_BYTES {
            return Err(self.error(0..0, format!("a policy may hold at most {MAX_BYTES} bytes: use host ranges")));
        }
        let file: File =
            toml::from_str(self.text).map_err(|error| self.error(error.span().unwrap_or(0..0), error.message()))?;
        let mut spans = file.rule.iter().map(Spanned::span).chain(file.expect.iter().map(Spanned::span));
        if let Some(span) = spans.nth(MAX_RULES) {
            return Err(self.error(span, format!("a policy may hold at most {MAX_RULES} rules and expected counts")));
        }
        if let Some(waiver) = file.waiver.get(MAX_WAIVERS) {
            return Err(self.error(waiver.span(), format!("a policy may hold at most {MAX_WAIVERS} waivers")));
        }

        if let Some(bulletin) = file.bulletin.get(MAX_BULLETINS) {
            return Err(self.error(bulletin.span(), format!("a policy may hold at most {MAX_BULLETINS} bulletins")));
        }
        let bulletins = file.bulletin.iter().map(|entry| self.bulletin(entry.get_ref())).collect::<Read<_>>()?;
        let mut policy = Policy { bulletins, ..Policy::default() };
        if let Some(names) = &file.peers_by {
            policy.peers_by = parse_peers_by(&names.get_ref().joined()).map_err(|why| self.error(names.span(), why))?;
        }
        policy.nodes = file.nodes.map(|list| self.hosts(&list)).transpose()?;
        // A rule may share its name with a built-in one, since any release may add more of those.
        let mut known = Vec::new();
        for (position, entry) in file.rule.iter().enumerate() {
            let rule = self.rule(position + 1, entry, &known)?;
            known.push(rule.name.clone());
            policy.rules.push(rule);
        }
        known.extend(rule_names());
        for entry in &file.expect {
            let scope = self.scope(&entry.get_ref().r#where)?;
            policy.counts.push(ExpectedCount {
                line: self.line(entry.span()),
                scope,
                gpus: entry.get_ref().gpus.into(),
            });
        }
        policy.waivers = file.waiver.iter().map(|entry| self.waiver(entry, &known)).collect::<Read<_>>()?;
        Ok(policy)
    }

    fn rule(&mut self, number: usize, spanned: &Spanned<RuleEntry>, taken: &[Text]) -> Read<Rule> {
        let entry = spanned.get_ref();
        let (name, span) = match &entry.name {
            Some(name) => (Text::new(name.get_ref()), name.span()),
            None => (format!("rule_{number}").into(), spanned.span()),
        };
        limits::check_word("rule name", &name, "_-.").map_err(|why| self.error(span.clone(), why))?;
        if taken.contains(&name) {
            return Err(self.error(span, format!("there is a rule {name} already: choose another name")));
        }
        let severity = entry.severity.as_ref().map(|text| {
            text.get_ref().trim().parse().map_err(|_| self.error(text.span(), "severity is error, warning or info"))
        });
        if entry.require.get_ref().trim().is_empty() {
            return Err(self.error(entry.require.span(), "require is empty: say what must hold, such as \"ecc\""));
        }
        Ok(Rule {
            line: self.line(spanned.span()),
            name,
            severity: severity.transpose()?.unwrap_or(Severity::Warning),
            scope: self.scope(&entry.r#where)?,
            require: self.filter(&entry.require)?.into(),
            message: entry.message.as_ref().map(|text| self.words("message", text)).transpose()?,
            advice: entry.advice.as_ref().map(|text| self.words("advice", text)).transpose()?,
        })
    }

    fn waiver(&mut self, spanned: &Spanned<WaiverEntry>, known: &[Text]) -> Read<Waiver> {
        let entry = spanned.get_ref();
        let typed = entry.rule.get_ref().trim();
        let Some(rule) = known.iter().find(|name| name.eq_ignore_ascii_case(typed)) else {
            let message = format!("there is no rule {typed:.80}: use the name that `gpucensus audit` prints");
            return Err(self.error(entry.rule.span(), message));
        };
        let terms = Waived {
            reason: self.words("reason", &entry.reason)?,
            expires: self.date("expires", &entry.expires)?,
            silence: None,
        };
        let cards = entry.cards.as_ref().map(|list| self.items("cards", list)).transpose()?.unwrap_or_default();

        let nodes = entry.nodes.as_ref().map(|list| self.hosts(list)).transpose()?;
        Ok(Waiver {
            line: self.line(spanned.span()),
            rule: rule.clone(),
            nodes: nodes.map(FromIterator::from_iter),
            cards: cards.iter().map(|name| Labelled::card(name)).collect(),
            terms,
        })
    }

    fn bulletin(&self, entry: &BulletinEntry) -> Read<Bulletin> {
        let id = entry.id.get_ref().as_str().map_or_else(|| entry.id.get_ref().to_string(), String::from);
        limits::check_word("bulletin id", &id, "_-.").map_err(|why| self.error(entry.id.span(), why))?;
        let product = match entry.product.get_ref().trim().to_ascii_lowercase().replace([' ', '-'], "_").as_str() {
            "driver" => Product::Driver,
            "container_toolkit" => Product::ContainerToolkit,
            _ => return Err(self.error(entry.product.span(), "product is driver or container_toolkit")),
        };
        let score = Score::new(*entry.score.get_ref());
        let score =
            score.ok_or_else(|| self.error(entry.score.span(), "score is the worst CVSS score, from 0 to 10"))?;
        let fix = |version: &String| {
            Ok(Fix { version: version.parse().map_err(|why| self.error(entry.fixed.span(), why))?, score })
        };
        let fixes = self.items("fixed", &entry.fixed)?.iter().map(fix).collect::<Read<_>>()?;
        Ok(Bulletin { id: id.into(), date: self.date("date", &entry.date)?, product, fixes })
    }

    fn items(&self, key: &str, list: &Spanned<Texts>) -> Read<Vec<String>> {
        let items = list.get_ref().items();
        if !(1..=MAX_ITEMS).contains(&items.len()) {
            return Err(self.error(list.span(), format!("{key} takes from 1 to {MAX_ITEMS} items")));
        }
        Ok(items)
    }

    fn scope(&mut self, text: &Option<Spanned<String>>) -> Read<Filter> {
        text.as_ref().map_or_else(|| Ok(Filter::default()), |text| self.filter(text))
    }

    fn filter(&mut self, text: &Spanned<String>) -> Read<Filter> {
        let filter = Filter::parse(text.get_ref(), self.now).map_err(|mistake| {
            // Exact for a string without escapes, which matters where it has several lines.
            let within = self.text[text.span()].find(text.get_ref()).map_or(0, |start| start + mistake.span.start);
            self.error(text.span().start + within..text.span().end, mistake.message)
        })?;
        let predicates = filter.predicates();
        self.comparisons += predicates.len();
        if self.comparisons > MAX_COMPARISONS {
            return Err(self.error(text.span(), format!("a policy may hold at most {MAX_COMPARISONS} comparisons")));
        }
        self.count_names(
            predicates.into_iter().filter_map(Predicate::wanted).map(|values| values.len()).sum(),
            text.span(),
        )?;
        Ok(filter)
    }

    /// In natural order, without repeats.
    fn hosts(&mut self, list: &Spanned<Texts>) -> Read<Vec<Text>> {
        let mut names = hostlist::expand(&list.get_ref().joined()).map_err(|why| self.error(list.span(), why))?;
        if names.is_empty() {
            return Err(self.error(list.span(), "nodes is empty: name some, such as \"gpu[001-064]\", or leave it out"));
        }
        self.count_names(names.len(), list.span())?;
        names.iter().try_for_each(|name| limits::check_node_name(name)).map_err(|why| self.error(list.span(), why))?;
        names.sort_by(|a, b| natural::compare(a, b));
        names.dedup();
        Ok(names)
    }

    fn count_names(&mut self, more: usize, span: Range<usize>) -> Read<()> {
        self.names += more;
        if self.names > MAX_NAMES {
            return Err(self.error(span, format!("a policy may name at most {MAX_NAMES} nodes in all: use labels")));
        }
        Ok(())
    }

    fn words(&self, key: &str, text: &Spanned<String>) -> Read<String> {
        let words = text.get_ref().trim();
        limits::check_text(key, words, limits::MAX_MESSAGE).map_err(|why| self.error(text.span(), why))?;
        if words.is_empty() {
            return Err(self.error(text.span(), format!("{key} is empty: write it for whoever reads the audit")));
        }
        Ok(words.into())
    }

    fn date(&self, key: &str, value: &Spanned<toml::Value>) -> Read<Date> {
        let text = match value.get_ref() {
            toml::Value::Datetime(date) => date.date.map(|date| date.to_string()),
            toml::Value::String(text) => Some(text.trim().replace('/', "-")),
            _ => None,
        };
        let date = text.and_then(|text| text.parse().ok());
        date.ok_or_else(|| self.error(value.span(), format!("{key} is a date with the year first, such as 2027-03-31")))
    }

    fn line(&self, span: Range<usize>) -> usize {
        self.line_ends.partition_point(|&end| end < span.start) + 1
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> PolicyError {
        let line = self.line(span);
        let text: String = self.text.lines().nth(line - 1).unwrap_or_default().chars().take(LINE_SHOWN).collect();
        let message = format!("{:.1$}", message.to_string().trim_end(), limits::MAX_MESSAGE);
        PolicyError { line, message, text: printable(&text.replace('\t', " ")).into_owned() }
    }
}
