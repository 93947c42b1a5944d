//! The home screen: the box for a new task, and the board of runs with a preview of the selected
//! one. This file tracks which part has the focus.

mod alerts;
mod bars;
mod draw;
mod navigate;
mod overrides;
mod preview;
mod row;
mod run_list;
mod task;
mod teams;

use std::sync::Arc;

use ratatui::layout::Rect;
use tokio::time::Instant;

use self::alerts::Alerts;
use self::overrides::TaskOverrides;
use self::preview::Preview;
use self::run_list::RunList;
use self::task::TaskBox;
pub use self::teams::DEFAULT_TEAM;
use self::teams::Teams;
use super::action::{Action, Scope};
use super::composer::Draft;
use super::field::Field;
use super::run::RunScreen;
use super::saved_state::SavedState;
use super::view::SPINNER_INTERVAL;
use crate::board::{self, Board, Group, Row, RunKey};
use crate::config::Catalog;
use crate::engine::Pace;
use crate::hub::{NewRun, Task};
use crate::project::{Project, Start};

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Task,
    Teams,
    Runs,
    Filter,
    /// The runs have the focus, and the selected run's ask has most of the screen.
    Inbox,
}

/// The state of the home screen. Its board stays up to date while a run is open.
pub struct Home {
    pub task: TaskBox,
    pub pace: Pace,
    pub overrides: TaskOverrides,
    pub teams: Teams,
    /// The starting point of the next run. A choice from the command line applies until its run has
    /// begun.
    pub start: Start,
    pub board: Board,
    pub runs: RunList,
    pub preview: Preview,
    alerts: Alerts,
    filter: Field,
    task_area: Rect,
    focus: Focus,
}

/// What the operator had filled in for a task. It is put back if the run can't start.
pub struct TaskForm {
    draft: Draft,
    overrides: TaskOverrides,
    start: Start,
}

impl Home {
    pub fn new(project: &Project) -> Self {
        let SavedState { pace, tasks } = SavedState::load(&project.catalog.locations);
        Self {
            task: TaskBox::new(tasks),
            pace,
            overrides: TaskOverrides::default(),
            teams: Teams::new(&project.catalog),
            start: Start::Snapshot,
            board: Board::open(project, board::Scope::Project),
            runs: RunList::default(),
            preview: Preview::default(),
            alerts: Alerts::starting_now(),
            filter: Field::single_line("title, project, team, backend or state"),
            task_area: Rect::default(),
            focus: Focus::Task,
        }
    }

    /// Fills in the form from a run that is about to start, so that nothing is lost if the operator
    /// cancels a question on the way.
    pub fn prefill(&mut self, new: &NewRun, catalog: &Catalog) {
        if let Task::Text(task) = &new.task {
            self.task.composer.set_content(task);
        }
        self.teams.select(&new.team, catalog);
        self.start = new.start.clone();
    }

    /// Empties the form for the next task, and returns what it held.
    pub fn take_form(&mut self) -> TaskForm {
        self.focus = Focus::Task;
        TaskForm {
            draft: self.task.composer.take(),
            overrides: std::mem::take(&mut self.overrides),
            start: std::mem::replace(&mut self.start, Start::Snapshot),
        }
    }

    /// Puts a task back into the form, before anything that has been typed since.
    pub fn put_back_form(&mut self, TaskForm { draft, overrides, start }: TaskForm) {
        if self.is_blank() && self.overrides.is_empty() {
            self.overrides = overrides;
            self.start = start;
        }
        self.task.composer.put_back(draft);
    }

    pub fn is_blank(&self) -> bool {
        self.task.composer.has_no_text()
    }

    pub fn is_on_task(&self) -> bool {
        self.focus == Focus::Task
    }

    /// Whether keys act on the selected run.
    pub fn is_on_runs(&self) -> bool {
        matches!(self.focus, Focus::Runs | Focus::Inbox)
    }

