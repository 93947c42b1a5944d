//! Folding, and the cursor that moves between foldable blocks and hunks.

use ratatui::layout::Position;

use super::Document;
use super::scroll::RowPosition;

impl Document {
    /// Moves the cursor by `by` stops. If it is out of view, it starts from the edge of the view.
    pub fn move_cursor(&mut self, by: isize) {
        let shown = self.shown();
        let (Some(first), Some(last)) = (shown.first(), shown.last()) else { return };
        let in_view =
            |cursor: &usize| self.group(*cursor).end > first.block && *cursor <= last.block;
        let is_cursor_stop = |block: &usize| self.blocks[*block].content.is_cursor_stop();
        let cursor = self.cursor.filter(in_view);
        let count = by.unsigned_abs();
        let target = if by < 0 {
            (0..cursor.unwrap_or(last.block + 1)).rev().filter(is_cursor_stop).take(count).last()
        } else {
            (cursor.map_or(first.block, |at| at + 1)..self.blocks.len())
                .filter(is_cursor_stop)
                .take(count)
                .last()
        };
        if let Some(target) = target {
            self.point_at(target);
        }
    }

    /// Removes the cursor, and returns whether there was one.
    pub fn clear_cursor(&mut self) -> bool {
        self.cursor.take().is_some()
    }

    /// Folds or unfolds what is under the cursor, or else the last thing in view that folds.
    pub fn toggle(&mut self) {
        if self.cursor.is_none() {
            self.move_cursor(-1);
        }
        if let Some(cursor) = self.cursor {
            self.shown();
            self.set_open(cursor, !self.blocks[cursor].open);
            self.following = false;
            self.point_at(cursor);
        }
    }

    /// Unfolds everything, or folds it if all is unfolded.
    pub fn toggle_all(&mut self) {
        let open = self.blocks.iter().any(|block| block.content.folds() && !block.open);
        for block in self.blocks.iter_mut().filter(|block| block.content.folds()) {
            block.open = open;
            block.rows = None;
        }
    }

    /// Puts the cursor on what is at that place, and folds or unfolds it if that is its first row.
    pub fn click(&mut self, at: Position) {
        let row = self.area.contains(at).then(|| usize::from(at.y - self.area.y));
        let Some(place) = row.and_then(|row| self.shown().get(row).copied()) else { return };
        let start = self.group(place.block).start;
        self.cursor = Some(start).filter(|block| self.blocks[*block].content.is_cursor_stop());
        if self.blocks[start].content.folds() && place == self.head(start) {
            self.toggle();
        }
    }

    fn point_at(&mut self, block: usize) {
        self.cursor = Some(block);
        let head = self.head(block);
        let after = self.rows(block).len().saturating_sub(head.row + 1);
        self.reveal(head, after);
    }

    pub(super) fn set_open(&mut self, block: usize, open: bool) {
        if self.blocks[block].content.folds() && self.blocks[block].open != open {
            self.group(block).for_each(|part| self.edit(part).open = open);
        }
    }

    pub(super) fn keep_cursor_in_view(&mut self, shown: &[RowPosition]) {
        let mut blocks =
            shown.iter().filter(|place| **place >= self.head(place.block)).map(|p| p.block);
        if self.keeps_cursor_in_view
            && let Some(first) = blocks.next()
        {
            let (first, last) =
                (self.group(first).start, self.group(blocks.next_back().unwrap_or(first)).start);
            self.cursor = Some(self.cursor.unwrap_or(first).clamp(first, last));
        }
    }
}
