//! Follows a run without the app: progress on stderr, the result on stdout, and an exit code.

use super::progress::{activity, report};
use super::runtime::Signals;
use super::setup::indented;
use super::{Error, ErrorKind, Result, diff, note, print, show};
use crate::engine::RunState;
use crate::engine::RunStatus;
use crate::engine::{Blocker, Event, OperatorCommand, Run, RunVerdict, StopReason};
use crate::hub::{Client, Update, detach_warnings};
use crate::project::{Changes, Project};
use crate::report;
use crate::store::RunId;
use crate::text::count;

/// Whether this process starts, resumes or only watches the run that it follows.
#[derive(Clone, Copy, PartialEq)]
pub enum FollowMode {
    Start,
    Resume,
    /// The hub belongs to another process, and continues when this one exits.
    Watch,
}

/// Prints a run's progress until it stops, and then its result.
pub async fn follow(
    project: &Project,
    mut client: Client,
    mode: FollowMode,
    mut signals: Signals,
    json: bool,
) -> Result {
    let journal = project.journal()?;
    let id = client.id().clone();
    let mut has_resumed = mode != FollowMode::Resume;
    match mode {
        FollowMode::Start => suggest_setup(project, client.run()),
        FollowMode::Resume => client.send(OperatorCommand::Resume),
        FollowMode::Watch => {}
    }
    let mut signalled = false;
    let mut failure = None;
    loop {
        let update = tokio::select! {
            update = client.next() => update,
            () = signals.next() => {
                // Only hooks are left to wait for.
                if has_resumed && client.run().is_stopped() {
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
                has_resumed |= matches!(record.event, Event::RunResumed { .. });
                if has_resumed && client.is_caught_up() && client.run().is_stopped() {
                    client.hang_up();
                }
            }
            Some(Update::Activity(entry)) => {
                if let Some(line) = activity(&entry) {
                    note(line);
                }
            }
            Some(Update::Skipped) => note("note: this fell behind, and left some tool calls out"),
            Some(Update::Accepted) => {}
            // Resuming a completed run only reports it again.
            Some(Update::Refused(_)) if client.run().status() == RunStatus::Completed => {
                client.hang_up()
            }
            Some(Update::Refused(refusal)) => {
                failure = Some(Error::usage(refusal.to_string()));
                client.hang_up();
            }
            Some(Update::Broken(cause)) => {
                let hint = format!("then `harness-tui resume {id}` goes on");
                failure = Some(Error::failed(cause).hint(hint));
            }
        }
    }
    if let Some(error) = failure {
        return Err(error);
    }
    conclude(project, &id, client.run(), !json)
}

/// Prints the same output as [`follow`] from the journal, for a run that has no hub.
pub fn replay_events(project: &Project, id: &RunId, json: bool) -> Result {
    let journal = project.journal()?;
    let mut so_far = None::<Run>;
    let ended = journal.view(id)?;
    for record in journal.events(id)? {
        match &mut so_far {
            Some(run) => {
                let _ = run.apply(&record);
            }
            None => so_far = Run::new(&record).ok(),
        }
        if let Some(run) = &so_far {
            report(id, run, &record, &journal, json)?;
        }
    }
    conclude(project, id, &ended, !json)
}

/// Says how to come back to a run that goes on in the background.
pub fn print_detach_notice(id: &RunId, run: &Run) {
    note(format_args!(
        "Run {id} goes on in the background: `harness-tui attach {id}` comes back, and `harness-tui stop {id}` ends it.\n{}",
        detach_warnings(run)
    ));
}

/// Prints a stopped run's result, and turns how it stopped into an exit code.
pub fn conclude(project: &Project, id: &RunId, run: &Run, with_result: bool) -> Result {
    if run.state == RunState::Active && project.layout.is_live(id) {
        print_detach_notice(id, run);
        return Ok(());
    }
    if with_result && let Some(result) = report::of_run(run, &project.journal()?)? {
        print(result)?;
    }
    let steps = run.live_steps().filter(|step| !step.history.spans.is_empty()).count();
    note(format_args!(
        "run {id} {}: {}, {}",
        run.status(),
        count(steps, "step"),
        show::describe_usage(&run.usage)
    ));
    // There is no single diff to report if steps still conflict, or if the run was discarded.
    if let Ok(Some(changes)) = Changes::of_run(project, id, run)
        && let Ok(files @ [_, ..]) = changes.unapplied().as_deref()
    {
        let force = if run.apply_blocker().is_some() { " --force" } else { "" };
        note(format_args!(
            "{}, and not applied yet: see `harness-tui diff {id}`, then `harness-tui apply {id}{force}`",
            diff::stat(files)
        ));
    }
    match run.stop() {
        Some(StopReason::Completed { .. }) => report_verdict(id, run),
        Some(StopReason::Failed { reason }) if run.live_steps().any(|step| step.is_pending()) => {
            Err(Error::failed(reason).hint(format!("then `harness-tui resume {id}` goes on")))
        }
        Some(StopReason::Failed { reason }) => {
            Err(Error::failed(reason).hint("`harness-tui rewind STEP` redoes a step"))
        }
        Some(StopReason::Cancelled) => Err(Error::failed("the run was stopped")),
        Some(StopReason::Waiting) => {
            Err(Error::new(ErrorKind::Parked, show::asks(id, run).join("\n"))
                .hint(format!("then `harness-tui resume {id}` goes on")))
        }
        Some(StopReason::Interrupted) | None => Err(interrupted(id)),
    }
}

/// Prints a completed run's verdict. A blocking verdict is returned as the error.
fn report_verdict(id: &RunId, run: &Run) -> Result {
    let Some(RunVerdict::Blocked(blocker)) = run.verdict() else {
        if let Some(lines) = show::verdict_lines(run) {
            note(lines);
        }
        return Ok(());
    };
    let hint = match &blocker {
        Blocker::CheckFailed { .. } => Some(format!(
            "`harness-tui show {id}` has what it printed, and `harness-tui resume {id}` runs it again"
        )),
        Blocker::NotChecked => Some(format!("`harness-tui resume {id}` runs it")),
        Blocker::CommandSkipped { step, .. } | Blocker::WorkMissing { step, .. } => {
            Some(format!("`harness-tui rewind {step} --run {id}` redoes it"))
        }
        Blocker::Objection(_) => show::failed_command(run)
            .map(|_| format!("`harness-tui show {id}` has what the check printed")),
    };
    let cause: Vec<_> = std::iter::once(blocker.to_string()).chain(run.verdict_details()).collect();
    Err(Error { hint, ..Error::new(ErrorKind::Blocked, cause.join("\n  ")) })
}

/// Suggests `harness-tui setup` if the run uses worktrees and workspace settings can be proposed.
pub fn suggest_setup(project: &Project, run: &Run) {
    if let Some(proposal) = project.proposal().filter(|_| run.workspace.base().is_some()) {
        note(format_args!(
            "note: agents work in fresh checkouts. For the project to run there, use `harness-tui setup`. \
             It would try:\n  [workspace]\n{}",
            indented(&proposal)
        ));
    }
}

fn interrupted(id: &RunId) -> Error {
    Error::new(ErrorKind::Interrupted, "the work so far is kept")
        .hint(format!("`harness-tui resume {id}` goes on"))
}
