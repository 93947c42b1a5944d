//! Tells the `@` mentions that the operator has typed from those in pasted text.
//!
//! A mention can attach any file on the disk. Pasted text may have been written by a stranger, so
//! its mentions must not choose files to send.

use std::iter::repeat_n;

use crate::tui::field::Field;

/// How an `@` got into the text.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Typed,
    /// It was pasted, recalled, or put there by the app.
    Inserted,
}

/// The origin of each `@` in a field's text, in order.
#[derive(Default)]
pub struct MentionOrigins(Vec<Origin>);

impl MentionOrigins {
    /// Records that `text` was inserted before the cursor, where it may have replaced other text.
    pub fn record_insertion(&mut self, field: &Field, text: &str, origin: Origin) {
        self.record(field, count(text), origin);
    }

    /// Records any other edit. An `@` that it brings back, as an undo does, is not a typed one.
    pub fn record_edit(&mut self, field: &Field) {
        self.record(field, count(&field.text()).saturating_sub(self.0.len()), Origin::Inserted);
    }

    fn record(&mut self, field: &Field, added: usize, origin: Origin) {
        let total = count(&field.text());
        let start = count(&field.text_before_cursor()).checked_sub(added);
        let removed = (self.0.len() + added).checked_sub(total);
        match start.zip(removed) {
            Some((start, removed)) if start + removed <= self.0.len() => {
                self.0.splice(start..start + removed, repeat_n(origin, added));
            }
            // The edit was not at the cursor, so no `@` is known to be typed any more.
            Some(_) | None => self.0 = vec![Origin::Inserted; total],
        }
    }

    /// The origins for a text that replaces `old`. A word that was a typed mention stays one.
    pub fn carried_over(&self, old: &str, new: &str) -> Self {
        let typed = self.typed_only(old);
        let origin = |word| {
            if words_from_at_signs(&typed).any(|mention| mention == word) {
                Origin::Typed
            } else {
                Origin::Inserted
            }
        };
        Self(words_from_at_signs(new).map(origin).collect())
    }

    pub fn followed_by(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// The text, with every `@` that was not typed replaced by a character that mentions nothing.
    pub fn typed_only(&self, text: &str) -> String {
        let mut origins = self.0.iter();
        let mask = |c| if c == '@' && origins.next() != Some(&Origin::Typed) { '_' } else { c };
        text.chars().map(mask).collect()
    }
}

fn count(text: &str) -> usize {
    text.matches('@').count()
}

/// For each `@`, the text from it to the next white space.
fn words_from_at_signs(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('@').filter_map(|(at, _)| text[at..].split_whitespace().next())
}
