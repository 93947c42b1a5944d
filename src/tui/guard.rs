//! Keeps a key that was meant for one question from answering the next.

use std::time::Duration;

use tokio::time::Instant;

use super::view::Appearance;

/// Longer than a keyboard waits before it repeats a held key.
const ARMING_DELAY: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum KeyGuard {
    #[default]
    Unseen,
    Arming(Instant),
    /// A frame has shown it as armed.
    Armed,
}

impl KeyGuard {
    /// For each frame that shows the question.
    pub fn show(&mut self) {
        match *self {
            Self::Unseen => *self = Self::Arming(Instant::now() + ARMING_DELAY),
            Self::Arming(at) if at <= Instant::now() => *self = Self::Armed,
            Self::Arming(_) | Self::Armed => {}
        }
    }

    /// Whether a key counts. Either way the wait starts over, so a held key never gets through.
    pub fn admit(&mut self) -> bool {
        std::mem::take(self) == Self::Armed
    }

    /// Hollow until keys count.
    pub fn mark(self, appearance: &Appearance) -> &'static str {
        if self == Self::Armed { appearance.glyphs.ask } else { appearance.glyphs.pending }
    }

    /// When it needs a frame to arm.
    pub fn due(self) -> Option<Instant> {
        match self {
            Self::Arming(at) => Some(at),
            Self::Unseen | Self::Armed => None,
        }
    }
}
