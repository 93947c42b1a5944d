//! A vote: who chose what in each round, and how the latest count stands.

use super::painter::{GraphPainter, by_position};
use super::row::{DetailLevel, Row, widest};
use crate::engine::patterns::vote::Role;
use crate::engine::{Round, StageRun, StepId};
use crate::tui::view::Tone;

/// The most cells of an option's bar.
const BAR: usize = 9;

pub fn figure(painter: GraphPainter, mediator: &str, voters: &[String]) -> Vec<Row> {
    let appearance = painter.scene.appearance;
    let polls: Vec<_> = painter.stage_run.into_iter().flat_map(StageRun::polls).collect();
    let framing = painter.latest(Role::Mediate);
    let job = |poll: &Round, slot: usize| poll.jobs.get(slot).copied();
    let latest = |slot| polls.last().and_then(|poll| job(poll, slot));
    let labels: Vec<_> = voters
        .iter()
        .zip(0..)
        .map(|(name, slot)| painter.agent_label(name, latest(slot)))
        .collect();

    let rounds = painter.stage.max_rounds;
    let cell = if painter.width >= widest(&labels) + 4 + 4 * rounds { 4 } else { 3 };
    let names = painter.width.saturating_sub(cell * rounds).min(widest(&labels) + 12);
    let heads = (1..=rounds).map(|round| {
        let tone = if round == polls.len() { Tone::Accent } else { Tone::Muted };
        painter.text(tone, format!("{:>cell$}", format!("r{round}")))
    });
    let chair =
        (painter.agent_label(mediator, framing) + painter.note(framing)).padded(names, appearance);
    let mut rows = question(painter);
    rows.push(heads.fold(chair, |row, head| row + head));
    for (slot, label) in labels.into_iter().enumerate() {
        let fork =
            painter.wire(by_position(slot, voters.len(), ["╰", "├", "├", "╰"]), painter.dim());
        let label = (fork + painter.wire("▸ ", painter.wire_style(latest(slot))) + label)
            .padded(names, appearance);
        let marks = (0..rounds)
            .map(|round| mark(painter, polls.get(round).and_then(|poll| job(poll, slot))));
        rows.push(marks.fold(label, |row, mark| row + Row::blank(cell - 1) + mark));
    }
    rows.extend(
        painter
            .stage_run
            .map(|stage_run| count(painter, stage_run, voters.len()))
            .unwrap_or_default(),
    );
    rows
}

/// What is to be decided, once that is known.
pub fn question(painter: GraphPainter) -> Vec<Row> {
    let asked =
        painter.stage_run.and_then(StageRun::ballot).filter(|ballot| !ballot.question.is_empty());
    let rows = asked.map(|ballot| {
        let question = painter
            .text(Tone::Strong, &ballot.question)
            .cut(painter.width, painter.scene.appearance);
        [question.shown_from(DetailLevel::Normal), Row::default().shown_from(DetailLevel::Full)]
    });
    rows.into_iter().flatten().collect()
}

/// The colour of an option, which is the same in the ballots and in the tally.
pub fn tone(painter: GraphPainter, option: usize) -> Tone {
    match (painter.stage_run.is_some_and(StageRun::votes_on_work), option) {
        (true, 0) => Tone::Success,
        (true, _) => Tone::Error,
        (false, _) => [Tone::Accent, Tone::Warning, Tone::Success][option % 3],
    }
}

/// One vote in one cell: its option's number, `=` for a tie, or why there is none.
pub fn mark(painter: GraphPainter, job: Option<StepId>) -> Row {
    let Some(job) = job else {
        return painter.text(Tone::Border, painter.scene.appearance.glyphs.dot);
    };
    let step = painter.current_step(job);
    let mark = match painter.scene.run.vote(job).map(|vote| vote.option) {
        Some(Some(option)) => painter.text(tone(painter, option), (option + 1).to_string()),
        Some(None) => painter.text(Tone::Muted, "="),
        None => painter.scene.glyph(step).into(),
    };
    mark.linked_to_step(Some(step.id))
}

fn count(painter: GraphPainter, stage_run: StageRun, voters: usize) -> Vec<Row> {
    let appearance = painter.scene.appearance;
    let options = stage_run.ballot().map_or(&[][..], |ballot| &ballot.options);
    let tally = stage_run.polls().next_back().map(|poll| stage_run.tally(poll));
    let cells = if voters > BAR { BAR } else { BAR / voters.max(1) * voters };
    let bars = options.iter().enumerate().map(|(option, words)| {
        let votes = tally.as_ref().map_or(0, |tally| tally.votes[option]);
        let tone = tone(painter, option);
        let filled = (cells * votes).div_ceil(voters.max(1));
        let effect =
            stage_run.effect_of(option).map(|effect| format!("{effect}: ")).unwrap_or_default();
        let won = stage_run.winner() == Some(option);
        let row = painter
            .text(tone, format!("{} {}", option + 1, appearance.glyphs.bar.repeat(filled)))
            + painter.text(Tone::Border, appearance.glyphs.broken_bar.repeat(cells - filled))
            + painter.text(Tone::Muted, format!(" {votes}/{voters} "))
            + painter.text(tone, effect)
            + painter.text(if won { Tone::Strong } else { Tone::Muted }, words);
        row.cut(painter.width, appearance)
    });
    let gap = (!options.is_empty()).then(|| Row::default().shown_from(DetailLevel::Normal));
    gap.into_iter().chain(bars).collect()
}
