//! A blackboard: its files down the middle, with their writers to the left and readers to the right.

use super::painter::GraphPainter;
use super::row::{DetailLevel, Row, widest};
use crate::engine::StepId;
use crate::engine::patterns::blackboard::{Member, Role, changed_inputs};
use crate::tui::view::Tone;

/// Below this width, file names lose their `.md` and arrows are shortened to their heads.
const MIN_FULL_WIDTH: usize = 50;

pub fn figure(painter: GraphPainter, members: &[Member]) -> Vec<Row> {
    let run = painter.scene.run;
    let appearance = painter.scene.appearance;
    let roomy = painter.width >= MIN_FULL_WIDTH;
    let mut files = Vec::new();
    for file in members.iter().flat_map(|member| member.reads.iter().chain(&member.writes)) {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    // In the order in which they are written, after those of earlier stages.
    let written: Vec<_> = members.iter().flat_map(|member| &member.writes).collect();
    files.sort_by_key(|file| written.iter().position(|other| other == file));

    let jobs: Vec<_> =
        (0..members.len()).map(|index| painter.latest(Role::Member(index))).collect();
    let labels: Vec<_> = members
        .iter()
        .zip(&jobs)
        .map(|(member, job)| painter.agent_label(&member.agent, *job))
        .collect();
    let title = |file: &String| {
        let name = if roomy { file } else { file.strip_suffix(".md").unwrap_or(file) };
        painter
            .text(if run.blackboard.contains_key(file) { Tone::Strong } else { Tone::Muted }, name)
    };
    let (shaft, pad) = if roomy { (2, 1) } else { (0, 0) };
    let middle =
        widest(&files.iter().copied().map(title).collect::<Vec<_>>()).min(painter.width / 3);
    let sides = painter.width.saturating_sub(middle + 2 * (pad + shaft) + 6);
    let left = widest(&labels).min(sides * 3 / 5) + 1 + shaft;
    let rule = |start, end| {
        let line = painter.line(middle + 2 * pad, painter.dim());
        Row::blank(left + 1)
            + painter.wire(start, painter.dim())
            + line
            + painter.wire(end, painter.dim())
    };

    let mut rows = vec![rule("╭", "╮")];
    for (index, file) in files.iter().enumerate() {
        let those = |of: fn(&Member) -> &Vec<String>| {
            (0..members.len())
                .filter(|index| of(&members[*index]).contains(file))
                .collect::<Vec<_>>()
        };
        let writers = those(|member| &member.writes);
        let readers = those(|member| &member.reads);
        rows.extend((index > 0).then(|| rule("├", "┤").shown_from(DetailLevel::Normal)));
        for line in 0..writers.len().max(readers.len()) {
            let writer = writers.get(line).map_or(Row::blank(left + 1), |&index| {
                let lit = painter.wire_style(jobs[index]);
                painter.extend_with_line(labels[index].clone(), left, lit) + painter.wire("▸", lit)
            });
            let name = if line == 0 { title(file) } else { Row::default() };
            let name = (Row::blank(pad) + name.cut(middle, appearance))
                .padded(middle + 2 * pad, appearance);
            let reader = readers.get(line).map_or(painter.wire("│", painter.dim()), |&index| {
                painter.wire("├", painter.dim())
                    + reader(painter, (index, &members[index]), jobs[index], file, shaft)
            });
            rows.push(
                (writer + painter.wire("│", painter.dim()) + name + reader)
                    .cut(painter.width, appearance),
            );
        }
    }
    rows.push(rule("╰", "╯"));
    rows
}

/// An arrow to a reader. Its head is a dot while the file has changes that will make the reader run
/// again.
fn reader(
    painter: GraphPainter,
    (index, member): (usize, &Member),
    job: Option<StepId>,
    file: &str,
    shaft: usize,
) -> Row {
    let appearance = painter.scene.appearance;
    let step = job.map(|job| painter.current_step(job));
    let is_reading = step.is_some_and(|step| step.is_running());
    let wakes = !is_reading
        && painter
            .stage_run
            .is_some_and(|stage_run| changed_inputs(stage_run, member, index).contains(&file));
    let (style, head) = if wakes {
        (appearance[Tone::Accent], appearance.glyphs.changed)
    } else {
        (painter.wire_style(job), "▸")
    };
    let color =
        if job.is_some() { painter.scene.color(&member.agent) } else { appearance[Tone::Muted] };
    let name = Row::from(appearance.span(Tone::Text, painter.name(&member.agent)).style(color));
    painter.line(shaft, style)
        + painter.wire(head, style)
        + " "
        + name.linked_to_step(step.map(|step| step.id))
}
