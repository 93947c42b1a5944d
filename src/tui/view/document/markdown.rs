//! Markdown as rows of a given width.

use std::mem::take;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};

use super::syntax::HighlightCache;
use super::table;
use crate::tui::view::line::wrap_code;
use crate::tui::view::{Appearance, Tone, clean, width, wrap};

/// Nesting stops indenting where it would leave less than this.
const MIN_TEXT_WIDTH: usize = 8;

/// What a line break inside a paragraph means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breaks {
    /// The line break is kept, as in a chat message.
    Kept,
    /// The line break becomes a space, as in a Markdown file.
    Reflowed,
}

pub fn rows(
    text: &str,
    breaks: Breaks,
    limit: usize,
    appearance: &Appearance,
    highlight_cache: &mut HighlightCache,
) -> Vec<Line<'static>> {
    let mut options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    options.set(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS, breaks == Breaks::Reflowed);
    let mut writer = Writer { appearance, highlight_cache, limit, breaks, state: State::default() };
    let text = clean(text);
    for (event, range) in Parser::new_ext(&text, options).into_offset_iter() {
        // In a text about code, `__init__` is a name and not a word in bold.
        let is_name =
            |source: &str| source.starts_with('_') && !source.contains(char::is_whitespace);
        match event {
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                if is_name(&text[range.clone()]) =>
            {
                writer.on(Event::Text("__".into()));
            }
            event => writer.on(event),
        }
    }
    writer.end_line();
    writer.state.rows
}

struct Writer<'a> {
    appearance: &'a Appearance,
    highlight_cache: &'a mut HighlightCache,
    limit: usize,
    breaks: Breaks,
    state: State,
}

