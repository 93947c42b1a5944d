//! How the home screen is laid out.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Line;

use super::{Focus, Home};
use crate::config::Catalog;
use crate::project::RunOptions;
use crate::store::RunSummary;
use crate::text::{count, headline};
use crate::tui::action::Action;
use crate::tui::commands::{pace_words, payer};
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Panel, Tone, ago, empty, put, spread, team_shape, width, wrap};

const OFFERS_SHOWN: usize = 8;

impl Home {
    pub fn header(&self, catalog: &Catalog, room: usize, look: &Appearance) -> Line<'static> {
        let project = catalog.locations.project.file_name().unwrap_or_default().to_string_lossy();
        let left = vec![
            look.span(Tone::Heading, "harness-tui"),
            "  ".into(),
            look.span(Tone::Strong, project),
        ];
        let (name, about) = pace_words(self.pace);
        let badge = look.span(Tone::Badge, format!(" {} ", name.to_uppercase()));
        let right = vec![look.span(Tone::Muted, format!("{about} ")), badge];
        spread(&left.into(), &right.into(), room, look)
    }

    /// Who would pay for a new run, and whether some file needs mending.
    pub fn status(
        &self,
        catalog: &Catalog,
        options: &RunOptions,
        keymap: &Keymap,
        look: &Appearance,
    ) -> Line<'static> {
        let mut line = Line::default();
        if !catalog.warnings().is_empty() {
            let warnings = count(catalog.warnings().len(), "warning");
            line.push_span(look.span(Tone::Warning, format!("{} {warnings} ", look.glyphs.ask)));
            line.push_span(
                look.span(Tone::Muted, format!("({})   ", keymap.label(Action::Warnings))),
            );
        }
        let config = &catalog.config;
        let chosen = options.backend.as_ref().or(config.backend.as_ref());
        match chosen.and_then(|name| config.backends.get_key_value(name)) {
            Some((name, backend)) => {
                let model = options.model.as_ref().or(backend.model.as_ref());
                let model = model.map(|model| format!("/{model}")).unwrap_or_default();
                line.push_span(look.span(Tone::Text, format!("Backend: {name}{model}")));
                line.push_span(
                    look.span(Tone::Muted, format!(" {} {}", look.glyphs.dot, payer(backend))),
                );
            }
            None => line.push_span(
                look.span(Tone::Muted, "No backend yet: your first task will ask for one."),
            ),
        }
        line
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        look: &Appearance,
        live: bool,
    ) {
        let rows = self.task.field.rows(area.width.saturating_sub(4));
        let task = (rows + 2).clamp(5, (area.height / 2).max(5));
        let teams = (area.height.saturating_sub(task) * 3 / 5).min(21);
        let parts = [task.into(), teams.into(), Constraint::Fill(1)];
        let [task, teams, runs] = Layout::vertical(parts).areas(area);
        let focus = Some(self.focus).filter(|_| live);

        self.draw_teams(buf, teams, focus == Some(Focus::Teams), look);
        self.draw_runs(buf, runs, focus == Some(Focus::Runs), keymap, look);
        let [newline, editor] = [Action::Newline, Action::Editor].map(|a| keymap.label(a));
        let tips =
            ["@ file", "up history", &format!("{newline} new line"), &format!("{editor} editor")]
                .join(&format!(" {} ", look.glyphs.dot));
        let panel = Panel::new("New task").right(format!("for {}", self.team())).bottom(tips);
        let inner = panel.focused(focus == Some(Focus::Task)).draw(buf, task, look);
        self.task_area = task;
        self.task.field.draw(buf, inner.inner(Margin::new(1, 0)), focus == Some(Focus::Task), look);
        if self.task.is_completing() && focus == Some(Focus::Task) {
            let offers = &self.task.offers;
            let height = offers.len().min(OFFERS_SHOWN) as u16 + 2;
            let place = Rect::new(task.x + 2, task.bottom() - 1, 64, height).intersection(area);
            look.clear(buf, place);
            let inner = Panel::new(if self.task.field.word().starts_with('/') {
                "Commands"
            } else {
                "Files"
            })
            .focused(true)
            .draw(buf, place, look);
            let row = |index: usize, _| {
                let (offer, about) = &offers[index];
                vec![look.span(Tone::Text, offer), look.span(Tone::Muted, format!("  {about}"))]
                    .into()
            };
            self.task.list.draw(buf, inner, (offers.len(), true), look, row);
        }
    }

    fn draw_teams(&mut self, buf: &mut Buffer, area: Rect, focused: bool, look: &Appearance) {
        let names = self.teams.iter().map(|(name, _)| width(name)).max().unwrap_or(0);
        let parts = [(names.clamp(8, 24) as u16 + 5).into(), Constraint::Fill(1)];
        let [list, shape] = Layout::horizontal(parts).areas(area);
        let list = Panel::new("Teams").focused(focused).draw(buf, list, look);
        let row = |index: usize, _| look.span(Tone::Text, &self.teams[index].0).into();
        self.team_list.draw(buf, list, (self.teams.len(), focused), look, row);

        let Some((_, cast)) = self.teams.get(self.team_list.cursor) else {
            return empty(buf, shape, "No team can run.", "`harness-tui validate` says why.", look);
        };
        let about = headline(&cast.team.description, 200);
        let panel = Panel::new(if about.is_empty() { cast.team.name.clone() } else { about });
        let inner = panel.draw(buf, shape, look);
        team_shape(buf, inner, look, &cast.team, &cast.agents);
    }

    fn draw_runs(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        focused: bool,
        keymap: &Keymap,
        look: &Appearance,
    ) {
        let inner = Panel::new("Runs").focused(focused).draw(buf, area, look);
        match &self.runs {
            None => empty(buf, inner, "", "Reading the journal", look),
            Some(Err(cause)) => {
                let rows = wrap(&look.span(Tone::Error, cause).into(), inner.width.into());
                rows.iter().enumerate().for_each(|(index, row)| put(buf, inner, index, row, look));
            }
            Some(Ok(runs)) if runs.is_empty() => {
                let hint = format!("Type a task and press {}.", keymap.label(Action::Submit));
                empty(buf, inner, "No runs in this project yet.", &hint, look);
            }
            Some(Ok(runs)) => {
                let now = Timestamp::now();
                let row = |index: usize, room| run_row(&runs[index].1, now, room, look);
                self.run_list.draw(buf, inner, (runs.len(), focused), look, row);
            }
        }
    }
}

