//! Commits the open run: the choice of a branch, the messages, and what to do about a failure.

use std::io::{self, Write as _};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::ShippedRun;
use crate::engine::OperatorCommand;
use crate::prompt::list_changed_files;
use crate::ship::commit::{
    self, Committed, ConflictSource, HookChange, HookFailure, Mode, Options, PlannedCommit,
    PreparedCommit, Progress, Target,
};
use crate::ship::draft;
use crate::ship::pull_request::{self, Submission, branch_name};
use crate::text::{count, escape_controls, list, sentence};
use crate::tui::app::App;
use crate::tui::dialog::{Confirm, Item, Picker, Prompt};

/// What the operator has chosen for a commit.
#[derive(Clone)]
pub(super) struct CommitRequest {
    pub shipped: ShippedRun,
    pub target: Target,
    pub may_split: bool,
    pub force: bool,
    /// Set if the commit is the first part of opening or updating a pull request.
    pub submission: Option<Submission>,
}

/// A commit that lacks only the operator's approval of its messages.
struct PendingCommit {
    request: CommitRequest,
    prepared: Arc<PreparedCommit>,
    plan: Vec<PlannedCommit>,
}

impl App {
    pub fn commit(&mut self) {
        self.with_trusted_run(|app, shipped| {
            let ShippedRun { project, id, run } = shipped.clone();
            let read = move || {
                let own = commit::run_branch(&project, &id, &run).ok().flatten();
                let own = own.map_or_else(|| branch_name(&run, &id), |commit| commit.branch);
                (project.local_repository().current_branch(), own)
            };
            app.wait_for("Reading the branches", read, |app, (current, own)| {
                app.pick_branch(shipped, current, own);
            });
        });
    }

    fn pick_branch(&mut self, shipped: ShippedRun, current: Option<String>, own: String) {
        let item = move |name: &str, about: &str, target: Target, may_split: bool| {
            let shipped = shipped.clone();
            let request =
                CommitRequest { shipped, target, may_split, force: false, submission: None };
            Item::new(name, about, |app| app.prepare_commit(request))
        };
        let branch = |name: &str| Target::Branch { name: name.to_owned(), remote_tip: None };
        let own = Some(own).filter(|own| Some(own) != current.as_ref());
        let mut note = String::new();
        let mut choices = Vec::new();
        if let Some(name) = &current {
            note += &format!("Your branch: {name}\n");
            choices.push(("Your branch", "your files get the changes too", Target::CurrentBranch));
        }
        if let Some(name) = own {
            note += &format!("The run's branch: {name}\n");
            choices.push(("The run's branch", "your files stay as they are", branch(&name)));
        }
        let single =
            choices.iter().map(|(name, about, target)| item(name, about, target.clone(), false));
        let split = choices.iter().map(|(name, _, target)| {
            item(
                &format!("{name}, split"),
                "into commits that each do one thing",
                target.clone(),
                true,
            )
        });
        let picker = Picker::new("Commit on which branch?", single.chain(split))
            .note(note)
            .or_typed("or type another branch's name", move |name| match &current {
                Some(current) if current == name => {
                    item(name, "your branch", Target::CurrentBranch, false)
                }
                Some(_) | None => item(name, "a new branch", branch(name), false),
            });
        self.dialogs.open(picker);
    }

    pub(super) fn prepare_commit(&mut self, request: CommitRequest) {
        let CommitRequest { shipped, target, force, .. } = request.clone();
        let prepare =
            move || commit::prepare(&shipped.project, &shipped.id, &shipped.run, target, force);
        self.wait_for("Reading the changes", prepare, |app, prepared| match prepared {
            Ok(prepared) => {
                let changes = prepared.hook_changes().to_vec();
                app.confirm_hook_changes(&changes, |app| {
                    app.draft_messages(request, Arc::new(prepared))
                });
            }
            Err(error) => app.on_commit_failed(request, error),
        });
    }

    /// Calls `then` once the operator has accepted these changes, or at once if there are none.
    pub(super) fn confirm_hook_changes(
        &mut self,
        changes: &[HookChange],
        then: impl FnOnce(&mut Self) + 'static,
    ) {
        if changes.is_empty() {
            return then(self);
        }
        let lead = "Hooks run outside the sandbox, with your logins.".to_owned();
        let text = changes.iter().fold(lead, |text, change| format!("{text}\n\n{change}"));
        let title = "Run your git hooks with these changes?";
        self.dialogs.open(Confirm::new(title, &text, "run them", then).guarded());
    }

    fn draft_messages(&mut self, request: CommitRequest, prepared: Arc<PreparedCommit>) {
        let draft = move |cancel: &CancellationToken, _: &(dyn Fn(String) + Sync)| {
            let CommitRequest { shipped: ShippedRun { project, id, run }, may_split, .. } =
                &request;
            let mut wanted =
                draft::Request { may_split: *may_split, ..draft::Request::of(&prepared)? };
            if wanted.files.is_empty() {
                return Ok((PendingCommit { request, prepared, plan: Vec::new() }, Vec::new()));
            }
            let submission = request.submission.as_ref().filter(|_| !wanted.is_addition);
            wanted.pull_request_template =
                submission.map(Submission::template_to_fill).transpose()?.flatten();
            let submission = submission.filter(|_| wanted.pull_request_template.is_some());
            let drafted = draft::draft(project, id, run, wanted, cancel);
            if cancel.is_cancelled() {
                return Err(pull_request::Error::Cancelled);
            }
            submission.map(|submission| submission.save_draft(run, &drafted)).transpose()?;
            Ok((PendingCommit { request, prepared, plan: drafted.commits }, drafted.warnings))
        };
        self.wait_cancellably("Drafting the commit message", draft, |app, drafted| match drafted {
            Ok((pending, warnings)) => app.edit_commit_message(pending, 0, &warnings),
            Err(error) => app.on_request_failed(error),
        });
    }

