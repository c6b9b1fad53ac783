//! Silences, as operators add, list and end them.

use gpucensus_model::Text;

use super::Service;
use crate::{Error, ledger::NewSilence, registers::Silence};

impl Service {
    pub(crate) async fn add_silence(&self, actor: Text, mut new: NewSilence) -> Result<Silence, Error> {
        let policy = self.policy_in_force().await?.parsed;
        if let Some(typed) = &new.rule {
            let unknown =
                || Error::Invalid(format!("there is no rule {typed:.80}: use the name that `gpucensus audit` prints"));
            new.rule = Some(policy.find_rule(typed).ok_or_else(unknown)?);
        }
        self.ledger.apply(move |draft| draft.by(actor).add_silence(new, |node| policy.expects(node))).await
    }

    pub(crate) async fn end_silence(&self, actor: Text, id: u64) -> Result<(), Error> {
        self.ledger.apply(move |draft| draft.by(actor).end_silence(id)).await
    }

    /// Those that hold now, oldest first.
    pub(crate) fn silences(&self) -> Vec<Silence> {
        let (all, now) = (self.ledger.published.view().registers.silences, self.now());
        all.values().filter(|silence| now < silence.until).cloned().collect()
    }
}
