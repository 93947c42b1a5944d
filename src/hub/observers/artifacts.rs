//! Writes the files that people read during and after a run: agents' notes, the escalation log and
//! the result.

use crate::engine::{
    AskKind, Choice, Event, EventEnvelope, Run, StepId, StepResult, StepRole, StopReason,
};
use crate::markdown::quote;
use crate::project::run_context::RunContext;
use crate::protocol::{self, ProposedAction};
use crate::report::{self, outcome, sarif};
use crate::store::{Journal, Layout, Result};

/// Writes or extends the files that this event affects, if there are any.
pub(in crate::hub) fn write_for_event(
    context: &RunContext,
    run: &Run,
    record: &EventEnvelope,
    journal: &Journal,
) -> Result<()> {
    let layout = &context.project.layout;
    let heading = |step: StepId| {
        Layout::heading(record.at, run[step].name(), &context.run, run[step].this_take())
    };
    let log = |step: StepId, entry: String| layout.append_escalation(&heading(step), &entry);
    match &record.event {
        Event::NotesSaved { step, notes, decisions } => {
            if let Some(notes) = notes {
                layout.append_notes(run[*step].name(), &heading(*step), &journal.text(notes)?)?;
            }
            if !decisions.is_empty() {
                layout.append_decisions(&heading(*step), decisions)?;
            }
            Ok(())
        }
        Event::AskOpened {
            step: Some(step),
            kind: AskKind::Escalation { escalation_agent: senior, .. },
            ..
        } => {
            let from = run[*step].name();
            let to = senior.as_deref().unwrap_or("the operator");
            log(
                *step,
                format!(
                    "Escalated from {from} to {to}. The reason:\n\n{}",
                    outcome::failures(&run[*step])
                ),
            )
        }
        Event::AskAnswered { ask, answer } => {
            let ask = run.ask(*ask).filter(|ask| matches!(ask.kind, AskKind::Escalation { .. }));
            let Some(step) = ask.and_then(|ask| ask.step) else { return Ok(()) };
            let who = if answer.unattended { "With nobody there, the hub" } else { "The operator" };
            let choice = if answer.choice == Choice::Approve {
                "a new plan".to_owned()
            } else {
                format!("`{}`", answer.choice)
            };
            let text = answer
                .text
                .as_ref()
                .map(|text| journal.text(text))
                .transpose()?
                .unwrap_or_default();
            log(step, format!("{who} chose {choice}.\n\n{}", quote(&text)))
        }
        Event::StepEnded { step, result: StepResult::Completed }
            if run[*step].spec.role == StepRole::Replan =>
        {
            let Some(plan) = &run[*step].history.output else { return Ok(()) };
            let plan = quote(&protocol::prose(&journal.text(plan)?));
            log(
                *step,
                format!("The new plan for {}:\n\n{plan}", run.supervised_step(&run[*step]).name()),
            )
        }
        Event::Decided { decision }
            if decision.action == ProposedAction::Escalate || decision.cause.is_operators() =>
        {
            let last = run.rounds.iter().rfind(|round| round.decisions.contains(decision));
            let Some(&step) = last.and_then(|round| round.jobs.last()) else { return Ok(()) };
            let stage = decision.stage + 1;
            let iteration = decision.iteration;
            log(step, format!("The loop of stage {stage}, in iteration {iteration}: {decision}."))
        }
        Event::RunStopped { stop: StopReason::Completed { .. } | StopReason::Failed { .. } } => {
            if let Some(result) = report::of_run(run, journal)? {
                layout.write_result_file(&context.run, "result.md", &format!("{result}\n"))?;
            }
            if let Some(sarif) = sarif(run) {
                layout.write_result_file(
                    &context.run,
                    "findings.sarif",
                    &format!("{sarif:#}\n"),
                )?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
