//! Unified hunks, with line numbers, syntax colours and the changed words marked.

use std::ops::Range;

use ratatui::text::{Line, Span};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use super::syntax::Highlighter;
use crate::tui::view::line::{line_width, wrap_code};
use crate::tui::view::{Appearance, Tone, fit, reveal};

/// A longer hunk is laid out in parts.
const PART_LINES: usize = 200;
/// Words are compared in lines up to this long.
const MAX_COMPARED_BYTES: usize = 400;
/// From this width on, both line numbers are shown.
const WIDE: usize = 70;

/// One hunk of a unified diff, or a part of a long one.
#[derive(Clone, Debug, PartialEq)]
pub struct Hunk {
    path: String,
    /// The hunk's text. It starts with the `@@` line, unless this is a later part.
    pub text: String,
    /// The numbers of its first old line and its first new one.
    start: [usize; 2],
    digits: usize,
}

impl Hunk {
    pub fn split(path: &str, diff: &str) -> Vec<Self> {
        let mut hunks: Vec<Self> = Vec::new();
        let mut numbers = [0, 0];
        let mut lines = PART_LINES;
        for line in diff.split_inclusive('\n') {
            let header = header(line).map(|(start, _)| start);
            if header.is_some() || lines == PART_LINES {
                numbers = header.unwrap_or(numbers);
                lines = 0;
                hunks.push(Self {
                    path: path.to_owned(),
                    text: String::new(),
                    start: numbers,
                    digits: 0,
                });
            }
            advance(&mut numbers, line);
            lines += 1;
            if let Some(hunk) = hunks.last_mut() {
                hunk.text.push_str(line);
            }
        }
        let digits = numbers[0].max(numbers[1]).max(10).ilog10() as usize + 1;
        hunks.into_iter().map(|hunk| Self { digits, ..hunk }).collect()
    }

    pub fn has_header(&self) -> bool {
        self.text.starts_with("@@")
    }

    pub fn rows(&self, limit: usize, appearance: &Appearance) -> Vec<Line<'static>> {
        let lines: Vec<_> = self.text.lines().collect();
        let code: Vec<_> =
            lines.iter().map(|line| reveal(line.get(1..).unwrap_or_default())).collect();
        let changed = changed_words(&lines, &code);
        let mut old = Highlighter::new(&self.path);
        let mut new = old.clone();
        let mut numbers = self.start;
        let mut rows = Vec::new();
        for ((line, code), changed) in lines.iter().zip(&code).zip(changed) {
            let at = numbers;
            let sides = advance(&mut numbers, line);
            let (sign, runs, [sign_tone, line_tone, word_tone]) = match sides {
                [false, true] => {
                    ('+', new.runs(code), [Tone::Added, Tone::AddedLine, Tone::AddedWord])
                }
                [true, false] => {
                    ('-', old.runs(code), [Tone::Removed, Tone::RemovedLine, Tone::RemovedWord])
                }
                [true, true] => {
                    old.runs(code);
                    (' ', new.runs(code), [Tone::Muted, Tone::Text, Tone::Text])
                }
                [false, false] => {
                    rows.push(remark(line, limit, appearance));
                    continue;
                }
            };
            let mut text = Line::default();
            for (range, tone) in runs {
                // A theme that colours the text of removed lines leaves them in that one colour.
                let style = match sign {
                    '-' => appearance[tone].patch(appearance[line_tone]),
                    _ => appearance[line_tone].patch(appearance[tone]),
                };
                for (range, is_changed) in cut(range, &changed) {
                    let style = if is_changed { style.patch(appearance[word_tone]) } else { style };
                    text.push_span(Span::styled(code[range].to_owned(), style));
                }
            }
            let number = |side: usize| {
                let number = (sides[side] && self.start != [0, 0]).then(|| at[side].to_string());
                format!("{:>1$} ", number.unwrap_or_default(), self.digits)
            };
            let mut gutter =
                if limit >= WIDE { number(0) + &number(1) } else { number(sides[1].into()) };
            let max_width = limit.saturating_sub(gutter.len() + 2);
            let mut sign = format!("{sign} ");
            for row in wrap_code(&text, max_width) {
                let fill = Span::styled(
                    " ".repeat(max_width.saturating_sub(line_width(&row))),
                    appearance[line_tone],
                );
                let lead = [
                    appearance.span(Tone::Muted, &gutter),
                    Span::styled(sign, appearance[line_tone].patch(appearance[sign_tone])),
                ];
                rows.push(lead.into_iter().chain(row).chain([fill]).collect());
                gutter = " ".repeat(gutter.len());
                sign = "  ".to_owned();
            }
        }
        rows
    }
}

