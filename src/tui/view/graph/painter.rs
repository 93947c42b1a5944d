//! The drawing primitives that the figures of all patterns share: agent labels, notes and
//! connecting lines.

use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::pattern;
use super::row::Row;
use crate::engine::patterns::consensus_loop::ConsensusLoop;
use crate::engine::{Stage, StageRun, Step, StepId, StepResult, StepRole};
use crate::tui::view::{Glyphs, Scene, Tone};

/// Below this width, names lose the prefix that they all share.
const MIN_WIDTH_FOR_FULL_NAMES: usize = 60;

/// Builds the parts of one stage's figure, for a given width.
#[derive(Clone, Copy)]
pub struct GraphPainter<'a> {
    pub scene: Scene<'a>,
    pub stage: &'a Stage,
    /// `None` until the stage begins.
    pub stage_run: Option<StageRun<'a>>,
    pub width: usize,
}

impl<'a> GraphPainter<'a> {
    pub fn text(self, tone: Tone, text: impl AsRef<str>) -> Row {
        self.scene.appearance.span(tone, text).into()
    }

    /// Draws lines and arrows. `drawing` is written in Unicode, and is translated to the terminal's
    /// glyphs.
    pub fn wire(self, drawing: &str, style: Style) -> Row {
        let unicode = &Glyphs::UNICODE;
        let own = self.scene.appearance.glyphs;
        let glyph = |piece| match piece {
            "▸" => own.right,
            "◂" => own.left,
            "▾" => own.down,
            "▴" => own.up,
            _ => (0..16)
                .find(|directions| unicode.joint(*directions) == piece)
                .map_or(piece, |directions| own.joint(directions)),
        };
        let pieces = drawing.split_inclusive(|_| true).map(glyph);
        Span::styled(pieces.collect::<String>(), style).into()
    }

    pub fn line(self, cells: usize, style: Style) -> Row {
        self.wire(&"─".repeat(cells), style)
    }

    /// Extends a row with a horizontal line to a width of `cells`.
    pub fn extend_with_line(self, row: Row, cells: usize, style: Style) -> Row {
        let row = row.cut(cells.saturating_sub(1), self.scene.appearance) + " ";
        let rest = cells.saturating_sub(row.width());
        row + self.line(rest, style)
    }

    pub fn dim(self) -> Style {
        self.scene.appearance[Tone::Border]
    }

    /// The style of a job's connecting lines, which take its agent's colour while it runs.
    pub fn wire_style(self, job: Option<StepId>) -> Style {
        match job.map(|job| self.current_step(job)) {
            Some(step) if !step.asks.is_empty() => self.scene.appearance[Tone::Warning],
            Some(step) if step.is_running() => self.scene.step_color(step),
            _ => self.dim(),
        }
    }

    /// The stage's latest job with this role.
    pub fn latest(self, role: impl Into<StepRole>) -> Option<StepId> {
        let role = role.into();
        self.stage_run?.jobs().rfind(|job| self.scene.run[*job].spec.role == role)
    }

    /// The step that represents a job: one that is running or asking, or else its last.
    pub fn current_step(self, job: StepId) -> &'a Step {
        let run = self.scene.run;
        let mut steps = run.job(job);
        steps.find(|step| step.is_running() || !step.asks.is_empty()).unwrap_or(run.last_of(job))
    }

    pub fn name(self, agent: &str) -> &str {
        let mut parts = self.stage.pattern.participants();
        if let Some(consensus_loop) = ConsensusLoop::of(self.stage) {
            parts.retain(|part| {
                consensus_loop.validators.iter().any(|validator| validator.name() == part.agent)
            });
        }
        let is_shared = |prefix: &str| {
            let mut names = parts.iter().map(|part| part.agent.split_once('-'));
            names.all(|name| name.is_some_and(|(start, _)| start == prefix))
        };
        match agent.split_once('-') {
            Some((prefix, rest))
                if self.width < MIN_WIDTH_FOR_FULL_NAMES
                    && parts.len() > 1
                    && rest.starts_with(char::is_alphabetic)
                    && is_shared(prefix) =>
            {
                rest
            }
            _ => agent,
        }
    }

    /// An agent's name, with the state of its job if it has one yet.
    pub fn agent_label(self, agent: &str, job: Option<StepId>) -> Row {
        let Scene { run, appearance, .. } = self.scene;
        let Some(job) = job else {
            return self
                .text(Tone::Muted, format!("{} {}", appearance.glyphs.dot, self.name(agent)));
        };
        // The operator may have given the job to another agent.
        let step = self.current_step(job);
        let agent = run[job].agent().unwrap_or(agent);
        let bold = if step.is_running() { Modifier::BOLD } else { Modifier::empty() };
        let style = self.scene.step_color(&run[job]).add_modifier(bold);
        let name = appearance.span(Tone::Text, self.name(agent)).style(style);
        (Row::from(self.scene.glyph(step)) + " " + name).linked_to_step(Some(step.id))
    }

    /// A short remark on a job, such as its failure or the outcome of its review.
    pub fn note(self, job: Option<StepId>) -> Row {
        let (run, Some(step)) = (self.scene.run, job.map(|job| self.current_step(job))) else {
            return Row::default();
        };
        let note = match (step.result(), step.spec.role) {
            (None, StepRole::Reflect) => Some((Tone::Accent, "being checked".into())),
            (None, StepRole::Replan) => Some((Tone::Warning, "re-planning".into())),
            (Some(StepResult::Failed { .. }), _) => {
                Some((Tone::Error, step.status().name().into()))
            }
            (None | Some(StepResult::Completed), _) => pattern::caption(run, step),
            (Some(_), _) => Some((Tone::Muted, step.status().name().into())),
        };
        note.map(|(tone, words)| self.remark(tone, words)).unwrap_or_default()
    }

    pub fn remark(self, tone: Tone, words: impl AsRef<str>) -> Row {
        self.text(Tone::Muted, format!(" {} ", self.scene.appearance.glyphs.dot))
            + self.text(tone, words)
    }
}

/// Picks one of four strings by a row's position in a group: the only row, the first, a middle one
/// or the last.
pub fn by_position(place: usize, rows: usize, [alone, first, between, last]: [&str; 4]) -> &str {
    match (place, rows - place) {
        (0, 1) => alone,
        (0, _) => first,
        (_, 1) => last,
        _ => between,
    }
}
