//! What `card label` and `node label` share: their options, and sending a table of labels.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gpucensus_formats::{
    input,
    labels::{self, Owner},
};
use gpucensus_model::{Labelled, Labelling, counted};
use gpucensus_proto::{
    connection::Connection,
    labels_to_wire,
    v1::{self, admin_service_client::AdminServiceClient, label_request::row::Subject},
};
use prost::Message;

use super::Outcome;
use crate::{output, source};

/// Half of what a collector takes in one request.
const BYTES_AT_ONCE: usize = 8 << 20;

/// They follow an argument named `subject`.
#[derive(clap::Args)]
pub struct LabelArgs {
    #[arg(value_name = "KEY=VALUE", value_parser = label, required_unless_present_any = ["remove", "file"])]
    pub labels: Vec<(String, String)>,
    /// Remove a label that was set here
    #[arg(long, value_name = "KEY")]
    pub remove: Vec<String>,
    /// A table with a header: one column names the card or node, and each other is a label
    #[arg(long, value_name = "CSV", conflicts_with_all = ["subject", "remove"])]
    pub file: Option<PathBuf>,
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as rack=r1")?;
    Ok((key.trim().into(), value.trim().into()))
}

pub fn read(file: &Path, owner: Owner) -> anyhow::Result<Vec<Labelling>> {
    let rows = input::read(file).map_err(Into::into).and_then(|content| {
        let text = input::text(&content);
        anyhow::ensure!(
            !text.contains(char::REPLACEMENT_CHARACTER),
            "it is not UTF-8 text: save the spreadsheet as \"CSV UTF-8\""
        );
        labels::read(&text, owner)
    });
    rows.with_context(|| input::name(file))
}

/// Prints the cards that have never reported, and then answers no.
pub async fn send(
    admin: AdminServiceClient<Connection>,
    rows: Vec<Labelling>,
    owner: Owner,
) -> anyhow::Result<Outcome> {
    let mut admin = admin.max_decoding_message_size(source::MAX_MESSAGE_BYTES);
    let (total, mut rows) = (rows.len(), rows.into_iter().map(to_wire).peekable());
    let (mut sent, mut changed, mut never_reported) = (0, 0, Vec::new());
    while rows.peek().is_some() {
        let (mut request, mut bytes) = (v1::LabelRequest { of_cards: owner == Owner::Cards, rows: Vec::new() }, 0);
        while let Some(row) = rows.next_if(|_| bytes < BYTES_AT_ONCE) {
            bytes += row.encoded_len();
            request.rows.push(row);
        }
        let count = request.rows.len();
        let answer = admin.label(request).await.inspect_err(|_| {
            if sent > 0 {
                output::note(format_args!("the first {sent} rows are recorded; sending them again does no harm"));
            }
        });
        let answer = answer?.into_inner();
        (sent, changed) = (sent + count, changed + answer.changed);
        never_reported.extend(answer.never_reported);
    }
    output::say(format_args!("Read {}, of which {changed} changed a label.", counted(total, "row")));
    if never_reported.is_empty() {
        return Ok(Outcome::Fine);
    }
    output::say(format_args!(
        "No node has ever reported {}. The labels are kept for:",
        counted(never_reported.len(), "card")
    ));
    never_reported.iter().try_for_each(|card| output::print_line(gpucensus_model::printable(card)))?;
    Ok(Outcome::No)
}

fn to_wire(row: Labelling) -> v1::label_request::Row {
    let subject = match row.subject {
        Labelled::Node(name) => Subject::Node(name.into()),
        card => Subject::Card(card.to_string()),
    };
    v1::label_request::Row {
        subject: Some(subject),
        set: labels_to_wire(&row.set),
        remove: row.remove.into_iter().map(Into::into).collect(),
    }
}
