//! A field's value in one row, and the kinds of value there are.

use std::{borrow::Cow, cmp::Ordering, fmt};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::{ComputeCapability, CudaVersion, DriverVersion, GpuUuid, PciAddress, Text, natural};

/// How a field's values are written and compared. A list field has the kind of its items.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Bool,
    Integer,
    /// A [`Value::Integer`] of bytes.
    Size,
    /// A [`Value::Thousandths`] of GB.
    NominalSize,
    Text,
    Uuid,
    Pci,
    Capability,
    Cuda,
    Driver,
    Time,
}

/// Values of one field share a variant, apart from `Null`, and order as people expect; `Null` comes last.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    /// Unknown.
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    Thousandths(i64),
    Text(Cow<'a, str>),
    Uuid(GpuUuid),
    Pci(PciAddress),
    Capability(ComputeCapability),
    Cuda(CudaVersion),
    Driver(DriverVersion),
    Time(Timestamp),
    List(Vec<Value<'a>>),
}

impl<'a> Value<'a> {
    /// From a value's JSON form. Versions and the like stay text.
    pub fn from_json(json: &'a serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => items.iter().map(Self::from_json).collect(),
            other => other.as_i64().map_or_else(|| other.to_string().into(), Self::Integer),
        }
    }

    /// A list's items, or else the value alone.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Thousandths(value) => Value::Thousandths(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Uuid(value) => Value::Uuid(value),
            Self::Pci(value) => Value::Pci(value),
            Self::Capability(value) => Value::Capability(value),
            Self::Cuda(value) => Value::Cuda(value),
            Self::Driver(value) => Value::Driver(value),
            Self::Time(value) => Value::Time(value),
            Self::List(items) => Value::List(items.into_iter().map(Value::into_owned).collect()),
        }
    }

    /// Keeps the order total where variants meet.
    fn rank(&self) -> u8 {
        match self {
            Self::Bool(_) => 0,
            Self::Integer(_) => 1,
            Self::Thousandths(_) => 2,
            Self::Text(_) => 3,
            Self::Uuid(_) => 4,
            Self::Pci(_) => 5,
            Self::Capability(_) => 6,
            Self::Cuda(_) => 7,
            Self::Driver(_) => 8,
            Self::Time(_) => 9,
            Self::List(_) => 10,
            Self::Null => 11,
        }
    }
}

impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Integer(a), Self::Integer(b)) | (Self::Thousandths(a), Self::Thousandths(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => natural::compare(a, b),
            (Self::Uuid(a), Self::Uuid(b)) => a.cmp(b),
            (Self::Pci(a), Self::Pci(b)) => a.cmp(b),
            (Self::Capability(a), Self::Capability(b)) => a.cmp(b),
            (Self::Cuda(a), Self::Cuda(b)) => a.cmp(b),
            (Self::Driver(a), Self::Driver(b)) => a.cmp(b),
            (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The plain form, as in a CSV cell: unknown is empty, and a list's items are separated by commas.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Thousandths(value) => (*value as f64 / 1000.0).fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Uuid(value) => value.fmt(f),
            Self::Pci(value) => value.fmt(f),
            Self::Capability(value) => value.fmt(f),
            Self::Cuda(value) => value.fmt(f),
            Self::Driver(value) => value.fmt(f),
            Self::Time(time) => write!(f, "{time:.0}"),
            Self::List(items) => items
                .iter()
                .enumerate()
                .try_for_each(|(position, item)| write!(f, "{}{item}", if position == 0 { "" } else { "," })),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Integer(value) => serializer.serialize_i64(*value),
            Self::Thousandths(value) if value % 1000 == 0 => serializer.serialize_i64(value / 1000),
            Self::Thousandths(value) => serializer.serialize_f64(*value as f64 / 1000.0),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items),
            _ => serializer.collect_str(self),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),+) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
value_from!(
    bool => Bool, u8 => Integer, u16 => Integer, u32 => Integer, i32 => Integer, i64 => Integer, &'a str => Text,
    String => Text, GpuUuid => Uuid, PciAddress => Pci, ComputeCapability => Capability, CudaVersion => Cuda,
    DriverVersion => Driver, Timestamp => Time
);

impl From<u64> for Value<'_> {
    fn from(value: u64) -> Self {
        Self::Integer(value.try_into().unwrap_or(i64::MAX))
    }
}

impl From<usize> for Value<'_> {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

impl<'a> From<&'a Option<Text>> for Value<'a> {
    fn from(text: &'a Option<Text>) -> Self {
        text.as_deref().into()
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
