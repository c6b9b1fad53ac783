//! `gpucensus show`: all that is known of one node, or of the cards with one UUID or serial number.

mod page;

use gpucensus_model::{Change, Field, Finding, Node, Row};
use gpucensus_proto::v1::{self, show_response::Part, show_service_client::ShowServiceClient};
use jiff::Timestamp;
use serde_json::{Map, Value as Json, json};

use super::{Outcome, listing::AtArgs};
use crate::{
    output::{self, Format, OutputArgs},
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// A node's name, or a card's UUID or serial number
    #[arg(value_name = "NODE|UUID|SERIAL")]
    name: String,
    /// For a card: every property and CUDA attribute, and its whole history
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Default)]
struct Found {
    head: v1::ShowHead,
    /// Whole, each with the positions of the cards that were asked for. Two GPUs on one board share a serial.
    nodes: Vec<(Node, Vec<u32>)>,
    /// No node holds the cards any more.
    departed: bool,
    findings: Vec<Finding>,
    history: Vec<Change>,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let request = v1::ShowRequest { name: args.name.trim().into(), at: args.time.at.map(Timestamp::as_microsecond) };
    let mut parts = ShowServiceClient::new(args.source.connect().await?).show(request).await?.into_inner();
    let mut found = Found::default();
    while let Some(response) = parts.message().await? {
        match response.part {
            Some(Part::Head(head)) => found.head = head,
            Some(Part::Node(v1::ShownNode { node, cards, departed })) => {
                found.nodes.push((node.unwrap_or_default().try_into()?, cards));
                found.departed = departed;
            }
            Some(Part::Finding(finding)) => found.findings.push(finding.try_into()?),
            Some(Part::Change(change)) => found.history.push(change.into()),
            None => {}
        }
    }
    match args.output.format {
        Format::Table if found.head.is_node || args.all => page::print(&found)?,
        Format::Table => page::print_card(&found)?,
        Format::Json => output::print_json(&found.to_json())?,
        Format::Csv => found.print_csv()?,
    }
    args.time.note();
    found.head.notes.iter().for_each(source::print_notes);
    Ok(Outcome::Fine)
}

impl Found {
    /// If it was a node that was asked for.
    fn node(&self) -> Option<&Node> {
        self.nodes.first().filter(|_| self.head.is_node).map(|(node, _)| node)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.nodes
            .iter()
            .flat_map(|(node, cards)| cards.iter().map(move |&card| Row { node, gpu: node.gpus.get(card as usize) }))
    }

    /// The catalogue, and the labels and attributes that occur here.
    fn fields(&self) -> Vec<Field> {
        let labels = Field::labels_of(self.nodes.iter().map(|(node, _)| &*node.labels));
        let gpus = || self.rows().filter_map(|row| row.gpu);
        Field::all().chain(labels).chain(Field::card_labels_of(gpus())).chain(Field::attributes_of(gpus())).collect()
    }

    /// `{"gpus": [row], "findings": [...]}`; for a node, after its own fields, in which `problems` have their messages; for cards,
    /// with their `history`. Cards that have left are under `departed`, not `gpus`.
    fn to_json(&self) -> Json {
        let fields = self.fields();
        let entry = |field: &Field, row: Row<'_>| (field.name().into_owned(), json!(field.value(row)));
        let mut object = Map::new();
        if let Some(node) = self.node() {
            object
                .extend(fields.iter().filter(|field| !field.scope().is_of_gpu()).map(|field| entry(field, node.row())));
            object.insert("problems".into(), json!(node.problems));
        }
        let gpu = |row: Row<'_>| {
            let instances = ("mig_devices".to_owned(), json!(row.gpu.map(|gpu| &gpu.mig_devices)));
            Json::Object(fields.iter().map(|field| entry(field, row)).chain([instances]).collect())
        };
        object.insert("gpus".into(), self.rows().filter(|_| !self.departed).map(gpu).collect());
        object.insert("findings".into(), json!(self.findings));
        if !self.head.is_node {
            object.insert("departed".into(), self.rows().filter(|_| self.departed).map(gpu).collect());
            object.insert("history".into(), json!(self.history));
        }
        Json::Object(object)
    }

    fn print_csv(&self) -> anyhow::Result<()> {
        let fields = self.fields();
        let bare = self.node().filter(|node| node.gpus.is_empty()).map(Node::row);
        let rows = self.rows().chain(bare).map(|row| Vec::from_iter(fields.iter().map(|field| field.value(row))));
        output::print_rows(Format::Csv, &fields, rows)
    }
}
