//! Where a run's panes go, at any size.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Line;

use super::{Focus, Mode, RunScreen};
use crate::engine::StepId;
use crate::tui::action::Action;
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Panel, Steps, Tone, empty, put};

/// The least in which an agent's pane is worth reading.
const TILE: (u16, u16) = (56, 7);
/// Narrower than this, only the pane in focus is shown.
const TWO_COLUMNS: u16 = 70;
/// From this height on, the files have a place of their own.
const ROOM_FOR_FILES: u16 = 30;

impl RunScreen {
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        look: &Appearance,
        covered: bool,
    ) {
        self.places.clear();
        self.agents.begin_frame();
        match &mut self.mode {
            Mode::Overview => self.draw_overview(buf, area, keymap, look),
            Mode::Inbox => self.inbox.draw(buf, area, &self.session, keymap, look),
            Mode::Take(step) => self.agents.draw(buf, area, &self.session, step, !covered, look),
            Mode::Review(review) => {
                let inner = Panel::new(review.title.as_str()).focused(true).draw(buf, area, look);
                review.diff.draw(buf, inner, look);
            }
        }
    }

    fn draw_overview(&mut self, buf: &mut Buffer, area: Rect, keymap: &Keymap, look: &Appearance) {
        if self.zoomed || area.width < TWO_COLUMNS {
            return match self.focus {
                Focus::Steps => self.draw_map(buf, area, keymap, look),
                Focus::Agent => self.draw_agents(buf, area, 1, look),
                Focus::Files => self.draw_files(buf, area, look),
            };
        }
        let map = (area.width / 9 * 4).clamp(area.width.min(80) / 2, 78);
        let [map, rest] = Layout::horizontal([map.into(), Constraint::Fill(1)]).areas(area);
        self.draw_map(buf, map, keymap, look);
        let files = match (self.focus == Focus::Files, area.height >= ROOM_FOR_FILES) {
            (true, false) => return self.draw_files(buf, rest, look),
            (true, true) => area.height - area.height / 3,
            (false, true) => (area.height / 4).min(14),
            (false, false) => 0,
        };
        let [agents, files] = Layout::vertical([Constraint::Fill(1), files.into()]).areas(rest);
        self.draw_agents(buf, agents, usize::MAX, look);
        if !files.is_empty() {
            self.draw_files(buf, files, look);
        }
    }

    /// The graph above the steps, and below them the timeline if all of it fits.
    fn draw_map(&mut self, buf: &mut Buffer, area: Rect, keymap: &Keymap, look: &Appearance) {
        self.places.push((area, Focus::Steps, None));
        let graph = if area.height < 16 { 0 } else { (area.height / 2).min(25) };
        let [graph, steps] = Layout::vertical([graph.into(), Constraint::Fill(1)]).areas(area);
        let (scene, focused) = (self.session.scene(look), self.focus == Focus::Steps);
        let inner = Panel::new("Graph").draw(buf, graph, look);
        self.graph.draw(buf, inner, scene, self.steps.selected());

        let rows = scene.run.live_steps().count().clamp(8, 200) as u16 + 4;
        let below = if steps.height >= 2 * rows && !self.timeline { rows } else { 0 };
        let [steps, below] = Layout::vertical([Constraint::Fill(1), below.into()]).areas(steps);
        if !below.is_empty() {
            let inner = Panel::new("Timeline").draw(buf, below, look);
            let mut timeline = Steps::default();
            self.steps.selected().into_iter().for_each(|step| timeline.select(step));
            timeline.draw_timeline(buf, inner, scene, false);
        }

        let (title, other) =
            if self.timeline { ("Timeline", "steps") } else { ("Steps", "timeline") };
        let switch =
            vec![look.span(Tone::Key, keymap.label(Action::Timeline)), format!(" {other}").into()];
        let mut panel = Panel::new(title).right(switch).focused(focused);
        if !scene.run.breakpoints.is_empty() {
            let names: Vec<_> = scene.run.breakpoints.iter().map(ToString::to_string).collect();
            panel = panel.bottom(format!("{} {}", look.glyphs.breakpoint, names.join(", ")));
        }
        let inner = panel.draw(buf, steps, look);
        match self.timeline {
            true => self.steps.draw_timeline(buf, inner, scene, focused),
            false => self.steps.draw(buf, inner, scene, focused),
        }
    }

    fn draw_files(&mut self, buf: &mut Buffer, area: Rect, look: &Appearance) {
        self.places.push((area, Focus::Files, None));
        self.files.draw(buf, area, self.focus == Focus::Files, look);
    }

    fn draw_agents(&mut self, buf: &mut Buffer, area: Rect, most: usize, look: &Appearance) {
        let focused = self.focus == Focus::Agent;
        if let Some(result) = self.result.as_mut().filter(|_| self.following) {
            self.places.push((area, Focus::Agent, None));
            let title = if self.session.run().pasted.is_some() { "hub_results" } else { "Result" };
            let title = Line::from(look.span(Tone::Strong, title));
            let inner = Panel::new(title).focused(focused).draw(buf, area, look);
            return result.draw(buf, inner, look);
        }
        let (columns, rows) = ((area.width / TILE.0).max(1), (area.height / TILE.1).max(1));
        let tiles = self.tiles(most.min(usize::from(columns) * usize::from(rows)));
        if tiles.is_empty() {
            let inner = Panel::new("Agent").focused(focused).draw(buf, area, look);
            return empty(buf, inner, "No step yet.", "Agents show up here as they start.", look);
        }
        // Side by side is better than stacked only while the tiles stay wide.
        let across = tiles.len().div_ceil(rows.into()).max(tiles.len().min(columns.into()).min(2));
        let even = |count: usize| vec![Constraint::Fill(1); count];
        // A step that hasn't started has only its prompt to show.
        let is_brief = |id: &StepId| self.session.run()[*id].history.spans.is_empty();
        let heights = tiles.chunks(across).map(|band| match band.iter().all(is_brief) {
            true if tiles.len() > across => Constraint::Length(TILE.1),
            _ => Constraint::Fill(1),
        });
        let bands = Layout::vertical(heights).split(area);
        for (band, tiles) in bands.iter().zip(tiles.chunks(across)) {
            for (place, id) in Layout::horizontal(even(tiles.len())).split(*band).iter().zip(tiles)
            {
                self.places.push((*place, Focus::Agent, Some(*id)));
                let focused = focused && self.steps.selected() == Some(*id);
                self.agents.draw(
                    buf,
                    *place,
                    &self.session,
                    &self.session.run()[*id],
                    focused,
                    look,
                );
            }
        }
        let hidden = self.session.run().running.iter().filter(|id| !tiles.contains(id)).count();
        if hidden > 0 && most > 1 {
            let note = Line::from(
                look.span(Tone::Accent, format!(" {hidden} more at work: select one in Steps ")),
            );
            put(
                buf,
                area.inner(Margin::new(2, 0)),
                usize::from(area.height.saturating_sub(1)),
                &note,
                look,
            );
        }
    }

    /// The selected step, the asking one and the running ones; between steps, the last to end.
    fn tiles(&self, most: usize) -> Vec<StepId> {
        let run = self.session.run();
        let just_ended = self
            .last_ended
            .filter(|id| self.following && run.running.is_empty() && !run[*id].is_superseded());
        let selected = self.steps.selected();
        let asking = self.ask_on_show().and_then(|ask| ask.step);
        let mut tiles = Vec::new();
        for id in selected.into_iter().chain(asking).chain(run.running.clone()).chain(just_ended) {
            if tiles.len() < most && !tiles.contains(&id) {
                tiles.push(id);
            }
        }
        tiles.sort_by_key(|id| (Some(*id) != just_ended, *id));
        tiles
    }
}
