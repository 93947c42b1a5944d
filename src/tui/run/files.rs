//! The shared files: a tree of `.agents/` and `.harness/`, what changed in it, and a preview.

use std::collections::HashMap;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout as Split, Position, Rect};
use ratatui::text::Line;

use crate::project::Project;
use crate::store::{RunId, agent_folder};
use crate::text::decode;
use crate::tui::action::Action;
use crate::tui::list::List;
use crate::tui::view::{Appearance, Document, Panel, Tone, empty, put, spread};
use crate::watch::is_internal_file;

const MAX_ENTRIES: usize = 2_000;
const PREVIEW_BYTES: u64 = 256 << 10;
/// A file change and the report of its author arrive separately. They are matched if the report is
/// at most this much older.
const AUTHOR_TOLERANCE: Duration = Duration::from_secs(2);
/// Changes within this time of the newest one are highlighted as recent.
const RECENT: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
struct FileEntry {
    path: PathBuf,
    depth: usize,
    /// The file's modification time and size, or `None` for a folder.
    version: Option<(SystemTime, u64)>,
}

/// The pane that lists the shared files and previews the selected one.
pub struct Files {
    project: Project,
    blackboard: PathBuf,
    /// Where the blackboard appears in the tree.
    blackboard_link: PathBuf,
    entries: Vec<FileEntry>,
    /// When each file was seen to change.
    changed: HashMap<PathBuf, SystemTime>,
    /// Who last wrote each file, and when that became known.
    authors: HashMap<PathBuf, (String, SystemTime)>,
    /// Whether the selection jumps to changed files. Moving it by hand turns this off.
    following: bool,
    list: List,
    pub preview: Document,
    previewed: Option<(PathBuf, Option<(SystemTime, u64)>)>,
}

impl Files {
    pub fn new(project: &Project, run: &RunId) -> Self {
        let (project, blackboard) = (project.clone(), project.layout.blackboard(run));
        let blackboard_link = project.layout.blackboard_link(run);

        let mut files = Self {
            project,
            blackboard,
            blackboard_link,
            entries: Vec::new(),
            changed: HashMap::new(),
            authors: HashMap::new(),
            following: true,
            list: List::default(),
            preview: Document::default(),
            previewed: None,
        };
        files.rescan();
        files.changed.clear();
        files
    }

    pub fn selected(&self) -> Option<&Path> {
        let entry = self.entries.get(self.list.cursor)?;
        entry.version.map(|_| &*entry.path)
    }

    pub fn rescan(&mut self) {
        let mut entries = Vec::new();
        for root in [self.project.layout.agents(), self.project.layout.harness()] {
            self.scan(root, 0, &mut entries);
        }
        let known: HashMap<_, _> = self.entries.iter().map(|e| (&e.path, e.version)).collect();
        let mut selected = self.entries.get(self.list.cursor).map(|entry| &entry.path);
        for entry in entries.iter().filter(|entry| entry.version.is_some()) {
            if known.get(&entry.path) != Some(&entry.version) {
                self.changed.insert(entry.path.clone(), SystemTime::now());
                let is_prose = entry.path.extension().is_some_and(|kind| kind != "json");
                // These files are copies of step results, which the agent panes show already.
                let is_copy = entry.path.starts_with(self.blackboard.join("results"));
                if self.following && is_prose && !is_copy {
                    selected = Some(&entry.path);
                }
            }
        }
        let found = entries
            .iter()
            .position(|entry| Some(&entry.path) == selected && entry.version.is_some());
        let first_file =
            || entries.iter().position(|entry| entry.version.is_some()).filter(|_| self.following);
        self.list.cursor = found.or_else(first_file).unwrap_or(self.list.cursor);
        self.entries = entries;
    }

