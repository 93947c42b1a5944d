//! A vote: who chose what in each round, and how the latest count stands.

use super::painter::{GraphPainter, by_place};
use super::row::{Room, Row, widest};
use crate::engine::patterns::vote::Role;
use crate::engine::{Round, StageRun, StepId};
use crate::tui::view::Tone;

/// The most cells of an option's bar.
const BAR: usize = 9;

pub fn figure(pen: GraphPainter, mediator: &str, voters: &[String]) -> Vec<Row> {
    let look = pen.scene.look;
    let polls: Vec<_> = pen.pass.into_iter().flat_map(StageRun::polls).collect();
    let framing = pen.latest(Role::Mediate);
    let job = |poll: &Round, seat: usize| poll.jobs.get(seat).copied();
    let latest = |seat| polls.last().and_then(|poll| job(poll, seat));
    let seats: Vec<_> =
        voters.iter().zip(0..).map(|(name, seat)| pen.seat(name, latest(seat))).collect();

    let rounds = pen.stage.max_rounds;
    let cell = if pen.width >= widest(&seats) + 4 + 4 * rounds { 4 } else { 3 };
    let names = pen.width.saturating_sub(cell * rounds).min(widest(&seats) + 12);
    let heads = (1..=rounds).map(|round| {
        let tone = if round == polls.len() { Tone::Accent } else { Tone::Muted };
        pen.text(tone, format!("{:>cell$}", format!("r{round}")))
    });
    let chair = (pen.seat(mediator, framing) + pen.note(framing)).padded(names, look);
    let mut rows = question(pen);
    rows.push(heads.fold(chair, |row, head| row + head));
    for (seat, label) in seats.into_iter().enumerate() {
        let fork = pen.wire(by_place(seat, voters.len(), ["╰", "├", "├", "╰"]), pen.dim());
        let label = (fork + pen.wire("▸ ", pen.lit(latest(seat))) + label).padded(names, look);
        let marks =
            (0..rounds).map(|round| mark(pen, polls.get(round).and_then(|poll| job(poll, seat))));
        rows.push(marks.fold(label, |row, mark| row + Row::blank(cell - 1) + mark));
    }
    rows.extend(pen.pass.map(|pass| count(pen, pass, voters.len())).unwrap_or_default());
    rows
}

/// What is to be decided, once that is known.
pub fn question(pen: GraphPainter) -> Vec<Row> {
    let asked = pen.pass.and_then(StageRun::ballot).filter(|ballot| !ballot.question.is_empty());
    let rows = asked.map(|ballot| {
        let question = pen.text(Tone::Strong, &ballot.question).cut(pen.width, pen.scene.look);
        [question.needing(Room::Fair), Row::default().needing(Room::Ample)]
    });
    rows.into_iter().flatten().collect()
}

/// An option keeps its colour from the ballots to the count.
pub fn tone(pen: GraphPainter, option: usize) -> Tone {
    match (pen.pass.is_some_and(StageRun::votes_on_work), option) {
        (true, 0) => Tone::Success,
        (true, _) => Tone::Error,
        (false, _) => [Tone::Accent, Tone::Warning, Tone::Success][option % 3],
    }
}

/// One vote in one cell: its option's number, `=` for a tie, or why there is none.
pub fn mark(pen: GraphPainter, job: Option<StepId>) -> Row {
    let Some(job) = job else { return pen.text(Tone::Border, pen.scene.look.glyphs.dot) };
    let step = pen.speaker(job);
    let mark = match pen.scene.run.vote(job).map(|vote| vote.option) {
        Some(Some(option)) => pen.text(tone(pen, option), (option + 1).to_string()),
        Some(None) => pen.text(Tone::Muted, "="),
        None => pen.scene.glyph(step).into(),
    };
    mark.standing_for(Some(step.id))
}

fn count(pen: GraphPainter, pass: StageRun, seats: usize) -> Vec<Row> {
    let (look, options) = (pen.scene.look, pass.ballot().map_or(&[][..], |ballot| &ballot.options));
    let tally = pass.polls().next_back().map(|poll| pass.tally(poll));
    let cells = if seats > BAR { BAR } else { BAR / seats.max(1) * seats };
    let bars = options.iter().enumerate().map(|(option, words)| {
        let votes = tally.as_ref().map_or(0, |tally| tally.votes[option]);
        let (tone, filled) = (tone(pen, option), (cells * votes).div_ceil(seats.max(1)));
        let effect = pass.effect_of(option).map(|effect| format!("{effect}: ")).unwrap_or_default();
        let won = pass.winner() == Some(option);
        let row = pen.text(tone, format!("{} {}", option + 1, look.glyphs.bar.repeat(filled)))
            + pen.text(Tone::Border, look.glyphs.broken_bar.repeat(cells - filled))
            + pen.text(Tone::Muted, format!(" {votes}/{seats} "))
            + pen.text(tone, effect)
            + pen.text(if won { Tone::Strong } else { Tone::Muted }, words);
        row.cut(pen.width, look)
    });
    let gap = (!options.is_empty()).then(|| Row::default().needing(Room::Fair));
    gap.into_iter().chain(bars).collect()
}
