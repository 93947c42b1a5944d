//! Keyboard and mouse navigation on the home screen. Nothing here changes a run.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Position;

use super::{Focus, Home};
use crate::board::RunKey;
use crate::tui::action::Action;

impl Home {
    /// Handles an action that moves the focus or a selection, and ignores any other.
    pub fn navigate(&mut self, action: Action) {
        match (action, self.focus) {
            (Action::Back, Focus::Task) if self.task.composer.completions.is_open() => {
                self.task.composer.completions.dismiss();
            }
            (Action::Back, Focus::Filter) => {
                self.clear_filter();
                self.focus = Focus::Runs;
            }
            (Action::Back, Focus::Runs) if !self.runs.filter().is_empty() => self.clear_filter(),
            (Action::Back | Action::PreviousPane, Focus::Task)
            | (Action::NextPane, Focus::Teams)
            | (Action::Back | Action::Inbox, Focus::Inbox) => self.focus = Focus::Runs,
            (Action::Submit | Action::NextPane | Action::PreviousPane, Focus::Filter) => {
                self.focus = Focus::Runs;
            }
            (Action::NextPane, Focus::Task) | (Action::PreviousPane, Focus::Runs) => {
                self.focus = Focus::Teams;
            }
            (Action::Down | Action::NextPane, Focus::Inbox) => self.move_in_inbox(1),
            (Action::Up | Action::PreviousPane, Focus::Inbox) => self.move_in_inbox(-1),
            (Action::NextPane | Action::PreviousPane | Action::Back, _)
            | (Action::Open, Focus::Teams) => self.focus = Focus::Task,
            (Action::Filter, _) => self.focus = Focus::Filter,
            (Action::ShowArchived, _) => self.runs.toggle_archived(),
            (Action::Inbox, _) => self.open_inbox(),
            (_, Focus::Teams) => self.teams.on_action(action),
            (Action::PageDown | Action::PageUp, Focus::Runs) if self.previews_long_ask() => {
                self.scroll_preview(action)
            }
            (_, Focus::Runs) => self.runs.on_action(action),
            (_, Focus::Inbox) => self.scroll_preview(action),
            (_, Focus::Task | Focus::Filter) => {}
        }
    }

    pub fn is_filtering(&self) -> bool {
        self.focus == Focus::Filter
    }

    /// Passes a key to the text field that has the focus.
    pub fn on_text_key(&mut self, key: KeyEvent) {
        match key.code {
            _ if !self.is_filtering() => self.task.on_key(key),
            KeyCode::Down => self.runs.move_by(1),
            KeyCode::Up => self.runs.move_by(-1),
            _ if self.filter.on_key(key) => self.runs.set_filter(self.filter.text()),
            _ => {}
        }
    }

    pub fn paste_into_filter(&mut self, text: &str) {
        self.filter.insert(text);
        self.runs.set_filter(self.filter.text());
    }

    fn clear_filter(&mut self) {
        self.filter.set("");
        self.runs.set_filter(String::new());
    }

    pub fn focus_task(&mut self) {
        self.focus = Focus::Task;
    }

    /// Selects a run, and removes a filter that would hide it.
    pub fn show(&mut self, key: RunKey) {
        if !self.board.row(&key).is_some_and(|row| row.matches(self.runs.filter())) {
            self.clear_filter();
        }
        self.runs.select(key);
    }

    /// Selects a run that has just been started, unless the operator is busy with the list.
    pub fn show_started(&mut self, key: RunKey) {
        if matches!(self.focus, Focus::Task | Focus::Teams) {
            self.show(key);
        }
    }

    /// The run that needs the operator next. From the task box, that may be the selected one.
    pub fn next_waiting(&self) -> Option<RunKey> {
        let current = self.runs.selected().filter(|_| self.is_on_runs()).map(|row| &row.key);
        self.others_waiting(current).first().map(|row| row.key.clone())
    }

    /// Selects a run, and gives the list the focus.
    pub fn go_to(&mut self, key: RunKey) {
        self.show(key);
        if !self.is_on_runs() {
            self.focus = Focus::Runs;
        }
    }

