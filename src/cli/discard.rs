//! `discard`: lets go of a run's changes.

use super::{Error, Global, Result, agrees, note, print};
use crate::engine::Fate;
use crate::store::RunId;
use crate::text::count;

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
    if run.ground.base().is_none() || !project.keeps(&id)? {
        return print(format_args!("Run {id} keeps no changes."));
    }
    let files = project.at_stake(&id, &run)?;
    if !files.is_empty() {
        note(stake(&id, &run.task.headline(), &files));
        if !args.yes && !agrees("Drop them for good?") {
            return Err(Error::failed("nothing was discarded").hint("to drop them, add --yes"));
        }
    }
    project.discard(&id)?;
    // To tidy up after an apply, or after a run in place, is no judgment on the work.
    let journal = project.journal()?;
    if !files.is_empty() && journal.fate(&id)?.is_none() {
        journal.set_fate(&id, Fate::Discarded)?;
    }
    print(format_args!("Discarded run {id}. Its history stays, and your files are as they were."))
}

/// Names the work that would be lost.
pub fn stake(id: &RunId, task: &str, files: &[String]) -> String {
    format!(
        "Run {id} ({task}) has unapplied changes to {}:\n  {}",
        count(files.len(), "file"),
        files.join("\n  ")
    )
}
