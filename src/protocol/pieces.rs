//! Splits a reply into parts for display. It checks no names and refuses nothing, and the reply may
//! still be streaming in.

use super::json::JsonError;
use super::message::{HubMessage, joined_notes};
use super::request::order::order;
use super::request::raw::RawRequest;
use super::scan::{Span, SpanKind, Topic, scan};
use super::{DelegationEntry, Question};

const FENCE: &str = "```";

/// One part of a reply, as it is displayed.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece<'a> {
    /// Markdown, trimmed and never empty.
    Prose(&'a str),
    /// A delegation request, with the agents' names as they were written.
    Plan {
        plan: Option<String>,
        entries: Vec<DelegationEntry>,
    },
    Question(Question),
    Notes {
        notes: Option<String>,
        decisions: Vec<String>,
    },
    /// The source of a protocol object that makes no sense, such as a request with a cycle.
    Unreadable(&'a str),
    /// The text ends inside a protocol object.
    Unfinished,
}

/// Splits a reply into prose and protocol objects. Thinking blocks and the code fences around
/// protocol objects are left out.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let spans = scan(text);
    let mut cuts = spans
        .iter()
        .filter_map(|span| Some((span.range.clone(), replacement_pieces(text, span)?)))
        .peekable();
    let mut pieces = Vec::new();
    let mut from = 0;
    let mut in_fence = false;
    while let Some((mut range, mut parts)) = cuts.next() {
        // Objects in a row may share one fence.
        while let Some((next, more)) =
            cuts.next_if(|(next, _)| text[range.end..next.start].trim().is_empty())
        {
            range.end = next.end;
            parts.extend(more);
        }
        let (mut before, mut after) = (&text[from..range.start], &text[range.end..]);
        in_fence ^= before.matches(FENCE).count() % 2 == 1;
        if let Some(bare) = strip_fence(before, after, in_fence) {
            (before, after) = bare;
            in_fence = false;
        }
        pieces.extend(prose_piece(before));
        pieces.extend(parts);
        from = text.len() - after.len();
    }
    pieces.extend(prose_piece(&text[from..]));
    pieces
}

/// The reply without its protocol objects and thinking blocks. This is what may be passed on to
/// another agent.
pub fn prose(text: &str) -> String {
    let paragraphs = pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Prose(prose) => Some(prose),
        Piece::Plan { .. }
        | Piece::Question(_)
        | Piece::Notes { .. }
        | Piece::Unreadable(_)
        | Piece::Unfinished => None,
    });
    paragraphs.collect::<Vec<_>>().join("\n\n")
}

/// The pieces that are shown in place of a span. `None` leaves the span in the prose.
fn replacement_pieces<'a>(text: &'a str, span: &Span) -> Option<Vec<Piece<'a>>> {
    let source = &text[span.range.clone()];
    match &span.kind {
        SpanKind::Data(_) | SpanKind::Quote { holds_request: false } => None,
        SpanKind::Thought | SpanKind::Quote { holds_request: true } => Some(Vec::new()),
        SpanKind::HubMessage(message)
            if message.has_other_content() && message.question.is_none() =>
        {
            None
        }
        SpanKind::HubMessage(message) => Some(parts(message, source)),
        SpanKind::Broken { error: JsonError::Unclosed, .. } => Some(vec![Piece::Unfinished]),
        SpanKind::Broken { topic: Topic::Notes, .. } => None,
        SpanKind::Broken { .. } => Some(vec![Piece::Unreadable(source)]),
    }
}

fn parts<'a>(message: &HubMessage, source: &'a str) -> Vec<Piece<'a>> {
    let plan = message.requests().next().map(|request| {
        RawRequest::read(request, &message.object)
            .and_then(|raw| Ok(Piece::Plan { entries: order(&raw)?.entries, plan: raw.plan }))
            .unwrap_or(Piece::Unreadable(source))
    });
    let question = message.question.clone().map(Piece::Question);
    let notes = (!message.notes.is_empty() || !message.decisions.is_empty()).then(|| {
        Piece::Notes { notes: joined_notes(&message.notes), decisions: message.decisions.clone() }
    });
    [plan, question, notes].into_iter().flatten().collect()
}

/// Removes the code fence or the backticks around an object from the text before and after it.
/// Returns `None` if there are none, or if they enclose more than the object.
fn strip_fence<'a>(before: &'a str, after: &'a str, in_fence: bool) -> Option<(&'a str, &'a str)> {
    if !in_fence {
        return Some((before.strip_suffix('`')?, after.strip_prefix('`')?));
    }
    let opener = before.trim_end().trim_end_matches(|c: char| c.is_ascii_alphanumeric());
    let closer = after.trim_start();
    let rest = closer.trim_start_matches('`');
    let closes = closer.starts_with(FENCE) || rest.is_empty();
    (opener.ends_with(FENCE) && closes).then(|| (opener.trim_end_matches('`'), rest))
}

fn prose_piece(text: &str) -> Option<Piece<'_>> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(Piece::Prose)
}
