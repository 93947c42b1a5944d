//! The hunks of one file, with a cursor that moves over their lines and annotations.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::hunk::{Annotation, DiffLine, Hunk, LineKind, Stop};
use super::scroll::RowPosition;
use super::{Content, Document};
use crate::tui::view::line::row_of;
use crate::tui::view::{Appearance, Tone, put};
use crate::workspace::{HunkRange, LineMap};

/// How many rows stay visible below the cursor, so that the reader sees what comes next.
const ROWS_BELOW_CURSOR: usize = 2;

/// Where the cursor goes in a file that has just been opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartAt {
    FirstHunk,
    LastHunk,
    FirstAnnotation,
}

/// A line or an annotation, and where the document has it.
struct PlacedStop {
    stop: Stop,
    block: usize,
    /// Its position among the stops of that block.
    nth: usize,
    /// The hunk that it is in. An annotation above the first hunk has none.
    hunk: Option<HunkRange>,
}

/// How the next draw brings the cursor and the scroll position together.
#[derive(Clone, Copy, Default)]
enum PendingScroll {
    /// The scroll position stays, and the cursor moves into view if it is outside.
    #[default]
    None,
    /// The document scrolls as little as it takes to show the cursor.
    ToCursor,
    /// The document scrolls so that the cursor is in this row of the view.
    CursorAtRow(usize),
}

/// A scrollable view of one file's hunks, in which a line or a range of lines is selected.
#[derive(Default)]
pub struct HunkView {
    document: Document,
    stops: Vec<PlacedStop>,
    /// The index of the stop that the cursor is on.
    cursor: usize,
    /// The other end of the selection, while a range is being selected.
    range_start: Option<usize>,
    pending_scroll: PendingScroll,
    /// For each block that has been measured at the current width, the rows of its stops.
    stop_rows: BTreeMap<usize, Vec<Range<usize>>>,
    /// The search match that the cursor last moved to.
    visited_match: Option<(usize, usize)>,
}

impl HunkView {
    /// Shows another file. The search stays active.
    pub fn open(&mut self, path: &str, hunks: &str, annotations: &[Annotation], start: StartAt) {
        self.set_content(path, hunks, annotations);
        self.document.top = RowPosition::default();
        self.document.following = false;
        self.range_start = None;
        let target = match start {
            StartAt::FirstHunk => self.hunk_starts().first().copied(),
            StartAt::LastHunk => self.hunk_starts().last().copied(),
            StartAt::FirstAnnotation => self.first_annotation_from(0),
        };
        self.move_to(target.unwrap_or(0));
    }

    /// Shows a newer version of the same file. The cursor stays on its line, which `moved` tells
    /// the new number of, and in its row of the screen.
    pub fn update(&mut self, path: &str, hunks: &str, annotations: &[Annotation], moved: &LineMap) {
        if matches!(self.pending_scroll, PendingScroll::None) {
            self.move_cursor_into_view();
            let cursor = self.rows_of(self.cursor).map(|(first, _)| first);
            let row = self.document.shown().iter().position(|row| Some(*row) == cursor);
            self.pending_scroll = PendingScroll::CursorAtRow(row.unwrap_or(0));
        }
        let cursor = self.bookmark(self.cursor);
        let range_start = self.range_start.map(|stop| self.bookmark(stop));
        self.set_content(path, hunks, annotations);
        self.cursor = self.find(&cursor, moved);
        self.range_start = range_start.map(|bookmark| self.find(&bookmark, moved));
    }

    fn set_content(&mut self, path: &str, hunks: &str, annotations: &[Annotation]) {
        let blocks = Hunk::split_annotated(path, hunks, annotations);
        self.stops.clear();
        self.stop_rows.clear();
        let mut hunk = None;
        for (block, part) in blocks.iter().enumerate() {
            hunk = part.range().or(hunk);
            let place = |(nth, stop)| PlacedStop { stop, block, nth, hunk: hunk.clone() };
            self.stops.extend(part.stops().into_iter().enumerate().map(place));
        }
        self.document.replace(Document::of(blocks.into_iter().map(Content::Hunk)));
        self.document.keeps_cursor_in_view = true;
    }

    /// Describes a stop as the nearest line at or before it, and its distance from that line.
    fn bookmark(&self, stop: usize) -> (Option<DiffLine>, usize) {
        let mut earlier = self.stops.iter().take(stop + 1).rev().enumerate();
        let line = earlier.find_map(|(distance, placed)| Some((placed.stop.line()?, distance)));
        line.map_or((None, stop), |(line, distance)| (Some(line.clone()), distance))
    }

