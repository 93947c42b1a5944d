//! Takes a rewind's changes back out of the folders that have no history of their own. It blocks.

use super::crew::Crew;
use crate::engine::{Change, Restored};
use crate::turn::{Commit, Side};
use crate::workspace::{self, Applied};

pub(super) fn restore(
    crew: &Crew,
    tip: Option<Commit>,
    files: &[Change],
    board: &[Change],
    side: Option<Side>,
) -> Restored {
    take_back(crew, tip, files, board, side)
        .unwrap_or_else(|cause| Restored::Failed { cause: cause.to_string() })
}

fn take_back(
    crew: &Crew,
    tip: Option<Commit>,
    files: &[Change],
    board: &[Change],
    side: Option<Side>,
) -> Result<Restored, workspace::Error> {
    let Some(repo) = &crew.repo else { return Ok(Restored::Done { tip: None }) };
    let in_project =
        files.iter().map(|change| repo.restore_in_place(&change.after, &change.before, side));
    let on_board = board
        .iter()
        .map(|change| repo.revert_folder(&crew.blackboard(), &change.before, &change.after, side));
    for applied in in_project.chain(on_board) {
        if let Applied::Conflict { files } = applied? {
            return Ok(Restored::Clash { files });
        }
    }
    let saved =
        tip.map(|tip| repo.record_in_place(&tip, "Rewind", &format!("{}/rewind", crew.run)));
    Ok(Restored::Done { tip: saved.transpose()?.map(|saved| saved.commit) })
}
