//! A race: each contestant with its check, the size of its diff and its cost, and then the judge.

use super::painter::{GraphPainter, by_position};
use super::row::{DetailLevel, Row, widest};
use crate::engine::StageRun;
use crate::engine::patterns::race::{Contestant, Race, Role, Standing, Standings};
use crate::tui::view::Tone;
use crate::turn::Usage;

pub fn figure(painter: GraphPainter, race: &Race) -> Vec<Row> {
    let standings = painter.stage_run.and_then(|it| it.run.race_of_stage(it.index));
    let mut rows = match &standings {
        Some(standings) => contestant_rows(painter, standings),
        None => {
            let label = |agent| painter.agent_label(agent, None);
            race.contestants.iter().map(|contestant| label(&contestant.agent)).collect()
        }
    };
    let count = rows.len();
    for (place, row) in rows.iter_mut().enumerate() {
        let fork = painter.wire(by_position(place, count, ["╭", "╭", "├", "├"]), painter.dim());
        *row = (fork + " " + std::mem::take(row)).cut(painter.width, painter.scene.appearance);
    }
    let judge = standings.as_ref().and_then(|it| it.latest(Role::Compare)).map(|job| job.id);
    let is_decided = standings.is_some_and(|standings| standings.winner().is_some());
    let note = match judge {
        None if is_decided => painter.remark(Tone::Muted, "not needed"),
        _ => painter.note(judge),
    };
    rows.push(painter.wire("│", painter.dim()).shown_from(DetailLevel::Full));
    rows.push(
        painter.wire("╰▸ ", painter.wire_style(judge))
            + painter.agent_label(&race.judge, judge)
            + note,
    );
    rows
}

/// One row for each contestant. The columns are dropped from the right as far as they don't fit.
fn contestant_rows(painter: GraphPainter, standings: &Standings) -> Vec<Row> {
    let appearance = painter.scene.appearance;
    let winner = standings.winner().map(|winner| winner.letter);
    let cells = |contestant: &Contestant| {
        let job = contestant.work().next_back().map(|job| job.id);
        let is_winner = winner == Some(contestant.letter);
        let letter = painter.text(
            if is_winner { Tone::Success } else { Tone::Strong },
            format!("{} ", contestant.letter),
        );
        let size = contestant.diff().filter(|diff| !diff.files.is_empty());
        let cost = Some(contestant.usage()).filter(|usage| *usage != Usage::default());
        [
            letter + painter.agent_label(contestant.first.name(), job),
            painter
                .text(standing_tone(contestant.standing()), short_standing(contestant, is_winner)),
            painter.text(
                Tone::Muted,
                size.map(|it| format!("+{} -{}", it.added, it.removed)).unwrap_or_default(),
            ),
            painter.text(Tone::Muted, cost.map(|cost| cost.to_string()).unwrap_or_default()),
        ]
    };
    let table: Vec<_> = standings.contestants.iter().map(cells).collect();
    let mut rows = vec![Row::default(); table.len()];
    for column in 0..4 {
        let width = widest(table.iter().map(|cells| &cells[column]));
        let gap = usize::from(column > 0);
        if column > 1 && widest(&rows) + gap + width + 2 > painter.width {
            break;
        }
        for (row, cells) in rows.iter_mut().zip(&table) {
            *row = std::mem::take(row)
                + Row::blank(gap)
                + cells[column].clone().padded(width, appearance);
        }
    }
    rows
}

fn short_standing(contestant: &Contestant, is_winner: bool) -> &'static str {
    match contestant.standing() {
        Standing::Working => "working",
        Standing::Checking => "checking",
        Standing::NoResult(_) => "out",
        Standing::Passing if is_winner => "wins",
        _ if is_winner => "kept",
        Standing::Unchanged => "no change",
        Standing::Unchecked => "unchecked",
        Standing::Failing => "fails",
        Standing::Passing if contestant.check_report().is_none() => "done",
        Standing::Passing => "passes",
    }
}

pub fn standing_tone(standing: Standing) -> Tone {
    match standing {
        Standing::Working | Standing::Checking => Tone::Muted,
        Standing::Unchanged | Standing::Unchecked => Tone::Warning,
        Standing::NoResult(_) | Standing::Failing => Tone::Error,
        Standing::Passing => Tone::Success,
    }
}

pub fn status_summary(stage_run: StageRun) -> Option<(Tone, String)> {
    let standings = stage_run.run.race_of_stage(stage_run.index)?;
    Some(match standings.winner() {
        Some(winner) => (standing_tone(winner.standing()), format!("{} goes on", winner.letter)),
        None => (Tone::Muted, standings.progress()),
    })
}
