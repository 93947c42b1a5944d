//! Unified hunks, with line numbers, syntax colours, the changed words marked, and annotations
//! between their lines.

use std::collections::HashMap;
use std::iter::once;
use std::ops::Range;

use ratatui::text::{Line, Span};
use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use super::syntax::Highlighter;
use crate::tui::view::line::{indent, line_width, wrap_code};
use crate::tui::view::{Appearance, Tone, fit, reveal, width, wrap};
use crate::workspace::HunkRange;

/// A longer hunk is laid out in parts.
const PART_LINES: usize = 200;
/// Words are compared in lines up to this long.
const MAX_COMPARED_BYTES: usize = 400;
/// From this width on, both line numbers are shown.
const WIDE: usize = 70;

/// Which versions of the file a line of a diff is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineKind {
    Added,
    Removed,
    Context,
}

/// One line of a hunk. In a version that lacks the line, its number is that of the next line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiffLine {
    pub kind: LineKind,
    pub old: usize,
    pub new: usize,
    /// The line with its sign, and without its line ending.
    pub text: String,
}

/// The number of a line in the old or in the new version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LineNumber {
    Old(usize),
    New(usize),
}

/// A text that is shown between the lines of a diff, such as a comment.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    /// The line that it follows. If there is none, or the diff lacks it, it comes before all hunks.
    pub after: Option<LineNumber>,
    pub tone: Tone,
    pub heading: String,
    pub text: String,
}

/// Something in a hunk that the cursor can be on.
pub enum Stop {
    Line(DiffLine),
    /// An annotation, by its index in the list that was given for the file.
    Annotation(usize),
}

impl Stop {
    pub fn line(&self) -> Option<&DiffLine> {
        match self {
            Self::Line(line) => Some(line),
            Self::Annotation(_) => None,
        }
    }
}

/// An annotation that has been given its place in a hunk.
#[derive(Clone, Debug, PartialEq)]
struct PlacedAnnotation {
    /// How many lines of the hunk's text come before it.
    lines_before: usize,
    /// Its index in the list that was given for the file.
    index: usize,
    annotation: Annotation,
}

/// One hunk of a unified diff, or a part of a long one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunk {
    path: String,
    /// The hunk's text. It starts with the `@@` line, unless this is a later part.
    pub text: String,
    /// The numbers of its first old line and its first new one.
    start: [usize; 2],
    digits: usize,
    annotations: Vec<PlacedAnnotation>,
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
                hunks.push(Self { path: path.to_owned(), start: numbers, ..Self::default() });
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

    /// Like [`Hunk::split`], with each annotation after its line. Those that have no line here get a
    /// first block of their own, which has no text.
    pub fn split_annotated(path: &str, diff: &str, annotations: &[Annotation]) -> Vec<Self> {
        let mut hunks = Self::split(path, diff);
        let mut places = HashMap::new();
        for (block, hunk) in hunks.iter().enumerate() {
            for (lines_before, DiffLine { kind, old, new, .. }) in hunk.lines() {
                let number = match kind {
                    LineKind::Removed => LineNumber::Old(old),
                    LineKind::Added | LineKind::Context => LineNumber::New(new),
                };
                places.insert(number, (block, lines_before + 1));
            }
        }
        let mut leading = Self::default();
        for (index, annotation) in annotations.iter().cloned().enumerate() {
            let (hunk, lines_before) = match annotation.after.and_then(|line| places.get(&line)) {
                Some(&(block, lines_before)) => (&mut hunks[block], lines_before),
                None => (&mut leading, 0),
            };
            hunk.annotations.push(PlacedAnnotation { lines_before, index, annotation });
        }
        if !leading.annotations.is_empty() {
            hunks.insert(0, leading);
        }
        hunks
    }

    /// The lines that the whole hunk covers, unless this is a later part.
    pub fn range(&self) -> Option<HunkRange> {
        HunkRange::parse(self.text.lines().next()?)
    }

    /// The lines of the file, each with its index among the lines of the hunk's text.
    fn lines(&self) -> impl Iterator<Item = (usize, DiffLine)> {
        let mut numbers = self.start;
        self.text.lines().enumerate().filter_map(move |(index, text)| {
            let [old, new] = numbers;
            let kind = match advance(&mut numbers, text) {
                [false, true] => LineKind::Added,
                [true, false] => LineKind::Removed,
                [true, true] => LineKind::Context,
                [false, false] => return None,
            };
            Some((index, DiffLine { kind, old, new, text: text.to_owned() }))
        })
    }

    fn annotations_after(&self, lines: usize) -> impl Iterator<Item = &PlacedAnnotation> {
        self.annotations.iter().filter(move |placed| placed.lines_before == lines)
    }

    /// The lines and annotations, in the order in which they are shown.
    pub fn stops(&self) -> Vec<Stop> {
        let annotations =
            |lines| self.annotations_after(lines).map(|placed| Stop::Annotation(placed.index));
        let mut stops: Vec<_> = annotations(0).collect();
        for (index, line) in self.lines() {
            stops.push(Stop::Line(line));
            stops.extend(annotations(index + 1));
        }
        stops
    }

    pub fn has_header(&self) -> bool {
        self.text.starts_with("@@")
    }

    pub fn rows(&self, limit: usize, appearance: &Appearance) -> Vec<Line<'static>> {
        self.layout(limit, appearance).rows
    }

    pub fn layout(&self, limit: usize, appearance: &Appearance) -> HunkLayout {
        let lines: Vec<_> = self.text.lines().collect();
        let code: Vec<_> =
            lines.iter().map(|line| reveal(line.get(1..).unwrap_or_default())).collect();
        let changed = changed_words(&lines, &code);
        let mut old = Highlighter::new(&self.path);
        let mut new = old.clone();
        let mut numbers = self.start;
        let mut layout = HunkLayout::default();
        let add_annotations = |layout: &mut HunkLayout, lines_before, margin| {
            for placed in self.annotations_after(lines_before) {
                layout.add_stop(placed.annotation.rows(margin, limit, appearance));
            }
        };
        add_annotations(&mut layout, 0, 0);
        for (index, ((line, code), changed)) in lines.iter().zip(&code).zip(changed).enumerate() {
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
                    layout.rows.push(remark(line, limit, appearance));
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
            let mut rows = Vec::new();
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
            layout.add_stop(rows);
            add_annotations(&mut layout, index + 1, gutter.len());
        }
        layout
    }
}

/// The rows of a hunk at one width.
#[derive(Default)]
pub struct HunkLayout {
    pub rows: Vec<Line<'static>>,
    /// The rows of each of [`Hunk::stops`].
    pub stops: Vec<Range<usize>>,
}

impl HunkLayout {
    fn add_stop(&mut self, rows: Vec<Line<'static>>) {
        self.stops.push(self.rows.len()..self.rows.len() + rows.len());
        self.rows.extend(rows);
    }
}

impl Annotation {
    /// The heading and the text beside a bar, which is `margin` columns from the left edge.
    fn rows(&self, margin: usize, limit: usize, appearance: &Appearance) -> Vec<Line<'static>> {
        let bar = format!("{:margin$}{} ", "", appearance.glyphs.quote);
        let max_width = limit.saturating_sub(width(&bar));
        let text = reveal(&self.text);
        let heading = appearance.span(self.tone, reveal(&self.heading));
        let lines = text.lines().map(|line| appearance.span(Tone::Text, line));
        let rows = once(heading).chain(lines).flat_map(|line| wrap(&line.into(), max_width));
        indent(&appearance.span(self.tone, bar), rows.collect())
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
