//! `gpucensus policy`, and reading a policy file.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use gpucensus_collector::audit::{Policy, policy};
use gpucensus_formats::input;
use gpucensus_proto::{
    time_from_wire,
    v1::{self, admin_service_client::AdminServiceClient, audit_service_client::AuditServiceClient},
};
use jiff::Timestamp;

use super::Outcome;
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
    /// Store a policy file; try it first with `audit --policy FILE`
    Set { file: PathBuf },
    /// Print the stored policy
    Show,
    /// Go back to the built-in rules alone
    Clear,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let text = match args.command {
        Command::Show => return show(&args.client).await,
        Command::Set { file } => Some(read(&file)?),
        Command::Clear => None,
    };
    let (is_set, mut admin) = (text.is_some(), AdminServiceClient::new(args.client.connect().await?));
    let has_changed = admin.set_policy(v1::SetPolicyRequest { text }).await?.into_inner().changed;
    output::say(match (is_set, has_changed) {
        (true, true) => "Stored the policy. Every audit, page, metric and notification now goes by it.",
        (true, false) => "That policy was stored already.",
        (false, true) => "Removed the policy.",
        (false, false) => "No policy was stored.",
    });
    Ok(Outcome::Fine)
}

async fn show(client: &ClientArgs) -> anyhow::Result<Outcome> {
    let stored =
        AuditServiceClient::new(client.connect().await?).get_policy(v1::GetPolicyRequest {}).await?.into_inner();
    let Some((text, time)) = stored.text.zip(time_from_wire(stored.time)) else {
        output::note("no policy is stored: `gpucensus policy set FILE` stores one");
        return Ok(Outcome::No);
    };
    output::print_line(text.replace("\r\n", "\n").trim_end_matches('\n'))?;
    output::note(format_args!("set by {} at {time:.0}", stored.author));
    Ok(Outcome::Fine)
}

/// Checked here, so that a mistake is shown with the file's name before anything is sent.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    // UTF-16 takes twice the room, and a file past the limit must still be seen to be.
    File::open(path)
        .and_then(|file| file.take(4 * policy::MAX_BYTES as u64).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the policy {}", path.display()))?;
    let text = input::text(&bytes).into_owned();
    // A copy that failed must not pass for a fleet that meets its policy.
    anyhow::ensure!(!text.trim().is_empty(), "the policy {} is empty: restore it", path.display());
    Policy::parse(&text, Timestamp::now()).with_context(|| path.display().to_string())?;
    Ok(text)
}
