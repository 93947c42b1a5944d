//! A team before any run: its stages in order, and who takes part.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::wheel::{self, Flow, Node};
use super::{label_width, more, row, stages};
use crate::engine::patterns::PatternConfig;
use crate::engine::patterns::single::Single;
use crate::engine::{
    Agent, Event, EventEnvelope, Limits, OperatorPresence, Run, RunSettings, Stage, StoredText,
    Team, WorkspaceMode,
};
use crate::text::count;
use crate::tui::view::{Appearance, Scene, Tone, empty};

/// The agents that a stage starts by itself, each with its part in it.
fn leads(stage: &Stage) -> Vec<(&str, &'static str)> {
    match &stage.pattern {
        PatternConfig::Single(Single { agent }) if !stage.delegates.is_empty() => {
            vec![(agent, "leads")]
        }
        pattern => pattern
            .participants()
            .iter()
            .map(|participant| (participant.agent, participant.role_label))
            .collect(),
    }
}

/// The stages' own agents, then their delegates. A name may repeat.
pub(super) fn in_order(team: &Team) -> impl Iterator<Item = &str> {
    let leads = team.stages.iter().flat_map(leads).map(|(name, _)| name);
    leads.chain(team.stages.iter().flat_map(|stage| &stage.delegates).map(String::as_str))
}

/// Draws a preview of a team, as its run would look before the first step.
pub fn team_shape(
    buf: &mut Buffer,
    area: Rect,
    appearance: &Appearance,
    team: &Team,
    agents: &[Agent],
) {
    let area = area.intersection(buf.area);
    let run = unstarted(team);
    let scene = run.as_ref().map(|run| Scene { run, appearance, now: run.started });
    match scene.and_then(|scene| Some((scene, stages::rows(scene, area)?))) {
        Some((scene, rows)) => {
            row::draw(buf, area, rows, scene, None);
        }
        None => draw_wheel(buf, area, appearance, team, agents),
    }
}

fn unstarted(team: &Team) -> Option<Run> {
    let settings = RunSettings {
        presence: OperatorPresence::Attached,
        backend: String::new(),
        model: None,
        effort: None,
        backends: BTreeMap::new(),
        fallbacks: BTreeMap::new(),
        limits: Limits::default(),
        own_budget: false,
        budget_set: false,
        check: None,
        check_follows_config: false,
        check_retries: 0,
        web: false,
    };
    let task = StoredText::new(String::new()).0;
    let team = team.clone();
    let event = Event::RunStarted { task, team, workspace: WorkspaceMode::None, settings };
    Run::new(&EventEnvelope { seq: 1, at: Timestamp::UNIX_EPOCH, event }).ok()
}

fn draw_wheel(
    buf: &mut Buffer,
    area: Rect,
    appearance: &Appearance,
    team: &Team,
    agents: &[Agent],
) {
    let mut seen = BTreeSet::new();
    let mut names: Vec<_> = in_order(team).filter(|name| seen.insert(*name)).collect();
    let capacity = wheel::capacity(area);
    if capacity == 0 {
        return empty(
            buf,
            area,
            &count(names.len(), "agent"),
            &count(team.stages.len(), "stage"),
            appearance,
        );
    }
    let hidden = if names.len() > capacity { names.drain(capacity - 1..).count() } else { 0 };

    let node = |name: &&str| {
        let agent = agents.iter().find(|agent| agent.name == *name);
        let color = appearance.agent(name, agent.and_then(|agent| agent.color.as_deref()));
        let part = team.stages.iter().flat_map(leads).find(|(lead, _)| lead == name);
        let mark =
            if part.is_some() { appearance.glyphs.changed } else { appearance.glyphs.pending };
        Node {
            label: appearance.span(Tone::Text, format!("{mark} {name}")).style(color).into(),
            caption: part
                .map_or_else(Line::default, |(_, part)| appearance.span(Tone::Muted, part).into()),
            lit: part.map(|_| color),
            flow: part.map(|_| (Flow::Outward, color)),
            selected: false,
        }
    };
    let nodes: Vec<_> = names
        .iter()
        .map(node)
        .chain((hidden > 0).then(|| more(hidden, None, appearance)))
        .collect();
    wheel::draw(
        buf,
        area,
        &nodes,
        label_width(names.into_iter(), NonZeroUsize::new(hidden)),
        appearance,
    );
}
