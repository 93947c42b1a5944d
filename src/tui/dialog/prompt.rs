//! A question whose answer is a text.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::stack::Draft;
use super::{Dialog, frame, inner_width};
use crate::tui::app::{App, Callback};
use crate::tui::field::Field;
use crate::tui::view::{Appearance, Panel, Tone, put_lines, reveal, wrap};

/// A longer note is cut off after this many rows.
const NOTE_ROWS: usize = 8;
const SINGLE_LINE_WIDTH: u16 = 70;
const MULTILINE_WIDTH: u16 = 100;
const MIN_MULTILINE_ROWS: u16 = 4;

type Check = Box<dyn Fn(&str) -> Result<(), String>>;

/// A dialog that asks for one or more lines of text.
pub struct Prompt {
    /// The dialog's title, which is also the key of its saved draft.
    pub(super) title: String,
    pub(super) field: Field,
    pub(super) verb: &'static str,
    note: String,
    initial: String,
    check: Check,
    remark: Option<(Tone, String)>,
    then: Callback<String>,
    /// Stores the text if the prompt is closed after an edit.
    keep: Option<Callback<String>>,
}

impl Prompt {
    pub fn multiline(
        title: impl Into<String>,
        verb: &'static str,
        then: impl FnOnce(&mut App, String) + 'static,
    ) -> Self {
        let require_text = |text: &str| match text.trim() {
            "" => Err("Type something first.".to_owned()),
            _ => Ok(()),
        };
        Self {
            title: title.into(),
            field: Field::multiline(""),
            verb,
            note: String::new(),
            initial: String::new(),
            check: Box::new(require_text),
            remark: None,
            then: Box::new(then),
            keep: None,
        }
    }

    pub fn single_line(
        title: impl Into<String>,
        verb: &'static str,
        then: impl FnOnce(&mut App, String) + 'static,
    ) -> Self {
        let trimmed = |app: &mut App, text: String| then(app, text.trim().to_owned());
        Self { field: Field::single_line(""), ..Self::multiline(title, verb, trimmed) }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    pub fn text(mut self, text: &str) -> Self {
        self.field.set(text);
        Self { initial: self.field.text(), ..self }
    }

    /// Replaces the default check, which rejects empty text. The dialog stays open until the text
    /// passes.
    pub fn check(self, check: impl Fn(&str) -> Result<(), String> + 'static) -> Self {
        Self { check: Box::new(check), ..self }
    }

    /// Has `keep` store an edited text when the prompt is closed, so that it outlasts the app.
    pub fn keep_with(self, keep: impl FnOnce(&mut App, String) + 'static) -> Self {
        Self { keep: Some(Box::new(keep)), ..self }
    }

    /// Closes the prompt without submitting it.
    pub(super) fn close(mut self, app: &mut App) {
        let draft = self.draft();
        if let Some((keep, draft)) = self.keep.take().zip(draft.as_ref()) {
            keep(app, draft.text.clone());
        }
        app.dialogs.save_draft(draft);
    }

    pub(super) fn draft(&self) -> Option<Draft> {
        let text = self.field.text();
        (self.field.is_multiline() && text != self.initial)
            .then(|| Draft { title: self.title.clone(), text })
    }

    pub(super) fn restore(&mut self, draft: &str) {
        self.field.set(draft);
        self.remark = Some((Tone::Muted, "your draft".to_owned()));
    }

    pub(super) fn submit(mut self, app: &mut App) {
        let text = self.field.text();
        match (self.check)(&text) {
            Ok(()) => {
                app.dialogs.record_submitted(self.draft());
                (self.then)(app, text);
            }
            Err(cause) => {
                self.remark = Some((Tone::Error, cause));
                app.dialogs.open(self);
            }
        }
    }

    pub(super) fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let multiline = self.field.is_multiline();
        let max_width =
            inner_width(area, if multiline { MULTILINE_WIDTH } else { SINGLE_LINE_WIDTH });
        let note = reveal(&self.note);
        let note = note
            .lines()
            .flat_map(|line| wrap(&appearance.span(Tone::Muted, line).into(), max_width.into()));
        let mut note: Vec<Line> = note.take(NOTE_ROWS + 1).collect();
        if let Some(beyond) = note.get_mut(NOTE_ROWS) {
            *beyond = appearance.span(Tone::Muted, appearance.glyphs.ellipsis).into();
        }
        if !note.is_empty() {
            note.push(
                appearance
                    .span(Tone::Border, appearance.glyphs.horizontal().repeat(max_width.into()))
                    .into(),
            );
        }
        let rows =
            if multiline { (self.field.rows(max_width) + 1).max(MIN_MULTILINE_ROWS) } else { 1 };
        let mut panel = Panel::new(self.title.as_str());
        if let Some((tone, remark)) = &self.remark {
            panel = panel.bottom(appearance.span(*tone, remark));
        }
        let inner = frame(buf, area, panel, (max_width, note.len() as u16 + rows), appearance);
        let parts = [Constraint::Max(note.len() as u16), Constraint::Min(1)];
        let [top, field] = Layout::vertical(parts).areas(inner);
        put_lines(buf, top, &note, appearance);
        self.field.draw(buf, field, true, appearance);
    }
}

impl From<Prompt> for Dialog {
    fn from(prompt: Prompt) -> Self {
        Self::Prompt(prompt)
    }
}
