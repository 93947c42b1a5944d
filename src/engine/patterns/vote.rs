//! A mediator frames what is in dispute, and the voters vote until an option has a majority.

use super::{Duty, Move, Pass};
use crate::text::count;

pub fn next(pass: Pass, mediator: &String, voters: &[String]) -> Move {
    let polls = pass.polls().count();
    match pass.rounds {
        [] => Move::all([mediator], Duty::Mediate),
        [.., last] if !pass.passed(last).any(|passed| passed) => Move::GiveUp,
        _ if pass.ballot().is_none_or(|ballot| ballot.options.is_empty()) => Move::Done,
        _ if pass.winner().is_some() => Move::Done,
        _ if polls < pass.stage.max_rounds => Move::all(voters, Duty::Vote),
        _ => Move::Unsettled(format!("no option has a majority after {}", count(polls, "round"))),
    }
}
