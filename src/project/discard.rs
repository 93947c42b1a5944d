//! What discarding a run would lose, so that every front end asks the same question first.

use super::{Project, Result, UnsavedWork, WorkSource};
use crate::engine::Run;
use crate::store::RunId;
use crate::text::count;
use crate::workspace::{InterruptedTransaction, UnrecordedKind};

/// What discarding a run would do.
pub enum Discard {
    /// The run keeps no changes, so there is nothing to discard.
    NothingKept,
    /// The run can't be discarded, because a command was cut off while it changed the project's files.
    Interrupted(InterruptedTransaction),
    /// The run can be discarded, and this work would be lost with it. The list may be empty.
    Loses(Vec<UnsavedWork>),
}

impl Project {
    /// Finds out what discarding the run would do, and changes nothing. It blocks.
    pub fn plan_discard(&self, id: &RunId, run: &Run) -> Result<Discard> {
        if run.workspace.base().is_none() || !self.has_commits_of(id)? {
            return Ok(Discard::NothingKept);
        }
        Ok(match self.interruption(id)? {
            Some(interrupted) => Discard::Interrupted(interrupted),
            None => Discard::Loses(self.unsaved_work(id, run)?),
        })
    }
}

/// Names the work that would be lost, and says how to get each part of it back.
pub fn describe_work_at_stake(id: &RunId, task: &str, work: &[UnsavedWork]) -> String {
    let describe = |UnsavedWork { source, files }: &UnsavedWork| {
        let remedy = match source {
            WorkSource::Result => {
                format!("They are in its result. `harness-tui apply {id}` brings them.")
            }
            WorkSource::Replaced => format!(
                "They were applied, but other lines have replaced them. `harness-tui diff {id}` shows them."
            ),
            WorkSource::OtherSteps => format!(
                "They are in steps that are not part of its result. `harness-tui diff {id} --step N` shows a step's changes."
            ),
            WorkSource::UnrecordedWork(UnrecordedKind::Aside { subject, git_show }) => format!(
                "An agent left them in a stash or on another branch, as \"{subject}\". `{git_show}` prints a patch for `git apply`."
            ),
            WorkSource::UnrecordedWork(UnrecordedKind::TryEdits) => format!(
                "You made them in a `try`, and they never reached the run. `harness-tui try {id}` brings them back."
            ),
            WorkSource::UnrecordedWork(UnrecordedKind::Unsaved { cause }) => {
                format!("That is a worktree whose contents couldn't be committed: {cause}")
            }
            WorkSource::UnrecordedWork(UnrecordedKind::Reserved { folder }) => format!(
                "You made them to resolve a conflict that is still open, in {}",
                folder.display()
            ),
        };
        format!(
            "Run {id} ({task}) has unapplied changes to {}:\n  {}\n{remedy}",
            count(files.len(), "file"),
            files.join("\n  ")
        )
    };
    work.iter().map(describe).collect::<Vec<_>>().join("\n")
}
