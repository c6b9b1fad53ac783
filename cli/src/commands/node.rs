//! `gpucensus node`: what operators say about nodes.

use std::io::{self, IsTerminal};

use anyhow::ensure;
use gpucensus_formats::labels::Owner;
use gpucensus_model::counted;
use gpucensus_proto::connection::Connection;
use gpucensus_proto::v1::{
    self,
    admin_service_client::AdminServiceClient,
    edit_nodes_request::{Accept, Edit, Label, Reset, Retire},
};

use super::{
    Outcome,
    labels::{self, LabelArgs},
};
use crate::{client::ClientArgs, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set labels, which win over the agent's and outlast a new enrolment
    Label {
        /// A host list, such as 'gpu[001-064]'
        #[arg(value_name = "NODES", required_unless_present = "file")]
        subject: Option<String>,
        #[command(flatten)]
        edit: LabelArgs,
    },
    /// Accept that the missing GPUs are gone, and stop listing them
    Accept(Nodes),
    /// Hide nodes and keep their history; one that reports again comes back
    Retire(Nodes),
    /// Revoke nodes' secrets, so that any machine with a join token can take their names
    Reset(Nodes),
    /// Give a node another name; it keeps its history, labels and enrolment
    Rename { old: String, new: String },
    /// Remove nodes and all their history, for good
    Delete {
        #[command(flatten)]
        nodes: Nodes,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Nodes {
    /// Host lists, such as 'gpu[001-064]'
    #[arg(required = true)]
    nodes: Vec<String>,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut admin = AdminServiceClient::new(args.client.connect().await?);
    let (nodes, edit) = match args.command {
        Command::Label { edit: LabelArgs { file: Some(file), .. }, .. } => {
            return labels::send(admin, labels::read(&file, Owner::Nodes)?, Owner::Nodes).await;
        }
        Command::Label { subject, edit: LabelArgs { labels, remove, .. } } => {
            (subject.unwrap_or_default(), Edit::Label(Label { set: labels.into_iter().collect(), remove }))
        }
        Command::Accept(it) => (it.nodes.join(","), Edit::Accept(Accept {})),
        Command::Retire(it) => (it.nodes.join(","), Edit::Retire(Retire {})),
        Command::Reset(it) => (it.nodes.join(","), Edit::Reset(Reset {})),
        Command::Rename { old, new } => {
            admin.rename_node(v1::RenameNodeRequest { old_name: old.clone(), new_name: new.clone() }).await?;
            output::say(format_args!("Renamed {old} to {new}."));
            return Ok(Outcome::Fine);
        }
        Command::Delete { nodes, yes } => return delete(admin, nodes.nodes.join(","), yes).await,
    };
    let answer = admin.edit_nodes(v1::EditNodesRequest { nodes, edit: Some(edit) }).await?.into_inner();
    output::say(format_args!("Changed {}.", counted(answer.changed as usize, "node")));
    answer.notes.iter().for_each(output::note);
    Ok(Outcome::Fine)
}

async fn delete(
    mut admin: AdminServiceClient<Connection>,
    nodes: String,
    is_confirmed: bool,
) -> anyhow::Result<Outcome> {
    let request = v1::DeleteNodesRequest { nodes, dry_run: true };
    let held = admin.delete_nodes(request.clone()).await?.into_inner();
    let nodes = counted(held.nodes as usize, "node");
    output::say(format_args!(
        "This removes {nodes}, with {} and {} in the history, for good. `node retire` would keep the history.",
        counted(held.gpus as usize, "GPU"),
        counted(held.changes as usize, "change")
    ));
    if held.online_nodes > 0 {
        output::note(format_args!("{} of them online: an agent that has a join token enrols again", held.online_nodes));
    }
    if !is_confirmed {
        ensure!(io::stdin().is_terminal(), "nothing was removed: add --yes to go ahead");
        output::say("Type yes to go ahead:");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim().eq_ignore_ascii_case("yes"), "nothing was removed");
    }
    admin.delete_nodes(v1::DeleteNodesRequest { dry_run: false, ..request }).await?;
    output::say(format_args!("Deleted {nodes}."));
    Ok(Outcome::Fine)
}
