//! `pr --fix` and `pr --watch`: send a request's failing checks and comments to the agent.

use std::time::Duration;

use super::{failure, report};
use crate::cli::commit::show_progress;
use crate::cli::control::RunController;
use crate::cli::runtime::{run_cancellable, run_until_signal};
use crate::cli::{Error, ErrorKind, Result, control, note, print};
use crate::engine::OperatorCommand;
use crate::project::Project;
use crate::ship::commit;
use crate::ship::pull_request::{self, Authors, Feedback, News, Tracker, Watcher};
use crate::store::RunId;
use crate::text::count;

/// How long `--watch` goes on, and how often it looks.
#[derive(clap::Args, Clone, Copy)]
pub struct WatchLimits {
    /// How many times --watch sends the agent feedback
    #[arg(long, value_name = "N", default_value_t = 3, requires = "watch")]
    rounds: usize,
    /// The seconds between the first looks of --watch; they grow to five minutes while nothing changes
    #[arg(long, value_name = "SECONDS", default_value_t = 15, requires = "watch", value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
}

/// Whether the run may have work that its request lacks when watching begins.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Pushed,
    /// Any such work is pushed first, under the rules for an agent's fix.
    WithUpdate,
}

/// Sends the agent what has come up on the request, and leaves its changes for the operator to read.
pub(super) fn fix_once(project: &Project, id: &RunId) -> Result {
    let failed = |error| failure(error, id);
    let tracker = Tracker::open(project, id).map_err(failed)?;
    let reader = tracker.clone();
    let feedback =
        run_until_signal(move || reader.feedback(&reader.refresh()?, Authors::WithWriteAccess))?;
    let Some(feedback) = feedback.map_err(failed)? else {
        return print(format_args!(
            "Pull request #{} has no new failure, and no new comment from anyone with write access.",
            tracker.number
        ));
    };
    send_feedback(project, id, &tracker, &feedback)?;
    note(format_args!("`harness-tui pr {id}` updates the request."));
    Ok(())
}

/// Follows the request until it ends, or until something needs the operator.
pub(super) fn watch(project: &Project, id: &RunId, limits: WatchLimits, start: Start) -> Result {
    let failed = |error| failure(error, id);
    let tracker = Tracker::open(project, id).map_err(failed)?;
    let number = tracker.number;
    let watcher = Watcher {
        project: project.clone(),
        id: id.clone(),
        interval: Duration::from_secs(limits.interval),
        on_progress: show_progress,
        on_note: note,
    };
    note(format_args!(
        "Watching pull request #{number} until it is merged. Ctrl-C stops watching."
    ));
    let mut rounds = 0..limits.rounds;
    if start == Start::WithUpdate {
        push_fix(&watcher, &mut rounds)?;
    }
    loop {
        let waiting = (watcher.clone(), tracker.clone());
        let news = run_cancellable(move |cancel| waiting.0.next_news(&waiting.1, cancel))?;
        let feedback = match news.map_err(failed)? {
            News::Merged => return print(format_args!("Pull request #{number} was merged.")),
            News::Closed => {
                return Err(Error::failed(format!("pull request #{number} was closed")));
            }
            News::Feedback(feedback) => feedback,
        };
        if rounds.next().is_none() {
            let used = count(limits.rounds, "round");
            let cause = format!("pull request #{number} has {} after {used}", feedback.summary);
            return Err(Error::new(ErrorKind::Parked, cause)
                .hint(format!("`harness-tui pr {id} --fix` sends that to the agent")));
        }
        send_feedback(project, id, &tracker, &feedback)?;
        push_fix(&watcher, &mut rounds)?;
    }
}

/// Pushes what the agent has changed. A hook that rejects it goes back to the agent, for a round.
fn push_fix(watcher: &Watcher, rounds: &mut impl Iterator) -> Result {
    let Watcher { project, id, .. } = watcher;
    loop {
        let (updater, run) = (watcher.clone(), control::load(project, id)?);
        match run_cancellable(move |cancel| updater.update(&run, cancel))? {
            Ok(Some(published)) => return report(&published),
            Ok(None) => {
                note("The run has nothing new to push.");
                return Ok(());
            }
            Err(pull_request::Error::Commit(commit::Error::HookFailed(hook)))
                if hook.is_about_files() && rounds.next().is_some() =>
            {
                note(format_args!("Sending the agent that {hook}."));
                message_lead(project, id, hook.request_to_fix())?.finish(project)?;
            }
            Err(error) => return Err(failure(error, id)),
        }
    }
}

fn send_feedback(project: &Project, id: &RunId, tracker: &Tracker, feedback: &Feedback) -> Result {
    note(format_args!("Sending the agent {}.", feedback.summary));
    let controller = message_lead(project, id, feedback.message())?;
    tracker.mark_sent(feedback).map_err(|error| failure(error, id))?;
    controller.finish(project)
}

/// Gives the run's lead a message. It is in the journal when this returns.
fn message_lead(project: &Project, id: &RunId, text: String) -> Result<RunController> {
    let mut controller = RunController::connect(project, id.clone())?;
    let lead = controller.run().lead().map(|lead| lead.id);
    let step =
        lead.ok_or_else(|| Error::failed(format!("run {id} has no agent to send that to")))?;
    controller.send_command(OperatorCommand::Message { step, content: text.into() })?;
    Ok(controller)
}
