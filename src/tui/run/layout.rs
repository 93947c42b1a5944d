//! Arranges a run's panes for any terminal size.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Line;

use super::{Focus, Mode, RunScreen};
use crate::engine::StepId;
use crate::tui::action::Action;
use crate::tui::keymap::Keymap;
use crate::tui::view::{Appearance, Graph, Panel, Steps, Tone, empty, put};

/// The smallest width and height at which an agent's pane is readable.
const MIN_TILE_SIZE: (u16, u16) = (56, 8);
/// Narrower than this, only the pane in focus is shown.
const MIN_TWO_COLUMN_WIDTH: u16 = 70;
/// From this height on, the files pane is visible even without the focus.
const MIN_HEIGHT_FOR_FILES: u16 = 30;

const MAX_UNFOCUSED_FILES_HEIGHT: u16 = 14;
/// The widest that the column of the graph and the steps gets. The transcripts take the rest.
const MAX_STEPS_WIDTH: u16 = 64;
const MIN_STEPS_WIDTH_FOR_WIDE_GRAPH: u16 = 38;
/// The range of that column's width if there is no graph in it.
const MIN_STEPS_WIDTH_WITHOUT_GRAPH: u16 = 24;
const MAX_STEPS_WIDTH_WITHOUT_GRAPH: u16 = 44;
/// In a lower column, the steps get all the rows.
const MIN_HEIGHT_FOR_GRAPH: u16 = 16;
const MAX_GRAPH_HEIGHT: u16 = 25;
/// A timeline under the steps has room for at least this many of them, so that it seldom grows.
const MIN_TIMELINE_STEPS: usize = 8;
/// The rows that the timeline's border and axis take.
const TIMELINE_FRAME_ROWS: usize = 4;

