//! `message`: continues an agent's conversation, and prints its reply.

use super::options::{AttachmentArgs, SessionArgs};
use super::{Error, Global, Result, launch};
use crate::engine::{OperatorCommand, StepId, StepOperation};

#[derive(clap::Args)]
pub struct Args {
    /// What to tell or ask the agent; `-` reads it from stdin
    text: String,
    /// The run's id, or the start of it [default: the latest]
    #[arg(long)]
    run: Option<String>,
    /// A step of the agent to talk to [default: the run's lead]
    #[arg(long, value_name = "N")]
    step: Option<StepId>,
    /// If the agent is at work, stop it at once instead of waiting for its next model call
    #[arg(long)]
    interrupt: bool,
    #[command(flatten)]
    attachments: AttachmentArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id) = global.find_run(args.run.as_deref())?;
    let content = args.attachments.compose(&project, args.text)?;
    let run = project.journal()?.replay(&id)?;
    let step = args.step.or(run.lead().map(|lead| lead.id)).ok_or_else(|| {
        Error::usage(format!("no agent has a step in run {id}"))
            .hint(format!("start a new run from its files with `harness-tui run TASK --from {id}`"))
    })?;
    run.check_operation(step, StepOperation::Message).map_err(|refusal| {
        Error::usage(refusal.to_string()).hint(format!("`harness-tui show {id}` lists the steps"))
    })?;
    let command = if args.interrupt {
        OperatorCommand::InterruptWith { step, content }
    } else {
        OperatorCommand::Message { step, content }
    };
    launch::message(&project, id, step, command, args.session)
}
