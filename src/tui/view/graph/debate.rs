//! A debate: two sides that face each other, over their challenger and their judges.

use super::painter::GraphPainter;
use super::row::{DetailLevel, Row};
use super::vote;
use crate::engine::patterns::debate::Role;
use crate::engine::{StageRun, StepId};
use crate::tui::view::Tone;

const PHASES: [&str; 4] = ["argue", "challenge", "examine", "rule"];
/// The width of the gap between the two sides.
const GAP: usize = 4;

pub fn figure(
    painter: GraphPainter,
    advocates: &[String; 2],
    challenger: &str,
    judges: &[String],
) -> Vec<Row> {
    let run = painter.scene.run;
    let appearance = painter.scene.appearance;
    // Only the current round's jobs are drawn. Earlier rounds appear only as their rulings.
    let opening = painter.latest(Role::Argue(0));
    let now = |role| painter.latest(role).filter(|job| Some(*job) >= opening);
    let sides = [0, 1].map(|side| now(Role::Examine(side)).or(now(Role::Argue(side))));
    let inner = (painter.width.saturating_sub(GAP) / 2).saturating_sub(2).max(3);
    let whole = 2 * (inner + 2) + GAP;
    let [left, right] =
        [0, 1].map(|side| side_box(painter, side, &advocates[side], sides[side], inner));
    let examining = now(Role::Examine(0)).is_some_and(|job| run.job_result(job).is_none());
    let between = if examining {
        painter.wire("◂──▸", appearance[Tone::Accent])
    } else {
        painter.text(Tone::Muted, " vs ")
    };

    let mut rows: Vec<_> =
        vote::question(painter).into_iter().map(|row| row.centred(whole, appearance)).collect();
    for (index, (left, right)) in left.into_iter().zip(right).enumerate() {
        rows.push(left + if index == 1 { between.clone() } else { Row::blank(GAP) } + right);
    }
    let challenge = now(Role::Challenge);
    let stem = inner / 2 + 1;
    let lit = painter.wire_style(challenge);
    let span = whole - 2 * stem - 2;
    let label =
        Row::from(" ") + painter.agent_label(challenger, challenge) + painter.note(challenge);
    let label = painter.line(span.saturating_sub(label.width() + 1).div_ceil(2), lit) + label;
    let across = |left, middle: Row, right| {
        Row::blank(stem) + painter.wire(left, lit) + middle + painter.wire(right, lit)
    };
    rows.push(across("│", Row::blank(span), "│").shown_from(DetailLevel::Full));
    rows.push(across("╰", painter.extend_with_line(label, span, lit), "╯"));

    let polls: Vec<_> = painter.stage_run.into_iter().flat_map(StageRun::polls).collect();
    let judging = |slot: usize| match opening {
        None => painter.latest(Role::Frame).filter(|_| slot == 0),
        Some(_) => polls.iter().rev().find_map(|poll| poll.jobs.get(slot)).copied(),
    };
    rows.push(
        painter
            .wire("▾", painter.wire_style(judging(0)))
            .centred(whole, appearance)
            .shown_from(DetailLevel::Normal),
    );
    for (slot, judge) in judges.iter().enumerate() {
        let job = judging(slot).filter(|job| Some(*job) >= opening);
        let rounds = 0..painter.stage.max_rounds.max(polls.len());
        let marks = rounds.map(|round| {
            vote::mark(painter, polls.get(round).and_then(|poll| poll.jobs.get(slot)).copied())
        });
        let row = marks
            .fold(painter.agent_label(judge, job) + painter.note(job) + " ", |row, mark| {
                row + " " + mark
            });
        rows.push(row.centred(whole, appearance));
    }
    rows.push(Row::default().shown_from(DetailLevel::Normal));
    rows.push(outcome(painter).unwrap_or_else(|| phases(painter)).centred(whole, appearance));
    rows
}

/// A side's box, under the position that it argues for.
fn side_box(
    painter: GraphPainter,
    side: usize,
    advocate: &str,
    job: Option<StepId>,
    inner: usize,
) -> [Row; 3] {
    let appearance = painter.scene.appearance;
    let tone = vote::tone(painter, side);
    let has_won = painter.stage_run.and_then(StageRun::winner) == Some(side);
    let style = if has_won { appearance[tone] } else { painter.wire_style(job) };
    let wire = |drawing| painter.wire(drawing, style);
    let position =
        painter.stage_run.and_then(StageRun::ballot).and_then(|ballot| ballot.options.get(side));
    let title =
        position.map_or(format!(" side {}", side + 1), |words| format!(" {} {words}", side + 1));
    let slot = Row::from(" ") + painter.agent_label(advocate, job) + painter.note(job);
    let near = painter.line(inner / 2, style);
    let far = painter.line(inner - inner / 2 - 1, style);
    let foot = if side == 0 { near + wire("┬") + far } else { far + wire("┬") + near };
    [
        wire("╭") + painter.extend_with_line(painter.text(tone, title), inner, style) + wire("╮"),
        wire("│") + slot.padded(inner, appearance) + wire("│"),
        wire("╰") + foot + wire("╯"),
    ]
}

fn phases(painter: GraphPainter) -> Row {
    let last = painter.stage_run.and_then(|stage_run| stage_run.jobs().next_back());
    let now = last.and_then(|job| match Role::of(&painter.scene.run[job])? {
        Role::Argue(_) => Some(0),
        Role::Challenge => Some(1),
        Role::Examine(_) => Some(2),
        Role::Rule { .. } => Some(3),
        Role::Frame => None,
    });
    let chevron = painter.scene.appearance.glyphs.chevron;
    PHASES.iter().enumerate().fold(Row::default(), |row, (index, phase)| {
        let row =
            if index == 0 { row } else { row + painter.text(Tone::Border, format!(" {chevron} ")) };
        // The current phase is in capitals, so that it stands out without colour too.
        row + if now == Some(index) {
            painter.text(Tone::Accent, phase.to_uppercase())
        } else {
            painter.text(Tone::Muted, phase)
        }
    })
}

fn outcome(painter: GraphPainter) -> Option<Row> {
    let stage_run = painter.stage_run?;
    let side = stage_run.winner()?;
    let poll = stage_run.polls().next_back()?;
    let votes = poll.jobs.iter().filter_map(|job| stage_run.run.vote(*job));
    let doubt =
        votes.filter(|vote| vote.option == Some(side)).filter_map(|vote| vote.uncertainty).max();
    let doubt =
        doubt.map(|level| format!(", {level} uncertainty").to_lowercase()).unwrap_or_default();
    Some(
        painter.text(vote::tone(painter, side), format!("side {} wins", side + 1))
            + painter.text(Tone::Muted, doubt),
    )
}