/// The first old and new line numbers of an `@@` line, and what follows it.
fn header(line: &str) -> Option<([usize; 2], &str)> {
    let (ranges, context) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let first = |range: &str| range.split(',').next()?.parse().ok();
    let (old, new) = ranges.split_once(" +")?;
    Some(([first(old)?, first(new)?], context.trim()))
}

/// Advances the line numbers past `line`, and returns whether it is in the old file and in the new
/// file.
fn advance(numbers: &mut [usize; 2], line: &str) -> [bool; 2] {
    let sides = match line.bytes().next() {
        Some(b'-') => [true, false],
        Some(b'+') => [false, true],
        Some(b' ' | b'\r' | b'\n') | None => [true, true],
        Some(_) => [false, false],
    };
    *numbers = [0, 1].map(|side| numbers[side].saturating_add(sides[side].into()));
    sides
}

fn remark(line: &str, limit: usize, appearance: &Appearance) -> Line<'static> {
    let spans = match header(line) {
        Some((_, context)) => {
            let ranges = line.trim_end().strip_suffix(context).unwrap_or(line);
            vec![appearance.span(Tone::Accent, ranges), appearance.span(Tone::Muted, context)]
        }
        None => vec![appearance.span(Tone::Muted, reveal(line))],
    };
    fit(&spans.into(), limit, appearance)
}

/// For each line, what differs from the line that it replaces or that replaces it.
fn changed_words(lines: &[&str], code: &[impl AsRef<str>]) -> Vec<Vec<Range<usize>>> {
    let mut changed = vec![Vec::new(); lines.len()];
    let run =
        |from: usize, sign| lines[from..].iter().take_while(|line| line.starts_with(sign)).count();
    let mut at = 0;
    while at < lines.len() {
        let removed = run(at, '-');
        let added = run(at + removed, '+');
        let mut candidates = at + removed..at + removed + added;
        for old in at..at + removed {
            // New lines may have been inserted before the replacement, so several candidates are
            // tried.
            let mut nearby = candidates.clone().take(4);
            let alike = nearby
                .find_map(|new| Some((new, compare(code[old].as_ref(), code[new].as_ref())?)));
            if let Some((new, [gone, come])) = alike {
                changed[old] = gone;
                changed[new] = come;
                candidates.start = new + 1;
            }
        }
        at += (removed + added).max(1);
    }
    changed
}

/// The byte ranges that differ in each of two lines, or `None` if the lines are too long or too
/// different to compare.
fn compare(old: &str, new: &str) -> Option<[Vec<Range<usize>>; 2]> {
    if old.len().max(new.len()) > MAX_COMPARED_BYTES {
        return None;
    }
    // Unicode counts `a.b` as one word, which code doesn't.
    let words = [old, new].map(|line| {
        let words = line.split_word_bounds().flat_map(|word| word.split_inclusive(['.', ':']));
        words.collect::<Vec<_>>()
    });
    let mut changed = [Vec::new(), Vec::new()];
    for op in capture_diff_slices(Algorithm::Myers, &words[0], &words[1]) {
        for (side, range) in [op.old_range(), op.new_range()].into_iter().enumerate() {
            let offset = |word: usize| words[side][..word].iter().map(|word| word.len()).sum();
            if op.tag() != DiffTag::Equal && !range.is_empty() {
                changed[side].push(offset(range.start)..offset(range.end));
            }
        }
    }
    let differing: usize = changed.iter().flatten().map(Range::len).sum();
    (2 * differing <= old.trim().len() + new.trim().len()).then_some(changed)
}

/// Splits `range` at the edges of the sorted `marked` ranges, and says which parts are marked.
fn cut(range: Range<usize>, marked: &[Range<usize>]) -> Vec<(Range<usize>, bool)> {
    let inner =
        marked.iter().flat_map(|mark| [mark.start, mark.end]).filter(|edge| range.contains(edge));
    let edges: Vec<_> = [range.start].into_iter().chain(inner).chain([range.end]).collect();
    let part =
        |pair: &[usize]| (pair[0]..pair[1], marked.iter().any(|mark| mark.contains(&pair[0])));
    edges.windows(2).map(part).collect()
}
