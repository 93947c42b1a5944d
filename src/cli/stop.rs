//! `stop`: ends a run, keeping its work.

use super::control::Steered;
use super::{Global, Result, note};
use crate::engine::Command;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id) = global.run_to_steer(args.run.as_deref())?;
    let mut steered = Steered::reach(&project, id.clone())?;
    steered.order(Command::Stop)?;
    steered.wait_until(|run| run.stop.is_some())?;
    steered.close()?;
    note(format_args!(
        "Run {id} is stopped, and its work kept. `harness-tui resume {id}` goes on."
    ));
    Ok(())
}