#[derive(Default)]
struct State {
    rows: Vec<Line<'static>>,
    line: Line<'static>,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<u64>>,
    /// The address of each open link, and where its text starts in `line`.
    links: Vec<(String, usize)>,
    /// The language and the text of an open code block.
    code: Option<(String, String)>,
    table: (Vec<Alignment>, Vec<Vec<Line<'static>>>),
    wants_gap: bool,
}

/// What a quote or a list item puts before its rows.
struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

impl Writer<'_> {
    fn on(&mut self, event: Event) {
        let appearance = self.appearance;
        let glyphs = self.appearance.glyphs;
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => match &mut self.state.code {
                Some((_, code)) => code.push_str(&text),
                None => self.write(&text, Style::new()),
            },
            Event::Code(code) => self.write(&code, appearance[Tone::Code]),
            Event::Html(html) => {
                self.write(html.trim_end(), Style::new());
                self.end_line();
            }
            Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.write(&text, Style::new()),
            Event::SoftBreak if self.breaks == Breaks::Reflowed => self.write(" ", Style::new()),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_block();
                self.write(&glyphs.horizontal().repeat(self.room()), appearance[Tone::Border]);
                self.end_block();
            }
            Event::TaskListMarker(true) => {
                self.write(&format!("{} ", glyphs.done), appearance[Tone::Success])
            }
            Event::TaskListMarker(false) => {
                self.write(&format!("{} ", glyphs.pending), appearance[Tone::Muted])
            }
        }
    }

    fn start(&mut self, tag: Tag) {
        let appearance = self.appearance;
        match tag {
            Tag::Heading { level, .. } => {
                self.end_line();
                self.push_style(match level {
                    HeadingLevel::H1 => {
                        appearance[Tone::Heading].add_modifier(Modifier::UNDERLINED)
                    }
                    HeadingLevel::H2 => appearance[Tone::Heading],
                    _ => appearance[Tone::Strong],
                });
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.leave_gap();
                let bar = appearance.span(Tone::Muted, format!("{} ", appearance.glyphs.quote));
                self.state.margins.push(Margin { first: None, rest: bar });
                self.push_style(Modifier::ITALIC.into());
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                let info = if let CodeBlockKind::Fenced(info) = &kind { &**info } else { "" };
                let language = info.split([' ', ',', ':']).next().unwrap_or_default();
                self.state.code = Some((language.to_owned(), String::new()));
            }
            Tag::MetadataBlock(_) => self.state.code = Some(("yaml".to_owned(), String::new())),
            Tag::List(first) => {
                self.end_line();
                self.state.lists.push(first);
            }
            Tag::Item => {
                self.leave_gap();
                let marker = match self.state.lists.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => format!("{} ", appearance.glyphs.bullet),
                };
                let rest = " ".repeat(width(&marker)).into();
                self.state
                    .margins
                    .push(Margin { first: Some(appearance.span(Tone::Accent, marker)), rest });
            }
            Tag::Table(alignments) => {
                self.end_line();
                self.state.table = (alignments, Vec::new());
            }
            Tag::TableHead | Tag::TableRow => self.state.table.1.push(Vec::new()),
            Tag::Emphasis => self.push_style(Modifier::ITALIC.into()),
            Tag::Strong => self.push_style(appearance[Tone::Strong]),
            Tag::Strikethrough => self.push_style(Modifier::CROSSED_OUT.into()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.state.links.push((dest_url.into_string(), self.state.line.spans.len()));
                self.push_style(appearance[Tone::Link]);
            }
            _ => self.end_line(),
        }
    }

    fn end(&mut self, tag: TagEnd) {
        let appearance = self.appearance;
        match tag {
            TagEnd::Heading(_) => {
                self.state.styles.pop();
                self.end_block();
            }
            TagEnd::BlockQuote(_) => {
                self.end_block();
                self.state.styles.pop();
                self.state.margins.pop();
            }
            TagEnd::CodeBlock | TagEnd::MetadataBlock(_) => self.end_code(),
            TagEnd::List(_) => {
                self.state.lists.pop();
                self.state.wants_gap |= self.state.lists.is_empty();
            }
            TagEnd::Item => {
                self.end_line();
                if self.state.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.push_row(Line::default());
                }
                self.state.margins.pop();
            }
            TagEnd::TableCell => {
                let cell = take(&mut self.state.line);
                if let Some(row) = self.state.table.1.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::TableHead | TagEnd::TableRow => {}
            TagEnd::Table => {
                let (alignments, cells) = take(&mut self.state.table);
                table::rows(&alignments, cells, self.room(), appearance)
                    .into_iter()
                    .for_each(|row| self.push_row(row));
                self.end_block();
            }
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {
                self.state.styles.pop();
            }
            TagEnd::Link | TagEnd::Image => {
                self.state.styles.pop();
                // The address is always shown, since the text may claim another.
                let (address, start) = self.state.links.pop().unwrap_or_default();
                let text: String =
                    self.state.line.iter().skip(start).map(|span| &*span.content).collect();
                if text != address && !address.is_empty() {
                    self.write(&format!(" ({address})"), appearance[Tone::Muted]);
                }
            }
            _ => self.end_block(),
        }
    }

    fn end_code(&mut self) {
        let (language, code) = self.state.code.take().unwrap_or_default();
        if code.is_empty() {
            return;
        }
        self.leave_gap();
        let bar =
            self.appearance.span(Tone::Border, format!("{} ", self.appearance.glyphs.vertical()));
        self.state.margins.push(Margin { first: None, rest: bar });
        for line in self.highlight_cache.lines(&language, &code, self.appearance) {
            wrap_code(&line, self.room()).into_iter().for_each(|row| self.push_row(row));
        }
        self.state.margins.pop();
        self.state.wants_gap = true;
    }

    fn style(&self) -> Style {
        self.state.styles.last().copied().unwrap_or(self.appearance[Tone::Text])
    }

    fn push_style(&mut self, style: Style) {
        self.state.styles.push(self.style().patch(style));
    }

    fn write(&mut self, text: &str, style: Style) {
        self.state.line.push_span(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    /// How many of the nested margins fit, and the width that they leave for text.
    fn fitting(&self) -> (usize, usize) {
        let rooms = self.state.margins.iter().scan(self.limit, |max_width, margin| {
            *max_width = max_width
                .checked_sub(width(&margin.rest.content))
                .filter(|max_width| *max_width >= MIN_TEXT_WIDTH)?;
            Some(*max_width)
        });
        (1..).zip(rooms).last().unwrap_or((0, self.limit))
    }

    fn room(&self) -> usize {
        self.fitting().1
    }

    fn end_line(&mut self) {
        let line = take(&mut self.state.line);
        if !line.spans.is_empty() {
            wrap(&line, self.room()).into_iter().for_each(|row| self.push_row(row));
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.state.wants_gap = true;
    }

    fn leave_gap(&mut self) {
        if take(&mut self.state.wants_gap) && !self.state.rows.is_empty() {
            let margins = self.state.margins.iter().take(self.fitting().0);
            self.state.rows.push(margins.map(|margin| margin.rest.clone()).collect());
        }
    }

    fn push_row(&mut self, row: Line<'static>) {
        self.leave_gap();
        let fitting = self.fitting().0;
        let margins = self.state.margins.iter_mut().take(fitting);
        let leads =
            margins.map(|margin| margin.first.take().unwrap_or_else(|| margin.rest.clone()));
        self.state.rows.push(leads.chain(row).collect());
    }
}
