//! The agent's folder: its secret, the locks, and the pause switch.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use gpucensus_model::Text;
use gpucensus_proto::{private_file, token::Token};
use serde::{Deserialize, Serialize};

use crate::probe::ProbeLock;

const SYSTEM_FOLDER: &str = "/var/lib/gpucensus-agent";
const VERSION: u32 = 1;

#[derive(Debug, Clone)]
pub struct StateFolder {
    pub path: PathBuf,
    /// The account's folder above it, which may hold a secret from before each node had its own.
    shared: Option<PathBuf>,
}

/// The node's secrets, each with the collector that it is for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Secrets {
    /// A collector has accepted it. It is kept until another is accepted, so a refusal by mistake costs nothing.
    pub confirmed: Option<Token>,
    /// Made for this name, and saved before it was offered: the collector may have it though no reply came.
    pub offered: Option<(Text, Token)>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    confirmed: Option<String>,
    #[serde(default)]
    offered: Option<(Text, String)>,
}

impl StateFolder {
    pub fn at(path: PathBuf) -> Self {
        Self { path, shared: None }
    }

    /// The packaged agent's folder where it exists or we are root. Else one in the account's home folder, named after
    /// the node, since a cluster's nodes share their home folders.
    pub fn or_default(chosen: Option<PathBuf>, node: &str) -> anyhow::Result<Self> {
        let system = Path::new(SYSTEM_FOLDER);
        let packaged = || (system.exists() || rustix::process::geteuid().is_root()).then(|| system.to_owned());
        if let Some(path) = chosen.or_else(packaged) {
            return Ok(Self::at(path));
        }
        let xdg = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let states = xdg.or_else(|| Some(env::home_dir()?.join(".local/state")));
        let shared = states.context("there is no home folder: set --state-dir")?.join("gpucensus-agent");
        Ok(Self { path: shared.join("nodes").join(node), shared: Some(shared) })
    }

    pub fn load_shared(&self) -> anyhow::Result<Option<Token>> {
        self.shared.clone().map_or(Ok(None), |path| Ok(Self::at(path).load()?.confirmed))
    }

    /// Makes the folder this agent's alone, for as long as the file stays open.
    pub fn lock(&self) -> anyhow::Result<File> {
        let open = || File::options().create(true).append(true).open(self.path.join("agent.lock"));
        let file = private_file::create_folder(&self.path).and_then(|()| open()).with_context(|| self.unusable())?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                bail!("another agent is using {}: stop it, or give this one its own --state-dir", self.path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| self.unusable()),
        }
    }

    pub fn unusable(&self) -> String {
        format!("cannot use the state folder {} (run as its owner, or choose another --state-dir)", self.path.display())
    }

    pub fn probe_lock(&self) -> ProbeLock {
        ProbeLock(self.path.join("probe.lock"))
    }

    pub fn pause_file(&self) -> PathBuf {
        self.path.join("pause")
    }

    pub fn ecc_file(&self) -> PathBuf {
        self.path.join("ecc.json")
    }

    fn secrets_file(&self) -> PathBuf {
        self.path.join("state.json")
    }

    pub fn load(&self) -> anyhow::Result<Secrets> {
        let path = self.secrets_file();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Secrets::default()),
            bytes => bytes.with_context(|| self.unusable())?,
        };
        // The parsers' own errors could quote the secret.
        let damaged = || anyhow::anyhow!("{} is damaged: delete it, and the agent will enrol again", path.display());
        let version =
            serde_json::from_slice::<serde_json::Value>(&bytes).ok().and_then(|json| json["version"].as_u64());
        if version.is_some_and(|version| version > VERSION.into()) {
            bail!("{} is from a newer agent: upgrade this one, or delete the file to enrol again", path.display());
        }
        let stored: Stored = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        let token = |text: String| text.parse::<Token>().map_err(|_| damaged());
        Ok(Secrets {
            confirmed: stored.confirmed.map(token).transpose()?,
            offered: stored.offered.map(|(name, text)| token(text).map(|token| (name, token))).transpose()?,
        })
    }

    pub fn save(&self, secrets: &Secrets) -> anyhow::Result<()> {
        let stored = Stored {
            version: VERSION,
            confirmed: secrets.confirmed.as_ref().map(Token::expose),
            offered: secrets.offered.as_ref().map(|(name, token)| (name.clone(), token.expose())),
        };
        private_file::write(&self.secrets_file(), format!("{:#}\n", serde_json::json!(stored)))
            .with_context(|| self.unusable())
    }
}
