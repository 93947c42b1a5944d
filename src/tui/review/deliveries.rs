//! Tracks which messages with review comments the hub has accepted.
//!
//! A comment stays in the review's notes until the hub accepts its message. The hub answers every
//! command in order, but its reply doesn't name the command, so all commands are counted here.

use std::collections::VecDeque;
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
    /// The messages that wait for a connection to the hub.
    prepared: Vec<Delivery>,
    /// An entry for each command that the hub hasn't answered, oldest first. It is `None` for a
    /// command that carries no comments.
    unanswered: VecDeque<Option<Delivery>>,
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
        self.prepared = messages.into_iter().map(delivery).collect();
        self.prepared.iter().map(Delivery::command).collect()
    }

    /// Notes that a command of any kind has been written to the hub.
    pub fn record_sent(&mut self, command: &OperatorCommand) {
        let index = self.prepared.iter().position(|delivery| delivery.command() == *command);
        self.unanswered.push_back(index.map(|index| self.prepared.remove(index)));
    }

    /// Notes the hub's reply to the oldest command, and returns its delivery if it had comments.
    pub fn record_reply(&mut self) -> Option<Delivery> {
        self.unanswered.pop_front().flatten()
    }

    /// Whether the hub has yet to answer a message with comments.
    pub fn is_waiting(&self) -> bool {
        self.unanswered.iter().any(Option::is_some)
    }

    /// Forgets the commands that an earlier connection left unanswered. Their comments are kept.
    pub fn forget_unanswered(&mut self) {
        self.unanswered.clear();
        self.outcome = BatchOutcome::default();
    }
}
