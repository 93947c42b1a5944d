//! Starts runs, either to open them at once or in the background of the board.

use std::collections::VecDeque;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::hub::{self, ClientRole, NewRun, Task, background};
use crate::project::{self, Project, Start};
use crate::tui::app::{App, Visibility};
use crate::tui::dialog::Prompt;
use crate::tui::home::{Home, TaskForm};
use crate::tui::run::Session;

/// The runs that are being started in the background. Those on this machine start one at a time, so
/// that they keep their order on the board and in the queue. One on a host holds no other up,
/// because it may wait minutes for a pod.
#[derive(Default)]
pub struct BackgroundStarts {
    waiting: VecDeque<PendingStart>,
    is_starting: bool,
    on_hosts: Vec<PendingRemoteStart>,
    /// Whether any run has been started this way.
    has_been_used: bool,
}

struct PendingStart {
    project: Project,
    new: NewRun,
    /// What the task box held, if the task came from there.
    form: Option<TaskForm>,
}

/// A run that is on its way to a host.
struct PendingRemoteStart {
    /// Why it hasn't started, if the host has said so.
    wait_reason: watch::Receiver<Option<String>>,
    cancel: CancellationToken,
}

impl BackgroundStarts {
    /// The number of runs that have yet to start.
    pub fn count(&self) -> usize {
        self.waiting.len() + usize::from(self.is_starting) + self.on_hosts.len()
    }

    /// Why one of the runs is waiting for its host.
    pub fn wait_reason(&self) -> Option<String> {
        self.on_hosts.iter().find_map(|start| start.wait_reason.borrow().clone())
    }

    /// Gives up the runs that are waiting for their hosts, such as for a pod.
    pub fn cancel_waiting(&self) {
        let waiting = self.on_hosts.iter().filter(|start| start.wait_reason.borrow().is_some());
        waiting.for_each(|start| start.cancel.cancel());
    }
}

impl App {
    pub fn new_run(&self, task: Task, team: String, start: Start) -> NewRun {
        NewRun { task, team, start, pace: self.page.home.pace, options: self.options.clone() }
    }

    /// Starts a run for the text in the task box. A hidden run starts in the background, and the box
    /// is then ready for the next task.
    pub fn submit_task(&mut self, visibility: Visibility) {
        let home = &mut self.page.home;
        let task = home.task.composer.text();
        let team = home.teams.selected().to_owned();
        let start = home.start.clone();
        if !task.trim().is_empty() {
            home.task.remember(&task);
            self.update_saved_state(|state| state.add_task(&task));
        } else if !home.teams.selected_reviews() {
            return self.toast.info("Type what the team should do first.");
        }
        self.compose(move |app, task| match visibility {
            Visibility::Shown => app.launch(app.new_run(Task::Text(task), team, start)),
            Visibility::Hidden => {
                app.start_tasks(vec![Task::Text(task)], |home| Some(home.take_form()))
            }
        });
    }

    /// Starts a run for each task in the background, with the team, pace and options that the home
    /// screen shows. Any first-use questions are asked once, before the first run. Call it while no
    /// run is open.
    ///
    /// `take_form` is called once the questions are answered. If the tasks came from the task box,
    /// it returns the form, which is put back if the first run can't start.
    pub fn start_tasks(&mut self, tasks: Vec<Task>, take_form: fn(&mut Home) -> Option<TaskForm>) {
        let team = self.page.home.teams.selected().to_owned();
        self.ask_first_use_questions(team.clone(), move |app| {
            let (options, start) = (app.task_options(), app.page.home.start.clone());
            let mut form = take_form(&mut app.page.home);
            for task in tasks {
                let new = app.new_run(task, team.clone(), start.clone());
                let new = NewRun { options: options.clone(), ..new };
                let start = PendingStart { project: app.project.clone(), new, form: form.take() };
                match options.host {
                    Some(_) => app.start_on_host(start),
                    None => app.starts.waiting.push_back(start),
                }
            }
            app.starts.has_been_used = true;
            app.start_next_in_background();
        });
    }

    fn start_next_in_background(&mut self) {
        if self.starts.is_starting {
            return;
        }
        let Some(PendingStart { project, new, form }) = self.starts.waiting.pop_front() else {
            return;
        };
        self.starts.is_starting = true;
        self.spawn(
            move || start_hub(&project, new, &CancellationToken::new(), &drop),
            |app, started| {
                app.starts.is_starting = false;
                app.on_started_in_background(started, form);
                app.start_next_in_background();
            },
        );
    }

