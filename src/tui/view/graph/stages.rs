//! Lays out a team's stages from top to bottom, in as much detail as there is room for.

use ratatui::layout::Rect;

use super::painter::GraphPainter;
use super::row::{self, DetailLevel, Row, widest};
use super::{board, consensus, debate, flow, pattern, vote};
use crate::engine::patterns::PatternConfig;
use crate::engine::patterns::blackboard::Blackboard;
use crate::engine::patterns::command::Command;
use crate::engine::patterns::debate::Debate;
use crate::engine::patterns::expert_pool::ExpertPool;
use crate::engine::patterns::fan_out::{Each, FanOut};
use crate::engine::patterns::single::Single;
use crate::engine::patterns::vote::Vote;
use crate::engine::{Approval, AskKind, StageRun, StopReason};
use crate::tui::view::{Glyphs, Scene, Tone};

const MIN_WIDTH: usize = 24;
pub const MIN_HEIGHT: usize = 3;
const MAX_WIDTH_WITHOUT_MARGINS: u16 = 40;
const MAX_WIDTH: usize = 72;
/// The width of the left margin, which holds the arrows along which work is sent back.
const GUTTER: usize = 2;

/// Lays out the stages. Returns `None` if the hub-and-spoke view should be used instead, as for a
/// single agent with delegates, a very large fan-out or a small area.
pub fn rows(scene: Scene, area: Rect) -> Option<Vec<Row>> {
    let run = scene.run;
    let height = usize::from(area.height);
    let margins = if area.width > MAX_WIDTH_WITHOUT_MARGINS { 2 } else { 0 };
    let width = usize::from(area.width - margins).min(MAX_WIDTH);
    if run.pasted.is_some() || width < MIN_WIDTH || height < MIN_HEIGHT {
        return None;
    }
    let stage_runs = run.current_stage_runs();
    let painter = |(index, stage)| GraphPainter {
        scene,
        stage,
        stage_run: stage_runs.iter().find(|stage_run| stage_run.index == index).copied(),
        width,
    };
    let stages: Vec<_> = run.team.stages.iter().enumerate().map(painter).collect();
    let current = run.latest_stage_run().map_or(0, |stage_run| stage_run.index);
    let painter = *stages.get(current)?;
    if stages.len() == 1 {
        return match &painter.stage.pattern {
            PatternConfig::Single(_) | PatternConfig::ExpertPool(_) => None,
            PatternConfig::FanOut(FanOut { agents, .. }) if agents.len() >= height => None,
            _ => Some(single_stage(painter, height)),
        };
    }

    let has_loops = run.team.stages.iter().any(|stage| stage.on_fail.is_some());
    let line = Pipeline { stages: &stages, current, gutter: if has_loops { GUTTER } else { 0 } };
    // Each candidate says whether all stages are open or only the current one, and in what detail.
    let details = [
        (true, DetailLevel::Full),
        (true, DetailLevel::Normal),
        (true, DetailLevel::Compact),
        (false, DetailLevel::Normal),
        (false, DetailLevel::Compact),
    ];
    let mut layouts = details.into_iter().map(|(all_open, detail)| line.rows(all_open, detail));
    Some(layouts.find(|rows| rows.len() <= height).unwrap_or_else(|| {
        std::iter::once(line.strip()).chain(single_stage(painter, height - 1)).collect()
    }))
}

fn figure(painter: GraphPainter) -> Vec<Row> {
    match &painter.stage.pattern {
        PatternConfig::FanOut(fan_out) | PatternConfig::Each(Each { fan_out, .. }) => {
            flow::fan(painter, &fan_out.agents, fan_out.aggregator.as_ref())
        }
        PatternConfig::Vote(Vote { mediator, voters }) => vote::figure(painter, mediator, voters),
        PatternConfig::Debate(Debate { advocates, challenger, judges }) => {
            debate::figure(painter, advocates, challenger, judges)
        }
        PatternConfig::Blackboard(Blackboard { members, .. }) => board::figure(painter, members),
        PatternConfig::Race(config) => super::race::figure(painter, config),
        PatternConfig::ConsensusLoop(panel) => consensus::figure(painter, panel),
        // A team's preview shows the possible delegates. A run shows only those that were asked.
        PatternConfig::Single(Single { agent }) if painter.scene.run.steps.is_empty() => {
            flow::tree(painter, agent, &painter.stage.delegates)
        }
        PatternConfig::Single(Single { agent })
        | PatternConfig::Command(Command { run: agent }) => flow::tree(painter, agent, &[]),
        PatternConfig::ExpertPool(ExpertPool { router, experts, .. }) => {
            flow::tree(painter, router, experts)
        }
    }
}

