//! The value on the right of a comparison: how it is read for each kind of field, and how a row's value compares.

use std::cmp::Ordering;

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    CudaVersion, DriverVersion, Field, Kind, ParseError, Value, fields,
    memory::{Size, nominal_gb},
    time,
};

#[derive(Debug, Clone)]
pub enum Literal {
    /// Compares as values do. Text is in lower case if the field [`ignores_case`].
    Plain(Value<'static>),
    /// `80GiB`.
    Bytes(f64),
    /// `80GB`, in GB.
    BoxSize(f64),
    /// The leading numbers of a driver or CUDA version, which stand for every version that starts with them.
    Series(Vec<u16>),
}

impl Literal {
    pub fn parse(field: &Field, text: &str, now: Timestamp, zone: &dyn Fn() -> TimeZone) -> Result<Self, String> {
        let literal = match field.kind() {
            Kind::Text => return choice(field, text).map(Self::Plain),
            Kind::Size | Kind::NominalSize => return size(field, text),
            Kind::Time if humantime::parse_duration(&text.to_ascii_lowercase()).is_ok() => {
                return Err(format!("{field} is a time, not an age: `{field} < {text:.40} ago` finds earlier ones"));
            }
            Kind::Time => time::parse(text, now, &zone()).map(Value::Time).map(Self::Plain),
            Kind::Bool => boolean(text).map(Value::Bool).map(Self::Plain),
            Kind::Integer => integer(text, field.unit()).map(Value::Integer).map(Self::Plain),
            Kind::Uuid => text.parse().map(Value::Uuid).map(Self::Plain),
            Kind::Pci => text.parse().map(Value::Pci).map(Self::Plain),
            Kind::Capability => text.parse().map(Value::Capability).map(Self::Plain),
            Kind::Cuda => text.parse().map(|version: CudaVersion| match text.contains('.') {
                true => Self::Plain(version.into()),
                false => Self::Series(vec![version.major.into()]),
            }),
            Kind::Driver => text.parse().map(|version: DriverVersion| Self::Series(version.numbers().to_vec())),
        };
        literal.map_err(|error| error.to_string())
    }

    /// How `value` stands to this literal.
    pub fn order_of(&self, value: &Value<'_>) -> Option<Ordering> {
        match (value, self) {
            (_, Self::Plain(literal)) => Some(value.cmp(literal)),
            (Value::Integer(bytes), Self::Bytes(literal)) => (*bytes as f64).partial_cmp(literal),
            (Value::Integer(bytes), Self::BoxSize(gb)) => nominal_gb(*bytes as u64).partial_cmp(gb),
            (Value::Thousandths(size), Self::BoxSize(gb)) => (*size as f64 / 1000.0).partial_cmp(gb),
            (Value::Cuda(version), Self::Series(series)) => Some([version.major.into()].as_slice().cmp(series)),
            (Value::Driver(version), Self::Series(series)) if series.len() == 1 => {
                // 581.57 is of branch 580, and `driver = 581` still finds it.
                let is_its_number = version.numbers()[0] == series[0];
                Some(if is_its_number { Ordering::Equal } else { version.branch().cmp(&series[0]) })
            }
            (Value::Driver(version), Self::Series(series)) => {
                Some(version.numbers().iter().chain(&[0; 4]).take(series.len()).cmp(series))
            }
            _ => None,
        }
    }
}

/// Two nodes or two labels may differ by letter case alone; what drivers and systems report does not.
pub fn ignores_case(field: &Field) -> bool {
    field.kind() == Kind::Text && !matches!(field, Field::Label(_) | Field::CardLabel(_)) && *field != fields::NODE
}

/// Refuses `<` and `>` where the alphabet's order would pass for an answer.
pub fn check_ordered(field: &Field) -> Result<(), String> {
    if [fields::ARCH, fields::MODEL].contains(field) {
        return Err(format!("{field} has no order: compare cc, as in `cc >= 8.0`, or use = or ~"));
    }
    if field.kind() == Kind::Bool || !field.choices().is_empty() {
        return Err(format!("{field} has no order: use ="));
    }
    Ok(())
}

pub fn check_searchable(field: &Field) -> Result<(), String> {
    match field.kind() {
        Kind::Bool | Kind::Integer | Kind::Size | Kind::NominalSize => {
            Err(format!("~ searches text, and {field} is not text: use =, < or >"))
        }
        _ => Ok(()),
    }
}

fn choice(field: &Field, text: &str) -> Result<Value<'static>, String> {
    let choices = field.choices();
    if choices.is_empty() || choices.iter().any(|choice| choice.eq_ignore_ascii_case(text)) {
        return Ok(if ignores_case(field) { text.to_ascii_lowercase() } else { text.to_owned() }.into());
    }
    let typed: String = text.to_ascii_lowercase().chars().take(80).collect();
    let distances = choices.iter().map(|choice| (strsim::osa_distance(&typed, &choice.to_ascii_lowercase()), choice));
    let advice = match distances.min().filter(|(distance, _)| *distance <= typed.len() / 3) {
        Some((_, nearest)) => format!("did you mean {nearest}?"),
        None => format!("it is one of {}", choices.join(", ")),
    };
    Err(format!("{field} is never {typed:?}; {advice}"))
}

fn boolean(text: &str) -> Result<bool, ParseError> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "enabled" | "1" => Ok(true),
        "false" | "no" | "off" | "disabled" | "0" => Ok(false),
        _ => Err(ParseError::new(text, "true or false")),
    }
}

fn integer(text: &str, unit: &str) -> Result<i64, ParseError> {
    let lower = text.to_ascii_lowercase();
    let digits = lower.strip_suffix(&unit.to_ascii_lowercase()).unwrap_or(&lower);
    digits.trim().parse().map_err(|_| ParseError::new(text, "a whole number in the unit that `gpucensus fields` gives"))
}

fn size(field: &Field, text: &str) -> Result<Literal, String> {
    let is_nominal = field.kind() == Kind::NominalSize;
    let in_gb = is_nominal && text.trim_end().ends_with(|c: char| c.is_ascii_digit());
    match if in_gb { format!("{text}GB").parse()? } else { text.parse()? } {
        Size::Nominal(gb) => Ok(Literal::BoxSize(gb)),
        Size::Bytes(_) if is_nominal => Err(format!("{field} is the size on the box: give it in GB")),
        Size::Bytes(bytes) => Ok(Literal::Bytes(bytes)),
    }
}
