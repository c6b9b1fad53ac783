//! Making and revoking tokens.

use std::time::Duration;

use gpucensus_model::{ChangeKind, Labels, Text, limits};
use gpucensus_proto::token::Sha256;

use super::Draft;
use crate::{
    Error,
    records::{Role, TokenRecord},
};

#[derive(Debug, Clone)]
pub struct NewToken {
    pub role: Role,
    /// `None`: the role and a number.
    pub name: Option<Text>,
    pub lifetime: Option<Duration>,
    pub max_uses: Option<u32>,
    pub labels: Labels,
    pub ephemeral: bool,
}

impl NewToken {
    pub fn new(role: Role) -> Self {
        Self { role, name: None, lifetime: None, max_uses: None, labels: Labels::new(), ephemeral: false }
    }

    fn check(&self) -> Result<(), Error> {
        self.name.iter().try_for_each(|name| limits::check_word("token name", name, "._-@"))?;
        limits::check_labels(&self.labels)?;
        if self.role != Role::Join && (self.max_uses.is_some() || self.ephemeral || !self.labels.is_empty()) {
            return Err(Error::Invalid("only a join token can have uses, labels or --ephemeral".into()));
        }
        if self.max_uses == Some(0) || self.lifetime == Some(Duration::ZERO) {
            return Err(Error::Invalid("a token with no uses or no lifetime could never be used: give more".into()));
        }
        Ok(())
    }
}

impl Draft<'_> {
    /// Returns its name. A secret that is already a token's stays revoked if it was, and takes only `ephemeral`.
    pub fn create_token(&mut self, new: NewToken, secret: Sha256) -> Result<Text, Error> {
        new.check()?;
        let tokens = self.state.tokens();
        if let Some(token) = tokens.values().find(|token| token.secret == secret) {
            if token.role != new.role {
                return Err(Error::Conflict(format!(
                    "that secret is the {} token {}: use another",
                    token.role, token.name
                )));
            }
            let token = TokenRecord::clone(token);
            if token.ephemeral != new.ephemeral {
                self.put_token(TokenRecord { ephemeral: new.ephemeral, ..token.clone() });
            }
            return Ok(token.name);
        }
        let mut numbered = (1..).map(|number| Text::from(format!("{}-{number}", new.role)));
        let name = new.name.or_else(|| numbered.find(|name| !tokens.contains_key(name))).unwrap_or_default();
        if tokens.contains_key(&name) {
            return Err(Error::Conflict(format!(
                "a token is named {name} already, and history uses the name: choose another"
            )));
        }
        let expires = new.lifetime.map(|lifetime| self.now.checked_add(lifetime)).transpose();
        let expires = expires.map_err(|_| Error::Invalid("that lifetime is too long: give none instead".into()))?;
        let NewToken { role, max_uses, labels, ephemeral, .. } = new;
        let (created, uses, revoked) = (self.now, 0, false);
        self.put_token(TokenRecord {
            name: name.clone(),
            role,
            secret,
            created,
            expires,
            uses,
            max_uses,
            labels,
            ephemeral,
            revoked,
        });
        self.note(ChangeKind::TokenCreated, None).after = format!("{name} ({role})").into();
        Ok(name)
    }

    /// Ends the web session that this token began at `start`.
    pub fn end_session(&mut self, token: &str, start: jiff::Timestamp) {
        let mut ended = self.state.registers.ended_sessions.get(token).cloned().unwrap_or_default();
        ended.add(start);
        self.put_entry(token, Some(ended));
    }

    pub fn revoke_token(&mut self, name: &str) -> Result<(), Error> {
        let unknown =
            || Error::NotFound(format!("no token is named {name:.80}: `gpucensus token list` shows the names"));
        let token = TokenRecord::clone(self.state.tokens().get(name).ok_or_else(unknown)?);
        if !token.revoked {
            self.note(ChangeKind::TokenRevoked, None).before = format!("{name} ({})", token.role).into();
            self.put_token(TokenRecord { revoked: true, ..token });
        }
        Ok(())
    }
}
