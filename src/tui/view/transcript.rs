//! The transcript of one take of a step, under the earlier steps of the same conversation. Only
//! part of a long transcript is kept in memory.

use std::collections::VecDeque;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::document::{Block, Call, CallState, Content, Format, Segment, Splitter};
use super::{Document, Scene, Tone, empty, put};
use crate::engine::{AskKind, Step, StepId};
use crate::store::TranscriptEntry;
use crate::turn::Activity;

/// How much text is kept while following the end. Older text is dropped once there is about twice
/// as much.
const KEPT_BYTES: usize = 128 << 10;
/// The most text that is loaded while the operator scrolls back.
const MAX_BYTES: usize = 8 << 20;
/// How many live entries are remembered, in case the journal doesn't have them yet.
const RECENT: usize = 128;
/// An edit up to this many lines starts unfolded.
const SHORT_EDIT: usize = 16;
/// Only this many blocks at the end are checked for running tool calls.
const LIVE_BLOCKS: usize = 64;

/// A step's transcript as a document.
///
/// Add live entries with [`Self::push`]. After each draw, call [`Self::wants_older`], and pass the
/// page that it asks for to [`Self::prepend`]. The first page of stored entries is loaded that way
/// too. Once the step's beginning is loaded, [`Self::wants_earlier_step`] asks for the steps before
/// it in the same way.
pub struct Transcript {
    format: Format,
    document: Document,
    /// How many blocks at the start belong to earlier steps of the conversation.
    earlier_blocks: usize,
    /// The oldest of those steps.
    earliest_step: Option<StepId>,
    has_header: bool,
    has_footer: bool,
    /// The text or thought that is coming in. The last block before the footer shows its end.
    open_stream: Option<OpenStream>,
    start: Start,
    /// The recent entries. All entries are kept while an older page may still be prepended.
    entries: VecDeque<TranscriptEntry>,
    last_position: Option<u64>,
    /// An estimate of the memory in use. Past `limit`, old blocks are dropped.
    bytes: usize,
    limit: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum StreamKind {
    Text,
    Thought,
}

struct OpenStream {
    splitter: Splitter,
    kind: StreamKind,
    /// Whether a segment of this stream has been completed already.
    has_begun: bool,
}

/// Where the part of the transcript that is in memory begins.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// Nothing has been read from the journal.
    Unknown,
    /// The loaded part begins with the stored entry at this position.
    At(u64),
    /// The oldest blocks were dropped. The cut doesn't match an entry's boundary, so scrolling back
    /// reads the journal again from its last page.
    Trimmed,
    Beginning,
}

impl Transcript {
    pub fn agent() -> Self {
        Self::new(Format::Reply)
    }

    /// For a command's output, which is not Markdown.
    pub fn command() -> Self {
        Self::new(Format::Plain)
    }

    fn new(format: Format) -> Self {
        let mut document = Document::default();
        document.follow();
        Self {
            format,
            document,
            earlier_blocks: 0,
            earliest_step: None,
            has_header: false,
            has_footer: false,
            open_stream: None,
            start: Start::Unknown,
            entries: VecDeque::new(),
            last_position: None,
            bytes: 0,
            limit: 2 * KEPT_BYTES,
        }
    }

    pub fn document(&mut self) -> &mut Document {
        &mut self.document
    }

    /// Adds a live entry, unless it is there already.
    pub fn push(&mut self, entry: TranscriptEntry) {
        if self.last_position.is_some_and(|last| entry.position <= last) {
            return;
        }
        self.add_entry(entry);
        let limit = if self.document.is_following() { self.limit } else { 2 * MAX_BYTES };
        if self.bytes > limit {
            self.trim();
        }
    }

    /// The range of entry positions whose last page should be loaded, if more is needed.
    pub fn wants_older(&self) -> Option<Range<u64>> {
        let is_near = || self.document.is_near_start();
        match self.start {
            Start::Unknown => Some(0..u64::MAX),
            Start::Trimmed => (!self.document.is_following() || is_near()).then_some(0..u64::MAX),
            Start::At(first) => (self.bytes < MAX_BYTES && is_near()).then_some(0..first),
            Start::Beginning => None,
        }
    }

