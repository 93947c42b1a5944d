//! Opens or updates the open run's pull request, and sends its feedback to the agent.

use tokio_util::sync::CancellationToken;

use super::ShippedRun;
use super::commit::CommitRequest;
use crate::board;
use crate::engine::OperatorCommand;
use crate::ship::commit::{self, Mode, Options, Progress};
use crate::ship::draft;
use crate::ship::pull_request::{
    self, Authors, BranchChoices, Feedback, Preview, Published, RequestText, Submission, Tracker,
};
use crate::text::{cut_middle, sentence};
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Prompt};

/// How much of a change the question before a push shows.
const PATCH_BYTES: usize = 200_000;

/// A push that lacks only the operator's approval.
#[derive(Clone)]
struct PendingPush {
    shipped: ShippedRun,
    submission: Submission,
    preview: Preview,
    hook_changes_confirmed: bool,
}

impl App {
    /// Commits what is new in the run, and then offers to push it.
    pub fn open_pull_request(&mut self) {
        self.with_trusted_run(|app, shipped| {
            let ShippedRun { project, id, run } = shipped.clone();
            let open = move || Submission::open(&project, &id, &run, BranchChoices::default());
            app.wait_for("Asking the remote for its branches", open, |app, opened| match opened {
                Ok(submission) => app.prepare_commit(CommitRequest {
                    shipped,
                    target: submission.commit_target(),
                    may_split: false,
                    force: false,
                    submission: Some(submission),
                }),
                Err(error) => app.on_request_failed(error),
            });
        });
    }

    /// Shows what would be pushed.
    pub(super) fn preview_request(&mut self, shipped: ShippedRun, submission: Submission) {
        let read = move |cancel: &CancellationToken, _: &(dyn Fn(String) + Sync)| {
            let ShippedRun { project, id, run } = &shipped;
            if let Some(wanted) = submission.missing_draft(run)? {
                let drafted = draft::draft(project, id, run, wanted, cancel);
                if cancel.is_cancelled() {
                    return Err(pull_request::Error::Cancelled);
                }
                submission.save_draft(run, &drafted)?;
            }
            let preview = submission.preview(run)?;
            Ok(PendingPush { shipped, submission, preview, hook_changes_confirmed: false })
        };
        self.wait_cancellably(
            "Preparing the pull request",
            read,
            move |app, pending| match pending {
                Ok(pending) if pending.preview.text.is_some() => app.edit_request(pending),
                Ok(pending) if pending.preview.commits.is_empty() => app.publish(pending),
                Ok(pending) => app.confirm_push(pending),
                Err(error) => app.on_request_failed(error),
            },
        );
    }

    fn edit_request(&mut self, mut pending: PendingPush) {
        let text = pending.preview.text.as_ref().map(RequestText::to_editable).unwrap_or_default();
        let submission = pending.submission.clone();
        let keep = move |app: &mut Self, text: String| {
            // A text without a title stays a draft of this session.
            if let Ok(Err(error)) =
                RequestText::from_editable(&text).map(|it| submission.save_text(it))
            {
                app.on_request_failed(error);
            }
        };
        let prompt = Prompt::multiline("The pull request", "next", move |app, text| {
            let saved = RequestText::from_editable(&text).and_then(|text| {
                pending.preview.text = Some(text.clone());
                pending.submission.save_text(text)
            });
            match saved {
                Ok(()) => app.confirm_push(pending),
                Err(error) => app.on_request_failed(error),
            }
        });
        self.dialogs.open(
            prompt
                .note("The first line is the title. Nothing is pushed yet.")
                .text(&text)
                .keep_with(keep),
        );
    }