/// One stage's figure under its title, with no frame.
fn single_stage(painter: GraphPainter, height: usize) -> Vec<Row> {
    let appearance = painter.scene.appearance;
    let figure = figure(painter);
    let title = painter.text(Tone::Strong, painter.stage.pattern.name()) + status_summary(painter);
    let gap = Row::default().shown_from(DetailLevel::Full);
    let figure: Vec<_> = std::iter::once(gap).chain(figure).collect();
    let mut bodies = [DetailLevel::Full, DetailLevel::Normal]
        .into_iter()
        .map(|detail| row::rows_for_detail(&figure, detail));
    let body = bodies.find(|rows| rows.len() < height).unwrap_or_else(|| {
        row::window(row::rows_for_detail(&figure, DetailLevel::Compact), height - 1, painter.scene)
    });
    let cells = widest(&body).min(painter.width);
    let body = body.into_iter().map(|row| row.padded(cells, appearance));
    std::iter::once(title).chain(body).map(|row| row.centred(painter.width, appearance)).collect()
}

fn name(painter: GraphPainter<'_>) -> &str {
    painter.stage.id.as_deref().unwrap_or(painter.stage.pattern.name())
}

/// Short remarks on the stage's progress, its approval and how often it has sent work back.
fn status_summary(painter: GraphPainter) -> Row {
    let run = painter.scene.run;
    let Some(stage_run) = painter.stage_run else { return Row::default() };
    let approval = match stage_run.rounds.last().and_then(|round| round.approval.as_ref()) {
        Some(Approval::Granted) => Some((Tone::Muted, "approved".to_owned())),
        _ => awaits_approval(stage_run).then(|| (Tone::Warning, "to approve".to_owned())),
    };
    let sent = run.send_backs(stage_run.index);
    let sent = (sent > 0).then(|| {
        (Tone::Warning, format!("sent back {sent}/{}", stage_run.stage.send_back_limit()))
    });
    let remarks = pattern::status_summary(stage_run).into_iter().chain(approval).chain(sent);
    remarks.fold(Row::default(), |row, (tone, words)| row + painter.remark(tone, words))
}

fn awaits_approval(stage_run: StageRun) -> bool {
    let mut asks = stage_run.run.inbox().filter(|ask| ask.kind == AskKind::Approval);
    asks.any(|ask| ask.step.is_some_and(|step| stage_run.run[step].spec.stage == stage_run.index))
}

struct Pipeline<'a> {
    stages: &'a [GraphPainter<'a>],
    current: usize,
    gutter: usize,
}

