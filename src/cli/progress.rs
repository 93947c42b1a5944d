//! Prints a run's events as they happen: as lines for people, and optionally as JSON for programs.

use serde_json::{Value, json};

use super::options::OutputFormat;
use super::{Result, note, print_json};
use crate::engine::{
    self, AttemptFailure, Event, EventEnvelope, Run, StepId, StepResult, StoredText,
};
use crate::store::{Journal, RunId, TranscriptEntry};
use crate::text::{command_headline, count, headline};
use crate::turn::{Activity, TodoStatus};

pub fn report(
    id: &RunId,
    run: &Run,
    record: &EventEnvelope,
    journal: &Journal,
    format: OutputFormat,
) -> Result {
    if format == OutputFormat::Json {
        print_json(&expanded(id, record, journal)?)?;
    }
    if let Some(line) = progress(id, run, record) {
        note(line);
    }
    Ok(())
}

fn progress(id: &RunId, run: &Run, record: &EventEnvelope) -> Option<String> {
    let about = |step: &StepId, what: String| format!("[{step} {}] {what}", run[*step].name());
    Some(match &record.event {
        Event::RunStarted { .. } | Event::RunResumed { .. } => {
            format!("run {id}: team {}, backend {}", run.team.name, run.settings.backend)
        }
        Event::RunQueued => format!(
            "queued: limits.runs is {}, so this run goes on when its turn comes",
            run.settings.limits.runs?
        ),
        Event::AttemptStarted { step, .. } => {
            about(step, format!("started: {}", run.title_of(&run[*step])))
        }
        Event::AttemptEnded { step, failure: AttemptFailure::Failed { cause } } => {
            about(step, format!("attempt failed: {}", headline(cause, 200)))
        }
        Event::AttemptEnded { step, failure: AttemptFailure::AmbiguousReply { .. } } => {
            about(step, "the reply is ambiguous, so the agent is asked what it meant".to_owned())
        }
        Event::StepPlanned { step, .. } if run.recent_repairs().next_back() == Some(*step) => {
            format!(
                "the failing check goes back to the agent ({} of at most {})",
                run.recent_repairs().count(),
                run.repairs_allowed()
            )
        }
        Event::StepEnded { step, result: ending } => {
            let ended = &run[*step];
            about(
                step,
                match ending {
                    StepResult::Failed { error } => format!("failed: {}", headline(error, 200)),
                    StepResult::Blocked { by } => format!("blocked by step {by}"),
                    StepResult::Completed => {
                        let time = ended.elapsed(record.at).as_secs_f64();
                        let files = count(ended.files().len(), "file");
                        format!("completed: {time:.1} s, {}, {files} changed", ended.history.usage)
                    }
                    _ => ended.status().name().to_owned(),
                },
            )
        }
        Event::NoticeAdded { step: Some(step), text } => about(step, format!("note: {text}")),
        Event::NoticeAdded { step: None, text } | Event::RewindAbandoned { cause: text } => {
            format!("note: {text}")
        }
        Event::AskOpened { ask, .. } => {
            let ask = run.ask(*ask).filter(|ask| run.unattended_choice(ask).is_none())?;
            format!("ask {id}.{}: {}", ask.id, headline(&run.describe(ask), 200))
        }
        Event::AskAnswered { ask, answer } => {
            let by = if answer.unattended { "with nobody there" } else { "the operator's answer" };
            format!("{}; {by}: {}", headline(&run.describe(run.ask(*ask)?), 200), answer.choice)
        }
        Event::CircuitSet { agent, circuit } => {
            let wait = run.trial_at(circuit)?.duration_since(record.at).as_secs_f64();
            format!("the breaker of {agent} is open; its next attempt waits {wait:.0} s")
        }
        Event::RoundBegan { entry: Some(engine::StageEntryReason::SentBack { by }), .. } => {
            format!("stage {} sends the work back", by + 1)
        }
        Event::ModeSet { mode_change: shift } => format!("mode {}, {}", shift.mode.name, shift.why),
        Event::Decided { decision } => format!("iteration {}: {decision}", decision.iteration),
        Event::BackendHeld { backend, until, reason } => {
            let wait = until.duration_since(record.at).as_secs_f64();
            format!("{backend} {reason}; it gets no calls for {wait:.0} s")
        }
        _ => return None,
    })
}

pub fn activity(entry: &TranscriptEntry) -> Option<String> {
    let line = match &entry.activity {
        Activity::ToolStarted { tool, subject, .. } => {
            format!("{tool} {}", command_headline(subject, 100))
        }
        Activity::Notice { text } => headline(text, 200),
        Activity::Todos { items } => {
            let done = items.iter().filter(|item| item.status == TodoStatus::Completed).count();
            let current = items.iter().find(|item| item.status == TodoStatus::InProgress)?;
            format!("to do, {} of {}: {}", done + 1, items.len(), headline(&current.content, 100))
        }
        _ => return None,
    };
    Some(format!("[{}]   {line}", entry.take.step))
}

/// A record with its run's id, and its long texts in place of their hashes.
fn expanded(id: &RunId, record: &EventEnvelope, journal: &Journal) -> Result<Value> {
    fn expand(value: &mut Value, journal: &Journal) -> Result {
        if value.get("blob").is_some()
            && let Ok(text) = serde_json::from_value::<StoredText>(value.clone())
        {
            *value = journal.text(&text)?.into();
        }
        match value {
            Value::Object(fields) => {
                fields.values_mut().try_for_each(|field| expand(field, journal))
            }
            _ => Ok(()),
        }
    }
    let mut value = json!(record);
    expand(&mut value, journal)?;
    value["run"] = json!(id);
    Ok(value)
}
