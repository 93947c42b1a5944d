//! Beginning, reopening and leaving runs.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use crate::engine::{OperatorCommand, Pace};
use crate::hub::{self, Client, ClientRole, NewRun, Task, background};
use crate::project;
use crate::project::Start;
use crate::store::RunId;
use crate::text::count;
use crate::tui::app::{App, LeaveMode};
use crate::tui::composer::project_files;
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::run::{RunScreen, Session};

impl App {
    pub fn new_run(&self, task: Task, team: String, start: Start) -> NewRun {
        NewRun { task, team, start, pace: self.page.home.pace, options: self.options.clone() }
    }

    /// Asks any first-use questions that are still open, and then starts the run.
    pub fn launch(&mut self, new: NewRun) {
        self.reload_config(|app| {
            app.ensure_trusted(Some(&new.team.clone()), |app| {
                app.ensure_backend(|app| app.ensure_workspace_setup(|app| app.start_hub(new)));
            });
        });
    }

    fn start_hub(&mut self, new: NewRun) {
        if self.is_quitting() {
            return;
        }
        let project = self.project.clone();
        let new = NewRun { options: self.task_options(), ..new };
        let busy_label = if new.team == hub::AUTO {
            "Picking a team"
        } else {
            "Taking a snapshot of the project"
        };
        let start = move || {
            let new = tokio::runtime::Handle::current().block_on(hub::pick_team(&project, new))?;
            let client = background::start(&project, new, ClientRole::Operator)?;
            Ok((client, project.journal()?))
        };
        self.wait_for(busy_label, start, |app, started| match started {
            Ok((client, journal)) => {
                let mut session = Session::new(client.id().clone(), client.run().clone(), journal);
                session.attach(client);
                session.is_controlled_here = true;
                app.page.home.clear();
                app.startup.finish();
                app.show_run(session);
            }
            Err(error) => app.fail(error),
        });
    }

