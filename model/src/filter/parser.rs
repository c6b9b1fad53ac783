//! The grammar. `not` binds tighter than `and`, and `and` tighter than `or`.

use std::{cmp::Ordering, fmt::Display, ops::Range};

use jiff::{Timestamp, tz::TimeZone};

use super::{
    Expression, Filter, FilterError, MAX_BYTES, MAX_COMPARISONS, MAX_DEPTH,
    lexer::{self, Class, Token},
    literal::{self, Literal},
    predicate::{MAX_WRITTEN, Predicate, Test},
};
use crate::{Field, Kind, Value, catalogue::Scope, hostlist};

const AND: &[&str] = &["and", "&&", "&"];
const OR: &[&str] = &["or", "||", "|"];
const NOT: &[&str] = &["not", "!"];
const ORDERS: [(&str, &[Ordering]); 4] = [
    ("<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
];

type Parsed<T> = Result<T, FilterError>;

struct Parser<'a> {
    text: &'a str,
    /// The next one is last.
    tokens: Vec<Token<'a>>,
    now: Timestamp,
    zone: &'a dyn Fn() -> TimeZone,
    comparisons: usize,
    hosts: usize,
    /// Where the text holds a time, and which.
    times: Vec<(Range<usize>, Timestamp)>,
}

pub fn parse(text: &str, now: Timestamp, zone: &dyn Fn() -> TimeZone) -> Parsed<Filter> {
    if text.len() > MAX_BYTES {
        let message = format!("the filter is longer than {MAX_BYTES} bytes: use a host range or a label");
        return Err(FilterError::new(text, text.floor_char_boundary(MAX_BYTES)..text.len(), message));
    }
    let mut tokens = lexer::tokens(text)?;
    tokens.reverse();
    let mut parser = Parser { text, tokens, now, zone, comparisons: 0, hosts: 0, times: Vec::new() };
    if parser.next().class == Class::End {
        return Ok(Filter::default());
    }
    let root = parser.any(0)?;
    if parser.next().class != Class::End {
        return Err(parser.unexpected("expected `and` or `or` here; a value of several words needs quotes"));
    }
    let mut text = text.to_owned();
    for (span, time) in parser.times.into_iter().rev() {
        text.replace_range(span, &format!("\"{time}\""));
    }
    Ok(Filter { text, root })
}

