//! Notices prose that is typed where letters are commands.

use std::time::Duration;

use tokio::time::Instant;

use super::keymap::Key;
use super::run::ChoiceAction;
use crate::engine::AskId;

/// Longer than most gaps between the letters of a sentence.
pub const PAUSE: Duration = Duration::from_millis(500);

/// A letter that means nothing gives a sentence away. Until the typing pauses, no letter counts.
#[derive(Default)]
pub struct TypingGuard {
    until: Option<Instant>,
}

impl TypingGuard {
    /// Takes note of a letter, and says whether it is part of such a sentence.
    pub fn observe_key(&mut self, is_unbound: bool) -> bool {
        let now = Instant::now();
        let is_prose_key = is_unbound || self.until.is_some_and(|until| now < until);
        self.until = is_prose_key.then(|| now + PAUSE);
        is_prose_key
    }
}

/// An answer whose key may still turn out to be the first letter of a sentence.
///
/// It takes effect once no other key has followed for a [`PAUSE`].
pub struct PendingAnswer {
    pub ask: AskId,
    pub effect: ChoiceAction,
    pub key: Key,
    pub due: Instant,
}
