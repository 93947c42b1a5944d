//! The hub-and-spoke view: a hub in the middle, with nodes alternately to its left and right.
//!
//! A spoke runs horizontally from its node, then turns into the hub's top or bottom. The farther
//! node takes the inner lane, so no two spokes cross. If there are too few lanes, neighbours share
//! one.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};

use crate::tui::view::line::line_width;
use crate::tui::view::{Appearance, Glyphs, Tone, fit, put};

const HUB: &str = "HUB";
/// The minimum distance from the middle of the hub to its sides.
const HUB_REACH: i32 = 3;
const MIN_LABEL_WIDTH: i32 = 5;
const MIN_SPOKE_LENGTH: i32 = 3;
const MAX_SPOKE_LENGTH: i32 = 18;
/// Wide enough for most captions.
const ROOMY_BOX: i32 = 19;
const MAX_LABEL_WIDTH: usize = 22;

/// One agent in the hub-and-spoke view.
#[derive(Clone, Default)]
pub struct Node {
    pub label: Line<'static>,
    /// A short remark, such as whom the agent works for.
    pub caption: Line<'static>,
    /// The style of the frame and the spoke of an active node. Where spokes share a lane, this
    /// style is drawn on top.
    pub lit: Option<Style>,
    pub flow: Option<(Flow, Style)>,
    pub selected: bool,
}

/// The direction of a spoke's arrow, as seen from the hub.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Outward,
    Inward,
}

/// How many nodes an area has room for.
pub fn capacity(area: Rect) -> usize {
    let least_width = 2 * (HUB_REACH + MIN_SPOKE_LENGTH + MIN_LABEL_WIDTH + 1) + 1;
    if i32::from(area.width) < least_width || area.height < 3 {
        return 0;
    }
    2 * usize::from(area.height - 2)
}

/// How many rows of `area` it takes to draw this many nodes, with labels up to `label` cells wide.
pub fn height(area: Rect, nodes: usize, label: usize) -> usize {
    if nodes == 0 || nodes > capacity(area) {
        return area.height.into();
    }
    let layout = Layout::new(area, nodes, label);
    let farthest_node = layout.rows.iter().map(|row| row.unsigned_abs()).max().unwrap_or(0);
    // One more row holds the node's frame or its caption.
    let half = (farthest_node as usize + 1).max(2);
    2 * half + 1
}

struct Layout {
    /// The middle of the hub.
    center: (i32, i32),
    /// The distances from the middle of the hub to its sides, and to its top and bottom.
    reach: (i32, i32),
    /// The offset of each pair of slots from the middle row, from top to bottom.
    rows: Vec<i32>,
    boxed: bool,
    node_width: i32,
    spoke: i32,
}

impl Layout {
    fn new(area: Rect, slots: usize, label: usize) -> Self {
        let (width, height) = (i32::from(area.width), i32::from(area.height));
        let pairs = slots.div_ceil(2) as i32;
        let label = label.min(MAX_LABEL_WIDTH) as i32;
        let side = (width - 1) / 2 - HUB_REACH;
        let spaced = |pitch: i32| -> Vec<i32> {
            let twice = (0..pairs).map(|index| (2 * index - (pairs - 1)) * pitch);
            twice.map(|twice| (twice + twice.signum()) / 2).collect()
        };
        let fits = |rows: &[i32], frame: i32| 2 * (rows[rows.len() - 1] + frame).max(2) < height;
        let can_box = side >= label + 4 + MIN_SPOKE_LENGTH;
        // Each candidate is the number of rows per pair of nodes, and whether nodes have a frame.
        let roomy = [(4, true), (3, true), (2, false)].into_iter().find_map(|(pitch, boxed)| {
            let rows = spaced(pitch);
            (fits(&rows, boxed.into()) && (can_box || !boxed)).then_some((rows, boxed))
        });
        let (rows, boxed) = roomy.unwrap_or_else(|| {
            let mut rows: Vec<_> =
                (-(height - 1) / 2..=height / 2).filter(|row| row.abs() != 1).collect();
            rows.sort_by_key(|row| row.abs());
            rows.truncate(pairs as usize);
            rows.sort();
            (rows, false)
        });

        let spare = side - MIN_SPOKE_LENGTH - label;
        let node_width = if boxed {
            label + spare.min((ROOMY_BOX - label).max(4))
        } else {
            (label + 1).min(side - MIN_SPOKE_LENGTH)
        };
        let free = side - node_width;
        let lanes = rows.iter().filter(|row| **row > 1).count() as i32;
        let reach_x = (2 * lanes + 1).min(HUB_REACH + (free - MIN_SPOKE_LENGTH) / 4).max(HUB_REACH);
        Self {
            center: (i32::from(area.x) + (width - 1) / 2, i32::from(area.y) + (height - 1) / 2),
            reach: (reach_x, if rows.contains(&1) { 2 } else { 1 }),
            spoke: (free - (reach_x - HUB_REACH) - 1).clamp(MIN_SPOKE_LENGTH, MAX_SPOKE_LENGTH),
            rows,
            boxed,
            node_width,
        }
    }

