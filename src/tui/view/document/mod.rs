//! Text that scrolls, folds, is searched and is copied.
//!
//! A document is a list of blocks, and its place is a block and a row in it. So only the blocks
//! near the view are ever laid out, and a block that changes costs only itself.

mod block;
mod call;
mod fold;
mod hunk;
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
use scroll::RowPosition;
use search::Search;
pub(super) use split::{Format, Segment, Splitter};
use syntax::HighlightCache;

use super::{Appearance, clean};

/// A part of a file ends at the first top-level line after this many, and at any after five times as many.
const SOURCE_LINES: usize = 150;

#[derive(Default)]
pub struct Document {
    pub(super) blocks: Vec<Block>,
    /// The first row in view, unless it follows the end.
    top: RowPosition,
    following: bool,
    /// The block that folding and copying act on.
    cursor: Option<usize>,
    /// The cursor stays in view, wherever that scrolls.
    pub(super) keeps_cursor_in_view: bool,
    search: Search,

    /// The area and the look of the last draw, which the laid-out rows are for.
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

    /// With line numbers, and highlighted as the file's name suggests.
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
                end - start >= if between { SOURCE_LINES } else { 5 * SOURCE_LINES }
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

    /// This content and then the other's.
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

    /// The text under the cursor, exactly as it was given.
    pub(super) fn cursor_text(&self) -> Option<String> {
        Some(self.text_of(self.group(self.cursor?)))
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

    /// The block with the other parts of the same thing.
    fn group(&self, block: usize) -> Range<usize> {
        let is_start = |index: &usize| !self.blocks[*index].content.is_joined();
        let start = (0..=block).rfind(is_start).unwrap_or(0);
        start..(block + 1..self.blocks.len()).find(is_start).unwrap_or(self.blocks.len())
    }

    /// Changes a block, which is then laid out again.
    pub(super) fn edit(&mut self, block: usize) -> &mut Block {
        let block = &mut self.blocks[block];
        block.rows = None;
        block
    }

    /// Replaces some blocks. Whatever pointed into them keeps its distance from their end.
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
        // Whoever has gone to the very top wants to stay there.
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

/// What is pasted into a terminal must be as harmless as what is drawn in one. Tabs stay.
fn clean_copy(text: &str) -> String {
    text.split('\t').map(clean).collect::<Vec<_>>().join("\t")
}
