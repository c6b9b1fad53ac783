//! From the names in a query to fields and sort keys.

use gpucensus_model::{Field, sheet::Column};

use super::{MAX_COLUMNS, MAX_KEYS};
use crate::{
    Error,
    snapshot::{Part, Snapshot},
};

pub struct SortKey<T> {
    pub by: T,
    pub descending: bool,
}

/// The single names in a list whose items may hold several.
pub fn names(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().flat_map(|names| names.split(',')).map(str::trim).filter(|name| !name.is_empty())
}

pub fn field(name: &str) -> Result<Field, Error> {
    name.parse().map_err(|unknown: gpucensus_model::catalogue::UnknownField| Error::Invalid(unknown.to_string()))
}

/// The fields that `name` stands for: one, or with `all`, `label.*`, `card.*` and `attr.*`, those that the snapshot has.
pub fn fields(snapshot: &Snapshot, name: &str) -> Result<Vec<Field>, Error> {
    let specs = || snapshot.index().examples(Part::Product);
    let attributes = || Field::attributes_of(specs().filter_map(|span| span.row(snapshot, 0).gpu));
    let card_labels = || Field::card_labels_of(snapshot.nodes().iter().flat_map(|node| node.gpus.iter()));
    let is = |word| name.eq_ignore_ascii_case(word);
    Ok(match () {
        () if is("all") => Field::all().chain(labels(snapshot)).chain(card_labels()).chain(attributes()).collect(),
        () if is("card.*") => card_labels().collect(),
        () if is("label.*") => labels(snapshot).collect(),
        () if is("attr.*") => attributes().collect(),
        () => vec![field(name)?],
    })
}

pub fn labels(snapshot: &Snapshot) -> impl Iterator<Item = Field> {
    let spans = snapshot.index().examples(Part::Labels);
    Field::labels_of(spans.map(|span| &*span.row(snapshot, 0).node.labels))
}

/// What `resolve` makes of each name, without repeats.
pub fn choose<'a, T: PartialEq>(
    names: impl Iterator<Item = &'a str>,
    resolve: impl Fn(&str) -> Result<Vec<T>, Error>,
) -> Result<Vec<T>, Error> {
    let (mut chosen, mut named) = (Vec::with_capacity(32), 0);
    for name in names {
        let columns = resolve(name)?;
        named += columns.len().max(1);
        if named > MAX_COLUMNS {
            return Err(Error::Invalid(format!("that is more than {MAX_COLUMNS} columns: name the ones you need")));
        }
        for column in columns {
            if !chosen.contains(&column) {
                chosen.push(column);
            }
        }
    }
    Ok(chosen)
}

pub fn sort_keys<T>(list: &[String], resolve: impl Fn(&str) -> Result<T, Error>) -> Result<Vec<SortKey<T>>, Error> {
    check_keys(list, "sort")?;
    let key = |name: &str| {
        Ok(SortKey { by: resolve(name.trim_start_matches(['-', '+']))?, descending: name.starts_with('-') })
    };
    names(list).map(key).collect()
}

pub fn check_keys(list: &[String], verb: &str) -> Result<(), Error> {
    match names(list).nth(MAX_KEYS) {
        Some(_) => Err(Error::Invalid(format!("{verb} by at most {MAX_KEYS} fields"))),
        None => Ok(()),
    }
}

/// The position of the column called `name`.
pub fn position(columns: &[Column], name: &str) -> Result<usize, Error> {
    let canonical = name.parse::<Field>().map_or_else(|_| name.to_ascii_lowercase().into(), |field| field.name());
    columns.iter().position(|column| column.name == canonical).ok_or_else(|| {
        let known: Vec<_> = columns.iter().map(|column| &*column.name).collect();
        Error::Invalid(format!("this answer has no column {:?}; it has {}", format!("{name:.80}"), known.join(", ")))
    })
}