    pub fn scopes(&self) -> &'static [Scope] {
        use Scope::*;
        match self.focus {
            Focus::Task => &[Text, TaskBox, Attachments, Home, App],
            Focus::Teams => &[Move, Home, App],
            Focus::Runs | Focus::Inbox => &[Ask, Board, Conversation, Run, Move, Home, App],
            Focus::Filter => &[Text, App],
        }
    }

    /// The screen that previews the selected run, once that run has been read.
    pub fn selected_screen(&self) -> Option<&RunScreen> {
        self.preview.screen(&self.runs.selected()?.key)
    }

    pub fn selected_screen_mut(&mut self) -> Option<&mut RunScreen> {
        self.preview.screen_mut(&self.runs.selected()?.key)
    }

    pub fn unavailable_reason(&self, action: Action) -> Option<&'static str> {
        let unless = |is_allowed: bool, reason| (!is_allowed).then_some(reason);
        match action {
            Action::RemoveAttachment => unless(!self.task.composer.attachments.is_empty(), ""),
            Action::GoHome => Some(""),
            Action::Newline | Action::Editor => unless(self.focus != Focus::Filter, ""),
            Action::Inbox => {
                let has_asks = self.board.rows().iter().any(|row| !row.asks.is_empty());
                unless(has_asks || self.focus == Focus::Inbox, "Nothing is waiting for an answer.")
            }
            _ if action.spec().scope == Scope::Ask => match self.selected_screen() {
                Some(screen) => screen.unavailable_reason(action),
                None => Some("Nothing is waiting for an answer."),
            },
            _ if !self.acts_on_selected_run(action) => None,
            _ if self.runs.selected().is_none() => Some("No run is selected."),
            Action::Archive | Action::Discard => {
                let row = self.runs.selected()?;
                let is_active = matches!(row.group, Group::Working | Group::Queued);
                unless(!is_active && row.asks.is_empty(), "The run is still going. Stop it first.")
            }
            Action::Open | Action::Rename => None,
            // If the run hasn't been read yet, the action is checked once it has.
            _ => self.selected_screen()?.unavailable_reason(action),
        }
    }

    /// Whether an action is one that is done to the selected run, other than answering its ask.
    pub fn acts_on_selected_run(&self, action: Action) -> bool {
        match action {
            Action::Inbox | Action::GoHome => false,
            Action::Open => self.is_on_runs(),
            Action::Rename | Action::Archive | Action::Discard => true,
            _ => matches!(action.spec().scope, Scope::Run | Scope::Conversation),
        }
    }

    /// The runs that need the operator, other than `current`. They are in the order of the board,
    /// starting after `current`.
    pub fn others_waiting(&self, current: Option<&RunKey>) -> Vec<&Arc<Row>> {
        let mut rows: Vec<_> = self.board.group(Group::NeedsYou).collect();
        if let Some(index) = rows.iter().position(|row| Some(&row.key) == current) {
            rows.remove(index);
            rows.rotate_left(index);
        }
        rows
    }

    /// Takes note of a change of the board, and returns the notifications that it deserves.
    pub fn on_board_changed(&mut self, open_run: Option<&RunKey>) -> Vec<String> {
        self.runs.invalidate();
        self.alerts.take(&self.board, open_run)
    }

    /// Switches the board between the runs of `project` and those of all projects.
    pub fn toggle_scope(&mut self, project: &Project) {
        let scope = match self.board.scope() {
            board::Scope::Project => board::Scope::AllProjects,
            board::Scope::AllProjects => board::Scope::Project,
        };
        self.board = Board::open(project, scope);
        self.alerts = Alerts::starting_now();
        self.runs.invalidate();
    }

    /// The time at which the screen must be redrawn without any input. An idle board has none.
    pub fn next_change(&self) -> Option<Instant> {
        let spinner = self.runs.shows_spinner().then(|| Instant::now() + SPINNER_INTERVAL);
        let preview = self.selected_screen().and_then(RunScreen::next_change);
        [spinner, preview, self.runs.next_change()].into_iter().flatten().min()
    }
}