    /// Finds the stop that is nearest to a [bookmark](Self::bookmark) from an earlier version.
    fn find(&self, (line, distance): &(Option<DiffLine>, usize), moved: &LineMap) -> usize {
        let nearest = line.as_ref().and_then(|wanted| {
            let is_removed = |line: &DiffLine| line.kind == LineKind::Removed;
            let new = moved.line(wanted.new);
            let difference = |line: &DiffLine| {
                let is_same_removed_line =
                    is_removed(wanted) && is_removed(line) && line.old == wanted.old;
                (!is_same_removed_line, line.new.abs_diff(new), is_removed(line))
            };
            let stops = self.stops.iter().enumerate();
            let lines = stops.filter_map(|(index, placed)| Some((index, placed.stop.line()?)));
            lines.min_by_key(|(_, line)| difference(line)).map(|(index, _)| index)
        });
        let start = nearest.unwrap_or(0);
        let following = self.stops.iter().skip(start + 1).take(*distance);
        start + following.take_while(|placed| placed.stop.line().is_none()).count()
    }

    pub fn is_empty(&self) -> bool {
        self.document.blocks.is_empty()
    }

    /// The document, for scrolling, searching and copying. The cursor follows at the next draw.
    pub fn document(&mut self) -> &mut Document {
        &mut self.document
    }

    /// The hunk that the cursor is in.
    pub fn selected_hunk(&self) -> Option<&HunkRange> {
        self.stops.get(self.cursor)?.hunk.as_ref()
    }

    /// The index of the annotation that the cursor is on, unless a range is being selected.
    pub fn selected_annotation(&self) -> Option<usize> {
        match (&self.stops.get(self.cursor)?.stop, self.range_start) {
            (Stop::Annotation(index), None) => Some(*index),
            (Stop::Annotation(_), Some(_)) | (Stop::Line(_), _) => None,
        }
    }

    /// The lines of the selected range, or else the line under the cursor.
    pub fn selected_lines(&self) -> Vec<&DiffLine> {
        let selected = self.stops.get(self.selection()).unwrap_or_default();
        selected.iter().filter_map(|placed| placed.stop.line()).collect()
    }

    /// The line that the cursor is on, or the one that the annotation under the cursor follows.
    pub fn nearest_line(&self) -> Option<DiffLine> {
        self.bookmark(self.cursor).0
    }

    fn selection(&self) -> RangeInclusive<usize> {
        let start = self.range_start.unwrap_or(self.cursor);
        start.min(self.cursor)..=start.max(self.cursor)
    }

    /// Begins a range at the cursor, or cancels the range that is being selected.
    pub fn toggle_range(&mut self) {
        if !self.clear_range() {
            self.range_start = Some(self.cursor);
        }
    }

    /// Cancels the selection of a range, and returns whether there was one.
    pub fn clear_range(&mut self) -> bool {
        self.range_start.take().is_some()
    }

    pub fn move_by(&mut self, stops: isize) {
        self.move_to(self.cursor.saturating_add_signed(stops));
    }

    /// Scrolls by whole pages. If the document can't scroll further, the cursor goes to its edge.
    pub fn page(&mut self, pages: isize) {
        self.apply_pending_scroll();
        let before = self.document.shown();
        self.document.page(pages);
        if self.document.shown() == before {
            self.move_by(pages.saturating_mul(isize::MAX));
        } else {
            self.move_cursor_into_view();
        }
    }

    /// Moves to the next hunk, or to the previous one if `direction` is negative. Returns whether
    /// there is one.
    pub fn move_hunk(&mut self, direction: isize) -> bool {
        let mut others = self.hunk_starts();
        others.retain(|start| self.stops[*start].hunk.as_ref() != self.selected_hunk());
        let (earlier, later) =
            others.split_at(others.partition_point(|start| *start < self.cursor));
        let target = if direction < 0 { earlier.last() } else { later.first() };
        target.map(|stop| self.move_to(*stop)).is_some()
    }

    /// Moves to the next annotation, and returns whether there is one.
    pub fn next_annotation(&mut self) -> bool {
        self.first_annotation_from(self.cursor + 1).map(|stop| self.move_to(stop)).is_some()
    }

    /// Moves to the first annotation, if there is one.
    pub fn first_annotation(&mut self) {
        if let Some(stop) = self.first_annotation_from(0) {
            self.move_to(stop);
        }
    }

    fn first_annotation_from(&self, start: usize) -> Option<usize> {
        (start..self.stops.len()).find(|stop| self.stops[*stop].stop.line().is_none())
    }

    /// For each hunk, its first added or removed line, or else its first line.
    fn hunk_starts(&self) -> Vec<usize> {
        let is_change = |placed: &PlacedStop| {
            placed.stop.line().is_some_and(|line| line.kind != LineKind::Context)
        };
        let mut starts = Vec::new();
        let mut first = 0;
        for stops in self.stops.chunk_by(|a, b| a.hunk == b.hunk) {
            if stops[0].hunk.is_some() {
                starts.push(first + stops.iter().position(is_change).unwrap_or(0));
            }
            first += stops.len();
        }
        starts
    }

