//! Draws a run as a graph: either its stages, each as the figure of its pattern, or the hub with
//! its agents around it.

mod board;
mod consensus;
mod debate;
mod flow;
mod list;
mod painter;
mod pattern;
mod race;
mod row;
mod stages;
mod team;
mod vote;
mod wheel;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};

pub use race::standing_tone;
pub use team::team_shape;
use wheel::{Flow, Node};

use super::{Appearance, Scene, Tone, empty, width};
use crate::engine::patterns::PatternConfig;
use crate::engine::{Run, Step, StepId, StepResult, StepState};
use crate::text::count;

/// In a narrower area, the agents are listed under the hub instead of drawn around it.
const MIN_WIDTH_FOR_WHEEL: u16 = 38;

/// The graph of a run. It remembers its last layout, for stable positions and for mouse clicks.
#[derive(Debug, Default)]
pub struct Graph {
    /// The agent in each slot at the last draw. An agent keeps its slot for as long as it is shown.
    slots: Vec<String>,
    places: Vec<(Rect, StepId)>,
}

/// How much an agent's state matters to the operator, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Ended,
    Planned,
    Ready,
    Running,
    Asking,
}

/// An agent that has at least one step in the run.
struct Member<'a> {
    name: &'a str,
    /// The agent's index in the team.
    order: usize,
    /// The step whose state the agent's node shows.
    step: &'a Step,
    urgency: Urgency,
    running: usize,
}

impl Graph {
    /// The step that the node at this place stands for.
    pub fn hit(&self, at: Position) -> Option<StepId> {
        self.places.iter().find(|(place, _)| place.contains(at)).map(|(_, step)| *step)
    }

    /// How many rows of `area` the graph needs. It is 0 for a team of one agent, whose graph would
    /// say nothing.
    pub fn height(scene: Scene, area: Rect) -> u16 {
        let rows = match stages::rows(scene, area) {
            Some(rows) => rows.len().max(stages::MIN_HEIGHT),
            None if scene.run.agents.len() <= 1 => 0,
            None => {
                let members = members(scene.run);
                if area.width < MIN_WIDTH_FOR_WHEEL {
                    list::height(members.len())
                } else {
                    let names = members.iter().map(|member| member.name);
                    wheel::height(area, members.len(), label_width(names, None))
                }
            }
        };
        rows.min(area.height.into()) as u16
    }

    /// Whether the current stage's figure puts agents side by side, and so needs more width.
    pub fn is_wide(run: &Run) -> bool {
        run.latest_stage_run().is_some_and(|stage_run| {
            matches!(
                stage_run.stage.pattern,
                PatternConfig::Debate(_) | PatternConfig::Blackboard(_) | PatternConfig::Race(_)
            )
        })
    }

    /// How many of the run's agents have no step. The graph may leave them out.
    pub fn idle_agents(run: &Run) -> usize {
        run.agents.len().saturating_sub(members(run).len())
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, scene: Scene, selected: Option<StepId>) {
        let area = area.intersection(buf.area);
        let selected = selected.and_then(|step| scene.run.step(step));
        match stages::rows(scene, area) {
            Some(rows) => self.places = row::draw(buf, area, rows, scene, selected),
            None if area.width < MIN_WIDTH_FOR_WHEEL => {
                let rows = list::rows(scene, &members(scene.run), area.height.into());
                self.places = row::draw(buf, area, rows, scene, selected);
            }
            None => self.draw_wheel(buf, area, scene, selected.and_then(Step::agent)),
        }
    }

    fn draw_wheel(&mut self, buf: &mut Buffer, area: Rect, scene: Scene, selected: Option<&str>) {
        let mut members = members(scene.run);
        let capacity = wheel::capacity(area);
        self.places.clear();
        if capacity == 0 || members.is_empty() {
            let running = format!("{} running", scene.run.running.len());
            return empty(buf, area, &count(members.len(), "agent"), &running, scene.appearance);
        }

        let mut hidden = Vec::new();
        if members.len() > capacity {
            members.sort_by_key(|member| {
                let placed = self.slots.iter().any(|name| name == member.name);
                Reverse((Some(member.name) == selected, member.urgency, placed))
            });
            hidden = members.split_off(capacity - 1);
            members.sort_by_key(|member| member.order);
        }
        let members = self.assign_slots(members);
        let mut nodes: Vec<_> = members.iter().map(|m| m.node(scene, selected)).collect();
        let mut steps: Vec<_> = members.iter().map(|member| member.step).collect();
        if let Some(first) = hidden.first() {
            let glyph = Some(scene.glyph(first.step));
            nodes.push(more(hidden.len(), glyph, scene.appearance));
            steps.push(first.step);
        }
        let label =
            label_width(members.iter().map(|member| member.name), NonZeroUsize::new(hidden.len()));
        let places = wheel::draw(buf, area, &nodes, label, scene.appearance).into_iter().zip(steps);
        self.places = places.map(|(place, step)| (place, step.id)).collect();
    }

