//! What operators do: imports, edits of nodes, and tokens.

use std::sync::Arc;

use gpucensus_model::{Report, Text, hostlist, limits, natural};
use gpucensus_proto::token::{Secret, Token};

use super::Service;
use crate::{
    Error,
    ledger::{Holdings, Imported, NewToken, NodeEdit},
    records::{Role, TokenRecord, TokenStatus},
    store::Subjects,
};

/// Imported nodes in one operation, so that a large import does not hold up agents and queries.
const IMPORTS_AT_ONCE: usize = 64;

impl Service {
    /// One outcome for each report, which comes with its digest.
    pub(crate) async fn import(
        &self,
        actor: &Text,
        reports: Vec<Result<(Report, u64), Error>>,
    ) -> Result<Vec<Result<Imported, Error>>, Error> {
        let check = |report: Result<(Report, u64), Error>| {
            let (mut report, digest) = report?;
            limits::check_node_name(&report.node)?;
            self.check_report(&mut report).map(|()| (report, digest))
        };
        let mut reports = reports.into_iter().map(check).peekable();
        let mut operations = Vec::new();
        while reports.peek().is_some() {
            let (actor, chunk) = (actor.clone(), Vec::from_iter(reports.by_ref().take(IMPORTS_AT_ONCE)));
            let reports = || chunk.iter().flatten().map(|(report, _)| report);
            let cards = reports().flat_map(|report| &report.gpus).filter_map(|gpu| gpu.uuid).collect();
            let subjects = Subjects { cards, ..Subjects::named(reports().map(|report| report.node.clone())) };
            operations.push(self.ledger.apply_to(subjects, move |draft| {
                let draft = draft.by(actor);
                Ok(Vec::from_iter(
                    chunk.into_iter().map(|it| it.and_then(|(report, digest)| draft.import(report, digest))),
                ))
            }));
        }
        Ok(futures_util::future::try_join_all(operations).await?.into_iter().flatten().collect())
    }

    /// `nodes` is a host list. Returns how many changed.
    pub async fn edit_nodes(&self, actor: Text, nodes: &str, edit: NodeEdit) -> Result<usize, Error> {
        let names = names_in(nodes)?;
        self.ledger
            .apply_to(Subjects::named(names.clone()), move |draft| draft.by(actor).edit_nodes(&names, &edit))
            .await
    }

    pub async fn rename_node(&self, actor: Text, old: Text, new: Text) -> Result<(), Error> {
        let subjects = Subjects::named([old.clone(), new.clone()]);
        self.ledger.apply_to(subjects, move |draft| draft.by(actor).rename_node(&old, new)).await
    }

    /// What the nodes held, and how many changes their history had.
    pub(crate) async fn delete_nodes(
        &self,
        actor: Text,
        nodes: &str,
        is_dry_run: bool,
    ) -> Result<(Holdings, u64), Error> {
        let names = names_in(nodes)?;
        let changes =
            async { self.store.session().await?.count_changes(&names).await }.await.map_err(Error::database)?;
        let subjects = Subjects::named(names.clone());
        Ok((
            self.ledger.apply_to(subjects, move |draft| draft.by(actor).delete_nodes(&names, is_dry_run)).await?,
            changes,
        ))
    }

    /// What to tell an operator who has reset nodes.
    pub(crate) fn note_on_reset(&self) -> String {
        if self.has_active_token(Role::Join) {
            "an agent enrols again only if it still has a join token that works; if it has none, give it one with --join-file".into()
        } else {
            "no join token works just now, so these nodes cannot enrol again: make one with `gpucensus token create --role join`".into()
        }
    }

    /// What to tell an operator who has revoked a token.
    pub(crate) fn note_on_revoking(&self) -> Option<String> {
        let advice =
            "that was the last admin token: make another with `gpucensus token recover`, on the collector's machine";
        (!self.has_active_token(Role::Admin)).then(|| advice.into())
    }

    fn has_active_token(&self, role: Role) -> bool {
        self.tokens().iter().any(|token| token.role == role && token.status(self.now()) == TokenStatus::Active)
    }

    /// Returns its name, and the token. With a `secret` that is registered already, it changes nothing.
    pub async fn create_token(&self, actor: Text, new: NewToken, secret: Secret) -> Result<(Text, Token), Error> {
        let hash = secret.hash();
        let name = self.ledger.apply(move |draft| draft.by(actor).create_token(new, hash)).await?;
        Ok((name, Token { secret, target: self.target() }))
    }

    pub(crate) async fn revoke_token(&self, actor: Text, name: String) -> Result<(), Error> {
        self.ledger.apply(move |draft| draft.by(actor).revoke_token(&name)).await
    }

    pub(crate) fn tokens(&self) -> Vec<Arc<TokenRecord>> {
        let mut tokens = self.ledger.published.tokens();
        tokens.sort_by(|a, b| natural::compare(&a.name, &b.name));
        tokens
    }

    /// Whether this is the secret of an admin token that still works.
    pub fn is_admin(&self, secret: &Secret) -> bool {
        matches!(self.caller(secret.hash()), Ok(Some(super::Caller::Token(token))) if token.role == Role::Admin)
    }
}

fn names_in(host_list: &str) -> Result<Vec<Text>, Error> {
    let names = hostlist::expand_distinct(host_list)?;
    if names.is_empty() {
        return Err(Error::Invalid("name at least one node, such as gpu[001-064]".into()));
    }
    Ok(names)
}