    /// Adds the page that [`Self::wants_older`] asked for, oldest entry first. An empty page means
    /// that there are no older entries.
    pub fn prepend(&mut self, page: Vec<TranscriptEntry>) {
        let (Some(first), Some(last)) = (page.first(), page.last()) else {
            self.start = Start::Beginning;
            return;
        };
        let first = first.position;
        let last = last.position;
        let reaches_loaded_entries =
            self.entries.front().is_none_or(|held| held.position <= last + 1);
        match self.start {
            Start::Beginning => return,
            // The live entries are ahead of this page, so adding it would leave a gap. It will be
            // requested again.
            Start::Unknown | Start::Trimmed if !reaches_loaded_entries => return,
            Start::Unknown | Start::Trimmed | Start::At(_) => {}
        }
        // A text may continue from the page into the loaded entries, so all blocks are rebuilt.
        let mut rebuilt = Self { start: Start::At(first), ..Self::new(self.format) };
        let held = self.entries.drain(..).filter(|entry| entry.position > last);
        page.into_iter().chain(held).for_each(|entry| rebuilt.add_entry(entry));
        let body = self.body();
        let mut blocks = rebuilt.document.blocks;
        let old = self.document.blocks[body.clone()].iter().rev();
        for (new, old) in
            blocks.iter_mut().rev().zip(old).filter(|(new, old)| new.content == old.content)
        {
            new.open = old.open;
            new.height = old.height;
        }
        self.document.splice(body, blocks);
        self.open_stream = rebuilt.open_stream;
        self.entries = rebuilt.entries;
        self.bytes = rebuilt.bytes;
        self.last_position = rebuilt.last_position;
        self.limit = self.bytes + 2 * KEPT_BYTES;
        self.start = if first == 0 { Start::Beginning } else { Start::At(first) };
    }

    /// Whether the view is near the start of what is loaded, and that is the start of a step.
    pub fn wants_earlier_step(&self) -> bool {
        self.start == Start::Beginning && self.document.is_near_start()
    }

    /// The oldest step that [`Self::prepend_step`] has added.
    pub fn earliest_step(&self) -> Option<StepId> {
        self.earliest_step
    }

    /// Builds the transcript of an ended step from the end of its stored entries. `read_page`
    /// returns the last page of a range of positions.
    pub fn of_ended_step(
        step: StepId,
        mut read_page: impl FnMut(Range<u64>) -> Vec<TranscriptEntry>,
    ) -> Self {
        let mut transcript = Self::agent();
        transcript.prepend(read_page(0..u64::MAX));
        while let Start::At(first) = transcript.start {
            if transcript.bytes >= KEPT_BYTES {
                let notice = format!("Select step {step} to read this turn from its beginning.");
                transcript.document.splice(0..0, vec![Content::Notice(notice).into()]);
                break;
            }
            transcript.prepend(read_page(0..first));
        }
        transcript
    }

    /// Adds the transcript of the conversation's next older step above all that is loaded.
    pub fn prepend_step(&mut self, step: StepId, transcript: Self) {
        self.earlier_blocks += transcript.document.blocks.len();
        self.earliest_step = Some(step);
        self.document.splice(0..0, transcript.document.blocks);
    }

    pub fn remove_earlier_steps(&mut self) {
        if self.earliest_step.take().is_some() {
            self.document.splice(0..std::mem::take(&mut self.earlier_blocks), Vec::new());
        }
    }

    /// Sets the step's prompt as the header, under a label such as `Asked by architect`.
    pub fn set_header(&mut self, label: &str, markdown: &str) {
        self.replace_header(Content::Header { label: label.to_owned(), text: markdown.to_owned() });
    }

