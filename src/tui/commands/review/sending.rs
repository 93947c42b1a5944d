//! Sends the collected comments to agents, and removes each once the hub has accepted its message.

use std::sync::Arc;

use crate::engine::CommandError;
use crate::project;
use crate::project::review::{CommentMessage, DiffTarget, NotesFile, ReviewDiff};
use crate::text::{count, list};
use crate::tui::app::App;
use crate::tui::commands::connection::IfStopped;
use crate::tui::dialog::Confirm;
use crate::tui::review::{Deliveries, Delivery};
use crate::tui::run::Session;

impl App {
    fn deliveries(&mut self) -> Option<&mut Deliveries> {
        self.page.run_screen.as_mut().map(|run_screen| &mut run_screen.session.deliveries)
    }

    /// Works out who gets which comment, and asks before it sends them.
    pub fn send_comments(&mut self) {
        if self.session().is_some_and(Session::is_sending_comments) {
            return self.toast.info("The comments are being sent.");
        }
        let Some(review) = self.open_review() else { return };
        let notes_file = review.notes_file.clone();
        let comments = review.notes().comments.clone();
        let Some(session) = self.session() else { return };
        let (project, id, run) = (self.project.clone(), session.id.clone(), session.run().clone());
        // The agents continue on the run's current files, whichever diff is open.
        let write = move || -> project::Result<_> {
            let current = ReviewDiff::read(&project, &id, &run, &DiffTarget::Run, None)?;
            current.map_or(Ok(Vec::new()), |current| current.messages(&run, &comments))
        };
        self.wait_for("Finding who wrote the lines", write, |app, messages| match messages {
            Ok(messages) => app.confirm_sending(messages, notes_file),
            Err(cause) => app.toast.error(cause),
        });
    }

    fn confirm_sending(&mut self, messages: Vec<CommentMessage>, notes_file: Arc<NotesFile>) {
        let title = format!("Send {}?", count_comments(&messages));
        let describe = |CommentMessage { agent, step, comments, .. }: &CommentMessage| {
            let places: String = comments.iter().map(|(_, place)| format!("\n  {place}")).collect();
            format!("To {agent} (step {step}):{places}")
        };
        let text = messages.iter().map(describe).collect::<Vec<_>>().join("\n");
        self.dialogs.open(Confirm::new(title, &text, "send", move |app| {
            let Some(deliveries) = app.deliveries() else { return };
            let commands = deliveries.prepare(messages, &notes_file);
            // The run is resumed after the last reply instead, because any message may be refused.
            app.send_all(commands, IfStopped::Stay);
        }));
    }

    /// Handles the hub's reply to a message with comments.
    pub(in crate::tui::commands) fn on_comments_replied(
        &mut self,
        delivery: Delivery,
        reply: Result<(), CommandError>,
    ) {
        let is_last = !self.session().is_some_and(Session::is_sending_comments);
        let Some(deliveries) = self.deliveries() else { return };
        match reply {
            Err(cause) => {
                deliveries.outcome.refused.push((delivery.message.agent, cause.to_string()))
            }
            Ok(()) => {
                let sent: Vec<_> = delivery.message.comments.iter().map(|(id, _)| *id).collect();
                deliveries.outcome.accepted.push(delivery.message);
                self.update_notes_in(&delivery.notes_file, |notes| notes.remove_comments(&sent));
            }
        }
        if is_last {
            self.finish_sending();
        }
    }

    /// Reports the hub's replies. If it accepted any message, a stopped run is resumed.
    fn finish_sending(&mut self) {
        let Some(run_screen) = &mut self.page.run_screen else { return };
        let outcome = std::mem::take(&mut run_screen.session.deliveries.outcome);
        let mut report = Vec::new();
        if !outcome.accepted.is_empty() {
            run_screen.following = true;
            self.send_and_resume(Vec::new());
            if let Some(review) = self.open_review() {
                review.restart_last_look();
                self.refresh_overview();
            }
            let agents: Vec<_> = outcome.accepted.iter().map(|message| &message.agent).collect();
            let comments = count_comments(&outcome.accepted);
            report.push(format!("Sent {comments} to {}.", list(&agents)));
        }
        for (agent, cause) in &outcome.refused {
            report.push(format!("The comments for {agent} weren't sent, and are kept: {cause}"));
        }
        if outcome.refused.is_empty() {
            self.toast.info(report.join("\n"));
        } else {
            self.toast.error(report.join("\n"));
        }
    }
}

fn count_comments(messages: &[CommentMessage]) -> String {
    count(messages.iter().map(|message| message.comments.len()).sum(), "comment")
}