impl RunScreen {
    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        appearance: &Appearance,
        covered: bool,
    ) {
        self.pane_areas.clear();
        self.agents.begin_frame();
        self.message_box.begin_frame();
        match &mut self.mode {
            Mode::Overview => self.draw_overview(buf, area, keymap, appearance),
            Mode::Inbox => self.inbox.draw(buf, area, &self.session, keymap, appearance),
            Mode::Take(step) => {
                self.agents.draw(buf, area, &self.session, step, !covered, appearance)
            }
            Mode::Race(view) => view.draw(buf, area, &self.session, &mut self.agents, appearance),
            Mode::Review(review) => review.draw(buf, area, appearance),
        }
    }

    fn draw_overview(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        if self.zoomed || area.width < MIN_TWO_COLUMN_WIDTH {
            let pane = if self.message_box.is_focused() { Focus::Agent } else { self.focus };
            return match pane {
                Focus::Steps => self.draw_steps_column(buf, area, keymap, appearance),
                Focus::Agent => self.draw_conversation(buf, area, 1, keymap, appearance),
                Focus::Files => self.draw_files(buf, area, appearance),
            };
        }
        let parts = [self.steps_column_width(area, appearance).into(), Constraint::Fill(1)];
        let [steps, rest] = Layout::horizontal(parts).areas(area);
        self.draw_steps_column(buf, steps, keymap, appearance);
        let files = match (self.focus == Focus::Files, area.height >= MIN_HEIGHT_FOR_FILES) {
            (true, false) => return self.draw_files(buf, rest, appearance),
            (true, true) => area.height - area.height / 3,
            (false, true) => (area.height / 4).min(MAX_UNFOCUSED_FILES_HEIGHT),
            (false, false) => 0,
        };
        let [agents, files] = Layout::vertical([Constraint::Fill(1), files.into()]).areas(rest);
        self.draw_conversation(buf, agents, usize::MAX, keymap, appearance);
        if !files.is_empty() {
            self.draw_files(buf, files, appearance);
        }
    }

    /// The column of the graph and the steps takes three eighths of the width, or a quarter if it
    /// has no graph.
    fn steps_column_width(&self, area: Rect, appearance: &Appearance) -> u16 {
        let least =
            if Graph::is_wide(self.session.run()) { MIN_STEPS_WIDTH_FOR_WIDE_GRAPH } else { 0 };
        let width = (area.width / 8 * 3).clamp(least, MAX_STEPS_WIDTH);
        if self.graph_height(Rect { width, ..area }, appearance) > 0 {
            width
        } else {
            (area.width / 4).clamp(MIN_STEPS_WIDTH_WITHOUT_GRAPH, MAX_STEPS_WIDTH_WITHOUT_GRAPH)
        }
    }

    /// The height of the graph's pane in this column, or 0 if it isn't shown. The pane takes only
    /// the rows that the graph needs, and at most half of the column.
    fn graph_height(&self, column: Rect, appearance: &Appearance) -> u16 {
        if column.height < MIN_HEIGHT_FOR_GRAPH {
            return 0;
        }
        let largest = Rect { height: (column.height / 2).min(MAX_GRAPH_HEIGHT), ..column };
        let inner = largest.inner(Margin::new(1, 1));
        match Graph::height(self.session.scene(appearance), inner) {
            0 => 0,
            rows => rows + (largest.height - inner.height),
        }
    }

    /// Draws the graph above the steps, and the timeline below them if all of it fits.
    fn draw_steps_column(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        self.pane_areas.push((area, Focus::Steps, None));
        let graph = self.graph_height(area, appearance);
        let [graph, steps] = Layout::vertical([graph.into(), Constraint::Fill(1)]).areas(area);
        let scene = self.session.scene(appearance);
        let focused = self.has_focus(Focus::Steps);
        let idle = match Graph::idle_agents(scene.run) {
            0 => String::new(),
            agents => format!("{agents} idle"),
        };
        let inner = Panel::new("Graph").right(idle).draw(buf, graph, appearance);
        self.graph.draw(buf, inner, scene, self.steps.selected());

        let rows = scene.run.live_steps().count().max(MIN_TIMELINE_STEPS) + TIMELINE_FRAME_ROWS;
        let has_room = usize::from(steps.height) >= 2 * rows;
        let below = if has_room && !self.timeline { rows as u16 } else { 0 };
        let [steps, below] = Layout::vertical([Constraint::Fill(1), below.into()]).areas(steps);
        if !below.is_empty() {
            let inner = Panel::new("Timeline").draw(buf, below, appearance);
            let mut timeline = Steps::default();
            if let Some(step) = self.steps.selected() {
                timeline.select(step);
            }
            timeline.draw_timeline(buf, inner, scene, false);
        }

        let (title, other) =
            if self.timeline { ("Timeline", "steps") } else { ("Steps", "timeline") };
        let switch = vec![
            appearance.span(Tone::Key, keymap.label(Action::Timeline)),
            format!(" {other}").into(),
        ];
        let mut panel = Panel::new(title).right(switch).focused(focused);
        if !scene.run.stepping.breakpoints().is_empty() {
            let names: Vec<_> =
                scene.run.stepping.breakpoints().iter().map(ToString::to_string).collect();
            panel = panel.bottom(format!("{} {}", appearance.glyphs.breakpoint, names.join(", ")));
        }
        let inner = panel.draw(buf, steps, appearance);
        if self.timeline {
            self.steps.draw_timeline(buf, inner, scene, focused)
        } else {
            self.steps.draw(buf, inner, scene, focused)
        }
    }

    fn draw_files(&mut self, buf: &mut Buffer, area: Rect, appearance: &Appearance) {
        self.pane_areas.push((area, Focus::Files, None));
        self.files.draw(buf, area, self.focus == Focus::Files, appearance);
    }

    /// Draws the agents' panes, and the message box under them.
    fn draw_conversation(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        max_tiles: usize,
        keymap: &Keymap,
        appearance: &Appearance,
    ) {
        let parts = [Constraint::Fill(1), self.message_box_height(area, appearance).into()];
        let [agents, message_box] = Layout::vertical(parts).areas(area);
        self.draw_agents(buf, agents, max_tiles, appearance);
        self.draw_message_box(buf, [agents, message_box], keymap, appearance);
    }

    fn draw_agents(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        max_tiles: usize,
        appearance: &Appearance,
    ) {
        let focused = self.has_focus(Focus::Agent);
        if self.shows_result()
            && let Some(result) = &mut self.result
        {
            self.pane_areas.push((area, Focus::Agent, None));
            let title = if self.session.run().pasted.is_some() { "hub_results" } else { "Result" };
            let title = Line::from(appearance.span(Tone::Strong, title));
            let inner = Panel::new(title).focused(focused).draw(buf, area, appearance);
            return result.draw(buf, inner, appearance);
        }
        let (columns, rows) =
            ((area.width / MIN_TILE_SIZE.0).max(1), (area.height / MIN_TILE_SIZE.1).max(1));
        let tiles = self.tiles(max_tiles.min(usize::from(columns) * usize::from(rows)));
        if tiles.is_empty() {
            let inner = Panel::new("Agent").focused(focused).draw(buf, area, appearance);
            return empty(
                buf,
                inner,
                "No step yet.",
                "Agents show up here as they start.",
                appearance,
            );
        }
        // Side by side is better than stacked only while the tiles stay wide.
        let across = tiles.len().div_ceil(rows.into()).max(tiles.len().min(columns.into()).min(2));
        let even = |count: usize| vec![Constraint::Fill(1); count];
        // A step that hasn't started has only its prompt to show.
        let is_unstarted = |id: &StepId| self.session.run()[*id].history.spans.is_empty();
        let heights = tiles.chunks(across).map(|band| match band.iter().all(is_unstarted) {
            true if tiles.len() > across => Constraint::Length(MIN_TILE_SIZE.1),
            _ => Constraint::Fill(1),
        });
        let bands = Layout::vertical(heights).split(area);
        for (band, tiles) in bands.iter().zip(tiles.chunks(across)) {
            for (place, id) in Layout::horizontal(even(tiles.len())).split(*band).iter().zip(tiles)
            {
                self.pane_areas.push((*place, Focus::Agent, Some(*id)));
                let focused = focused && self.steps.selected() == Some(*id);
                self.agents.draw(
                    buf,
                    *place,
                    &self.session,
                    &self.session.run()[*id],
                    focused,
                    appearance,
                );
            }
        }
        let hidden = self.session.run().running.iter().filter(|id| !tiles.contains(id)).count();
        if hidden > 0 && max_tiles > 1 {
            let note = Line::from(
                appearance
                    .span(Tone::Accent, format!(" {hidden} more running: select one in Steps ")),
            );
            put(
                buf,
                area.inner(Margin::new(2, 0)),
                usize::from(area.height.saturating_sub(1)),
                &note,
                appearance,
            );
        }
    }

    /// Chooses the steps that get an agent pane: the selected step, the step of the current ask and
    /// the running steps. If none is running, the step that ended last is included, unless the
    /// selection follows a conversation.
    fn tiles(&self, max_tiles: usize) -> Vec<StepId> {
        let run = self.session.run();
        let is_between_steps =
            self.following && self.followed_thread.is_none() && run.running.is_empty();
        let just_ended = if is_between_steps {
            // The selected step's pane already shows the step before it in its conversation.
            let shown = self.selected().and_then(|step| run.previous_conversation(step));
            let is_shown = |id: StepId| shown.is_some_and(|step| step.id == id);
            self.last_ended.filter(|id| !run[*id].is_superseded() && !is_shown(*id))
        } else {
            None
        };
        let selected = self.steps.selected();
        let asking = self.current_ask().and_then(|ask| ask.step);
        // A check must not take rows from the answer that the operator is reading.
        let gets_tile = |id: &StepId| self.followed_thread.is_none() || run[*id].agent().is_some();
        let running = run.running.iter().copied().filter(gets_tile);
        let mut tiles = Vec::new();
        for id in selected.into_iter().chain(asking).chain(running).chain(just_ended) {
            if tiles.len() < max_tiles && !tiles.contains(&id) {
                tiles.push(id);
            }
        }
        tiles.sort_by_key(|id| (Some(*id) != just_ended, *id));
        tiles
    }
}
