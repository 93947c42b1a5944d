//! A text view that supports scrolling, folding, searching and copying.
//!
//! A document is a list of blocks, and a scroll position is a block and a row within it. So only
//! the blocks near the visible area are laid out, and a change to one block does not affect the
//! others.
//!
//! A document is a list of blocks, and its place is a block and a row in it. So only the blocks
//! near the view are ever laid out, and a block that changes costs only itself.

mod block;
mod call;
mod fold;
mod hunk;
mod hunk_view;
mod markdown;
mod reply;
mod scroll;
mod search;
mod split;
mod syntax;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::text::Line;

pub(super) use block::{Block, Content};
pub(super) use call::{Call, CallState};
use hunk::Hunk;
pub use hunk::{Annotation, DiffLine, LineKind, LineNumber};
pub(super) use hunk_view::{HunkView, StartAt};
use scroll::RowPosition;
use search::Search;
pub(super) use split::{Format, Segment, Splitter};
use syntax::HighlightCache;

use super::{Appearance, clean};

/// A source file is split into blocks at the first top-level line after this many lines, or at any
/// line after five times as many.
const SOURCE_LINES: usize = 150;

/// A scrollable text, made of blocks that are laid out when they come into view.
#[derive(Default)]
pub struct Document {
    pub(super) blocks: Vec<Block>,
    /// The first row in view, unless it follows the end.
    top: RowPosition,
    following: bool,
    /// The block that folding and copying act on.
    cursor: Option<usize>,
    /// Whether scrolling moves the cursor along, so that it stays visible.
    pub(super) keeps_cursor_in_view: bool,
    search: Search,

    /// The area and appearance of the last draw. The cached rows are valid only for these.
    area: Rect,
    appearance: Option<Appearance>,
    /// The colours that agents' files name.
    pub(super) colors: BTreeMap<String, String>,
    highlight_cache: HighlightCache,
    /// Blocks laid out since those far from the view were last dropped.
    laid_out: usize,
}

impl Document {
    fn of(contents: impl IntoIterator<Item = Content>) -> Self {
        Self { blocks: contents.into_iter().map(Block::from).collect(), ..Self::default() }
    }

    pub fn markdown(text: &str) -> Self {
        Self::of(Splitter::split(Format::Markdown, text).into_iter().map(Content::Markdown))
    }

    pub fn plain(text: &str) -> Self {
        Self::of(
            Splitter::split(Format::Plain, text).into_iter().map(|part| Content::Plain(part.text)),
        )
    }

    /// A source file with line numbers, highlighted according to its name.
    pub fn source(file_name: &str, text: &str) -> Self {
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let digits = lines.len().max(1).ilog10() as usize + 1;
        let mut parts = Vec::new();
        let mut start = 0;
        for end in 1..=lines.len() {
            // Highlighting starts afresh in each part, which does least harm between two definitions.
            let is_due = lines.get(end).is_none_or(|next| {
                let between =
                    lines[end - 1].trim().is_empty() && !next.starts_with(char::is_whitespace);
                let limit = if between { SOURCE_LINES } else { 5 * SOURCE_LINES };
                end - start >= limit
            });
            if is_due {
                let path = file_name.to_owned();
                let text = lines[start..end].concat();
                parts.push(Content::Source { path, text, first: start + 1, digits });
                start = end;
            }
        }
        Self::of(parts)
    }

    /// Unified hunks of one file, from the first `@@` on.
    pub fn diff(file_name: &str, hunks: &str) -> Self {
        Self::of(Hunk::split(file_name, hunks).into_iter().map(Content::Hunk))
    }

    pub fn lines(lines: Vec<Line<'static>>) -> Self {
        Self::of([Content::Lines(lines)])
    }

    /// Appends the content of `other`.
    pub fn then(mut self, other: Self) -> Self {
        self.blocks.extend(other.blocks);
        self
    }

    /// Takes the other's content, and keeps its own place and search.
    pub fn replace(&mut self, other: Self) {
        if !self.blocks.iter().map(|b| &b.content).eq(other.blocks.iter().map(|b| &b.content)) {
            self.blocks = other.blocks;
            self.cursor = None;
            self.search.current = None;
        }
    }

    /// The text of the block under the cursor.
    pub fn copy_block(&self) -> Option<String> {
        Some(clean_copy(&self.text_of(self.group(self.cursor?))))
    }

    pub fn copy_all(&self) -> String {
        clean_copy(&self.text_of(0..self.blocks.len()))
    }

    fn text_of(&self, blocks: Range<usize>) -> String {
        let mut text = String::new();
        let mut previous = None;
        for Block { content, .. } in &self.blocks[blocks] {
            // The parts of one text join up exactly; anything else starts after an empty line.
            let kind = Some(std::mem::discriminant(content));
            let is_part = content.is_joined()
                || matches!(
                    content,
                    Content::Markdown(_)
                        | Content::Reply { .. }
                        | Content::Plain(_)
                        | Content::Hunk(_)
                );
            let part = content.text();
            if !(text.is_empty() || part.is_empty() || is_part && kind == previous) {
                text.truncate(text.trim_end().len());
                text.push_str("\n\n");
            }
            text.push_str(&part);
            previous = kind;
        }
        text
    }

    /// The range of blocks that form one item with `block`, such as all parts of a long hunk.
    fn group(&self, block: usize) -> Range<usize> {
        let is_start = |index: &usize| !self.blocks[*index].content.is_joined();
        let start = (0..=block).rfind(is_start).unwrap_or(0);
        start..(block + 1..self.blocks.len()).find(is_start).unwrap_or(self.blocks.len())
    }

    /// Returns a block for changing, and discards its cached layout.
    pub(super) fn edit(&mut self, block: usize) -> &mut Block {
        let block = &mut self.blocks[block];
        block.rows = None;
        block
    }

    /// Replaces a range of blocks. The scroll position, the cursor and the current match keep their
    /// distance from the end of that range.
    pub(super) fn splice(&mut self, old: Range<usize>, new: Vec<Block>) {
        let end = old.start + new.len();
        let moved = |block: usize| {
            if block < old.start {
                Some(block)
            } else {
                (block + end).checked_sub(old.end).filter(|block| *block >= old.start)
            }
        };
        let place = |place: RowPosition| Some(RowPosition { block: moved(place.block)?, ..place });
        // A view that is scrolled to the very top stays there.
        if self.top != RowPosition::default() {
            self.top = place(self.top).unwrap_or(RowPosition { block: old.start, row: 0 });
        }
        self.cursor = self.cursor.and_then(moved);
        self.search.current =
            self.search.current.and_then(|(block, nth)| Some((moved(block)?, nth)));
        self.blocks.splice(old, new);
        if let Some(next) = self.blocks.get_mut(end) {
            next.rows = None;
        }
    }
}

/// Strips escape sequences from copied text, because it may be pasted into a terminal. Tabs are
/// kept.
fn clean_copy(text: &str) -> String {
    text.split('\t').map(clean).collect::<Vec<_>>().join("\t")
}
