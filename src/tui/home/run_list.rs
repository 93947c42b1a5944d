//! The board's list: which runs it shows, under which headings, and which of them is selected.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use tokio::time::Instant;

use super::row::{Columns, Section};
use crate::board::{Board, Group, Row, RunKey, Scope};
use crate::tui::action::Action;
use crate::tui::guard::KeyGuard;
use crate::tui::list::List;
use crate::tui::view::Appearance;

/// A list with room for this many lines has a blank one between its groups.
const MIN_ROOM_FOR_BLANK_LINES: usize = 18;

/// One line of the list.
enum Entry {
    Blank,
    Heading { section: Section, runs: usize },
    Run(Arc<Row>),
}

/// The rows of the board as they were last drawn, and the selection among them.
///
/// The rows are arranged only before a frame, so a key or a click always refers to what the
/// operator has on screen. The selection is a run and not a position, so it follows its run to
/// another group.
#[derive(Default)]
pub struct RunList {
    filter: String,
    shows_archived: bool,
    entries: Vec<Entry>,
    /// Whether `entries` reflects the board, the filter and the choice of archived runs.
    is_current: bool,
    /// Whether the operator has just changed which runs are listed, and so expects rows to move.
    is_rearranged_by_key: bool,
    has_blank_lines: bool,
    selected: Option<RunKey>,
    /// Whether the selected run has just been started, so that the board may not list it yet.
    awaits_selected: bool,
    /// Whether a frame has shown the selection since it last moved.
    is_selection_drawn: bool,
    /// Holds keys back for a moment after the selection has moved without the operator.
    guard: Option<KeyGuard>,
    shows_spinner: bool,
    list: List,
}

impl Entry {
    fn row(&self) -> Option<&Arc<Row>> {
        match self {
            Self::Run(row) => Some(row),
            Self::Blank | Self::Heading { .. } => None,
        }
    }
}

impl RunList {
    /// Makes the next frame arrange the rows again.
    pub fn invalidate(&mut self) {
        self.is_current = false;
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: String) {
        self.filter = filter;
        self.is_rearranged_by_key = true;
        self.invalidate();
    }

    pub fn shows_archived(&self) -> bool {
        self.shows_archived
    }

    pub fn toggle_archived(&mut self) {
        self.shows_archived = !self.shows_archived;
        self.is_rearranged_by_key = true;
        self.invalidate();
    }

    /// The number of lines, including the headings.
    pub fn height(&self) -> usize {
        self.entries.len()
    }

    pub fn selected(&self) -> Option<&Arc<Row>> {
        let row = self.entries.get(self.list.cursor)?.row()?;
        (Some(&row.key) == self.selected.as_ref()).then_some(row)
    }

    /// Whether the operator has had the chance to see which run is selected.
    pub fn is_selection_seen(&self) -> bool {
        self.is_selection_drawn && !self.has_just_moved()
    }

    /// Whether the selection has moved by itself a moment ago.
    pub fn has_just_moved(&self) -> bool {
        self.guard.is_some_and(|guard| guard != KeyGuard::Armed)
    }

    /// Selects a run, as soon as the board lists it.
    pub fn select(&mut self, key: RunKey) {
        self.selected = Some(key);
        self.awaits_selected = true;
        self.is_selection_drawn = false;
        self.guard = None;
        self.invalidate();
    }

    /// Selects a run that the operator has not chosen, so keys wait until it has been seen.
    pub fn select_unprompted(&mut self, key: RunKey) {
        self.select(key);
        self.guard = Some(KeyGuard::Unseen);
    }

    fn select_entry(&mut self, index: usize) {
        let Some(row) = self.entries.get(index).and_then(Entry::row) else { return };
        if self.selected.as_ref() != Some(&row.key) {
            self.is_selection_drawn = false;
        }
        self.selected = Some(row.key.clone());
        self.awaits_selected = false;
        self.guard = None;
        self.list.cursor = index;
    }

    /// The line of the first run at or after `index`, or else of the last run before it.
    fn nearest_run(&self, index: usize) -> Option<usize> {
        let is_run = |index: &usize| self.entries[*index].row().is_some();
        let lines = self.entries.len();
        (index..lines).find(is_run).or_else(|| (0..index.min(lines)).rfind(is_run))
    }

    /// Arranges the rows for the next frame. `room` is the number of lines that the list may take.
    pub fn arrange(&mut self, board: &Board, room: usize) {
        let has_blank_lines = room >= MIN_ROOM_FOR_BLANK_LINES;
        if self.is_current && has_blank_lines == self.has_blank_lines {
            return;
        }
        self.is_current = true;
        self.has_blank_lines = has_blank_lines;
        let is_listed = |row: &&Arc<Row>| {
            (self.shows_archived || !row.is_archived)
                && (self.filter.is_empty() || row.matches(&self.filter))
        };
        let mut rows: Vec<_> = board.rows().iter().filter(is_listed).collect();
        rows.sort_by_key(|row| Section::of(row));
        self.entries.clear();
        for rows in rows.chunk_by(|a, b| Section::of(a) == Section::of(b)) {
            if has_blank_lines && !self.entries.is_empty() {
                self.entries.push(Entry::Blank);
            }
            self.entries.push(Entry::Heading { section: Section::of(rows[0]), runs: rows.len() });
            self.entries.extend(rows.iter().map(|row| Entry::Run(Arc::clone(row))));
        }
        if board.is_loaded() {
            self.find_selection(board);
            self.is_rearranged_by_key = false;
        }
    }

