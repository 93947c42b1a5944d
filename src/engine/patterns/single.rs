//! One job does the stage, with whatever help it may ask for.

use super::{Job, Move, Pass};

pub fn next(pass: Pass, job: Job) -> Move {
    match pass.rounds {
        [] => Move::Assign(vec![job]),
        _ if pass.last_round_passed() => Move::Done,
        _ => Move::GiveUp,
    }
}