    /// Orders the members by slot. Those that were shown before keep their slots, and the others
    /// fill the free ones.
    fn assign_slots<'a>(&mut self, members: Vec<Member<'a>>) -> Vec<Member<'a>> {
        let mut slots: Vec<_> = members.iter().map(|_| None).collect();
        let mut newcomers = Vec::new();
        for member in members {
            match self.slots.iter().take(slots.len()).position(|name| name == member.name) {
                Some(slot) => slots[slot] = Some(member),
                None => newcomers.push(member),
            }
        }
        let mut newcomers = newcomers.into_iter();
        let placed: Vec<_> =
            slots.into_iter().filter_map(|slot| slot.or_else(|| newcomers.next())).collect();
        self.slots = placed.iter().map(|member| member.name.to_owned()).collect();
        placed
    }
}

/// The agents that have a step: the team's in the team's order, and then any that the operator has
/// brought in.
fn members(run: &Run) -> Vec<Member<'_>> {
    let mut busy = BTreeMap::new();
    for step in run.live_steps() {
        let Some(name) = step.agent() else { continue };
        let urgency = match step.state {
            _ if !step.asks.is_empty() => Urgency::Asking,
            StepState::Running => Urgency::Running,
            StepState::Pending if run.ready.contains(&step.id) => Urgency::Ready,
            StepState::Pending => Urgency::Planned,
            StepState::Ended(_) => Urgency::Ended,
        };
        let member =
            busy.entry(name).or_insert(Member { name, order: 0, step, urgency, running: 0 });
        member.running += usize::from(step.is_running());
        if urgency > member.urgency || member.urgency == Urgency::Ended {
            member.step = step;
            member.urgency = urgency;
        }
    }

    let names = team::in_order(&run.team).chain(run.agents.keys().map(String::as_str));

    let members = names.filter_map(|name| busy.remove(name));
    members.zip(0..).map(|(member, order)| Member { order, ..member }).collect()
}

impl Member<'_> {
    fn node(&self, scene: Scene, selected_agent: Option<&str>) -> Node {
        let Scene { run, appearance, .. } = scene;
        let step = self.step;
        let color = scene.step_color(step);
        let is_active = self.urgency >= Urgency::Running;
        let bold = if is_active { Modifier::BOLD } else { Modifier::empty() };
        let name = scene.name(step).style(color.add_modifier(bold));
        let requester = run[step.job].requester().map(|by| &run[by]);
        let flow = match &step.state {
            _ if self.urgency == Urgency::Asking => Some((Flow::Inward, appearance[Tone::Warning])),
            StepState::Running => {
                Some((Flow::Outward, requester.map_or(color, |by| scene.step_color(by))))
            }
            StepState::Pending if step.previous.is_some() => Some((Flow::Inward, color)),
            StepState::Ended(StepResult::Completed) => {
                Some((Flow::Inward, appearance[Tone::Muted]))
            }
            StepState::Ended(StepResult::Failed { .. }) => {
                Some((Flow::Inward, appearance[Tone::Error]))
            }
            StepState::Pending | StepState::Ended(_) => None,
        };
        let caption = match (requester, pattern::caption(run, step)) {
            _ if self.running > 1 => {
                appearance.span(Tone::Muted, format!("{} running", self.running)).into()
            }
            (_, Some((tone, words))) => appearance.span(tone, words).into(),
            (Some(by), _) if is_active => {
                appearance.span(Tone::Muted, format!("for {}", by.name())).into()
            }
            _ => Line::default(),
        };
        let label = vec![scene.glyph(step), " ".into(), name].into();
        Node {
            label,
            caption,
            lit: is_active.then_some(color),
            flow,
            selected: selected_agent == Some(self.name),
        }
    }
}

/// The node that stands for all agents without a slot.
fn more(hidden: usize, glyph: Option<Span<'static>>, appearance: &Appearance) -> Node {
    let glyph = glyph.unwrap_or_else(|| appearance.span(Tone::Muted, appearance.glyphs.dot));
    let label = vec![glyph, appearance.span(Tone::Muted, format!(" {hidden} more"))].into();
    Node { label, ..Node::default() }
}

fn label_width<'a>(names: impl Iterator<Item = &'a str>, hidden: Option<NonZeroUsize>) -> usize {
    // The widest label that the node for the hidden agents is likely to have.
    let more = hidden.map(|_| "999 more");
    names.chain(more).map(width).max().unwrap_or(0) + 2
}
