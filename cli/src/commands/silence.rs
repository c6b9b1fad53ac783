//! `gpucensus silence`.

use std::time::Duration;

use futures_util::TryStreamExt;
use gpucensus_model::{CardKey, Value, time};
use gpucensus_proto::{
    time_from_wire,
    v1::{self, admin_service_client::AdminServiceClient, audit_service_client::AuditServiceClient},
};

use super::Outcome;
use crate::{
    client::ClientArgs,
    output::{self, Format, OutputArgs},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Silence the findings of one card, or all findings of some nodes, and print the silence's id
    Add {
        /// A host list, or a card's serial number or UUID
        #[arg(value_name = "NODES|SERIAL|UUID")]
        subject: String,
        /// How long, such as 12h or 14d
        #[arg(long = "for", value_name = "DURATION", value_parser = time::parse_span)]
        length: Duration,
        /// Why, for whoever reads the audit
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// Only this rule's findings
        #[arg(long)]
        rule: Option<String>,
        /// With one node: only the card in this slot, for a card whose serial number is unknown
        #[arg(long, value_name = "PCI")]
        slot: Option<String>,
    },
    /// List the silences that hold now
    List(OutputArgs),
    /// End a silence before its time
    End { id: u64 },
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let connection = args.client.connect().await?;
    match args.command {
        Command::Add { subject, length, reason, rule, slot } => {
            let request = v1::AddSilenceRequest { subject, slot, rule, seconds: length.as_secs(), reason };
            let silence = AdminServiceClient::new(connection).add_silence(request).await?.into_inner();
            output::print_line(silence.id)?;
            let until = time_from_wire(Some(silence.until)).unwrap_or_default();
            output::say(format_args!("Silenced {} until {until:.0}.", covered(&silence)));
            if silence.cards.is_empty() {
                output::note(
                    "this also covers any card that fails there later; for one card alone, give its serial number",
                );
            }
        }
        Command::List(OutputArgs { format }) => {
            let silences = AuditServiceClient::new(connection).list_silences(v1::ListSilencesRequest {}).await?;
            let silences: Vec<_> = silences.into_inner().try_collect().await?;
            if silences.is_empty() && format == Format::Table {
                output::note("no silence holds now");
            }
            let columns = ["id", "covers", "rule", "from", "until", "author", "reason"];
            output::print_rows(format, columns, silences.into_iter().map(row))?;
        }
        Command::End { id } => {
            AdminServiceClient::new(connection).end_silence(v1::EndSilenceRequest { id }).await?;
            output::say(format_args!("Ended silence {id}."));
        }
    }
    Ok(Outcome::Fine)
}

fn covered(silence: &v1::Silence) -> String {
    let cards =
        silence.cards.iter().cloned().map(CardKey::from).map(|card| format!("{} ({})", card.node, card.description()));
    silence.nodes.clone() + &cards.collect::<Vec<_>>().join(" and ")
}

fn row(silence: v1::Silence) -> [Value<'static>; 7] {
    let time = |micros: i64| jiff::Timestamp::from_second(micros / 1_000_000).ok().into();
    let covers = covered(&silence).into();
    [
        silence.id.into(),
        covers,
        silence.rule.into(),
        time(silence.from),
        time(silence.until),
        silence.author.into(),
        silence.reason.into(),
    ]
}
