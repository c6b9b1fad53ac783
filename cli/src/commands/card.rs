//! `gpucensus card`: what operators say about cards.

use gpucensus_formats::labels::Owner;
use gpucensus_model::{Labelled, Labelling};
use gpucensus_proto::v1::admin_service_client::AdminServiceClient;

use super::{
    Outcome,
    labels::{self, LabelArgs},
};
use crate::client::ClientArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set labels that go where the card goes, and list the cards that never reported
    Label {
        #[arg(value_name = "SERIAL|UUID", required_unless_present = "file")]
        subject: Option<String>,
        #[command(flatten)]
        edit: LabelArgs,
    },
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let Command::Label { subject, edit } = args.command;
    let rows = match edit.file {
        Some(file) => labels::read(&file, Owner::Cards)?,
        None => {
            // People also write the key as they do in a filter.
            let key = |key: &str| key.strip_prefix("card.").unwrap_or(key).into();
            let set = edit.labels.iter().map(|(name, value)| (key(name), value.into())).collect();
            let remove = edit.remove.iter().map(|name| key(name)).collect();
            vec![Labelling { subject: Labelled::card(&subject.unwrap_or_default()), set, remove }]
        }
    };
    labels::send(AdminServiceClient::new(args.client.connect().await?), rows, Owner::Cards).await
}
