//! What the operator can do from the board.

use std::sync::Arc;

use crate::board::{self, Row};
use crate::hub::retry_while_locked;
use crate::project::{self, Discard, Project, describe_work_at_stake};
use crate::tui::action::{Action, Scope};
use crate::tui::app::{App, Visibility};
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::keymap::Key;

impl App {
    /// Carries out an action while the board is visible, and returns whether it was one that the
    /// board takes.
    pub fn on_home_action(&mut self, action: Action) -> bool {
        let home = &mut self.page.home;
        match action {
            _ if home.acts_on_selected_run(action) => {
                if let Some(row) = self.seen_selection(action) {
                    self.act_on_row(row, action);
                }
            }
            Action::Submit | Action::NextPane if home.is_filtering() => home.navigate(action),
            Action::Submit | Action::NextPane
                if home.is_on_task() && home.task.composer.complete() =>
            {
                self.refresh_attachments()
            }
            Action::Submit => self.submit_task(Visibility::Hidden),
            Action::StartAndOpen => self.submit_task(Visibility::Shown),
            Action::Newline => home.task.composer.insert("\n"),
            Action::Editor => self.edit_composer_text(),
            Action::AllProjects => home.toggle_scope(&self.project),
            Action::Inbox | Action::NextPane | Action::PreviousPane | Action::Back => {
                home.navigate(action)
            }
            _ if matches!(action.spec().scope, Scope::Board | Scope::Move) => home.navigate(action),
            _ => return false,
        }
        true
    }

    /// Whether a letter for this action is held back for a moment, as an answer is. A task that is
    /// typed into the list by mistake must not start, resume, apply or send anything.
    pub fn is_delayed_on_board(&self, action: Action) -> bool {
        self.page.visible_run().is_none()
            && matches!(action.spec().scope, Scope::Run | Scope::Conversation)
            && self.page.home.acts_on_selected_run(action)
            && action != Action::DiffRun
            && self.unavailable_reason(action).is_none()
    }

    /// Does `action` to the selected run once the keyboard has been quiet for a moment.
    pub fn delay_on_board(&mut self, action: Action, key: Key) {
        let Some(row) = self.seen_selection(action) else { return };
        let about = action.spec().about;
        self.toast.info(format!("{about}: \"{}\". Another key now would cancel that.", row.title));
        self.delay_key(key, "Not done", move |app| app.act_on_row(row, action));
    }

    /// The selected run, unless the operator may have meant the key for another. Opening changes
    /// nothing, so it needn't wait for a frame to show a selection that the operator has moved.
    fn seen_selection(&mut self, action: Action) -> Option<Arc<Row>> {
        let runs = &self.page.home.runs;
        let only_opens = matches!(action, Action::Open | Action::DiffRun);
        if runs.is_selection_seen() || (only_opens && !runs.has_just_moved()) {
            return runs.selected().cloned();
        }
        self.toast
            .info("Not done: the selection has just moved. Check it, and press the key again.");
        None
    }

    fn act_on_row(&mut self, row: Arc<Row>, action: Action) {
        match action {
            Action::Open => self.open_row(row, Visibility::Shown, |_| {}),
            Action::Rename => self.rename(row),
            Action::Archive => self.toggle_archived(row),
            Action::Discard => self.discard(row),
            Action::StopRun => self.stop_row(row),
            _ => self.on_run_of(row, move |app| app.perform_in_run(action)),
        }
    }

    /// Runs a command of the run screen on the run of `row`, while the board stays on screen.
    ///
    /// `command` finds the run open, and [`App::project`] set to the run's project, exactly as if
    /// the operator had opened it. That lasts through the command's dialogs and blocking jobs, after
    /// which the run is closed again. A command that opens a diff or the message box, or that calls
    /// [`App::reveal_run`], shows the run's screen instead.
    pub fn on_run_of(&mut self, row: Arc<Row>, command: impl FnOnce(&mut Self) + 'static) {
        self.open_row(row, Visibility::Hidden, command);
    }

