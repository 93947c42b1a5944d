//! `reset`: closes an agent's circuit breaker.

use super::control::{self, RunController};
use super::{Global, Result, note};
use crate::engine::OperatorCommand;

#[derive(clap::Args)]
pub struct Args {
    /// The agent whose breaker to close
    agent: String,
    /// The run's id, or the start of it [default: the latest]
    #[arg(long)]
    run: Option<String>,
}

pub(super) fn run(global: &Global, Args { agent, run }: Args) -> Result {
    let (project, id) = global.find_run(run.as_deref())?;
    let mut controller = RunController::connect(&project, id.clone())?;
    controller.send_command(OperatorCommand::ResetBreaker { agent: agent.clone() })?;
    let resume_hint = control::resume_hint(&id, &controller.close()?);
    note(format_args!("The breaker of {agent} is closed. {resume_hint}"));
    Ok(())
}
