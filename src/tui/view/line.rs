//! Sanitises, measures, truncates, wraps and draws lines of text.

use std::borrow::Cow;

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use super::Appearance;
use crate::text::escape_controls;

const TAB_STOP: usize = 4;

/// Makes text safe to draw. Escape sequences are removed, a line that was overwritten after a
/// carriage return shows its last state, and the rest is treated as in [`reveal`]. Line feeds are
/// kept.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(['\x1b', '\r']) {
        return reveal(text);
    }
    // A line at a time, so that a sequence that never ends can't swallow the rest.
    let lines = text.split('\n').map(|line| {
        let last = line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default();
        if !last.contains('\x1b') {
            return last.to_owned();
        }
        last.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t")
    });
    reveal(&lines.collect::<Vec<_>>().join("\n")).into_owned().into()
}

/// Text with nothing hidden: tabs expanded, and control and direction characters spelled out.
pub fn reveal(text: &str) -> Cow<'_, str> {
    let text = escape_controls(text);
    if !text.contains('\t') {
        return text;
    }
    let mut expanded = String::with_capacity(text.len());
    let mut column = 0;
    for part in text.split_inclusive(['\t', '\n']) {
        let before_tab = part.strip_suffix('\t');
        expanded.push_str(before_tab.unwrap_or(part));
        column = before_tab.map_or(0, |before| {
            let end = column + width(before);
            let stop = (end + 1).next_multiple_of(TAB_STOP);
            expanded.push_str(&" ".repeat(stop - end));
            stop
        });
    }
    expanded.into()
}

pub(super) fn one_line(text: &str) -> Cow<'_, str> {
    let text = clean(text);
    if text.contains('\n') { text.replace('\n', " ").into() } else { text }
}

/// The width of sanitised text, in terminal cells.
pub fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { graphemes(text).map(cells).sum() }
}

pub(super) fn line_width(line: &Line) -> usize {
    line.iter().map(|span| width(&span.content)).sum()
}

fn cells(grapheme: &str) -> usize {
    match grapheme.as_bytes() {
        [b' '..=b'~'] => 1,
        _ if grapheme.contains(char::is_control) => 0,
        _ => grapheme.cell_width().into(),
    }
}

/// The graphemes of sanitised text. Segmentation is a large part of a frame's cost, so ASCII has a
/// fast path.
fn graphemes(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_ascii = text.as_bytes().get(..2).is_some_and(<[u8]>::is_ascii);
        let first = if is_ascii { &text[..1] } else { text.graphemes(true).next()? };
        text = &text[first.len()..];
        Some(first)
    })
}

/// The line's spans, cleaned, each with the whole of its style.
fn parts<'a>(line: &'a Line) -> Vec<(Cow<'a, str>, Style)> {
    line.iter().map(|span| (one_line(&span.content), line.style.patch(span.style))).collect()
}

/// The line cleaned and, if it is wider than `limit`, cut with an ellipsis.
pub fn fit(line: &Line, limit: usize, appearance: &Appearance) -> Line<'static> {
    let parts = parts(line);
    if parts.iter().map(|(text, _)| width(text)).sum::<usize>() <= limit {
        return parts
            .into_iter()
            .map(|(text, style)| Span::styled(text.into_owned(), style))
            .collect();
    }
    let mut cut = Line::default();
    let Some(mut max_width) = limit.checked_sub(1) else { return cut };
    for (text, style) in parts {
        let fits = |grapheme: &&str| {
            max_width.checked_sub(cells(grapheme)).map(|r| max_width = r).is_some()
        };
        let kept: String = graphemes(&text).take_while(fits).collect();
        if kept.len() < text.len() {
            cut.push_span(Span::styled(kept + appearance.glyphs.ellipsis, style));
            break;
        }
        cut.push_span(Span::styled(kept, style));
    }
    cut
}

/// A line of exactly `limit` cells, with `left` and `right` at its ends. If they don't fit, `left`
/// is truncated first.
pub fn spread(left: &Line, right: &Line, limit: usize, appearance: &Appearance) -> Line<'static> {
    let right = fit(right, limit, appearance);
    let taken = line_width(&right);
    let mut line = fit(left, limit.saturating_sub(taken + usize::from(taken > 0)), appearance);
    line.push_span(" ".repeat(limit.saturating_sub(taken + line_width(&line))));
    line.extend(right);
    line
}

