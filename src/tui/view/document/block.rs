//! The blocks that a document consists of. Each is laid out independently of the others.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ratatui::text::{Line, Span};

use super::call::Call;
use super::hunk::Hunk;
use super::markdown::{self, Breaks};
use super::reply;
use super::split::Segment;
use super::syntax::HighlightCache;
use crate::text::headline;
use crate::tui::view::line::{beside, hang, indent, wrap_code};
use crate::tui::view::{Appearance, Tone, clean, fit, reveal, wrap};
use crate::turn::{Todo, TodoStatus};

/// How many rows of a step's prompt are shown while it is folded.
const HEADER_ROWS: usize = 3;
/// How many rows of an operator's message are shown while it is folded.
const MESSAGE_ROWS: usize = 6;

/// What a block holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Markdown(Segment),
    /// Part of an agent's reply. `growing` is set while more text may arrive.
    Reply {
        segment: Segment,
        growing: bool,
    },
    Plain(String),
    /// Part of a file, from line `first` on.
    Source {
        path: String,
        text: String,
        first: usize,
        digits: usize,
    },
    Hunk(Hunk),
    Lines(Vec<Line<'static>>),
    Header {
        label: String,
        text: String,
    },
    /// Part of a model's reasoning. `joined` marks a later part, which folds together with the
    /// first.
    Thought {
        text: String,
        joined: bool,
    },
    Call(Call),
    /// A message from the operator.
    Message(String),
    Notice(String),
    Todos(Vec<Todo>),
}

/// A piece of a document, with its fold state and its cached layout.
#[derive(Clone, Debug)]
pub struct Block {
    pub content: Content,
    pub open: bool,
    /// The laid-out rows, which are cached while the block is near the visible area.
    pub rows: Option<Vec<Line<'static>>>,
    /// The number of rows at the last layout, or an estimate before the first.
    pub height: usize,
}

/// The width, styles and caches that are needed to lay out a block.
pub struct LayoutContext<'a> {
    pub width: usize,
    pub appearance: &'a Appearance,
    /// The colours that agents' files name.
    pub colors: &'a BTreeMap<String, String>,
    pub highlight_cache: &'a mut HighlightCache,
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        let height = match &content {
            Content::Lines(lines) => lines.len(),
            Content::Call(_) | Content::Thought { .. } => 1,
            _ => content.text().lines().count(),
        };
        Self { content, open: false, rows: None, height }
    }
}

impl Content {
    /// The block's text, as used for copying and searching.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Markdown(segment) | Self::Reply { segment, .. } => segment.text.as_str().into(),
            Self::Hunk(hunk) => hunk.text.as_str().into(),
            Self::Lines(lines) => lines.iter().map(|line| format!("{line}\n")).collect(),
            Self::Call(call) => call.text().into(),
            Self::Todos(items) => items.iter().map(|item| format!("{item}\n")).collect(),
            Self::Plain(text)
            | Self::Source { text, .. }
            | Self::Header { text, .. }
            | Self::Thought { text, .. }
            | Self::Message(text)
            | Self::Notice(text) => text.into(),
        }
    }

    /// The text that streamed output is appended to, if this kind of block can grow.
    pub fn streamed(&mut self) -> Option<&mut String> {
        match self {
            Self::Reply { segment, .. } => Some(&mut segment.text),
            Self::Plain(text) | Self::Thought { text, .. } => Some(text),
            Self::Markdown(_)
            | Self::Source { .. }
            | Self::Hunk(_)
            | Self::Lines(_)
            | Self::Header { .. }
            | Self::Call(_)
            | Self::Message(_)
            | Self::Notice(_)
            | Self::Todos(_) => None,
        }
    }

    pub fn folds(&self) -> bool {
        matches!(
            self,
            Self::Header { .. } | Self::Thought { .. } | Self::Call(_) | Self::Message(_)
        )
    }

    /// Whether it is a later part of the block before it.
    pub fn is_joined(&self) -> bool {
        match self {
            Self::Markdown(segment) | Self::Reply { segment, .. } => segment.joined,
            Self::Source { first, .. } => *first > 1,
            Self::Hunk(hunk) => !hunk.has_header(),
            Self::Thought { joined, .. } => *joined,
            Self::Plain(_)
            | Self::Lines(_)
            | Self::Header { .. }
            | Self::Call(_)
            | Self::Message(_)
            | Self::Notice(_)
            | Self::Todos(_) => false,
        }
    }

    /// Whether the cursor stops at it.
    pub fn is_cursor_stop(&self) -> bool {
        (self.folds() || matches!(self, Self::Hunk(_))) && !self.is_joined()
    }

    /// Whether this block follows `previous` with no empty row between them.
    pub fn follows_without_gap(&self, previous: &Self) -> bool {
        match (previous, self) {
            (Self::Header { .. }, _) | (Self::Plain(_), Self::Plain(_)) => true,
            (Self::Call(_) | Self::Thought { .. }, Self::Call(_) | Self::Thought { .. }) => true,
            _ => self.is_joined(),
        }
    }

    pub fn rows(&self, open: bool, context: &mut LayoutContext) -> Vec<Line<'static>> {
        let appearance = context.appearance;
        let width = context.width;
        match self {
            Self::Markdown(segment) => context.markdown(&segment.source(), Breaks::Reflowed),
            Self::Reply { segment, growing } => reply::rows(&segment.source(), *growing, context),
            Self::Plain(text) => context.plain(text, Tone::Text),
            Self::Source { path, text, first, digits } => {
                let code = reveal(&text.replace("\r\n", "\n")).into_owned();
                let lines = context
                    .highlight_cache
                    .lines(path, &code, appearance)
                    .into_iter()
                    .zip(*first..);
                let number =
                    |number: usize| appearance.span(Tone::Muted, format!("{number:>digits$}  "));
                let max_width = width.saturating_sub(digits + 2);
                lines
                    .flat_map(|(line, at)| beside(number(at), wrap_code(&line, max_width)))
                    .collect()
            }
            Self::Hunk(hunk) => hunk.rows(width, appearance),
            Self::Lines(lines) => lines.iter().flat_map(|line| wrap(line, width)).collect(),
            Self::Header { label, text } => header(label, text, open, context),
            Self::Thought { text, joined } => {
                let mut head =
                    vec![context.fold_mark(open), appearance.span(Tone::Thought, " Thinking")];
                let mut rows = Vec::new();
                if open {
                    rows =
                        indent(&"  ".into(), context.narrowed(2).plain(text.trim(), Tone::Thought));
                } else {
                    head.push(
                        appearance.span(Tone::Thought, format!(": {}", headline(text, width))),
                    );
                }
                (!joined)
                    .then(|| fit(&head.into(), width, appearance))
                    .into_iter()
                    .chain(rows)
                    .collect()
            }
            Self::Call(call) => call.rows(open, context),
            Self::Message(text) => message(text, open, context),
            Self::Notice(text) => {
                let bullet =
                    appearance.span(Tone::Warning, format!("{} ", appearance.glyphs.bullet));
                hang(bullet, &appearance.span(Tone::Muted, text).into(), width)
            }
            Self::Todos(items) => reply::card("To do", Tone::Muted, context, |context| {
                items.iter().flat_map(|item| todo_rows(item, context)).collect()
            }),
        }
    }
}

