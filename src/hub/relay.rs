//! Passes an attempt's reports on to the hub, redacted.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::driver::Note;
use super::order::Crew;
use crate::backend::Report;
use crate::engine::{Input, News, Take};
use crate::turn::Activity;

pub(super) struct Relay {
    take: Take,
    crew: Arc<Crew>,
    notes: mpsc::Sender<Note>,
    /// The end of the streamed text, while it may be the start of a secret.
    held: String,
    thinking: bool,
}

impl Relay {
    pub fn new(take: Take, crew: Arc<Crew>, notes: mpsc::Sender<Note>) -> Self {
        Self { take, crew, notes, held: String::new(), thinking: false }
    }

    /// Relays while `work` runs, and until all that it reported has been passed on.
    pub async fn during<T>(
        mut self,
        mut reports: mpsc::Receiver<Report>,
        work: impl Future<Output = T>,
    ) -> T {
        let relay = async {
            while let Some(report) = reports.recv().await {
                self.pass(report).await;
            }
            self.release().await;
        };
        tokio::join!(work, relay).0
    }

    async fn pass(&mut self, report: Report) {
        let step = self.take.step;
        let note = match report {
            Report::Activity(Activity::Text { text }) => return self.stream(&text, false).await,
            Report::Activity(Activity::Thought { text }) => return self.stream(&text, true).await,
            Report::Activity(activity) => {
                Note::Activity(self.take, self.crew.secrets.redact_in(activity))
            }
            // It can come between two chunks of the text, so what is held stays held.
            Report::Spent(usage) => {
                let _ = self.notes.send(Note::Input(Input::Step(step, News::Spent(usage)))).await;
                return;
            }
            Report::Command(command, stored) => {
                let news = News::CommandRun(self.crew.secrets.redact(command));
                let _ = self.notes.send(Note::Input(Input::Step(step, news))).await;
                Note::Barrier(stored)
            }
            Report::Permission(permission, answer) => {
                Note::Permission(step, self.crew.secrets.redact_in(permission), answer)
            }
        };
        self.release().await;
        let _ = self.notes.send(note).await;
    }

    async fn stream(&mut self, chunk: &str, thinking: bool) {
        if thinking != self.thinking {
            self.release().await;
            self.thinking = thinking;
        }
        let text = self.crew.secrets.redact_chunk(&mut self.held, chunk);
        self.show(text).await;
    }

    async fn release(&mut self) {
        let text = std::mem::take(&mut self.held);
        self.show(text).await;
    }

    async fn show(&self, text: String) {
        if !text.is_empty() {
            let activity =
                if self.thinking { Activity::Thought { text } } else { Activity::Text { text } };
            let _ = self.notes.send(Note::Activity(self.take, activity)).await;
        }
    }
}
