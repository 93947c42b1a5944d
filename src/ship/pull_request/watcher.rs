//! Follows a pull request and updates it while nobody is present.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::hold::{self, Hold};
use super::{
    Authors, Backoff, BranchChoices, Error, Feedback, Published, Result, Submission, Tracker,
};
use crate::engine::{Run, RunVerdict};
use crate::forge::{self, CheckOutcome, ChecksState, PullRequestState, PullRequestStatus};
use crate::project::Project;
use crate::ship::commit::{self, Committed, Mode, Options, PreparedCommit, Progress, Target};
use crate::ship::draft;
use crate::store::RunId;
use crate::text::{count, list};

/// Follows a run's pull request while nobody is present. It waits out rate limits and lost
/// connections. Call its methods on a blocking thread of a tokio runtime.
#[derive(Clone)]
pub struct Watcher {
    pub project: Project,
    pub id: RunId,
    /// The time between the first two looks. Later ones are further apart.
    pub interval: Duration,
    pub on_progress: fn(Progress),
    /// Takes a sentence whenever the request's state changes, or a call has to be repeated.
    pub on_note: fn(String),
}

/// What a watcher has waited for.
pub enum News {
    Feedback(Feedback),
    Merged,
    Closed,
}

impl Watcher {
    /// Waits until the request has ended, or has feedback from its checks or from people with write
    /// access.
    pub fn next_news(&self, tracker: &Tracker, cancel: &CancellationToken) -> Result<News> {
        let mut backoff = Backoff::new(self.interval);
        let mut known = None;
        loop {
            let mut status = self.retry(cancel, || tracker.refresh())?;
            match status.state {
                PullRequestState::Merged => return Ok(News::Merged),
                PullRequestState::Closed => return Ok(News::Closed),
                PullRequestState::Open => {}
            }
            if known.as_ref() != Some(&status) {
                if known.as_ref().map(describe) != Some(describe(&status)) {
                    (self.on_note)(format!("#{}: {}", tracker.number, describe(&status)));
                }
                known = Some(status.clone());
                backoff.reset();
                // Wait for the other checks, so that one round deals with all the failures.
                if status.checks.iter().any(|check| check.outcome == CheckOutcome::Pending) {
                    status.checks.clear();
                }
                let collect = || tracker.feedback(&status, Authors::WithWriteAccess);
                if let Some(feedback) = self.retry(cancel, collect)? {
                    return Ok(News::Feedback(feedback));
                }
            }
            sleep(backoff.next_wait(), cancel)?;
        }
    }

    /// Commits what is new in the run, with the hooks in the sandbox, and pushes it. Returns `None`
    /// if there is nothing new, and [`Error::Held`] if the operator has to see the change first.
    pub fn update(&self, run: &Run, cancel: &CancellationToken) -> Result<Option<Published>> {
        let Self { project, id, .. } = self;
        let Some(RunVerdict::Passed { check }) = run.verdict() else {
            return Err(Hold::NotPassed.into());
        };
        let open = || Submission::open(project, id, run, BranchChoices::default());
        let submission = self.retry(cancel, open)?;
        let target = submission.commit_target();
        if target == Target::CurrentBranch {
            return Err(Hold::CheckedOut.into());
        }
        let prepared = match commit::prepare(project, id, run, target, false) {
            Err(commit::Error::AlreadyCommitted { .. }) => {
                let is_pushed = submission.preview(run)?.commits.is_empty();
                return if is_pushed { Ok(None) } else { Err(Hold::OtherCommits.into()) };
            }
            prepared => prepared?,
        };
        let options = Options {
            mode: Mode::Unattended,
            hook_changes_confirmed: false,
            cancel,
            on_progress: &self.on_progress,
        };
        let committed = self.commit(run, &prepared, &check, options)?;

        let preview = submission.preview(run)?;
        // An earlier commit of the run may be one that was held back.
        if preview.other_commits > 0 || preview.commits.len() > committed.commits.len() {
            return Err(Hold::OtherCommits.into());
        }
        self.retry(cancel, || submission.publish(run, &preview, false, options)).map(Some)
    }

    fn commit(
        &self,
        run: &Run,
        prepared: &PreparedCommit,
        check: &str,
        options: Options<'_>,
    ) -> Result<Committed> {
        hold::check_files(prepared, check)?;
        let request = draft::Request::of(prepared)?;
        let drafted = draft::draft(&self.project, &self.id, run, request, options.cancel);
        let committed = prepared.commit(&drafted.commits, options)?;
        drafted.warnings.iter().chain(&committed.notes).cloned().for_each(self.on_note);
        if !matches!(committed.verification.check, commit::CheckOutcome::Passed { .. }) {
            return Err(Hold::NotPassed.into());
        }
        // A hook can run the agent's code, which may have changed further files.
        let is_further = |path: &&String| prepared.files().iter().all(|file| file.path != **path);
        let further = committed.changed_by_hooks.iter().filter(is_further);
        hold::check_paths(further.map(|path| (path.as_str(), true)), check)?;
        Ok(committed)
    }

    /// Repeats a call for as long as it fails for a reason that passes by itself.
    fn retry<T>(&self, cancel: &CancellationToken, call: impl Fn() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::new(self.interval);
        loop {
            let error = match call() {
                Err(Error::Forge(error)) if error.is_temporary() => error,
                outcome => return outcome,
            };
            let mut wait = backoff.next_wait();
            if let forge::Error::RateLimited { retry_after: Some(least), .. } = error {
                wait = wait.max(least);
            }
            (self.on_note)(format!("waiting {} s: {error}", wait.as_secs()));
            sleep(wait, cancel)?;
        }
    }
}

fn describe(status: &PullRequestStatus) -> String {
    let checks = match status.checks_state() {
        ChecksState::None => "no checks so far".to_owned(),
        ChecksState::Pending => "the checks are running".to_owned(),
        ChecksState::Passed => "the checks pass".to_owned(),
        ChecksState::Failed { names } => format!("failed: {}", list(&names)),
    };
    let threads = status.unresolved_threads.len();
    let threads = (threads > 0).then(|| count(threads, "unresolved thread"));
    let conflict = "it conflicts with its base, which `harness-tui rebase --onto` resolves";
    let conflict = status.has_conflicts.then(|| conflict.to_owned());
    [checks].into_iter().chain(threads).chain(conflict).collect::<Vec<_>>().join("; ")
}

fn sleep(time: Duration, cancel: &CancellationToken) -> Result<()> {
    let sleeping = cancel.run_until_cancelled(async { tokio::time::sleep(time).await });
    Handle::current().block_on(sleeping).ok_or(Error::Cancelled)
}
