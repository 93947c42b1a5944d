//! A diff viewer: the list of changed files, with the selected file's hunks beside or below it.

use std::borrow::Cow;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::Line;

use super::document::{Annotation, HunkView, StartAt};
use super::line::{line_width, row_of};
use super::{Appearance, Document, Tone, empty, fit, put, reveal, scrollbar, spread, width};
use crate::project::review::ReviewFile;
use crate::text::count;
use crate::workspace::{ChangeKind, FileChange, LineMap};

/// From this width on, the files are beside the hunks.
const MIN_WIDTH_FOR_COLUMNS: u16 = 100;

/// A file in the viewer's list.
pub struct FileRow {
    pub file: ReviewFile,
    pub is_viewed: bool,
    /// How many annotations the file has.
    pub annotations: usize,
}

impl From<FileChange> for FileRow {
    fn from(change: FileChange) -> Self {
        Self { file: change.into(), is_viewed: false, annotations: 0 }
    }
}

/// Whether the viewer has the hunks of the selected file.
#[derive(Clone, Copy, PartialEq)]
enum HunksState {
    /// The caller has yet to supply them. The cursor will then start at this place.
    Missing(StartAt),
    Shown,
}

impl Default for HunksState {
    fn default() -> Self {
        Self::Missing(StartAt::FirstHunk)
    }
}

/// The state of the diff viewer. The caller supplies the hunks of each file that gets selected.
#[derive(Default)]
pub struct Diff {
    files: Vec<FileRow>,
    selected: usize,
    /// The index of the first visible file.
    offset: usize,
    list: Rect,
    pub hunks: HunkView,
    hunks_state: HunksState,
}

impl Diff {
    pub fn new(files: Vec<FileChange>) -> Self {
        Self { files: files.into_iter().map(FileRow::from).collect(), ..Self::default() }
    }

    /// Replaces the list of files. The selected file stays selected if it is still listed.
    pub fn set_files(&mut self, files: Vec<FileRow>) {
        let path = self.selected_file().map(|file| &file.path);
        let same = files.iter().position(|row| Some(&row.file.path) == path);
        self.selected = same.unwrap_or(self.selected.min(files.len().saturating_sub(1)));
        self.files = files;
        if same.is_none() {
            self.clear_hunks(StartAt::FirstHunk);
        }
    }

    pub fn selected_file(&self) -> Option<&ReviewFile> {
        self.files.get(self.selected).map(|row| &row.file)
    }

    /// Whether the hunks of the selected file have been supplied.
    pub fn is_loaded(&self) -> bool {
        self.hunks_state == HunksState::Shown
    }

    /// Supplies the selected file's hunks. If they replace an earlier version, the cursor keeps its
    /// place, and `moved` tells how the lines have moved.
    pub fn set_hunks(&mut self, hunks: &str, annotations: &[Annotation], moved: &LineMap) {
        let Some(row) = self.files.get(self.selected) else { return };
        let path = &row.file.path.shown;
        match std::mem::replace(&mut self.hunks_state, HunksState::Shown) {
            HunksState::Missing(start) => self.hunks.open(path, hunks, annotations, start),
            HunksState::Shown => self.hunks.update(path, hunks, annotations, moved),
        }
    }

    pub fn has_annotations(&self) -> bool {
        self.files.iter().any(|row| row.annotations > 0)
    }

    pub fn document(&mut self) -> &mut Document {
        self.hunks.document()
    }

    pub fn move_file(&mut self, by: isize) {
        self.select(self.selected.saturating_add_signed(by), StartAt::FirstHunk);
    }

    /// Moves to the next hunk, or to the previous one if `direction` is negative. At either end of
    /// the file, it continues in the neighbouring file.
    pub fn move_hunk(&mut self, direction: isize) {
        if !self.hunks.move_hunk(direction) {
            let start = if direction < 0 { StartAt::LastHunk } else { StartAt::FirstHunk };
            self.select(self.selected.saturating_add_signed(direction.signum()), start);
        }
    }

    /// Moves to the next annotation of any file. After the last, it starts again from the first.
    pub fn next_annotation(&mut self) {
        if !self.hunks.next_annotation() {
            match self.next_file_where(|row| row.annotations > 0) {
                Some(file) => self.select(file, StartAt::FirstAnnotation),
                None => self.hunks.first_annotation(),
            }
        }
    }

