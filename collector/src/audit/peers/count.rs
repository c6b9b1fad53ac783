//! How many GPUs peers have. A node that is short of cards is a fault; a smaller kind of server is not.

use std::sync::Arc;

use gpucensus_model::{Field, Node, Problem, Severity, counted};

use super::{
    Outcome,
    groups::{self, Member},
    seating::Group,
    vote::{MIN_PEERS, Tally},
    wording,
};
use crate::audit::{
    case::{Cases, Cause, Opening, group},
    hit::Hit,
};

const RULE: &str = "odd_gpu_count";
const ADVICE: &str = "Look for the absent cards with lspci, and in the BMC's log.";

/// 5 to 8 GPUs are an 8-GPU server, 3 or 4 a 4-GPU server.
pub fn server_size(gpus: usize) -> usize {
    gpus.next_power_of_two()
}

/// A node whose count of GPUs says something.
pub struct Server<'a> {
    /// Peers here have the same set of models, so that a display card in each node changes nothing.
    pub models: Vec<&'a str>,
    pub gpus: usize,
    /// The number of its SXM modules, if no baseboard has that many.
    pub short_board: Option<usize>,
}

impl<'a> Server<'a> {
    /// `None` where a card is sick or the look failed: that is the finding, and the count says nothing more.
    pub fn of(members: &[Member<'a>]) -> Option<Self> {
        let main = members.first()?;
        let node = main.gpus.node;
        if main.has_sick || node.problems.iter().any(Problem::is_failed_look) {
            return None;
        }
        let mut models: Vec<_> = members.iter().map(|member| member.model).collect();
        models.sort_unstable();
        let gpus = node.gpus.iter().filter(|gpu| groups::is_compared(gpu)).count();
        Some(Self { models, gpus, short_board: short_board(main) })
    }
}

/// Baseboards have 4, 8 or 16 modules, and guests get 1 or 2 of them. IBM's AC922 has six V100s.
fn short_board(member: &Member<'_>) -> Option<usize> {
    const SXM_WITHOUT_THE_WORD: [&str; 6] = ["H100 80GB HBM3", "H200", "H20", "H800", "B200", "B300"];
    let (model, modules) = (member.model, member.gpus.gpu_count());
    let is_a_board = modules.is_power_of_two() || (modules == 6 && model.contains("V100"));
    (!is_a_board && (model.contains("SXM") || SXM_WITHOUT_THE_WORD.contains(&model))).then_some(modules)
}

pub fn check(servers: &Group, nodes: &[Arc<Node>], peers_by: &[Field]) -> Outcome {
    let hits = servers.numbers.iter().enumerate().map(|(seat, &number)| Hit::new(&nodes[number as usize], seat));
    let all: Vec<_> = hits.filter_map(|hit| Some((Server::of(&groups::by_model(hit))?, hit))).collect();
    let Some((first, example)) = all.first() else { return Outcome::default() };
    let peers = groups::name(&first.models.join(" + "), peers_by, &groups::split(example.node, peers_by));
    let is_open = |hit: &Hit<'_>| !servers.seats[hit.mark.number as usize].is_counted;
    let (mut cases, mut short) = (Cases::default(), vec![false; all.len()]);

    for (cause, hits) in short_of_peers(all.iter().map(|(server, hit)| (server.gpus, *hit)).collect(), &peers) {
        hits.iter().for_each(|hit| short[hit.mark.number as usize] = true);
        cases.add(cause.on(hits.into_iter().filter(is_open)));
    }
    let unexplained = all.iter().zip(&short).filter(|(_, is_short)| !**is_short);
    for (gpus, hits) in group(unexplained.filter_map(|((server, hit), _)| Some((server.short_board?, *hit)))) {
        hits.iter().for_each(|hit| short[hit.mark.number as usize] = true);
        let message = format!("{}; a baseboard has {}", counted(gpus, "SXM module"), server_size(gpus));
        let cause = Cause::new(RULE, Severity::Warning, Opening::HAS, message).advice(ADVICE);
        cases.add(cause.on(hits.into_iter().filter(is_open)));
    }

    let rest = all.iter().zip(&short).filter(|((_, hit), is_short)| !**is_short && is_open(hit));
    let rest = Tally::new(rest.map(|((server, hit), _)| (server.gpus, *hit)));
    if all.len() >= MIN_PEERS && rest.camps.len() > 1 {
        let camps = rest.camps.iter().map(|camp| (counted(camp.value, "GPU"), camp.hits.as_slice()));
        cases.add(wording::split("mixed_gpu_count", &peers, "size", camps, rest.majority().is_some()));
    }
    let short = (0..).zip(short).filter(|&(_, is_short)| is_short).map(|(seat, _)| seat).collect();
    Outcome { cases: cases.into(), short, usual_drivers: Vec::new() }
}

/// Among servers of one size, those with fewer cards than the largest camp, however many they are.
fn short_of_peers<'a>(votes: Vec<(usize, Hit<'a>)>, peers: &str) -> Vec<(Cause, Vec<Hit<'a>>)> {
    let all = Tally::new(votes.iter().copied());
    // 1 and 2 are both sizes of server, so a single card is one short only where that is rare.
    let singles = votes.iter().filter(|vote| vote.0 == 1).count();
    let single_is_short = all.majority().is_some_and(|most| most.value == 2) && all.is_small(singles);
    let size = |gpus: usize| if gpus == 1 && single_is_short { 2 } else { server_size(gpus) };

    let mut found = Vec::new();
    for votes in group(votes.into_iter().map(|vote| (size(vote.0), vote))).into_values() {
        let Tally { camps, voters } = Tally::new(votes);
        let (agreeing, usual) = camps.iter().map(|camp| (camp.hits.len(), camp.value)).max().unwrap_or_default();
        for camp in camps.into_iter().filter(|camp| voters >= MIN_PEERS && camp.value < usual) {
            let message = format!("{}; {agreeing} other {peers} of this size have {usual}", counted(camp.value, "GPU"));
            let fact = format!("{agreeing} of {voters} {peers} of this size have {usual} GPUs");
            found.push((
                Cause::new(RULE, Severity::Warning, Opening::HAS, message).facts([fact]).advice(ADVICE),
                camp.hits,
            ));
        }
    }
    found
}
