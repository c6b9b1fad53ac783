//! Labelling cards, and giving each of many nodes its own labels.

use std::sync::Arc;

use foldhash::HashMap;
use gpucensus_model::{CardKey, ChangeKind, Gpu, Labelled, Labelling, Labels, Text, limits};

use super::Draft;
use crate::{Error, registers::Asset};

/// Every collector keeps all of them in memory.
const MAX_LABELLED_CARDS: usize = 2_000_000;

#[derive(Debug, Default)]
pub struct Relabelled {
    /// Rows that changed something.
    pub changed: usize,
    /// Cards that no node lists.
    pub absent: Vec<Labelled>,
}

/// A card that a node lists.
#[derive(Clone)]
struct Listed {
    card: CardKey,
    /// From [`Asset::keys_of`].
    keys: Vec<Text>,
}

impl Listed {
    fn new(node: &Text, gpu: &Gpu) -> Self {
        Self { card: CardKey::new(node, gpu), keys: Asset::keys_of(gpu).collect() }
    }
}

impl Draft<'_> {
    /// Does all rows or none.
    pub fn label_nodes(&mut self, rows: &[Labelling]) -> Result<Relabelled, Error> {
        let names: Vec<Text> = rows.iter().map(|row| row.subject.to_string().into()).collect();
        self.check_known(&names)?;
        let (mut planned, mut outcome) = (HashMap::default(), Relabelled::default());
        for (row, (id, entry)) in rows.iter().zip(names.iter().filter_map(|name| self.state.named(name))) {
            let labels = planned.entry(id).or_insert_with(|| entry.registration.operator_labels.clone());
            outcome.changed += usize::from(edit(labels, row)?);
        }
        for (id, labels) in planned {
            self.edit_registration(id, |registration| registration.operator_labels = labels);
        }
        Ok(outcome)
    }

    /// Does all rows or none.
    pub fn label_cards(&mut self, rows: &[Labelling]) -> Result<Relabelled, Error> {
        let names = rows.iter().filter(|row| matches!(row.subject, Labelled::Node(_)));
        self.check_known(&names.map(|row| row.subject.to_string().into()).collect::<Vec<_>>())?;
        let listed = self.listed_cards(rows);

        let (mut planned, mut outcome) = (HashMap::<Text, Labels>::default(), Relabelled::default());
        let assets = Arc::clone(&self.state.registers.assets);
        let mut plan = |key: &Text, row: &Labelling| {
            let stored = || assets.get(key).map(|asset| Labels::clone(&asset.0)).unwrap_or_default();
            edit(planned.entry(key.clone()).or_insert_with(stored), row)
        };
        let mut touched = Vec::new();
        for row in rows {
            let (cards, mut has_changed) = (self.cards_of(&row.subject, &listed)?, false);
            if cards.is_empty() {
                has_changed = plan(&Asset::key(&row.subject), row)?;
                outcome.absent.push(row.subject.clone());
            }
            for listed in cards {
                // A card's labels are kept under its best key, and must not show through from another.
                let Some((best, others)) = listed.keys.split_last() else { continue };
                let remove = row.remove.iter().chain(row.set.keys()).cloned().collect();
                let clear = Labelling { subject: row.subject.clone(), set: Labels::new(), remove };
                for key in others {
                    has_changed |= plan(key, &clear)?;
                }
                has_changed |= plan(best, row)?;
                touched.push(listed);
            }
            outcome.changed += usize::from(has_changed);
        }
        if assets.len() + planned.keys().filter(|key| !assets.contains_key(*key)).count() > MAX_LABELLED_CARDS {
            return Err(Error::OverLimit(format!("at most {MAX_LABELLED_CARDS} cards can have labels: remove some")));
        }

        for (key, labels) in planned {
            self.put_entry(&key, (!labels.is_empty()).then(|| Asset(labels.into())));
        }
        touched.sort_by(|a, b| a.keys.cmp(&b.keys));
        touched.dedup_by(|a, b| a.keys == b.keys);
        for Listed { card, keys } in touched {
            let [before, after] = [&assets, &self.state.registers.assets].map(|assets| {
                let labels = keys.iter().filter_map(|key| assets.get(key)).flat_map(|asset| Labels::clone(&asset.0));
                labels.collect::<Labels>()
            });
            self.note_labels(&card, &before, &after);
        }
        self.state.label_cards();
        Ok(outcome)
    }

    /// The cards that `rows` name by a serial number or a UUID, by [`Asset::key`].
    fn listed_cards(&self, rows: &[Labelling]) -> HashMap<Text, Vec<Listed>> {
        let mut listed: HashMap<_, _> = rows.iter().map(|row| (Asset::key(&row.subject), Vec::new())).collect();
        for node in self.state.entries().filter_map(|(_, entry)| entry.node()) {
            for (gpu, key) in node.gpus.iter().flat_map(|gpu| Asset::keys_of(gpu).map(move |key| (gpu, key))) {
                if let Some(cards) = listed.get_mut(&key) {
                    cards.push(Listed::new(&node.name, gpu));
                }
            }
        }
        listed
    }

    fn cards_of(&self, subject: &Labelled, listed: &HashMap<Text, Vec<Listed>>) -> Result<Vec<Listed>, Error> {
        let Labelled::Node(name) = subject else {
            if self.state.named(&subject.to_string()).is_some() {
                return Err(Error::Invalid(format!(
                    "{subject} is a node: give a card's serial number or UUID, or use `node label`"
                )));
            }
            return Ok(listed[&Asset::key(subject)].clone());
        };
        let gpus =
            self.state.named(name).and_then(|(_, entry)| entry.node()).into_iter().flat_map(|node| node.gpus.iter());
        let cards: Vec<_> = gpus.map(|gpu| Listed::new(name, gpu)).filter(|card| !card.keys.is_empty()).collect();
        if cards.is_empty() {
            return Err(Error::NotFound(format!(
                "nothing was changed, because {name} has no card with a serial number or a UUID: remove its row"
            )));
        }
        Ok(cards)
    }

    fn note_labels(&mut self, card: &CardKey, before: &Labels, after: &Labels) {
        let keys = before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)));
        for key in keys.filter(|key| before.get(*key) != after.get(*key)) {
            let change = self.note_of_card(ChangeKind::FieldChanged, &card.node, Some(card));
            change.field = Some(format!("card.{key}").into());
            [change.before, change.after] = [before, after].map(|labels| labels.get(key).map(Text::as_str).into());
        }
    }
}

/// Returns whether `row` changed them.
fn edit(labels: &mut Labels, row: &Labelling) -> Result<bool, Error> {
    let before = labels.clone();
    row.apply(labels);
    limits::check_labels(labels)?;
    Ok(*labels != before)
}
