//! The hub with its agents listed under it, for an area that is too narrow to draw them around it.

use super::Member;
use super::row::{self, Row};
use super::wheel::Flow;
use crate::tui::view::{Glyphs, Scene, Tone};

/// How many rows the hub and this many agents take.
pub fn height(agents: usize) -> usize {
    agents + 1
}

/// The hub and a row for each agent, in at most `max_rows` rows.
pub fn rows(scene: Scene, members: &[Member], max_rows: usize) -> Vec<Row> {
    let appearance = scene.appearance;
    let glyphs = appearance.glyphs;
    let agents = members.iter().enumerate().map(|(index, member)| {
        let node = member.node(scene, None);
        let down = if index + 1 == members.len() { 0 } else { Glyphs::DOWN };
        let fork = appearance.span(Tone::Border, glyphs.joint(Glyphs::UP | Glyphs::RIGHT | down));
        let (arrow, style) = match node.flow {
            Some((Flow::Outward, style)) => (glyphs.right, style),
            Some((Flow::Inward, style)) => (glyphs.left, style),
            None => (glyphs.horizontal(), appearance[Tone::Border]),
        };
        let label = node.label.into_iter().fold(Row::default(), |row, span| row + span);
        let arrow = appearance.span(Tone::Text, arrow).style(style);
        Row::from(fork) + arrow + " " + label.linked_to_step(Some(member.step.id))
    });
    let hub = Row::from(appearance.span(Tone::Accent, "HUB"));
    let agents = row::window(agents.collect(), max_rows.saturating_sub(1), scene);
    std::iter::once(hub).chain(agents).collect()
}
