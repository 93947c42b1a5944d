//! `stop`: ends a run, keeping its work.

use super::control::RunController;
use super::{Error, Global, Result, note};
use crate::engine::OperatorCommand;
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
    if args.run.is_none() {
        ensure_latest_is_meant(&project, &id)?;
    }
    let mut controller = RunController::connect(&project, id.clone())?;
    controller.send_command(OperatorCommand::Stop)?;
    controller.wait_until(|run| run.is_stopped())?;
    controller.close()?;
    note(format_args!(
        "Run {id} is stopped, and its work kept. `harness-tui resume {id}` goes on."
    ));
    Ok(())
}

/// Fails if the latest run has stopped while older ones are active, and names those.
fn ensure_latest_is_meant(project: &Project, latest: &RunId) -> Result {
    let runs = project.journal()?.runs()?.into_iter();
    let active: Vec<_> = runs
        .filter(|(id, summary)| !summary.stopped && project.layout.is_live(id))
        .map(|(id, _)| id)
        .collect();
    if active.is_empty() || active.contains(latest) {
        return Ok(());
    }
    Err(Error::usage(format!("the latest run, {latest}, isn't running")).hint(format!(
        "name one that is: {}",
        list(&Vec::from_iter(active.iter().map(RunId::as_str)))
    )))
}
