//! Lays out a team's stages from top to bottom, in as much detail as there is room for.

use ratatui::layout::Rect;

use super::painter::GraphPainter;
use super::row::{self, Room, Row, widest};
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

const NARROWEST: usize = 24;
const NO_MARGINS: u16 = 40;
const WIDEST: usize = 72;
/// For the lines along which work is sent back.
const GUTTER: usize = 2;

/// `None` where the wheel says more: for one agent with its delegates, and for a crowd.
pub fn rows(scene: Scene, area: Rect) -> Option<Vec<Row>> {
    let (run, height) = (scene.run, usize::from(area.height));
    let margins = if area.width > NO_MARGINS { 2 } else { 0 };
    let width = usize::from(area.width - margins).min(WIDEST);
    if run.pasted.is_some() || width < NARROWEST || height < 3 {
        return None;
    }
    let passes = run.current_stage_runs();
    let pen = |(index, stage)| GraphPainter {
        scene,
        stage,
        pass: passes.iter().find(|pass| pass.index == index).copied(),
        width,
    };
    let stages: Vec<_> = run.team.stages.iter().enumerate().map(pen).collect();
    let current = run.latest_stage_run().map_or(0, |pass| pass.index);
    let pen = *stages.get(current)?;
    if stages.len() == 1 {
        return match &pen.stage.pattern {
            PatternConfig::Single(_) | PatternConfig::ExpertPool(_) => None,
            PatternConfig::FanOut(FanOut { agents, .. }) if agents.len() >= height => None,
            _ => Some(alone(pen, height)),
        };
    }

    let has_loops = run.team.stages.iter().any(|stage| stage.on_fail.is_some());
    let line = Pipeline { stages: &stages, current, gutter: if has_loops { GUTTER } else { 0 } };
    let details = [
        (true, Room::Ample),
        (true, Room::Fair),
        (true, Room::Tight),
        (false, Room::Fair),
        (false, Room::Tight),
    ];
    let mut layouts = details.into_iter().map(|(all_open, room)| line.rows(all_open, room));
    Some(
        layouts.find(|rows| rows.len() <= height).unwrap_or_else(|| {
            std::iter::once(line.strip()).chain(alone(pen, height - 1)).collect()
        }),
    )
}

fn figure(pen: GraphPainter) -> Vec<Row> {
    match &pen.stage.pattern {
        PatternConfig::FanOut(fan_out) | PatternConfig::Each(Each { fan_out, .. }) => {
            flow::fan(pen, &fan_out.agents, fan_out.aggregator.as_ref())
        }
        PatternConfig::Vote(Vote { mediator, voters }) => vote::figure(pen, mediator, voters),
        PatternConfig::Debate(Debate { advocates, challenger, judges }) => {
            debate::figure(pen, advocates, challenger, judges)
        }
        PatternConfig::Blackboard(Blackboard { members, .. }) => board::figure(pen, members),
        PatternConfig::ConsensusLoop(panel) => consensus::figure(pen, panel),
        // A preview shows whom it may ask; a run, whom it has asked.
        PatternConfig::Single(Single { agent }) if pen.scene.run.steps.is_empty() => {
            flow::tree(pen, agent, &pen.stage.delegates)
        }
        PatternConfig::Single(Single { agent })
        | PatternConfig::Command(Command { run: agent }) => flow::tree(pen, agent, &[]),
        PatternConfig::ExpertPool(ExpertPool { router, experts, .. }) => {
            flow::tree(pen, router, experts)
        }
    }
}

/// One stage's figure under its title, with no frame.
fn alone(pen: GraphPainter, height: usize) -> Vec<Row> {
    let look = pen.scene.look;
    let figure = figure(pen);
    let title = pen.text(Tone::Strong, pen.stage.pattern.name()) + standing(pen);
    let gap = Row::default().needing(Room::Ample);
    let figure: Vec<_> = std::iter::once(gap).chain(figure).collect();
    let mut bodies = [Room::Ample, Room::Fair].into_iter().map(|room| row::within(&figure, room));
    let body = bodies
        .find(|rows| rows.len() < height)
        .unwrap_or_else(|| row::window(row::within(&figure, Room::Tight), height - 1, pen.scene));
    let cells = widest(&body).min(pen.width);
    let body = body.into_iter().map(|row| row.padded(cells, look));
    std::iter::once(title).chain(body).map(|row| row.centred(pen.width, look)).collect()
}

