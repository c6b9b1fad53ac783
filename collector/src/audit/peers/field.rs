//! One field in one group of peers: who is compared with whom, and what could not be compared.

use gpucensus_model::{Field, Kind, Value};
use jiff::civil::Date;

use super::{
    Outcome, against_peers,
    compare::Reader,
    compares, count,
    groups::{Member, Peers},
    sizes::Sizes,
    traits::{Given, Traits},
    vote::{MIN_PEERS, TOO_FEW},
    wording::Topic,
};
use crate::audit::case::{Cases, Gap};

/// `short` are the members with fewer GPUs than their peers.
pub fn check(field: &Field, traits: Traits, peers: &Peers<'_>, short: &[u32], day: Date) -> Outcome {
    let reader = Reader { field, traits, sizes: (field.kind() == Kind::Size).then(|| Sizes::among(peers)) };
    let (mut votes, mut unknown) = (foldhash::HashMap::<_, Vec<_>>::default(), Vec::new());
    for member in peers.members.iter().filter(|member| compares(field, member)) {
        let hit = member.gpus;
        let Some(given) = given(traits.given, member, short) else { continue };
        match reader.reading(member) {
            Some(reading) => votes.entry(given).or_default().push((reading, hit)),
            None => unknown.extend(hit.narrowed(|gpu| !(traits.is_explained)(hit.node, gpu))),
        }
    }

    let (mut cases, mut usual_drivers, rule) = (Cases::default(), Vec::new(), format!("odd_{field}"));
    let has_enough_peers = peers.members.len() >= MIN_PEERS;
    if !has_enough_peers {
        cases.cannot_check(against_peers(TOO_FEW), peers.members.iter().map(|member| member.gpus));
    } else if !(traits.is_optional && votes.is_empty()) {
        cases.not_reported(&rule, traits.subject, &unknown);
    }
    let is_divided = votes.len() > 1;
    for (given, votes) in votes {
        // A node with a rare driver has its finding already.
        if has_enough_peers && votes.len() < MIN_PEERS && traits.given != Given::Driver {
            let gap = Gap { reason: TOO_FEW, rule: rule.as_str().into(), subject: traits.subject.into() };
            cases.cannot_check(gap, votes.iter().map(|vote| vote.1));
        }
        let name = match given {
            Value::Driver(driver) if is_divided => format!("{} on driver {driver}", peers.name),
            Value::Integer(_) if is_divided => format!("{} of this size", peers.name),
            _ => peers.name.clone(),
        };
        Topic { field, traits, peers: name, day }.add(reader.compare(votes), &mut cases, &mut usual_drivers);
    }
    Outcome { cases: cases.into(), usual_drivers, short: Vec::new() }
}

/// What else the member must share with those that it is compared with; `None` if it is compared with none.
fn given(given: Given, member: &Member<'_>, short: &[u32]) -> Option<Value<'static>> {
    let is_short = || short.binary_search(&member.gpus.mark.number).is_ok();
    match given {
        Given::Nothing => Some(Value::Null),
        Given::Driver => Some(member.gpus.node.system.driver.into()),
        Given::WholeServer if member.has_sick || member.has_mig || is_short() => None,
        Given::ServerSize | Given::WholeServer => Some(count::server_size(member.installed).into()),
    }
}
