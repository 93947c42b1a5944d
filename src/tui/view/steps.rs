//! The delegation tree, a step to a row.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::line::{line_width, row_of};
use super::timeline::Axis;
use super::{Glyphs, Scene, Tone, clock, empty, put, scrollbar, spread, width};
use crate::engine::{Breakpoint, Run, Step, StepId};
use crate::turn::Usage;

const MAX_NAME_WIDTH: usize = 16;
/// Costs and times are left out if they would leave a title less than twice this width.
const MIN_TITLE_WIDTH: usize = 8;
const FIGURE_WIDTH: usize = 6;

/// The list of a run's steps, with its selection. It is drawn as a tree or as a timeline.
#[derive(Debug, Default)]
pub struct Steps {
    rows: Vec<Row>,
    /// The run's start and latest event when the rows were made.
    made_at: Option<(Timestamp, u64)>,
    selected: Option<StepId>,
    /// Whether the next draw scrolls to the selection.
    reveal: bool,
    offset: usize,
    /// Where the rows were last drawn.
    area: Rect,
}

#[derive(Debug)]
struct Row {
    step: StepId,
    /// For each level of nesting, whether more rows follow on it.
    branches: Vec<bool>,
}

impl Steps {
    pub fn selected(&self) -> Option<StepId> {
        self.selected
    }

    pub fn select(&mut self, step: StepId) {
        self.reveal |= self.selected.replace(step) != Some(step);
    }

    pub fn move_by(&mut self, run: &Run, rows: isize) {
        self.refresh(run);
        let index = self.selected_row().unwrap_or(0).saturating_add_signed(rows);
        self.selected = self.rows.get(index).or(self.rows.last()).map(|row| row.step);
        self.reveal = true;
    }

    /// Moves the view and leaves the selection.
    pub fn scroll(&mut self, rows: isize) {
        self.offset = self.offset.saturating_add_signed(rows);
    }

    /// How many rows a page key moves.
    pub fn page(&self) -> isize {
        self.area.height.saturating_sub(1).max(1) as isize
    }

    pub fn hit(&self, at: Position) -> Option<StepId> {
        let row = self.area.contains(at).then(|| usize::from(at.y - self.area.y))?;
        self.rows.get(self.offset.saturating_add(row)).map(|row| row.step)
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, scene: Scene, focused: bool) {
        self.refresh(scene.run);
        let max_width = usize::from(area.width).saturating_sub(2);
        let labels = self.label_width(scene.run).min(max_width * 2 / 3);
        let spare = max_width.saturating_sub(labels + 2);
        let costs =
            spare >= 2 * FIGURE_WIDTH + 2 * MIN_TITLE_WIDTH && scene.run.usage != Usage::default();
        self.draw_rows(buf, area, scene, focused, labels, |step| {
            details(scene, step, max_width.saturating_sub(labels + 1), costs)
        });
    }

    /// The same rows, each with a bar for the time in which it ran.
    pub fn draw_timeline(&mut self, buf: &mut Buffer, area: Rect, scene: Scene, focused: bool) {
        self.refresh(scene.run);
        let max_width = usize::from(area.width).saturating_sub(2);
        let labels = self.label_width(scene.run).min(max_width / 2);
        let axis = Axis::new(scene, max_width.saturating_sub(labels + 1));
        let heading = if area.height >= 5 && !self.rows.is_empty() { 2 } else { 0 };
        for (row, mut line) in axis.heading().into_iter().take(heading.into()).enumerate() {
            line.spans.insert(0, " ".repeat(labels + 2).into());
            put(buf, area, row, &line, scene.appearance);
        }
        let area = Rect { y: area.y + heading, height: area.height - heading, ..area };
        self.draw_rows(buf, area, scene, focused, labels, |step| axis.bar(step));
    }

    fn draw_rows(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        scene: Scene,
        focused: bool,
        labels: usize,
        rest: impl Fn(&Step) -> Line<'static>,
    ) {
        let appearance = scene.appearance;
        let height = usize::from(area.height);
        let resized = std::mem::replace(&mut self.area, area).height != area.height;
        if self.rows.is_empty() {
            return empty(
                buf,
                area,
                "No steps yet",
                "They appear here as they are planned.",
                appearance,
            );
        }
        if (std::mem::take(&mut self.reveal) || resized)
            && let Some(row) = self.selected_row()
        {
            let margin = usize::from(height > 4);
            self.offset = self.offset.max((row + 1 + margin).saturating_sub(height));
            self.offset = self.offset.min(row.saturating_sub(margin));
        }
        self.offset = self.offset.min(self.rows.len().saturating_sub(height));
        for (index, row) in self.rows.iter().skip(self.offset).take(height).enumerate() {
            let mut line = spread(&label(scene, row), &Line::default(), labels, appearance);
            line.spans.insert(0, " ".into());
            line.push_span(" ");
            line.extend(rest(&scene.run[row.step]));
            put(buf, area, index, &line, appearance);
            if self.selected == Some(row.step) {
                appearance.select(buf, row_of(area, index), focused);
            }
        }
        scrollbar(buf, area, self.offset..self.offset + height, self.rows.len(), appearance);
    }

    fn selected_row(&self) -> Option<usize> {
        self.rows.iter().position(|row| Some(row.step) == self.selected)
    }

    fn label_width(&self, run: &Run) -> usize {
        let label =
            |row: &Row| 2 * row.branches.len() + width(run[row.step].name()).min(MAX_NAME_WIDTH);
        self.rows.iter().map(label).max().unwrap_or(0) + id_width(run) + 4
    }

