//! A Markdown table, whose widest columns wrap to fit.

use pulldown_cmark::Alignment;
use ratatui::text::{Line, Span};

use crate::tui::view::line::line_width;
use crate::tui::view::{Appearance, Tone, wrap};

const GUTTER: usize = 2;
const MIN_COLUMN_WIDTH: usize = 6;

/// Lays out a table. The first row of `cells` is its header.
pub fn rows(
    alignments: &[Alignment],
    mut cells: Vec<Vec<Line<'static>>>,
    limit: usize,
    appearance: &Appearance,
) -> Vec<Line<'static>> {
    cells.iter_mut().take(1).flatten().for_each(|head| head.style = appearance[Tone::Strong]);
    let natural = |column| cells.iter().filter_map(|row| row.get(column)).map(line_width).max();
    let natural: Vec<_> = (0..alignments.len()).map(|c| natural(c).unwrap_or(0).max(1)).collect();
    let total = |cap: usize| natural.iter().map(|width| width.min(&cap) + GUTTER).sum::<usize>();
    let Some(cap) = (MIN_COLUMN_WIDTH..=limit).rev().find(|cap| total(*cap) <= limit + GUTTER)
    else {
        return as_list(&cells, limit, appearance);
    };
    let widths: Vec<_> = natural.iter().map(|width| cap.min(*width)).collect();

    let mut rows = Vec::new();
    for (index, row) in cells.iter().enumerate() {
        let wrapped: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| wrap(cell, *width)).collect();
        for depth in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
            let columns = wrapped.iter().zip(&widths).zip(alignments);
            let columns = columns.map(|((cell, width), alignment)| {
                align(cell.get(depth).cloned().unwrap_or_default(), *width, *alignment)
            });
            rows.push(side_by_side(columns));
        }
        if index == 0 {
            let rule = |width: &usize| {
                appearance.span(Tone::Border, appearance.glyphs.horizontal().repeat(*width))
            };
            rows.push(side_by_side(widths.iter().map(|width| rule(width).into())));
        }
    }
    rows
}

fn align(mut line: Line<'static>, width: usize, alignment: Alignment) -> Line<'static> {
    let spare = width.saturating_sub(line_width(&line));
    let before = match alignment {
        Alignment::None | Alignment::Left => 0,
        Alignment::Center => spare / 2,
        Alignment::Right => spare,
    };
    line.spans.insert(0, " ".repeat(before).into());
    line.push_span(" ".repeat(spare - before));
    line
}

fn side_by_side(columns: impl Iterator<Item = Line<'static>>) -> Line<'static> {
    let gutter = Span::raw(" ".repeat(GUTTER));
    columns.flat_map(|column| [gutter.clone()].into_iter().chain(column)).skip(1).collect()
}

/// The layout for when the columns don't fit: each cell gets its own line, after its heading.
fn as_list(
    cells: &[Vec<Line<'static>>],
    limit: usize,
    appearance: &Appearance,
) -> Vec<Line<'static>> {
    let Some((heads, body)) = cells.split_first() else { return Vec::new() };
    if body.is_empty() {
        return heads.iter().flat_map(|head| wrap(head, limit)).collect();
    }
    let record = |row: &Vec<Line<'static>>| {
        let fields = heads.iter().zip(row).flat_map(|(head, cell)| {
            let head = appearance.span(Tone::Strong, format!("{head}: "));
            wrap(&[head].into_iter().chain(cell.clone()).collect(), limit)
        });
        fields.collect::<Vec<_>>()
    };
    body.iter().map(record).collect::<Vec<_>>().join(&Line::default())
}
