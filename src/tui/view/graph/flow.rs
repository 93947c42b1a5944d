//! Work that branches: a fan-out and its way back in, and an agent with its delegates.

use super::painter::{GraphPainter, by_position};
use super::row::{DetailLevel, Row, widest};
use crate::engine::StepId;
use crate::engine::patterns::fan_out::Role;
use crate::tui::view::Tone;

/// From this width on, the hub is drawn at the start of a fan-out.
const MIN_WIDTH_FOR_HUB: usize = 44;

pub fn fan(painter: GraphPainter, agents: &[String], aggregator: Option<&String>) -> Vec<Row> {
    let run = painter.scene.run;
    let appearance = painter.scene.appearance;
    let branches: Vec<_> = match painter.stage_run.and_then(|stage_run| stage_run.rounds.first()) {
        Some(round) => round.jobs.iter().map(|job| (run[*job].name(), Some(*job))).collect(),
        None => agents.iter().map(|agent| (agent.as_str(), None)).collect(),
    };
    let label = |&(agent, job): &(&str, Option<StepId>)| {
        let item =
            job.filter(|job| run[*job].spec.role == Role::Item.into()).map(|job| run[job].title());
        let item = item.map(|item| painter.remark(Tone::Muted, item)).unwrap_or_default();
        painter.agent_label(agent, job) + painter.note(job) + item
    };
    let labels: Vec<_> = branches.iter().map(label).collect();
    let hub =
        painter.text(Tone::Accent, if painter.width >= MIN_WIDTH_FOR_HUB { "HUB " } else { "" });
    let margin = || Row::blank(hub.width());
    let span = painter.width.saturating_sub(hub.width() + 6);
    let span = if aggregator.is_some() { span.min(widest(&labels).max(30) + 2) } else { span };

    let mut rows = Vec::new();
    for (index, (label, (_, job))) in labels.into_iter().zip(&branches).enumerate() {
        let end = |pieces| by_position(index, branches.len(), pieces);
        let start = if index == 0 { hub.clone() } else { margin() };
        let row = start + painter.wire(end(["──", "─┬", " ├", " ╰"]), painter.dim());
        let row = row + painter.wire("▸ ", painter.wire_style(*job));
        let is_in = job.is_some_and(|job| run.last_of(job).is_completed());
        let inward = if is_in { appearance[Tone::Success] } else { painter.dim() };
        let joint = match aggregator {
            Some(_) => end(["╮", "╮", "┤", "┤"]),
            None => end(["─▸", "┬▸", "┤", "╯"]),
        };
        rows.push(
            row + painter.extend_with_line(label, span, inward)
                + painter.wire(joint, painter.dim()),
        );
        if index + 1 < branches.len() || aggregator.is_some() {
            let left =
                painter.wire(end(["", " │", " │", ""]), painter.dim()).padded(span + 4, appearance);
            rows.push(
                (margin() + left + painter.wire("│", painter.dim())).shown_from(DetailLevel::Full),
            );
        }
    }
    rows.extend(aggregator.map(|agent| {
        let job = painter.latest(Role::Join);
        let label = (painter.agent_label(agent, job) + painter.note(job)).cut(span + 1, appearance);
        let indent = Row::blank((span + 1).saturating_sub(label.width()));
        margin() + indent + label + painter.wire(" ◂─╯", painter.wire_style(job))
    }));
    rows
}

/// The stage's own agent, and under it those that it has asked for or may pick.
pub fn tree(painter: GraphPainter, lead: &str, pool: &[String]) -> Vec<Row> {
    let first = painter.stage_run.and_then(|stage_run| stage_run.jobs().next());
    let mut rows = vec![painter.agent_label(lead, first) + painter.note(first)];
    branch(painter, first, pool, "", &mut rows);
    rows
}

fn branch(
    painter: GraphPainter,
    job: Option<StepId>,
    pool: &[String],
    indent: &str,
    rows: &mut Vec<Row>,
) {
    let run = painter.scene.run;
    let asked =
        job.into_iter().flat_map(|job| run.job(job)).flat_map(|step| &step.history.delegates);
    let mut below: Vec<_> = asked.map(|job| (run[*job].name(), Some(*job))).collect();
    for expert in pool {
        if below.iter().all(|(picked, _)| picked != expert) {
            below.push((expert, None));
        }
    }
    for (index, &(agent, job)) in below.iter().enumerate() {
        let is_last = index + 1 == below.len();
        let fork =
            painter.wire(&format!("{indent}{}", if is_last { "╰" } else { "├" }), painter.dim());
        let arrow =
            painter.wire(if job.is_some() { "─▸ " } else { "─  " }, painter.wire_style(job));
        rows.push(fork + arrow + painter.agent_label(agent, job) + painter.note(job));
        branch(painter, job, &[], &format!("{indent}{}   ", if is_last { " " } else { "│" }), rows);
    }
}
