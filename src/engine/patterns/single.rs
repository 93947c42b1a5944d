//! One job does the stage, with whatever help it may ask for.

use super::{NextAction, PlannedJob, StageRun};

pub fn next(pass: StageRun, job: PlannedJob) -> NextAction {
    match pass.rounds {
        [] => NextAction::Assign(vec![job]),
        _ if pass.last_round_passed() => NextAction::Done,
        _ => NextAction::Fail,
    }
}
