//! Short messages to the operator, which disappear after a while or at the next key.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::Instant;

use crate::tui::view::Tone;

const INFO_DURATION: Duration = Duration::from_secs(4);
const WARNING_DURATION: Duration = Duration::from_secs(8);

/// The app's temporary message, if there is one. A new message replaces the previous one.
#[derive(Default)]
pub struct Toast {
    message: Option<Message>,
}

struct Message {
    tone: Tone,
    text: String,
    /// When the message disappears, or `None` if it stays until a key is pressed.
    expires: Option<Instant>,
}

impl Toast {
    /// Shows a message for a few seconds.
    pub fn info(&mut self, text: impl Display) {
        self.show(Tone::Accent, text, Some(INFO_DURATION));
    }

    /// Shows a warning, which stays longer than an [`info`](Self::info) message.
    pub fn warning(&mut self, text: impl Display) {
        self.show(Tone::Warning, text, Some(WARNING_DURATION));
    }

    /// Shows a message that stays until it is replaced or a key is pressed.
    pub fn pinned(&mut self, text: impl Display) {
        self.show(Tone::Accent, text, None);
    }

    /// Shows an error, which stays until it is replaced or a key is pressed.
    pub fn error(&mut self, text: impl Display) {
        self.show(Tone::Error, text, None);
    }

    fn show(&mut self, tone: Tone, text: impl Display, duration: Option<Duration>) {
        let expires = duration.map(|duration| Instant::now() + duration);
        self.message = Some(Message { tone, text: text.to_string(), expires });
    }

    /// The tone and the text of the current message.
    pub fn current(&self) -> Option<(Tone, &str)> {
        self.message.as_ref().map(|message| (message.tone, message.text.as_str()))
    }

    /// When the current message disappears by itself, if it does.
    pub fn expires(&self) -> Option<Instant> {
        self.message.as_ref()?.expires
    }

    pub fn dismiss(&mut self) {
        self.message = None;
    }

    pub fn dismiss_if_expired(&mut self) {
        if self.expires().is_some_and(|expires| expires <= Instant::now()) {
            self.dismiss();
        }
    }

    pub fn dismiss_if_starts_with(&mut self, prefix: &str) {
        self.message.take_if(|message| message.text.starts_with(prefix));
    }
}
