//! What `gpus`, `nodes` and `summary` share: their options, and printing an answer as it arrives.

use std::ffi::OsStr;

use anyhow::Context;
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use gpucensus_model::{Field, Filter, Value};
use gpucensus_proto::{
    connection::Connection,
    v1::{self, inventory_service_client::InventoryServiceClient},
};
use jiff::Timestamp;
use tonic::{Response, Streaming};

use super::Outcome;
use crate::{
    output::{self, Format, Table},
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct ListingArgs {
    /// Such as 'cc >= 8.0 and memory >= 40GB'; `gpucensus fields` lists the fields
    filter: Vec<String>,
    /// Fields to show, or all, label.*, card.* or attr.*
    #[arg(long, env = "GPUCENSUS_COLUMNS", value_name = "A,B", value_parser = FieldNames, hide_possible_values = true)]
    columns: Vec<String>,
    /// Fields to sort by; -FIELD sorts downwards
    #[arg(long, env = "GPUCENSUS_SORT", value_name = "A,-B", value_parser = FieldNames, hide_possible_values = true)]
    #[arg(allow_hyphen_values = true)]
    sort: Vec<String>,
    /// Print at most this many rows
    #[arg(long, env = "GPUCENSUS_LIMIT", value_name = "N")]
    limit: Option<u64>,
    /// Print only the number of rows
    #[arg(long)]
    count: bool,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(clap::Args)]
pub struct AtArgs {
    /// Answer for a past moment: 2027-01-02, '2027-01-02 14:30', RFC 3339, or 3d for three days ago
    #[arg(long, env = "GPUCENSUS_AT", value_name = "TIME", value_parser = source::parse_time, allow_hyphen_values = true)]
    pub at: Option<Timestamp>,
}

impl AtArgs {
    /// Says which moment was understood.
    pub fn note(&self) {
        self.at.iter().for_each(|at| output::note(format_args!("as of {at:.0}")));
    }
}

/// Takes any text, for the collector to judge, and offers the catalogue's names to shell completion.
#[derive(Clone)]
pub struct FieldNames;

impl TypedValueParser for FieldNames {
    type Value = String;

    fn parse_ref(&self, command: &clap::Command, arg: Option<&clap::Arg>, text: &OsStr) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(Field::all().map(|field| PossibleValue::new(field.name().into_owned()))))
    }
}

/// A question that is ready to send.
pub struct Question {
    pub filter: Filter,
    pub view: v1::View,
    /// `None` for a host list.
    format: Option<Format>,
    args: ListingArgs,
}

type Parts = Streaming<v1::AnswerPart>;

impl ListingArgs {
    pub fn question(self, format: Option<Format>) -> anyhow::Result<Question> {
        let view = v1::View {
            columns: if format.is_some() { self.columns.clone() } else { vec!["node".into()] },
            sort: self.sort.clone(),
            offset: 0,
            limit: if self.count { Some(0) } else { self.limit },
            encoding: source::encoding(format),
        };
        Ok(Question { filter: source::parse_filter(&self.filter.join(" "))?, view, format, args: self })
    }
}

impl Question {
    /// Whether it is ours to choose the columns that suit a terminal.
    pub fn is_usual_table(&self) -> bool {
        self.format == Some(Format::Table) && self.view.columns.is_empty()
    }

    /// Gives the usual table these columns, and then those that the filter and the order are about.
    pub fn usually_show(&mut self, columns: &str) {
        if self.is_usual_table() {
            let filtered = self.filter.fields().into_iter().map(|field| field.name().into_owned());
            let sorted = self.view.sort.iter().flat_map(|keys| keys.split(','));
            let sorted = sorted.map(|key| key.trim().trim_start_matches(['-', '+']).to_owned());
            self.view.columns = [columns.to_owned()].into_iter().chain(filtered).chain(sorted).collect();
        }
    }

    /// Asks through `call`, and prints the answer. `rows` names what its rows are.
    pub async fn print(
        self,
        rows: &str,
        call: impl AsyncFnOnce(
            InventoryServiceClient<Connection>,
            Option<v1::Selector>,
            Option<v1::View>,
        ) -> tonic::Result<Response<Parts>>,
    ) -> anyhow::Result<Outcome> {
        let client = InventoryServiceClient::new(self.args.source.connect().await?);
        let selector = source::selector(&self.filter, self.args.time.at);
        let mut parts = call(client, selector, Some(self.view.clone())).await?.into_inner();
        let mut first = parts.message().await?.unwrap_or_default();
        let head = first.head.take().context("the collector sent no answer; is it a gpucensus collector?")?;
        if self.args.count {
            output::print_line(head.total)?;
        } else {
            self.print_rows(&head, first, parts).await?;
            match self.view.limit {
                _ if head.total == 0 && self.view.encoding() == v1::Encoding::Unspecified => {
                    output::note(format_args!("no {rows} match"));
                }
                Some(limit) if limit < head.total => {
                    output::note(format_args!("{limit} of {} {rows} shown", head.total))
                }
                _ => {}
            }
        }
        self.args.time.note();
        head.notes.iter().for_each(source::print_notes);
        Ok(Outcome::Fine)
    }

    async fn print_rows(&self, head: &v1::AnswerHead, first: v1::AnswerPart, mut rest: Parts) -> anyhow::Result<()> {
        let mut columns = head.columns.clone();
        let shares_memory = head.notes.as_ref().is_some_and(|notes| notes.shared_memory_gpus > 0);
        columns.pop_if(|last| last.name == "memory_shared" && self.is_usual_table() && !shares_memory);
        let (mut table, mut names) = (Table::new(columns.into_iter().map(Into::into).collect()), Vec::new());
        let mut next = Some(first);
        while let Some(part) = next {
            if output::write(&part.encoded)?.is_break() {
                break;
            }
            for row in part.rows {
                let values: Vec<Value> = row.values.into_iter().map(Into::into).collect();
                match self.format {
                    Some(_) => table.push(&values),
                    None => names.extend(values.first().map(Value::to_string)),
                }
            }
            next = rest.message().await.context("the answer broke off, and is incomplete")?;
        }
        if let Some(total) = head.total_row.clone().filter(|_| head.total > 1) {
            table.push_total(total.values.into_iter().map(Into::into).collect());
        }
        table.print()?;
        output::print_hostlist(names)
    }
}
