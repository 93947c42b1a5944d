//! A front end's line to a hub.

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::engine::{Command, Record, Refusal, Run};
use crate::store::{Entry, RunId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// It is in the journal already, with every text that it names.
    Record(Box<Record>),
    /// It is in the journal within a moment, and at the latest when its attempt ends.
    Activity(Entry),
    Refused(Refusal),
    /// The hub can't go on, most likely for a full disk. The run can be resumed later.
    Broken(String),
}

/// The hub lives as long as its client, also once the run has stopped, so that the run can be
/// rewound or resumed.
pub struct Client {
    id: RunId,
    run: Run,
    commands: Option<mpsc::UnboundedSender<Command>>,
    updates: mpsc::UnboundedReceiver<Update>,
}

impl Client {
    pub(super) fn new(
        id: RunId,
        run: Run,
        commands: mpsc::UnboundedSender<Command>,
        updates: mpsc::UnboundedReceiver<Update>,
    ) -> Self {
        Self { id, run, commands: Some(commands), updates }
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The fold of the records that have been received.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// What comes of it arrives as updates.
    pub fn send(&self, command: Command) {
        if let Some(commands) = &self.commands {
            let _ = commands.send(command);
        }
    }

    /// Lets the hub go: it interrupts the run if that is going, and its updates come to an end.
    pub fn hang_up(&mut self) {
        self.commands = None;
    }

    /// `None` once the hub has ended and freed the run. Safe to cancel.
    pub async fn next(&mut self) -> Option<Update> {
        let update = self.updates.recv().await?;
        Some(self.fold(update))
    }

    /// The next update, if one is waiting.
    pub fn try_next(&mut self) -> Option<Update> {
        let update = self.updates.try_recv().ok()?;
        Some(self.fold(update))
    }

    fn fold(&mut self, update: Update) -> Update {
        match &update {
            Update::Record(record) if record.seq > self.run.seq => match self.run.apply(record) {
                Ok(()) => update,
                Err(incoherent) => Update::Broken(incoherent.to_string()),
            },
            _ => update,
        }
    }
}
