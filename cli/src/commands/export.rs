//! `gpucensus export`: prints configuration, and never applies it.

use gpucensus_formats::schedulers::export::{ansible, slurm};
use gpucensus_model::{Node, hostlist};

use super::Outcome;
use crate::{
    output,
    source::{self, SourceArgs},
};

#[derive(clap::Subcommand)]
pub enum Target {
    /// The lines of gres.conf, and each node's Gres= and Features= for slurm.conf
    Slurm {
        /// Print only the lines of this file
        #[arg(long, value_name = "FILE")]
        only: Option<SlurmFile>,
        #[command(flatten)]
        nodes: Nodes,
    },
    /// A dynamic inventory, grouped by model, capability and driver
    Ansible {
        /// Print the whole inventory, as Ansible asks a script to; this is the default
        #[arg(long, conflicts_with = "host")]
        list: bool,
        /// Print one host's variables
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
        #[command(flatten)]
        nodes: Nodes,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum SlurmFile {
    #[value(name = "gres.conf")]
    Gres,
    #[value(name = "slurm.conf")]
    Slurm,
}

#[derive(clap::Args)]
pub struct Nodes {
    /// Only nodes with a GPU that matches; all their GPUs are described
    filter: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
}

impl Nodes {
    async fn fetch(self) -> anyhow::Result<Vec<Node>> {
        let filter = source::parse_filter(self.filter.as_deref().unwrap_or_default())?;
        let (nodes, notes) = source::fetch_nodes(self.source.connect().await?, &filter, false).await?;
        source::print_notes(&notes);
        Ok(nodes)
    }
}

pub async fn run(target: Target) -> anyhow::Result<Outcome> {
    match target {
        Target::Slurm { only, nodes } => print_slurm(&nodes.fetch().await?, only)?,
        Target::Ansible { host: None, nodes, .. } => {
            output::print_large_json(&ansible::inventory(&nodes.fetch().await?))?
        }
        Target::Ansible { host: Some(name), nodes, .. } => {
            match nodes.fetch().await?.iter().find(|node| node.name == name) {
                Some(node) => output::print_json(&ansible::host_variables(node))?,
                None => output::print_line("{}")?,
            }
        }
    }
    Ok(Outcome::Fine)
}

fn print_slurm(nodes: &[Node], only: Option<SlurmFile>) -> anyhow::Result<()> {
    let config = slurm::Config::new(nodes);
    let mut parts = vec![config.comments()];
    if only != Some(SlurmFile::Slurm) {
        parts.push([vec!["# gres.conf".into()], config.gres_conf()].concat());
    }
    if only != Some(SlurmFile::Gres) {
        let heading = "# slurm.conf: add each Gres= and Features= to the nodes' own NodeName= line";
        parts.push([vec![heading.into()], config.slurm_conf()].concat());
    }
    if !config.left_out.is_empty() {
        output::note(format_args!("left out {}: the comments say why", hostlist::fold(&config.left_out)));
    }
    let parts: Vec<_> = parts.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    output::print_line(parts.join("\n\n"))
}
