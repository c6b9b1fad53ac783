//! Finding a token, and connecting to the collector that it names.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
pub use gpucensus_collector::embedded;
use gpucensus_proto::{
    connection::{self, Connection},
    token::{Address, Token},
};

use crate::folders;

pub use gpucensus_proto::token::MAX_TOKEN_FILE_BYTES;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ClientArgs {
    /// A file that holds the token [default: GPUCENSUS_TOKEN, `gpucensus login`, or this account's collector]
    #[arg(long, env = "GPUCENSUS_TOKEN_FILE", value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// Reach the collector here, not at the token's address
    #[arg(long, env = "GPUCENSUS_COLLECTOR", value_name = "HOST:PORT", value_delimiter = ',', global = true)]
    collector: Vec<Address>,
    /// Use the admin token in this collector's folder
    #[arg(long, env = "GPUCENSUS_DATA_DIR", value_name = "DIR", global = true)]
    pub data_dir: Option<PathBuf>,
}

impl ClientArgs {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let token = self.token()?;
        Ok(connection::connect(&token.target, &token.secret).await?)
    }

    pub fn token(&self) -> anyhow::Result<Token> {
        Ok(self.redirect(self.find_token()?))
    }

    /// `token`, with the addresses of `--collector` if any were given.
    pub fn redirect(&self, mut token: Token) -> Token {
        if !self.collector.is_empty() {
            token.target.addresses.clone_from(&self.collector);
        }
        token
    }

    fn find_token(&self) -> anyhow::Result<Token> {
        if let Some(file) = &self.token_file {
            return read_token_file(file);
        }
        if let Some(text) = env::var_os("GPUCENSUS_TOKEN").filter(|text| !text.is_empty()) {
            return text.to_string_lossy().parse().context("GPUCENSUS_TOKEN");
        }
        let admin_token = |folder: PathBuf| folder.join(folders::ADMIN_TOKEN_FILE);
        let login = folders::login_file().ok();
        let files = match self.data_dir.clone() {
            Some(named) => vec![Some(admin_token(named)), login],
            None => vec![
                login,
                folders::data_dir().ok().map(admin_token),
                Some(admin_token(folders::SYSTEM_DATA_DIR.into())),
            ],
        };
        match files.into_iter().flatten().chain([folders::SITE_TOKEN_FILE.into()]).find(|file| file.exists()) {
            Some(file) => read_token_file(&file),
            None => bail!(
                "there is no token to reach a collector with: start one with `gpucensus serve --local`, \
                 run `gpucensus login` with a token, or set GPUCENSUS_TOKEN"
            ),
        }
    }
}

pub fn read_token_file(path: &Path) -> anyhow::Result<Token> {
    Ok(gpucensus_proto::token::read_file(path)?)
}
