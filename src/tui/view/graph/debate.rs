//! A debate: two sides that face each other, over their challenger and their judges.

use super::painter::GraphPainter;
use super::row::{Room, Row};
use super::vote;
use crate::engine::patterns::debate::Role;
use crate::engine::{StageRun, StepId};
use crate::tui::view::Tone;

const PHASES: [&str; 4] = ["argue", "challenge", "examine", "rule"];
/// Between the two sides.
const GAP: usize = 4;

pub fn figure(
    pen: GraphPainter,
    advocates: &[String; 2],
    challenger: &str,
    judges: &[String],
) -> Vec<Row> {
    let (run, look) = (pen.scene.run, pen.scene.look);
    // Earlier rounds leave only their rulings.
    let opening = pen.latest(Role::Argue(0));
    let now = |duty| pen.latest(duty).filter(|job| Some(*job) >= opening);
    let sides = [0, 1].map(|side| now(Role::Examine(side)).or(now(Role::Argue(side))));
    let inner = (pen.width.saturating_sub(GAP) / 2).saturating_sub(2).max(3);
    let whole = 2 * (inner + 2) + GAP;
    let [left, right] = [0, 1].map(|side| corner(pen, side, &advocates[side], sides[side], inner));
    let examining = now(Role::Examine(0)).is_some_and(|job| run.job_result(job).is_none());
    let between = match examining {
        true => pen.wire("◂──▸", look[Tone::Accent]),
        false => pen.text(Tone::Muted, " vs "),
    };

    let mut rows: Vec<_> =
        vote::question(pen).into_iter().map(|row| row.centred(whole, look)).collect();
    for (place, (left, right)) in left.into_iter().zip(right).enumerate() {
        rows.push(left + if place == 1 { between.clone() } else { Row::blank(GAP) } + right);
    }
    let (challenge, stem) = (now(Role::Challenge), inner / 2 + 1);
    let (lit, span) = (pen.lit(challenge), whole - 2 * stem - 2);
    let label = Row::from(" ") + pen.seat(challenger, challenge) + pen.note(challenge);
    let label = pen.line(span.saturating_sub(label.width() + 1).div_ceil(2), lit) + label;
    let across = |left, middle: Row, right| {
        Row::blank(stem) + pen.wire(left, lit) + middle + pen.wire(right, lit)
    };
    rows.push(across("│", Row::blank(span), "│").needing(Room::Ample));
    rows.push(across("╰", pen.lead(label, span, lit), "╯"));

    let polls: Vec<_> = pen.pass.into_iter().flat_map(StageRun::polls).collect();
    let judging = |seat: usize| match opening {
        None => pen.latest(Role::Frame).filter(|_| seat == 0),
        Some(_) => polls.iter().rev().find_map(|poll| poll.jobs.get(seat)).copied(),
    };
    rows.push(pen.wire("▾", pen.lit(judging(0))).centred(whole, look).needing(Room::Fair));
    for (seat, judge) in judges.iter().enumerate() {
        let job = judging(seat).filter(|job| Some(*job) >= opening);
        let rounds = 0..pen.stage.max_rounds.max(polls.len());
        let marks = rounds.map(|round| {
            vote::mark(pen, polls.get(round).and_then(|poll| poll.jobs.get(seat)).copied())
        });
        let row =
            marks.fold(pen.seat(judge, job) + pen.note(job) + " ", |row, mark| row + " " + mark);
        rows.push(row.centred(whole, look));
    }
    rows.push(Row::default().needing(Room::Fair));
    rows.push(outcome(pen).unwrap_or_else(|| phases(pen)).centred(whole, look));
    rows
}

/// A side's box, under the position that it argues for.
fn corner(
    pen: GraphPainter,
    side: usize,
    advocate: &str,
    job: Option<StepId>,
    inner: usize,
) -> [Row; 3] {
    let (look, tone) = (pen.scene.look, vote::tone(pen, side));
    let has_won = pen.pass.and_then(StageRun::winner) == Some(side);
    let style = if has_won { look[tone] } else { pen.lit(job) };
    let wire = |drawing| pen.wire(drawing, style);
    let position = pen.pass.and_then(StageRun::ballot).and_then(|ballot| ballot.options.get(side));
    let title =
        position.map_or(format!(" side {}", side + 1), |words| format!(" {} {words}", side + 1));
    let seat = Row::from(" ") + pen.seat(advocate, job) + pen.note(job);
    let (near, far) = (pen.line(inner / 2, style), pen.line(inner - inner / 2 - 1, style));
    let foot = if side == 0 { near + wire("┬") + far } else { far + wire("┬") + near };
    [
        wire("╭") + pen.lead(pen.text(tone, title), inner, style) + wire("╮"),
        wire("│") + seat.padded(inner, look) + wire("│"),
        wire("╰") + foot + wire("╯"),
    ]
}

fn phases(pen: GraphPainter) -> Row {
    let last = pen.pass.and_then(|pass| pass.jobs().next_back());
    let now = last.and_then(|job| match Role::of(&pen.scene.run[job])? {
        Role::Argue(_) => Some(0),
        Role::Challenge => Some(1),
        Role::Examine(_) => Some(2),
        Role::Rule { .. } => Some(3),
        Role::Frame => None,
    });
    let chevron = pen.scene.look.glyphs.chevron;
    PHASES.iter().enumerate().fold(Row::default(), |row, (place, phase)| {
        let row =
            if place == 0 { row } else { row + pen.text(Tone::Border, format!(" {chevron} ")) };
        // Capitals, for a terminal without colour.
        row + match now == Some(place) {
            true => pen.text(Tone::Accent, phase.to_uppercase()),
            false => pen.text(Tone::Muted, phase),
        }
    })
}

fn outcome(pen: GraphPainter) -> Option<Row> {
    let pass = pen.pass?;
    let (side, poll) = (pass.winner()?, pass.polls().next_back()?);
    let votes = poll.jobs.iter().filter_map(|job| pass.run.vote(*job));
    let doubt =
        votes.filter(|vote| vote.option == Some(side)).filter_map(|vote| vote.uncertainty).max();
    let doubt =
        doubt.map(|level| format!(", {level} uncertainty").to_lowercase()).unwrap_or_default();
    Some(
        pen.text(vote::tone(pen, side), format!("side {} wins", side + 1))
            + pen.text(Tone::Muted, doubt),
    )
}
