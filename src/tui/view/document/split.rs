//! Cuts text, as it streams in, into segments that can each be laid out alone.
//!
//! Where a cut falls depends on the text alone, never on the chunks in which it came.

use std::mem::replace;

use crate::protocol::{Piece, pieces};

/// Past this size a segment ends at the next list item, or top-level line of code.
const SOFT_LIMIT_BYTES: usize = 1_500;
/// Past this size it ends at any line, and a line ends wherever it is.
const HARD_LIMIT_BYTES: usize = 8_000;
/// A table is kept whole up to this size, since its later rows need its head.
const MAX_TABLE_BYTES: usize = 64 << 10;
/// Past this size it ends even inside a protocol object.
const MAX_SEGMENT_BYTES: usize = 512 << 10;

/// The kind of text being split, which decides where a cut may fall.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Markdown that may hold protocol objects.
    Reply,
    Markdown,
    Plain,
}

/// A piece of text that can be laid out without the text around it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Segment {
    pub text: String,
    /// The line that opened the code block in which it starts.
    pub fence: Option<String>,
    /// The marks that would close the code block in which it ends.
    pub closer: String,
    /// Whether it continues the previous segment with no empty row between them.
    pub joined: bool,
}

impl Segment {
    /// The segment as self-contained Markdown, with any code fence reopened and closed.
    pub fn source(&self) -> String {
        [self.fence.as_deref().unwrap_or_default(), &self.text, &self.closer].concat()
    }
}

/// Splits a stream of text into [`Segment`]s.
#[derive(Debug)]
pub struct Splitter {
    format: Format,
    /// The segment that is still growing.
    pub tail: Segment,
    /// The offset in `tail` at which the unfinished line starts.
    line_start: usize,
    after_blank: bool,
    /// The line that opened the code block in which the text now is.
    fence: Option<String>,
    /// No cut is tried below this size, so that a long protocol object isn't read at every line.
    next_try: usize,
}

impl Splitter {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            tail: Segment::default(),
            line_start: 0,
            after_blank: false,
            fence: None,
            next_try: 0,
        }
    }

    pub fn split(format: Format, text: &str) -> Vec<Segment> {
        let mut splitter = Self::new(format);
        let mut segments = splitter.push(text);
        segments.push(splitter.tail);
        segments
    }

    /// Appends text, and returns the segments that it completes.
    pub fn push(&mut self, text: &str) -> Vec<Segment> {
        let mut settled = Vec::new();
        for c in text.chars() {
            self.tail.text.push(c);
            if c == '\n' || self.tail.text.len() - self.line_start >= HARD_LIMIT_BYTES {
                settled.extend(self.end_line());
            }
        }
        settled
    }

    /// Handles a finished line, and cuts before it if a segment may start there.
    fn end_line(&mut self) -> Option<Segment> {
        let (before, line) = self.tail.text.split_at(self.line_start);
        let is_blank = line.trim().is_empty();
        let after_blank = replace(&mut self.after_blank, is_blank);
        let at_margin = !line.starts_with(char::is_whitespace);
        let fence = if self.format != Format::Plain { fence_of(line) } else { None };
        let open = self.fence.clone();
        // Whether the new segment is joined, and the code block in which it starts.
        let cut = match (open.as_deref().and_then(fence_of), fence) {
            (Some((opener, _)), Some((marks, ""))) if marks.starts_with(opener) => {
                self.fence = None;
                None
            }
            // Text that was picked up in mid-stream may have taken a closing fence for an opening one.
            (Some((opener, "")), Some((marks, _))) if marks == opener => {
                self.fence = Some(line.to_owned());
                Some((false, None))
            }
            (Some(_), _) => {
                let is_due = before.len()
                    >= if after_blank && at_margin { SOFT_LIMIT_BYTES } else { HARD_LIMIT_BYTES };
                is_due.then_some((true, open))
            }
            (None, _) if self.format == Format::Plain => {
                (before.len() >= SOFT_LIMIT_BYTES).then_some((true, None))
            }
            (None, fence) => {
                self.fence = fence.map(|_| line.to_owned());
                let is_due = before.len()
                    >= match line {
                        _ if is_item(line) => SOFT_LIMIT_BYTES,
                        _ if line.starts_with('|') => MAX_TABLE_BYTES,
                        _ => HARD_LIMIT_BYTES,
                    };
                (at_margin && after_blank || is_due && !is_blank).then_some((!after_blank, None))
            }
        };
        let start = replace(&mut self.line_start, self.tail.text.len());
        let (joined, fence) = cut.filter(|_| start > 0 && self.may_cut(start))?;
        let text = self.tail.text.split_off(start);
        self.line_start = text.len();
        self.next_try = 0;
        if let Some(opener) = fence.as_ref()
            && self.tail.text.ends_with('\n')
        {
            self.tail.closer = opener.trim_end_matches(|c| !matches!(c, '`' | '~')).to_owned();
        }
        Some(replace(&mut self.tail, Segment { text, fence, closer: String::new(), joined }))
    }

    /// Whether the text up to `end` is outside any protocol object or think block.
    fn may_cut(&mut self, end: usize) -> bool {
        if self.format != Format::Reply || end >= MAX_SEGMENT_BYTES {
            return true;
        }
        if end < self.next_try {
            return false;
        }
        self.next_try = end + end / 8;
        // A marker is appended as a probe. If it isn't parsed as prose, an object or block is still
        // open.
        let text = &self.tail.text[..end];
        let probe = format!("{text}\u{1}");
        matches!(pieces(&probe).last(), Some(Piece::Prose(prose)) if prose.ends_with('\u{1}'))
            && pieces(text).last() != Some(&Piece::Unfinished)
    }
}

/// The marks of a code fence, and the words after them.
fn fence_of(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (marks, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (marks.len() >= 3 && !info.contains('`')).then_some((marks, info))
}

fn is_item(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let markers: &[_] = if rest.len() < line.len() { &[". ", ") "] } else { &["- ", "* ", "+ "] };
    markers.iter().any(|marker| rest.starts_with(marker))
}
