//! `discard`: deletes a run's changes, and keeps its history.

use super::{Error, Global, Result, confirm, note, print};
use crate::project::{Discard, describe_work_at_stake};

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
    let work = match project.plan_discard(&id, &run)? {
        Discard::NothingKept => return print(format_args!("Run {id} keeps no changes.")),
        Discard::Interrupted(interrupted) => {
            return Err(Error::failed(format!("nothing was discarded, because {interrupted}")));
        }
        Discard::Loses(work) => work,
    };
    if !work.is_empty() {
        note(describe_work_at_stake(&id, &run.task.headline(), &work));
        if !args.yes && !confirm("Drop them for good?") {
            return Err(Error::failed("nothing was discarded").hint("to drop them, add --yes"));
        }
    }
    project.reject(&id, &work)?;
    print(format_args!("Discarded run {id}. Its history stays, and your files are as they were."))
}
