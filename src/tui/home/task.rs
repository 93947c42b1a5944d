//! The task box: a field with a history, in which `@` completes a path and `/` a command.

use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent};

use crate::config::SlashCommand;
use crate::tui::field::Field;
use crate::tui::fuzzy::rank;
use crate::tui::list::List;
use crate::tui::slash;

const MAX_FILES: usize = 50_000;
const MAX_COMPLETIONS: usize = 50;

/// The text box for a new task, with history and completion.
pub struct TaskBox {
    pub field: Field,
    /// The project's files, for `@`.
    pub files: Vec<String>,
    pub commands: Vec<SlashCommand>,
    /// The completions for the word at the cursor, each with a description that may be empty.
    pub(super) completions: Vec<(String, String)>,
    pub(super) list: List,
    /// Earlier tasks, oldest first.
    history: Vec<String>,
    /// The index of the history entry being shown, and the draft that it replaced.
    recalled: Option<(usize, String)>,
}

impl TaskBox {
    pub fn new(history: Vec<String>) -> Self {
        let field = Field::multiline("What should the team do?");

        Self {
            field,
            files: Vec::new(),
            commands: Vec::new(),
            completions: Vec::new(),
            list: List::default(),
            history,
            recalled: None,
        }
    }

    pub fn is_completing(&self) -> bool {
        !self.completions.is_empty()
    }

    pub fn on_key(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Up if self.is_completing() => self.list.move_by(-1, self.completions.len()),
            KeyCode::Down if self.is_completing() => self.list.move_by(1, self.completions.len()),
            _ if self.field.on_key(key) => self.update_completions(),
            KeyCode::Up => self.recall(-1),
            KeyCode::Down => self.recall(1),
            _ => {}
        }
    }

    pub fn update_completions(&mut self) {
        let word = self.field.word();
        let ranked = word.strip_prefix('@').map(|path| rank(path, &self.files)).unwrap_or_default();
        let files = ranked.into_iter().map(|index| (self.files[index].clone(), String::new()));
        let commands = slash::matching(&self.field, &self.commands).into_iter();
        let commands =
            commands.map(|command| (format!("/{}", command.name), command.description.clone()));
        self.completions = files.chain(commands).take(MAX_COMPLETIONS).collect();
        self.list.cursor = 0;
    }

    /// Inserts the selected completion, and returns whether there was one.
    pub fn complete(&mut self) -> bool {
        let completions = std::mem::take(&mut self.completions);
        let Some((completion, _)) = completions.get(self.list.cursor) else { return false };
        match self.field.word().chars().next() {
            Some('@') => self.field.replace_word(&format!("@{completion} ")),
            Some('/') => self.field.replace_word(&format!("{completion} ")),
            _ => return false,
        }
        true
    }

    pub fn dismiss(&mut self) {
        self.completions.clear();
    }

    pub fn remember(&mut self, task: &str) {
        self.history.retain(|earlier| earlier != task);
        self.history.push(task.to_owned());
        self.recalled = None;
    }

    fn recall(&mut self, by: isize) {
        let end = self.history.len();
        let text = self.field.text();
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (end, text.clone()));
        // Edits to a recalled task last for the session, as in a shell.
        if let Some(task) = self.history.get_mut(at) {
            *task = text;
        }
        let to = at.saturating_add_signed(by).min(end);
        if to != at {
            self.field.set(self.history.get(to).unwrap_or(&draft));
        }
        self.recalled = (to < end).then_some((to, draft));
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
