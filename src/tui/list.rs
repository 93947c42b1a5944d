//! A cursor in a list of rows.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::Line;

use super::action::Action;
use super::view::{Appearance, put, scrollbar};

/// The cursor and scroll position of a list. The caller owns the rows.
#[derive(Default)]
pub struct List {
    pub cursor: usize,
    top: usize,
    /// The area in which the list was last drawn.
    area: Rect,
}

impl List {
    /// How many rows an action moves the cursor, or `None` if it is not a movement.
    pub fn rows_for_action(action: Action, page: isize) -> Option<isize> {
        Some(match action {
            Action::Down => 1,
            Action::Up => -1,
            Action::PageDown => page,
            Action::PageUp => -page,
            Action::Top => isize::MIN,
            Action::Bottom => isize::MAX,
            _ => return None,
        })
    }

    pub fn on_action(&mut self, action: Action, len: usize) {
        self.move_by(Self::rows_for_action(action, self.page()).unwrap_or(0), len);
    }

    /// The number of rows in a page.
    pub fn page(&self) -> isize {
        self.area.height.max(1) as isize
    }

    pub fn move_by(&mut self, rows: isize, len: usize) {
        self.cursor = self.cursor.saturating_add_signed(rows).min(len.saturating_sub(1));
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    /// Forgets where the list was drawn, so that no click can hit it.
    pub fn hide(&mut self) {
        self.area = Rect::default();
    }

    /// The index that a row at this position has, whether or not the list is that long.
    pub fn row_at(&self, position: Position) -> Option<usize> {
        self.contains(position).then(|| self.top + usize::from(position.y - self.area.y))
    }

    /// Selects the clicked row, and returns whether the click was on a row.
    pub fn click(&mut self, position: Position, len: usize) -> bool {
        let row = self.row_at(position).filter(|row| *row < len);
        self.cursor = row.unwrap_or(self.cursor);
        row.is_some()
    }

    /// Scrolls up until this row is visible, as far as the cursor stays visible too.
    pub fn scroll_up_to(&mut self, row: usize) {
        self.top = self.top.min(row);
    }

    /// Puts the list in `area`, scrolls to the cursor, and returns the visible rows.
    pub fn place(&mut self, area: Rect, len: usize) -> Range<usize> {
        let height = usize::from(area.height);
        self.area = area;
        self.move_by(0, len);
        let least = (self.cursor + 1).saturating_sub(height.max(1));
        self.top = self.top.clamp(least, self.cursor).min(len.saturating_sub(height));
        self.visible_rows(len)
    }

    fn visible_rows(&self, len: usize) -> Range<usize> {
        self.top..len.min(self.top + usize::from(self.area.height))
    }

    /// Draws the visible rows. `row` builds one from its index and the available width.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        (len, focused): (usize, bool),
        appearance: &Appearance,
        row: impl Fn(usize, usize) -> Line<'static>,
    ) {
        self.place(area, len);
        self.draw_rows(buf, len, Some(focused), appearance, row);
    }

    /// Draws a list that has been placed. `selection` says whether the selected row has the focus,
    /// and is `None` if no row is selected.
    pub fn draw_rows(
        &self,
        buf: &mut Buffer,
        len: usize,
        selection: Option<bool>,
        appearance: &Appearance,
        row: impl Fn(usize, usize) -> Line<'static>,
    ) {
        let (area, shown) = (self.area, self.visible_rows(len));
        for (index, place) in shown.clone().zip(area.rows()) {
            let text = place.inner(Margin::new(1, 0));
            put(buf, text, 0, &row(index, text.width.into()), appearance);
            if let Some(focused) = selection.filter(|_| index == self.cursor) {
                appearance.select(buf, place, focused);
            }
        }
        scrollbar(buf, area, shown, len, appearance);
    }
}
