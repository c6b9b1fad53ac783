//! All that is known of one node, or of the cards with one UUID or serial number.

use std::sync::Arc;

use gpucensus_model::{Change, Field, Filter, Finding, GpuUuid, PciAddress, Value, fields, filter::condition, limits};
use jiff::Timestamp;

use super::{Service, audit::Surveyed};
use crate::{
    Error,
    query::{self, Cost, Match, Notes},
    records::Position,
    store::CardPlace,
};

/// A placeholder serial could match a whole fleet.
const MAX_NODES: usize = 16;

#[derive(Debug, Clone)]
pub enum Subject {
    Node(String),
    /// A UUID, or a serial number, which the GPUs of one board share.
    Card(String),
    /// Either; a node's name wins.
    Name(String),
    /// For a card with no UUID: its node, and its slot or index.
    Slot(String, PciAddress),
    Index(String, u8),
}

pub struct Shown {
    pub is_node: bool,
    /// The node with all its GPUs, or each node with the cards that were asked for.
    pub nodes: Vec<Match>,
    /// The cards have left, and `nodes` are as they were when they last held them.
    pub departed: bool,
    pub findings: Vec<Finding>,
    /// Of cards, oldest first.
    pub history: Vec<Change>,
    pub notes: Notes,
}

impl Service {
    pub async fn show(&self, subject: Subject, at: Option<Timestamp>) -> Result<Shown, Error> {
        let Surveyed { survey, standing, .. } = self.survey(at).await?;
        let mut shown = Shown {
            is_node: false,
            nodes: vec![],
            departed: false,
            findings: vec![],
            history: vec![],
            notes: self.notes(at),
        };
        if let Subject::Node(name) | Subject::Name(name) = &subject
            && let Some(node) = survey.snapshot.node(name)
        {
            (shown.is_node, shown.findings) = (true, survey.findings_of(name, |_| true, &standing));
            shown.nodes.push(whole(node));
            return Ok(shown);
        }

        let filter = self.cards_filter(&subject)?;
        shown.nodes = self.ask(at, Cost::of_filter(&filter), move |it| query::matches(it, &filter, false)).await?.0;
        if let Subject::Node(name) | Subject::Name(name) = &subject
            && shown.nodes.is_empty()
            && let Some(node) = self.add_named(Arc::default(), vec![name.into()], at).await?.node(name)
        {
            return Ok(Shown { is_node: true, nodes: vec![whole(node)], ..shown });
        }
        shown.nodes.truncate(MAX_NODES);
        for found in &shown.nodes {
            let is_wanted = |gpu: &_| found.gpus().any(|wanted| wanted == gpu);
            shown.findings.extend(survey.findings_of(&found.node.name, is_wanted, &standing));
        }
        match self.add_past(&subject, at, &mut shown).await {
            // The present needs no database.
            Err(error) if !shown.nodes.is_empty() => {
                shown.notes.hints.push(format!("its history is left out: {error}"))
            }
            outcome => outcome?,
        }
        if shown.nodes.is_empty() && shown.history.is_empty() {
            return Err(subject.not_found());
        }
        Ok(shown)
    }

    /// Retired nodes that are still in memory are searched too.
    fn cards_filter(&self, subject: &Subject) -> Result<Filter, Error> {
        let in_node = |node: &str, field: Field, value: Value<'_>| {
            format!("{} and {}", condition(&fields::NODE, &node.into()), condition(&field, &value))
        };
        let cards = match subject {
            Subject::Node(name) => condition(&fields::NODE, &name.as_str().into()),
            Subject::Card(id) | Subject::Name(id) => {
                limits::check_text("the name", id, limits::MAX_TEXT)?;
                condition(
                    &if id.parse::<GpuUuid>().is_ok() { fields::UUID } else { fields::SERIAL },
                    &id.as_str().into(),
                )
            }
            Subject::Slot(node, pci) => in_node(node, fields::PCI, (*pci).into()),
            Subject::Index(node, index) => in_node(node, fields::INDEX, (*index).into()),
        };
        Filter::parse(&format!("{cards} and (node_status = retired or node_status != retired)"), self.now())
            .map_err(|error| Error::Invalid(error.message))
    }

    /// Adds the cards' history, and if no node holds them, where they last were.
    async fn add_past(&self, subject: &Subject, at: Option<Timestamp>, shown: &mut Shown) -> Result<(), Error> {
        let mut cards: Vec<_> = shown.nodes.iter().flat_map(Match::gpus).filter_map(|gpu| gpu.uuid).collect();
        if let Subject::Card(id) | Subject::Name(id) = subject {
            cards.extend(self.cards_named(id).await?);
        }
        cards.sort_unstable();
        cards.dedup();
        shown.history = self.lives_of(&cards).await?;
        shown.history.retain(|change| at.is_none_or(|at| change.time <= at));
        shown.notes.history_begins = self.history_begins(None).await?;
        if shown.nodes.is_empty() {
            for uuid in cards {
                shown.nodes.extend(self.last_place(uuid, at).await.map_err(Error::database)?);
            }
            shown.departed = true;
            shown.notes.hints.push("no node in service holds this card any more: this is how it was last known".into());
        }
        Ok(())
    }

    async fn last_place(&self, uuid: GpuUuid, at: Option<Timestamp>) -> anyhow::Result<Option<Match>> {
        let (mut session, until) = (self.store.session().await?, at.map_or(Position::MAX, Timestamp::as_microsecond));
        let mut places = Vec::new();
        for (node, _) in session.stays_of_card(uuid).await? {
            places.extend(session.last_holding(&node, CardPlace::Uuid(uuid), until).await?);
        }
        Ok(places.into_iter().max_by_key(|(position, _)| *position).map(|(_, node)| {
            let positions =
                (0..).zip(node.gpus.iter()).filter(|(_, gpu)| gpu.uuid == Some(uuid)).map(|it| it.0).collect();
            let mut node = Arc::new(node);
            self.ledger.published.view().registers.label_cards(&mut node);
            Match { node, positions }
        }))
    }
}

fn whole(node: &Arc<gpucensus_model::Node>) -> Match {
    Match { node: Arc::clone(node), positions: (0..node.gpus.len() as u32).collect() }
}

impl Subject {
    fn not_found(&self) -> Error {
        Error::NotFound(match self {
            Self::Node(name) => format!("no node is named {name:.80}: the list of nodes has their names"),
            Self::Name(name) => {
                format!("no node, UUID or serial number is \"{name:.80}\": the lists of nodes and GPUs have them")
            }
            Self::Card(_) | Self::Slot(..) | Self::Index(..) => {
                "there is no such card: the list of GPUs has them all".into()
            }
        })
    }
}
