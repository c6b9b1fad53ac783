//! Labels for cards, and for many nodes at once.

use foldhash::HashSet;
use gpucensus_model::{Labelled, Labelling, Text, limits};

use super::Service;
use crate::{Error, ledger::Relabelled, registers::Asset, store::Subjects};

impl Service {
    pub(crate) async fn label_nodes(&self, actor: Text, rows: Vec<Labelling>) -> Result<Relabelled, Error> {
        check(&rows)?;
        let subjects = Subjects::named(rows.iter().map(|row| row.subject.to_string().into()));
        self.ledger.apply_to(subjects, move |draft| draft.by(actor).label_nodes(&rows)).await
    }

    /// Of the cards that no node lists, the answer keeps those that none ever did.
    pub(crate) async fn label_cards(&self, actor: Text, mut rows: Vec<Labelling>) -> Result<Relabelled, Error> {
        check(&rows)?;
        for row in &mut rows {
            row.set = std::mem::take(&mut row.set)
                .into_iter()
                .map(|(key, value)| (key.to_ascii_lowercase(), value))
                .collect();
            row.remove.iter_mut().for_each(|key| key.make_ascii_lowercase());
        }
        let mut outcome = self.ledger.apply(move |draft| draft.by(actor).label_cards(&rows)).await?;
        if outcome.absent.is_empty() {
            return Ok(outcome);
        }
        let mut never_seen: HashSet<_> = outcome.absent.iter().map(Asset::key).collect();
        let strike = |uuid, serial: &str| {
            never_seen.remove(&Asset::key(&Labelled::Uuid(uuid)));
            never_seen.remove(&Asset::key(&Labelled::Serial(serial.into())));
        };
        async { self.store.session().await?.each_card(strike).await }.await.map_err(Error::database)?;
        outcome.absent.retain(|card| never_seen.remove(&Asset::key(card)));
        Ok(outcome)
    }
}

fn check(rows: &[Labelling]) -> Result<(), Error> {
    if rows.len() > Labelling::MAX_AT_ONCE {
        return Err(Error::OverLimit(format!("that is more than {} rows: split them", Labelling::MAX_AT_ONCE)));
    }
    for Labelling { subject, set, remove } in rows {
        if let Labelled::Serial(name) | Labelled::Node(name) = subject {
            limits::check_text("a name", name, limits::MAX_TEXT)?;
            if name.is_empty() {
                return Err(Error::Invalid("a row names no card or node: give its name".into()));
            }
        }
        limits::check_labels(set)?;
        if remove.len() > limits::MAX_LABELS {
            return Err(Error::Invalid(format!("remove at most {} labels at once", limits::MAX_LABELS)));
        }
    }
    Ok(())
}
