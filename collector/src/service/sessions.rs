//! Browsers' sessions, and the one-time links that open them.
//!
//! A session is a token's secret and a deadline, encrypted with a key from the database. So every collector of an
//! inventory can read it, it ends with its token or when it is logged out,
//! and neither a cookie nor a copy of the database gives the token away.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use gpucensus_proto::token::{Secret, Sha256};
use jiff::Timestamp;

use super::{Caller, Service};
use crate::{Error, clock::has_passed, records::TokenRecord};

pub const SESSION_LIFETIME: Duration = Duration::from_hours(12);
const LINK_LIFETIME: Duration = Duration::from_hours(1);

pub struct Sessions {
    key: RandomizedNonceKey,
    links: Mutex<Vec<Link>>,
}

struct Link {
    code: Sha256,
    /// Not on the collector's clock, which the demo moves by weeks.
    made: Instant,
    token: Secret,
}

impl Default for Sessions {
    fn default() -> Self {
        Self::new(&Secret::generate())
    }
}

impl Sessions {
    pub fn new(key: &Secret) -> Self {
        let key = RandomizedNonceKey::new(&AES_256_GCM, &key.hash().0).expect("a hash has the length of a key");
        Self { key, links: Mutex::default() }
    }

    fn seal(&self, token: &Secret, start: Timestamp) -> String {
        let mut bytes = format!("{start} {}", token.expose()).into_bytes();
        let nonce = self.key.seal_in_place_append_tag(Aad::empty(), &mut bytes).expect("a short text can be sealed");
        hex::encode(nonce.as_ref()) + &hex::encode(bytes)
    }

    fn open(&self, session: &str) -> Option<(Secret, Timestamp)> {
        let mut bytes = hex::decode(session).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
        let (start, token) = str::from_utf8(text).ok()?.split_once(' ')?;
        Some((token.parse().ok()?, start.parse().ok()?))
    }

    fn links(&self) -> MutexGuard<'_, Vec<Link>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Service {
    /// The text of a cookie. The caller has checked that `token` may read.
    pub(crate) fn start_session(&self, token: &Secret) -> String {
        self.site.sessions.seal(token, self.now())
    }

    pub(crate) fn resume_session(&self, session: &str) -> Result<Caller, Error> {
        self.live_session(session).map(|(token, _)| Caller::Token(token))
    }

    /// Ends it on every collector, and so for every copy of its cookie.
    pub(crate) async fn end_session(&self, session: &str) -> Result<(), Error> {
        let Ok((token, start)) = self.live_session(session) else { return Ok(()) };
        self.ledger
            .apply(move |draft| {
                draft.end_session(&token.name, start);
                Ok(())
            })
            .await
    }

    /// Its token and its start, if it has not ended.
    fn live_session(&self, session: &str) -> Result<(Arc<TokenRecord>, Timestamp), Error> {
        let ended = || Error::Unauthenticated("the session has ended: log in again".into());
        let (secret, start) = self.site.sessions.open(session).ok_or_else(ended)?;
        let Some(Caller::Token(token)) = self.caller(secret.hash())? else { return Err(ended()) };
        let logged_out = self.ledger.published.view().registers.ended_sessions;
        if has_passed(SESSION_LIFETIME, start, self.now())
            || logged_out.get(&token.name).is_some_and(|it| it.has(start))
        {
            return Err(ended());
        }
        Ok((token, start))
    }

    /// A code that this collector will exchange for `token` once.
    pub(crate) fn issue_login_code(&self, token: Secret) -> Secret {
        let code = Secret::generate();
        self.site.sessions.links().push(Link { code: code.hash(), made: Instant::now(), token });
        code
    }

    pub(crate) fn redeem_login_code(&self, code: &str, from: IpAddr) -> Result<Secret, Error> {
        let code = Sha256::of(code.as_bytes());
        let link = self.site.sessions.links().extract_if(.., |link| link.code == code).next();
        link.filter(|link| link.made.elapsed() < LINK_LIFETIME).map(|link| link.token).ok_or_else(|| {
            let refusal = "that link has been used, or is more than an hour old: log in with a token";
            self.refuse_login(Error::Unauthenticated(refusal.into()), from)
        })
    }
}
