//! Sends commands to the run's hub, and handles the updates that come back.

use crate::board::gives_work;
use crate::engine::CommandError;
use crate::engine::{Event, OperatorCommand, Pace, StopReason};
use crate::hub::{Client, ClientRole, Update, background};
use crate::project::RunOptions;
use crate::tui::action::Action;
use crate::tui::app::{App, LeaveMode};
use crate::tui::dialog::Confirm;

/// How many queued updates are handled before the event loop reads input again.
const MAX_UPDATES_PER_BATCH: usize = 512;

/// What happens to a stopped run once the hub has accepted a command for it.
#[derive(Clone, Copy, PartialEq)]
pub enum IfStopped {
    Resume,
    Stay,
}

impl App {
    /// Sends a command to the hub. If the command gives a stopped run more work, the run is also
    /// resumed.
    pub fn send(&mut self, command: OperatorCommand) {
        let if_stopped = if gives_work(&command) { IfStopped::Resume } else { IfStopped::Stay };
        self.send_all(vec![command], if_stopped);
    }

    pub fn send_and_resume(&mut self, mut commands: Vec<OperatorCommand>) {
        if self.session().is_some_and(|session| !session.is_active()) {
            commands.push(OperatorCommand::Resume);
        }
        self.send_all(commands, IfStopped::Stay);
    }

