//! One test of one field. Most see a value and not a row, so that a fleet can be judged once per distinct value.

use std::{cmp::Ordering, collections::HashSet, sync::Arc};

use compact_str::ToCompactString;

use super::literal::{self, Literal};
use crate::{Field, Row, Text, Value, fields, memory::GIB};

/// Bytes of a comparison that are kept for messages.
pub const MAX_WRITTEN: usize = 200;

#[derive(Debug, Clone)]
pub struct Predicate {
    field: Field,
    test: Test,
    ignores_case: bool,
    /// The comparison that it is part of, as it was written.
    written: Arc<str>,
    /// That comparison holds where this test does not, as with `!=`.
    is_negative: bool,
}

#[derive(Debug, Clone)]
pub enum Test {
    IsNull,
    /// A bare field: true, or a list with items.
    IsSet,
    Among(HashSet<Value<'static>, foldhash::fast::RandomState>),
    /// Holds if the value stands to the literal in one of these ways.
    Compare(&'static [Ordering], Literal),
    /// As `Compare`, with another field of the same row in place of a literal.
    Against(&'static [Ordering], Field),
    /// In lower case.
    Contains(String),
}

impl Predicate {
    pub(super) fn new(field: Field, test: Test) -> Self {
        // A MIG slice's size on the box is in its profile's name, and its bytes do not tell it: 1g.18gb has 16 GiB.
        let field = match test {
            Test::Compare(_, Literal::BoxSize(_)) if field == fields::MIG_MEMORY => fields::MIG_MEMORY_NOMINAL,
            _ => field,
        };
        Self { ignores_case: literal::ignores_case(&field), field, test, written: Arc::default(), is_negative: false }
    }

    pub(super) fn written(&self) -> (&str, bool) {
        (&self.written, self.is_negative)
    }

    pub(super) fn set_written(&mut self, text: &Arc<str>, is_negative: bool) {
        (self.written, self.is_negative) = (Arc::clone(text), is_negative);
    }

    pub fn field(&self) -> &Field {
        &self.field
    }

    /// The field on the right, if it compares two.
    pub fn other_field(&self) -> Option<&Field> {
        if let Test::Against(_, other) = &self.test { Some(other) } else { None }
    }

    /// `None` if a value that it reads is unknown.
    pub fn judge_row(&self, row: Row<'_>) -> Option<bool> {
        let value = self.field.value(row);
        let Test::Against(accepted, other) = &self.test else { return self.judge(&value) };
        let other = other.value(row);
        if value.is_null() || other.is_null() {
            return None;
        }
        let stands = |item: &Value<'_>| other.items().iter().any(|other| accepted.contains(&item.cmp(other)));
        Some(value.items().iter().any(stands))
    }

    /// For a test of one field alone. `None` if `value` is unknown. A list passes if any of its items does.
    pub fn judge(&self, value: &Value<'_>) -> Option<bool> {
        match (value, &self.test) {
            (_, Test::IsNull) => Some(value.is_null()),
            (Value::Null, _) | (_, Test::Against(..)) => None,
            (Value::List(items), Test::IsSet) => Some(!items.is_empty()),
            (_, Test::IsSet) => Some(*value == Value::Bool(true)),
            (Value::List(items), _) => Some(items.iter().any(|item| self.judge(item) == Some(true))),
            (Value::Text(text), _) if self.ignores_case && text.bytes().any(|byte| byte.is_ascii_uppercase()) => {
                self.judge(&Text::new(text).to_ascii_lowercase().as_str().into())
            }
            (Value::Text(text), Test::Contains(part)) => Some(contains(text, part)),
            (_, Test::Contains(part)) => Some(contains(&value.to_compact_string(), part)),
            (_, Test::Among(values)) => Some(values.contains(value)),
            // A VBIOS version is hexadecimal of fixed width, in which 9F is above 74.
            (Value::Text(text), Test::Compare(accepted, Literal::Plain(Value::Text(literal))))
                if self.field == fields::VBIOS =>
            {
                Some(accepted.contains(&text.cmp(literal)))
            }
            (_, Test::Compare(accepted, literal)) => literal.order_of(value).map(|order| accepted.contains(&order)),
        }
    }

    /// Whether its text has a character that means something in a shell pattern or a regular expression, but not here.
    pub fn looks_like_a_pattern(&self) -> bool {
        let is_pattern = |text: &str| text.contains(['*', '|']);
        match &self.test {
            Test::Contains(text) => is_pattern(text),
            Test::Among(values) => values.iter().any(|value| matches!(value, Value::Text(text) if is_pattern(text))),
            _ => false,
        }
    }

    /// The values of an `=` or an `in`, where the field's value must be one of them.
    pub fn wanted(&self) -> Option<impl ExactSizeIterator<Item = &Value<'static>>> {
        match &self.test {
            Test::Among(values) => Some(values.iter()),
            _ => None,
        }
    }

    /// Takes over the values of `other`, if both are an `=` or an `in` on the same field.
    pub(super) fn absorb(&mut self, other: &mut Self) -> bool {
        match (&mut self.test, &mut other.test) {
            (Test::Among(ours), Test::Among(theirs)) if self.field == other.field => ours.extend(theirs.drain()),
            _ => return false,
        }
        if self.written.len() < MAX_WRITTEN {
            self.written = format!("{} or {}", self.written, other.written).into();
        }
        true
    }

    /// With GB in place of a whole number of GiB.
    pub(super) fn with_box_size(&self) -> Option<Self> {
        let Test::Compare(accepted, Literal::Bytes(bytes)) = self.test else { return None };
        let gib = bytes / GIB as f64;
        (gib.fract() == 0.0).then(|| Self::new(self.field.clone(), Test::Compare(accepted, Literal::BoxSize(gib))))
    }
}

fn contains(text: &str, lower_part: &str) -> bool {
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return text.contains(lower_part);
    }
    text.to_lowercase().contains(lower_part)
}
