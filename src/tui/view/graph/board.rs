//! A blackboard: its files down the middle, with their writers to the left and readers to the right.

use super::painter::GraphPainter;
use super::row::{Room, Row, widest};
use crate::engine::StepId;
use crate::engine::patterns::blackboard::{Member, Role, changed_inputs};
use crate::tui::view::Tone;

/// Below this width, files lose their `.md` and arrows their shafts.
const ROOMY: usize = 50;

pub fn figure(pen: GraphPainter, members: &[Member]) -> Vec<Row> {
    let (run, look, roomy) = (pen.scene.run, pen.scene.look, pen.width >= ROOMY);
    let mut files = Vec::new();
    for file in members.iter().flat_map(|member| member.reads.iter().chain(&member.writes)) {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    // In the order in which they are written, after those of earlier stages.
    let written: Vec<_> = members.iter().flat_map(|member| &member.writes).collect();
    files.sort_by_key(|file| written.iter().position(|other| other == file));

    let jobs: Vec<_> = (0..members.len()).map(|index| pen.latest(Role::Member(index))).collect();
    let seats: Vec<_> =
        members.iter().zip(&jobs).map(|(member, job)| pen.seat(&member.agent, *job)).collect();
    let title = |file: &String| {
        let name = if roomy { file } else { file.strip_suffix(".md").unwrap_or(file) };
        pen.text(if run.blackboard.contains_key(file) { Tone::Strong } else { Tone::Muted }, name)
    };
    let (shaft, pad) = if roomy { (2, 1) } else { (0, 0) };
    let middle = widest(&files.iter().copied().map(title).collect::<Vec<_>>()).min(pen.width / 3);
    let sides = pen.width.saturating_sub(middle + 2 * (pad + shaft) + 6);
    let left = widest(&seats).min(sides * 3 / 5) + 1 + shaft;
    let rule = |start, end| {
        let line = pen.line(middle + 2 * pad, pen.dim());
        Row::blank(left + 1) + pen.wire(start, pen.dim()) + line + pen.wire(end, pen.dim())
    };

    let mut rows = vec![rule("╭", "╮")];
    for (place, file) in files.iter().enumerate() {
        let those = |of: fn(&Member) -> &Vec<String>| {
            (0..members.len())
                .filter(|index| of(&members[*index]).contains(file))
                .collect::<Vec<_>>()
        };
        let (writers, readers) = (those(|member| &member.writes), those(|member| &member.reads));
        rows.extend((place > 0).then(|| rule("├", "┤").needing(Room::Fair)));
        for line in 0..writers.len().max(readers.len()) {
            let writer = writers.get(line).map_or(Row::blank(left + 1), |&index| {
                let lit = pen.lit(jobs[index]);
                pen.lead(seats[index].clone(), left, lit) + pen.wire("▸", lit)
            });
            let name = if line == 0 { title(file) } else { Row::default() };
            let name = (Row::blank(pad) + name.cut(middle, look)).padded(middle + 2 * pad, look);
            let reader = readers.get(line).map_or(pen.wire("│", pen.dim()), |&index| {
                pen.wire("├", pen.dim())
                    + reader(pen, (index, &members[index]), jobs[index], file, shaft)
            });
            rows.push((writer + pen.wire("│", pen.dim()) + name + reader).cut(pen.width, look));
        }
    }
    rows.push(rule("╰", "╯"));
    rows
}

/// An arrow to a reader, which has a dot for its head while the file holds news that will wake it.
fn reader(
    pen: GraphPainter,
    (index, member): (usize, &Member),
    job: Option<StepId>,
    file: &str,
    shaft: usize,
) -> Row {
    let look = pen.scene.look;
    let step = job.map(|job| pen.speaker(job));
    let is_reading = step.is_some_and(|step| step.is_running());
    let wakes = !is_reading
        && pen.pass.is_some_and(|pass| changed_inputs(pass, member, index).contains(&file));
    let (style, head) =
        if wakes { (look[Tone::Accent], look.glyphs.changed) } else { (pen.lit(job), "▸") };
    let color = if job.is_some() { pen.scene.color(&member.agent) } else { look[Tone::Muted] };
    let name = Row::from(look.span(Tone::Text, pen.name(&member.agent)).style(color));
    pen.line(shaft, style)
        + pen.wire(head, style)
        + " "
        + name.standing_for(step.map(|step| step.id))
}