    /// How far from the middle column the spoke of that row turns, if it has to.
    fn lane(&self, row: i32) -> Option<i32> {
        let turning = || self.rows.iter().filter(|other| **other * row.signum() > self.reach.1);
        let farther = turning().filter(|other| other.abs() > row.abs()).count() as i32;
        let count = turning().count() as i32;
        let lanes = (self.reach.0 - 1) / 2;
        // Lanes are two columns apart, and fill from the hub's corner inward.
        let used = count.min(lanes);
        (row.abs() > self.reach.1).then(|| self.reach.0 - 2 * (used - farther * used / count) + 1)
    }

    /// The cells from `near` to `far` of the middle column, on one side, in one row.
    fn strip(&self, side: i32, near: i32, far: i32, row: i32) -> Rect {
        let x = self.center.0 + (side * near).min(side * far);
        Rect::new(x as u16, (self.center.1 + row) as u16, (far - near + 1) as u16, 1)
    }
}

/// Lines on a grid, which join where they meet.
#[derive(Default)]
struct Wires(BTreeMap<(i32, i32), (u8, Style)>);

impl Wires {
    fn path(&mut self, corners: &[(i32, i32)], style: Style) {
        for pair in corners.windows(2) {
            let mut at = pair[0];
            let to = pair[1];
            let step = ((to.0 - at.0).signum(), (to.1 - at.1).signum());
            let (out, back) = match step {
                (1, _) => (Glyphs::RIGHT, Glyphs::LEFT),
                (-1, _) => (Glyphs::LEFT, Glyphs::RIGHT),
                (_, 1) => (Glyphs::DOWN, Glyphs::UP),
                _ => (Glyphs::UP, Glyphs::DOWN),
            };
            while at != to {
                let next = (at.0 + step.0, at.1 + step.1);
                for (cell, direction) in [(at, out), (next, back)] {
                    let cell = self.0.entry(cell).or_default();
                    *cell = (cell.0 | direction, style);
                }
                at = next;
            }
        }
    }

    fn frame(&mut self, (x1, y1): (i32, i32), (x2, y2): (i32, i32), style: Style) {
        self.path(&[(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)], style);
    }
}

