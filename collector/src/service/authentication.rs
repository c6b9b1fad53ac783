//! Who a secret stands for.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use foldhash::HashMap;
use gpucensus_proto::token::{Secret, Sha256};

use super::Service;
use crate::{
    Error,
    ledger::Credential,
    rate::Allowance,
    records::{NodeId, TokenRecord, TokenStatus},
    store::Subjects,
};

/// From one address, at once and again each minute. Valid secrets from it always work.
const FAILED_LOGINS_PER_MINUTE: u32 = 30;
const MAX_ADDRESSES_REMEMBERED: usize = 65_536;

#[derive(Debug, Clone)]
pub enum Caller {
    Token(Arc<TokenRecord>),
    Node(NodeId, Sha256),
}

#[derive(Default)]
pub(super) struct FailedLogins(Mutex<HashMap<IpAddr, Allowance>>);

impl FailedLogins {
    fn is_within_limit(&self, address: IpAddr) -> bool {
        let addresses = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        addresses.get(&address).is_none_or(|it| it.has_any(FAILED_LOGINS_PER_MINUTE, Instant::now()))
    }

    /// Counts one, and says whether it is within the limit.
    fn allow(&self, address: IpAddr) -> bool {
        let (mut addresses, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        if addresses.len() >= MAX_ADDRESSES_REMEMBERED {
            addresses.clear();
        }
        addresses.entry(address).or_default().spend(FAILED_LOGINS_PER_MINUTE, now)
    }
}

impl Service {
    /// `text` is a secret or a whole token.
    pub async fn authenticate(&self, text: &str, from: IpAddr) -> Result<Caller, Error> {
        let secret = text.parse::<Secret>().ok().map(|secret| secret.hash());
        let find = || secret.and_then(|secret| self.caller(secret).transpose()).transpose();
        if let Ok(Some(caller)) = find() {
            return Ok(caller);
        }
        if secret.is_some() && matches!(find(), Ok(None)) {
            // It may be an archived node's, or another collector may have made it a moment ago.
            // While the database is down, nobody can say.
            match self.failed_logins.is_within_limit(from) {
                true => {
                    self.ledger
                        .apply_to(Subjects { secrets: Vec::from_iter(secret), ..Subjects::default() }, |_| Ok(()))
                        .await?
                }
                false => self.ledger.wait_to_catch_up().await?,
            }
        }
        let refusal = match find() {
            Ok(Some(caller)) => return Ok(caller),
            Ok(None) => Error::Unauthenticated(
                "this collector does not know the token: get one from `gpucensus token create`".into(),
            ),
            Err(refusal) => refusal,
        };
        Err(self.refuse_login(refusal, from))
    }

    pub(super) fn refuse_login(&self, refusal: Error, from: IpAddr) -> Error {
        if !self.failed_logins.allow(from) {
            return Error::OverLimit(format!(
                "more than {FAILED_LOGINS_PER_MINUTE} failed logins a minute from this address: use a valid token"
            ));
        }
        tracing::warn!(%from, "refused a login: {refusal}");
        refusal
    }

    /// `None` if the secret is unknown; an error if it is no longer good.
    pub(crate) fn caller(&self, secret: Sha256) -> Result<Option<Caller>, Error> {
        match self.ledger.published.credential(&secret) {
            None => Ok(None),
            Some(Credential::Node { id, .. }) => Ok(Some(Caller::Node(id, secret))),
            Some(Credential::Token(token)) => match token.status(self.now()) {
                TokenStatus::Active | TokenStatus::Spent => Ok(Some(Caller::Token(token))),
                status => Err(Error::Unauthenticated(format!(
                    "the token {} is {status}: get another from `gpucensus token create`",
                    token.name
                ))),
            },
        }
    }

    /// Returns when `token` is revoked or expires, or the collector stops, with the reason.
    pub(crate) async fn authority_ends(&self, token: &TokenRecord) -> Error {
        let mut views = self.ledger.published.subscribe();
        loop {
            match self.caller(token.secret) {
                Ok(Some(_)) => {}
                Ok(None) => return Error::Unauthenticated("the collector no longer knows the token".into()),
                Err(reason) => return reason,
            }
            let left = token.expires.and_then(|time| time.duration_since(self.now()).try_into().ok());
            tokio::select! {
                Ok(()) = views.changed() => {}
                () = tokio::time::sleep(left.unwrap_or_default()), if token.expires.is_some() => {}
                () = self.stop.cancelled() => return Error::stopping(),
            }
        }
    }
}
