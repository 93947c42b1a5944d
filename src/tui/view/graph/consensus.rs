//! A consensus loop: who is at work, each validator's score, and consensus by iteration.

use super::painter::{GraphPainter, by_position};
use super::row::{DetailLevel, Row, widest};
use crate::engine::patterns::consensus_loop::{
    CastVote, ConsensusLoop, ConsensusMode, Iteration, Role, RoundedScore, VoteSet,
};
use crate::engine::{StageRun, StepId, StepRole};
use crate::protocol::ProposedAction;
use crate::tui::view::Tone;

/// The width of a score's bar.
const BAR: usize = 10;
const MIN_WIDTH_FOR_BARS: usize = 50;
/// The width of one iteration in the chart, and of the chart's scale.
const COLUMN: usize = 6;
/// The width of the threshold's label after the row of scores.
const GOAL: usize = 8;
/// The chart's rows below the threshold.
const DEPTH: usize = 3;

pub fn figure(painter: GraphPainter, config: &ConsensusLoop) -> Vec<Row> {
    let iterations = painter.stage_run.map(StageRun::iterations).unwrap_or_default();
    let now = iterations.last().copied();
    let job = |role: StepRole| {
        let mut jobs = now?.rounds.iter().flat_map(|round| &round.jobs).copied();
        jobs.rfind(|job| painter.scene.run[*job].spec.role == role)
    };
    let mut rows = Vec::new();
    if let (None, Some(rating)) = (now, painter.latest(Role::Rate)) {
        rows.push(
            painter.agent_label("rater", Some(rating))
                + painter.remark(Tone::Muted, Role::Rate.title()),
        );
    }

    let workers = config.workers.iter().enumerate().map(|(index, name)| {
        let job = now.and_then(|now| now.workers().get(index).copied());
        painter.agent_label(name, job) + painter.note(job)
    });
    rows.extend(workers);
    let gate = job(StepRole::Gate);
    let owner = job(Role::Decide.into());
    let last = rows.pop().unwrap_or_default();
    rows.push(
        last + painter.wire(" ─▸ ", painter.wire_style(gate)) + painter.agent_label("gate", gate),
    );

    let mode = now.and_then(Iteration::mode).or(painter.scene.run.mode());
    let validators = config.validators.iter().take(mode.map_or(usize::MAX, |mode| mode.validators));
    // The previous iteration's votes stay visible until the next vote begins, because the workers
    // are responding to them.
    let voted = iterations.iter().rev().find(|iteration| {
        let first_jobs = iteration.rounds.iter().filter_map(|round| round.jobs.first());
        let mut roles = first_jobs.filter_map(|job| Role::of(&painter.scene.run[*job]));
        roles.any(|role| matches!(role, Role::Score(_) | Role::Decide))
    });
    let votes = voted.zip(mode).map(|(voted, mode)| voted.vote_set(mode));
    let validator_rows: Vec<_> = validators
        .enumerate()
        .map(|(slot, validator)| {
            let cast_vote = votes.as_ref().and_then(|votes| votes.slots.get(slot)?.1.as_ref());
            let job = job(Role::Score(slot).into()).or(cast_vote.map(|cast_vote| cast_vote.job));
            (painter.agent_label(validator.name(), job), job, cast_vote)
        })
        .collect();
    let names = widest(validator_rows.iter().map(|(label, ..)| label)) + 1;
    for (index, (label, job, cast_vote)) in validator_rows.iter().enumerate() {
        let fork = painter
            .wire(by_position(index, validator_rows.len(), ["╰", "├", "├", "╰"]), painter.dim());
        let row = fork
            + painter.wire("▸ ", painter.wire_style(*job))
            + label.clone().padded(names, painter.scene.appearance);
        let summary =
            cast_vote.zip(votes.as_ref()).map(|(cast_vote, votes)| vote(painter, votes, cast_vote));
        rows.push(
            (row + summary.unwrap_or_else(|| painter.note(*job)))
                .cut(painter.width, painter.scene.appearance),
        );
    }
    rows.push(decision(painter, &config.owner, owner, &iterations).shown_from(DetailLevel::Normal));
    rows.extend(mode.map(|mode| chart(painter, &iterations, mode)).unwrap_or_default());
    rows
}

/// The loop's mode and iteration, for the stage's title.
pub fn status_summary(stage_run: StageRun) -> Option<(Tone, String)> {
    let (now, mode) = stage_run.iteration().and_then(|now| Some((now, now.mode()?)))?;
    let tone = if now.is_accepted() { Tone::Success } else { Tone::Muted };
    Some((tone, format!("{} {} of {}", mode.name, now.number, mode.iterations.max(now.number))))
}

