//! Searches the text as it is displayed. Matches ignore case, may span wrapped rows, and are found
//! in folded blocks too.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use unicode_segmentation::UnicodeSegmentation;

use super::Document;
use super::scroll::RowPosition;
use crate::tui::view::line::row_of;
use crate::tui::view::{Appearance, Tone, width};

/// The state of a document's search.
#[derive(Default)]
pub struct Search {
    query: String,
    /// The current match: its block, and its index among that block's matches.
    pub current: Option<(usize, usize)>,
}

/// One letter of a block: its row and its columns.
type Letter = (usize, Range<usize>);

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Backward,
}

/// What separates a letter on the screen from the letter before it.
#[derive(Clone, Copy, PartialEq)]
enum LetterSeparator {
    Nothing,
    Space,
    /// The end of a full row, which may be a space or a break inside a long word.
    Unknown,
}

impl Document {
    /// Goes to the first match from the top of the view on, and says whether there is one.
    pub fn search(&mut self, query: &str) -> bool {
        self.search = Search { query: query.trim().to_owned(), current: None };
        self.seek(Direction::Forward)
    }

    pub fn query(&self) -> &str {
        &self.search.query
    }

    pub fn next_match(&mut self) -> bool {
        self.seek(Direction::Forward)
    }

    pub fn previous_match(&mut self) -> bool {
        self.seek(Direction::Backward)
    }

    fn seek(&mut self, direction: Direction) -> bool {
        let forward = direction == Direction::Forward;
        // Markup may stand between two words, but seldom inside one.
        let query = self.search.query.to_lowercase();
        let word = query.split_whitespace().max_by_key(|word| word.len());
        let (Some(word), Some(top)) = (word, self.shown().first().copied()) else { return false };
        let count = self.blocks.len();
        let current = self.search.current;
        let start = current.map_or(top.block, |(block, _)| block).min(count - 1);
        // The starting block is visited twice: first for matches after the start, and last for
        // those before it.
        for turn in 0..=count {
            let block = if forward { start + turn } else { start + count - turn } % count;
            if !self.blocks[block].content.text().to_lowercase().contains(word) {
                continue;
            }
            let was_open = self.blocks[block].open;
            self.set_open(block, true);
            let rows: Vec<_> = self.matches(block).iter().map(|found| found[0].0).collect();
            let mut ahead = (0..rows.len()).filter(|nth| match (current, forward) {
                _ if turn > 0 => true,
                (Some((_, current)), true) => *nth > current,
                (Some((_, current)), false) => *nth < current,
                (None, _) => (rows[*nth] >= top.row) == forward,
            });
            if let Some(nth) = if forward { ahead.next() } else { ahead.next_back() } {
                self.search.current = Some((block, nth));
                self.reveal(RowPosition { block, row: rows[nth] }, 2);
                return true;
            }
            self.set_open(block, was_open);
            self.forget_far_rows(top.block);
        }
        false
    }

    pub(super) fn matches(&mut self, block: usize) -> Vec<Vec<Letter>> {
        let query = self.search.query.clone();
        let limit = usize::from(self.size().width) - 2;
        find(self.rows(block), &query, limit)
    }

    pub(super) fn draw_matches(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        shown: &[RowPosition],
        appearance: &Appearance,
    ) {
        if self.search.query.is_empty() {
            return;
        }
        for places in shown.chunk_by(|a, b| a.block == b.block) {
            let block = places[0].block;
            for (nth, found) in self.matches(block).into_iter().enumerate() {
                let is_current = self.search.current == Some((block, nth));
                let tone = if is_current { Tone::MatchCurrent } else { Tone::Match };
                for (row, columns) in found {
                    let Ok(y) = shown.binary_search(&RowPosition { block, row }) else { continue };
                    let (x, width) =
                        (area.x.saturating_add(columns.start as u16), columns.len() as u16);
                    appearance.highlight(
                        buf,
                        Rect { x, width, ..row_of(area, y) }.intersection(area),
                        tone,
                    );
                }
            }
        }
    }
}

/// Finds the letters of each match. Any run of spaces counts as one, and so does the end of a row, unless a
/// word too long for the row was broken there.
fn find(rows: &[Line], query: &str, limit: usize) -> Vec<Vec<Letter>> {
    let mut letters: Vec<(String, Letter)> = Vec::new();
    let mut gaps = Vec::new();
    let mut gap = LetterSeparator::Space;
    for (row, line) in rows.iter().enumerate() {
        let mut column = 0;
        for grapheme in line.iter().flat_map(|span| span.content.graphemes(true)) {
            let columns = column..column + width(grapheme);
            column = columns.end;
            if grapheme == " " {
                if gap == LetterSeparator::Nothing {
                    gap = LetterSeparator::Space;
                }
            } else {
                letters.push((grapheme.to_lowercase(), (row, columns)));
                gaps.push(std::mem::replace(&mut gap, LetterSeparator::Nothing));
            }
        }
        let is_row_full = column + 1 >= limit;
        gap = if is_row_full && gap != LetterSeparator::Space {
            LetterSeparator::Unknown
        } else {
            LetterSeparator::Space
        };
    }
    let wanted: Vec<_> = (query.split_whitespace())
        .flat_map(|word| {
            word.graphemes(true).enumerate().map(|(at, g)| (g.to_lowercase(), at == 0))
        })
        .collect();
    let mut found = Vec::new();
    let mut at = 0;
    while !wanted.is_empty() && at + wanted.len() <= letters.len() {
        let is_match = wanted.iter().enumerate().all(|(offset, (letter, starts_word))| {
            let gap_matches = match gaps[at + offset] {
                LetterSeparator::Nothing => !starts_word,
                LetterSeparator::Space => *starts_word,
                LetterSeparator::Unknown => true,
            };
            letters[at + offset].0 == *letter && (offset == 0 || gap_matches)
        });
        if is_match {
            found.push(
                letters[at..at + wanted.len()].iter().map(|(_, place)| place.clone()).collect(),
            );
        }
        at += if is_match { wanted.len() } else { 1 };
    }
    found
}
