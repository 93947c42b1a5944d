//! Quits the app, and leaves the hubs of the runs that it is attached to.

use futures::future::join_all;

use crate::engine::{OperatorCommand, Pace, Run, RunStatus};
use crate::hub::{self, Client, LinkState};
use crate::text::count;
use crate::tui::app::{App, LeaveMode};
use crate::tui::dialog::Confirm;
use crate::tui::run::Session;

impl App {
    /// Asks whether to stop the attached runs or to detach from them, and quits. The question is
    /// skipped if they would be idle either way.
    pub fn ask_to_quit(&mut self) {
        let unsent = self.page.home.task.composer.text();
        if !unsent.trim().is_empty() {
            self.update_saved_state(|state| state.add_task(&unsent));
        }
        let sessions: Vec<_> = self.page.active_sessions().collect();
        let starting = self.starts.count();
        if self.is_quitting() || (sessions.is_empty() && starting == 0) {
            return self.quit(LeaveMode::InterruptIfControlled);
        }
        let is_paused = |session: &&Session| {
            let run = session.run();
            run.stepping.pace() == Pace::Step
                && run.running.is_empty()
                && run.status() == RunStatus::Waiting
        };
        if starting == 0 && sessions.iter().all(is_paused) {
            return self.quit(LeaveMode::Detach);
        }
        let text = match (self.page.visible_run(), &sessions[..], starting) {
            (Some(open), [_], 0) if open.session.is_active() => describe_one(open.session.run()),
            _ => self.describe_several(&sessions, starting),
        };
        let quit = |leave_mode| move |app: &mut Self| app.quit(leave_mode);
        let stop = Confirm::new("Quit?", &text, "stop and quit", quit(LeaveMode::Interrupt));
        self.dialogs.open(stop.or_detach(quit(LeaveMode::Detach)));
    }

    fn describe_several(&self, sessions: &[&Session], starting: usize) -> String {
        let title = |session: &&Session| match self.page.home.board.row(&session.key()) {
            Some(row) => row.title.clone(),
            None => session.run().task.headline(),
        };
        let starting_runs =
            (starting > 0).then(|| format!("{} about to start", count(starting, "run")));
        let titles: Vec<_> = sessions.iter().map(title).chain(starting_runs).collect();
        format!(
            "This app is attached to {}:\n- {}\n\n\
             Stopping interrupts each one. The work so far is kept, and they can be resumed.\n\n\
             Detached, they go on in the background, and their questions wait on the board. At the \
             Step pace, a run then pauses. At any other, it approves its own plans.",
            count(sessions.len() + starting, "active run"),
            titles.join("\n- ")
        )
    }

    /// Disconnects from the open run's hub, and calls `then` once the connection has closed.
    pub fn disconnect(&mut self, leave_mode: LeaveMode, then: impl FnOnce(&mut Self) + 'static) {
        let session = self.page.run_screen.as_mut().map(|run_screen| &mut run_screen.session);
        let Some((client, interrupts)) = session.and_then(|session| release(session, leave_mode))
        else {
            return then(self);
        };
        let work = hang_up(client, interrupts);
        self.jobs.start_blocking(busy_label(interrupts), None, work, move |app, run| {
            if let Some(run_screen) = &mut app.page.run_screen {
                run_screen.session.store(run);
                run_screen.session.is_controlled_here |= interrupts;
            }
            then(app);
        });
    }

    /// Disconnects from the hubs of the runs that are not open, and then from the open run's.
    pub fn disconnect_all(&mut self, leave_mode: LeaveMode) {
        self.page.home.preview.clear();
        let sessions = self.page.attached.take_all().into_iter();
        let clients: Vec<_> =
            sessions.filter_map(|mut session| release(&mut session, leave_mode)).collect();
        if clients.is_empty() {
            return self.disconnect(leave_mode, |_| {});
        }
        let label = busy_label(clients.iter().any(|(_, interrupts)| *interrupts));
        let work = clients.into_iter().map(|(client, interrupts)| hang_up(client, interrupts));
        self.jobs.start_blocking(label, None, join_all(work), move |app, _| {
            app.disconnect(leave_mode, |_| {});
        });
    }
}

fn describe_one(run: &Run) -> String {
    let interrupted = match run.running.len() {
        0 => "the run".to_owned(),
        steps => count(steps, "running step"),
    };
    format!(
        "Stopping interrupts {interrupted}. The work so far is kept, and the run can be resumed.\n\n\
         Detached, it goes on in the background. {}",
        hub::detach_warnings(run)
    )
}

/// Takes the session's connection, if it has one, and says whether its run is to be interrupted.
fn release(session: &mut Session, leave_mode: LeaveMode) -> Option<(Client, bool)> {
    let interrupts = match leave_mode {
        LeaveMode::Interrupt => true,
        LeaveMode::Detach => false,
        LeaveMode::InterruptIfControlled => session.is_controlled_here,
    };
    if session.is_live() { Some((session.detach()?, interrupts)) } else { None }
}

fn busy_label(interrupts: bool) -> &'static str {
    if interrupts { "Stopping the agents, and keeping their work" } else { "Leaving the run" }
}

/// Closes a connection, and returns the run as it was then.
async fn hang_up(mut client: Client, interrupts: bool) -> Run {
    if interrupts {
        client.send(OperatorCommand::Interrupt);
    }
    while interrupts && !client.run().is_stopped() {
        // A run whose host can't be reached can't be waited for.
        if client.next().await.is_none() || matches!(client.link(), LinkState::Unreachable(_)) {
            break;
        }
    }
    client.hang_up();
    while client.next().await.is_some() {}
    client.run().clone()
}
