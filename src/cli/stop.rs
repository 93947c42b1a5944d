//! `stop`: ends a run, keeping its work.

use super::control::RunController;
use super::{Global, Result, note};
use crate::engine::OperatorCommand;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id) = global.find_run(args.run.as_deref())?;
    let mut controller = RunController::connect(&project, id.clone())?;
    controller.send_command(OperatorCommand::Stop)?;
    controller.wait_until(|run| run.is_stopped())?;
    controller.close()?;
    note(format_args!(
        "Run {id} is stopped, and its work kept. `harness-tui resume {id}` goes on."
    ));
    Ok(())
}