/// The line cleaned and broken into at least one row, between words where it can be.
pub fn wrap(line: &Line, limit: usize) -> Vec<Line<'static>> {
    wrap_within(line, limit, limit)
}

fn wrap_within(line: &Line, first: usize, later: usize) -> Vec<Line<'static>> {
    let parts = parts(line);
    let graphemes: Vec<_> = (parts.iter())
        .flat_map(|(text, style)| graphemes(text).map(move |grapheme| (grapheme, style)))
        .collect();
    let mut rows = Vec::new();
    let mut rest = &graphemes[..];
    loop {
        let (row, after) =
            rest.split_at(row_end(rest, if rows.is_empty() { first } else { later }));
        let spans = row.chunk_by(|a, b| a.1 == b.1).map(|run| {
            Span::styled(run.iter().map(|(grapheme, _)| *grapheme).collect::<String>(), *run[0].1)
        });
        rows.push(spans.collect());
        rest = &after[after.iter().take_while(|(grapheme, _)| *grapheme == " ").count()..];
        if rest.is_empty() {
            return rows;
        }
    }
}

/// Wraps code, with the later rows indented past the first one's start.
pub(super) fn wrap_code(line: &Line, limit: usize) -> Vec<Line<'static>> {
    let letters = line.iter().flat_map(|span| span.content.chars());
    let depth = (letters.take_while(|letter| *letter == ' ').count() + 2).min(limit / 3);
    let style = line.spans.first().map(|span| Style { bg: span.style.bg, ..Style::new() });
    let mut rows = wrap_within(line, limit, limit - depth);
    let later = rows.split_off(1);
    rows.extend(indent(&Span::styled(" ".repeat(depth), style.unwrap_or_default()), later));
    rows
}

/// Wraps `line` beside `lead`.
pub(super) fn hang(lead: Span<'static>, line: &Line, limit: usize) -> Vec<Line<'static>> {
    let rows = wrap(line, limit.saturating_sub(width(&lead.content)));
    beside(lead, rows)
}

/// Puts `lead` before the first row, and as much space before the others.
pub(super) fn beside(lead: Span<'static>, rows: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let mut rows = indent(&" ".repeat(width(&lead.content)).into(), rows);
    if let Some(first) = rows.first_mut() {
        first.spans[0] = lead;
    }
    rows
}

/// Puts `lead` before each row.
pub(super) fn indent(lead: &Span<'static>, mut rows: Vec<Line<'static>>) -> Vec<Line<'static>> {
    rows.iter_mut().for_each(|row| row.spans.insert(0, lead.clone()));
    rows
}

/// How many graphemes the next row takes; at least one, if there is any.
fn row_end(graphemes: &[(&str, &Style)], limit: usize) -> usize {
    let mut used = 0;
    let mut last_break = None;
    let mut in_words = false;
    let mut may_break = false;
    for (index, (grapheme, _)) in graphemes.iter().enumerate() {
        let cells = cells(grapheme);
        let is_space = *grapheme == " ";
        // Scripts with wide letters break between any two.
        if in_words && (is_space || cells > 1 || may_break) {
            last_break = Some(index);
        }
        in_words = in_words || !is_space;
        may_break = is_space || cells > 1;
        used += cells;
        if used > limit {
            return last_break.unwrap_or(index.max(1));
        }
    }
    graphemes.len()
}

/// Draws a line, cleaned and cut to fit, in that row of the area. A row outside it is left out.
pub fn put(buf: &mut Buffer, area: Rect, row: usize, line: &Line, appearance: &Appearance) {
    let area = area.intersection(buf.area);
    if let Some(row) = area.rows().nth(row).filter(|row| !row.is_empty()) {
        buf.set_line(row.x, row.y, &fit(line, row.width.into(), appearance), row.width);
    }
}

/// Draws lines as [`put`] does, from the top of the area down.
pub fn put_lines(buf: &mut Buffer, area: Rect, lines: &[Line], appearance: &Appearance) {
    for (row, line) in lines.iter().enumerate() {
        put(buf, area, row, line, appearance);
    }
}

/// One row of an area; empty if there is no such row.
pub(super) fn row_of(area: Rect, row: usize) -> Rect {
    area.rows().nth(row).unwrap_or_default()
}
