//! `discard`: deletes a run's changes, and keeps its history.

use super::{Error, Global, Result, confirm, note, print};
use crate::project::{UnsavedWork, WorkSource};
use crate::store::RunId;
use crate::text::count;
use crate::workspace::UnrecordedKind;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Drop unapplied changes without asking
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    if run.workspace.base().is_none() || !project.has_commits_of(&id)? {
        return print(format_args!("Run {id} keeps no changes."));
    }
    if let Some(interrupted) = project.interruption(&id)? {
        return Err(Error::failed(format!("nothing was discarded, because {interrupted}")));
    }
    let work = project.unsaved_work(&id, &run)?;
    if !work.is_empty() {
        note(describe_work_at_stake(&id, &run.task.headline(), &work));
        if !args.yes && !confirm("Drop them for good?") {
            return Err(Error::failed("nothing was discarded").hint("to drop them, add --yes"));
        }
    }
    project.reject(&id, &work)?;
    print(format_args!("Discarded run {id}. Its history stays, and your files are as they were."))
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
            WorkSource::UnrecordedWork(UnrecordedKind::KilledTry) => format!(
                "You made them in a `try` that was killed. `harness-tui try {id}` brings them back."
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
