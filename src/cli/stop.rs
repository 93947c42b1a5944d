//! `stop`: ends a run, keeping its work.

use super::control::RunController;
use super::{Error, Global, Result, note};
use crate::engine::{OperatorCommand, RunOperation};
use crate::project::Project;
use crate::store::RunId;
use crate::text::list;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id) = global.find_run(args.run.as_deref())?;
    let mut controller = RunController::connect(&project, id.clone())?;
    if args.run.is_none() && controller.run().check_run_operation(RunOperation::Stop).is_err() {
        ensure_no_other_is_active(&project, &id)?;
    }
    controller.send_command(OperatorCommand::Stop)?;
    controller.wait_until(|run| run.is_stopped())?;
    controller.close()?;
    note(format_args!(
        "Run {id} is stopped, and its work kept. `harness-tui resume {id}` goes on."
    ));
    Ok(())
}

/// For a latest run that has ended, fails with the ids of the older runs that are still active.
fn ensure_no_other_is_active(project: &Project, latest: &RunId) -> Result {
    let runs = project.journal()?.runs()?.into_iter();
    let active: Vec<_> = runs
        .filter(|(id, summary)| !summary.stopped && project.layout.is_live(id))
        .map(|(id, _)| id)
        .collect();
    if active.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!("the latest run, {latest}, isn't running")).hint(format!(
        "name one that is: {}",
        list(&Vec::from_iter(active.iter().map(RunId::as_str)))
    )))
}