    /// Goes to the next run that needs the operator: in the list, or by opening it in place of the
    /// run that is open.
    pub fn go_to_next_waiting(&mut self) {
        let home = &self.page.home;
        match self.page.visible_run().map(|run_screen| run_screen.session.key()) {
            Some(open) => {
                if let Some(row) = home.others_waiting(Some(&open)).first() {
                    self.open_row(Arc::clone(row), Visibility::Shown, |_| {});
                }
            }
            None => home.next_waiting().into_iter().for_each(|key| self.page.home.go_to(key)),
        }
    }

    /// Runs `work` in the project of `row` on another thread. An error is shown to the operator.
    fn in_project_of<T: Send + 'static>(
        &mut self,
        row: &Arc<Row>,
        label: &str,
        work: impl FnOnce(&Project, &Row) -> project::Result<T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let (home, row) = (self.home_project().clone(), row.clone());
        let work = move || work(&board::open_project(&home, &row)?, &row);
        self.wait_for(label, work, |app, outcome| match outcome {
            Ok(outcome) => then(app, outcome),
            Err(cause) => app.toast.error(cause),
        });
    }

    fn rename(&mut self, row: Arc<Row>) {
        let title = row.title.clone();
        let prompt = Prompt::single_line("Rename the run", "rename", move |app, title| {
            let rename =
                move |project: &Project, row: &Row| board::rename(project, &row.key.run, &title);
            app.in_project_of(&row, "Renaming", rename, |_, ()| {});
        });
        let note = "An empty title brings back the first line of the task.";
        self.dialogs.open(prompt.note(note).text(&title).check(|_| Ok(())));
    }

    fn toggle_archived(&mut self, row: Arc<Row>) {
        let archives = !row.is_archived;
        let set = move |project: &Project, row: &Row| {
            board::set_archived(project, &row.key.run, archives)
        };
        self.in_project_of(&row.clone(), "Saving", set, move |app, ()| {
            let runs = &mut app.page.home.runs;
            if !archives {
                return app.toast.info(format!("\"{}\" is back on the board.", row.title));
            }
            if !runs.shows_archived() && runs.selected().is_some_and(|now| now.key == row.key) {
                runs.select_neighbour();
            }
            let show = app.keymap.label(Action::ShowArchived);
            app.toast.info(format!("Archived \"{}\"; {show} shows archived runs.", row.title));
        });
    }

    fn stop_row(&mut self, row: Arc<Row>) {
        let text = format!(
            "{}\n\nRunning steps are cancelled, and no more start. The work so far is kept.",
            row.title
        );
        self.dialogs.open(Confirm::new("Stop the run?", &text, "stop", move |app| {
            let stop = |project: &Project, row: &Row| board::stop(project, &row.key.run);
            app.in_project_of(&row, "Stopping the run", stop, |_, ()| {});
        }));
    }

    /// Says what discarding the run would lose, and discards it if the operator agrees.
    fn discard(&mut self, row: Arc<Row>) {
        let plan = |project: &Project, row: &Row| {
            let id = &row.key.run;
            project.plan_discard(id, &project.journal()?.view(id)?)
        };
        self.in_project_of(&row.clone(), "Reading the changes", plan, move |app, plan| {
            let work = match plan {
                Discard::NothingKept => return app.toast.info("This run keeps no changes."),
                Discard::Interrupted(interrupted) => {
                    return app
                        .toast
                        .error(format!("Nothing was discarded, because {interrupted}"));
                }
                Discard::Loses(work) => work,
            };
            let (title, stakes) = if work.is_empty() {
                let stakes = format!("{}\n\nNo unapplied work would be lost.", row.title);
                ("Discard the run's changes?", stakes)
            } else {
                let stakes = describe_work_at_stake(&row.key.run, &row.title, &work);
                ("Drop the unapplied changes for good?", stakes)
            };
            let text = format!("{stakes}\n\nThe run's history stays, and your files don't change.");
            let confirm = Confirm::new(title, &text, "discard", move |app| {
                // The hub of a run that has just stopped may still be ending.
                let discard = move |project: &Project, row: &Row| {
                    retry_while_locked(|| project.reject(&row.key.run, &work))
                };
                app.in_project_of(&row.clone(), "Discarding", discard, move |app, ()| {
                    app.toast.info(format!("Discarded \"{}\".", row.title));
                });
            });
            app.dialogs.open(confirm.guarded());
        });
    }
}
