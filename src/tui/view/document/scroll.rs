//! Which rows of a document are in view, and drawing them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use super::Document;
use super::block::LayoutContext;
use crate::tui::view::line::row_of;
use crate::tui::view::{Appearance, Tone, put, scrollbar};

/// After this many blocks are laid out, the rows of those far from the view are dropped.
const KEPT_BLOCKS: usize = 128;
/// The size that is assumed until the first draw.
const DEFAULT_AREA: Rect = Rect::new(0, 0, 80, 24);

/// A row of a document, given as a block and a row within that block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPosition {
    pub block: usize,
    pub row: usize,
}

impl Document {
    pub fn scroll(&mut self, rows: isize) {
        let top = self.first_row();
        let last = self.last_top();
        self.top = self.moved(top, rows).min(last);
        self.following = self.top == last && (rows > 0 || self.following);
    }

    pub fn page(&mut self, pages: isize) {
        self.scroll(pages.saturating_mul(self.height().saturating_sub(2).max(1) as isize));
    }

    pub fn top(&mut self) {
        self.top = RowPosition::default();
        self.following &= self.last_top() == self.top;
    }

    /// Goes to the end, and stays there as the text grows.
    pub fn follow(&mut self) {
        self.following = true;
        self.cursor = None;
    }

    pub fn is_following(&self) -> bool {
        self.following
    }

    /// Whether the end is out of view.
    pub fn has_more_below(&mut self) -> bool {
        self.first_row() < self.last_top()
    }

    /// Whether the whole document fitted the area in which it was last drawn.
    pub fn is_all_visible(&mut self) -> bool {
        self.last_top() == RowPosition::default()
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let area = area.intersection(buf.area);
        if area.width < 3 || area.height == 0 {
            return;
        }
        if area.width != self.area.width || self.appearance.as_ref() != Some(appearance) {
            self.appearance = Some(appearance.clone());
            self.blocks.iter_mut().for_each(|block| block.rows = None);
        }
        self.area = area;
        let shown = self.shown();
        self.keep_cursor_in_view(&shown);
        let marked = self.cursor.map(|cursor| self.group(cursor)).unwrap_or_default();
        let text = area.inner(Margin::new(1, 0));
        for (y, &RowPosition { block, row }) in shown.iter().enumerate() {
            put(buf, text, y, &self.rows(block)[row], appearance);
            let head = self.head(block).row;
            if marked.contains(&block) && row >= head {
                put(
                    buf,
                    area,
                    y,
                    &appearance.span(Tone::Accent, appearance.glyphs.cursor).into(),
                    appearance,
                );
                if block == marked.start && row == head && !self.keeps_cursor_in_view {
                    appearance.select(buf, row_of(area, y), true);
                }
            }
        }
        self.draw_matches(buf, text, &shown, appearance);

        let Some(top) = shown.first() else { return };
        let height =
            |blocks: &[super::Block]| blocks.iter().map(|block| block.height).sum::<usize>();
        let above = height(&self.blocks[..top.block]) + top.row;
        scrollbar(buf, area, above..above + shown.len(), height(&self.blocks), appearance);
        self.forget_far_rows(top.block);
    }

    /// Whether the start is within a page or two of the view.
    pub(in crate::tui::view) fn is_near_start(&self) -> bool {
        let (blocks, rows) =
            if self.following { (self.blocks.len(), 0) } else { (self.top.block, self.top.row) };
        let above: usize = self.blocks.iter().take(blocks).map(|block| block.height).sum();
        above + rows < 3 * self.height()
    }

    pub(super) fn size(&self) -> Rect {
        if self.area.is_empty() { DEFAULT_AREA } else { self.area }
    }

    fn height(&self) -> usize {
        self.size().height.into()
    }

    /// Lays out a block if necessary, and returns its rows, including any empty row before it.
    pub(super) fn rows(&mut self, index: usize) -> &[Line<'static>] {
        if self.blocks[index].rows.is_none() {
            let width = usize::from(self.size().width) - 2;
            let appearance = self.appearance.get_or_insert_default();
            let mut context = LayoutContext {
                width,
                appearance,
                colors: &self.colors,
                highlight_cache: &mut self.highlight_cache,
            };
            let block = &self.blocks[index];
            let mut rows = block.content.rows(block.open, &mut context);
            if !rows.is_empty() && self.has_gap(index) {
                rows.insert(0, Line::default());
            }
            let block = &mut self.blocks[index];
            block.height = rows.len();
            block.rows = Some(rows);
            self.laid_out += 1;
        }
        self.blocks[index].rows.as_deref().unwrap_or_default()
    }

    fn has_gap(&self, block: usize) -> bool {
        let Some(previous) = block.checked_sub(1) else { return false };
        !self.blocks[block].content.follows_without_gap(&self.blocks[previous].content)
    }

    /// A block's first row that isn't the gap before it.
    pub(super) fn head(&self, block: usize) -> RowPosition {
        RowPosition { block, row: self.has_gap(block).into() }
    }

    pub(super) fn forget_far_rows(&mut self, near: usize) {
        if self.laid_out > KEPT_BLOCKS + self.height() {
            let kept = near.saturating_sub(4)..near + self.height() + 4;
            let blocks = self.blocks.iter_mut().enumerate();
            blocks
                .filter(|(index, _)| !kept.contains(index))
                .for_each(|(_, block)| block.rows = None);
            self.laid_out = 0;
        }
    }

    /// The position `rows` rows after or before `from`, limited to the document. The end is just
    /// past the last block.
    fn moved(&mut self, from: RowPosition, rows: isize) -> RowPosition {
        let RowPosition { mut block, mut row } = from;
        let mut back = rows.min(0).unsigned_abs();
        while back > row && block > 0 {
            back -= row;
            block -= 1;
            row = self.rows(block).len();
            self.forget_far_rows(block);
        }
        row = row.saturating_sub(back).saturating_add(rows.max(0).unsigned_abs());
        while block < self.blocks.len() && row >= self.rows(block).len() {
            row -= self.rows(block).len();
            block += 1;
            self.forget_far_rows(block);
        }
        if block < self.blocks.len() { RowPosition { block, row } } else { self.end() }
    }

    fn end(&self) -> RowPosition {
        RowPosition { block: self.blocks.len(), row: 0 }
    }

    /// The first visible row when the document is scrolled to its end.
    fn last_top(&mut self) -> RowPosition {
        self.moved(self.end(), -(self.height() as isize))
    }

    /// Corrects the scroll position after any change to the content or the size, and returns it.
    fn first_row(&mut self) -> RowPosition {
        if !self.following && self.top.block < self.blocks.len() {
            self.top.row = self.top.row.min(self.rows(self.top.block).len().saturating_sub(1));
            self.top = self.moved(self.top, 0);
            if self.moved(self.top, self.height() as isize - 1) < self.end() {
                return self.top;
            }
        }
        self.top = self.last_top();
        self.top
    }

    pub(super) fn shown(&mut self) -> Vec<RowPosition> {
        let mut place = self.first_row();
        let mut shown = Vec::new();
        while place < self.end() && shown.len() < self.height() {
            shown.push(place);
            place = self.moved(place, 1);
        }
        shown
    }

    /// Stops following, and scrolls so that the row is in view with some of what comes after it.
    pub(super) fn reveal(&mut self, place: RowPosition, after: usize) {
        let top = self.first_row();
        let rows_above = self.height().saturating_sub(after + 1);
        let least = self.moved(place, -(rows_above as isize));
        let most = self.moved(place, -(rows_above.min(1) as isize));
        self.top = top.max(least).min(most);
        self.following = false;
    }
}
