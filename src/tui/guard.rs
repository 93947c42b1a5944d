//! Keeps a key that was meant for one question from answering the next.

use std::time::Duration;

use tokio::time::Instant;

use super::hints::Keys;
use super::view::Appearance;

/// How long a question must be visible. This is longer than a keyboard's delay before it repeats a
/// held key.
const ARMING_DELAY: Duration = Duration::from_millis(700);

/// Makes a question ignore keys until it has been visible for a moment.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeyGuard {
    #[default]
    Unseen,
    Arming(Instant),
    /// The question accepts keys, and a frame has shown that it does.
    Armed,
}

impl KeyGuard {
    /// Advances the guard. Call it for each frame that shows the question.
    pub fn show(&mut self) {
        match *self {
            Self::Unseen => *self = Self::Arming(Instant::now() + ARMING_DELAY),
            Self::Arming(at) if at <= Instant::now() => *self = Self::Armed,
            Self::Arming(_) | Self::Armed => {}
        }
    }

    /// Returns whether a key is accepted. The delay restarts either way, so a held key is never
    /// accepted.
    pub fn admit(&mut self) -> bool {
        std::mem::take(self) == Self::Armed
    }

    /// Whether the question accepts keys yet, for drawing its hints.
    pub fn keys(self) -> Keys {
        match self {
            Self::Armed => Keys::Accepted,
            Self::Unseen | Self::Arming(_) => Keys::Ignored,
        }
    }

    /// The symbol that shows whether the question accepts keys yet.
    pub fn mark(self, appearance: &Appearance) -> &'static str {
        if self == Self::Armed { appearance.glyphs.ask } else { appearance.glyphs.pending }
    }

    /// The time at which a frame must be drawn to arm the guard.
    pub fn due(self) -> Option<Instant> {
        match self {
            Self::Arming(at) => Some(at),
            Self::Unseen | Self::Armed => None,
        }
    }
}