fn vote(painter: GraphPainter, votes: &VoteSet, cast_vote: &CastVote) -> Row {
    let glyphs = painter.scene.appearance.glyphs;
    let score = cast_vote.score;
    let (tone, stance) = if score.failed {
        (Tone::Error, " fail")
    } else if votes.dissents(cast_vote) {
        (Tone::Warning, " dissents")
    } else if votes.misses(cast_vote.counted) {
        (Tone::Warning, " drifted")
    } else {
        (Tone::Success, "")
    };
    let mut row = Row::default();
    if painter.width >= MIN_WIDTH_FOR_BARS {
        let filled = ((score.value * BAR as f64) as usize).min(BAR);
        let rest = painter.text(Tone::Border, glyphs.broken_bar.repeat(BAR - filled));
        row = painter.text(tone, glyphs.bar.repeat(filled)) + rest + " ";
    }
    let issue = if painter.width >= MIN_WIDTH_FOR_BARS { score.issues.first() } else { None };
    let issue = issue.map(|issue| painter.remark(Tone::Muted, issue)).unwrap_or_default();
    row + painter.text(tone, format!("{}{stance}", RoundedScore(score.value))) + issue
}

/// The owner, and what the hub last decided.
fn decision(
    painter: GraphPainter,
    owner: &str,
    job: Option<StepId>,
    iterations: &[Iteration],
) -> Row {
    let is_deciding = job.is_some_and(|job| painter.scene.run.job_result(job).is_none());
    let last = iterations.iter().flat_map(|iteration| iteration.decisions()).next_back();
    let summary = last.filter(|_| !is_deciding).map(|decision| {
        let tone = match decision.action {
            ProposedAction::Proceed => Tone::Success,
            ProposedAction::Iterate => Tone::Muted,
            ProposedAction::Escalate | ProposedAction::Abort => Tone::Warning,
        };
        painter.remark(tone, decision.to_string())
    });
    (painter.agent_label(owner, job) + summary.unwrap_or_default())
        .cut(painter.width, painter.scene.appearance)
}

/// Charts the consensus of each iteration, with the threshold as a line. A score that misses it is
/// always drawn below the line, however small the difference.
fn chart(painter: GraphPainter, iterations: &[Iteration], mode: &ConsensusMode) -> Vec<Row> {
    let appearance = painter.scene.appearance;
    let threshold = mode.threshold;
    let points = iterations.iter().filter_map(|iteration| {
        let decision = iteration.decisions().next_back()?;
        let votes = iteration.vote_set(&decision.mode);
        let has_fail = votes.votes().any(|(_, cast_vote)| cast_vote.score.failed);
        Some(decision.consensus.map(|value| (value, has_fail)))
    });
    let mut points: Vec<_> = points.collect();
    points.drain(
        ..points
            .len()
            .saturating_sub((painter.width.saturating_sub(GOAL) / COLUMN).saturating_sub(1)),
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
        Some((_, true)) | None => (Tone::Error, appearance.glyphs.failed),
        Some((value, _)) if level(value) > 1 => (Tone::Warning, appearance.glyphs.changed),
        Some(_) => (Tone::Success, appearance.glyphs.changed),
    };

    let mut rows = vec![Row::default().shown_from(DetailLevel::Full)];
    rows.extend((0..=1 + DEPTH).map(|row| {
        let scale = [(0, 1.0), (1, threshold), (1 + DEPTH, lowest)].into_iter();
        let label: String = scale
            .filter(|(at, _)| *at == row)
            .map(|(_, value)| RoundedScore(value).to_string())
            .collect();
        let fill =
            |cells| if row == 1 { painter.line(cells, painter.dim()) } else { Row::blank(cells) };
        let axis = painter.wire(if row == 1 { "┼" } else { "│" }, painter.dim());
        let cells = points.iter().map(|point| match point {
            Some((value, _)) if level(*value).min(1 + DEPTH) == row => {
                let (tone, glyph) = mark(*point);
                fill(2) + painter.text(tone, glyph) + fill(COLUMN - 3)
            }
            _ => fill(COLUMN),
        });
        let start = painter.text(Tone::Muted, format!("{label:>5}")) + axis;
        cells.fold(start, |row, cell| row + cell).shown_from(DetailLevel::Normal)
    }));
    let figures = points.iter().map(|point| {
        let figure = point.map_or("none".to_owned(), |(value, _)| RoundedScore(value).to_string());
        painter.text(mark(*point).0, format!(" {figure:<5}"))
    });
    // This row names the threshold too, because the chart is left out when space is short.
    let goal = painter.text(Tone::Muted, format!(" of {}", RoundedScore(threshold)));
    rows.push(figures.fold(Row::blank(COLUMN), |row, figure| row + figure) + goal);
    rows
}
