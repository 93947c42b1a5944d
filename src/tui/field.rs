//! A text input, which composers, prompts and pickers share.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::widgets::Widget;
use ratatui_textarea::{TextArea, WrapMode};

use super::view::{Appearance, Tone, width};

/// The most rows that a field asks for. No terminal is this tall.
const MAX_ROWS: usize = 200;

/// The text area doesn't say where it drew its caret, so the caret's cell is marked with this
/// otherwise unused attribute. The mark is removed before the frame is shown.
const CARET_MARK: Modifier = Modifier::RAPID_BLINK;

/// A text input of one or more lines.
pub struct Field {
    area: Box<TextArea<'static>>,
    multiline: bool,
    caret: Option<Position>,
}

impl Field {
    pub fn single_line(placeholder: &str) -> Self {
        let mut area = Box::<TextArea>::default();
        area.set_cursor_line_style(Style::new());
        area.set_placeholder_text(placeholder);
        Self { area, multiline: false, caret: None }
    }

    pub fn multiline(placeholder: &str) -> Self {
        let mut field = Self { multiline: true, ..Self::single_line(placeholder) };
        field.area.set_wrap_mode(WrapMode::WordOrGlyph);
        field
    }

    pub fn is_multiline(&self) -> bool {
        self.multiline
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
    }

    /// Inserts text at the cursor. Line endings are normalised, because terminals paste them as
    /// carriage returns.
    pub fn insert(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.area.insert_str(if self.multiline {
            text
        } else {
            text.trim_end().replace('\n', " ")
        });
    }

    /// Handles a key, and returns whether it changed the text or moved the cursor.
    pub fn on_key(&mut self, key: KeyEvent) -> bool {
        let before = self.area.cursor();
        let changed = match (key.code, key.modifiers) {
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => self.area.delete_line_by_head(),
            // Most terminals send the same byte for Ctrl-_ and Ctrl-7, and crossterm reports it as
            // Ctrl-7.
            (KeyCode::Char('_' | '7'), KeyModifiers::CONTROL) => self.area.undo(),
            (KeyCode::Enter | KeyCode::Tab, _) => false,
            _ => self.area.input(key),
        };
        changed || self.area.cursor() != before
    }

    pub fn text_before_cursor(&self) -> String {
        let cursor = self.area.cursor();
        let lines = self.area.lines();
        let mut text: String = lines[..cursor.0].iter().flat_map(|line| [line, "\n"]).collect();
        text.extend(lines[cursor.0].chars().take(cursor.1));
        text
    }

    /// The word that ends at the cursor.
    pub fn word(&self) -> String {
        let cursor = self.area.cursor();
        let before: String = self.area.lines()[cursor.0].chars().take(cursor.1).collect();
        before.rsplit(char::is_whitespace).next().unwrap_or_default().to_owned()
    }

    pub fn replace_word(&mut self, with: &str) {
        for _ in self.word().chars() {
            self.area.delete_char();
        }
        self.insert(with);
    }

    /// About how many rows the text takes at this width.
    pub fn rows(&self, columns: u16) -> u16 {
        let rows =
            self.area.lines().iter().map(|line| width(line) / usize::from(columns.max(1)) + 1);
        rows.take(MAX_ROWS).sum::<usize>().min(MAX_ROWS) as u16
    }

    /// Where the caret was last drawn, or `None` if the field didn't have the focus.
    pub fn caret(&self) -> Option<Position> {
        self.caret
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, focused: bool, appearance: &Appearance) {
        let cursor = if focused { Modifier::REVERSED | CARET_MARK } else { Modifier::empty() };
        self.area.set_cursor_style(Style::new().add_modifier(cursor));
        self.area.set_placeholder_style(appearance[Tone::Muted]);
        self.area.set_selection_style(appearance[Tone::Selection]);
        if !area.is_empty() {
            self.area.render(area, buf);
        }
        let area = area.intersection(buf.area);
        self.caret = area.positions().find(|at| buf[*at].modifier.contains(CARET_MARK));
        buf.set_style(area, Style::new().remove_modifier(CARET_MARK));
    }
}