impl<'a> Parser<'a> {
    fn next(&self) -> &Token<'a> {
        self.tokens.last().expect("the end is never taken")
    }

    fn take_if(&mut self, wanted: impl FnOnce(&Token<'a>) -> bool) -> Option<Token<'a>> {
        self.tokens.pop_if(|token| token.class != Class::End && wanted(token))
    }

    fn skip(&mut self, spellings: &[&str]) -> bool {
        self.take_if(|token| token.is(spellings)).is_some()
    }

    fn error(&self, at: &Token<'_>, message: impl Display) -> FilterError {
        FilterError::new(self.text, at.span.clone(), message)
    }

    fn unexpected(&self, message: impl Display) -> FilterError {
        self.error(self.next(), message)
    }

    fn any(&mut self, depth: usize) -> Parsed<Expression> {
        let all = |parser: &mut Self| parser.separated(AND, |parser| parser.term(depth));
        let mut any = self.separated(OR, |parser| Ok(joined(all(parser)?, Expression::All)))?;
        // Scripts write `serial = a or serial = b or ...`, which one pass over the fleet can answer.
        any.dedup_by(|next, kept| match (next, kept) {
            (Expression::Test(next), Expression::Test(kept)) => kept.absorb(next),
            _ => false,
        });
        Ok(joined(any, Expression::Any))
    }

    fn separated<T>(&mut self, by: &[&str], item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.skip(by) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > MAX_DEPTH {
            return Err(self.unexpected(format!("the filter is nested more than {MAX_DEPTH} deep: flatten it")));
        }
        if self.skip(NOT) {
            return Ok(negated(true, self.term(depth + 1)?));
        }
        if self.skip(&["("]) {
            let inner = self.any(depth + 1)?;
            return if self.skip(&[")"]) {
                Ok(inner)
            } else {
                Err(self.unexpected("expected `)`, `and` or `or` here"))
            };
        }
        let Some(name) = self.take_if(|token| token.class == Class::Word && !token.is(AND) && !token.is(OR)) else {
            return Err(self.unexpected("expected a field here, as in `cc >= 8.0`; `gpucensus fields` lists them"));
        };
        let field = name.text.parse().map_err(|unknown| self.error(&name, unknown))?;
        let mut comparison = self.comparison(&field, &name)?;
        let written = self.text[name.span.start..self.next().span.start].trim_end();
        comparison.set_written(&written[..written.floor_char_boundary(MAX_WRITTEN)].into(), false);
        Ok(comparison)
    }

    fn comparison(&mut self, field: &Field, name: &Token<'_>) -> Parsed<Expression> {
        let sign = self.next().clone();
        if self.skip(&["is"]) {
            let negative = self.skip(NOT);
            if !self.skip(&["null"]) {
                return Err(self.unexpected("expected `null` or `not null` here; to compare with a value, use ="));
            }
            return Ok(negated(negative, self.test(field, Test::IsNull)?));
        }
        if self.skip(&["=", "==", "!=", "<>"]) {
            let test = if self.skip(&["null"]) {
                self.test(field, Test::IsNull)?
            } else if let Some(other) = self.other_field(field)? {
                self.test(field, Test::Against(&[Ordering::Equal], other))?
            } else {
                self.one_of(field, false)?
            };
            return Ok(negated(sign.is(&["!=", "<>"]), test));
        }
        if self.skip(&["~", "!~"]) {
            literal::check_searchable(field).map_err(|why| self.error(&sign, why))?;
            let part = self.value(Kind::Text)?.text.to_lowercase();
            return Ok(negated(sign.is(&["!~"]), self.test(field, Test::Contains(part))?));
        }
        if let Some(&(_, accepted)) = ORDERS.iter().find(|(spelling, _)| self.skip(&[spelling])) {
            literal::check_ordered(field).map_err(|why| self.error(&sign, why))?;
            if let Some(other) = self.other_field(field)? {
                return self.test(field, Test::Against(accepted, other));
            }
            let value = self.value(field.kind())?;
            let literal = self.literal(field, &value)?;
            return self.test(field, Test::Compare(accepted, literal));
        }
        let negative = self.skip(NOT);
        if self.skip(&["in"]) {
            return Ok(negated(negative, self.one_of(field, true)?));
        }
        let ends = sign.class == Class::End || sign.is(AND) || sign.is(OR) || sign.is(&[")"]);
        if !ends {
            return Err(self.error(&sign, "expected one of = != < <= > >= ~ `in` or `is null` here"));
        }
        if field.kind() != Kind::Bool && !field.is_list() {
            // An unquoted > or < never arrives: the shell takes it for a redirection.
            let message = format!("{field} needs a comparison, such as `{field} = ...`; in a shell, quote the filter");
            return Err(self.error(name, message));
        }
        self.test(field, Test::IsSet)
    }

    /// The field that `field` is compared with, if the next word names one. After a text field a word is always a value.
    fn other_field(&mut self, field: &Field) -> Parsed<Option<Field>> {
        let is_word = field.kind() != Kind::Text && self.next().class == Class::Word;
        let Some(other) = is_word.then(|| Field::find(&self.next().text)).flatten() else { return Ok(None) };
        if other.kind() != field.kind() {
            let kinds = format!("{field} is of type {}, and {other} of type {}", field.kind(), other.kind());
            return Err(self.unexpected(format!("{kinds}: compare fields of one type")));
        }
        self.tokens.pop();
        Ok(Some(other))
    }

    /// The values after `in`, or the one after `=`.
    fn one_of(&mut self, field: &Field, is_list: bool) -> Parsed<Expression> {
        let open = self.take_if(|token| is_list && token.is(&["(", "["]));
        let values = self.separated(if is_list { &[","] } else { &[] }, |parser| parser.value(field.kind()))?;
        if let Some(close) = open.map(|open| if open.is(&["("]) { ")" } else { "]" })
            && !self.skip(&[close])
        {
            return Err(
                self.unexpected(format!("expected `,` or `{close}` here; a value of several words needs quotes"))
            );
        }
        let (mut plain, mut tests) = (Vec::new(), Vec::new());
        for value in &values {
            if field.scope() == Scope::Name {
                plain.extend(self.hosts(value)?);
            } else if field.kind() == Kind::Time && !value.text.contains(':') {
                return Err(self.error(value, "= means one exact second: give the time of day, or use < and >"));
            } else {
                match self.literal(field, value)? {
                    Literal::Plain(value) => plain.push(value),
                    literal => tests.push(self.test(field, Test::Compare(&[Ordering::Equal], literal))?),
                }
            }
        }
        if tests.is_empty() || !plain.is_empty() {
            tests.push(self.test(field, Test::Among(plain.into_iter().collect()))?);
        }
        Ok(joined(tests, Expression::Any))
    }

    fn hosts(&mut self, list: &Token<'_>) -> Parsed<impl Iterator<Item = Value<'static>> + use<>> {
        let names = hostlist::expand(&list.text).map_err(|why| self.error(list, why))?;
        self.hosts += names.len();
        if self.hosts > hostlist::MAX_HOSTS {
            let message = format!("the filter names more than {} nodes: use a label", hostlist::MAX_HOSTS);
            return Err(self.error(list, message));
        }
        Ok(names.into_iter().map(|name| name.into_string().into()))
    }

    /// Numbers and times may go on over several words (`40 GB`, `3 days ago`); text that does needs quotes.
    fn value(&mut self, kind: Kind) -> Parsed<Token<'a>> {
        let is_word = |token: &Token<'_>| token.class == Class::Word && !token.is(AND) && !token.is(OR);
        if self.next().is(&["null"]) {
            return Err(self.unexpected("an unknown value is found with `is null`; for the word itself, use quotes"));
        }
        let first = self.take_if(|token| is_word(token) || token.class == Class::Quoted);
        let mut value = first.ok_or_else(|| self.unexpected("expected a value here"))?;
        let goes_on = |token: &Token<'_>| match kind {
            Kind::Time => true,
            Kind::Size | Kind::NominalSize | Kind::Integer => Field::find(&token.text).is_none() && !token.is(NOT),
            _ => false,
        };
        while let Some(more) = self.take_if(|token| value.class == Class::Word && is_word(token) && goes_on(token)) {
            value.span.end = more.span.end;
            value.text = self.text[value.span.clone()].into();
        }
        Ok(value)
    }

    fn literal(&mut self, field: &Field, value: &Token<'_>) -> Parsed<Literal> {
        let literal = Literal::parse(field, &value.text, self.now, self.zone).map_err(|why| self.error(value, why))?;
        if let Literal::Plain(Value::Time(time)) = literal {
            self.times.push((value.span.clone(), time));
        }
        Ok(literal)
    }

    fn test(&mut self, field: &Field, test: Test) -> Parsed<Expression> {
        self.comparisons += 1;
        if self.comparisons > MAX_COMPARISONS {
            let message = format!("the filter has more than {MAX_COMPARISONS} comparisons: use `in (a, b, ...)`");
            return Err(self.unexpected(message));
        }
        Ok(Expression::Test(Predicate::new(field.clone(), test)))
    }
}

fn joined(mut parts: Vec<Expression>, join: fn(Vec<Expression>) -> Expression) -> Expression {
    if parts.len() == 1 { parts.remove(0) } else { join(parts) }
}

fn negated(negative: bool, expression: Expression) -> Expression {
    if negative { Expression::Not(expression.into()) } else { expression }
}
