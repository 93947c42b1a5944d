//! Two advocates argue, are challenged and cross-examine each other, until the judges take a side.

use super::{Duty, Job, Move, Pass};

pub fn next(pass: Pass, advocates: &[String; 2], challenger: &String, judges: &[String]) -> Move {
    let both = |duty: fn(usize) -> Duty| {
        Move::Assign(
            advocates.iter().zip(0..).map(|(agent, side)| Job::of(agent, duty(side))).collect(),
        )
    };
    let Some(last) = pass.jobs().next_back() else { return Move::all(judges.first(), Duty::Frame) };
    // Nobody else can frame the sides or break the tie, so the debate ends where the judge didn't.
    let without_judge = |lack: &str| match pass.last_round_passed() {
        true => {
            Move::Empty(format!("{} (step {last}) was skipped, so {lack}", pass.run[last].name()))
        }
        false => Move::GiveUp,
    };
    match pass.run[last].spec.duty {
        _ if pass.ballot().is_none() => without_judge("the debate has no sides"),
        Duty::Rule { .. } if pass.winner().is_some() => Move::Done,
        Duty::Rule { forced: true } => without_judge("the debate ends in a tie"),
        Duty::Rule { .. } if pass.polls().count() < pass.stage.max_rounds => both(Duty::Argue),
        Duty::Rule { .. } => Move::all(judges.first(), Duty::Rule { forced: true }),
        // A side must not lose because its advocate's step failed.
        _ if !pass.last_round_passed() => Move::GiveUp,
        Duty::Argue(_) => Move::all([challenger], Duty::Challenge),
        Duty::Challenge => both(Duty::Examine),
        Duty::Examine(_) => Move::all(judges, Duty::Rule { forced: false }),
        _ => both(Duty::Argue),
    }
}
