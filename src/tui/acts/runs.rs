//! Beginning, reopening and leaving runs.

use crate::hub::{self, NewRun, Start, Task};
use crate::store::RunId;
use crate::text::count;
use crate::tui::app::{App, job};
use crate::tui::cockpit::{Cockpit, Session};
use crate::tui::dialog::{Confirm, Prompt};
use crate::tui::home::project_files;

impl App {
    pub fn new_run(&self, task: Task, team: String, start: Start) -> NewRun {
        NewRun { task, team, start, pace: self.page.home.pace, options: self.options.clone() }
    }

    /// Asks whatever first use has left open, and then starts the run.
    pub fn launch(&mut self, new: NewRun) {
        self.settle_trust(Some(&new.team.clone()), |app| {
            app.settle_backend(|app| app.settle_workspace(|app| app.start(new)));
        });
    }

    fn start(&mut self, new: NewRun) {
        if self.is_quitting() {
            return;
        }
        let (project, new) =
            (self.project.clone(), NewRun { options: self.options.clone(), ..new });
        let doing = if new.team == hub::AUTO {
            "Picking a team"
        } else {
            "Taking a snapshot of the project"
        };
        let start = move || {
            let new = tokio::runtime::Handle::current().block_on(hub::pick_team(&project, new))?;
            Ok((hub::start(&project, new)?, project.journal()?))
        };
        self.wait_for(doing, start, |app, started| match started {
            Ok((client, journal)) => {
                let mut session = Session::new(client.id().clone(), client.run().clone(), journal);
                session.attach(client);
                app.page.home.clear();
                app.on_behalf_of_cli = false;
                app.enter(session);
            }
            Err(error) => app.fail(error),
        });
    }

    /// Shows a stored run. No hub takes it over until the operator acts on it.
    pub fn reopen(&mut self, id: RunId, then: impl FnOnce(&mut Self) + 'static) {
        let project = self.project.clone();
        let read = move || {
            let journal = project.journal()?;
            let run = journal.view(&id)?;
            Ok((id, run, journal))
        };
        self.wait_for("Reading the run", read, |app, read| match read {
            Ok((id, run, journal)) => {
                app.enter(Session::new(id, run, journal));
                then(app);
            }
            Err(error) => app.fail(error),
        });
    }

    fn enter(&mut self, session: Session) {
        self.drafts.clear();
        self.page.cockpit = Some(Cockpit::new(session, &self.project));
        self.survey();
    }

    /// What the command line asked for fails on the command line; anything else, on the screen.
    pub(super) fn fail(&mut self, error: hub::Error) {
        if self.on_behalf_of_cli {
            self.refusal = Some(error);
            self.wind_down();
        } else {
            self.drafts.extend(self.submitted.take());
            self.complain(error);
        }
    }

    pub fn show_home(&mut self) {
        self.page.cockpit = None;
        let project = self.project.clone();
        let runs = move || Ok(project.journal()?.runs()?);
        self.spawn(runs, |app, runs: hub::Result<_>| {
            app.page.home.runs = Some(runs.map_err(|cause| cause.to_string()));
        });
        let folder = self.project.catalog.places.project.clone();
        self.spawn(
            move || project_files(&folder),
            |app, files| {
                app.page.home.task.files = files;
                app.page.home.task.offer();
            },
        );
    }

    /// Lets the hub go, which interrupts the run if it is going, and waits until that is through.
    pub fn hang_up(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        let session = self.page.cockpit.as_mut().map(|cockpit| &mut cockpit.session);
        let Some(mut client) = session.filter(|s| s.is_live()).and_then(Session::detach) else {
            return then(self);
        };
        self.busy = Some("Stopping the agents, and keeping their work".to_owned());
        let drain = async move {
            client.hang_up();
            while client.next().await.is_some() {}
            client.run().clone()
        };
        self.jobs.push(job(drain, |app, run| {
            app.busy = None;
            if let Some(cockpit) = &mut app.page.cockpit {
                cockpit.session.store(run);
            }
            then(app);
        }));
    }

    /// Goes home, once the operator has agreed to what that interrupts.
    pub fn leave(&mut self, then: impl FnOnce(&mut Self) + 'static) {
        self.unless_at_work("Leave the run?", "leave", |app| {
            app.hang_up(|app| {
                app.show_home();
                then(app);
            });
        });
    }

    pub fn back_to_home(&mut self) {
        if self.session().is_some_and(|session| !session.is_going()) {
            self.leave(|_| {});
        }
    }

    pub fn ask_to_quit(&mut self) {
        let unsent = self.page.home.task.field.text();
        if !unsent.trim().is_empty() {
            self.remember(|memory| memory.add_task(&unsent));
        }
        match self.is_quitting() {
            true => self.quit(),
            false => self.unless_at_work("Quit?", "quit", Self::quit),
        }
    }

    fn unless_at_work(
        &mut self,
        title: &str,
        verb: &'static str,
        then: impl FnOnce(&mut Self) + 'static,
    ) {
        let going = self.session().filter(|session| session.is_going());
        match going.map(|session| session.run().running.len()) {
            None | Some(0) => then(self),
            Some(steps) => {
                let steps = count(steps, "running step");
                let text = format!(
                    "This interrupts {steps}. The work so far is kept, and the run can be resumed."
                );
                self.open(Confirm::new(title, &text, verb, then));
            }
        }
    }

    pub fn take_request(&mut self) {
        let prompt = Prompt::lines("Carry out a delegation request", "carry out", |app, text| {
            // Until its run has begun, a question or an error on the way must not cost the text.
            app.drafts.extend(app.submitted.take());
            let team = app.page.home.team().to_owned();
            let new = app.new_run(Task::Pasted(text), team, Start::Snapshot);
            app.leave(|app| app.launch(new));
        });
        self.open(prompt.note("Paste any text that holds a delegation_request. It becomes a new run, and you get hub_results to copy back."));
    }

    pub fn follow_up(&mut self) {
        let Some(session) = self.session() else { return };
        let (earlier, team) = (session.id.clone(), session.run().team.name.clone());
        let start =
            if session.run().ground.is_in_place() { Start::InPlace } else { Start::Run(earlier) };
        let prompt = Prompt::lines("Follow-up task", "start", |app, task| {
            app.drafts.extend(app.submitted.take());
            let new = app.new_run(Task::Text(task), team, start);
            app.page.home.prefill(&new, &app.project.catalog);
            app.leave(|app| app.launch(new));
        });
        self.open(
            prompt.note(
                "A new run goes on from this one's result, whether or not you have applied it.",
            ),
        );
    }
}
