//! Two advocates argue, are challenged and cross-examine each other, until the judges take a side.

use super::{NextAction, PlannedJob, StageRun, StepRole};

pub fn next(
    pass: StageRun,
    advocates: &[String; 2],
    challenger: &String,
    judges: &[String],
) -> NextAction {
    let both = |duty: fn(usize) -> StepRole| {
        NextAction::Assign(
            advocates
                .iter()
                .zip(0..)
                .map(|(agent, side)| PlannedJob::of(agent, duty(side)))
                .collect(),
        )
    };
    let Some(last) = pass.jobs().next_back() else {
        return NextAction::all(judges.first(), StepRole::Frame);
    };
    // Nobody else can frame the sides or break the tie, so the debate ends where the judge didn't.
    let without_judge = |lack: &str| match pass.last_round_passed() {
        true => NextAction::NoOutput(format!(
            "{} (step {last}) was skipped, so {lack}",
            pass.run[last].name()
        )),
        false => NextAction::Fail,
    };
    match pass.run[last].spec.role {
        _ if pass.ballot().is_none() => without_judge("the debate has no sides"),
        StepRole::Rule { .. } if pass.winner().is_some() => NextAction::Done,
        StepRole::Rule { forced: true } => without_judge("the debate ends in a tie"),
        StepRole::Rule { .. } if pass.polls().count() < pass.stage.max_rounds => {
            both(StepRole::Argue)
        }
        StepRole::Rule { .. } => NextAction::all(judges.first(), StepRole::Rule { forced: true }),
        // A side must not lose because its advocate's step failed.
        _ if !pass.last_round_passed() => NextAction::Fail,
        StepRole::Argue(_) => NextAction::all([challenger], StepRole::Challenge),
        StepRole::Challenge => both(StepRole::Examine),
        StepRole::Examine(_) => NextAction::all(judges, StepRole::Rule { forced: false }),
        _ => both(StepRole::Argue),
    }
}
