//! The list of teams, with a picture of the one that gets the next task.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};

use crate::config::{BUILT_IN, Catalog, ResolvedTeam};
use crate::text::headline;
use crate::tui::action::Action;
use crate::tui::list::List;
use crate::tui::view::{Appearance, Panel, Tone, empty, put_lines, team_shape, width, wrap};

/// The team that gets a task unless the operator chooses another.
pub const DEFAULT_TEAM: &str = "hub";

const MAX_DESCRIPTION_WIDTH: usize = 200;
/// The columns that a panel's border takes beside its title.
const TITLE_MARGIN: usize = 6;

/// The teams that can run, and the selection among them.
#[derive(Default)]
pub struct Teams {
    teams: Vec<(String, ResolvedTeam)>,
    list: List,
}

impl Teams {
    pub fn new(catalog: &Catalog) -> Self {
        let mut teams = Self::default();
        teams.refresh(catalog);
        teams
    }

    /// Lists the teams as the catalog now has them, and keeps the selection.
    pub fn refresh(&mut self, catalog: &Catalog) {
        let selected = self.selected().to_owned();
        self.teams = listed_teams(catalog);
        let exists = catalog.resolve_team(&selected).is_ok();
        self.select(if exists { &selected } else { DEFAULT_TEAM }, catalog);
    }

    /// Selects a team. If `team` is the path of a file, that team is added to the list.
    pub fn select(&mut self, team: &str, catalog: &Catalog) {
        let known = self.teams.iter().position(|(name, _)| name == team);
        self.list.cursor = known.unwrap_or(self.teams.len());
        if known.is_none() {
            let resolved = catalog.resolve_team(team).ok();
            self.teams.extend(resolved.map(|resolved| (team.to_owned(), resolved)));
        }
    }

    pub fn selected(&self) -> &str {
        self.teams.get(self.list.cursor).map_or(DEFAULT_TEAM, |(name, _)| name)
    }

    /// Whether the selected team reviews changes, and so needs no task.
    pub fn selected_reviews(&self) -> bool {
        self.teams.get(self.list.cursor).is_some_and(|(_, resolved)| resolved.team.reviews)
    }

    pub fn on_action(&mut self, action: Action) {
        self.list.on_action(action, self.teams.len());
    }

    /// Selects the clicked team, and returns whether the click was on one.
    pub fn click(&mut self, at: Position) -> bool {
        self.list.click(at, self.teams.len())
    }

    pub fn wheel(&mut self, at: Position, rows: isize) {
        if self.list.contains(at) {
            self.list.move_by(rows, self.teams.len());
        }
    }

    /// Forgets where the list was, before a frame that may not show it.
    pub fn begin_frame(&mut self) {
        self.list.hide();
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, focused: bool, appearance: &Appearance) {
        let names = self.teams.iter().map(|(name, _)| width(name)).max().unwrap_or(0);
        let parts = [(names.clamp(8, 24) as u16 + 5).into(), Constraint::Fill(1)];
        let [list, shape] = Layout::horizontal(parts).areas(area);
        let list = Panel::new("Teams").focused(focused).draw(buf, list, appearance);
        let row = |index: usize, _| appearance.span(Tone::Text, &self.teams[index].0).into();
        self.list.draw(buf, list, (self.teams.len(), focused), appearance, row);

        let Some((_, resolved)) = self.teams.get(self.list.cursor) else {
            let hint = "`harness-tui validate` says why.";
            return empty(buf, shape, "No team can run.", hint, appearance);
        };
        let about = headline(&resolved.team.description, MAX_DESCRIPTION_WIDTH);
        let is_title = !about.is_empty() && width(&about) + TITLE_MARGIN <= shape.width.into();
        let title = if is_title { &about } else { &resolved.team.name };
        let mut inner = Panel::new(title.clone()).draw(buf, shape, appearance);
        if !is_title && !about.is_empty() {
            let text = inner.inner(Margin::new(1, 0));
            let rows = wrap(&appearance.span(Tone::Muted, &about).into(), text.width.into());
            put_lines(buf, text, &rows, appearance);
            [_, inner] =
                Layout::vertical([(rows.len() as u16).into(), Constraint::Fill(1)]).areas(inner);
        }
        team_shape(buf, inner, appearance, &resolved.team, &resolved.agents);
    }
}

/// The teams to list: the user's own, then the default team, then the other built-in ones.
fn listed_teams(catalog: &Catalog) -> Vec<(String, ResolvedTeam)> {
    let mut files = catalog.teams();
    files.sort_by_key(|file| (file.source == BUILT_IN, file.team.name != DEFAULT_TEAM));
    let names = files.into_iter().map(|file| file.team.name.clone());
    names.filter_map(|name| Some((name.clone(), catalog.resolve_team(&name).ok()?))).collect()
}