    fn confirm_push(&mut self, pending: PendingPush) {
        let PendingPush { submission, preview, .. } = &pending;
        let title = preview.text.as_ref().map(|text| format!("Title: {}\n", text.title));
        let patch = cut_middle(&preview.patch, PATCH_BYTES);
        let text =
            format!("{}{}\n{patch}", title.unwrap_or_default(), submission.describe_push(preview));
        let title =
            if preview.text.is_some() { "Push, and open the pull request?" } else { "Push?" };
        let confirm = Confirm::new(title, text.trim_end(), "push", |app| app.publish(pending));
        self.dialogs.open(confirm.guarded());
    }

    fn publish(&mut self, pending: PendingPush) {
        let PendingPush { shipped, submission, preview, hook_changes_confirmed } = pending.clone();
        let publish = move |cancel: &CancellationToken, report: &(dyn Fn(String) + Sync)| {
            let on_progress = &|progress: Progress| report(progress.to_string());
            let options =
                Options { mode: Mode::Attended, hook_changes_confirmed, cancel, on_progress };
            submission.publish(&shipped.run, &preview, false, options)
        };
        self.wait_cancellably("Pushing", publish, |app, published| match published {
            Ok(Published { summary, url, notes }) => {
                let notes = notes.iter().map(|note| sentence(note));
                let parts: Vec<_> = [summary].into_iter().chain(url).chain(notes).collect();
                app.toast.pinned(parts.join(" "));
                app.restart_polling();
            }
            Err(pull_request::Error::Commit(commit::Error::HookChangesNotConfirmed(changes))) => {
                app.confirm_hook_changes(&changes, |app| {
                    app.publish(PendingPush { hook_changes_confirmed: true, ..pending });
                });
            }
            Err(error) => app.on_request_failed(error),
        });
    }

    pub(super) fn on_request_failed(&mut self, error: pull_request::Error) {
        match error {
            pull_request::Error::Commit(commit::Error::HookFailed(failure)) => {
                self.on_hook_failed(failure)
            }
            pull_request::Error::Cancelled
            | pull_request::Error::Commit(commit::Error::Cancelled) => {
                self.toast.info("Cancelled.");
            }
            error => self.toast.error(sentence(&error.to_string())),
        }
    }

    /// Shows the request's failing checks and new comments, and offers to send them to the agent.
    pub fn fix_pull_request(&mut self) {
        self.with_trusted_run(|app, shipped| {
            let ShippedRun { project, id, .. } = shipped.clone();
            let read = move || {
                let tracker = Tracker::open(&project, &id)?;
                let feedback = tracker.feedback(&tracker.refresh()?, Authors::Anyone)?;
                Ok((tracker, feedback))
            };
            app.wait_for("Reading the pull request", read, |app, read| match read {
                Ok((tracker, Some(feedback))) => {
                    let title = format!("Send the agent {}?", feedback.summary);
                    let text = feedback.quotes.clone();
                    let send = |app: &mut Self| app.send_feedback(shipped, tracker, feedback);
                    app.dialogs.open(Confirm::new(title, &text, "send", send).guarded());
                }
                Ok((tracker, None)) => app.toast.info(format!(
                    "Pull request #{} has no failure or comment that the agent hasn't been sent.",
                    tracker.number
                )),
                Err(error) => app.on_request_failed(error),
            });
        });
    }

    fn send_feedback(&mut self, shipped: ShippedRun, tracker: Tracker, feedback: Feedback) {
        let ShippedRun { project, id, run } = shipped;
        let Some(step) = run.lead().map(|lead| lead.id) else { return };
        // The feedback counts as sent only once the hub has accepted it.
        let send = move || {
            let content = feedback.message().into();
            board::send(&project, &id, OperatorCommand::Message { step, content })?;
            tracker.mark_sent(&feedback).map(|()| id)
        };
        self.wait_for("Sending", send, |app, sent| match sent {
            Ok(id) => app.reopen(id, |app| {
                let key = app.keymap.label(Action::PullRequest);
                app.toast.info(format!(
                    "Sent. When the agent is done, {key} shows the change and pushes it."
                ));
            }),
            Err(error) => app.on_request_failed(error),
        });
    }
}
