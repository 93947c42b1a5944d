//! Work that branches: a fan-out and its way back in, and an agent with its delegates.

use super::painter::{GraphPainter, by_place};
use super::row::{Room, Row, widest};
use crate::engine::StepId;
use crate::engine::patterns::fan_out::Role;
use crate::tui::view::Tone;

/// With this much room, the hub is drawn at the start of a fan.
const WITH_HUB: usize = 44;

pub fn fan(pen: GraphPainter, agents: &[String], aggregator: Option<&String>) -> Vec<Row> {
    let (run, look) = (pen.scene.run, pen.scene.look);
    let branches: Vec<_> = match pen.pass.and_then(|pass| pass.rounds.first()) {
        Some(round) => round.jobs.iter().map(|job| (run[*job].name(), Some(*job))).collect(),
        None => agents.iter().map(|agent| (agent.as_str(), None)).collect(),
    };
    let label = |&(agent, job): &(&str, Option<StepId>)| {
        let item =
            job.filter(|job| run[*job].spec.role == Role::Item.into()).map(|job| run[job].title());
        let item = item.map(|item| pen.remark(Tone::Muted, item)).unwrap_or_default();
        pen.seat(agent, job) + pen.note(job) + item
    };
    let labels: Vec<_> = branches.iter().map(label).collect();
    let hub = pen.text(Tone::Accent, if pen.width >= WITH_HUB { "HUB " } else { "" });
    let margin = || Row::blank(hub.width());
    let span = pen.width.saturating_sub(hub.width() + 6);
    let span = if aggregator.is_some() { span.min(widest(&labels).max(30) + 2) } else { span };

    let mut rows = Vec::new();
    for (place, (label, (_, job))) in labels.into_iter().zip(&branches).enumerate() {
        let end = |pieces| by_place(place, branches.len(), pieces);
        let start = if place == 0 { hub.clone() } else { margin() };
        let row = start + pen.wire(end(["──", "─┬", " ├", " ╰"]), pen.dim());
        let row = row + pen.wire("▸ ", pen.lit(*job));
        let is_in = job.is_some_and(|job| run.last_of(job).is_completed());
        let inward = if is_in { look[Tone::Success] } else { pen.dim() };
        let joint = match aggregator {
            Some(_) => end(["╮", "╮", "┤", "┤"]),
            None => end(["─▸", "┬▸", "┤", "╯"]),
        };
        rows.push(row + pen.lead(label, span, inward) + pen.wire(joint, pen.dim()));
        if place + 1 < branches.len() || aggregator.is_some() {
            let left = pen.wire(end(["", " │", " │", ""]), pen.dim()).padded(span + 4, look);
            rows.push((margin() + left + pen.wire("│", pen.dim())).needing(Room::Ample));
        }
    }
    rows.extend(aggregator.map(|agent| {
        let job = pen.latest(Role::Join);
        let label = (pen.seat(agent, job) + pen.note(job)).cut(span + 1, look);
        let indent = Row::blank((span + 1).saturating_sub(label.width()));
        margin() + indent + label + pen.wire(" ◂─╯", pen.lit(job))
    }));
    rows
}

/// The stage's own agent, and under it those that it has asked for or may pick.
pub fn tree(pen: GraphPainter, lead: &str, pool: &[String]) -> Vec<Row> {
    let first = pen.pass.and_then(|pass| pass.jobs().next());
    let mut rows = vec![pen.seat(lead, first) + pen.note(first)];
    branch(pen, first, pool, "", &mut rows);
    rows
}

fn branch(
    pen: GraphPainter,
    job: Option<StepId>,
    pool: &[String],
    indent: &str,
    rows: &mut Vec<Row>,
) {
    let run = pen.scene.run;
    let asked =
        job.into_iter().flat_map(|job| run.job(job)).flat_map(|step| &step.history.delegates);
    let mut below: Vec<_> = asked.map(|job| (run[*job].name(), Some(*job))).collect();
    for expert in pool {
        if below.iter().all(|(picked, _)| picked != expert) {
            below.push((expert, None));
        }
    }
    for (place, &(agent, job)) in below.iter().enumerate() {
        let is_last = place + 1 == below.len();
        let fork = pen.wire(&format!("{indent}{}", if is_last { "╰" } else { "├" }), pen.dim());
        let arrow = pen.wire(if job.is_some() { "─▸ " } else { "─  " }, pen.lit(job));
        rows.push(fork + arrow + pen.seat(agent, job) + pen.note(job));
        branch(pen, job, &[], &format!("{indent}{}   ", if is_last { " " } else { "│" }), rows);
    }
}
