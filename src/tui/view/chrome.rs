//! The parts around a view: its frame, its scrollbar and its placeholder text.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Widget};

use super::line::{line_width, row_of};
use super::{Appearance, Tone, fit, put, wrap};

/// A frame with titles.
#[derive(Clone, Debug, Default)]
pub struct Panel<'a> {
    title: Line<'a>,
    right: Line<'a>,
    bottom: Line<'a>,
    focused: bool,
    border: Option<Style>,
}

impl<'a> Panel<'a> {
    pub fn new(title: impl Into<Line<'a>>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Sets a title at the top right, which is shown if it fits beside the main title.
    pub fn right(self, right: impl Into<Line<'a>>) -> Self {
        Self { right: right.into(), ..self }
    }

    /// Sets a title at the bottom right.
    pub fn bottom(self, bottom: impl Into<Line<'a>>) -> Self {
        Self { bottom: bottom.into(), ..self }
    }

    pub fn focused(self, focused: bool) -> Self {
        Self { focused, ..self }
    }

    /// Overrides the theme's style for the border.
    pub fn border(self, style: Style) -> Self {
        Self { border: Some(style), ..self }
    }

    /// Draws the frame, and returns the area inside it.
    pub fn draw(self, buf: &mut Buffer, area: Rect, appearance: &Appearance) -> Rect {
        const MIN_RIGHT_WIDTH: usize = 8;
        let area = area.intersection(buf.area);
        let (border, title) = if self.focused {
            (Tone::BorderFocus, Tone::TitleFocus)
        } else {
            (Tone::Border, Tone::Title)
        };
        let block = Block::bordered()
            .border_set(appearance.glyphs.border)
            .border_style(self.border.unwrap_or(appearance[border]));
        let inner = block.inner(area);
        block.render(area, buf);

        let edges = area.inner(Margin::new(2, 0));
        let max_width = usize::from(edges.width).saturating_sub(2);
        let mut label = |line: &Line, tone: Tone, max_width: usize, row: usize, at_right: bool| {
            let mut line = fit(line, max_width, appearance);
            let taken = line_width(&line);
            if taken > 0 {
                line.spans.insert(0, Span::raw(" "));
                line.push_span(" ");
                let row = row_of(edges, row);
                let width = taken as u16 + 2;
                let x = if at_right { row.right().saturating_sub(width) } else { row.x };
                let place = Rect { x, width, ..row };
                appearance.clear(buf, place);
                put(buf, place, 0, &line.style(appearance[tone]), appearance);
            }
            taken
        };
        let left = max_width.saturating_sub(label(&self.title, title, max_width, 0, false) + 3);
        if left >= line_width(&self.right).min(MIN_RIGHT_WIDTH) {
            label(&self.right, Tone::Muted, left, 0, true);
        }
        if area.height > 1 {
            label(&self.bottom, Tone::Muted, max_width, usize::from(area.height) - 1, true);
        }
        inner
    }
}

/// Draws a scrollbar in the area's last column, unless all `total` rows are `shown`.
pub fn scrollbar(
    buf: &mut Buffer,
    area: Rect,
    shown: Range<usize>,
    total: usize,
    appearance: &Appearance,
) {
    let area = area.intersection(buf.area);
    if area.is_empty() || shown.len() >= total {
        return;
    }
    let height = usize::from(area.height);
    let size = (height * shown.len() / total).max(1);
    let start = ((height - size) * shown.start).div_ceil(total - shown.len()).min(height - size);
    for row in area.rows().skip(start).take(size) {
        let cell = &mut buf[(row.right() - 1, row.y)];
        cell.set_symbol(appearance.glyphs.thumb).set_style(appearance[Tone::Muted]);
    }
}

/// Draws a centred placeholder that says why an area is empty and what to do next.
pub fn empty(buf: &mut Buffer, area: Rect, message: &str, hint: &str, appearance: &Appearance) {
    let max_width = usize::from(area.width).saturating_sub(4).clamp(1, 60);
    let rows: Vec<_> = [(Tone::Text, message), (Tone::Muted, hint)]
        .into_iter()
        .flat_map(|(tone, text)| text.lines().map(move |line| appearance.span(tone, line)))
        .flat_map(|span| wrap(&span.into(), max_width))
        .collect();
    let top = usize::from(area.height).saturating_sub(rows.len()) / 2;
    for (index, mut row) in rows.into_iter().enumerate() {
        let indent = usize::from(area.width).saturating_sub(line_width(&row)) / 2;
        row.spans.insert(0, " ".repeat(indent).into());
        put(buf, area, top + index, &row, appearance);
    }
}
