//! Tracks which messages with review comments the hub has accepted.
//!
//! A comment stays in the review's notes until the hub accepts its message.

use std::sync::Arc;

use crate::engine::OperatorCommand;
use crate::project::review::{CommentMessage, NotesFile};

/// A message with comments, and the file from which they are removed once it is accepted.
pub struct Delivery {
    pub message: CommentMessage,
    pub notes_file: Arc<NotesFile>,
}

impl Delivery {
    fn command(&self) -> OperatorCommand {
        let CommentMessage { step, text, .. } = &self.message;
        OperatorCommand::Message { step: *step, content: text.as_str().into() }
    }
}

/// The hub's replies to a batch of messages that were sent together.
#[derive(Default)]
pub struct BatchOutcome {
    pub accepted: Vec<CommentMessage>,
    /// The agent of each message that was refused, and the hub's reason.
    pub refused: Vec<(String, String)>,
}

/// The messages with comments that are on their way to the hub.
#[derive(Default)]
pub struct Deliveries {
    /// The messages of the current batch that the hub hasn't answered.
    unanswered: Vec<Delivery>,
    /// The replies to the current batch so far.
    pub outcome: BatchOutcome,
}

impl Deliveries {
    /// Begins a batch, and returns the commands to send.
    pub fn prepare(
        &mut self,
        messages: Vec<CommentMessage>,
        notes_file: &Arc<NotesFile>,
    ) -> Vec<OperatorCommand> {
        let delivery = |message| Delivery { message, notes_file: notes_file.clone() };
        *self = Self {
            unanswered: messages.into_iter().map(delivery).collect(),
            outcome: BatchOutcome::default(),
        };
        self.commands().collect()
    }

    /// The commands of the current batch that the hub hasn't answered.
    pub fn commands(&self) -> impl Iterator<Item = OperatorCommand> {
        self.unanswered.iter().map(Delivery::command)
    }

    /// Removes and returns the delivery that `command` carried, if it carried one.
    pub fn take(&mut self, command: &OperatorCommand) -> Option<Delivery> {
        let index = self.commands().position(|sent| sent == *command)?;
        Some(self.unanswered.remove(index))
    }
}
