//! The one list of fields. Filters, columns, grouping, JSON and CSV, history, drift audits, completion and the
//! manual's field table all come from it. The rows are in `table`, and computed values in `derived`.

mod derived;
pub mod fields;
mod table;

use std::{borrow::Cow, collections::BTreeSet, fmt, hash::Hash, str::FromStr};

use crate::{CardAttributes, Gpu, GpuSpec, Kind, Labels, Node, System, Text, Value, attributes};

/// One GPU on its node, or a node alone.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    pub node: &'a Node,
    pub gpu: Option<&'a Gpu>,
}

/// All that a field's value depends on, so that it can be worked out once for all rows that share it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The node's name.
    Name,
    /// The node's status and time last seen.
    Liveness,
    /// Anything else about the node.
    Node,
    /// The node's [`System`].
    System,
    /// The node's labels.
    Labels,
    /// The GPU's [`GpuSpec`].
    Spec,
    /// The GPU's state.
    State,
    /// Anything else about the GPU.
    Card,
}

impl Scope {
    pub fn is_of_gpu(self) -> bool {
        matches!(self, Self::Spec | Self::State | Self::Card)
    }
}

#[derive(Clone, Copy)]
enum Read {
    Node(Scope, for<'a> fn(&'a Node) -> Value<'a>),
    System(for<'a> fn(&'a System) -> Value<'a>),
    Spec(for<'a> fn(&'a GpuSpec) -> Value<'a>),
    Gpu(Scope, for<'a> fn(&'a Gpu) -> Value<'a>),
}

/// A row of the catalogue.
#[derive(Clone, Copy)]
pub struct Definition {
    name: &'static str,
    kind: Kind,
    help: &'static str,
    read: Read,
    unit: &'static str,
    choices: &'static [&'static str],
    core: bool,
    tracked: bool,
    peers_agree: bool,
    list: bool,
    of_product: bool,
}

#[derive(Clone)]
pub enum Field {
    Fixed(&'static Definition),
    /// `label.KEY`.
    Label(Text),
    /// `card.KEY`. The key is in lower case.
    CardLabel(Text),
    /// `attr.NAME`, by the driver's number.
    Attribute(u16),
}

impl Field {
    /// Every field but labels and attributes.
    pub fn all() -> impl Iterator<Item = Self> {
        table::FIELDS.iter().map(Self::Fixed)
    }

    /// `label.KEY`, `card.KEY` and `attr.NAME`, to describe their kinds of field. They have no values.
    pub fn families() -> [Self; 3] {
        [Self::Fixed(&table::LABEL), Self::Fixed(&table::CARD_LABEL), Self::Fixed(&table::ATTRIBUTE)]
    }

    /// Any letter case will do, except in a label's key. Unlike `parse`, it spends no time on a suggestion.
    pub fn find(name: &str) -> Option<Self> {
        if let Some(definition) = table::FIELDS.iter().find(|definition| definition.name.eq_ignore_ascii_case(name)) {
            return Some(Self::Fixed(definition));
        }
        let (family, key) = name.split_once('.').filter(|(_, key)| !key.is_empty())?;
        match family.to_ascii_lowercase().as_str() {
            "label" => Some(Self::Label(key.into())),
            "card" => Some(Self::CardLabel(key.to_ascii_lowercase().into())),
            "attr" => attributes::number(&key.to_ascii_lowercase()).map(Self::Attribute),
            _ => None,
        }
    }

    /// A field by its name, for tests. Code uses the constants in [`fields`].
    ///
    /// # Panics
    /// If the catalogue lacks it; parse what users type.
    pub fn named(name: &str) -> Self {
        name.parse().expect("a field in the catalogue")
    }

    /// One field for each attribute that any of `gpus` has.
    pub fn attributes_of<'a>(gpus: impl IntoIterator<Item = &'a Gpu>) -> impl Iterator<Item = Self> {
        let entries = gpus.into_iter().flat_map(|gpu| gpu.spec.attributes.iter().chain(gpu.card_attributes.iter()));
        entries.map(|entry| entry.0).collect::<BTreeSet<_>>().into_iter().map(Self::Attribute)
    }

