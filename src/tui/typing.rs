//! Detects a sentence that is typed while no text box is open, so that its letters don't run as
//! commands.

use std::time::Duration;

use tokio::time::Instant;

use super::keymap::Key;
use super::run::ChoiceAction;
use crate::engine::AskId;

/// The silence that ends a burst of typing. It is longer than most gaps between the letters of a
/// sentence.
pub const PAUSE: Duration = Duration::from_millis(500);

/// Treats an unbound letter as a sign of prose, and then ignores all letters until the typing
/// pauses.
#[derive(Default)]
pub struct TypingGuard {
    until: Option<Instant>,
}

impl TypingGuard {
    /// Records a letter, and returns whether it is part of a sentence and should be ignored.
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
