//! Query parameters: the ones there are, and those of one request.

use std::{fmt::Display, str::FromStr};

use gpucensus_model::{
    ChangeKind, Filter,
    run::{ArchList, Job},
    sheet::Encoding,
    time,
};
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    AuditQuery, Error,
    audit::policy::parse_peers_by,
    query::{Listing, Query},
};

pub struct Param {
    pub name: &'static str,
    pub help: &'static str,
    pub shape: Shape,
    pub required: bool,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Count,
    OneOf(&'static [&'static str]),
}

impl Param {
    pub const fn text(name: &'static str, help: &'static str) -> Self {
        Self { name, help, shape: Shape::Text, required: false }
    }

    pub const fn count(name: &'static str, help: &'static str) -> Self {
        Self { shape: Shape::Count, ..Self::text(name, help) }
    }

    pub const fn one_of(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Self {
        Self { shape: Shape::OneOf(choices), ..Self::text(name, help) }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

pub const FILTER: Param = Param::text("filter", "Which GPUs, such as `cc >= 8.0 and memory >= 40GB`");
pub const AT: Param = Param::text("at", "The fleet as it was then: RFC 3339, a date in UTC, or a span such as `3d`");
pub const COLUMNS: Param =
    Param::text("columns", "Fields with commas between them, or `all`, `label.*`, `card.*` or `attr.*`");
pub const SORT: Param = Param::text("sort", "Fields with commas between them; `-` before one sorts downwards");
pub const OFFSET: Param = Param::count("offset", "Rows to skip");
pub const LIMIT: Param = Param::count("limit", "The most rows to give");
pub const FORMAT: Param = Param::one_of("format", &["json", "csv"], "`json` unless given");
pub const MIN_GPUS: Param = Param::count("min_gpus", "Only nodes with at least this many matching GPUs that are ok");
pub const SINCE: Param = Param::text("since", "The earliest time, written as `at` is");
pub const UNTIL: Param = Param::text("until", "The latest time, written as `at` is");
pub const ARCH: Param = Param::text("arch", "What the code is built for, as in TORCH_CUDA_ARCH_LIST or sm_90a");
pub const CUDA: Param = Param::text("cuda", "The toolkit that it is built with");
pub const MEMORY: Param =
    Param::text("memory", "Needed on each GPU: 40GB is the size on the box; GiB and MiB are what CUDA can use");
pub const KIND: Param = Param::text("kind", "Only these kinds of change, with commas between them");
pub const SEVERITY: Param =
    Param::one_of("severity", &["error", "warning", "info"], "Only findings this bad, or worse");
pub const PEERS_BY: Param = Param::text("peers_by", "Compare only nodes that agree on these fields");

/// An empty value, as a form sends for a box left blank, counts as absent.
#[derive(Debug, Clone, Default)]
pub struct Params(Vec<(&'static str, String)>);

impl Params {
    /// An unknown or repeated parameter is refused: to ignore it would answer another question than the one asked.
    pub fn parse(query: Option<&str>, known: &'static [Param]) -> Result<Self, Error> {
        let mut params = Self::default();
        for (name, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            let Some(param) = known.iter().find(|param| param.name == name) else {
                let names = Vec::from_iter(known.iter().map(|param| param.name)).join(", ");
                let known = if names.is_empty() { "none" } else { &names };
                return Err(Error::Invalid(format!("there is no parameter {:?}; this takes {known}", cut(&name))));
            };
            if params.get(param).is_some() {
                return Err(Error::Invalid(format!("{name} is given twice: give it once")));
            }
            let value = match (value.trim(), param.shape) {
                ("", _) => continue,
                (value, Shape::OneOf(choices)) => match choices.iter().find(|it| it.eq_ignore_ascii_case(value)) {
                    Some(choice) => choice,
                    None => Err(Error::Invalid(format!("{name} must be one of {}", choices.join(", "))))?,
                },
                (value, _) => value,
            };
            params.0.push((param.name, value.into()));
        }
        match known.iter().find(|param| param.required && params.get(param).is_none()) {
            Some(Param { name, help, .. }) => Err(Error::Invalid(format!("give the parameter {name}. {help}"))),
            None => Ok(params),
        }
    }

    pub fn get(&self, param: &Param) -> Option<&str> {
        self.0.iter().find(|(name, _)| *name == param.name).map(|(_, value)| value.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }

    pub fn count<T: FromStr>(&self, param: &Param) -> Result<Option<T>, Error> {
        self.read(param, |text| text.parse().map_err(|_| format!("{:?} is not a count such as 8", cut(text))))
    }

    pub fn time(&self, param: &Param, now: Timestamp) -> Result<Option<Timestamp>, Error> {
        self.read(param, |text| time::parse(text, now, &TimeZone::UTC))
    }

    pub fn filter(&self, now: Timestamp) -> Result<Filter, Error> {
        Filter::parse(self.get(&FILTER).unwrap_or_default(), now).map_err(|error| Error::Invalid(error.to_string()))
    }

    pub fn list(&self, param: &Param) -> Vec<String> {
        self.get(param).map(String::from).into_iter().collect()
    }

    pub fn encoding(&self) -> Encoding {
        if self.get(&FORMAT) == Some("csv") { Encoding::Csv } else { Encoding::Json }
    }

    pub fn query(&self, listing: Listing, now: Timestamp) -> Result<Query, Error> {
        Ok(Query {
            listing,
            filter: self.filter(now)?,
            columns: self.list(&COLUMNS),
            sort: self.list(&SORT),
            offset: self.count(&OFFSET)?.unwrap_or(0),
            limit: self.count(&LIMIT)?,
        })
    }

    pub fn job(&self) -> Result<Job, Error> {
        let arch = self.read(&ARCH, str::parse::<ArchList>)?;
        Ok(Job::described(arch.as_ref(), self.read(&CUDA, str::parse)?, self.read(&MEMORY, str::parse)?)?)
    }

    pub fn audit(&self, now: Timestamp) -> Result<AuditQuery, Error> {
        let (peers_by, severity) = (self.read(&PEERS_BY, parse_peers_by)?, self.read(&SEVERITY, str::parse)?);
        Ok(AuditQuery { filter: self.filter(now)?, policy: None, peers_by, severity, at: self.time(&AT, now)? })
    }

    pub fn kinds(&self) -> Result<Vec<ChangeKind>, Error> {
        Ok(self.read(&KIND, ChangeKind::parse_list)?.unwrap_or_default())
    }

    pub fn read<T, E: Display>(
        &self,
        param: &Param,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        self.get(param).map(read).transpose().map_err(|error| Error::Invalid(format!("{}: {error}", param.name)))
    }
}

fn cut(text: &str) -> String {
    format!("{text:.80}")
}