    /// One field for each key in any of `labels`.
    pub fn labels_of<'a>(labels: impl IntoIterator<Item = &'a Labels>) -> impl Iterator<Item = Self> {
        labels.into_iter().flat_map(Labels::keys).collect::<BTreeSet<_>>().into_iter().cloned().map(Self::Label)
    }

    /// One field for each label that any of `gpus` has.
    pub fn card_labels_of<'a>(gpus: impl IntoIterator<Item = &'a Gpu>) -> impl Iterator<Item = Self> {
        let keys = gpus.into_iter().flat_map(|gpu| gpu.labels.iter()).map(|(key, _)| key);
        keys.collect::<BTreeSet<_>>().into_iter().cloned().map(Self::CardLabel)
    }

    pub fn value<'a>(&self, row: Row<'a>) -> Value<'a> {
        match self {
            Self::Fixed(definition) => match definition.read {
                Read::Node(_, read) => read(row.node),
                Read::System(read) => read(&row.node.system),
                Read::Spec(read) => row.gpu.map_or(Value::Null, |gpu| read(&gpu.spec)),
                Read::Gpu(_, read) => row.gpu.map_or(Value::Null, read),
            },
            Self::Label(key) => row.node.labels.get(key).map(Text::as_str).into(),
            Self::CardLabel(key) => row.gpu.and_then(|gpu| gpu.labels.get(key)).into(),
            Self::Attribute(number) => row.gpu.and_then(|gpu| gpu.attribute(*number)).into(),
        }
    }

    pub fn name(&self) -> Cow<'static, str> {
        match self {
            Self::Fixed(definition) => definition.name.into(),
            Self::Label(key) => format!("label.{key}").into(),
            Self::CardLabel(key) => format!("card.{key}").into(),
            Self::Attribute(number) => format!("attr.{}", attributes::name(*number)).into(),
        }
    }

    pub fn scope(&self) -> Scope {
        match self {
            Self::Fixed(definition) => match definition.read {
                Read::Node(scope, _) | Read::Gpu(scope, _) => scope,
                Read::System(_) => Scope::System,
                Read::Spec(_) => Scope::Spec,
            },
            Self::Label(_) => Scope::Labels,
            Self::CardLabel(_) => Scope::Card,
            Self::Attribute(number) if CardAttributes::holds(*number) => Scope::Card,
            Self::Attribute(_) => Scope::Spec,
        }
    }

    /// Whether it is of the spec, and [`GpuSpec::product`] has all that it reads.
    pub fn is_of_product(&self) -> bool {
        self.scope() == Scope::Spec && (matches!(self, Self::Attribute(_)) || self.definition().of_product)
    }

    fn definition(&self) -> &'static Definition {
        match self {
            Self::Fixed(definition) => definition,
            Self::Label(_) => &table::LABEL,
            Self::CardLabel(_) => &table::CARD_LABEL,
            Self::Attribute(_) => &table::ATTRIBUTE,
        }
    }

    pub fn kind(&self) -> Kind {
        self.definition().kind
    }

    pub fn help(&self) -> &'static str {
        self.definition().help
    }

    /// Empty where the value has none.
    pub fn unit(&self) -> &'static str {
        self.definition().unit
    }

    /// Every value that the field can have; empty where any text can occur.
    pub fn choices(&self) -> &'static [&'static str] {
        self.definition().choices
    }

    /// In every JSON and CSV row, unless columns are chosen.
    pub fn is_core(&self) -> bool {
        self.definition().core
    }

    /// A change in it goes into the history.
    pub fn is_tracked(&self) -> bool {
        self.definition().tracked
    }

    /// Nodes with the same GPU model should have the same value.
    pub fn peers_should_agree(&self) -> bool {
        self.definition().peers_agree
    }

    /// Its value is a [`Value::List`], and a comparison holds if it holds for any item.
    pub fn is_list(&self) -> bool {
        self.definition().list
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no field {name:?}; {}", match .nearest {
    Some(nearest) => format!("did you mean {nearest}?"),
    None => "`gpucensus fields` lists them, and a label is written label.KEY".to_owned(),
})]
pub struct UnknownField {
    pub name: String,
    pub nearest: Option<String>,
}

/// What other tools call our fields; suggested, not accepted, so that each field keeps one name.
const OTHER_NAMES: [(&str, &str); 12] = [
    ("name", "model"),
    ("gpu", "model"),
    ("product", "model"),
    ("host", "node"),
    ("hostname", "node"),
    ("status", "node_status"),
    ("mem", "memory"),
    ("vram", "memory"),
    ("capability", "cc"),
    ("compute_cap", "cc"),
    ("compute_capability", "cc"),
    ("driver_version", "driver"),
];

impl FromStr for Field {
    type Err = UnknownField;

    fn from_str(name: &str) -> Result<Self, UnknownField> {
        Self::find(name).ok_or_else(|| {
            let name: String = name.chars().take(80).collect();
            UnknownField { nearest: nearest(&name.to_ascii_lowercase()), name }
        })
    }
}

fn nearest(typed: &str) -> Option<String> {
    let fixed = table::FIELDS.iter().map(|definition| (definition.name, definition.name));
    let fixed = fixed.chain(OTHER_NAMES).map(|(spelling, name)| (strsim::osa_distance(typed, spelling), name.into()));
    let bare = typed.strip_prefix("attr.").unwrap_or(typed);
    let attributes = attributes::known().map(|(_, name)| (strsim::osa_distance(bare, name), format!("attr.{name}")));
    let (distance, name) = fixed.chain(attributes).min_by_key(|(distance, _)| *distance)?;
    (distance <= (typed.len() / 3).max(1)).then_some(name)
}

impl Field {
    fn key(&self) -> (Option<&'static str>, Option<&str>, Option<u16>) {
        match self {
            Self::Fixed(definition) => (Some(definition.name), None, None),
            Self::Label(key) => (None, Some(key), None),
            Self::CardLabel(key) => (Some(table::CARD_LABEL.name), Some(key), None),
            Self::Attribute(number) => (None, None, Some(*number)),
        }
    }
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fixed(ours), Self::Fixed(theirs)) => ours.name == theirs.name,
            _ => self.key() == other.key(),
        }
    }
}

impl Eq for Field {}

impl Hash for Field {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_field_suggests_the_nearest() {
        let nearest = |name: &str| name.parse::<Field>().unwrap_err().nearest;
        assert_eq!(nearest("memroy").as_deref(), Some("memory"));
        assert_eq!(nearest("vram").as_deref(), Some("memory"));
        assert_eq!(nearest("warp_size").as_deref(), Some("attr.warp_size"));
        assert_eq!(nearest("rack"), None);
    }

    #[test]
    fn every_architecture_is_a_choice() {
        for facts in crate::capability::CAPABILITIES {
            assert!(Field::named("arch").choices().contains(&facts.arch), "{}", facts.arch);
        }
    }

    #[test]
    fn every_field_is_found_by_its_own_name() {
        for field in Field::all().chain([Field::Label("Rack".into()), Field::Attribute(1), Field::Attribute(900)]) {
            assert_eq!(field.name().parse::<Field>().unwrap().help(), field.help());
        }
    }
}
