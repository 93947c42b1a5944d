//! `gc`: frees the disk space of idle worktrees and old runs.

use jiff::{SignedDuration, Timestamp};

use super::{Error, Global, Result, confirm, control, note, print};
use crate::project::describe_work_at_stake;
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Discard the runs that have been still for this many days
    #[arg(long, default_value_t = 30)]
    days: u16,
    /// Drop their unapplied changes without asking
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let project = global.project()?;
    let journal = project.journal()?;
    let age = SignedDuration::from_hours(24 * i64::from(args.days));
    let mut discarded = 0;
    for (id, summary) in journal.runs()? {
        let is_old = Timestamp::now().duration_since(summary.updated) >= age;
        if !is_old || project.layout.is_live(&id) || !project.has_commits_of(&id)? {
            continue;
        }
        if let Some(interrupted) = project.interruption(&id)? {
            note(format_args!("Run {id} is kept, because {interrupted}."));
            continue;
        }
        let work = project.unsaved_work(&id, &control::load(&project, &id)?)?;
        if !work.is_empty() {
            note(describe_work_at_stake(&id, &summary.task.headline(), &work));
            if !args.yes && !confirm("Drop them for good?") {
                note("They are kept.");
                continue;
            }
        }
        project.discard(&id)?;
        discarded += 1;
    }
    let collected = project.collect_garbage()?;
    let worktrees = count(collected.worktrees, "worktree");
    let runs = count(discarded, "run");
    print(format_args!("Removed {worktrees}, and discarded {runs}."))?;
    if collected.problems.is_empty() {
        Ok(())
    } else {
        Err(Error::failed(collected.problems.join("\n")))
    }
}
