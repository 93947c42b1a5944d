//! `rebase`: brings a run onto the project's current state.

use super::console::note;
use super::error::{Error, Result};
use super::options::SessionArgs;
use super::{Global, launch};
use crate::engine::{OperatorCommand, Run, RunOperation};
use crate::project::{Changes, Project};
use crate::store::RunId;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Move the run onto this branch, tag or commit, not onto the files as they stand
    #[arg(long, value_name = "REF")]
    onto: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    rebase(&project, id, &run, args.onto.as_deref(), args.session)
}

/// Adds a rebase to the run, and goes on with the run as `resume` does.
pub(super) fn rebase(
    project: &Project,
    id: RunId,
    run: &Run,
    onto: Option<&str>,
    session: SessionArgs,
) -> Result {
    run.check_run_operation(RunOperation::Rebase)
        .map_err(|refusal| Error::usage(format!("run {id} was not rebased: {refusal}")))?;
    let changes = Changes::of_run(project, &id, run)?;
    let Some(target) = changes.map(|changes| changes.rebase_target(onto)).transpose()?.flatten()
    else {
        note(format_args!("Run {id} is up to date with {}.", onto.unwrap_or("the project")));
        return Ok(());
    };
    launch::resume_after(project, id, OperatorCommand::Rebase { target }, session)
}
