//! The files pane. It lists the files that the run has changed, then the run's blackboard, then
//! `.agents/` and `.harness/`, and previews the selected file.

mod entries;
mod preview;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout as Split, Position, Rect};
use ratatui::text::Line;

use self::entries::{Entry, RESULTS_FOLDER, SharedFile};
use self::preview::Preview;
use crate::engine::Run;
use crate::project::Project;
use crate::store::{RunId, agent_folder};
use crate::tui::action::Action;
use crate::tui::list::List;
use crate::tui::view::{Appearance, Panel, Tone, empty, put, spread};

/// A file change and the report of its author arrive separately. They are matched if the report is
/// at most this much older.
const AUTHOR_TOLERANCE: Duration = Duration::from_secs(2);
/// Changes within this time of the newest one are highlighted as recent.
const RECENT: Duration = Duration::from_secs(10);
/// The preview is under the list only in a pane that is narrower than this, and tall enough.
const MIN_WIDTH_FOR_COLUMNS: u16 = 90;
const MIN_HEIGHT_FOR_ROWS: u16 = 12;
const MAX_LIST_WIDTH: u16 = 44;

/// The pane that lists files and previews the selected one.
pub struct Files {
    project: Project,
    blackboard: PathBuf,
    /// The section of changed files, followed by the sections of shared files.
    entries: Vec<Entry>,
    /// How many entries the section of changed files has.
    changed_entries: usize,
    /// The event number at which the changed files were listed.
    listed_at: Option<u64>,
    /// When each shared file was seen to change.
    changed: HashMap<PathBuf, SystemTime>,
    /// Who last wrote each shared file, and when that became known.
    authors: HashMap<PathBuf, (String, SystemTime)>,
    /// Whether the selection jumps to files as they change. Moving it by hand turns this off.
    following: bool,
    list: List,
    pub preview: Preview,
}

impl Files {
    pub fn new(project: &Project, run: &RunId) -> Self {
        let blackboard = project.layout.blackboard(run);
        let mut files = Self {
            entries: entries::shared_files(&project.layout, &blackboard),
            project: project.clone(),
            blackboard,
            changed_entries: 0,
            listed_at: None,
            changed: HashMap::new(),
            authors: HashMap::new(),
            following: true,
            list: List::default(),
            preview: Preview::default(),
        };
        files.select(None);
        files
    }

    /// The path of the selected file, if it is a shared one. A file that the run has changed has no
    /// path on disk, because it lives in the run's worktrees.
    pub fn selected_shared_file(&self) -> Option<&Path> {
        Some(&self.selected()?.as_shared()?.path)
    }

    fn selected(&self) -> Option<&Entry> {
        self.entries.get(self.list.cursor).filter(|entry| entry.is_file())
    }

    /// Lists the files that the run has changed, unless the list is up to date.
    pub fn update_changed_files(&mut self, run: &Run) {
        if self.listed_at.replace(run.seq) == Some(run.seq) {
            return;
        }
        let section = entries::changed_files(run);
        let known = &self.entries[..self.changed_entries];
        if section == known {
            return;
        }
        let news = section.iter().find(|entry| entry.is_file() && !known.contains(entry));
        let wanted = news.filter(|_| self.following).or(self.selected()).cloned();
        let replaced = std::mem::replace(&mut self.changed_entries, section.len());
        self.entries.splice(..replaced, section);
        self.select(wanted);
    }

    /// Reads the shared files from the disk again.
    pub fn rescan(&mut self) {
        let mut wanted = self.selected().cloned();
        let previous = self.entries.split_off(self.changed_entries);
        let known: HashMap<_, _> =
            previous.iter().filter_map(Entry::as_shared).map(|file| (&file.path, file)).collect();
        self.entries.extend(entries::shared_files(&self.project.layout, &self.blackboard));
        let has_own_files = self.entries.iter().any(|entry| self.is_own_work(entry));
        for entry in &self.entries {
            let Some(file) = entry.as_shared() else { continue };
            if known.get(&file.path) == Some(&file) {
                continue;
            }
            self.changed.insert(file.path.clone(), SystemTime::now());
            // Notes, which any run may write, never take the selection from this run's own work.
            if self.following && (self.is_own_work(entry) || !has_own_files && self.is_prose(file))
            {
                wanted = Some(entry.clone());
            }
        }
        self.select(wanted);
    }

    /// Selects `wanted` if it is still listed. Otherwise the selection goes to the first file of the
    /// run's own work, or to the top.
    fn select(&mut self, wanted: Option<Entry>) {
        let found = wanted
            .and_then(|wanted| self.entries.iter().position(|entry| entry.is_same_file(&wanted)));
        let own = || self.entries.iter().position(|entry| self.is_own_work(entry));
        self.list.cursor = found.or_else(own).unwrap_or(0);
    }

