//! Reverts the changes of rewound steps in the folders that all steps share: the blackboard, and
//! the project of a run that works in place. These functions block.

use crate::engine::{Change, RestoreResult};
use crate::project::run_context::RunContext;
use crate::turn::{Commit, MergeSide};
use crate::workspace::{self, ApplyOutcome};

pub(crate) fn restore(
    context: &RunContext,
    tip: Option<Commit>,
    files: &[Change],
    board: &[Change],
    side: Option<MergeSide>,
) -> RestoreResult {
    try_restore(context, tip, files, board, side)
        .unwrap_or_else(|cause| RestoreResult::Failed { cause: cause.to_string() })
}

fn try_restore(
    context: &RunContext,
    tip: Option<Commit>,
    files: &[Change],
    board: &[Change],
    side: Option<MergeSide>,
) -> Result<RestoreResult, workspace::Error> {
    let Some(repo) = &context.repo else { return Ok(RestoreResult::Done { tip: None }) };
    let run = context.run.as_str();
    if !files.is_empty()
        && let ApplyOutcome::Conflict { files } =
            repo.restore_in_place(run, &commits(files), side)?
    {
        return Ok(RestoreResult::Conflict { files });
    }
    if !board.is_empty()
        && let ApplyOutcome::Conflict { files } =
            repo.revert_folder(run, &context.blackboard(), &commits(board), side)?
    {
        return Ok(RestoreResult::Conflict { files });
    }
    let saved =
        tip.map(|tip| repo.record_in_place(&tip, "Rewind", &format!("{}/rewind", context.run)));
    Ok(RestoreResult::Done { tip: saved.transpose()?.map(|(_, saved)| saved.commit) })
}

fn commits(changes: &[Change]) -> Vec<(&Commit, &Commit)> {
    changes.iter().map(|change| (&change.before, &change.after)).collect()
}
