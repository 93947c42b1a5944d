//! The first screen: a task to type, a team to give it to, and the runs so far.

mod draw;
mod overrides;
mod task;

use ratatui::layout::{Position, Rect};

use self::overrides::TaskOverrides;
use self::task::TaskBox;
use super::action::{Action, Scope};
use super::app::App;
use super::list::List;
use super::saved_state::SavedState;
use crate::config::{Catalog, ResolvedTeam};
use crate::engine::Pace;
use crate::hub::{NewRun, Task};
use crate::project::Start;
use crate::store::{RunId, RunSummary};

/// The team that gets a task unless the operator chooses another.
pub const DEFAULT_TEAM: &str = "hub";

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Task,
    Teams,
    Runs,
}

/// The state of the home screen.
pub struct Home {
    pub task: TaskBox,
    pub pace: Pace,
    pub overrides: TaskOverrides,
    /// The project's runs, or `None` while they are being read.
    pub runs: Option<Result<Vec<(RunId, RunSummary)>, String>>,
    teams: Vec<(String, ResolvedTeam)>,
    /// The starting point of the next run. A choice from the command line applies until its run has
    /// begun.
    start: Start,
    team_list: List,
    run_list: List,
    task_area: Rect,
    focus: Focus,
}

impl Home {
    pub fn new(catalog: &Catalog) -> Self {
        let SavedState { pace, tasks } = SavedState::load(&catalog.locations);
        let mut home = Self {
            task: TaskBox::new(tasks),
            pace,
            overrides: TaskOverrides::default(),
            runs: None,
            teams: listed_teams(catalog),
            start: Start::Snapshot,
            team_list: List::default(),
            run_list: List::default(),
            task_area: Rect::default(),
            focus: Focus::Task,
        };
        home.select_team(DEFAULT_TEAM, catalog);
        home
    }

    /// Lists the teams as the catalog now has them, and keeps the selection.
    pub fn refresh_teams(&mut self, catalog: &Catalog) {
        let selected = self.team().to_owned();
        self.teams = listed_teams(catalog);
        self.select_team(
            if catalog.resolve_team(&selected).is_ok() { &selected } else { DEFAULT_TEAM },
            catalog,
        );
    }

    /// Selects a team. If `team` is the path of a file, that team is added to the list.
    fn select_team(&mut self, team: &str, catalog: &Catalog) {
        let known = self.teams.iter().position(|(name, _)| name == team);
        self.team_list.cursor = known.unwrap_or(self.teams.len());
        if known.is_none() {
            self.teams.extend(
                catalog.resolve_team(team).ok().map(|resolved| (team.to_owned(), resolved)),
            );
        }
    }

    /// Fills in the form from a run that is about to start, so that nothing is lost if the operator
    /// cancels a question on the way.
    pub fn prefill(&mut self, new: &NewRun, catalog: &Catalog) {
        if let Task::Text(task) = &new.task {
            self.task.composer.set_content(task);
        }
        self.select_team(&new.team, catalog);
        self.start = new.start.clone();
    }

    pub fn clear(&mut self) {
        self.task.composer.clear();
        self.overrides.clear();
        self.start = Start::Snapshot;
        self.focus = Focus::Task;
        self.run_list.cursor = 0;
    }

    pub fn team(&self) -> &str {
        self.teams.get(self.team_list.cursor).map_or(DEFAULT_TEAM, |(name, _)| name)
    }

    fn runs(&self) -> &[(RunId, RunSummary)] {
        self.runs.as_ref().and_then(|runs| runs.as_deref().ok()).unwrap_or_default()
    }

    pub fn is_blank(&self) -> bool {
        self.task.composer.has_no_text()
    }

    pub fn scopes(&self) -> &'static [Scope] {
        match self.focus {
            Focus::Task => &[Scope::Text, Scope::Attachments, Scope::Home, Scope::App],
            Focus::Teams | Focus::Runs => &[Scope::Move, Scope::Home, Scope::App],
        }
    }

    pub fn unavailable_reason(&self, action: Action) -> Option<&'static str> {
        let composer = &self.task.composer;
        let is_unavailable = match action {
            Action::Back => self.focus == Focus::Task && !composer.completions.is_open(),
            Action::RemoveAttachment => composer.attachments.is_empty(),
            _ => false,
        };
        is_unavailable.then_some("")
    }

    pub fn focus_task(&mut self) {
        self.focus = Focus::Task;
    }

    pub fn click(&mut self, at: Position) {
        if self.task_area.contains(at) {
            self.focus = Focus::Task;
        } else if self.team_list.click(at, self.teams.len()) {
            self.focus = Focus::Teams;
        } else if self.run_list.click(at, self.runs().len()) {
            self.focus = Focus::Runs;
        }
    }

    pub fn wheel(&mut self, at: Position, rows: isize) {
        if self.team_list.contains(at) {
            self.team_list.move_by(rows, self.teams.len());
        } else if self.run_list.contains(at) {
            self.run_list.move_by(rows, self.runs().len());
        }
    }
}

impl App {
    pub(super) fn on_home_action(&mut self, action: Action) {
        let home = &mut self.page.home;
        match (action, home.focus) {
            (Action::Submit | Action::NextPane, Focus::Task) if home.task.composer.complete() => {
                self.refresh_attachments()
            }
            (Action::Submit, _) => self.submit_task(),
            (Action::Newline, _) => home.task.composer.insert("\n"),
            (Action::Editor, _) => self.edit_composer_text(),
            (Action::Back, Focus::Task) => home.task.composer.completions.dismiss(),
            (Action::NextPane, Focus::Task) | (Action::PreviousPane, Focus::Runs) => {
                home.focus = Focus::Teams;
            }
            (Action::NextPane, Focus::Teams) | (Action::PreviousPane, Focus::Task) => {
                home.focus = Focus::Runs;
            }
            (Action::NextPane | Action::PreviousPane | Action::Back, _)
            | (Action::Open, Focus::Teams) => home.focus = Focus::Task,
            (Action::Open, _) => {
                if let Some((id, _)) = home.runs().get(home.run_list.cursor).cloned() {
                    self.reopen(id, |_| {});
                }
            }
            (_, Focus::Teams) => home.team_list.on_action(action, home.teams.len()),
            (_, _) => home.run_list.on_action(action, home.runs().len()),
        }
    }

    fn submit_task(&mut self) {
        let home = &mut self.page.home;
        let task = home.task.composer.text();
        let team = home.team().to_owned();
        let start = home.start.clone();
        let reviews = home
            .teams
            .get(home.team_list.cursor)
            .is_some_and(|(_, resolved)| resolved.team.reviews);
        if !task.trim().is_empty() {
            home.task.remember(&task);
            self.update_saved_state(|state| state.add_task(&task));
        } else if !reviews {
            return self.toast.info("Type what the team should do first.");
        }
        self.compose(|app, task| app.launch(app.new_run(Task::Text(task), team, start)));
    }
}

/// The teams to list: the user's own, then the default team, then the other built-in ones.
fn listed_teams(catalog: &Catalog) -> Vec<(String, ResolvedTeam)> {
    let mut files = catalog.teams();
    files.sort_by_key(|file| {
        (file.source == crate::config::BUILT_IN, file.team.name != DEFAULT_TEAM)
    });
    let names = files.into_iter().map(|file| file.team.name.clone());
    names.filter_map(|name| Some((name.clone(), catalog.resolve_team(&name).ok()?))).collect()
}
