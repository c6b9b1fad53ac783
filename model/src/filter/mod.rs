//! The filter language: `cc >= 8.0 and memory >= 40GB and not model ~ "GeForce"`.
//!
//! A filter is parsed once into a typed tree, and judged in three-valued logic: an unknown value matches neither a
//! comparison nor its negation.

mod error;
mod lexer;
mod literal;
mod parser;
mod predicate;
#[cfg(test)]
mod tests;

use std::fmt;

pub use error::FilterError;
use jiff::{Timestamp, tz::TimeZone};
pub use predicate::Predicate;

use crate::{Field, Kind, Node, NodeStatus, Row, Value, fields};

pub const MAX_BYTES: usize = 100_000;
/// Parentheses and `not`s inside one another.
pub const MAX_DEPTH: usize = 64;
pub const MAX_COMPARISONS: usize = 1000;

/// The default is the empty filter, which matches everything.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    text: String,
    root: Expression,
}

#[derive(Debug, Clone)]
pub enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Test(Predicate),
}

impl Default for Expression {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Filter {
    /// `now` is what `3d ago` counts back from. A time without an offset is in UTC.
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, FilterError> {
        Self::parse_in(text, now, || TimeZone::UTC)
    }

    /// `zone` is called only if the filter holds a time, because finding the system's zone takes milliseconds.
    pub fn parse_in(text: &str, now: Timestamp, zone: impl Fn() -> TimeZone) -> Result<Self, FilterError> {
        parser::parse(text, now, &zone)
    }

    /// Matches every GPU, and makes those that are not ok count as capacity too.
    pub fn every_state() -> Self {
        Self::parse("state is not null", Timestamp::UNIX_EPOCH).expect("a valid filter")
    }

    /// It has no test, and so matches everything.
    pub fn is_empty(&self) -> bool {
        matches!(&self.root, Expression::All(terms) if terms.is_empty())
    }

    pub fn root(&self) -> &Expression {
        &self.root
    }

    /// `None` where the answer rests on an unknown value.
    pub fn judge(&self, row: Row<'_>) -> Option<bool> {
        self.root.judge(row)
    }

    /// A node is chosen if any of its GPUs is, or if it has none and matches by itself.
    pub fn chooses(&self, node: &Node) -> bool {
        self.is_empty() || node.rows_or_alone().any(|row| self.judge(row) == Some(true))
    }

    /// The comparisons because of which `row` does not match, each as it was written and with one of its tests.
    pub fn failures(&self, row: Row<'_>) -> Vec<(String, &Predicate)> {
        let mut failures = Vec::new();
        self.root.find_failures(row, true, &mut failures);
        failures
    }

    /// Each field that the filter reads, once, in the order written.
    pub fn fields(&self) -> Vec<&Field> {
        let mut fields = Vec::new();
        for field in self.predicates().into_iter().flat_map(|test| [Some(test.field()), test.other_field()]).flatten() {
            if !fields.contains(&field) {
                fields.push(field);
            }
        }
        fields
    }

    pub fn predicates(&self) -> Vec<&Predicate> {
        let (mut found, mut pending) = (Vec::new(), vec![&self.root]);
        while let Some(expression) = pending.pop() {
            match expression {
                Expression::All(parts) | Expression::Any(parts) => pending.extend(parts.iter().rev()),
                Expression::Not(inner) => pending.push(inner),
                Expression::Test(predicate) => found.push(predicate),
            }
        }
        found
    }

    /// Whether it names `state`. If not, only GPUs that are `ok` count as capacity.
    pub fn names_state(&self) -> bool {
        self.predicates().iter().any(|predicate| *predicate.field() == fields::STATE)
    }

    /// Whether it compares `node_status` with `retired`. If not, retired nodes stay out of answers.
    pub fn asks_for_retired(&self) -> bool {
        let retired = Value::from(NodeStatus::Retired.name());
        let mut predicates = self.predicates().into_iter();
        predicates.any(|test| *test.field() == fields::NODE_STATUS && test.judge(&retired) == Some(true))
    }

    /// The same question with `80GB` for each `80GiB`, if it has any: what the asker may have meant.
    pub fn with_box_sizes(&self) -> Option<Expression> {
        let differs = self.predicates().iter().any(|predicate| predicate.with_box_size().is_some());
        differs.then(|| self.root.with_box_sizes())
    }
}

impl Expression {
    pub fn judge(&self, row: Row<'_>) -> Option<bool> {
        let (parts, decisive) = match self {
            Self::Test(predicate) => return predicate.judge_row(row),
            Self::Not(inner) => return inner.judge(row).map(|holds| !holds),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
        };
        let mut verdict = Some(!decisive);
        for part in parts {
            match part.judge(row) {
                Some(holds) if holds == decisive => return Some(decisive),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    fn find_failures<'a>(&'a self, row: Row<'_>, wanted: bool, failures: &mut Vec<(String, &'a Predicate)>) {
        if self.judge(row) != Some(!wanted) {
            return;
        }
        match self {
            Self::Test(test) => {
                let (text, is_negative) = test.written();
                failures.push((if wanted == is_negative { format!("not {text}") } else { text.into() }, test));
            }
            Self::Not(inner) => inner.find_failures(row, !wanted, failures),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().for_each(|part| part.find_failures(row, wanted, failures))
            }
        }
    }

    /// Call on the expression of one comparison, such as `cc != 8.0`.
    fn set_written(&mut self, text: &std::sync::Arc<str>, is_negative: bool) {
        match self {
            Self::Test(test) => test.set_written(text, is_negative),
            Self::Not(inner) => inner.set_written(text, !is_negative),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter_mut().for_each(|part| part.set_written(text, is_negative))
            }
        }
    }

    fn with_box_sizes(&self) -> Self {
        match self {
            Self::All(parts) => Self::All(parts.iter().map(Self::with_box_sizes).collect()),
            Self::Any(parts) => Self::Any(parts.iter().map(Self::with_box_sizes).collect()),
            Self::Not(inner) => Self::Not(inner.with_box_sizes().into()),
            Self::Test(predicate) => Self::Test(predicate.with_box_size().unwrap_or_else(|| predicate.clone())),
        }
    }
}

/// The text as it was written, with each time in RFC 3339, so that it means the same to any later reader.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The text of a filter for the rows in which `field` has `value`; of a list, for those that hold all its items.
pub fn condition(field: &Field, value: &Value<'_>) -> String {
    match value {
        Value::Null => format!("{field} is null"),
        Value::List(items) if items.is_empty() => format!("not {field}"),
        Value::List(items) => items.iter().map(|item| condition(field, item)).collect::<Vec<_>>().join(" and "),
        _ if field.kind() == Kind::Size => format!("{field} = {value}B"),
        _ => format!("{field} = {}", lexer::quote(&value.to_string())),
    }
}