    /// Shows an ask in full: one of the selected run, or else the one that has waited longest.
    pub fn open_inbox(&mut self) {
        self.focus = Focus::Inbox;
        if self.runs.selected().is_none_or(|row| row.asks.is_empty())
            && let Some(key) = self.asking_runs().into_iter().next()
        {
            self.show(key);
        }
    }

    fn asking_runs(&self) -> Vec<RunKey> {
        let rows = self.board.rows().iter().filter(|row| !row.asks.is_empty());
        rows.map(|row| row.key.clone()).collect()
    }

    /// Goes to the next or the previous ask, in this run or else in another.
    fn move_in_inbox(&mut self, by: isize) {
        if self.selected_screen_mut().is_some_and(|screen| screen.move_to_adjacent_ask(by)) {
            return;
        }
        let runs = self.asking_runs();
        let selected = self.runs.selected().map(|row| &row.key);
        let index = runs.iter().position(|key| Some(key) == selected).unwrap_or(0);
        let to = (index as isize + by).rem_euclid(runs.len().max(1) as isize);
        match runs.into_iter().nth(to as usize) {
            Some(key) if Some(&key) != selected => self.show(key),
            Some(_) | None => {
                if let Some(screen) = self.selected_screen_mut() {
                    screen.inbox.move_by(screen.session.run(), by);
                }
            }
        }
    }

    /// Keeps the inbox on an open ask. Once the selected run has none, it goes on to another run,
    /// and it closes when there is none left.
    pub(super) fn advance_inbox(&mut self) {
        let selected = self.runs.selected().and_then(|row| self.board.row(&row.key));
        if self.focus != Focus::Inbox || selected.is_some_and(|row| !row.asks.is_empty()) {
            return;
        }
        match self.asking_runs().into_iter().next() {
            Some(key) => {
                self.show(key.clone());
                self.runs.select_unprompted(key);
            }
            None => self.focus = Focus::Runs,
        }
    }

    /// Whether the preview shows an ask that doesn't fit, which the page keys then scroll.
    fn previews_long_ask(&mut self) -> bool {
        let screen = self.selected_screen_mut().filter(|screen| screen.current_ask().is_some());
        screen.is_some_and(|screen| !screen.inbox.details.is_all_visible())
    }

    fn scroll_preview(&mut self, action: Action) {
        let screen = self.selected_screen_mut();
        let Some(document) = screen.and_then(|screen| screen.preview_document()) else { return };
        match action {
            Action::PageDown => document.page(1),
            Action::PageUp => document.page(-1),
            Action::Top => document.top(),
            Action::Bottom => document.follow(),
            _ => {}
        }
    }

    /// Handles a click, and returns whether it should open the selected run. That takes a second
    /// click on the run's row.
    pub fn click(&mut self, at: Position) -> bool {
        if self.task_area.contains(at) {
            // The box's upper border names the team.
            let is_on_team = at.y == self.task_area.y && at.x > self.task_area.width / 2;
            self.focus = if is_on_team { Focus::Teams } else { Focus::Task };
        } else if self.teams.click(at) {
            self.focus = Focus::Teams;
        } else if let Some(row) = self.runs.row_at(at) {
            let selected = self.runs.selected().filter(|_| self.is_on_runs());
            let opens = selected.is_some_and(|selected| selected.key == row.key);
            self.runs.click(at);
            self.focus = Focus::Runs;
            return opens;
        } else if self.preview.contains(at) && !self.is_on_runs() {
            self.focus = Focus::Runs;
        }
        false
    }

    pub fn wheel(&mut self, at: Position, rows: isize) {
        if self.runs.contains(at) {
            self.runs.move_by(rows.signum());
        } else if !self.preview.contains(at) {
            self.teams.wheel(at, rows.signum());
        } else if let Some(document) =
            self.selected_screen_mut().and_then(|screen| screen.preview_document())
        {
            document.scroll(rows);
        }
    }
}