impl Pipeline<'_> {
    /// A stage's state in one cell, and its name.
    fn label(&self, index: usize) -> Row {
        let painter = self.stages[index];
        let tone = if index == self.current { Tone::Strong } else { Tone::Muted };
        self.glyph(index) + " " + painter.text(tone, name(painter))
    }

    fn glyph(&self, index: usize) -> Row {
        let painter = self.stages[index];
        let run = painter.scene.run;
        let glyphs = painter.scene.appearance.glyphs;
        let Some(stage_run) = painter.stage_run else {
            return painter.text(Tone::Muted, glyphs.dot);
        };
        let open = stage_run
            .jobs()
            .filter(|job| run.job_result(*job).is_none())
            .map(|job| painter.current_step(job));
        let has_failed = || {
            let is_stopped =
                index == self.current && matches!(run.stop(), Some(StopReason::Failed { .. }));
            let has_sent_back = index > self.current && run.send_backs(index) > 0;
            is_stopped || has_sent_back || stage_run.objection().is_some()
        };
        match open.rev().max_by_key(|step| (!step.asks.is_empty(), step.is_running())) {
            Some(step) => painter.scene.glyph(step).into(),
            None if awaits_approval(stage_run) => painter.text(Tone::Warning, glyphs.ask),
            None if has_failed() => painter.text(Tone::Error, glyphs.failed),
            // This stage passed, but a later one has sent the work back since.
            None if index > self.current => painter.text(Tone::Muted, glyphs.redone),
            None => painter.text(Tone::Success, glyphs.done),
        }
    }

    /// All the stages in one row, with names as far as they fit.
    fn strip(&self) -> Row {
        let painter = self.stages[self.current];
        let joined = |arrow, is_named: &dyn Fn(usize) -> bool| {
            (0..self.stages.len()).fold(Row::default(), |row, index| {
                let row = if index == 0 { row } else { row + painter.wire(arrow, painter.dim()) };
                row + if is_named(index) { self.label(index) } else { self.glyph(index) }
            })
        };
        let strips = [
            joined(" ▸ ", &|_| true),
            joined(" ▸ ", &|index| index == self.current),
            joined("", &|_| false),
        ];
        let place = || {
            painter
                .text(Tone::Muted, format!("stage {} of {}", self.current + 1, self.stages.len()))
        };
        let strip = strips.into_iter().find(|strip| strip.width() <= painter.width);
        strip.unwrap_or_else(place).centred(painter.width, painter.scene.appearance)
    }

    fn rows(&self, all_open: bool, detail: DetailLevel) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut heads = Vec::new();
        for (index, painter) in self.stages.iter().enumerate() {
            if index > 0 && detail > DetailLevel::Compact {
                let is_lit = index == self.current && !painter.scene.run.is_stopped();
                let style =
                    if is_lit { painter.scene.appearance[Tone::Accent] } else { painter.dim() };
                rows.push(painter.wire("  ▾", style));
            }
            heads.push(rows.len());
            if all_open || index == self.current {
                rows.extend(self.card(index, detail))
            } else {
                rows.push(self.closed(index))
            }
        }
        let beside = |(place, row)| self.send_back_gutter(&heads, place) + row;
        rows.into_iter().enumerate().map(beside).collect()
    }

    fn card(&self, index: usize, detail: DetailLevel) -> Vec<Row> {
        let outer = self.stages[index];
        let appearance = outer.scene.appearance;
        let inner = outer.width - self.gutter - 2;
        let painter = GraphPainter { width: inner - 2, ..outer };
        let style = if index == self.current { appearance[Tone::Accent] } else { painter.dim() };
        let wire = |drawing| painter.wire(drawing, style);
        let title = Row::from(" ") + self.label(index) + status_summary(painter);
        let body = row::rows_for_detail(&figure(painter), detail).into_iter();
        let body = body.map(|row| wire("│ ") + row.padded(painter.width, appearance) + wire(" │"));
        let top = wire("╭") + painter.extend_with_line(title, inner, style) + wire("╮");
        let foot = wire("╰") + painter.line(inner, style) + wire("╯");
        std::iter::once(top).chain(body).chain([foot]).collect()
    }

    /// A stage in one row, which stands for its last job.
    fn closed(&self, index: usize) -> Row {
        let painter = self.stages[index];
        let job = painter.stage_run.and_then(|stage_run| stage_run.jobs().next_back());
        let remarks = match status_summary(painter) {
            remarks if remarks.width() > 0 => remarks,
            _ => {
                let who = match &painter.stage.pattern {
                    PatternConfig::Single(Single { agent: who })
                    | PatternConfig::Command(Command { run: who }) => who,
                    pattern => pattern.name(),
                };
                let who = (who != name(painter)).then(|| painter.remark(Tone::Muted, who));
                who.unwrap_or_default() + painter.note(job)
            }
        };
        let label = self.label(index).linked_to_step(job.map(|job| painter.current_step(job).id));
        (Row::from("  ") + label + remarks)
            .cut(painter.width - self.gutter, painter.scene.appearance)
    }

    /// The gutter beside one row. `heads` are the rows at which the stages begin.
    fn send_back_gutter(&self, heads: &[usize], row: usize) -> Row {
        let painter = self.stages[self.current];
        let mut directions = 0;
        let mut end = " ";
        let mut is_taken = false;
        for (from, stage) in self.stages.iter().enumerate() {
            let Some(to) = stage.stage.on_fail.filter(|to| *to < from) else { continue };
            let top = heads[to];
            let bottom = heads[from];
            if !(top..=bottom).contains(&row) {
                continue;
            }
            let arms = [(row > top, Glyphs::UP), (row < bottom, Glyphs::DOWN)];
            directions = arms
                .iter()
                .filter(|(has, _)| *has)
                .fold(directions, |directions, (_, arm)| directions | arm);
            if row == top || row == bottom {
                directions |= Glyphs::RIGHT;
                end = if row == top || end == "▸" { "▸" } else { "─" };
            }
            is_taken |=
                painter.scene.run.send_backs(from) > 0 && (to..from).contains(&self.current);
        }
        let style = if is_taken { painter.scene.appearance[Tone::Warning] } else { painter.dim() };
        let drawing = format!("{}{end}", Glyphs::UNICODE.joint(directions));
        if self.gutter == 0 { Row::default() } else { painter.wire(&drawing, style) }
    }
}
