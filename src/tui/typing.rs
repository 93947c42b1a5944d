//! Detects a sentence that is typed while no text box is open, so that its letters don't run as
//! commands.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use tokio::time::{Instant, sleep_until};

use super::app::{App, Continuation};
use super::keymap::Key;

/// The silence that ends a burst of typing. It is longer than most gaps between the letters of a
/// sentence.
const PAUSE: Duration = Duration::from_millis(500);

/// Treats an unbound letter as a sign of prose, and then ignores all letters until the typing
/// pauses.
#[derive(Default)]
pub struct TypingGuard {
    until: Option<Instant>,
    pending: Option<PendingKey>,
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

/// A key that may still turn out to be the first letter of a sentence.
///
/// It takes effect once no other key has followed for a [`PAUSE`].
struct PendingKey {
    key: Key,
    due: Instant,
    /// How the notice begins if another key cancels this one.
    cancelled: &'static str,
    effect: Continuation,
}

impl App {
    /// Holds the effect of a key back until the keyboard has been quiet for a moment.
    pub fn delay_key(
        &mut self,
        key: Key,
        cancelled: &'static str,
        effect: impl FnOnce(&mut Self) + 'static,
    ) {
        let due = Instant::now() + PAUSE;
        self.typing_guard.pending =
            Some(PendingKey { key, due, cancelled, effect: Box::new(effect) });
        self.jobs.start(sleep_until(due), move |app, ()| {
            if let Some(pending) = app.typing_guard.pending.take_if(|pending| pending.due == due) {
                app.toast.dismiss();
                (pending.effect)(app);
            }
        });
    }

    /// Lets a key confirm, prolong or cancel a delayed one. Returns whether the key was consumed.
    pub(super) fn resolve_pending_key(&mut self, event: KeyEvent) -> bool {
        let Some(PendingKey { key, cancelled, effect, .. }) = self.typing_guard.pending.take()
        else {
            return false;
        };
        if event.code == KeyCode::Enter {
            self.toast.dismiss();
            effect(self);
        } else if Key::from(event) == key {
            // A held key repeats, and takes effect once when it is let go.
            self.delay_key(key, cancelled, effect);
        } else {
            self.typing_guard.observe_key(true);
            self.disarm_ask();
            self.toast.info(format!(
                "{cancelled}: another key followed at once. Press the key by itself."
            ));
        }
        true
    }

    /// Cancels a delayed key, because a click or a paste has followed it.
    pub(super) fn cancel_pending_key(&mut self) {
        if let Some(PendingKey { cancelled, .. }) = self.typing_guard.pending.take() {
            self.toast.info(format!("{cancelled}: other input followed at once."));
        }
    }
}