    /// Sets the operator's message, which the step answers, as the header.
    pub fn set_message_as_header(&mut self, text: &str) {
        self.replace_header(Content::Message(text.to_owned()));
    }

    fn replace_header(&mut self, header: Content) {
        let place = self.earlier_blocks..self.body().start;
        if !self.has_header || self.document.blocks[place.start].content != header {
            self.document.splice(place, vec![header.into()]);
            self.has_header = true;
        }
    }

    pub fn set_footer(&mut self, lines: Vec<Line<'static>>) {
        let place = self.body().end..self.document.blocks.len();
        let footer = (!lines.is_empty()).then_some(Content::Lines(lines));
        if self.document.blocks.get(place.start).map(|block| &block.content) != footer.as_ref() {
            self.has_footer = footer.is_some();
            self.document.blocks.splice(place, footer.map(Block::from));
        }
    }

    pub fn draw(&mut self, buf: &mut Buffer, area: Rect, scene: Scene, step: &Step) {
        let appearance = scene.appearance;
        self.refresh_step_state(scene, step);
        self.document.draw(buf, area, appearance);
        if self.document.blocks.is_empty() {
            let message =
                if step.is_running() { "Waiting for the first words" } else { "No output" };
            empty(buf, area, message, "", appearance);
        } else if matches!(self.start, Start::At(_))
            && self.bytes >= MAX_BYTES
            && self.document.is_near_start()
        {
            let notice =
                format!("{:1$}", " Only the last 8 MB of this step are shown.", area.width.into());
            put(buf, area, 0, &appearance.span(Tone::Warning, notice).into(), appearance);
        }
    }

    /// Updates the states of tool calls, the growing reply and the agents' colors. They depend on the
    /// step's state, and not on its stream.
    fn refresh_step_state(&mut self, scene: Scene, step: &Step) {
        let awaits = |call: &Call| {
            let mut asks = step.asks.iter().filter_map(|ask| scene.run.ask(*ask));
            asks.any(
                |ask| matches!(&ask.kind, AskKind::Permission(request) if request.call == call.id),
            )
        };
        let body = self.body();
        for index in body.clone().rev().take(LIVE_BLOCKS) {
            let block = &mut self.document.blocks[index];
            let changed = match &mut block.content {
                Content::Call(call) if !call.has_ended() => {
                    let state = match step.is_running() {
                        true if awaits(call) => CallState::Waiting,
                        true => CallState::Running(scene.appearance.spinner(scene.now)),
                        false => CallState::Abandoned,
                    };
                    let has_changed = call.state != state;
                    call.state = state;
                    has_changed
                }
                Content::Reply { growing, .. } => {
                    let grows = step.is_running() && index + 1 == body.end;
                    let has_changed = *growing != grows;
                    *growing = grows;
                    has_changed
                }
                _ => false,
            };
            if changed {
                block.rows = None;
            }
        }
        if self.document.colors.len() != scene.run.agents.len() {
            let agents = scene.run.agents.iter();
            let colors =
                agents.map(|(name, agent)| (name.clone(), agent.color.clone().unwrap_or_default()));
            self.document.colors = colors.collect();
        }
    }

    /// The blocks between the header and the footer.
    fn body(&self) -> Range<usize> {
        self.earlier_blocks + usize::from(self.has_header)
            ..self.document.blocks.len() - usize::from(self.has_footer)
    }

