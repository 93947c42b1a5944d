//! The agent panes, and the few transcripts that are held in memory for them.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Session;
use crate::engine::{ContinuationKind, Step, StepOrigin, StepRole, StoredText, Take};
use crate::markdown::fenced;
use crate::store::TranscriptEntry;
use crate::tui::view::{Appearance, Document, Panel, Scene, Tone, Transcript, clock, tokens};
use crate::turn::Activity;

/// How many transcripts are cached in addition to those of running steps. Others are read from the
/// journal again when needed.
const MAX_IDLE_TRANSCRIPTS: usize = 8;

/// From this width on, the title of a started step's pane names its backend and model.
const MIN_WIDTH_FOR_MODEL: u16 = 60;
/// From this width on, a pane's title also counts the tokens.
const MIN_WIDTH_FOR_TOKENS: u16 = 80;

/// Draws the agent panes, and caches their transcripts.
#[derive(Default)]
pub struct AgentPanes {
    cached: BTreeMap<Take, CachedTranscript>,
    access_count: u64,
    /// Whether a transcript changed after it was drawn, so that another frame is needed.
    wants_frame: bool,
}

struct CachedTranscript {
    take: Take,
    /// The value of `access_count` when this transcript was last used.
    last_access: u64,
    transcript: Transcript,
    /// The step as it was when the header was built. Long texts are read again only when it
    /// changes.
    header: Option<Step>,
    /// The take before this one in the conversation. The earlier steps are read again if it changes.
    previous: Option<Take>,
    /// The operator's messages that the transcript shows already.
    delivered_messages: Vec<StoredText>,
}

impl AgentPanes {
    pub fn push(&mut self, session: &Session, step: &Step, entry: TranscriptEntry) {
        if entry.take == step.this_take() {
            let cached = self.get(session, step);
            if let Activity::Message { text } = &entry.activity {
                cached.delivered_messages.push(StoredText::new(text.clone()).0);
            }
            cached.transcript.push(entry);
        }
    }

    pub fn document(&mut self, session: &Session, step: &Step) -> &mut Document {
        self.get(session, step).transcript.document()
    }

    pub fn wants_frame(&self) -> bool {
        self.wants_frame
    }

    pub fn begin_frame(&mut self) {
        self.wants_frame = false;
    }

    fn get(&mut self, session: &Session, step: &Step) -> &mut CachedTranscript {
        let take = step.this_take();
        // A running step's transcript is never evicted, because the journal lags behind it.
        let running = &session.run().running;
        if !self.cached.contains_key(&take)
            && self.cached.len() >= MAX_IDLE_TRANSCRIPTS + running.len()
        {
            let idle = self.cached.values().filter(|cached| !running.contains(&cached.take.step));
            if let Some(oldest) =
                idle.min_by_key(|cached| cached.last_access).map(|cached| cached.take)
            {
                self.cached.remove(&oldest);
            }
        }
        let cached = self.cached.entry(take).or_insert_with(|| {
            let is_command = step.spec.kind.is_command();
            let transcript = if is_command { Transcript::command() } else { Transcript::agent() };
            let mut cached = CachedTranscript {
                take,
                last_access: 0,
                transcript,
                header: None,
                previous: None,
                delivered_messages: Vec::new(),
            };
            cached.read_older(session);
            cached
        });
        self.access_count += 1;
        cached.last_access = self.access_count;
        cached
    }

    pub fn draw(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        session: &Session,
        step: &Step,
        focused: bool,
        appearance: &Appearance,
    ) {
        let scene = session.scene(appearance);
        let mut title =
            Line::from(vec![scene.glyph(step), format!(" {} ", step.id).into(), scene.name(step)]);
        if let Some((race, first)) = scene.run.race_around(step).zip(step.contestant)
            && let Some(contestant) = race.contestant(first)
        {
            title.push_span(appearance.span(Tone::Strong, format!(" {}", contestant.letter)));
        }
        if step.this_take() != scene.run[step.id].this_take() {
            title.push_span(appearance.span(Tone::Warning, " earlier take"));
        }
        let mut panel =
            Panel::new(title).right(usage_summary(scene, step, area.width)).focused(focused);
        if step.is_running() && !self.document(session, step).is_following() {
            panel = panel.bottom("scrolled back");
        }
        let inner = panel.draw(buf, area, appearance);
        self.draw_transcript(buf, inner, session, step, appearance);
    }

    /// Draws a step's transcript without a frame.
    pub fn draw_transcript(
        &mut self,
        buf: &mut Buffer,
        area: Rect,
        session: &Session,
        step: &Step,
        appearance: &Appearance,
    ) {
        let scene = session.scene(appearance);
        let cached = self.get(session, step);
        let has_changed = cached.refresh_header(session, step);
        let mut footer = cached.undelivered_messages(step, appearance);
        footer.extend(scene.footer(step));
        footer.extend(continuation_note(scene, step));
        cached.transcript.set_footer(footer);
        cached.transcript.draw(buf, area, scene, step);
        let grew = cached.read_older(session) || cached.read_earlier_step(session, step);
        // The prompt that begins a conversation is shown from its top until its step starts.
        // Scrolling there needs the layout, so it follows the draw.
        let scrolls_to_top =
            has_changed && step.history.spans.is_empty() && cached.previous.is_none();
        if scrolls_to_top {
            cached.transcript.document().top();
        }
        self.wants_frame |= grew || scrolls_to_top;
    }
}