    pub fn next_unviewed_file(&mut self) {
        if let Some(file) = self.next_file_where(|row| !row.is_viewed) {
            self.select(file, StartAt::FirstHunk);
        }
    }

    /// The first other file that is `wanted`, looking after the selected file and then before it.
    fn next_file_where(&self, wanted: impl Fn(&FileRow) -> bool) -> Option<usize> {
        let mut others = (self.selected + 1..self.files.len()).chain(0..self.selected);
        others.find(|file| wanted(&self.files[*file]))
    }

    pub fn click(&mut self, at: Position) {
        let file = self.list.contains(at).then(|| self.offset + usize::from(at.y - self.list.y));
        match file.filter(|file| *file < self.files.len()) {
            Some(file) => self.select(file, StartAt::FirstHunk),
            None => self.hunks.click(at),
        }
    }

    /// Selects a file, or the last one if the index is too large.
    fn select(&mut self, file: usize, start: StartAt) {
        let file = file.min(self.files.len().saturating_sub(1));
        if file != self.selected {
            self.selected = file;
            self.clear_hunks(start);
        }
    }

    fn clear_hunks(&mut self, start: StartAt) {
        self.hunks_state = HunksState::Missing(start);
        self.hunks.open("", "", &[], start);
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let area = area.intersection(buf.area);
        let Some(file) = self.selected_file().cloned() else {
            return empty(
                buf,
                area,
                "No changes",
                "Files that agents change show up here.",
                appearance,
            );
        };
        let is_wide = area.width >= MIN_WIDTH_FOR_COLUMNS;
        let parts = |list| [Constraint::Length(list), Constraint::Length(1), Constraint::Fill(1)];
        let (layout, stroke) = if is_wide {
            (
                Layout::horizontal(parts((area.width / 4).clamp(30, 44))),
                appearance.glyphs.vertical(),
            )
        } else {
            let rows = self.files.len().min((area.height / 4).into()).max(1);
            (Layout::vertical(parts(rows as u16)), appearance.glyphs.horizontal())
        };
        let [mut list, rule, mut body] = layout.areas(area);
        for position in rule.positions() {
            buf[position].set_symbol(stroke).set_style(appearance[Tone::Border]);
        }
        if is_wide {
            put(
                buf,
                take_heading(&mut list),
                0,
                &self.summary(list.width.into(), appearance),
                appearance,
            );
            put(buf, take_heading(&mut body), 0, &title(&file, appearance), appearance);
        }
        self.draw_files(buf, list, appearance);

        let is_binary = file.change.as_ref().is_some_and(|change| change.binary);
        if !self.is_loaded() && !is_binary {
            empty(buf, body, "", "Loading", appearance);
        } else if self.hunks.is_empty() {
            let (message, detail) = why_no_lines(&file);
            empty(buf, body, message, &detail, appearance);
        } else {
            self.hunks.draw(buf, body, appearance);
        }
    }

    fn summary(&self, max_width: usize, appearance: &Appearance) -> Line<'static> {
        let changes = || self.files.iter().filter_map(|row| row.file.change.as_ref());
        let sum = |lines: fn(&FileChange) -> u64| changes().map(lines).sum();
        let files = appearance.span(Tone::Strong, format!(" {}", count(changes().count(), "file")));
        let counts = counts(sum(|file| file.added), sum(|file| file.removed), appearance);
        spread(&files.into(), &counts, max_width.saturating_sub(1), appearance)
    }

    fn draw_files(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        let max_width = usize::from(area.width).saturating_sub(1);
        let height = usize::from(area.height);
        self.list = area;
        self.offset =
            self.offset.max((self.selected + 1).saturating_sub(height)).min(self.selected);
        self.offset = self.offset.min(self.files.len().saturating_sub(height));
        for (row, file) in self.files.iter().skip(self.offset).take(height).enumerate() {
            put(buf, area, row, &file_row(file, max_width, appearance), appearance);
        }
        appearance.select(buf, row_of(area, self.selected.saturating_sub(self.offset)), true);
        scrollbar(buf, area, self.offset..self.offset + height, self.files.len(), appearance);
    }
}

