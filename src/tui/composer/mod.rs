//! The editor for a task or a message: a text field with completion, and the files that are
//! attached to the text. The home screen's task box and a run's message box each hold one.

mod attachments;
mod clipboard;
mod completions;
mod mentions;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};

pub use self::attachments::Attachments;
pub use self::completions::{Completions, project_files};
use self::mentions::{MentionOrigins, Origin};
use super::field::Field;
use super::view::{Appearance, put_lines};
use crate::project::Project;
use crate::turn::Content;

/// A text that the operator is writing, with its attachments.
pub struct Composer {
    pub attachments: Attachments,
    pub completions: Completions,
    field: Field,
    at_signs: MentionOrigins,
}

/// What a [`Composer`] held when it was sent. It can be put back if the hub refuses it.
pub struct Draft {
    text: String,
    at_signs: MentionOrigins,
    attachments: Attachments,
}

impl Composer {
    pub fn new(placeholder: &str) -> Self {
        Self {
            attachments: Attachments::default(),
            completions: Completions::default(),
            field: Field::multiline(placeholder),
            at_signs: MentionOrigins::default(),
        }
    }

    pub fn text(&self) -> String {
        self.field.text()
    }

    pub fn has_no_text(&self) -> bool {
        self.field.is_empty()
    }

    /// Whether there is nothing to send: no attachment, and no text but white space.
    pub fn is_blank(&self) -> bool {
        self.text().trim().is_empty() && self.attachments.is_empty()
    }

    pub fn caret(&self) -> Option<Position> {
        self.field.caret()
    }

    /// Handles a key, and returns whether it had any effect.
    pub fn on_key(&mut self, key: KeyEvent) -> bool {
        if self.completions.on_key(key) {
            return true;
        }
        if !self.field.on_key(key) {
            return false;
        }
        if key.code == KeyCode::Char('@') {
            self.at_signs.record_insertion(&self.field, "@", Origin::Typed);
        } else {
            self.at_signs.record_edit(&self.field);
        }
        self.update_completions();
        true
    }

    /// Inserts text that the operator has not typed, so that its mentions attach nothing.
    pub fn insert(&mut self, text: &str) {
        self.field.insert(text);
        self.at_signs.record_insertion(&self.field, text, Origin::Inserted);
        self.completions.dismiss();
    }

    /// Attaches the files if the paste is nothing but their paths, and otherwise inserts it.
    pub fn paste(&mut self, text: &str, project: &Project) {
        match project.dropped_files(text) {
            Some(files) => files.into_iter().for_each(|file| self.attachments.add_file(file)),
            None => self.insert(text),
        }
    }

    /// Replaces the text. Only the mentions that the operator had typed before still count.
    pub fn set_text(&mut self, text: &str) {
        self.at_signs = self.at_signs.carried_over(&self.text(), text);
        self.field.set(text);
        self.completions.dismiss();
    }

    /// Replaces the text and the attachments with content that was composed before.
    pub fn set_content(&mut self, content: &Content) {
        let (text, attachments) = Attachments::split_off_images(content);
        self.clear();
        self.insert(&text);
        self.attachments = attachments;
    }

    pub fn clear(&mut self) {
        self.take();
    }

    /// Empties the composer, and returns what it held.
    pub fn take(&mut self) -> Draft {
        let text = self.text();
        self.field.set("");
        self.completions.dismiss();
        Draft {
            text,
            at_signs: std::mem::take(&mut self.at_signs),
            attachments: std::mem::take(&mut self.attachments),
        }
    }

    /// Puts a draft back, before anything that has been written since it was taken.
    pub fn put_back(&mut self, draft: Draft) {
        let newer = self.take();
        let separator = if newer.text.is_empty() { "" } else { "\n\n" };
        self.field.set(&format!("{}{separator}{}", draft.text, newer.text));
        self.at_signs = draft.at_signs.followed_by(newer.at_signs);
        self.attachments = draft.attachments.followed_by(newer.attachments);
    }

    pub fn update_completions(&mut self) {
        self.completions.update(&self.field);
    }

    /// Inserts the selected completion, and returns whether there was one.
    pub fn complete(&mut self) -> bool {
        let Some(word) = self.completions.take_selected() else { return false };
        self.field.replace_word(&format!("{word} "));
        self.at_signs.record_insertion(&self.field, &word, Origin::Typed);
        true
    }

    /// Makes the attachments agree with the mentions in the text.
    pub fn update_mentions(&mut self, project: &Project) {
        let files = project.mentioned_files(&self.at_signs.typed_only(&self.text()));
        self.attachments.set_mentioned(files);
    }

    /// The rows that the text and the list of attachments take at this width.
    pub fn height(&self, width: u16, appearance: &Appearance) -> u16 {
        self.field.rows(width) + self.attachments.rows(width, appearance).len() as u16
    }

    /// Draws the text, and the list of attachments under it.
    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, focused: bool, appearance: &Appearance) {
        let rows = self.attachments.rows(area.width, appearance);
        let parts = [Constraint::Min(1), Constraint::Length(rows.len() as u16)];
        let [text, list] = Layout::vertical(parts).areas(area);
        self.field.draw(buf, text, focused, appearance);
        put_lines(buf, list, &rows, appearance);
    }
}
