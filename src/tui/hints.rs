//! Key hints, as shown in the footer and in dialogs.

use ratatui::text::{Line, Span};

use super::action::Action;
use super::keymap::Keymap;
use super::view::{Appearance, Tone, width};

const GAP: &str = "  ";

/// A key's name, and a short label for what it does.
pub struct Hint {
    pub key: String,
    pub word: String,
}

impl Hint {
    pub fn new(keymap: &Keymap, action: Action, word: impl Into<String>) -> Self {
        Self { key: keymap.label(action), word: word.into() }
    }

    fn width(&self) -> usize {
        width(&self.key) + 1 + width(&self.word)
    }
}

pub fn width_of<'a>(hints: impl IntoIterator<Item = &'a Hint>) -> usize {
    hints.into_iter().map(|hint| hint.width() + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
}

/// Whether the keys of some hints work right now.
#[derive(Clone, Copy)]
pub enum Keys {
    Accepted,
    /// The keys are ignored for the moment, so their hints are dimmed.
    Ignored,
}

/// Lays out as many whole hints as fit.
pub fn line(
    hints: &[Hint],
    max_width: usize,
    keys: Keys,
    appearance: &Appearance,
) -> Line<'static> {
    let fitting = (0..=hints.len()).rev().find(|count| width_of(&hints[..*count]) <= max_width);
    let (key, word) = match keys {
        Keys::Accepted => (Tone::Key, Tone::Text),
        Keys::Ignored => (Tone::Muted, Tone::Muted),
    };
    let spans = hints[..fitting.unwrap_or(0)].iter().flat_map(|hint| {
        [
            Span::raw(GAP),
            appearance.span(key, &hint.key),
            appearance.span(word, format!(" {}", hint.word)),
        ]
    });
    spans.skip(1).collect()
}