/// Formats the numbers of added and removed lines, such as `+84 -0`.
pub(super) fn counts(added: u64, removed: u64, appearance: &Appearance) -> Line<'static> {
    let tone = |lines, tone| if lines > 0 { tone } else { Tone::Muted };
    let added = appearance.span(tone(added, Tone::Added), format!("+{added}"));
    vec![added, appearance.span(tone(removed, Tone::Removed), format!(" -{removed}"))].into()
}

/// Splits off a row for a heading and an empty one under it.
fn take_heading(area: &mut Rect) -> Rect {
    let [heading, rest] =
        Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(*area);
    *area = rest;
    heading
}

/// Explains why a file has no lines to show, in a message and a detail.
fn why_no_lines(file: &ReviewFile) -> (&'static str, String) {
    let Some(change) = &file.change else { return ("This file is unchanged", String::new()) };
    match change.kind {
        _ if change.binary => ("A binary file", "Its contents can't be shown.".to_owned()),
        ChangeKind::Renamed => {
            let old_path = reveal(change.old_path.as_deref().unwrap_or_default());
            ("Renamed, with the same contents", format!("from {old_path}"))
        }
        ChangeKind::Modified => ("Only its mode changed", String::new()),
        ChangeKind::Added | ChangeKind::Deleted => ("An empty file", String::new()),
    }
}

fn shown_path(file: &ReviewFile) -> Cow<'_, str> {
    if file.path.is_whole_project() && file.change.is_none() {
        "The whole change".into()
    } else {
        reveal(&file.path.shown)
    }
}

fn title(file: &ReviewFile, appearance: &Appearance) -> Line<'static> {
    let mut title = Line::from(appearance.span(Tone::Strong, format!(" {}", shown_path(file))));
    let old_path = file.change.as_ref().and_then(|change| change.old_path.as_ref());
    title
        .extend(old_path.map(|old| appearance.span(Tone::Muted, format!("  was {}", reveal(old)))));
    title
}

/// The right end of a file's row: the number of its annotations, whether it is viewed or has
/// changed since the last look, and the size of its change.
fn file_status(row: &FileRow, appearance: &Appearance) -> Line<'static> {
    let glyphs = appearance.glyphs;
    let mut status = Line::default();
    if row.annotations > 0 {
        status.push_span(
            appearance.span(Tone::Warning, format!("{}{} ", glyphs.quote, row.annotations)),
        );
    }
    if row.is_viewed {
        status.push_span(appearance.span(Tone::Success, format!("{} ", glyphs.done)));
    } else if row.file.changed_since_last_look {
        status.push_span(appearance.span(Tone::Accent, format!("{} ", glyphs.changed)));
    }
    match &row.file.change {
        Some(change) if change.binary => status.push_span(appearance.span(Tone::Muted, "binary")),
        Some(change) => status.extend(counts(change.added, change.removed, appearance)),
        None => {}
    }
    status
}

/// One row of the file list. A path that doesn't fit loses its folders before its file name.
fn file_row(listed: &FileRow, max_width: usize, appearance: &Appearance) -> Line<'static> {
    let (tone, letter) = match listed.file.change.as_ref().map(|change| change.kind) {
        Some(ChangeKind::Added) => (Tone::Added, " A "),
        Some(ChangeKind::Modified) => (Tone::Accent, " M "),
        Some(ChangeKind::Deleted) => (Tone::Removed, " D "),
        Some(ChangeKind::Renamed) => (Tone::Accent, " R "),
        None => (Tone::Muted, "   "),
    };
    let status = file_status(listed, appearance);
    let path = shown_path(&listed.file);
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let spare = max_width.saturating_sub(letter.len() + width(name) + line_width(&status) + 1);
    let mut row = Line::from(appearance.span(tone, letter));
    if width(folder) <= spare {
        row.push_span(appearance.span(Tone::Muted, folder));
    } else if spare > 1 {
        row.extend(fit(&appearance.span(Tone::Muted, folder).into(), spare - 1, appearance));
        row.push_span(appearance.span(Tone::Muted, "/"));
    }
    row.push_span(appearance.span(if listed.is_viewed { Tone::Muted } else { Tone::Text }, name));
    spread(&row, &status, max_width, appearance)
}
