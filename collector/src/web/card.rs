//! One card, with all its properties and its history. Two GPUs on a board share a serial number, and so a page.

use gpucensus_model::{Field, Gpu, Kind, Node, Row, Value, fields};
use maud::{Markup, html};

use super::{Link, Page, Visit, changes, controls, findings, node, parts};
use crate::{
    Error, Shown, Subject,
    http::params::{AT, Param, Params},
};

const ID: Param = Param::text("id", "A UUID or a serial number");
const NODE: Param = Param::text("node", "For a card with no UUID: its node");
const PCI: Param = Param::text("pci", "With `node`: its slot");
const INDEX: Param = Param::count("index", "With `node`: its index");
/// The fields that [`link`] takes.
pub const KEYS: [Field; 4] = [fields::NODE, fields::UUID, fields::PCI, fields::INDEX];
/// The columns of a table of GPUs that lead to the card.
pub const LINKED: [Field; 3] = [fields::INDEX, fields::MODEL, fields::UUID];
const MAX_CARDS: usize = 8;

pub static PAGE: Page = Page {
    path: "/card",
    title: "Card",
    subject: Some(|params| Vec::from_iter([ID, NODE, PCI, INDEX].iter().filter_map(|it| params.get(it))).join(" ")),
    params: &[ID, NODE, PCI, INDEX, AT],
    controls: |visit| controls::form(visit, &[ID, NODE, PCI, INDEX], "Show", &controls::at(visit)),
    content: |visit| Box::pin(content(visit)),
};

pub fn link(visit: &Visit, [node, uuid, pci, index]: [&Value<'_>; 4]) -> Option<Link> {
    let link = visit.link(PAGE.path);
    if !uuid.is_null() {
        return Some(link.set(ID.name, uuid));
    }
    let (param, place) = [(PCI, pci), (INDEX, index)].into_iter().find(|(_, place)| !place.is_null())?;
    Some(link.set(NODE.name, node).set(param.name, place))
}

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let Shown { nodes, departed, findings, mut history, notes, .. } =
        visit.service.show(subject(&visit.params)?, visit.at()?).await?;
    let cards = Vec::from_iter(nodes.iter().flat_map(|it| it.gpus().map(|gpu| (&*it.node, gpu))));
    let uuid = cards.first().and_then(|(_, gpu)| gpu.uuid).map(|uuid| uuid.to_string());
    history.reverse();
    let history = match visit.params.get(&ID).or(uuid.as_deref()) {
        Some(id) => {
            let all = Link::to("/api/v1/history").set("card", id).set("format", "csv");
            let all = (history.len() > changes::CHANGES_ON_A_PAGE).then_some(all);
            parts::panel("History", all, &changes::table(visit, &history))
        }
        None => {
            parts::panel("History", None, &parts::nothing("It has no UUID, so its changes are on its node's page."))
        }
    };
    Ok(html! {
        (parts::notes(&notes))
        @if cards.len() > 1 {
            p.standing {
                (parts::counted(cards.len(), "GPU")) " answer to this"
                @if cards.len() > MAX_CARDS { "; the first " (MAX_CARDS) " are shown" } "."
            }
        }
        @for finding in &findings { (findings::whole(visit, finding)) }
        @for (node, gpu) in cards.iter().take(MAX_CARDS) { (properties(visit, node, gpu, departed)) }
        (history)
    })
}

fn subject(params: &Params) -> Result<Subject, Error> {
    let (pci, index) = (params.read(&PCI, str::parse)?, params.count(&INDEX)?);
    match (params.get(&ID), params.get(&NODE), pci, index) {
        (Some(id), ..) => Ok(Subject::Card(id.into())),
        (None, Some(node), Some(pci), _) => Ok(Subject::Slot(node.into(), pci)),
        (None, Some(node), None, Some(index)) => Ok(Subject::Index(node.into(), index)),
        _ => Err(Error::Invalid("name a card: give id, or node with pci or index".into())),
    }
}

fn properties(visit: &Visit, node: &Node, gpu: &Gpu, departed: bool) -> Markup {
    let row = Row { node, gpu: Some(gpu) };
    let (of_gpu, of_node): (Vec<_>, Vec<_>) = Field::all().partition(|field| field.scope().is_of_gpu());
    let attributes = Vec::from_iter(Field::attributes_of([gpu]));
    let instances = html! {
        @for instance in &gpu.mig_devices {
            tr { @for (kind, value) in [
                (Kind::Text, Value::from(&instance.profile)), (Kind::Size, instance.memory.into()),
                (Kind::Integer, instance.sms.into()), (Kind::Text, (&instance.uuid).into()),
            ] { td { (parts::value("", kind, &value)) } } }
        }
    };
    html! {
        (node::standing(node))
        section.panel {
            header {
                h2 { (parts::label(&(&gpu.spec.model).into(), Kind::Text)) " " (parts::badge(if departed { "departed" } else { gpu.state.name() })) }
                span { (if departed { "last in " } else { "in " }) a href=(visit.node(&node.name)) { (node.name) } }
            }
            (parts::properties(&Vec::from_iter(Field::card_labels_of([gpu]).chain(of_gpu)), row))
            @if !gpu.mig_devices.is_empty() {
                h3 { "MIG instances" } (parts::table(["profile", "memory", "sms", "uuid"], &instances))
            }
            h3 { "Its node" }
            (parts::properties(&Vec::from_iter(of_node.into_iter().chain(Field::labels_of([&*node.labels]))), row))
            @if !attributes.is_empty() {
                details.attributes {
                    summary { (parts::counted(attributes.len(), "CUDA attribute")) }
                    (parts::properties(&attributes, row))
                }
            }
        }
    }
}
