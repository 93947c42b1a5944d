//! A team before any run: its stages in order, and who takes part.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::wheel::{self, Flow, Node};
use super::{label_width, more};
use crate::catalog::{Agent, Pattern, Stage, Team};
use crate::text::count;
use crate::tui::view::{Look, Tone, empty};

/// The agents that a stage starts by itself, each with its part in it.
fn leads(stage: &Stage) -> Vec<(&str, &'static str)> {
    match &stage.pattern {
        Pattern::Single { agent } if !stage.delegates.is_empty() => vec![(agent, "leads")],
        pattern => pattern.parts(),
    }
}

/// The stages' own agents, then their delegates. A name may repeat.
pub(super) fn in_order(team: &Team) -> impl Iterator<Item = &str> {
    let leads = team.stages.iter().flat_map(leads).map(|(name, _)| name);
    leads.chain(team.stages.iter().flat_map(|stage| &stage.delegates).map(String::as_str))
}

pub fn team_shape(buf: &mut Buffer, area: Rect, look: &Look, team: &Team, agents: &[Agent]) {
    let area = area.intersection(buf.area);
    let mut seen = BTreeSet::new();
    let mut names: Vec<_> = in_order(team).filter(|name| seen.insert(*name)).collect();
    let room = wheel::capacity(area);
    if room == 0 {
        return empty(
            buf,
            area,
            &count(names.len(), "agent"),
            &count(team.stages.len(), "stage"),
            look,
        );
    }
    let hidden = if names.len() > room { names.drain(room - 1..).count() } else { 0 };

    let node = |name: &&str| {
        let agent = agents.iter().find(|agent| agent.name == *name);
        let color = look.agent(name, agent.and_then(|agent| agent.color.as_deref()));
        let part = team.stages.iter().zip(1..).find_map(|(stage, number)| {
            let (_, part) = leads(stage).into_iter().find(|(lead, _)| lead == name)?;
            Some((number, part))
        });
        let mark = match part {
            Some((number, _)) if team.stages.len() > 1 => format!("{number}"),
            Some(_) => look.glyphs.changed.to_owned(),
            None => look.glyphs.pending.to_owned(),
        };
        Node {
            label: look.span(Tone::Text, format!("{mark} {name}")).style(color).into(),
            caption: part
                .map_or_else(Line::default, |(_, part)| look.span(Tone::Muted, part).into()),
            lit: part.map(|_| color),
            flow: part.map(|_| (Flow::Outward, color)),
            selected: false,
        }
    };
    let nodes: Vec<_> =
        names.iter().map(node).chain((hidden > 0).then(|| more(hidden, None, look))).collect();
    wheel::draw(buf, area, &nodes, label_width(names.into_iter(), hidden > 0), look);
}