impl CachedTranscript {
    /// A line for each message that the agent has not read yet. A message enters the transcript
    /// only once it is read.
    fn undelivered_messages(&self, step: &Step, appearance: &Appearance) -> Vec<Line<'static>> {
        let sent = if step.is_running() { step.history.messages_sent } else { 0 };
        let waits =
            |text: &&StoredText| step.result().is_none() && !self.delivered_messages.contains(text);
        let line = |text: &StoredText| {
            vec![
                appearance.span(Tone::Accent, "Yet to read: "),
                appearance.span(Tone::Text, text.headline()),
            ]
            .into()
        };
        step.messages.iter().skip(sent).filter(waits).map(line).collect()
    }

    /// Loads an older page of the transcript if one is needed, and returns whether it did.
    fn read_older(&mut self, session: &Session) -> bool {
        let Some(range) = self.transcript.wants_older() else { return false };
        let page = session.journal.transcript(&session.id, self.take, range.clone());
        self.transcript.prepend(page.unwrap_or_default());
        self.transcript.wants_older() != Some(range)
    }

    /// Loads one more of the conversation's earlier steps if the view is near the start, and returns
    /// whether anything changed. So a long conversation is read only as far as it is scrolled.
    fn read_earlier_step(&mut self, session: &Session, step: &Step) -> bool {
        let run = session.run();
        let previous = run.previous_conversation(step).map(Step::this_take);
        if self.previous != previous {
            self.previous = previous;
            self.transcript.remove_earlier_steps();
            return true;
        }
        if !self.transcript.wants_earlier_step() {
            return false;
        }
        let earliest = self.transcript.earliest_step().map_or(step, |id| &run[id]);
        let Some(earlier) = run.previous_conversation(earliest) else { return false };
        let mut transcript = Transcript::of_ended_step(earlier.id, |range| {
            session.journal.transcript(&session.id, earlier.this_take(), range).unwrap_or_default()
        });
        set_header(&mut transcript, session, earlier);
        self.transcript.prepend_step(earlier.id, transcript);
        true
    }

    /// Rebuilds the transcript's header if the step has changed, and returns whether it had.
    fn refresh_header(&mut self, session: &Session, step: &Step) -> bool {
        let is_current = |seen: &Step| {
            seen.spec.kind == step.spec.kind
                && seen.pending_override == step.pending_override
                && seen.state == step.state
        };
        if self.header.as_ref().is_some_and(is_current) {
            return false;
        }
        if self.header.replace(step.clone()).is_some_and(|seen| seen.history.spans.is_empty()) {
            self.transcript.document().follow();
        }
        set_header(&mut self.transcript, session, step);
        true
    }
}

/// Heads a transcript with what its step was asked, and by whom.
fn set_header(transcript: &mut Transcript, session: &Session, step: &Step) {
    let run = session.run();
    let by_hand = if step.history.spans.is_empty() { step.history.output.as_ref() } else { None };
    let answers_message = step.spec.role == StepRole::FollowUp && step.job == step.id;
    if answers_message
        && by_hand.is_none()
        && let Some(message) = step.prompt()
    {
        return transcript.set_message_as_header(&session.show(message));
    }
    let is_given_task = step.agent().is_some()
        && step.spec.origin.is_planned_for_round()
        && step.spec.resumes.is_none();
    let label = match &step.spec.origin {
        _ if by_hand.is_some() => "Answered by you".to_owned(),
        StepOrigin::Delegated { by } => format!("Asked by {}", run[*by].name()),
        StepOrigin::Added => "Asked by you".to_owned(),
        StepOrigin::Continues { with: ContinuationKind::Answer, .. } => "Your answer".to_owned(),
        StepOrigin::Round if step.is_delegate() => "Asked in the pasted request".to_owned(),
        StepOrigin::Round | StepOrigin::Triggered if is_given_task => "Task".to_owned(),
        StepOrigin::Round
        | StepOrigin::Triggered
        | StepOrigin::Continues { .. }
        | StepOrigin::Conflict { .. }
        | StepOrigin::ResultsCheck { .. } => "To do".to_owned(),
    };
    let task = is_given_task.then_some(&run.task);
    let text = by_hand.or(step.prompt()).or(task);
    let markdown = match (text, step.command()) {
        (Some(text), _) => session.show(text),
        (None, Some(command)) => fenced("sh", command),
        (None, None) => step.title(),
    };
    transcript.set_header(&label, &markdown);
}

/// For an ended step whose agent has gone on in a later one, a line that says so.
fn continuation_note(scene: Scene, step: &Step) -> Option<Line<'static>> {
    if step.this_take() != scene.run[step.id].this_take() {
        return None;
    }
    let newest = scene.run.recipient(step);
    let note = format!("The conversation goes on in step {}.", newest.id);
    let has_gone_on = newest.id != step.id && !newest.history.spans.is_empty();
    has_gone_on.then(|| scene.appearance.span(Tone::Muted, note).into())
}

/// The step's backend and model, and the time, tokens and money that it has used.
fn usage_summary(scene: Scene, step: &Step, width: u16) -> String {
    let history = &step.history;
    let route = if step.is_pending() { scene.run.route(step) } else { history.route.clone() };
    let sent = history
        .sent_prompt
        .as_ref()
        .filter(|_| !step.is_pending())
        .and_then(|sent_prompt| sent_prompt.model.clone());
    let mut parts = Vec::from_iter(route.map(|route| match sent.or(route.model) {
        Some(model) => format!("{}/{model}", route.backend),
        None => route.backend,
    }));
    if !history.spans.is_empty() {
        if width < MIN_WIDTH_FOR_MODEL {
            parts.clear();
        }
        parts.push(clock(step.elapsed(scene.now)));
    }
    if history.usage.tokens() > 0 {
        parts.extend(
            (width >= MIN_WIDTH_FOR_TOKENS)
                .then(|| format!("{} tokens", tokens(history.usage.tokens()))),
        );
        parts.push(history.usage.to_string());
    }
    parts.join(&format!(" {} ", scene.appearance.glyphs.dot))
}