    /// Adds a path and its contents to `entries`. Symbolic links other than the blackboard's are
    /// skipped, because they could point to any of the user's files.
    fn scan(&self, path: PathBuf, depth: usize, entries: &mut Vec<FileEntry>) {
        let path = if path == self.blackboard_link { self.blackboard.clone() } else { path };
        let of_another_run = path.parent() == self.blackboard_link.parent();
        let is_hidden = is_internal_file(&path)
            || path.ends_with(".gitignore")
            || path.ends_with(".agents/skills");
        let Ok(metadata) = path.symlink_metadata() else { return };
        if of_another_run || is_hidden || entries.len() >= MAX_ENTRIES {
            return;
        }
        if metadata.is_file() {
            let version =
                Some((metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH), metadata.len()));
            entries.push(FileEntry { path, depth, version });
        } else if metadata.is_dir() {
            let inside = path.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
            let mut inside: Vec<_> = inside.map(|entry| entry.path()).collect();
            inside.sort();
            entries.push(FileEntry { path, depth, version: None });
            let alone = entries.len();
            inside.into_iter().for_each(|path| self.scan(path, depth + 1, entries));
            // A folder with nothing to show is left out.
            if entries.len() == alone {
                entries.pop();
            }
        }
    }

    pub fn record_author(&mut self, path: &Path, author: &str) {
        if path.is_absolute() {
            self.authors.insert(path.to_owned(), (author.to_owned(), SystemTime::now()));
        }
    }

    pub fn record_notes_author(&mut self, agent: &str) {
        let agents = self.project.layout.agents();
        self.record_author(&agents.join(agent_folder(agent)).join("notes.md"), agent);
        self.record_author(&agents.join("architect/decisions.md"), agent);
    }

    pub fn record_blackboard_author(&mut self, files: &[String], agent: &str) {
        files.iter().for_each(|file| self.record_author(&self.blackboard.join(file), agent));
    }

    fn author(&self, path: &Path, changed: SystemTime) -> &str {
        let is_written_by_hub = [
            "state.json",
            "status.json",
            "current-plan.json",
            "circuit-state.json",
            "escalation-log.md",
        ]
        .into_iter()
        .any(|name| path.ends_with(name));
        match self.authors.get(path) {
            _ if is_written_by_hub || path.starts_with(self.blackboard.join("results")) => "hub",
            Some((author, known)) if *known + AUTHOR_TOLERANCE >= changed => author,
            _ => "outside",
        }
    }

    pub fn on_action(&mut self, action: Action) {
        self.move_selection(List::rows_for_action(action, 1).unwrap_or(0));
    }

    /// Selects the next file in `direction`, skipping folders.
    fn move_selection(&mut self, direction: isize) {
        let indices =
            std::iter::successors(Some(self.list.cursor), |i| i.checked_add_signed(direction));
        let mut ahead =
            indices.skip(1).take(self.entries.len()).map_while(|i| Some((i, self.entries.get(i)?)));
        self.list.cursor =
            ahead.find(|(_, entry)| entry.version.is_some()).map_or(self.list.cursor, |(i, _)| i);
        self.following = false;
    }

    pub fn click(&mut self, at: Position) {
        self.following &= !self.list.click(at, self.entries.len());
    }

    pub fn wheel(&mut self, at: Position, rows: isize) {
        if self.list.contains(at) {
            self.move_selection(rows.signum())
        } else {
            self.preview.scroll(rows)
        }
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, focused: bool, appearance: &Appearance) {
        self.following &= !focused;
        let inner = Panel::new("Files")
            .right(self.caption(appearance))
            .focused(focused)
            .draw(buf, area, appearance);
        if self.entries.is_empty() {
            return empty(
                buf,
                inner,
                "No shared files yet.",
                "Notes and plans in .agents/ and .harness/ show up here.",
                appearance,
            );
        }
        let beside = inner.width >= 90 || inner.height < 12;
        let rows = (self.entries.len() as u16).min(inner.height * 2 / 5);
        let parts = |list: u16| [list.into(), 1.into(), Constraint::Fill(1)];
        let (split, stroke) = if beside {
            (Split::horizontal(parts((inner.width / 2).min(38))), appearance.glyphs.vertical())
        } else {
            (Split::vertical(parts(rows)), appearance.glyphs.horizontal())
        };
        let [tree, rule, preview] = split.areas(inner);
        let line = Line::from(appearance.span(Tone::Border, stroke.repeat(rule.width.into())));
        (0..rule.height).for_each(|row| put(buf, rule, row.into(), &line, appearance));

        let mut list = std::mem::take(&mut self.list);
        let newest = self.changed.values().max().copied();
        list.draw(buf, tree, (self.entries.len(), focused), appearance, |index, max_width| {
            self.row(&self.entries[index], newest, max_width, appearance)
        });
        self.list = list;
        self.refresh_preview();
        self.preview.draw(buf, preview, appearance);
    }

    fn row(
        &self,
        entry: &FileEntry,
        newest: Option<SystemTime>,
        max_width: usize,
        appearance: &Appearance,
    ) -> Line<'static> {
        let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
        let (tone, slash) =
            if entry.version.is_some() { (Tone::Text, "") } else { (Tone::Accent, "/") };
        let left = appearance.span(tone, format!("{}{name}{slash}", "  ".repeat(entry.depth)));
        let mark = self.changed.get(&entry.path).map(|changed| {
            let author = self.author(&entry.path, *changed);
            if newest.is_some_and(|newest| *changed + RECENT >= newest) {
                appearance.span(Tone::Success, format!("{} {author}", appearance.glyphs.changed))
            } else {
                appearance.span(Tone::Muted, author)
            }
        });
        spread(&left.into(), &mark.into_iter().collect(), max_width, appearance)
    }

    /// The name of the previewed file, and the time at which it was written.
    fn caption(&self, appearance: &Appearance) -> String {
        let Some(FileEntry { path, version: Some((written, _)), .. }) =
            self.entries.get(self.list.cursor)
        else {
            return String::new();
        };
        let name: PathBuf = path.iter().skip(path.iter().count().saturating_sub(2)).collect();
        let time =
            Timestamp::try_from(*written).unwrap_or_default().to_zoned_datetime(TimeZone::system());
        format!("{} {} {}", name.display(), appearance.glyphs.dot, time.strftime("%H:%M"))
    }

    fn refresh_preview(&mut self) {
        let Some(FileEntry { path, version, .. }) = self.entries.get(self.list.cursor) else {
            return;
        };
        let wanted = (path.clone(), *version);
        if self.previewed.as_ref() == Some(&wanted) {
            return;
        }
        let document = match version.map(|_| read(path, &self.project)) {
            None => Document::default(),
            Some(Ok(document)) => document,
            Some(Err(cause)) => Document::plain(&format!("Can't read this file: {cause}")),
        };
        match self.previewed.replace(wanted) {
            Some((before, _)) if before == *path => self.preview.replace(document),
            _ => self.preview = document,
        }
    }
}

fn read(path: &Path, project: &Project) -> io::Result<Document> {
    let mut bytes = Vec::new();
    let size = std::fs::File::open(path)?.take(PREVIEW_BYTES).read_to_end(&mut bytes)?;
    let text = project.redact(decode(&bytes).into_owned());
    let name = path.to_string_lossy();
    let document = match path.extension().is_some_and(|kind| kind == "md") {
        _ if text.contains('\0') => return Ok(Document::plain("A binary file.")),
        true => Document::markdown(&text),
        false => Document::source(&name, &text),
    };
    Ok(match size as u64 {
        PREVIEW_BYTES => document.then(Document::plain("Only the first 256 KiB are shown.")),
        _ => document,
    })
}
