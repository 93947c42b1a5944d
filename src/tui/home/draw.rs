//! How the home screen is laid out.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::text::Line;

use super::{Focus, Home};
use crate::config::Catalog;
use crate::engine::RunStatus;
use crate::project::RunOptions;
use crate::store::{RunSummary, VerdictKind};
use crate::text::{count, headline};
use crate::tui::action::Action;
use crate::tui::commands::{describe_billing, describe_pace};
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Panel, Tone, ago, empty, put, spread, team_shape, width, wrap};

/// The least height of the task box, including its border.
const MIN_TASK_HEIGHT: u16 = 5;
const MAX_TEAMS_HEIGHT: u16 = 21;
const MAX_DESCRIPTION_WIDTH: usize = 200;
/// From this width on, a run's row also shows its team and its number of steps.
const MIN_WIDTH_FOR_RUN_SIZE: usize = 90;

impl Home {
    pub fn header(
        &self,
        catalog: &Catalog,
        max_width: usize,
        appearance: &Appearance,
    ) -> Line<'static> {
        let project = catalog.locations.project.file_name().unwrap_or_default().to_string_lossy();
        let left = vec![
            appearance.span(Tone::Heading, "harness-tui"),
            "  ".into(),
            appearance.span(Tone::Strong, project),
        ];
        let (name, about) = describe_pace(self.pace);
        let badge = appearance.span(Tone::Badge, format!(" {} ", name.to_uppercase()));
        let right = vec![appearance.span(Tone::Muted, format!("{about} ")), badge];
        spread(&left.into(), &right.into(), max_width, appearance)
    }

    /// The home screen's status line: the number of config warnings, and the backend with its
    /// billing.
    pub fn status(
        &self,
        catalog: &Catalog,
        options: &RunOptions,
        keymap: &Keymap,
        appearance: &Appearance,
    ) -> Line<'static> {
        let mut line = Line::default();
        if !catalog.warnings().is_empty() {
            let warnings = count(catalog.warnings().len(), "warning");
            line.push_span(
                appearance.span(Tone::Warning, format!("{} {warnings} ", appearance.glyphs.ask)),
            );
            line.push_span(
                appearance.span(Tone::Muted, format!("({})   ", keymap.label(Action::Warnings))),
            );
        }
        let config = &catalog.config;
        let options = self.overrides.apply_to(options);
        let chosen = options.backend.as_ref().or(config.backend.as_ref());
        match chosen.and_then(|name| config.backends.get_key_value(name)) {
            Some((name, backend)) => {
                let model = options.model.as_ref().or(backend.model.as_ref());
                let model = model.map(|model| format!("/{model}")).unwrap_or_default();
                let effort = options.effort.map(|effort| format!(", {} effort", effort.name()));
                let effort = effort.unwrap_or_default();
                line.push_span(
                    appearance.span(Tone::Text, format!("Backend: {name}{model}{effort}")),
                );
                if !self.overrides.is_empty() {
                    line.push_span(appearance.span(Tone::Accent, " (this task only)"));
                }
                line.push_span(appearance.span(
                    Tone::Muted,
                    format!(" {} {}", appearance.glyphs.dot, describe_billing(backend)),
                ));
            }
            None => line.push_span(
                appearance.span(Tone::Muted, "No backend yet: your first task will ask for one."),
            ),
        }
        line
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        appearance: &Appearance,
        has_focus: bool,
    ) {
        let rows = self.task.composer.height(area.width.saturating_sub(4), appearance);
        let task = (rows + 2).clamp(MIN_TASK_HEIGHT, (area.height / 2).max(MIN_TASK_HEIGHT));
        let teams = (area.height.saturating_sub(task) * 3 / 5).min(MAX_TEAMS_HEIGHT);
        let parts = [task.into(), teams.into(), Constraint::Fill(1)];
        let [task, teams, runs] = Layout::vertical(parts).areas(area);
        let focus = if has_focus { Some(self.focus) } else { None };

        self.draw_teams(buf, teams, focus == Some(Focus::Teams), appearance);
        self.draw_runs(buf, runs, focus == Some(Focus::Runs), keymap, appearance);
        let keys = [
            (Action::PasteImage, "image"),
            (Action::Newline, "new line"),
            (Action::Editor, "editor"),
        ];
        let [image, newline, editor] =
            keys.map(|(action, word)| format!("{} {word}", keymap.label(action)));
        let tips = ["@ file", &image, "up history", &newline, &editor]
            .join(&format!(" {} ", appearance.glyphs.dot));
        let panel = Panel::new("New task").right(format!("for {}", self.team())).bottom(tips);
        let inner = panel.focused(focus == Some(Focus::Task)).draw(buf, task, appearance);
        self.task_area = task;
        let composer = &mut self.task.composer;
        let focused = focus == Some(Focus::Task);
        composer.draw(buf, inner.inner(Margin::new(1, 0)), focused, appearance);
        let corner = Position::new(task.x + 2, task.bottom().saturating_sub(1));
        let popup = Rect::from((corner, composer.completions.size())).intersection(area);
        composer.completions.draw(buf, popup, focused, appearance);
    }

    fn draw_teams(&mut self, buf: &mut Buffer, area: Rect, focused: bool, appearance: &Appearance) {
        let names = self.teams.iter().map(|(name, _)| width(name)).max().unwrap_or(0);
        let parts = [(names.clamp(8, 24) as u16 + 5).into(), Constraint::Fill(1)];
        let [list, shape] = Layout::horizontal(parts).areas(area);
        let list = Panel::new("Teams").focused(focused).draw(buf, list, appearance);
        let row = |index: usize, _| appearance.span(Tone::Text, &self.teams[index].0).into();
        self.team_list.draw(buf, list, (self.teams.len(), focused), appearance, row);

        let Some((_, resolved)) = self.teams.get(self.team_list.cursor) else {
            return empty(
                buf,
                shape,
                "No team can run.",
                "`harness-tui validate` says why.",
                appearance,
            );
        };
        let about = headline(&resolved.team.description, MAX_DESCRIPTION_WIDTH);
        let panel = Panel::new(if about.is_empty() { resolved.team.name.clone() } else { about });
        let inner = panel.draw(buf, shape, appearance);
        team_shape(buf, inner, appearance, &resolved.team, &resolved.agents);
    }

    fn draw_runs(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        focused: bool,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let inner = Panel::new("Runs").focused(focused).draw(buf, area, appearance);
        match &self.runs {
            None => empty(buf, inner, "", "Reading the journal", appearance),
            Some(Err(cause)) => {
                let rows = wrap(&appearance.span(Tone::Error, cause).into(), inner.width.into());
                rows.iter()
                    .enumerate()
                    .for_each(|(index, row)| put(buf, inner, index, row, appearance));
            }
            Some(Ok(runs)) if runs.is_empty() => {
                let hint = format!("Type a task and press {}.", keymap.label(Action::Submit));
                empty(buf, inner, "No runs in this project yet.", &hint, appearance);
            }
            Some(Ok(runs)) => {
                let now = Timestamp::now();
                let row =
                    |index: usize, max_width| run_row(&runs[index].1, now, max_width, appearance);
                self.run_list.draw(buf, inner, (runs.len(), focused), appearance, row);
            }
        }
    }
}

