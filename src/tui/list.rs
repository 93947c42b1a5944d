//! A cursor in a list of rows.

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
        let page = self.area.height.max(1) as isize;
        self.move_by(Self::rows_for_action(action, page).unwrap_or(0), len);
    }

    pub fn move_by(&mut self, rows: isize, len: usize) {
        self.cursor = self.cursor.saturating_add_signed(rows).min(len.saturating_sub(1));
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    /// Selects the clicked row, and returns whether the click was on a row.
    pub fn click(&mut self, position: Position, len: usize) -> bool {
        let row = self.top + usize::from(position.y.saturating_sub(self.area.y));
        let hit = self.contains(position) && row < len;
        if hit {
            self.cursor = row;
        }
        hit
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
        let height = usize::from(area.height);
        self.area = area;
        self.move_by(0, len);
        let least = (self.cursor + 1).saturating_sub(height.max(1));
        self.top = self.top.clamp(least, self.cursor).min(len.saturating_sub(height));
        let shown = self.top..len.min(self.top + height);
        for (index, place) in shown.clone().zip(area.rows()) {
            let text = place.inner(Margin::new(1, 0));
            put(buf, text, 0, &row(index, text.width.into()), appearance);
            if index == self.cursor {
                appearance.select(buf, place, focused);
            }
        }
        scrollbar(buf, area, shown, len, appearance);
    }
}
