//! Follows a run without the app: progress on stderr, the result on stdout, and an exit code.

use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Error, Kind, Result, diff, note, print, print_json, show};
use crate::catalog::WorkspaceConfig;
use crate::engine::{self, Command, Ending, Event, Record, Run, Setback, StepId, Stop, Text};
use crate::hub::{Changes, Client, Project, Update, hazards, results};
use crate::store::{Entry, Journal, RunId};
use crate::text::{count, headline};
use crate::turn::Activity;

/// The ways in which a process is asked to end. They are caught from before the run begins.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn new() -> Result<Self> {
        let catch = |kind| {
            signal(kind).map_err(|cause| Error::failed(format!("can't catch signals: {cause}")))
        };
        Ok(Self([
            catch(SignalKind::interrupt())?,
            catch(SignalKind::terminate())?,
            catch(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// What this process has to do with the run that it follows.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Starts,
    Resumes,
    /// The hub is another's, and goes on without it.
    Watches,
}

/// Returns when the run stops.
pub async fn follow(
    project: &Project,
    mut client: Client,
    part: Part,
    mut signals: Signals,
    json: bool,
) -> Result {
    let (journal, id) = (project.journal()?, client.id().clone());
    let mut going = part != Part::Resumes;
    match part {
        Part::Starts => propose(project, client.run()),
        Part::Resumes => client.send(Command::Resume),
        Part::Watches => {}
    }
    let (mut signalled, mut trouble) = (false, None);
    loop {
        let update = tokio::select! {
            update = client.next() => update,
            () = signals.next() => {
                // Only hooks are left to wait for.
                if going && client.run().stop.is_some() {
                    break;
                }
                if std::mem::replace(&mut signalled, true) {
                    return Err(interrupted(&id));
                }
                client.hang_up();
                continue;
            }
        };
        match update {
            None => break,
            Some(Update::Record(record)) => {
                report(&id, client.run(), &record, &journal, json)?;
                going |= matches!(record.event, Event::RunResumed { .. });
                if going && client.is_caught_up() && client.run().stop.is_some() {
                    client.hang_up();
                }
            }
            Some(Update::Activity(entry)) => activity(&entry).into_iter().for_each(note),
            Some(Update::Skipped) => note("note: this fell behind, and left some tool calls out"),
            Some(Update::Accepted) => {}
            // Resuming a completed run only reports it again.
            Some(Update::Refused(_)) if client.run().status() == "completed" => client.hang_up(),
            Some(Update::Refused(refusal)) => {
                trouble = Some(Error::usage(refusal.0));
                client.hang_up();
            }
            Some(Update::Broken(cause)) => {
                let hint = format!("then `harness-tui resume {id}` goes on");
                trouble = Some(Error::failed(cause).hint(hint));
            }
        }
    }
    if let Some(error) = trouble {
        return Err(error);
    }
    conclude(project, &id, client.run(), !json)
}

/// Prints what following a run would have, for one that has no hub.
pub fn recount(project: &Project, id: &RunId, json: bool) -> Result {
    let (journal, mut so_far) = (project.journal()?, None::<Run>);
    let ended = journal.view(id)?;
    for record in journal.records(id)? {
        match &mut so_far {
            Some(run) => drop(run.apply(&record)),
            None => so_far = Run::new(&record).ok(),
        }
        so_far.iter().try_for_each(|run| report(id, run, &record, &journal, json))?;
    }
    conclude(project, id, &ended, !json)
}

/// Says how to come back to a run that goes on in the background.
pub fn part_from(id: &RunId, run: &Run) {
    note(format_args!(
        "Run {id} goes on in the background: `harness-tui attach {id}` comes back, and `harness-tui stop {id}` ends it.\n{}",
        hazards(run)
    ));
}

fn report(id: &RunId, run: &Run, record: &Record, journal: &Journal, json: bool) -> Result {
    if json {
        print_json(&expanded(id, record, journal)?)?;
    }
    progress(id, run, record).into_iter().for_each(note);
    Ok(())
}

/// Prints a stopped run's result, and turns how it stopped into an exit code.
pub fn conclude(project: &Project, id: &RunId, run: &Run, with_result: bool) -> Result {
    if run.stop.is_none() && run.stopping.is_none() && project.layout.is_live(id) {
        part_from(id, run);
        return Ok(());
    }
    if with_result && let Some(result) = results::of_run(run, &project.journal()?)? {
        print(result)?;
    }
    let steps = run.live_steps().filter(|step| !step.progress.spans.is_empty()).count();
    note(format_args!(
        "run {id} {}: {}, {}",
        run.status(),
        count(steps, "step"),
        show::spend(&run.usage)
    ));
    // Steps that still conflict, or a discarded run, have no one diff to tell of.
    if let Ok(Some(changes)) = Changes::of_run(project, id, run)
        && let files @ [_, ..] = changes.unapplied()?.as_slice()
    {
        note(format_args!(
            "{}, and not applied yet: see `harness-tui diff {id}`, then `harness-tui apply {id}`",
            diff::stat(files)
        ));
    }
    match &run.stop {
        Some(Stop::Completed { blocking: None }) => Ok(()),
        Some(Stop::Completed { blocking: Some(verdict) }) => {
            Err(Error::new(Kind::Blocked, verdict))
        }
        Some(Stop::Failed { reason }) if run.live_steps().any(|step| step.is_pending()) => {
            Err(Error::failed(reason).hint(format!("then `harness-tui resume {id}` goes on")))
        }
        Some(Stop::Failed { reason }) => {
            Err(Error::failed(reason).hint("`harness-tui rewind STEP` redoes a step"))
        }
        Some(Stop::Cancelled) => Err(Error::failed("the run was stopped")),
        Some(Stop::Waiting) => {
            let asks: Vec<_> = run.inbox().map(|ask| show::ask(id, run, ask)).collect();
            Err(Error::new(Kind::Parked, asks.join("\n"))
                .hint(format!("then `harness-tui resume {id}` goes on")))
        }
        Some(Stop::Interrupted) | None => Err(interrupted(id)),
    }
}

pub fn propose(project: &Project, run: &Run) {
    if let Some(proposal) = project.proposal().filter(|_| run.ground.base().is_some()) {
        note(proposed(&proposal));
    }
}

fn proposed(proposal: &WorkspaceConfig) -> String {
    let WorkspaceConfig { check, setup, copy, .. } = proposal;
    let settings = [
        setup.as_ref().map(|setup| ("setup", toml::Value::from(setup.as_str()))),
        (!copy.is_empty()).then(|| ("copy", toml::Value::from(copy.clone()))),
        check.as_ref().map(|check| ("check", toml::Value::from(check.as_str()))),
    ];
    let lines: String =
        settings.iter().flatten().map(|(key, value)| format!("\n  {key} = {value}")).collect();
    format!(
        "note: agents work in fresh checkouts. For the project to run there, add this to the config:\n  [workspace]{lines}"
    )
}

fn interrupted(id: &RunId) -> Error {
    Error::new(Kind::Interrupted, "the work so far is kept")
        .hint(format!("`harness-tui resume {id}` goes on"))
}

fn progress(id: &RunId, run: &Run, record: &Record) -> Option<String> {
    let about = |step: &StepId, what: String| format!("[{step} {}] {what}", run[*step].name());
    Some(match &record.event {
        Event::RunStarted { .. } | Event::RunResumed { .. } => {
            format!("run {id}: team {}, backend {}", run.team.name, run.settings.backend)
        }
        Event::AttemptStarted { step, .. } => {
            about(step, format!("started: {}", run[*step].title()))
        }
        Event::AttemptEnded { step, setback: Setback::Failed { cause } } => {
            about(step, format!("attempt failed: {}", headline(cause, 200)))
        }
        Event::StepEnded { step, ending } => {
            let ended = &run[*step];
            about(
                step,
                match ending {
                    Ending::Failed { error } => format!("failed: {}", headline(error, 200)),
                    Ending::Blocked { by } => format!("blocked by step {by}"),
                    Ending::Completed => {
                        let (time, files) = (
                            ended.elapsed(record.at).as_secs_f64(),
                            count(ended.files().len(), "file"),
                        );
                        format!("completed: {time:.1} s, {}, {files} changed", ended.progress.usage)
                    }
                    _ => ended.status().to_owned(),
                },
            )
        }
        Event::Noticed { step: Some(step), text } => about(step, format!("note: {text}")),
        Event::Noticed { step: None, text } | Event::RewindAbandoned { cause: text } => {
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
        Event::RoundBegan { entry: Some(engine::Entry::SentBack { by }), .. } => {
            format!("stage {} sends the work back", by + 1)
        }
        Event::ModeSet { shift } => format!("mode {}, {}", shift.mode.name, shift.why),
        Event::Decided { decision } => format!("iteration {}: {decision}", decision.iteration),
        Event::BackendHeld { backend, until } => {
            format!(
                "{backend} is rate limited; waiting {:.0} s",
                until.duration_since(record.at).as_secs_f64()
            )
        }
        _ => return None,
    })
}

fn activity(entry: &Entry) -> Option<String> {
    let line = match &entry.activity {
        Activity::ToolStarted { tool, subject, .. } => format!("{tool} {}", headline(subject, 100)),
        Activity::Notice { text } => headline(text, 200),
        _ => return None,
    };
    Some(format!("[{}]   {line}", entry.take.step))
}

/// A record with its run's id, and its long texts in place of their hashes.
fn expanded(id: &RunId, record: &Record, journal: &Journal) -> Result<Value> {
    fn expand(value: &mut Value, journal: &Journal) -> Result {
        if value.get("blob").is_some()
            && let Ok(text) = serde_json::from_value::<Text>(value.clone())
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