    fn move_to(&mut self, stop: usize) {
        self.cursor = stop.min(self.stops.len().saturating_sub(1));
        self.pending_scroll = PendingScroll::ToCursor;
    }

    pub fn click(&mut self, at: Position) {
        let area = self.document.area;
        if area.contains(at)
            && let Some(row) = self.document.shown().get(usize::from(at.y - area.y))
            && let Some(stop) = self.stop_at(*row)
        {
            self.cursor = stop;
        }
    }

    /// The rows of each stop of a block, counted as the document counts them.
    fn measure(&mut self, block: usize) -> &[Range<usize>] {
        let document = &self.document;
        self.stop_rows.entry(block).or_insert_with(|| {
            let Content::Hunk(hunk) = &document.blocks[block].content else { return Vec::new() };
            let appearance = document.appearance.clone().unwrap_or_default();
            let gap = document.head(block).row;
            let stops = hunk.layout(document.text_width(), &appearance).stops;
            stops.into_iter().map(|rows| rows.start + gap..rows.end + gap).collect()
        })
    }

    /// The first row of a stop, and how many rows it has.
    fn rows_of(&mut self, stop: usize) -> Option<(RowPosition, usize)> {
        let &PlacedStop { block, nth, .. } = self.stops.get(stop)?;
        let rows = self.measure(block).get(nth)?;
        Some((RowPosition { block, row: rows.start }, rows.len()))
    }

    fn stop_at(&mut self, RowPosition { block, row }: RowPosition) -> Option<usize> {
        let nth = self.measure(block).iter().position(|rows| rows.contains(&row))?;
        Some(self.stops.partition_point(|placed| placed.block < block) + nth)
    }

    fn move_cursor_into_view(&mut self) {
        let shown = self.document.shown();
        let first = shown.iter().find_map(|row| self.stop_at(*row));
        let last = shown.iter().rev().find_map(|row| self.stop_at(*row));
        if let Some((first, last)) = first.zip(last) {
            self.cursor = self.cursor.clamp(first, last);
        }
    }

    fn move_cursor_to_new_match(&mut self) {
        let current = self.document.search.current;
        if std::mem::replace(&mut self.visited_match, current) != current
            && let Some(stop) = self.document.current_match_row().and_then(|row| self.stop_at(row))
        {
            self.cursor = stop;
        }
    }

    fn apply_pending_scroll(&mut self) {
        let Some((first, height)) = self.rows_of(self.cursor) else { return };
        match std::mem::take(&mut self.pending_scroll) {
            PendingScroll::None => self.move_cursor_into_view(),
            PendingScroll::ToCursor => {
                self.document.reveal(first, height.saturating_sub(1) + ROWS_BELOW_CURSOR);
            }
            PendingScroll::CursorAtRow(row) => {
                self.document.top = RowPosition::default();
                self.document.following = false;
                let rows_below = usize::from(self.document.size().height).saturating_sub(row + 1);
                self.document.reveal(first, rows_below);
            }
        }
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let area = area.intersection(buf.area);
        if self.document.area != area || self.document.appearance.as_ref() != Some(appearance) {
            // The document learns its size by being drawn, and rows are measured at that size.
            self.document.draw(&mut Buffer::empty(area), area, appearance);
            self.stop_rows.clear();
            self.pending_scroll = PendingScroll::ToCursor;
        }
        self.move_cursor_to_new_match();
        self.apply_pending_scroll();
        self.document.cursor = self.stops.get(self.cursor).map(|placed| placed.block);
        self.document.draw(buf, area, appearance);

        let marker = appearance.span(Tone::Accent, appearance.glyphs.next).into();
        for (y, row) in self.document.shown().into_iter().enumerate() {
            let Some(stop) = self.stop_at(row) else { continue };
            if self.selection().contains(&stop) {
                appearance.select(buf, row_of(area, y), true);
            }
            if self.rows_of(self.cursor).is_some_and(|(first, _)| first == row) {
                put(buf, area, y, &marker, appearance);
            }
        }
    }
}

impl Document {
    /// The width of the text, without the column of the cursor and that of the scrollbar.
    fn text_width(&self) -> usize {
        usize::from(self.size().width).saturating_sub(2)
    }

    fn current_match_row(&mut self) -> Option<RowPosition> {
        let (block, nth) = self.search.current?;
        let row = self.matches(block).get(nth)?.first()?.0;
        Some(RowPosition { block, row })
    }
}
