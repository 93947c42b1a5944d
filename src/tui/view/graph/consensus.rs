//! A consensus loop: who is at work, each validator's score, and consensus by iteration.

use super::painter::{GraphPainter, by_place};
use super::row::{Room, Row, widest};
use crate::engine::patterns::consensus_loop::{
    CastVote, ConsensusLoop, ConsensusMode, Iteration, Role, RoundedScore, VoteSet,
};
use crate::engine::{StageRun, StepId, StepRole};
use crate::protocol::ProposedAction;
use crate::tui::view::Tone;

/// The cells of a score's bar, and the width below which there is none.
const BAR: usize = 10;
const WITH_BARS: usize = 50;
/// The cells of one iteration in the chart, and of its scale.
const COLUMN: usize = 6;
/// The cells of the threshold beside the figures.
const GOAL: usize = 8;
/// The chart's rows below the threshold.
const DEPTH: usize = 3;

pub fn figure(pen: GraphPainter, panel: &ConsensusLoop) -> Vec<Row> {
    let iterations = pen.pass.map(StageRun::iterations).unwrap_or_default();
    let now = iterations.last().copied();
    let job = |duty: StepRole| {
        let mut jobs = now?.rounds.iter().flat_map(|round| &round.jobs).copied();
        jobs.rfind(|job| pen.scene.run[*job].spec.role == duty)
    };
    let mut rows = Vec::new();
    if let (None, Some(rating)) = (now, pen.latest(Role::Rate)) {
        rows.push(pen.seat("rater", Some(rating)) + pen.remark(Tone::Muted, Role::Rate.title()));
    }

    let workers = panel.workers.iter().enumerate().map(|(place, name)| {
        let job = now.and_then(|now| now.workers().get(place).copied());
        pen.seat(name, job) + pen.note(job)
    });
    rows.extend(workers);
    let (gate, owner) = (job(StepRole::Gate), job(Role::Decide.into()));
    let last = rows.pop().unwrap_or_default();
    rows.push(last + pen.wire(" ─▸ ", pen.lit(gate)) + pen.seat("gate", gate));

    let mode = now.and_then(Iteration::mode).or(pen.scene.run.mode());
    let seated = panel.validators.iter().take(mode.map_or(usize::MAX, |mode| mode.validators));
    // Until the next votes begin, the last ones are what the workers are answering.
    let voted = iterations.iter().rev().find(|it| {
        let first_jobs = it.rounds.iter().filter_map(|round| round.jobs.first());
        let mut roles = first_jobs.filter_map(|job| Role::of(&pen.scene.run[*job]));
        roles.any(|role| matches!(role, Role::Score(_) | Role::Decide))
    });
    let poll = voted.zip(mode).map(|(voted, mode)| voted.poll(mode));
    let seats: Vec<_> = seated
        .enumerate()
        .map(|(seat, validator)| {
            let voice = poll.as_ref().and_then(|poll| poll.seats.get(seat)?.1.as_ref());
            let job = job(Role::Score(seat).into()).or(voice.map(|voice| voice.job));
            (pen.seat(validator.name(), job), job, voice)
        })
        .collect();
    let names = widest(seats.iter().map(|(label, ..)| label)) + 1;
    for (place, (label, job, voice)) in seats.iter().enumerate() {
        let fork = pen.wire(by_place(place, seats.len(), ["╰", "├", "├", "╰"]), pen.dim());
        let row =
            fork + pen.wire("▸ ", pen.lit(*job)) + label.clone().padded(names, pen.scene.look);
        let said = voice.zip(poll.as_ref()).map(|(voice, poll)| vote(pen, poll, voice));
        rows.push((row + said.unwrap_or_else(|| pen.note(*job))).cut(pen.width, pen.scene.look));
    }
    rows.push(decision(pen, &panel.owner, owner, &iterations).needing(Room::Fair));
    rows.extend(mode.map(|mode| chart(pen, &iterations, mode)).unwrap_or_default());
    rows
}

/// A few words for the stage's title.
pub fn standing(pass: StageRun) -> Option<(Tone, String)> {
    let (now, mode) = pass.iteration().and_then(|now| Some((now, now.mode()?)))?;
    let tone = if now.is_accepted() { Tone::Success } else { Tone::Muted };
    Some((tone, format!("{} {} of {}", mode.name, now.number, mode.iterations.max(now.number))))
}

