//! What `can-run`, `targets` and `plan-driver` share: each answers with groups of nodes, and a conclusion.

use anyhow::Context;
use gpucensus_model::{Value, hostlist};
use gpucensus_proto::{
    connection::Connection,
    v1::{self, run_service_client::RunServiceClient},
};
use tonic::Streaming;

use super::Outcome;
use crate::{
    output::{self, Column, Format, Table},
    source::{self, SourceArgs},
};

pub async fn client(source: &SourceArgs) -> anyhow::Result<RunServiceClient<Connection>> {
    Ok(RunServiceClient::new(source.connect().await?).max_decoding_message_size(source::MAX_MESSAGE_BYTES))
}

/// An answer whose JSON or CSV, if that was asked for, is printed already.
pub struct Groups {
    head: v1::AnswerHead,
    /// The last value of each is its nodes, abridged.
    rows: Vec<Vec<Value<'static>>>,
}

impl Groups {
    pub async fn receive(mut parts: Streaming<v1::AnswerPart>) -> anyhow::Result<Self> {
        let (mut head, mut rows) = (None, Vec::new());
        while let Some(part) = parts.message().await.context("the answer broke off, and is incomplete")? {
            head = head.or(part.head);
            let _ = output::write(&part.encoded)?;
            for row in part.rows {
                let mut values: Vec<Value> = row.values.into_iter().map(Into::into).collect();
                if let Some(nodes) = values.last_mut() {
                    *nodes = hostlist::abridge(&nodes.to_string()).into();
                }
                rows.push(values);
            }
        }
        Ok(Self { head: head.context("the collector sent no answer")?, rows })
    }

    /// Each row as a function from a column's name to its value.
    pub fn rows(&self) -> impl Iterator<Item = impl Fn(&str) -> Value<'static>> {
        self.rows.iter().map(move |row| {
            move |name: &str| {
                self.head.columns.iter().zip(row).find(|(column, _)| column.name == name).map(|it| it.1.clone()).into()
            }
        })
    }

    /// `None` is the host list. In a table the reason goes last, where its length pushes no other column aside.
    pub fn print(&self, format: Option<Format>) -> anyhow::Result<()> {
        if format.is_none() {
            let hosts = self.head.conclusion.as_ref().map(|it| &it.hosts).filter(|hosts| !hosts.is_empty());
            return hosts.map_or(Ok(()), output::print_line);
        }
        let mut columns: Vec<_> = self.head.columns.iter().cloned().map(Column::from).collect();
        columns.sort_by_key(|column| column.name == "reason");
        let mut table = Table::new(columns.clone());
        self.rows().for_each(|value| table.push(&Vec::from_iter(columns.iter().map(|column| value(&column.name)))));
        table.print()
    }

    /// Prints the notes and the conclusion.
    pub fn conclude(self) -> Outcome {
        self.head.notes.iter().for_each(source::print_notes);
        let conclusion = self.head.conclusion.unwrap_or_default();
        output::say(conclusion.sentence);
        if conclusion.holds { Outcome::Fine } else { Outcome::No }
    }
}