fn todo_rows(item: &Todo, context: &LayoutContext) -> Vec<Line<'static>> {
    let appearance = context.appearance;
    let (mark_tone, mark, tone) = match item.status {
        TodoStatus::Pending => (Tone::Muted, appearance.glyphs.pending, Tone::Text),
        TodoStatus::InProgress => (Tone::Accent, appearance.glyphs.next, Tone::Accent),
        TodoStatus::Completed => (Tone::Success, appearance.glyphs.done, Tone::Muted),
    };
    hang(
        appearance.span(mark_tone, format!("{mark} ")),
        &appearance.span(tone, &item.content).into(),
        context.width,
    )
}

fn message(text: &str, open: bool, context: &mut LayoutContext) -> Vec<Line<'static>> {
    reply::card("You", Tone::Accent, context, |context| {
        let mut rows = context.plain(text, Tone::Text);
        if !open && rows.len() > MESSAGE_ROWS + 1 {
            let more = rows.drain(MESSAGE_ROWS..).count();
            let note = context.appearance.span(Tone::Muted, format!(" {more} more lines"));
            rows.push(vec![context.fold_mark(open), note].into());
        }
        rows
    })
}

fn header(label: &str, text: &str, open: bool, context: &mut LayoutContext) -> Vec<Line<'static>> {
    let appearance = context.appearance;
    let mut body = context.narrowed(2).markdown(text, Breaks::Kept);
    let mut head = Line::from(vec![
        context.fold_mark(open),
        appearance.span(Tone::Muted, format!(" {label}")),
    ]);
    if !open {
        body.retain(|row| row.width() > 0);
        if body.len() > HEADER_ROWS + 1 {
            let more = body.drain(HEADER_ROWS..).count();
            head.push_span(
                appearance
                    .span(Tone::Muted, format!(" {} {more} more lines", appearance.glyphs.dot)),
            );
        }
    }
    let rule = appearance.span(Tone::Border, appearance.glyphs.horizontal().repeat(context.width));
    [vec![head], indent(&"  ".into(), body), vec![rule.into()]].concat()
}

impl LayoutContext<'_> {
    pub fn narrowed(&mut self, by: usize) -> LayoutContext<'_> {
        LayoutContext {
            width: self.width.saturating_sub(by),
            appearance: self.appearance,
            colors: self.colors,
            highlight_cache: self.highlight_cache,
        }
    }

    pub fn markdown(&mut self, text: &str, breaks: Breaks) -> Vec<Line<'static>> {
        markdown::rows(text, breaks, self.width, self.appearance, self.highlight_cache)
    }

    pub fn plain(&self, text: &str, tone: Tone) -> Vec<Line<'static>> {
        let rows = |line| wrap(&Line::styled(line, self.appearance[tone]), self.width);
        clean(text).lines().flat_map(rows).collect()
    }

    pub fn fold_mark(&self, open: bool) -> Span<'static> {
        let glyphs = self.appearance.glyphs;
        self.appearance.span(Tone::Muted, if open { glyphs.unfolded } else { glyphs.folded })
    }
}