fn name(pen: GraphPainter<'_>) -> &str {
    pen.stage.id.as_deref().unwrap_or(pen.stage.pattern.name())
}

/// Where the stage stands, in a few remarks.
fn standing(pen: GraphPainter) -> Row {
    let run = pen.scene.run;
    let Some(pass) = pen.pass else { return Row::default() };
    let approval = match pass.rounds.last().and_then(|round| round.approval.as_ref()) {
        Some(Approval::Granted) => Some((Tone::Muted, "approved".to_owned())),
        _ => awaits_approval(pass).then(|| (Tone::Warning, "to approve".to_owned())),
    };
    let sent = run.send_backs(pass.index);
    let sent = (sent > 0)
        .then(|| (Tone::Warning, format!("sent back {sent}/{}", pass.stage.send_back_limit())));
    let remarks = pattern::standing(pass).into_iter().chain(approval).chain(sent);
    remarks.fold(Row::default(), |row, (tone, words)| row + pen.remark(tone, words))
}

fn awaits_approval(pass: StageRun) -> bool {
    let mut asks = pass.run.inbox().filter(|ask| ask.kind == AskKind::Approval);
    asks.any(|ask| ask.step.is_some_and(|step| pass.run[step].spec.stage == pass.index))
}

struct Pipeline<'a> {
    stages: &'a [GraphPainter<'a>],
    current: usize,
    gutter: usize,
}

