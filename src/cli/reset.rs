//! `reset`: closes an agent's circuit breaker.

use super::control::{self, Steered};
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
    let (project, id) = global.run_to_steer(run.as_deref())?;
    let mut steered = Steered::reach(&project, id.clone())?;
    steered.order(Command::ResetBreaker { agent: agent.clone() })?;
    let sequel = control::sequel(&id, &steered.close()?);
    note(format_args!("The breaker of {agent} is closed. {sequel}"));
    Ok(())
}