fn run_row(run: &RunSummary, now: Timestamp, room: usize, look: &Appearance) -> Line<'static> {
    let glyphs = look.glyphs;
    let word = run.verdict.as_ref().unwrap_or(&run.status);
    let (tone, glyph) = match word.as_str() {
        "passed" if run.has_caveats => (Tone::Warning, glyphs.done),
        "passed" => (Tone::Success, glyphs.done),
        "untested" => (Tone::Warning, glyphs.done),
        "blocked" | "failed" => (Tone::Error, glyphs.failed),
        "cancelled" => (Tone::Muted, glyphs.cancelled),
        "running" => (Tone::Accent, glyphs.changed),
        "waiting" => (Tone::Warning, glyphs.ask),
        _ => (Tone::Warning, glyphs.held),
    };
    let left =
        vec![look.span(tone, format!("{glyph} ")), look.span(Tone::Text, run.task.headline())];
    let size = match room {
        ..90 => String::new(),
        _ => format!("{:<10} {:>9} ", headline(&run.team, 9), count(run.steps, "step")),
    };
    let figures = format!(" {size}{:>7} {:>9}", run.usage, ago(now.duration_since(run.updated)));
    let right = vec![look.span(tone, format!("{word:<12}")), look.span(Tone::Muted, figures)];
    spread(&left.into(), &right.into(), room, look)
}
