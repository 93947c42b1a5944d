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

/// Lays out as many whole hints as fit. Unless `live` is set, they are dimmed to show that the keys
/// are not accepted yet.
pub fn line(
    hints: &[Hint],
    max_width: usize,
    live: bool,
    appearance: &Appearance,
) -> Line<'static> {
    let fitting = (0..=hints.len()).rev().find(|count| width_of(&hints[..*count]) <= max_width);
    let (key, word) = if live { (Tone::Key, Tone::Text) } else { (Tone::Muted, Tone::Muted) };
    let spans = hints[..fitting.unwrap_or(0)].iter().flat_map(|hint| {
        [
            Span::raw(GAP),
            appearance.span(key, &hint.key),
            appearance.span(word, format!(" {}", hint.word)),
        ]
    });
    spans.skip(1).collect()
}
