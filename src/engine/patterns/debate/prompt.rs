//! What the agents of a debate are told of their parts.

use super::Role;
use crate::engine::StageRun;
use crate::engine::patterns::ballots::{PASS_AND_FAIL, ballot_text, round_line};

pub(super) fn instructions(stage_run: StageRun, role: Role) -> String {
    let ballot = ballot_text(stage_run);
    let polls = stage_run.polls().count();
    match role {
        Role::Frame if stage_run.votes_on_work() => format!(
            "The debate decides whether the work below passes, or is sent back. Frame two options. \
             {PASS_AND_FAIL} Don't judge yet."
        ),
        Role::Frame => "Frame the task as a choice between two positions, each put as its best \
            advocate would put it. Don't judge yet."
            .into(),
        Role::Argue(side) => format!(
            "Make the strongest honest case for option {}, and answer what has been said against it. {}\n\n{ballot}",
            side + 1,
            round_line(stage_run, polls + 1)
        ),
        Role::Challenge => format!("Challenge both cases, with equal rigour.\n\n{ballot}"),
        Role::Examine(side) => format!(
            "You stand for option {}. Answer the challenges to your case, then cross-examine the other.\n\n{ballot}",
            side + 1
        ),
        Role::Rule { forced: false } => {
            format!("Weigh the debate so far. {}\n\n{ballot}", round_line(stage_run, polls))
        }
        Role::Rule { forced: true } => {
            format!("The last round was a tie, so you decide.\n\n{ballot}")
        }
    }
}
