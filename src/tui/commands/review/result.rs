//! A run's recorded changes: previewing them, trying them and applying them.

use std::io::{self, Write as _};

use crate::engine::{OperatorCommand, Run, Step};
use crate::project;
use crate::project::review::NotesFile;
use crate::project::{Changes, TryWorktree};
use crate::text::{count, escape_controls};
use crate::tui::action::Action;
use crate::tui::app::App;
use crate::tui::dialog::Confirm;
use crate::tui::run::ChangesStatus;
use crate::tui::view::Document;
use crate::workspace::{ApplyOutcome, FileChange};

impl App {
    /// Builds a blocking task that runs `work` on the changes of `step`, or of the whole run if
    /// `step` is `None`.
    fn changes_task<T, F>(
        &self,
        step: Option<Step>,
        work: F,
    ) -> Option<impl FnOnce() -> project::Result<Option<T>> + use<T, F>>
    where
        F: FnOnce(Changes) -> project::Result<T> + Send,
    {
        let session = self.session()?;
        let project = self.project.clone();
        let id = session.id.clone();
        let run = session.run().clone();
        Some(move || {
            let changes = match &step {
                Some(step) => Changes::of_step(&project, &id, &run, step)?,
                None => Changes::of_run(&project, &id, &run)?,
            };
            changes.map(work).transpose()
        })
    }

