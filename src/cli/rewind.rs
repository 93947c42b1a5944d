//! `rewind`: supersedes a step and its dependents, for the run to redo.

use std::collections::BTreeSet;

use super::{Error, ErrorKind, Global, Result, control, note, print, show};
use crate::engine::{OperatorCommand, Reroute, Run, StepId};
use crate::text::{command_headline, headline};

#[derive(clap::Args)]
pub struct Args {
    /// The step to redo
    #[arg(required_unless_present = "undo")]
    step: Option<StepId>,
    /// The run's id, or the start of it [default: the latest]
    #[arg(long)]
    run: Option<String>,
    /// Redo it with this prompt; the run's task stays as it is
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// Redo it with this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Redo it on this backend
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Redo it with this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Only say what would be redone
    #[arg(long)]
    dry_run: bool,
    /// Return to what the latest rewind superseded
    #[arg(long, conflicts_with_all = ["step", "prompt", "agent", "backend", "model", "dry_run"])]
    undo: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let Args { step, run, prompt, agent, backend, model, dry_run, .. } = args;
    let (project, id, before) = global.stored_run(run.as_deref())?;
    let preview = match step.map(|step| (step, before.step(step))) {
        Some((_, Some(found))) if !found.is_superseded() => preview(&before, found.id),
        Some((step, _)) => {
            return Err(Error::usage(format!("run {id} has no step {step} to rewind"))
                .hint("`harness-tui show` lists them"));
        }
        None => "The takes that the latest rewind superseded are back.".to_owned(),
    };
    if dry_run {
        return print(preview);
    }

    let mut controller = control::RunController::connect(&project, id.clone())?;
    let to = Reroute { agent, backend, model };
    controller.send_command(step.map_or(OperatorCommand::UndoRewind, |step| {
        OperatorCommand::Rewind { step, prompt, to }
    }))?;
    controller.wait_for_rewind()?;
    let run = controller.close()?;
    if run.rewinds.in_progress().is_some() {
        return Err(Error::new(ErrorKind::Parked, show::asks(&id, &run).join("\n")));
    }
    if run.rewinds.count() == before.rewinds.count() {
        return Err(Error::failed(run.notices.last().cloned().unwrap_or_default()));
    }
    print(preview)?;
    note(control::resume_hint(&id, &run));
    Ok(())
}

pub(super) fn preview(run: &Run, step: StepId) -> String {
    let plan = run.plan_rewind(step);
    let list = |heading: &str, lines: Vec<String>| {
        (!lines.is_empty()).then(|| format!("{heading}\n  {}", lines.join("\n  ")))
    };
    let steps = |steps: &BTreeSet<StepId>| {
        steps
            .iter()
            .map(|id| format!("{id} {}: {}", run[*id].name(), headline(&run[*id].title(), 70)))
            .collect()
    };
    let commands = run
        .irreversible_commands(&plan)
        .into_iter()
        .map(|(id, command)| format!("{id}: {}", command_headline(command, 200)));
    let parts = [
        list("To be redone:", steps(&plan.redone)),
        list("Dropped, since they came out of those steps' results:", steps(&plan.dropped)),
        list("What these commands did outside the workspace can't be undone:", commands.collect()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
