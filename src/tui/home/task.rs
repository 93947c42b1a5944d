//! The task box: a composer with a history of earlier tasks.

use crossterm::event::{KeyCode, KeyEvent};

use crate::tui::composer::Composer;

/// The text box for a new task.
pub struct TaskBox {
    pub composer: Composer,
    /// Earlier tasks, oldest first.
    history: Vec<String>,
    /// The index of the history entry being shown, and the draft that it replaced.
    recalled: Option<(usize, String)>,
}

impl TaskBox {
    pub fn new(history: Vec<String>) -> Self {
        Self { composer: Composer::new("What should the team do?"), history, recalled: None }
    }

    pub fn on_key(&mut self, key: KeyEvent) {
        match key.code {
            _ if self.composer.on_key(key) => {}
            KeyCode::Up => self.recall(-1),
            KeyCode::Down => self.recall(1),
            _ => {}
        }
    }

    pub fn remember(&mut self, task: &str) {
        self.history.retain(|earlier| earlier != task);
        self.history.push(task.to_owned());
        self.recalled = None;
    }

    fn recall(&mut self, by: isize) {
        let end = self.history.len();
        let text = self.composer.text();
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (end, text.clone()));
        // Edits to a recalled task last for the session, as in a shell.
        if let Some(task) = self.history.get_mut(at) {
            *task = text;
        }
        let to = at.saturating_add_signed(by).min(end);
        if to != at {
            self.composer.set_text(self.history.get(to).unwrap_or(&draft));
        }
        self.recalled = (to < end).then_some((to, draft));
    }
}