    pub(in crate::tui::commands) fn with_changes<T: Send + 'static>(
        &mut self,
        label: &str,
        step: Option<Step>,
        work: impl FnOnce(Changes) -> project::Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let Some(work) = self.changes_task(step, work) else { return };
        self.wait_for(label, work, |app, outcome| match outcome {
            Ok(Some(outcome)) => then(app, outcome),
            Ok(None) => app.toast.info("No file was changed."),
            Err(cause) => app.toast.error(cause),
        });
    }

    /// Checks in the background whether a stopped run's changes have been applied to the operator's
    /// files.
    pub(in crate::tui::commands) fn refresh_changes_status(&mut self) {
        let Some(session) = self.session().filter(|session| session.run().is_stopped()) else {
            return;
        };
        let (run_id, seq) = (session.id.clone(), session.run().seq);
        let in_place = session.run().workspace.is_in_place();
        let classify = move |changes: Changes| {
            Ok(match (changes.files()?.len(), changes.unapplied()?.len()) {
                (0, 0) => ChangesStatus::Unchanged,
                _ if in_place => ChangesStatus::InPlace,
                (_, 0) if changes.is_committed() => ChangesStatus::Committed,
                (_, 0) => ChangesStatus::Applied,
                _ if changes.is_on_a_branch()? => ChangesStatus::OnBranch,
                (_, files) => ChangesStatus::Unapplied(files),
            })
        };
        let Some(work) = self.changes_task(None, classify) else { return };
        self.spawn(work, move |app, changes_status| {
            if let Some(run_screen) = &mut app.page.run_screen
                && run_screen.session.id == run_id
                && run_screen.session.run().is_stopped()
                && run_screen.changes_status_seq <= seq
            {
                // An error is not shown here. It recurs, and is shown, when the operator acts on
                // the changes.
                run_screen.changes_status = changes_status
                    .map_or(ChangesStatus::Unknown, |status| {
                        status.unwrap_or(ChangesStatus::Unchanged)
                    });
                run_screen.changes_status_seq = seq;
            }
        });
    }

    /// Reads the diff that the files pane wants to preview, if any.
    pub fn load_file_preview(&mut self) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let Some(file) = run_screen.files.preview.start_loading() else { return };
        let step = run_screen.session.run()[file.step].clone();
        let path = file.path.clone();
        let read_hunks = move |changes: Changes| {
            let is_wanted = |change: &FileChange| {
                change.path == path || change.old_path.as_ref() == Some(&path)
            };
            let change = changes.files()?.into_iter().find(is_wanted);
            change.map_or(Ok(String::new()), |change| changes.hunks(&change))
        };
        let Some(work) = self.changes_task(Some(step), read_hunks) else { return };
        self.spawn(work, move |app, hunks| {
            let diff = match hunks {
                Ok(Some(hunks)) if hunks.contains("@@") => Document::diff(&file.path, &hunks),
                Ok(_) => Document::plain("This change has no lines of text to show."),
                Err(cause) => Document::plain(&format!("Can't read this change: {cause}")),
            };
            if let Some(run_screen) = &mut app.page.run_screen {
                run_screen.files.preview.finish_loading(file, diff);
            }
        });
    }

    pub fn apply(&mut self) {
        let unapplied = |changes: Changes| {
            // Notes that can't be read are reported by the review, and must not prevent an apply.
            let unsent =
                NotesFile::of_changes(&changes).load().map_or(0, |notes| notes.comments.len());
            Ok((changes.unapplied()?, unsent, changes))
        };
        self.with_changes("Reading the changes", None, unapplied, |app, (files, unsent, changes)| {
            let paths: Vec<_> = files.iter().map(|file| format!("  {}", file.path)).collect();
            let undo = app.keymap.label(Action::UndoApply);
            let caution = Changes::agent_config_warning(&files).map(|caution| format!("Careful: {caution}.\n\n"));
            let mut caution = caution.unwrap_or_default();
            if unsent > 0 {
                caution += &format!("You have {} that no agent has been sent.\n\n", count(unsent, "comment"));
            }
            let blocker = app.run().and_then(Run::apply_blocker);
            let blocked = blocker.as_ref().map(|blocker| format!("The run is blocked: {blocker}.\n\n"));
            let details = app.run().map(Run::verdict_details).unwrap_or_default();
            let details: String = details.iter().map(|detail| format!("{detail}\n")).collect();
            let verdict = blocked.unwrap_or_default() + &details + if details.is_empty() { "" } else { "\n" };
            let text = format!(
                "{verdict}{caution}Your own edits since the run began are kept. {undo} undoes the apply.\n\n{}",
                paths.join("\n")
            );
            let anyway = if blocker.is_some() { ", although the run is blocked" } else { "" };
            let title = format!("Apply the changes to {}{anyway}?", count(files.len(), "file"));
            app.dialogs.open(
                Confirm::new(title, &text, "apply", move |app| {
                    app.wait_for(
                        "Applying",
                        move || changes.apply(),
                        |app, done| app.report(done, "Applied", |app, conflict| app.offer_rebase(conflict, None)),
                    );
                })
                .guarded(),
            );
        });
    }

    pub fn undo_apply(&mut self) {
        let mut text =
            "The run's changes leave your files again. Your own edits are kept.".to_owned();
        let status = self.page.run_screen.as_ref().map(|screen| screen.changes_status);
        if status == Some(ChangesStatus::Committed) {
            text += &format!("\n\nCareful: {}.", Changes::COMMIT_STAYS);
        }
        self.dialogs.open(Confirm::new("Undo the apply?", &text, "undo", |app| {
            let undo = |changes: Changes| Ok(changes.undo_apply());
            app.with_changes("Undoing", None, undo, |app, done| {
                app.report(done, "Took back", |app, conflict| {
                    app.toast.error(format!("{conflict} Take those edits out first."))
                })
            });
        }));
    }

    fn report(
        &mut self,
        outcome: project::Result<(ApplyOutcome, Vec<String>)>,
        verb: &str,
        on_conflict: fn(&mut Self, &str),
    ) {
        let with_notes = |text: String, notes: Vec<String>| {
            notes.iter().fold(text, |text, note| format!("{text} Note: {note}."))
        };
        match outcome {
            Ok((ApplyOutcome::Done { files }, notes)) => {
                let text = format!("{verb} the changes to {}.", count(files.len(), "file"));
                self.toast.info(with_notes(text, notes));
            }
            Ok((ApplyOutcome::Nothing, notes)) => {
                self.toast.info(with_notes(
                    "Your files already match, so nothing was changed.".to_owned(),
                    notes,
                ));
            }
            Ok((ApplyOutcome::Conflict { files }, notes)) => {
                let text = format!(
                    "Nothing was changed, because the run and your files conflict in {}.",
                    files.join(", ")
                );
                on_conflict(self, &with_notes(text, notes));
            }
            Err(cause) => self.toast.error(cause),
        }
        self.refresh_changes_status();
    }

    pub fn try_result(&mut self) {
        let project = self.project.clone();
        let begin = move |changes: Changes| TryWorktree::begin(&project, &changes);
        self.with_changes("Preparing a worktree of the result", None, begin, |app, mut worktree| {
            let visit = move || {
                let folder = escape_controls(&worktree.folder().to_string_lossy()).into_owned();
                let _ = writeln!(
                    io::stdout(),
                    "The run's result is in {folder}\nEdits here become a step. `exit` goes back."
                );
                let shell = worktree.run(&[]);
                (shell, worktree.finish())
            };
            app.lend_terminal(visit, |app, outcome| match outcome {
                (_, Ok(Some(change))) => app.send(OperatorCommand::Adopt { change }),
                (Err(cause), _) | (_, Err(cause)) => app.toast.error(cause),
                (Ok(_), Ok(None)) => app.toast.info("You changed no file there."),
            });
        });
    }
}
