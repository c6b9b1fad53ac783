//! `gpucensus token`.

use std::time::Duration;

use gpucensus_model::Value;
use gpucensus_proto::{
    time_from_wire,
    v1::{self, admin_service_client::AdminServiceClient},
};

use super::{Outcome, database::DatabaseArgs, labels::label};
use crate::{
    client::ClientArgs,
    output::{self, OutputArgs},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token and print it, this once
    Create {
        /// join may only enrol nodes, read may only query, admin may do all
        #[arg(long, value_parser = ["join", "read", "admin"])]
        role: String,
        /// Its name in lists and in the history [default: the role and a number]
        #[arg(long)]
        name: Option<String>,
        /// How long it works, such as 12h or 30d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
        /// How many nodes it may enrol [default: any number]
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
        /// A label that it fixes on the nodes that it enrols
        #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
        label: Vec<(String, String)>,
        /// Its nodes retire by themselves after an hour offline, and new machines may reuse their names
        #[arg(long)]
        ephemeral: bool,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// List the tokens, without their secrets
    List {
        #[command(flatten)]
        output: OutputArgs,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Revoke a token and end its streams; nodes that it enrolled keep working
    Revoke {
        name: String,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// Make an admin token with access to the database alone, when the last one is lost
    Recover(DatabaseArgs),
}

pub async fn run(command: Command) -> anyhow::Result<Outcome> {
    let admin = async |client: ClientArgs| client.connect().await.map(AdminServiceClient::new);
    match command {
        Command::Create { role, name, expires, uses, label, ephemeral, client } => {
            let (lifetime_seconds, labels) = (expires.map(|it| it.as_secs()), label.into_iter().collect());
            let request = v1::CreateTokenRequest { role, name, lifetime_seconds, max_uses: uses, labels, ephemeral };
            let made = admin(client).await?.create_token(request).await?.into_inner();
            output::print_line(made.token)?;
            output::say(format_args!("Made the token {}. It cannot be shown again.", made.name));
        }
        Command::List { output, client } => {
            let tokens = admin(client).await?.list_tokens(v1::ListTokensRequest {}).await?.into_inner().tokens;
            let columns = ["name", "role", "status", "created", "expires", "uses", "max_uses", "labels", "ephemeral"];
            output::print_rows(output.format, columns, tokens.into_iter().map(row))?;
        }
        Command::Revoke { name, client } => {
            let answer = admin(client).await?.revoke_token(v1::RevokeTokenRequest { name: name.clone() }).await?;
            output::say(format_args!("Revoked {name}."));
            answer.into_inner().notes.iter().for_each(output::note);
        }
        Command::Recover(database) => {
            output::print_line(gpucensus_collector::recover_admin_token(database.database()?).await?.expose())?;
        }
    }
    Ok(Outcome::Fine)
}

fn row(token: v1::TokenInfo) -> [Value<'static>; 9] {
    [
        token.name.into(),
        token.role.into(),
        token.status.into(),
        time_from_wire(Some(token.created)).into(),
        time_from_wire(token.expires).into(),
        token.uses.into(),
        token.max_uses.into(),
        token.labels.iter().map(|(key, value)| format!("{key}={value}")).collect(),
        token.ephemeral.into(),
    ]
}
