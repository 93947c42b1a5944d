//! A diff viewer: the list of changed files, with the selected file's hunks beside or below it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::Line;

use super::line::{line_width, row_of};
use super::{Appearance, Document, Tone, empty, fit, put, reveal, scrollbar, spread, width};
use crate::text::count;
use crate::workspace::{ChangeKind, FileChange};

/// From this width on, the files are beside the hunks.
const MIN_WIDTH_FOR_COLUMNS: u16 = 100;

/// The state of the diff viewer. The caller loads each file's hunks when [`Diff::wants`] names it.
pub struct Diff {
    files: Vec<FileChange>,
    selected: usize,
    /// The index of the first visible file.
    offset: usize,
    list: Rect,
    hunks: Document,
    is_loaded: bool,
    /// The file was entered from the one after it, so it opens at its last hunk.
    from_below: bool,
}

impl Diff {
    pub fn new(files: Vec<FileChange>) -> Self {
        let list = Rect::ZERO;
        let hunks = Document::default();
        Self { files, selected: 0, offset: 0, list, hunks, is_loaded: false, from_below: false }
    }

    fn selected_file(&self) -> Option<&FileChange> {
        self.files.get(self.selected)
    }

    /// The file whose hunks the caller should load next, if any.
    pub fn wants(&self) -> Option<&FileChange> {
        self.selected_file().filter(|file| !self.is_loaded && !file.binary)
    }

    /// Supplies a file's hunks. They are ignored if the selection has moved to another file.
    pub fn set_hunks(&mut self, path: &str, hunks: &str) {
        if self.wants().is_some_and(|file| file.path == path) {
            self.hunks.replace(Document::diff(path, hunks));
            self.hunks.keeps_cursor_in_view = true;
            self.is_loaded = true;
            self.hunks.top();
            self.hunks.move_cursor(if self.from_below { isize::MAX } else { 1 });
        }
    }

    /// The selected hunk's file path, and its text from the `@@` line on.
    pub fn selected_hunk(&self) -> Option<(&str, String)> {
        Some((&self.selected_file()?.path, self.hunks.cursor_text()?))
    }

    pub fn document(&mut self) -> &mut Document {
        &mut self.hunks
    }

    pub fn move_file(&mut self, by: isize) {
        self.select(
            self.selected.saturating_add_signed(by).min(self.files.len().saturating_sub(1)),
        );
    }

    /// Moves to another hunk, and continues into the next or previous file at either end.
    pub fn move_hunk(&mut self, by: isize) {
        let file = self.selected;
        let hunk = self.hunks.cursor_text();
        self.hunks.move_cursor(by);
        if self.hunks.cursor_text() == hunk {
            self.move_file(by.signum());
            self.from_below = by < 0 && self.selected != file;
        }
    }

    pub fn click(&mut self, at: Position) {
        let file = self.list.contains(at).then(|| self.offset + usize::from(at.y - self.list.y));
        match file.filter(|file| *file < self.files.len()) {
            Some(file) => self.select(file),
            None => self.hunks.click(at),
        }
    }

    fn select(&mut self, file: usize) {
        if file != self.selected {
            self.selected = file;
            self.is_loaded = false;
            self.from_below = false;
            self.hunks.replace(Document::default());
        }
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

        match file.kind {
            _ if file.binary => {
                empty(buf, body, "A binary file", "Its contents can't be shown.", appearance)
            }
            _ if !self.is_loaded => empty(buf, body, "", "Loading", appearance),
            _ if !self.hunks.blocks.is_empty() => self.hunks.draw(buf, body, appearance),
            ChangeKind::Renamed => {
                let from = format!("from {}", reveal(file.old_path.as_deref().unwrap_or_default()));
                empty(buf, body, "Renamed, with the same contents", &from, appearance);
            }
            ChangeKind::Modified => empty(buf, body, "Only its mode changed", "", appearance),
            ChangeKind::Added | ChangeKind::Deleted => {
                empty(buf, body, "An empty file", "", appearance)
            }
        }
    }

    fn summary(&self, max_width: usize, appearance: &Appearance) -> Line<'static> {
        let sum = |lines: fn(&FileChange) -> u64| self.files.iter().map(lines).sum();
        let files = appearance.span(Tone::Strong, format!(" {}", count(self.files.len(), "file")));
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

fn title(file: &FileChange, appearance: &Appearance) -> Line<'static> {
    let mut title = Line::from(appearance.span(Tone::Strong, format!(" {}", reveal(&file.path))));
    title.extend(
        file.old_path
            .iter()
            .map(|old| appearance.span(Tone::Muted, format!("  was {}", reveal(old)))),
    );
    title
}

/// One row of the file list. A path that doesn't fit loses its folders before its file name.
fn file_row(file: &FileChange, max_width: usize, appearance: &Appearance) -> Line<'static> {
    let (tone, letter) = match file.kind {
        ChangeKind::Added => (Tone::Added, " A "),
        ChangeKind::Modified => (Tone::Accent, " M "),
        ChangeKind::Deleted => (Tone::Removed, " D "),
        ChangeKind::Renamed => (Tone::Accent, " R "),
    };
    let counts = if file.binary {
        appearance.span(Tone::Muted, "binary").into()
    } else {
        counts(file.added, file.removed, appearance)
    };
    let path = reveal(&file.path);
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let spare = max_width.saturating_sub(letter.len() + width(name) + line_width(&counts) + 1);
    let mut row = Line::from(appearance.span(tone, letter));
    if width(folder) <= spare {
        row.push_span(appearance.span(Tone::Muted, folder));
    } else if spare > 1 {
        row.extend(fit(&appearance.span(Tone::Muted, folder).into(), spare - 1, appearance));
        row.push_span(appearance.span(Tone::Muted, "/"));
    }
    row.push_span(appearance.span(Tone::Text, name));
    spread(&row, &counts, max_width, appearance)
}