    fn add_entry(&mut self, entry: TranscriptEntry) {
        self.last_position = Some(entry.position);
        match entry.activity.clone() {
            Activity::Text { text } => self.stream(&text, StreamKind::Text),
            Activity::Thought { text } => self.stream(&text, StreamKind::Thought),
            Activity::ToolStarted { call, tool, subject } => {
                self.append(Content::Call(Call {
                    id: call,
                    tool,
                    subject,
                    state: CallState::Abandoned,
                }));
            }
            Activity::ToolEnded { call, output, failed, edit } => {
                self.bytes += output.len() + edit.as_ref().map_or(0, |edit| edit.diff.len());
                let open =
                    edit.as_ref().is_some_and(|edit| edit.diff.lines().count() <= SHORT_EDIT);
                self.end_call(&call, CallState::Ended { output, failed, edit }, open);
            }
            Activity::Message { text } => self.append(Content::Message(text)),
            Activity::Notice { text } => self.append(Content::Notice(text)),
            Activity::Todos { items } => self.append(Content::Todos(items)),
        }
        self.entries.push_back(entry);
        if matches!(self.start, Start::At(_)) {
            self.bytes += size_of::<TranscriptEntry>();
        } else {
            self.entries.drain(..self.entries.len().saturating_sub(RECENT));
        }
    }

    fn append(&mut self, content: Content) {
        self.open_stream = None;
        self.bytes += estimated_bytes(&content);
        self.document.blocks.insert(self.body().end, content.into());
    }

    /// Records the end of a tool call. If the call's start is not loaded, it is left out until that
    /// page is.
    fn end_call(&mut self, id: &str, state: CallState, open: bool) {
        let is_it = |block: &Block| matches!(&block.content, Content::Call(call) if call.id == id);
        if let Some(index) = self.document.blocks.iter().rposition(is_it)
            && let Block { content: Content::Call(call), open: is_open, .. } =
                self.document.edit(index)
        {
            call.state = state;
            *is_open |= open;
        }
    }

    fn stream(&mut self, text: &str, kind: StreamKind) {
        let is_thought = kind == StreamKind::Thought;
        let format = if is_thought { Format::Plain } else { self.format };
        let mut open_stream = match self.open_stream.take() {
            Some(open_stream) if open_stream.kind == kind => open_stream,
            _ => {
                self.append(content(Segment::default(), format, is_thought.then_some(false)));
                OpenStream { splitter: Splitter::new(format), kind, has_begun: false }
            }
        };
        self.bytes += text.len();
        let settled = open_stream.splitter.push(text);
        self.bytes += settled.len() * size_of::<Block>();
        let tail = self.body().end - 1;
        let Block { content: growing, open, .. } = self.document.edit(tail);
        match growing.streamed() {
            Some(growing) if settled.is_empty() => growing.push_str(text),
            _ => {
                let segments = settled.into_iter().chain([open_stream.splitter.tail.clone()]);
                let blocks = segments.enumerate().map(|(index, segment)| {
                    let thought = is_thought.then_some(open_stream.has_begun || index > 0);
                    Block { open: *open, ..content(segment, format, thought).into() }
                });
                let blocks: Vec<_> = blocks.collect();
                self.document.blocks.splice(tail..=tail, blocks);
                open_stream.has_begun = true;
            }
        }
        self.open_stream = Some(open_stream);
    }

    fn trim(&mut self) {
        let kept = if self.document.is_following() { KEPT_BYTES } else { MAX_BYTES };
        let body = self.body();
        let mut first_kept = body.end;
        self.bytes = 0;
        while first_kept > body.start && self.bytes < kept {
            first_kept -= 1;
            self.bytes += estimated_bytes(&self.document.blocks[first_kept].content);
        }
        self.limit = self.bytes + KEPT_BYTES;
        if first_kept > body.start || matches!(self.start, Start::At(_)) {
            self.document.splice(body.start..first_kept, Vec::new());
            self.remove_earlier_steps();
            self.start = Start::Trimmed;
        }
    }
}

/// The block for a segment. For a thought, `thought` says whether the segment continues an earlier
/// one.
fn content(segment: Segment, format: Format, thought: Option<bool>) -> Content {
    match (thought, format) {
        (Some(joined), _) => Content::Thought { text: segment.text, joined },
        (None, Format::Plain) => Content::Plain(segment.text),
        (None, Format::Reply | Format::Markdown) => Content::Reply { segment, growing: false },
    }
}

fn estimated_bytes(content: &Content) -> usize {
    size_of::<Block>() + content.text().len()
}