impl Pipeline<'_> {
    /// A stage's state in one cell, and its name.
    fn label(&self, index: usize) -> Row {
        let pen = self.stages[index];
        let tone = if index == self.current { Tone::Strong } else { Tone::Muted };
        self.glyph(index) + " " + pen.text(tone, name(pen))
    }

    fn glyph(&self, index: usize) -> Row {
        let pen = self.stages[index];
        let (run, glyphs) = (pen.scene.run, pen.scene.look.glyphs);
        let Some(pass) = pen.pass else { return pen.text(Tone::Muted, glyphs.dot) };
        let open =
            pass.jobs().filter(|job| run.job_result(*job).is_none()).map(|job| pen.speaker(job));
        let has_failed = || {
            let is_stopped =
                index == self.current && matches!(run.stop, Some(StopReason::Failed { .. }));
            let has_sent_back = index > self.current && run.send_backs(index) > 0;
            is_stopped || has_sent_back || pass.objection().is_some()
        };
        match open.rev().max_by_key(|step| (!step.asks.is_empty(), step.is_running())) {
            Some(step) => pen.scene.glyph(step).into(),
            None if awaits_approval(pass) => pen.text(Tone::Warning, glyphs.ask),
            None if has_failed() => pen.text(Tone::Error, glyphs.failed),
            // It has passed work that has been sent back since.
            None if index > self.current => pen.text(Tone::Muted, glyphs.redone),
            None => pen.text(Tone::Success, glyphs.done),
        }
    }

    /// All the stages in one row, with names as far as they fit.
    fn strip(&self) -> Row {
        let pen = self.stages[self.current];
        let joined = |arrow, is_named: &dyn Fn(usize) -> bool| {
            (0..self.stages.len()).fold(Row::default(), |row, index| {
                let row = if index == 0 { row } else { row + pen.wire(arrow, pen.dim()) };
                row + if is_named(index) { self.label(index) } else { self.glyph(index) }
            })
        };
        let strips = [
            joined(" ▸ ", &|_| true),
            joined(" ▸ ", &|index| index == self.current),
            joined("", &|_| false),
        ];
        let place = || {
            pen.text(Tone::Muted, format!("stage {} of {}", self.current + 1, self.stages.len()))
        };
        let strip = strips.into_iter().find(|strip| strip.width() <= pen.width);
        strip.unwrap_or_else(place).centred(pen.width, pen.scene.look)
    }

    fn rows(&self, all_open: bool, room: Room) -> Vec<Row> {
        let (mut rows, mut heads) = (Vec::new(), Vec::new());
        for (index, pen) in self.stages.iter().enumerate() {
            if index > 0 && room > Room::Tight {
                let is_lit = index == self.current && pen.scene.run.stop.is_none();
                let style = if is_lit { pen.scene.look[Tone::Accent] } else { pen.dim() };
                rows.push(pen.wire("  ▾", style));
            }
            heads.push(rows.len());
            match all_open || index == self.current {
                true => rows.extend(self.card(index, room)),
                false => rows.push(self.closed(index)),
            }
        }
        let beside = |(place, row)| self.way_back(&heads, place) + row;
        rows.into_iter().enumerate().map(beside).collect()
    }

    fn card(&self, index: usize, room: Room) -> Vec<Row> {
        let outer = self.stages[index];
        let (look, inner) = (outer.scene.look, outer.width - self.gutter - 2);
        let pen = GraphPainter { width: inner - 2, ..outer };
        let style = if index == self.current { look[Tone::Accent] } else { pen.dim() };
        let wire = |drawing| pen.wire(drawing, style);
        let title = Row::from(" ") + self.label(index) + standing(pen);
        let body = row::within(&figure(pen), room).into_iter();
        let body = body.map(|row| wire("│ ") + row.padded(pen.width, look) + wire(" │"));
        let top = wire("╭") + pen.lead(title, inner, style) + wire("╮");
        let foot = wire("╰") + pen.line(inner, style) + wire("╯");
        std::iter::once(top).chain(body).chain([foot]).collect()
    }

    /// A stage in one row, which stands for its last job.
    fn closed(&self, index: usize) -> Row {
        let pen = self.stages[index];
        let job = pen.pass.and_then(|pass| pass.jobs().next_back());
        let remarks = match standing(pen) {
            remarks if remarks.width() > 0 => remarks,
            _ => {
                let who = match &pen.stage.pattern {
                    PatternConfig::Single(Single { agent: who })
                    | PatternConfig::Command(Command { run: who }) => who,
                    pattern => pattern.name(),
                };
                let who = (who != name(pen)).then(|| pen.remark(Tone::Muted, who));
                who.unwrap_or_default() + pen.note(job)
            }
        };
        let label = self.label(index).standing_for(job.map(|job| pen.speaker(job).id));
        (Row::from("  ") + label + remarks).cut(pen.width - self.gutter, pen.scene.look)
    }

    /// The gutter beside one row. `heads` are the rows at which the stages begin.
    fn way_back(&self, heads: &[usize], row: usize) -> Row {
        let pen = self.stages[self.current];
        let (mut ways, mut end, mut is_taken) = (0, " ", false);
        for (from, stage) in self.stages.iter().enumerate() {
            let Some(to) = stage.stage.on_fail.filter(|to| *to < from) else { continue };
            let (top, bottom) = (heads[to], heads[from]);
            if !(top..=bottom).contains(&row) {
                continue;
            }
            let arms = [(row > top, Glyphs::UP), (row < bottom, Glyphs::DOWN)];
            ways = arms.iter().filter(|(has, _)| *has).fold(ways, |ways, (_, arm)| ways | arm);
            if row == top || row == bottom {
                ways |= Glyphs::RIGHT;
                end = if row == top || end == "▸" { "▸" } else { "─" };
            }
            is_taken |= pen.scene.run.send_backs(from) > 0 && (to..from).contains(&self.current);
        }
        let style = if is_taken { pen.scene.look[Tone::Warning] } else { pen.dim() };
        let drawing = format!("{}{end}", Glyphs::UNICODE.joint(ways));
        if self.gutter == 0 { Row::default() } else { pen.wire(&drawing, style) }
    }
}
