//! `gc`: frees the disk space of idle worktrees and old runs, here and on hosts.

use jiff::{SignedDuration, Timestamp};

use super::runtime::block_on;
use super::{Error, Global, Result, confirm, control, note, print};
use crate::engine::RunStatus;
use crate::hub::remote;
use crate::project::{Project, describe_work_at_stake};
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
    let (released, mut problems) = release_from_hosts(&project, age)?;
    let collected = project.collect_garbage()?;
    problems.extend(collected.problems);
    let worktrees = count(collected.worktrees, "worktree");
    let runs = count(discarded, "run");
    print(format_args!("Removed {worktrees}, and discarded {runs}."))?;
    if released > 0 {
        print(format_args!(
            "Freed what hosts kept of {}. A freed run can't be resumed.",
            count(released, "run")
        ))?;
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::failed(problems.join("\n"))) }
}

/// Frees the hosts of the runs that were discarded, or that ended at least `age` ago. Returns how
/// many there were, and why others couldn't be freed.
fn release_from_hosts(project: &Project, age: SignedDuration) -> Result<(usize, Vec<String>)> {
    let (mut released, mut problems) = (0, Vec::new());
    for (id, summary) in project.journal()?.runs()? {
        let Some(remote) = project.layout.remote_run(&id)?.filter(|it| !it.is_released) else {
            continue;
        };
        let has_ended = matches!(
            summary.status,
            RunStatus::Completed | RunStatus::Failed | RunStatus::Cancelled
        );
        let is_old = Timestamp::now().duration_since(summary.updated) >= age;
        if project.layout.annotations(&id)?.is_discarded || (has_ended && is_old) {
            match block_on(async { Ok(remote::release(project, &id).await) })? {
                Ok(()) => released += 1,
                Err(cause) => problems.push(format!("run {id} stays on {}: {cause}", remote.host)),
            }
        }
    }
    Ok((released, problems))
}