    fn start_on_host(&mut self, PendingStart { project, new, form }: PendingStart) {
        let (sender, reason) = watch::channel(None);
        let cancel = CancellationToken::new();
        self.starts
            .on_hosts
            .push(PendingRemoteStart { wait_reason: reason.clone(), cancel: cancel.clone() });
        let on_wait = move |text| drop(sender.send(Some(text)));
        self.spawn(
            move || start_hub(&project, new, &cancel, &on_wait),
            move |app, started| {
                app.starts.on_hosts.retain(|other| !other.wait_reason.same_channel(&reason));
                app.on_started_in_background(started, form);
            },
        );
    }

    fn on_started_in_background(
        &mut self,
        started: project::Result<Session>,
        form: Option<TaskForm>,
    ) {
        match started {
            Ok(session) => {
                self.page.home.show_started(session.key());
                self.page.attached.keep(session);
            }
            Err(error) => {
                self.stay_if_detaching();
                form.into_iter().for_each(|form| self.page.home.put_back_form(form));
                self.toast.error(format!("The run didn't start: {error}"));
            }
        }
    }

    /// Asks any first-use questions that are still open, and then starts the run and opens it.
    pub fn launch(&mut self, new: NewRun) {
        self.ask_first_use_questions(new.team.clone(), move |app| {
            let project = app.project.clone();
            let new = NewRun { options: app.task_options(), ..new };
            let then = |app: &mut Self, started| match started {
                Ok(session) => {
                    if app.is_in_home_project() {
                        app.page.home.take_form();
                    }
                    app.startup.finish();
                    app.show_run(app.project.clone(), session, Visibility::Shown);
                }
                Err(error) => app.fail(error),
            };
            if new.options.host.is_some() {
                let start = move |cancel: &CancellationToken, report: &(dyn Fn(String) + Sync)| {
                    start_hub(&project, new, cancel, report)
                };
                return app.wait_cancellably("Starting the run", start, then);
            }
            let label = if new.team == hub::AUTO {
                "Picking a team"
            } else {
                "Taking a snapshot of the project"
            };
            let start = move || start_hub(&project, new, &CancellationToken::new(), &drop);
            app.wait_for(label, start, then);
        });
    }

    /// Calls `then` once the project is trusted, has a backend, and has been offered a set-up.
    fn ask_first_use_questions(&mut self, team: String, then: impl FnOnce(&mut Self) + 'static) {
        let then = |app: &mut Self| {
            if !app.is_quitting() {
                then(app);
            }
        };
        // The set-up is offered until a run has ended, but not again for each task on the board.
        let offers_setup = !self.starts.has_been_used;
        self.reload_config(move |app| {
            app.ensure_trusted(Some(&team), move |app| {
                app.ensure_backend(move |app| {
                    if offers_setup { app.ensure_workspace_setup(then) } else { then(app) }
                });
            });
        });
    }

    pub fn prompt_for_request(&mut self) {
        let prompt =
            Prompt::multiline("Carry out a delegation request", "carry out", |app, text| {
                // The text is kept as a draft, so that it survives a question or an error before the
                // run begins.
                app.dialogs.save_submitted_as_draft();
                let team = app.page.home.teams.selected().to_owned();
                let new = app.new_run(Task::Pasted(text), team, Start::Snapshot);
                app.show_home();
                app.launch(new);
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
        let (earlier, host) = (session.id.clone(), session.host.clone());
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
            // A run of another project stays open, so that the new run starts in that project.
            if app.is_in_home_project() {
                app.page.home.prefill(&new, &app.project.catalog);
                if host.is_some() {
                    app.page.home.overrides.set_host(host);
                }
                app.show_home();
            }
            app.launch(new);
        });
        self.dialogs.open(prompt.note(note).text(suggested_task));
    }
}

/// Starts a run in a process of its own, and attaches to it. It blocks.
fn start_hub(
    project: &Project,
    new: NewRun,
    cancel: &CancellationToken,
    on_wait: &dyn Fn(String),
) -> project::Result<Session> {
    let new = tokio::runtime::Handle::current().block_on(hub::pick_team(project, new))?;
    let client = background::start(project, new, ClientRole::Operator, cancel, on_wait)?;
    let (id, run) = (client.id().clone(), client.run().clone());
    let mut session = Session::new(project, id, run, project.journal()?);
    session.attach(client);
    session.is_controlled_here = true;
    Ok(session)
}
