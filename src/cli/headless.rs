//! Follows a run without the app: progress on stderr, the result on stdout, and an exit code.

use super::console::indented;
use super::options::OutputFormat;
use super::progress::{activity, report};
use super::runtime::Signals;
use super::{Error, ErrorKind, Result, diff, note, print, show};
use crate::engine::{
    Blocker, Event, OperatorCommand, Run, RunState, RunVerdict, StepId, StopReason,
};
use crate::hub::{Client, LinkState, Update, detach_warnings};
use crate::project::{Changes, Project};
use crate::report;
use crate::store::{RemoteRun, RunId};
use crate::text::count;

/// What this process does to the run that it follows.
pub enum FollowMode {
    Start,
    Resume,
    /// Sends a command that holds a message for this step's conversation, and prints the reply in
    /// place of the run's result.
    Message(StepId, OperatorCommand),
    /// The hub belongs to another process, and continues when this one exits.
    Watch,
}

/// What the process that follows a run is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum AwaitedEvent {
    /// The hub has yet to accept the message to this step.
    Acceptance(StepId),
    Resumption,
    /// Another process keeps the run going, so only the reply to the message is waited for.
    Reply,
    Stop,
}

/// Prints a run's progress until it stops, and then its result.
pub async fn follow(
    project: &Project,
    mut client: Client,
    mode: FollowMode,
    mut signals: Signals,
    format: OutputFormat,
) -> Result {
    let journal = project.journal()?;
    let id = client.id().clone();
    let prints_result = format == OutputFormat::Text && !matches!(mode, FollowMode::Message(..));
    let mut awaiting = match mode {
        FollowMode::Start => {
            suggest_setup(project, client.run());
            AwaitedEvent::Stop
        }
        FollowMode::Resume => {
            client.send(OperatorCommand::Resume);
            AwaitedEvent::Resumption
        }
        FollowMode::Message(step, command) => {
            client.send(command);
            AwaitedEvent::Acceptance(step)
        }
        FollowMode::Watch => AwaitedEvent::Stop,
    };
    // The job that answers the message, until its reply has been printed.
    let mut answering = None;
    let mut is_signalled = false;
    let mut failure = None;
    loop {
        let update = tokio::select! {
            update = client.next() => update,
            () = signals.next() => {
                // Only hooks are left to wait for.
                if awaiting == AwaitedEvent::Stop && client.run().is_stopped() {
                    break;
                }
                if std::mem::replace(&mut is_signalled, true) {
                    return Err(interrupted(&id));
                }
                client.hang_up();
                continue;
            }
        };
        let run = client.run();
        match update {
            None => break,
            Some(Update::Record(record)) => {
                report(&id, run, &record, &journal, format)?;
                if awaiting == AwaitedEvent::Resumption
                    && matches!(record.event, Event::RunResumed { .. })
                {
                    awaiting = AwaitedEvent::Stop;
                }
                let answered = answering.take_if(|job| run.job_result(*job).is_some());
                if let Some(job) = answered
                    && format == OutputFormat::Text
                {
                    print(report::summary(run, job, &journal)?)?;
                }
                let is_done = match awaiting {
                    AwaitedEvent::Acceptance(_) | AwaitedEvent::Resumption => false,
                    AwaitedEvent::Reply => answered.is_some() || run.is_stopped(),
                    AwaitedEvent::Stop => client.is_caught_up() && run.is_stopped(),
                };
                if is_done {
                    client.hang_up();
                }
            }
            Some(Update::Activity(entry)) => {
                if let Some(line) = activity(&entry) {
                    note(line);
                }
            }
            Some(Update::Skipped) => {
                note("note: the output fell behind, and left some tool calls out")
            }
            Some(Update::Link(state)) => report_link(&state),
            Some(Update::Accepted) => {
                if let AwaitedEvent::Acceptance(step) = awaiting {
                    answering = Some(run.recipient(&run[step]).job);
                    awaiting = AwaitedEvent::Reply;
                    if run.is_stopped() {
                        client.send(OperatorCommand::Resume);
                        awaiting = AwaitedEvent::Resumption;
                    }
                }
            }
            // Resuming a completed run only reports it again.
            Some(Update::Refused(_))
                if awaiting == AwaitedEvent::Resumption && run.is_completed() =>
            {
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
    match failure {
        Some(error) => Err(error),
        None if prints_result => conclude(project, &id, client.run(), format),
        None => summarize(project, &id, client.run()),
    }
}

/// Says why a run's host isn't being followed, if it isn't.
pub fn report_link(state: &LinkState) {
    match state {
        LinkState::Waiting(reason) => note(format_args!("note: {reason}")),
        LinkState::Unreachable(cause) => note(format_args!("note: {cause}; trying again")),
        LinkState::Connecting | LinkState::UpToDate => {}
    }
}

/// Prints the same output as [`follow`] from the journal, for a run that has no hub.
pub fn replay_events(project: &Project, id: &RunId, format: OutputFormat) -> Result {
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
            report(id, run, &record, &journal, format)?;
        }
    }
    conclude(project, id, &ended, format)
}

/// Says how to come back to a run that goes on in the background.
pub fn print_detach_notice(id: &RunId, run: &Run) {
    note(format_args!(
        "Run {id} goes on in the background: `harness-tui attach {id}` comes back, and `harness-tui stop {id}` ends it.\n{}",
        detach_warnings(run)
    ));
}

/// Prints a stopped run's result, and turns how it stopped into an exit code.
pub fn conclude(project: &Project, id: &RunId, run: &Run, format: OutputFormat) -> Result {
    if format == OutputFormat::Text
        && !goes_on_elsewhere(project, id, run)
        && let Some(result) = report::of_run(run, &project.journal()?)?
    {
        print(result)?;
    }
    summarize(project, id, run)
}

fn goes_on_elsewhere(project: &Project, id: &RunId, run: &Run) -> bool {
    run.state == RunState::Active && project.layout.is_live(id)
}

/// Prints a run's cost, changes and verdict on stderr, and turns how it stopped into an exit code.
fn summarize(project: &Project, id: &RunId, run: &Run) -> Result {
    if goes_on_elsewhere(project, id, run) {
        print_detach_notice(id, run);
        return Ok(());
    }
    let steps = run.live_step_count();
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
            let place = project.layout.remote_run(id)?.and_then(|RemoteRun { host, .. }| {
                let keys = project.catalog.host(&host).ok()?.transport.source_of_keys();
                Some(format!(
                    "the run is on {host}, whose keys come from {keys}. Mend the cause, and "
                ))
            });
            let place = place.unwrap_or_default();
            Err(Error::failed(reason)
                .hint(format!("{place}then `harness-tui resume {id}` goes on")))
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
    if let Some(proposal) = project.proposal()
        && run.workspace.base().is_some()
    {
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