    fn refresh(&mut self, run: &Run) {
        let stamp = Some((run.started, run.seq));
        if self.made_at != stamp {
            self.made_at = stamp;
            self.rows = tree(run);
        }
        if self.selected_row().is_none() {
            // A rewind took the step away: fall back on the nearest one before it.
            let steps = || self.rows.iter().map(|row| row.step);
            self.selected = steps().filter(|id| Some(*id) < self.selected).max().or(steps().next());
            self.reveal = true;
        }
    }
}

/// Orders the steps as a tree. A job's later steps are children of its first step, and each follows
/// the delegates of the step before it.
fn tree(run: &Run) -> Vec<Row> {
    let mut roots = Vec::new();
    let mut children = vec![Vec::new(); run.steps.len()];
    for step in run.live_steps() {
        let follows = step.requester().unwrap_or(step.id);
        match run[follows].job {
            job if job == step.id || run[job].is_superseded() => roots.push(step.id),
            job => children[job.index()].push((follows, step.id)),
        }
    }
    let mut rows = Vec::new();
    let mut stack: Vec<_> =
        roots.iter().rev().map(|&step| Row { step, branches: vec![] }).collect();
    while let Some(row) = stack.pop() {
        let children = &mut children[row.step.index()];
        children.sort();
        stack.extend(children.iter().rev().enumerate().map(|(from_end, &(_, step))| Row {
            step,
            branches: [&row.branches[..], &[from_end > 0]].concat(),
        }));
        rows.push(row);
    }
    rows
}

fn id_width(run: &Run) -> usize {
    run.steps.len().max(1).ilog10() as usize + 1
}

fn label(scene: Scene, row: &Row) -> Line<'static> {
    let appearance = scene.appearance;
    let step = &scene.run[row.step];
    let branches = row.branches.iter().enumerate().map(|(level, more)| {
        let joint = match (level + 1 == row.branches.len(), more) {
            (true, true) => Glyphs::UP | Glyphs::RIGHT | Glyphs::DOWN,
            (true, false) => Glyphs::UP | Glyphs::RIGHT,
            (false, true) => Glyphs::UP | Glyphs::DOWN,
            (false, false) => 0,
        };
        appearance.span(Tone::Border, format!("{} ", appearance.glyphs.joint(joint)))
    });
    let id = appearance.span(Tone::Muted, format!(" {:>1$} ", step.id, id_width(scene.run)));
    branches.chain([scene.glyph(step), id, scene.name(step)]).collect()
}

/// The title, the marks, and then either the figures or why the step waits.
fn details(scene: Scene, step: &Step, max_width: usize, costs: bool) -> Line<'static> {
    let appearance = scene.appearance;
    let history = &step.history;
    let mut figures = format!("{:>1$}", clock(step.elapsed(scene.now)), FIGURE_WIDTH - 1);
    if costs {
        let cost = Some(history.usage).filter(|usage| *usage != Usage::default());
        figures +=
            &format!(" {:>FIGURE_WIDTH$}", cost.map(|cost| cost.to_string()).unwrap_or_default());
    }
    let figures = (!history.spans.is_empty()).then(|| appearance.span(Tone::Muted, figures));
    let why = scene.why(step);

    // The reason for waiting, or else the time and cost, is always shown. Marks have the next
    // priority. A time and cost that come on top are shown only if the title still has room.
    let (last, figures) = if why.is_some() { (why, figures) } else { (figures, None) };
    let cells = |part: &Span| width(&part.content) + 1;
    let mut left = max_width.saturating_sub(last.as_ref().map_or(0, cells));
    let mut parts = marks(scene, step);
    parts.retain(|mark| {
        let fits = cells(mark) <= left;
        if fits {
            left -= cells(mark);
        }
        fits
    });
    parts.extend(last);
    parts.extend(figures.filter(|figures| cells(figures) + 2 * MIN_TITLE_WIDTH <= left));
    let right: Line = parts.into_iter().flat_map(|part| [" ".into(), part]).skip(1).collect();
    let tone =
        if step.result().is_some() && !step.is_completed() { Tone::Muted } else { Tone::Text };
    let has_room = max_width > line_width(&right) + MIN_TITLE_WIDTH / 2;
    let title = if has_room {
        appearance.span(tone, scene.run.title_of(step).replace('`', ""))
    } else {
        Span::default()
    };
    spread(&title.into(), &right, max_width, appearance)
}

fn marks(scene: Scene, step: &Step) -> Vec<Span<'static>> {
    let run = scene.run;
    let appearance = scene.appearance;
    let stops_here = |breakpoint: &Breakpoint| match breakpoint {
        Breakpoint::Step(id) => *id == step.id,
        Breakpoint::Agent(agent) => step.is_pending() && step.agent() == Some(agent),
        Breakpoint::Depth(depth) => step.is_pending() && step.spec.depth >= *depth,
        Breakpoint::Plan | Breakpoint::Cost(_) | Breakpoint::Failure | Breakpoint::Path(_) => false,
    };
    let mut marks = Vec::new();
    if run.stepping.breakpoints().iter().any(stops_here) {
        marks.push(appearance.span(Tone::Error, appearance.glyphs.breakpoint));
    }
    let failures = step.history.failures.len();
    let attempt = failures + usize::from(step.is_running() || step.is_completed());
    if failures > 0 && attempt > 1 {
        marks.push(appearance.span(Tone::Warning, format!("try {attempt}")));
    }
    if let earlier @ 1.. = run.earlier_takes(step.id).len() {
        marks.push(appearance.span(Tone::Accent, format!("take {}", earlier + 1)));
    }
    let route = [&step.reroute.backend, &step.reroute.model].map(Option::as_deref);
    let route: Vec<_> = route.into_iter().flatten().collect();
    if !route.is_empty() {
        marks.push(appearance.span(Tone::Accent, format!("on {}", route.join("/"))));
    }
    marks
}