    /// Moves the cursor to the selected run. If that is no longer listed, a neighbour is selected.
    fn find_selection(&mut self, board: &Board) {
        let Some(key) = &self.selected else {
            return self.nearest_run(0).into_iter().for_each(|index| self.select_entry(index));
        };
        let is_selected = |entry: &Entry| entry.row().is_some_and(|row| row.key == *key);
        if let Some(index) = self.entries.iter().position(is_selected) {
            self.list.cursor = index;
            self.awaits_selected = false;
        } else if self.awaits_selected && board.row(key).is_none() {
            self.list.cursor = 0;
        } else if let Some(index) = self.nearest_run(self.list.cursor) {
            self.select_entry(index);
            self.guard = (!self.is_rearranged_by_key).then_some(KeyGuard::Unseen);
        }
    }

    pub fn on_action(&mut self, action: Action) {
        if let Some(lines) = List::rows_for_action(action, self.list.page()) {
            self.move_by(lines);
        }
    }

    /// Moves the selection by some lines, and on to the next run if that line is a heading.
    pub fn move_by(&mut self, lines: isize) {
        let last = self.entries.len().saturating_sub(1);
        let target = self.list.cursor.saturating_add_signed(lines).min(last);
        let is_run = |index: &usize| self.entries.get(*index).and_then(Entry::row).is_some();
        let above = (0..=target).rfind(is_run).filter(|_| lines < 0);
        if let Some(index) = above.or_else(|| self.nearest_run(target)) {
            self.select_entry(index);
        }
    }

    /// Selects the next run, or the previous one if the last is selected.
    pub fn select_neighbour(&mut self) {
        let before = self.list.cursor;
        self.move_by(1);
        if self.list.cursor == before {
            self.move_by(-1);
        }
    }

    pub fn contains(&self, position: Position) -> bool {
        self.list.contains(position)
    }

    /// The run that was drawn at this position.
    pub fn row_at(&self, position: Position) -> Option<&Arc<Row>> {
        self.entries.get(self.list.row_at(position)?)?.row()
    }

    pub fn click(&mut self, position: Position) {
        if let Some(index) = self.list.row_at(position) {
            self.select_entry(index);
        }
    }

    /// Whether the last frame showed a run at work.
    pub fn shows_spinner(&self) -> bool {
        self.shows_spinner
    }

    /// The time at which a frame must be drawn for the selection to count as seen.
    pub fn next_change(&self) -> Option<Instant> {
        self.guard.filter(|_| self.is_selection_drawn)?.due()
    }

    /// Forgets where the list was, before a frame that may not show it.
    pub fn begin_frame(&mut self) {
        self.shows_spinner = false;
        self.is_selection_drawn = false;
        self.list.hide();
    }

    /// Counts a frame towards the time for which a moved selection has to be seen. A frame in which
    /// the list is `covered` starts that time again.
    pub fn end_frame(&mut self, covered: bool) {
        match &mut self.guard {
            None | Some(KeyGuard::Armed) => {}
            Some(guard) if covered || !self.is_selection_drawn => *guard = KeyGuard::Unseen,
            Some(guard) => guard.show(),
        }
    }

    /// Draws the lines that fit. No other row is built.
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        scope: Scope,
        focused: bool,
        appearance: &Appearance,
    ) {
        self.is_selection_drawn = self.selected().is_some();
        // The first run of a group is shown with its heading.
        if let Some(above) = self.list.cursor.checked_sub(1)
            && matches!(self.entries.get(above), Some(Entry::Heading { .. }))
        {
            self.list.scroll_up_to(above);
        }
        let lines = self.entries.len();
        let visible = &self.entries[self.list.place(area, lines)];
        let rows: Vec<_> = visible.iter().filter_map(Entry::row).map(Arc::as_ref).collect();
        self.shows_spinner = rows.iter().any(|row| row.group == Group::Working);
        let columns = Columns::fitting(&rows, scope, area.width.into(), appearance);
        let now = Timestamp::now();
        let line = |index: usize, width| match &self.entries[index] {
            Entry::Blank => Line::default(),
            Entry::Heading { section, runs } => section.heading(*runs, width, appearance),
            Entry::Run(row) => columns.line(row, now, width, appearance),
        };
        let selection = self.is_selection_drawn.then_some(focused);
        self.list.draw_rows(buf, lines, selection, appearance, line);
    }
}
