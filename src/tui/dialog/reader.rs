//! A text to read, search and copy.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use super::{Dialog, frame, inner_width, to_rows};
use crate::tui::view::{Appearance, Document, Panel};

const WIDTH: u16 = 110;
const NARROW_WIDTH: u16 = 80;
/// The width at which a plain text is assumed to wrap, to estimate its height before it is drawn.
const ASSUMED_TEXT_WIDTH: usize = 60;

/// A dialog that shows a read-only document.
pub struct Reader {
    title: String,
    pub(super) document: Document,
    /// The preferred height, so that a short text gets a small frame.
    rows: u16,
    width: u16,
}

impl Reader {
    pub fn new(title: impl Into<String>, document: Document) -> Self {
        Self { title: title.into(), document, rows: u16::MAX, width: WIDTH }
    }

    pub fn narrow(self) -> Self {
        Self { width: NARROW_WIDTH, ..self }
    }

    pub fn plain(title: impl Into<String>, text: &str) -> Self {
        let rows: usize =
            text.lines().map(|line| Line::from(line).width() / ASSUMED_TEXT_WIDTH + 1).sum();
        Self { rows: to_rows(rows + 1), ..Self::new(title, Document::plain(text)) }
    }

    pub(super) fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let size = (inner_width(area, self.width), self.rows);
        let inner = frame(buf, area, Panel::new(self.title.as_str()), size, appearance);
        self.document.draw(buf, inner.outer(Margin::new(1, 0)).intersection(area), appearance);
    }
}

impl From<Reader> for Dialog {
    fn from(reader: Reader) -> Self {
        Self::Read(reader)
    }
}
