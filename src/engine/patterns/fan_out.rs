//! Several agents get the same input and can't see each other; an aggregator may join their results.

use super::{Duty, Job, Move, Pass};

pub fn next(
    pass: Pass,
    agents: &[String],
    items: Option<&[String]>,
    aggregator: Option<&String>,
) -> Move {
    let each = |item: &String| {
        let job = |agent: &String| Job::Agent {
            agent: agent.clone(),
            duty: Duty::Item,
            prompt: Some(item.clone()),
        };
        agents.iter().map(job).collect::<Vec<_>>()
    };
    match (pass.rounds, items) {
        ([], None) => Move::all(agents, Duty::Work),
        ([], Some(items)) => Move::Assign(items.iter().flat_map(each).collect()),
        ([branches], _) if !pass.passed(branches).any(|passed| passed) => Move::GiveUp,
        ([_], _) => aggregator.map_or(Move::Done, |aggregator| Move::all([aggregator], Duty::Join)),
        _ if pass.last_round_passed() => Move::Done,
        _ => Move::GiveUp,
    }
}