    /// Opens a run's screen, and connects to its hub if it has one. No hub is started until the
    /// operator sends a command.
    pub fn reopen(&mut self, id: RunId, then: impl FnOnce(&mut Self) + 'static) {
        let project = self.project.clone();
        let read = move || {
            let client = Client::connect(&project, &id, ClientRole::Operator)
                .and_then(|client| client.map(Client::caught_up).transpose());
            let journal = project.journal()?;
            let run = journal.view(&id)?;
            Ok((Session::new(id, run, journal), client))
        };
        self.wait_for("Reading the run", read, |app, read| match read {
            Ok((mut session, Ok(client))) => {
                if let Some(client) = client {
                    session.attach(client);
                }
                app.show_run(session);
                then(app);
            }
            Ok((session, Err(error))) => {
                app.show_run(session);
                app.fail(error);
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

    fn show_run(&mut self, mut session: Session) {
        session.ready_backends = super::backends::ready_backends(&self.project.catalog.config);
        self.dialogs.discard_all_drafts();
        self.page.open_run(RunScreen::new(session, &self.project));
        self.refresh_changes_status();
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
        let known = self.project.catalog.clone();
        let old = self.project.catalog.clone();
        self.spawn(
            move || old.reload(),
            move |app, catalog| match catalog {
                // The catalog was replaced meanwhile, and this result may be the older one.
                Ok(_) if !Arc::ptr_eq(&known, &app.project.catalog) => app.refresh_catalog(),
                Ok(catalog) => {
                    app.page.home.refresh_teams(&catalog);
                    app.project = app.project.with_catalog(catalog);
                }
                Err(_) => {}
            },
        );
    }

    pub fn show_home(&mut self) {
        if self.page.close_run() {
            self.refresh_catalog();
        }
        let project = self.project.clone();
        let runs = move || Ok(project.journal()?.runs()?);
        self.spawn(runs, |app, runs: project::Result<_>| {
            app.page.home.runs = Some(runs.map_err(|cause| cause.to_string()));
        });
        self.page.home.task.composer.completions.commands =
            self.project.catalog.commands().cloned().collect();
        let folder = self.project.catalog.locations.project.clone();
        self.spawn(
            move || project_files(&folder),
            |app, files| {
                let composer = &mut app.page.home.task.composer;
                composer.completions.files = Rc::new(files);
                composer.update_completions();
            },
        );
    }

    /// Disconnects from the hub, and calls `then` once the connection has closed.
    pub fn disconnect(&mut self, leave_mode: LeaveMode, then: impl FnOnce(&mut Self) + 'static) {
        let interrupts = match leave_mode {
            LeaveMode::Interrupt => true,
            LeaveMode::Detach => false,
            LeaveMode::InterruptIfControlled => {
                self.session().is_some_and(|session| session.is_controlled_here)
            }
        };
        let session = self.page.run_screen.as_mut().map(|run_screen| &mut run_screen.session);
        let Some(mut client) =
            session.filter(|session| session.is_live()).and_then(Session::detach)
        else {
            return then(self);
        };
        let busy_label = if interrupts {
            "Stopping the agents, and keeping their work"
        } else {
            "Leaving the run"
        };

        if interrupts {
            client.send(OperatorCommand::Interrupt);
        }
        let drain = async move {
            while interrupts && !client.run().is_stopped() && client.next().await.is_some() {}
            client.hang_up();
            while client.next().await.is_some() {}
            client.run().clone()
        };
        self.jobs.start_blocking(busy_label, None, drain, move |app, run| {
            if let Some(run_screen) = &mut app.page.run_screen {
                run_screen.session.store(run);
                run_screen.session.is_controlled_here |= interrupts;
            }
            then(app);
        });
    }

    /// Returns to the home screen, after asking what should happen to an active run.
    pub fn leave(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        self.confirm_leave("Leave the run?", "stop and leave", |app, leave_mode| {
            app.disconnect(leave_mode, |app| {
                app.show_home();
                then(app);
            });
        });
    }

    pub fn back_to_home(&mut self) {
        if self.session().is_some_and(|session| !session.is_active()) {
            self.leave(|_| {});
        }
    }

    pub fn ask_to_quit(&mut self) {
        let unsent = self.page.home.task.composer.text();
        if !unsent.trim().is_empty() {
            self.update_saved_state(|state| state.add_task(&unsent));
        }
        if self.is_quitting() {
            self.quit(LeaveMode::InterruptIfControlled)
        } else {
            self.confirm_leave("Quit?", "stop and quit", Self::quit)
        }
    }

    /// Asks whether to stop the run or to detach. The question is skipped if the run would be idle
    /// either way.
    fn confirm_leave(
        &mut self,
        title: &str,
        verb: &'static str,
        then: impl FnOnce(&mut Self, LeaveMode) + 'static,
    ) {
        let Some(session) = self.session().filter(|session| session.is_active()) else {
            return then(self, LeaveMode::InterruptIfControlled);
        };
        let run = session.run();
        if run.stepping.pace() == Pace::Step && run.running.is_empty() && !session.is_working() {
            return then(self, LeaveMode::Detach);
        }
        let interrupted = match run.running.len() {
            0 => "the run".to_owned(),
            steps => count(steps, "running step"),
        };
        let text = format!(
            "Stopping interrupts {interrupted}. The work so far is kept, and the run can be resumed.\n\n\
             Detached, it goes on in the background. {}",
            hub::detach_warnings(run)
        );
        let then = Rc::new(Cell::new(Some(then)));
        let leave_with = |leave_mode| {
            let then = then.clone();
            move |app: &mut Self| {
                if let Some(then) = then.take() {
                    then(app, leave_mode);
                }
            }
        };
        let stop = Confirm::new(title, &text, verb, leave_with(LeaveMode::Interrupt));
        self.dialogs.open(stop.or_detach(leave_with(LeaveMode::Detach)));
    }

    pub fn prompt_for_request(&mut self) {
        let prompt =
            Prompt::multiline("Carry out a delegation request", "carry out", |app, text| {
                // The text is kept as a draft, so that it survives a question or an error before the
                // run begins.
                app.dialogs.save_submitted_as_draft();
                let team = app.page.home.team().to_owned();
                let new = app.new_run(Task::Pasted(text), team, Start::Snapshot);
                app.leave(|app| app.launch(new));
            });
        self.dialogs.open(prompt.note("Paste any text that holds a delegation_request. It becomes a new run, and you get hub_results to copy back."));
    }

    pub fn follow_up(&mut self) {
        if let Some(run) = self.run() {
            self.prompt_for_next_run(run.team.name.clone(), "");
        }
    }

    /// Asks for the task of a new run, which starts from the open run's result and keeps its pace.
    pub(super) fn prompt_for_next_run(&mut self, team: String, suggested_task: &str) {
        let Some(session) = self.session() else { return };
        let earlier = session.id.clone();
        let pace = session.run().stepping.pace();
        let start = if session.run().workspace.is_in_place() {
            Start::InPlace
        } else {
            Start::Run(earlier)
        };
        let note = format!(
            "A new run of the team {team} goes on from this one's result, whether or not you have applied it."
        );
        let prompt = Prompt::multiline("Task for a new run", "start", move |app, task| {
            app.dialogs.save_submitted_as_draft();
            let new = NewRun { pace, ..app.new_run(Task::Text(task.into()), team, start) };
            app.page.home.prefill(&new, &app.project.catalog);
            app.leave(|app| app.launch(new));
        });
        self.dialogs.open(prompt.note(note).text(suggested_task));
    }
}