    /// Lets the operator edit the messages from the one at `index` on, and then commits.
    fn edit_commit_message(
        &mut self,
        mut pending: PendingCommit,
        index: usize,
        warnings: &[String],
    ) {
        let Some(PlannedCommit { message, files }) = pending.plan.get(index).cloned() else {
            return self.make_commits(pending);
        };
        let (prepared, commits) = (pending.prepared.clone(), pending.plan.len());
        let mut notes: Vec<_> = warnings.iter().map(|warning| sentence(warning)).collect();
        if let ignored @ [_, ..] = prepared.ignored_files() {
            notes.push(format!("This leaves out what git ignores: {}", list(ignored)));
        }
        let title = if commits == 1 {
            notes.push(list_changed_files(prepared.files()));
            format!("Commit on {}", prepared.branch())
        } else {
            notes.push(list(&files));
            format!("Commit {} of {commits} on {}", index + 1, prepared.branch())
        };
        let verb = if index + 1 == commits { "commit" } else { "next" };
        let prompt = Prompt::multiline(title, verb, move |app, message| {
            pending.plan[index].message = message;
            app.edit_commit_message(pending, index + 1, &[]);
        });
        self.dialogs.open(prompt.note(notes.join("\n")).text(&message));
    }

    fn make_commits(&mut self, PendingCommit { request, prepared, plan }: PendingCommit) {
        let signs = prepared.signs();
        let commit = move |cancel: &CancellationToken, report: &(dyn Fn(String) + Sync)| {
            let on_progress = &|progress: Progress| report(progress.to_string());
            let options =
                Options { mode: Mode::Attended, hook_changes_confirmed: true, cancel, on_progress };
            prepared.commit(&plan, options)
        };
        let then = move |app: &mut Self, outcome| match outcome {
            Ok(committed) => app.on_committed(request, &committed),
            Err(error) => {
                app.dialogs.save_submitted_as_draft();
                app.on_commit_failed(request, error);
            }
        };
        if !signs {
            return self.wait_cancellably("Committing", commit, then);
        }
        // The signing program may ask for a passphrase.
        let print = |line: String| drop(writeln!(io::stdout(), "{}", escape_controls(&line)));
        self.lend_terminal(move || commit(&CancellationToken::new(), &print), then);
    }

    fn on_committed(&mut self, request: CommitRequest, committed: &Committed) {
        let Committed { branch, commits, changed_by_hooks, notes, .. } = committed;
        let mut text = format!("Made {} on {branch}.", count(commits.len(), "commit"));
        if !changed_by_hooks.is_empty() {
            text += &format!(" Hooks changed {}.", list(changed_by_hooks));
        }
        self.toast.info(notes.iter().fold(text, |text, note| format!("{text} {}", sentence(note))));
        self.refresh_changes_status();
        if let Some(submission) = request.submission {
            self.preview_request(request.shipped, submission);
        }
    }

    fn on_commit_failed(&mut self, request: CommitRequest, error: commit::Error) {
        let cause = sentence(&error.to_string());
        match error {
            _ if error.is_nothing_to_commit() => match request.submission {
                Some(submission) => self.preview_request(request.shipped, submission),
                None => self.toast.info(cause),
            },
            commit::Error::Blocked { .. } => self.offer_to_force(request, &cause),
            commit::Error::CheckFailed { output, .. } => {
                self.offer_to_force(request, &format!("{cause}\n\n{output}"));
            }
            commit::Error::Conflict { with: ConflictSource::Commits, .. } => {
                let onto = match request.target {
                    Target::CurrentBranch => None,
                    Target::Branch { name, remote_tip } => Some(remote_tip.unwrap_or(name)),
                };
                self.offer_rebase(&cause, onto);
            }
            commit::Error::Conflict { with: ConflictSource::UncommittedChanges, .. } => {
                self.toast.error(format!("{cause} Set those aside, or commit on another branch."));
            }
            commit::Error::HookFailed(failure) => self.on_hook_failed(failure),
            commit::Error::Cancelled => self.toast.info("Nothing was committed."),
            commit::Error::NoChanges(_)
            | commit::Error::AlreadyCommitted { .. }
            | commit::Error::ReviewOfPullRequest(_)
            | commit::Error::BuildsOnUncommittedWork(_)
            | commit::Error::HookChangesNotConfirmed(_)
            | commit::Error::NoSandbox
            | commit::Error::EmptyMessage
            | commit::Error::Refused(_)
            | commit::Error::Project(_) => self.toast.error(cause),
        }
    }

    fn offer_to_force(&mut self, request: CommitRequest, cause: &str) {
        let force =
            move |app: &mut Self| app.prepare_commit(CommitRequest { force: true, ..request });
        self.dialogs.open(Confirm::new("Commit all the same?", cause, "commit", force).guarded());
    }

    /// Shows what a hook printed, and offers to send that to the agent if it is about the files.
    pub(super) fn on_hook_failed(&mut self, failure: HookFailure) {
        let text = format!("{}\n\n{}", sentence(&failure.to_string()), failure.output);
        let lead = self.run().and_then(|run| run.lead()).filter(|_| failure.is_about_files());
        let Some(step) = lead.map(|lead| lead.id) else { return self.toast.error(text) };
        let send = move |app: &mut Self| {
            app.send(OperatorCommand::Message { step, content: failure.request_to_fix().into() });
        };
        self.dialogs.open(
            Confirm::new("Send the hook's output to the agent?", &text, "send", send).guarded(),
        );
    }
}