fn vote(pen: GraphPainter, poll: &VoteSet, voice: &CastVote) -> Row {
    let (glyphs, score) = (pen.scene.look.glyphs, voice.score);
    let (tone, stance) = match () {
        () if score.failed => (Tone::Error, " fail"),
        () if poll.dissents(voice) => (Tone::Warning, " dissents"),
        () if poll.misses(voice.counted) => (Tone::Warning, " drifted"),
        () => (Tone::Success, ""),
    };
    let mut row = Row::default();
    if pen.width >= WITH_BARS {
        let filled = ((score.value * BAR as f64) as usize).min(BAR);
        let rest = pen.text(Tone::Border, glyphs.broken_bar.repeat(BAR - filled));
        row = pen.text(tone, glyphs.bar.repeat(filled)) + rest + " ";
    }
    let issue = score.issues.first().filter(|_| pen.width >= WITH_BARS);
    let issue = issue.map(|issue| pen.remark(Tone::Muted, issue)).unwrap_or_default();
    row + pen.text(tone, format!("{}{stance}", RoundedScore(score.value))) + issue
}

/// The owner, and what the hub last decided.
fn decision(pen: GraphPainter, owner: &str, job: Option<StepId>, iterations: &[Iteration]) -> Row {
    let is_deciding = job.is_some_and(|job| pen.scene.run.job_result(job).is_none());
    let last = iterations.iter().flat_map(|it| it.decisions()).next_back();
    let said = last.filter(|_| !is_deciding).map(|decision| {
        let tone = match decision.action {
            ProposedAction::Proceed => Tone::Success,
            ProposedAction::Iterate => Tone::Muted,
            ProposedAction::Escalate | ProposedAction::Abort => Tone::Warning,
        };
        pen.remark(tone, decision.to_string())
    });
    (pen.seat(owner, job) + said.unwrap_or_default()).cut(pen.width, pen.scene.look)
}

/// The threshold is a line. A miss is always drawn below it, however narrow.
fn chart(pen: GraphPainter, iterations: &[Iteration], mode: &ConsensusMode) -> Vec<Row> {
    let (look, threshold) = (pen.scene.look, mode.threshold);
    let points = iterations.iter().filter_map(|it| {
        let decision = it.decisions().next_back()?;
        let poll = it.poll(&decision.mode);
        let has_fail = poll.voices().any(|(_, voice)| voice.score.failed);
        Some(decision.consensus.map(|value| (value, has_fail)))
    });
    let mut points: Vec<_> = points.collect();
    points.drain(
        ..points.len().saturating_sub((pen.width.saturating_sub(GOAL) / COLUMN).saturating_sub(1)),
    );
    if points.is_empty() {
        return Vec::new();
    }
    let lowest = points.iter().flatten().map(|(value, _)| *value).fold(threshold - 0.1, f64::min);
    let lowest = lowest.max(0.0);
    // The row of a score, from the top; the threshold's is 1.
    let level = |value: f64| match RoundedScore(value).value() {
        value if value >= threshold => usize::from(value < threshold.midpoint(1.0)),
        value => 1 + ((threshold - value) / (threshold - lowest) * DEPTH as f64).ceil() as usize,
    };
    let mark = |point: Option<(f64, bool)>| match point {
        Some((_, true)) | None => (Tone::Error, look.glyphs.failed),
        Some((value, _)) if level(value) > 1 => (Tone::Warning, look.glyphs.changed),
        Some(_) => (Tone::Success, look.glyphs.changed),
    };

    let mut rows = vec![Row::default().needing(Room::Ample)];
    rows.extend((0..=1 + DEPTH).map(|row| {
        let scale = [(0, 1.0), (1, threshold), (1 + DEPTH, lowest)].into_iter();
        let label: String = scale
            .filter(|(at, _)| *at == row)
            .map(|(_, value)| RoundedScore(value).to_string())
            .collect();
        let fill = |cells| if row == 1 { pen.line(cells, pen.dim()) } else { Row::blank(cells) };
        let axis = pen.wire(if row == 1 { "┼" } else { "│" }, pen.dim());
        let cells = points.iter().map(|point| match point {
            Some((value, _)) if level(*value).min(1 + DEPTH) == row => {
                let (tone, glyph) = mark(*point);
                fill(2) + pen.text(tone, glyph) + fill(COLUMN - 3)
            }
            _ => fill(COLUMN),
        });
        let start = pen.text(Tone::Muted, format!("{label:>5}")) + axis;
        cells.fold(start, |row, cell| row + cell).needing(Room::Fair)
    }));
    let figures = points.iter().map(|point| {
        let figure = point.map_or("none".to_owned(), |(value, _)| RoundedScore(value).to_string());
        pen.text(mark(*point).0, format!(" {figure:<5}"))
    });
    // Where there is no room for the chart, this row has to say it all.
    let goal = pen.text(Tone::Muted, format!(" of {}", RoundedScore(threshold)));
    rows.push(figures.fold(Row::blank(COLUMN), |row, figure| row + figure) + goal);
    rows
}