    pub fn send_all(&mut self, commands: Vec<OperatorCommand>, if_stopped: IfStopped) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let session = &mut run_screen.session;
        session.resume_if_accepted |=
            if_stopped == IfStopped::Resume && session.is_live() && !session.is_active();
        session.is_controlled_here |= session.is_live();
        if session.is_live() {
            commands.into_iter().for_each(|command| session.send(command));
        } else {
            self.ensure_trusted(None, move |app| app.connect_and_send(commands, if_stopped));
        }
    }

    fn connect_and_send(&mut self, commands: Vec<OperatorCommand>, if_stopped: IfStopped) {
        let Some(id) = self.session().map(|session| session.id.clone()) else { return };
        // A run keeps its own backend and budget, unless `resume` was given others for it.
        let options =
            if self.startup.is_pending() { self.options.clone() } else { RunOptions::default() };
        let project = self.project.clone();
        let open = move || match Client::connect(&project, &id, ClientRole::Operator)? {
            Some(client) => client.caught_up(),
            None => background::open(&project, &id, options, ClientRole::Operator),
        };
        self.wait_for("Opening the run", open, move |app, client| {
            match (client, &mut app.page.run_screen) {
                (Ok(client), Some(run_screen)) => {
                    run_screen.session.attach(client);
                    run_screen.reload_transcripts();
                    app.startup.finish();
                    app.send_all(commands, if_stopped);
                }
                (Ok(_), None) => {}
                (Err(error), _) => app.fail(error),
            }
        });
    }

    pub fn control_pace(&mut self, action: Action) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        if action != Action::Pause {
            run_screen.resume_following();
        }
        let pace = |pace| OperatorCommand::SetPace { pace };
        match action {
            Action::Continue => self.send_and_resume(vec![pace(Pace::Auto)]),
            Action::Pause => self.send(pace(Pace::Step)),
            _ if !run_screen.session.is_active() => self.send_and_resume(vec![pace(Pace::Step)]),
            Action::DispatchReady => self.send(OperatorCommand::DispatchReady),
            _ => self.send(OperatorCommand::Dispatch { step: None }),
        }
    }

    pub fn stop_run(&mut self) {
        let text = "Running steps are cancelled, and no more start. The work so far is kept.";
        self.dialogs.open(Confirm::new("Stop the run?", text, "stop", |app| {
            app.send(OperatorCommand::Stop)
        }));
    }

    /// Handles an update and any that are queued behind it. `None` means that the hub has ended.
    pub fn on_update(&mut self, update: Option<Update>) {
        let Some(first) = update else {
            if let Some(run_screen) = &mut self.page.run_screen {
                run_screen.session.detach();
            }
            return;
        };
        self.apply_update(first);
        for _ in 0..MAX_UPDATES_PER_BATCH {
            let client =
                self.page.run_screen.as_mut().and_then(|run_screen| run_screen.session.client());
            let Some(update) = client.and_then(|client| client.try_next()) else { break };
            self.apply_update(update);
        }
        // The selection is updated now, because a key may act on it before the next frame.
        if self.dialogs.is_empty()
            && !self.jobs.is_busy()
            && let Some(run_screen) = &mut self.page.run_screen
        {
            run_screen.follow();
        }
    }

    fn apply_update(&mut self, update: Update) {
        self.refresh_review_after(&update);
        let Some(run_screen) = &mut self.page.run_screen else { return };
        match update {
            Update::Activity(entry) => run_screen.on_activity(entry),
            Update::Record(record) => {
                run_screen.on_event(&record.event);
                self.announce(&record.event);
            }
            Update::Skipped => run_screen.reload_transcripts(),
            // The status line shows the link's state.
            Update::Link(_) => {}
            Update::Accepted => self.on_reply(Ok(())),
            Update::Refused(refusal) => self.on_reply(Err(refusal)),
            Update::Broken(cause) => {
                let id = run_screen.session.id.clone();
                self.disconnect(LeaveMode::Detach, |app| app.reopen(id, |_| {}));
                let text = format!(
                    "{cause}\n\nThe work so far is kept. Once that is fixed, resume the run."
                );
                self.toast.error(format!("The hub can't go on: {text}"));
            }
        }
    }

    /// Handles the hub's reply to the oldest command that it hadn't answered.
    fn on_reply(&mut self, reply: Result<(), CommandError>) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let session = &mut run_screen.session;
        let command = session.take_replied_command();
        let delivery = command.as_ref().and_then(|command| session.deliveries.take(command));
        match (delivery, reply) {
            (Some(delivery), reply) => self.on_comments_replied(delivery, reply),
            (None, Ok(())) => self.on_accepted(command),
            (None, Err(refusal)) => {
                if let Some(command) = command {
                    run_screen.message_box.on_refused(&command);
                }
                run_screen.session.resume_if_accepted = false;
                self.dialogs.save_submitted_as_draft();
                self.toast.error(format!("Not done: {refusal}"));
            }
        }
    }

    fn on_accepted(&mut self, command: Option<OperatorCommand>) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        if let Some(
            message @ (OperatorCommand::Message { step, .. }
            | OperatorCommand::InterruptWith { step, .. }),
        ) = &command
            && run_screen.message_box.on_accepted(message)
        {
            self.on_message_accepted(*step);
        } else if std::mem::take(&mut run_screen.session.resume_if_accepted) {
            run_screen.following = true;
            self.send_and_resume(Vec::new());
        }
    }

    fn announce(&mut self, event: &Event) {
        let Some(run) = self.run() else { return };
        match event {
            Event::AskOpened { ask, .. } => {
                if let Some(text) = run.ask(*ask).map(|ask| run.describe(ask)) {
                    self.terminal.alert(text);
                }
            }
            Event::BreakpointHit { breakpoint, .. } => {
                self.terminal.alert(format!("paused at a breakpoint on {breakpoint}"));
            }
            Event::RunStopped { stop } => {
                if matches!(stop, StopReason::Completed { .. } | StopReason::Failed { .. }) {
                    let word = run.verdict().map_or(stop.status().name(), |verdict| verdict.name());
                    let alert = format!("{word}: {}", run.task.headline());
                    self.terminal.alert(alert);
                }
                self.refresh_changes_status();
            }
            Event::NoticeAdded { step: None, text } => self.toast.warning(text),
            Event::RewindAbandoned { cause } => self.toast.error(cause),
            _ => {}
        }
    }
}
