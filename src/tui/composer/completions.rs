//! Completes the word at the cursor: a path after `@`, or a command after `/`.

use std::path::Path;
use std::rc::Rc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};

use crate::config::SlashCommand;
use crate::tui::field::Field;
use crate::tui::fuzzy::rank;
use crate::tui::list::List;
use crate::tui::slash;
use crate::tui::view::{Appearance, Panel, Tone};

const MAX_FILES: usize = 50_000;
const MAX_MATCHES: usize = 50;
const MATCHES_SHOWN: usize = 8;
const POPUP_WIDTH: u16 = 64;
const BORDER_ROWS: u16 = 2;

/// The words that can be completed, and those that match the word at the cursor.
#[derive(Default)]
pub struct Completions {
    /// The project's files, for `@`.
    pub files: Rc<Vec<String>>,
    pub commands: Vec<SlashCommand>,
    matches: Vec<Match>,
    list: List,
}

enum Match {
    File(String),
    Command { name: String, description: String },
}

impl Completions {
    pub fn is_open(&self) -> bool {
        !self.matches.is_empty()
    }

    pub fn dismiss(&mut self) {
        self.matches.clear();
    }

    /// Moves the selection if the list is open and the key is an arrow. Returns whether it did.
    pub(super) fn on_key(&mut self, key: KeyEvent) -> bool {
        let rows = match key.code {
            KeyCode::Up if self.is_open() => -1,
            KeyCode::Down if self.is_open() => 1,
            _ => return false,
        };
        self.list.move_by(rows, self.matches.len());
        true
    }

    pub(super) fn update(&mut self, field: &Field) {
        let word = field.word();
        // A path from the root or from the home folder is not one of the project's files.
        let path = word.strip_prefix('@').filter(|path| !path.starts_with(['/', '~']));
        let ranked = path.map(|path| rank(path, self.files.iter())).unwrap_or_default();
        let files = ranked.into_iter().map(|index| Match::File(self.files[index].clone()));
        let commands = slash::matching(field, &self.commands).into_iter().map(|command| {
            Match::Command { name: command.name.clone(), description: command.description.clone() }
        });
        self.matches = files.chain(commands).take(MAX_MATCHES).collect();
        self.list.cursor = 0;
    }

    /// Closes the list, and returns the word that the selected match stands for.
    pub(super) fn take_selected(&mut self) -> Option<String> {
        Some(match std::mem::take(&mut self.matches).get(self.list.cursor)? {
            Match::File(path) if path.contains(' ') => format!("@\"{path}\""),
            Match::File(path) => format!("@{path}"),
            Match::Command { name, .. } => format!("/{name}"),
        })
    }

    /// The size of the list with its border.
    pub fn size(&self) -> Size {
        Size::new(POPUP_WIDTH, self.matches.len().min(MATCHES_SHOWN) as u16 + BORDER_ROWS)
    }

    /// Draws the list over whatever is in `area`, if it is open.
    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, focused: bool, appearance: &Appearance) {
        let title = match self.matches.first() {
            Some(Match::File(_)) if focused => "Files",
            Some(Match::Command { .. }) if focused => "Commands",
            Some(Match::File(_) | Match::Command { .. }) | None => return,
        };
        appearance.clear(buf, area);
        let inner = Panel::new(title).focused(focused).draw(buf, area, appearance);
        let row = |index: usize, _| match &self.matches[index] {
            Match::File(path) => appearance.span(Tone::Text, path).into(),
            Match::Command { name, description } => vec![
                appearance.span(Tone::Text, format!("/{name}")),
                appearance.span(Tone::Muted, format!("  {description}")),
            ]
            .into(),
        };
        self.list.draw(buf, inner, (self.matches.len(), focused), appearance, row);
    }
}

/// The files that git wouldn't ignore, the shallowest first.
pub fn project_files(project: &Path) -> Vec<String> {
    let walk = ignore::WalkBuilder::new(project).require_git(false).build().flatten();
    let files = walk.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    let relative = |entry: ignore::DirEntry| {
        Some(entry.path().strip_prefix(project).ok()?.to_str()?.to_owned())
    };
    let mut files: Vec<_> = files.filter_map(relative).take(MAX_FILES).collect();
    files.sort_by_cached_key(|path| (path.matches('/').count(), path.clone()));
    files
}
