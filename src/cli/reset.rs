//! `reset`: closes an agent's circuit breaker in a run that isn't live.

use super::stopped::Owned;
use super::{Global, Result, note};
use crate::engine::Command;

#[derive(clap::Args)]
pub struct Args {
    /// The agent whose breaker to close
    agent: String,
    /// The run's id, or the start of it [default: the latest]
    #[arg(long)]
    run: Option<String>,
}

pub(super) fn run(global: &Global, Args { agent, run }: Args) -> Result {
    let (project, id, _) = global.stored_run(run.as_deref())?;
    let owned = Owned::open(&project, id.clone())?;
    owned.send(Command::ResetBreaker { agent: agent.clone() });
    owned.close()?;
    note(format_args!("The breaker of {agent} is closed. `harness-tui resume {id}` goes on."));
    Ok(())
}
