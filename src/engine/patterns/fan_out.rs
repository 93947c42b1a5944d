//! Several agents get the same input and can't see each other; an aggregator may join their results.

use super::{NextAction, PlannedJob, StageRun, StepRole};

pub fn next(
    pass: StageRun,
    agents: &[String],
    items: Option<&[String]>,
    aggregator: Option<&String>,
) -> NextAction {
    let each = |item: &String| {
        let job = |agent: &String| PlannedJob::Agent {
            agent: agent.clone(),
            duty: StepRole::Item,
            prompt: Some(item.clone()),
        };
        agents.iter().map(job).collect::<Vec<_>>()
    };
    match (pass.rounds, items) {
        ([], None) => NextAction::all(agents, StepRole::Work),
        ([], Some(items)) => NextAction::Assign(items.iter().flat_map(each).collect()),
        ([branches], _) if !pass.passed(branches).any(|passed| passed) => NextAction::Fail,
        ([_], _) => aggregator
            .map_or(NextAction::Done, |aggregator| NextAction::all([aggregator], StepRole::Join)),
        _ if pass.last_round_passed() => NextAction::Done,
        _ => NextAction::Fail,
    }
}
