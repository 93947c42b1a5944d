//! The line to the hub: commands out, updates in.

use crate::engine::{Choice, Command, Event, Pace, StopReason};
use crate::hub::{Client, ClientRole, Update, background};
use crate::project::RunOptions;
use crate::tui::action::Action;
use crate::tui::app::{App, LeaveMode, TerminalRequest};
use crate::tui::dialog::Confirm;

/// Updates taken at once before keys get their turn.
const BATCH: usize = 512;

impl App {
    /// A command that gives a stopped run more to do also resumes it.
    pub fn send(&mut self, command: Command) {
        let gives_work = match &command {
            Command::Answer { choice, .. } => !matches!(choice, Choice::Abort | Choice::Stop),
            other => matches!(
                other,
                Command::Rewind { .. }
                    | Command::UndoRewind
                    | Command::AddStep { .. }
                    | Command::Adopt { .. }
                    | Command::Dispatch { .. }
                    | Command::DispatchReady
                    | Command::ApprovePlan { .. }
                    | Command::AnswerPlan { .. }
            ),
        };
        self.send_all(vec![command], gives_work);
    }

    pub fn go_on(&mut self, mut commands: Vec<Command>) {
        if self.session().is_some_and(|session| !session.is_going()) {
            commands.push(Command::Resume);
        }
        self.send_all(commands, false);
    }

    pub fn send_all(&mut self, commands: Vec<Command>, resume: bool) {
        let Some(cockpit) = &mut self.page.cockpit else { return };
        let session = &mut cockpit.session;
        session.resume_if_accepted |= resume && session.is_live() && !session.is_going();
        session.steered |= session.is_live();
        match session.client() {
            Some(client) => commands.into_iter().for_each(|command| client.send(command)),
            None => self.settle_trust(None, move |app| app.take_over(commands, resume)),
        }
    }

    fn take_over(&mut self, commands: Vec<Command>, resume: bool) {
        let Some(id) = self.session().map(|session| session.id.clone()) else { return };
        // A run keeps its own backend and budget, unless `resume` was given others for it.
        let options =
            if self.on_behalf_of_cli { self.options.clone() } else { RunOptions::default() };
        let project = self.project.clone();
        let open = move || match Client::connect(&project, &id, ClientRole::Operator)? {
            Some(client) => client.caught_up(),
            None => background::open(&project, &id, options, ClientRole::Operator),
        };
        self.wait_for("Opening the run", open, move |app, client| {
            match (client, &mut app.page.cockpit) {
                (Ok(client), Some(cockpit)) => {
                    cockpit.session.attach(client);
                    cockpit.reread();
                    app.on_behalf_of_cli = false;
                    app.send_all(commands, resume);
                }
                (Ok(_), None) => {}
                (Err(error), _) => app.fail(error),
            }
        });
    }

    pub fn drive(&mut self, action: Action) {
        let Some(cockpit) = &mut self.page.cockpit else { return };
        cockpit.following |= action != Action::Pause;
        let pace = |pace| Command::SetPace { pace };
        match action {
            Action::Continue => self.go_on(vec![pace(Pace::Auto)]),
            Action::Pause => self.send(pace(Pace::Step)),
            _ if !cockpit.session.is_going() => self.go_on(vec![pace(Pace::Step)]),
            Action::DispatchReady => self.send(Command::DispatchReady),
            _ => self.send(Command::Dispatch { step: None }),
        }
    }

    pub fn stop_run(&mut self) {
        let text = "Running steps are cancelled, and no more start. The work so far is kept.";
        self.open(Confirm::new("Stop the run?", text, "stop", |app| app.send(Command::Stop)));
    }

    /// `None` when the hub has ended by itself.
    pub fn on_update(&mut self, update: Option<Update>) {
        let Some(first) = update else {
            return self.page.cockpit.iter_mut().for_each(|cockpit| drop(cockpit.session.detach()));
        };
        self.take_update(first);
        for _ in 0..BATCH {
            let client = self.page.cockpit.as_mut().and_then(|cockpit| cockpit.session.client());
            let Some(update) = client.and_then(|client| client.try_next()) else { break };
            self.take_update(update);
        }
        // A key may come before the next frame.
        if self.dialogs.is_empty() && self.busy.is_none() {
            self.page.cockpit.iter_mut().for_each(|cockpit| cockpit.follow());
        }
    }

    fn take_update(&mut self, update: Update) {
        let Some(cockpit) = &mut self.page.cockpit else { return };
        match update {
            Update::Activity(entry) => cockpit.on_activity(entry),
            Update::Record(record) => {
                cockpit.on_event(&record.event);
                self.announce(&record.event);
            }
            Update::Skipped => cockpit.reread(),
            Update::Accepted => {
                if std::mem::take(&mut cockpit.session.resume_if_accepted) {
                    cockpit.following = true;
                    self.go_on(Vec::new());
                }
            }
            Update::Refused(refusal) => {
                cockpit.session.resume_if_accepted = false;
                self.drafts.extend(self.submitted.take());
                self.complain(format!("Not done: {refusal}"));
            }
            Update::Broken(cause) => {
                let id = cockpit.session.id.clone();
                self.hang_up(LeaveMode::Detach, |app| app.reopen(id, |_| {}));
                let text = format!(
                    "{cause}\n\nThe work so far is kept. Once that is mended, resume the run."
                );
                self.complain(format!("The hub can't go on: {text}"));
            }
        }
    }

    fn announce(&mut self, event: &Event) {
        let Some(run) = self.run() else { return };
        match event {
            Event::AskOpened { ask, .. } => {
                let alert = run.ask(*ask).map(|ask| TerminalRequest::Alert(run.describe(ask)));
                self.errands.extend(alert);
            }
            Event::BreakpointHit { breakpoint, .. } => {
                self.errands.push_back(TerminalRequest::Alert(format!(
                    "paused at a breakpoint on {breakpoint}"
                )));
            }
            Event::RunStopped { stop } => {
                if matches!(stop, StopReason::Completed { .. } | StopReason::Failed { .. }) {
                    let word = run.verdict().map_or(stop.status().name(), |verdict| verdict.name());
                    let alert = format!("{word}: {}", run.task.headline());
                    self.errands.push_back(TerminalRequest::Alert(alert));
                }
                self.survey();
            }
            Event::NoticeAdded { step: None, text } => self.warn(text),
            Event::RewindAbandoned { cause } => self.complain(cause),
            _ => {}
        }
    }
}