    /// Whether the entry is a file that this run has changed, or a document on its blackboard.
    fn is_own_work(&self, entry: &Entry) -> bool {
        match entry {
            Entry::Heading { .. } => false,
            Entry::Changed(_) => true,
            Entry::Shared(file) => file.path.starts_with(&self.blackboard) && self.is_prose(file),
        }
    }

    /// Whether a file is worth reading. JSON state is not, and neither is a copy of a step's result,
    /// which the agent panes show already.
    fn is_prose(&self, file: &SharedFile) -> bool {
        file.path.extension().is_some_and(|extension| extension != "json")
            && !file.path.starts_with(self.blackboard.join(RESULTS_FOLDER))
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
            _ if is_written_by_hub || path.starts_with(self.blackboard.join(RESULTS_FOLDER)) => {
                "hub"
            }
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
            ahead.find(|(_, entry)| entry.is_file()).map_or(self.list.cursor, |(i, _)| i);
        self.following = false;
    }

    pub fn click(&mut self, at: Position) {
        self.following &= !self.list.click(at, self.entries.len());
    }

    pub fn wheel(&mut self, at: Position, rows: isize) {
        if self.list.contains(at) {
            self.move_selection(rows.signum())
        } else {
            self.preview.document.scroll(rows)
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
                "No files yet.",
                "Changed files, the blackboard and the agents' notes show up here.",
                appearance,
            );
        }
        let beside = inner.width >= MIN_WIDTH_FOR_COLUMNS || inner.height < MIN_HEIGHT_FOR_ROWS;
        let rows = (self.entries.len() as u16).min(inner.height * 2 / 5);
        let parts = |list: u16| [list.into(), 1.into(), Constraint::Fill(1)];
        let (split, stroke) = if beside {
            (
                Split::horizontal(parts((inner.width / 2).min(MAX_LIST_WIDTH))),
                appearance.glyphs.vertical(),
            )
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
        let entry = &self.entries[self.list.cursor];
        self.preview.show(entry, &self.project);
        if entry.is_file() {
            self.preview.document.draw(buf, preview, appearance);
        } else {
            let message = if self.changed_entries == 0 { "No changed files yet." } else { "" };
            empty(buf, preview, message, "", appearance);
        }
    }

    fn row(
        &self,
        entry: &Entry,
        newest: Option<SystemTime>,
        max_width: usize,
        appearance: &Appearance,
    ) -> Line<'static> {
        let indented = |tone, depth: usize, name: &str| {
            appearance.span(tone, format!("{}{name}", "  ".repeat(depth)))
        };
        let (name, author) = match entry {
            Entry::Heading { name, depth } => (indented(Tone::Accent, *depth, name), None),
            Entry::Changed(file) => (
                indented(Tone::Text, 1, &file.path),
                Some(appearance.span(Tone::Muted, &file.agent)),
            ),
            Entry::Shared(file) => {
                let name = file.path.file_name().unwrap_or_default().to_string_lossy();
                let author = self.changed.get(&file.path).map(|changed| {
                    let author = self.author(&file.path, *changed);
                    if newest.is_some_and(|newest| *changed + RECENT >= newest) {
                        appearance
                            .span(Tone::Success, format!("{} {author}", appearance.glyphs.changed))
                    } else {
                        appearance.span(Tone::Muted, author)
                    }
                });
                (indented(Tone::Text, file.depth, &name), author)
            }
        };
        spread(&name.into(), &author.into_iter().collect(), max_width, appearance)
    }

    /// The name of the previewed file, with the step that changed it or the time at which it was
    /// written.
    fn caption(&self, appearance: &Appearance) -> String {
        let dot = appearance.glyphs.dot;
        match self.selected() {
            None | Some(Entry::Heading { .. }) => String::new(),
            Some(Entry::Changed(file)) => format!("{} {dot} step {}", file.path, file.step),
            Some(Entry::Shared(SharedFile { path, modified, .. })) => {
                let name: PathBuf = match path.strip_prefix(&self.blackboard) {
                    Ok(inside) => inside.to_owned(),
                    // The file's name and that of its folder.
                    Err(_) => path.iter().skip(path.iter().count().saturating_sub(2)).collect(),
                };
                let time = Timestamp::try_from(*modified)
                    .unwrap_or_default()
                    .to_zoned_datetime(TimeZone::system());
                format!("{} {dot} {}", name.display(), time.strftime("%H:%M"))
            }
        }
    }
}