fn run_row(
    run: &RunSummary,
    now: Timestamp,
    max_width: usize,
    appearance: &Appearance,
) -> Line<'static> {
    let glyphs = appearance.glyphs;
    let word = run.verdict.map_or(run.status.name(), VerdictKind::name);
    let (tone, glyph) = match (run.verdict, run.status) {
        (Some(VerdictKind::Passed), _) if run.has_caveats => (Tone::Warning, glyphs.done),
        (Some(VerdictKind::Passed), _) => (Tone::Success, glyphs.done),
        (Some(VerdictKind::Untested), _) => (Tone::Warning, glyphs.done),
        (Some(VerdictKind::Blocked), _) | (None, RunStatus::Failed) => (Tone::Error, glyphs.failed),
        (None, RunStatus::Cancelled) => (Tone::Muted, glyphs.cancelled),
        (None, RunStatus::Running) => (Tone::Accent, glyphs.changed),
        (None, RunStatus::Waiting) => (Tone::Warning, glyphs.ask),
        (None, RunStatus::Queued | RunStatus::Interrupted | RunStatus::Completed) => {
            (Tone::Warning, glyphs.held)
        }
    };
    let left = vec![
        appearance.span(tone, format!("{glyph} ")),
        appearance.span(Tone::Text, run.task.headline()),
    ];
    let size = match max_width {
        ..MIN_WIDTH_FOR_RUN_SIZE => String::new(),
        _ => format!("{:<10} {:>9} ", headline(&run.team, 9), count(run.steps, "step")),
    };
    let figures = format!(" {size}{:>7} {:>9}", run.usage, ago(now.duration_since(run.updated)));
    let right =
        vec![appearance.span(tone, format!("{word:<12}")), appearance.span(Tone::Muted, figures)];
    spread(&left.into(), &right.into(), max_width, appearance)
}
