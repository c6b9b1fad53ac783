//! Which secrets to try at which addresses, and keeping what the collector accepts.

use gpucensus_model::Text;
use gpucensus_proto::{
    connection::{self, Connection, Unreachable},
    token::{Address, Secret, Sha256, Target, Token},
};

use super::Join;
use crate::state::{Secrets, StateFolder};

pub const NO_JOIN_TOKEN: &str = "there is no join token: make one with `gpucensus token create --role join`, and \
                                 give it with --join-file or GPUCENSUS_JOIN";

/// One way to reach a collector.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub address: Address,
    /// As it is saved if the route works: `--collector` is not part of it.
    pub target: Target,
}

impl Route {
    pub async fn connect(&self, secret: &Secret) -> Result<Connection, Unreachable> {
        connection::connect(&Target { addresses: vec![self.address.clone()], ..self.target.clone() }, secret).await
    }
}

pub struct Credentials {
    pub node: Text,
    pub join: Option<Join>,
    folder: StateFolder,
    secrets: Secrets,
    /// The confirmed secret is the one that all nodes of this account once shared, so it may be another node's.
    is_borrowed: bool,
    collectors: Vec<Address>,
    /// Which of several addresses comes first: random, to spread a fleet, and the next after each failure.
    turn: usize,
}

impl Credentials {
    pub fn load(folder: StateFolder, node: Text, join: Option<Join>, collectors: Vec<Address>) -> anyhow::Result<Self> {
        let (own, shared) = (folder.load()?, folder.load_shared()?);
        let is_borrowed = own.confirmed.is_none() && shared.is_some();
        let mut secrets = Secrets { confirmed: own.confirmed.or(shared), ..own };
        // One offered under another name came with a cloned image.
        secrets.offered.take_if(|(name, _)| *name != node);
        let credentials = Self { node, join, folder, secrets, is_borrowed, collectors, turn: fastrand::u16(..).into() };
        if credentials.saved().is_empty() {
            credentials.join_token()?;
        }
        Ok(credentials)
    }

    pub fn join_token(&self) -> anyhow::Result<Token> {
        self.join.as_ref().ok_or_else(|| anyhow::anyhow!(NO_JOIN_TOKEN))?.token()
    }

    /// The secrets that a collector may know, the confirmed one first.
    pub fn saved(&self) -> Vec<Token> {
        self.secrets.confirmed.iter().chain(self.secrets.offered.as_ref().map(|offered| &offered.1)).cloned().collect()
    }

    /// Every address of the saved target and of the join token's, so that neither a move nor a new CA strands a node.
    pub fn routes(&self) -> Vec<Route> {
        let mut targets: Vec<_> = self.saved().into_iter().chain(self.join_token().ok()).map(|it| it.target).collect();
        // A token made before the CA changed may still hold the newer address.
        if let [saved, .., given] = &targets[..]
            && !saved.trusted_cas.is_empty()
        {
            targets.push(Target { addresses: given.addresses.clone(), trusted_cas: saved.trusted_cas.clone() });
        }
        let mut routes: Vec<Route> = Vec::new();
        for target in targets {
            let mut addresses = if self.collectors.is_empty() { &target.addresses } else { &self.collectors }.clone();
            let first = self.turn % addresses.len().max(1);
            addresses.rotate_left(first);
            for address in addresses {
                if !routes.iter().any(|it| it.address == address && it.target.trusted_cas == target.trusted_cas) {
                    routes.push(Route { address, target: target.clone() });
                }
            }
        }
        routes
    }

    /// The routes on which this token's secret may travel: one made for TLS never goes in plain text.
    pub fn routes_for(&self, token: &Token) -> Vec<Route> {
        let mut routes = self.routes();
        routes.retain(|route| token.target.trusted_cas.is_empty() || !route.target.trusted_cas.is_empty());
        routes
    }

    /// The name that the secret must stand for. With no join token, the secret is all there is, whoever's it is.
    pub fn only_as(&self) -> Option<String> {
        (self.is_borrowed && self.join.is_some()).then(|| self.node.to_string())
    }

    pub fn next_turn(&mut self) {
        self.turn += 1;
    }

    /// The secret to enrol with, safely on disk. It is never one that a collector has confirmed and since revoked.
    pub fn offer(&mut self, target: &Target) -> anyhow::Result<Secret> {
        let secret = self.secrets.offered.as_ref().map_or_else(Secret::generate, |(_, token)| token.secret.clone());
        if self.secrets.offered.is_none() {
            let offered = Some((self.node.clone(), Token { secret: secret.clone(), target: target.clone() }));
            let secrets = Secrets { offered, confirmed: self.secrets.confirmed.clone().filter(|_| !self.is_borrowed) };
            self.folder.save(&secrets)?;
            self.secrets = secrets;
        }
        Ok(secret)
    }

    /// Keeps a secret that the collector accepted, with the CAs that it says to trust from now on.
    pub fn confirm(&mut self, secret: &Secret, target: &mut Target, trusted_cas: &[String]) {
        let told: Result<Vec<Sha256>, _> = trusted_cas.iter().map(|fingerprint| fingerprint.parse()).collect();
        // Over plain text nobody vouches for the list, and the address speaks no TLS.
        if let Some(told) = told.ok().filter(|told| !told.is_empty() && !target.trusted_cas.is_empty()) {
            target.trusted_cas = told;
        }
        let secrets =
            Secrets { confirmed: Some(Token { secret: secret.clone(), target: target.clone() }), offered: None };
        if std::mem::take(&mut self.is_borrowed) || secrets != self.secrets {
            // The secret is on disk already, so a full disk need not stop the reports.
            if let Err(error) = self.folder.save(&secrets) {
                tracing::warn!("{error:#}");
            }
            self.secrets = secrets;
        }
    }
}
