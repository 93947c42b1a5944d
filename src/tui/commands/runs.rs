//! Opens runs, and leaves them for the board.

use std::rc::Rc;
use std::sync::Arc;

use crate::board::{self, Row};
use crate::engine::{OperatorCommand, Pace};
use crate::hub::ClientRole;
use crate::project::{self, Project};
use crate::store::RunId;
use crate::tui::app::{App, LeaveMode, Visibility};
use crate::tui::composer::project_files;
use crate::tui::run::{RunScreen, Session};

impl App {
    /// Opens a run of the current project, and connects to its hub if it has one. No hub is started
    /// until the operator sends a command.
    pub fn reopen(&mut self, id: RunId, then: impl FnOnce(&mut Self) + 'static) {
        let project = self.project.clone();
        let visibility =
            if self.page.run_screen.is_some() { self.page.visibility } else { Visibility::Shown };
        self.open_run(move || Ok(project), id, visibility, then);
    }

    /// Like [`App::reopen`], for a row of the board, which may belong to another project.
    pub(super) fn open_row(
        &mut self,
        row: Arc<Row>,
        visibility: Visibility,
        then: impl FnOnce(&mut Self) + 'static,
    ) {
        let (home, id) = (self.home_project().clone(), row.key.run.clone());
        self.open_run(move || board::open_project(&home, &row), id, visibility, then);
    }

    fn open_run(
        &mut self,
        open_project: impl FnOnce() -> project::Result<Project> + Send + 'static,
        id: RunId,
        visibility: Visibility,
        then: impl FnOnce(&mut Self) + 'static,
    ) {
        let read = move || {
            let project = open_project()?;
            let mut session = Session::stored(&project, id)?;
            let connected = session.connect(&project, ClientRole::Operator);
            Ok((project, session, connected))
        };
        self.wait_for("Reading the run", read, move |app, read| match read {
            Ok((project, session, connected)) => {
                app.show_run(project, session, visibility);
                match connected {
                    Ok(()) => then(app),
                    Err(error) => app.fail(error),
                }
            }
            Err(error) => app.fail(error),
        });
    }

    /// Resumes the open run for the `resume` subcommand. A hub that is already running keeps its
    /// own options.
    pub fn resume(&mut self, pace: Pace) {
        let Some(session) = self.session() else { return };
        let is_live = session.is_live();
        let is_active = session.is_active();
        if is_live {
            self.startup.finish();
            self.toast.info("The run was live already, and keeps its settings.");
        }
        if !is_active {
            self.send_and_resume(vec![OperatorCommand::SetPace { pace }]);
        }
    }

    pub(super) fn show_run(
        &mut self,
        project: Project,
        mut session: Session,
        visibility: Visibility,
    ) {
        if self.switch_project(project) {
            self.load_completions();
        }
        session.ready_backends = super::backends::ready_backends(&self.project.catalog.config);
        let mut run_screen = RunScreen::new(session, &self.project);
        run_screen.prepare(true);
        if self.page.open_run(run_screen, visibility) {
            self.dialogs.discard_all_drafts();
        }
        self.refresh_changes_status();
    }

    /// Shows the screen of the run that a command from the board has opened.
    pub fn reveal_run(&mut self) {
        self.page.visibility = Visibility::Shown;
    }

    /// Closes a hidden run once its command from the board has ended, or shows it if the command
    /// needs its screen. Call it only while no other program has the terminal.
    pub fn finish_board_command(&mut self) {
        let is_hidden = self.page.visibility == Visibility::Hidden;
        let Some(run_screen) = self.page.run_screen.as_ref().filter(|_| is_hidden) else { return };
        if run_screen.needs_whole_screen() {
            self.reveal_run();
        } else if self.dialogs.is_empty() && !self.jobs.is_busy() {
            self.page.close_run();
            if self.switch_project(self.home_project().clone()) {
                self.load_completions();
            }
        }
    }

    /// Reports a failure to start or open a run. If the command line asked for the run, the app
    /// exits with the error. Otherwise the error is shown on screen.
    pub(super) fn fail(&mut self, error: project::Error) {
        if self.startup.is_pending() {
            self.startup.fail(error);
            self.begin_exit(LeaveMode::Detach);
        } else {
            self.dialogs.save_submitted_as_draft();
            match error {
                // The new hub read the config again and may have seen changes, so the app reloads
                // it too.
                project::Error::Relayed(_) => self.reload_config(|app| app.toast.error(error)),
                _ => self.toast.error(error),
            }
        }
    }

    /// Reads the config, agents and teams again, for the home screen. A file may be only half
    /// edited, so a problem is reported only when a run starts.
    pub fn refresh_catalog(&mut self) {
        if !self.is_in_home_project() {
            return;
        }
        let known = self.project.catalog.clone();
        let old = self.project.catalog.clone();
        self.spawn(
            move || old.reload(),
            move |app, catalog| match catalog {
                // The catalog was replaced meanwhile, and this result may be the older one.
                Ok(_) if !Arc::ptr_eq(&known, &app.project.catalog) => app.refresh_catalog(),
                Ok(catalog) => {
                    app.page.home.teams.refresh(&catalog);
                    app.project = app.project.with_catalog(catalog);
                }
                Err(_) => {}
            },
        );
    }

    /// Shows the board, with the run that was open selected. That run goes on as it was.
    pub fn show_home(&mut self) {
        if let Some(key) = self.page.close_run() {
            self.switch_project(self.home_project().clone());
            self.page.home.show(key);
            self.refresh_catalog();
        }
        self.load_completions();
    }

    /// Lists the current project's commands and files, for completion in a task or a message.
    fn load_completions(&mut self) {
        self.page.home.task.composer.completions.commands =
            self.project.catalog.commands().cloned().collect();
        let folder = self.project.catalog.locations.project.clone();
        self.spawn(
            move || (project_files(&folder), folder),
            |app, (files, folder)| {
                if folder == app.project.catalog.locations.project {
                    let composer = &mut app.page.home.task.composer;
                    composer.completions.files = Rc::new(files);
                    composer.update_completions();
                }
            },
        );
    }

    /// Shows the board, unless the run is active. A stray `esc` then doesn't leave it.
    pub fn back_to_home(&mut self) {
        if self.session().is_some_and(|session| !session.is_active()) {
            self.show_home();
        }
    }

    /// Gives a process to the queued and remote runs that have lost theirs, as in a restart.
    pub fn restart_lost_processes(&mut self) {
        let project = self.project.clone();
        self.spawn(
            move || board::restart_lost_processes(&project),
            |app, problems| {
                if !problems.is_empty() {
                    app.toast.warning(problems.join("\n"));
                }
            },
        );
    }
}