/// Draws at most [`capacity`] nodes, with labels up to `label` cells wide, and returns the area of
/// each.
pub fn draw(
    buf: &mut Buffer,
    area: Rect,
    nodes: &[Node],
    label: usize,
    appearance: &Appearance,
) -> Vec<Rect> {
    if nodes.is_empty() {
        return Vec::new();
    }
    let layout = Layout::new(area, nodes.len(), label);
    let Layout { center: (x, y), reach, node_width, boxed, .. } = layout;
    let near = reach.0 + layout.spoke + 1;
    let far = near + node_width - 1;
    let slot =
        |index: usize| (if index.is_multiple_of(2) { -1 } else { 1 }, layout.rows[index / 2]);

    let mut wires = Wires::default();
    let mut order: Vec<_> = nodes.iter().enumerate().collect();
    order.sort_by_key(|(_, node)| (node.lit.is_some(), node.selected));
    for (index, node) in order {
        let (side, row) = slot(index);
        let style = node.lit.unwrap_or(appearance[Tone::Border]);
        // Labels start in one column, so on the left a spoke goes out to meet a short one.
        let slack = (node_width - 1 - line_width(&node.label) as i32).max(0);
        let start = if boxed { near } else { near - 1 + if side < 0 { slack } else { 0 } };
        let start = (x + side * start, y + row);
        match layout.lane(row).map(|lane| x + side * lane) {
            Some(lane) => {
                wires.path(&[start, (lane, y + row), (lane, y + row.signum() * reach.1)], style)
            }
            None => wires.path(&[start, (x + side * reach.0, y + row)], style),
        }
        if boxed {
            wires.frame((x + side * near, y + row - 1), (x + side * far, y + row + 1), style);
        }
    }
    wires.frame((x - reach.0, y - reach.1), (x + reach.0, y + reach.1), appearance[Tone::Accent]);
    for ((x, y), (directions, style)) in wires.0 {
        let joint = Span::styled(appearance.glyphs.joint(directions), style);
        put(buf, Rect::new(x as u16, y as u16, 1, 1), 0, &joint.into(), appearance);
    }
    let name = Span::styled(HUB, appearance[Tone::Accent].add_modifier(Modifier::BOLD));
    put(buf, layout.strip(1, -1, 1, 0), 0, &name.into(), appearance);

    let places = nodes.iter().enumerate().map(|(index, node)| {
        let (side, row) = slot(index);
        draw_node(buf, area, &layout, (side, row), node, appearance);
        let place = layout.strip(side, near, far, row);
        if boxed { Rect { y: place.y - 1, height: 3, ..place } } else { place }
    });
    places.collect()
}

fn draw_node(
    buf: &mut Buffer,
    area: Rect,
    layout: &Layout,
    slot: (i32, i32),
    node: &Node,
    appearance: &Appearance,
) {
    let (side, row) = slot;
    let near = layout.reach.0 + layout.spoke + 1;
    let far = near + layout.node_width - 1;
    let mut write = |line: &Line, place: Rect| {
        let line = fit(line, place.width.into(), appearance);
        let place = Rect { width: line_width(&line) as u16, ..place };
        let padded = Rect { x: place.x.saturating_sub(1), width: place.width + 2, ..place };
        appearance.clear(buf, padded.intersection(area));
        put(buf, place, 0, &line, appearance);
        padded.intersection(area)
    };
    let inside = |row, margin| layout.strip(side, near + margin, far - margin, row);
    let label = if layout.boxed { inside(row, 2) } else { layout.strip(side, near + 1, far, row) };
    let written = write(&node.label, label);

    let caption = line_width(&node.caption) as i32;
    let has_row_below = !layout.rows.contains(&(row + 1)) && label.y + 1 < area.bottom();
    if caption > 0 && layout.boxed {
        write(&node.caption, inside(row + 1, if caption + 6 <= layout.node_width { 3 } else { 2 }));
    } else if caption > 0 && has_row_below {
        // Under the name, or as near to there as the hub and the edge allow.
        let edge = (i32::from(area.width) - 1) / 2;
        let free = layout.strip(side, layout.reach.0 + 2, edge, row + 1);
        let x = (label.x + 2).min(free.right().saturating_sub(caption as u16)).max(free.x);
        write(&node.caption, Rect { x, width: free.right().saturating_sub(x), ..free });
    } else if caption > 0 && caption + 5 <= layout.spoke {
        write(&node.caption, layout.strip(side, near - 3 - caption, near - 4, row));
    }
    if let Some((flow, style)) = node.flow {
        let points_right = (flow == Flow::Outward) == (side > 0);
        let arrow = if points_right { appearance.glyphs.right } else { appearance.glyphs.left };
        let place = layout.strip(side, near - 2, near - 2, row);
        appearance.clear(buf, place);
        put(buf, place, 0, &Span::styled(arrow, style).into(), appearance);
    }
    if node.selected {
        appearance.highlight(
            buf,
            if layout.boxed { inside(row, 1) } else { written },
            Tone::Selection,
        );
    }
}
