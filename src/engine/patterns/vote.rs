//! A mediator frames what is in dispute, and the voters vote until an option has a majority.

use super::{NextAction, StageRun, StepRole};
use crate::text::count;

pub fn next(pass: StageRun, mediator: &String, voters: &[String]) -> NextAction {
    let polls = pass.polls().count();
    match pass.rounds {
        [] => NextAction::all([mediator], StepRole::Mediate),
        [.., last] if !pass.passed(last).any(|passed| passed) => NextAction::Fail,
        _ if pass.ballot().is_none_or(|ballot| ballot.options.is_empty()) => NextAction::Done,
        _ if pass.winner().is_some() => NextAction::Done,
        _ if polls < pass.stage.max_rounds => NextAction::all(voters, StepRole::Vote),
        _ => NextAction::Unsettled(format!(
            "no option has a majority after {}",
            count(polls, "round")
        )),
    }
}
