//! `answer`: answers an ask of a live or parked run.

use super::control::{self, RunController};
use super::{Error, Global, Result, note};
use crate::engine::{OperatorCommand, StopReason};

#[derive(clap::Args)]
pub struct Args {
    /// The ask's id, as `show` prints it; a bare number means the latest run
    ask: String,
    /// One of the ask's choices
    choice: String,
    /// The answer, guidance, reason or new limit that goes with the choice
    #[arg(long)]
    text: Option<String>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (run, number) =
        args.ask.split_once('.').map_or((None, &*args.ask), |(run, ask)| (Some(run), ask));
    let (project, id) = global.find_run(run)?;
    let run = project.journal()?.replay(&id)?;
    let ask = number.parse().ok().and_then(|ask| run.ask(ask)).ok_or_else(|| {
        Error::usage(format!("there is no ask `{}`", args.ask))
            .hint("`harness-tui show` lists the open ones")
    })?;
    let choices = ask.kind.choices();
    let Some(&choice) =
        choices.iter().find(|choice| choice.to_string() == args.choice.to_lowercase())
    else {
        let choices: Vec<_> = choices.iter().map(ToString::to_string).collect();
        let error = Error::usage(format!("`{}` is no answer to this ask", args.choice));
        return Err(error.hint(format!("choose from {}", choices.join(", "))));
    };
    if choice.needs_text() && args.text.is_none() {
        return Err(Error::usage(format!("`{choice}` needs a text")).hint("add --text TEXT"));
    }
    let mut controller = RunController::connect(&project, id.clone())?;
    controller.send_command(OperatorCommand::Answer { ask: ask.id, choice, text: args.text })?;
    let run = controller.close()?;
    match run.state.reason() {
        Some(StopReason::Cancelled) => note(format_args!("Run {id} is stopped.")),
        Some(StopReason::Completed { .. }) => {
            note(format_args!("Answered. Run {id} has completed."))
        }
        _ => note(format_args!("Answered. {}", control::resume_hint(&id, &run))),
    }
    Ok(())
}
