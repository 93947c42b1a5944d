//! Checks a whole reply, and works out what it asks of the hub or why it can't be used.

use std::collections::HashSet;

use super::error::quote_briefly;
use super::instructions::is_placeholder;
use super::json::{Json, JsonError, Object};
use super::message::{HubMessage, REQUEST, RESULTS, joined_notes};
use super::request::order::order;
use super::request::raw::{RawRequest, normalize_name};
use super::scan::{Span, SpanKind, Topic, scan};
use super::tool_text::holds_tool_call;
use super::{
    DelegationRequest, Intent, MAX_BYTES, MAX_PASTED_BYTES, ParseContext, ParsedReply, Question,
    ReplyAmbiguity, ReplyError,
};

/// Reads an agent's final reply.
pub fn read(text: &str, context: &ParseContext) -> Result<ParsedReply, ReplyError> {
    if context.cut_short {
        return Err(ReplyError::CutShort);
    }
    let mut parser = ReplyParser { context, pasted: false, notices: Vec::new(), ambiguity: None };
    let spans = parser.spans(text)?;
    let intent = match question(&spans)? {
        Some(question) => {
            if messages(&spans).any(|message| message.requests().next().is_some()) {
                parser.notice("The reply holds a question and a request. The question goes first; the request was not dispatched.");
            }
            Intent::Ask(question)
        }
        None => parser.request(&spans)?.map_or(Intent::Done, Intent::Delegate),
    };
    let thought_of_one = |span: &Span| {
        matches!(span.kind, SpanKind::Thought) && text[span.range.clone()].contains(REQUEST)
    };
    if intent == Intent::Done && holds_tool_call(text, &spans, context.tools) {
        return Err(ReplyError::ToolCallAsText);
    }
    if !context.delegates.is_empty() && spans.iter().any(thought_of_one) {
        parser.ambiguity.get_or_insert(ReplyAmbiguity::RequestInThinking);
    }
    if text.trim_end().ends_with(':') {
        parser.ambiguity.get_or_insert(ReplyAmbiguity::BrokenOff);
    }
    let is_unconfirmed_result = intent == Intent::Done && !context.is_confirmed;
    Ok(ParsedReply {
        ambiguity: if is_unconfirmed_result { parser.ambiguity } else { None },
        intent,
        structured_output: None,
        notes: joined_notes(&distinct(messages(&spans).flat_map(|message| &message.notes))),
        decisions: distinct(messages(&spans).flat_map(|message| &message.decisions)),
        notices: distinct(&parser.notices),
    })
}

/// Reads the request in text that was pasted from another conversation, and returns it with its
/// notices.
///
/// `return_to` is dropped, because the agent that it names belongs to that conversation.
pub fn read_pasted(
    text: &str,
    agents: &[String],
) -> Result<(DelegationRequest, Vec<String>), ReplyError> {
    let context = ParseContext { delegates: agents, ..ParseContext::default() };
    let mut parser =
        ReplyParser { context: &context, pasted: true, notices: Vec::new(), ambiguity: None };
    let request =
        parser.spans(text).and_then(|spans| parser.request(&spans)?.ok_or(ReplyError::Empty));
    request
        .map(|request| (request, distinct(&parser.notices)))
        .map_err(|cause| ReplyError::Pasted(cause.into()))
}

struct ReplyParser<'a> {
    context: &'a ParseContext<'a>,
    pasted: bool,
    notices: Vec<String>,
    ambiguity: Option<ReplyAmbiguity>,
}

impl ReplyParser<'_> {
    /// Scans the text. Fails if it is too large, if it is empty apart from thinking, or if a
    /// request or a question in it can't be parsed.
    fn spans(&mut self, text: &str) -> Result<Vec<Span>, ReplyError> {
        let limit = if self.pasted { MAX_PASTED_BYTES } else { MAX_BYTES };
        if text.len() > limit {
            return Err(ReplyError::TooLarge);
        }
        let spans = scan(text);
        let mut thinking_chars = 0;
        for span in &spans {
            match span.kind {
                SpanKind::Thought => {
                    thinking_chars += count_non_whitespace(&text[span.range.clone()])
                }
                SpanKind::Quote { holds_request: true } => {
                    self.notice("Ignored a request inside quoted tool output or results.");
                }
                SpanKind::Broken { topic: Topic::Notes, .. } => {
                    self.notice("Notes were not saved, because their JSON is broken.")
                }
                SpanKind::Broken {
                    topic: topic @ (Topic::Request | Topic::Question),
                    error,
                    at,
                } => {
                    return Err(match error {
                        JsonError::TooDeep => ReplyError::TooDeep,
                        // Correcting the syntax wouldn't help an agent that may not delegate.
                        _ if topic == Topic::Request && self.context.delegates.is_empty() => {
                            ReplyError::MayNotDelegate
                        }
                        JsonError::Unclosed => ReplyError::CutShort,
                        JsonError::Expected(expected) => ReplyError::syntax(text, at, expected),
                    });
                }
                SpanKind::Quote { .. }
                | SpanKind::HubMessage(_)
                | SpanKind::Data(_)
                | SpanKind::Broken { .. } => {}
            }
        }
        if count_non_whitespace(text) == thinking_chars {
            Err(ReplyError::Empty)
        } else {
            Ok(spans)
        }
    }

    /// Finds the reply's request, ignoring a quotation of the one that was just carried out. Fails
    /// if there are two different ones.
    fn request(&mut self, spans: &[Span]) -> Result<Option<DelegationRequest>, ReplyError> {
        let mut found: Option<DelegationRequest> = None;
        let quotable =
            if self.context.is_confirmed { None } else { self.context.completed_request };
        for message in messages(spans) {
            let mut requests = message.requests();
            let Some(written) = requests.next() else { continue };
            if requests.any(|other| other != written) {
                return Err(ReplyError::TwoRequests);
            }
            let raw = RawRequest::read(written, &message.object);
            if raw.as_ref().is_ok_and(|raw| quotable == Some(&raw.fingerprint())) {
                self.ambiguity = Some(ReplyAmbiguity::RepeatedRequest);
                continue;
            }
            if self.context.delegates.is_empty() {
                return Err(ReplyError::MayNotDelegate);
            }
            let request = self.resolve(&raw?)?;
            match &mut found {
                None => found = Some(request),
                Some(first) if same_work(first, &request) => {
                    first.plan = first.plan.take().or(request.plan)
                }
                Some(_) => return Err(ReplyError::TwoRequests),
            }
        }
        // Taking a misplaced request for a summary would end the run with nothing done.
        let misplaced = |span: &Span| matches!(&span.kind, SpanKind::Data(object) if self.is_misplaced_request(object));
        if found.is_none() && spans.iter().any(misplaced) {
            if quotable.is_some() {
                self.ambiguity = Some(ReplyAmbiguity::RepeatedRequest);
                return Ok(None);
            }
            return Err(ReplyError::Malformed(format!(
                "a request must be the value of `{REQUEST}`, a key of the outermost object"
            )));
        }
        Ok(found)
    }

    /// Checks a request's names against the available agents, and puts its entries in order.
    fn resolve(&mut self, raw: &RawRequest) -> Result<DelegationRequest, ReplyError> {
        let ParseContext { delegates, leads, .. } = *self.context;
        let delegate = |name: &str| {
            spelling(name, delegates).ok_or_else(|| ReplyError::unknown_agent(name, delegates))
        };
        let anyone = |name: &str| spelling(name, delegates).or_else(|| spelling(name, leads));

        let mut ordered = order(raw)?;
        for entry in &mut ordered.entries {
            entry.agent = delegate(&entry.agent)?;
        }
        self.notices.extend(ordered.notices);
        for (agent, absent) in ordered.absent {
            let absent =
                anyone(absent).ok_or_else(|| ReplyError::unknown_agent(absent, delegates))?;
            let (agent, absent) = (quote_briefly(agent), quote_briefly(&absent));
            self.notices.push(format!(
                "Dropped the dependency of {agent} on {absent}, which has no entry in this request."
            ));
        }
        let return_to = if self.pasted { None } else { raw.return_to };
        let return_to = return_to.map(|name| {
            anyone(name)
                .ok_or_else(|| ReplyError::unknown_agent(name, leads.iter().chain(delegates)))
        });
        Ok(DelegationRequest {
            plan: raw.plan.clone(),
            task_id: raw.task_id.map(Into::into),
            entries: ordered.entries,
            context_file: raw.context_file.map(Into::into),
            return_to: return_to.transpose()?,
            blocking: raw.blocking,
            fingerprint: raw.fingerprint(),
        })
    }

    /// Whether there is a prompt for one of the agent's delegates anywhere in `object`.
    fn is_misplaced_request(&self, object: &Object) -> bool {
        let agent = if object.get("prompt").is_some() {
            object.get("agent").and_then(Json::text)
        } else {
            None
        };
        let mut inner =
            object.0.iter().filter(|(key, _)| key != RESULTS).flat_map(|(_, value)| value.items());
        agent.is_some_and(|name| spelling(name, self.context.delegates).is_some())
            || inner.any(
                |value| matches!(value, Json::Object(inner) if self.is_misplaced_request(inner)),
            )
    }

    fn notice(&mut self, notice: &str) {
        self.notices.push(notice.to_owned());
    }
}

/// The reply's question. Several questions are joined into one, because the operator answers once.
fn question(spans: &[Span]) -> Result<Option<Question>, ReplyError> {
    let mut seen = HashSet::new();
    let questions = messages(spans).filter_map(|message| message.question.as_ref());
    let questions: Vec<_> = questions.filter(|question| seen.insert(&question.text)).collect();
    if questions.iter().any(|question| is_placeholder(&question.text)) {
        return Err(ReplyError::Echo);
    }
    let spelled_out = |question: &&Question| match question.options.as_slice() {
        [] => question.text.clone(),
        options => format!("{} ({})", question.text, options.join(" / ")),
    };
    Ok(match questions.as_slice() {
        [] => None,
        [only] => Some((*only).clone()),
        _ => Some(Question {
            text: questions.iter().map(spelled_out).collect::<Vec<_>>().join("\n\n"),
            options: Vec::new(),
        }),
    })
}

fn messages(spans: &[Span]) -> impl Iterator<Item = &HubMessage> {
    spans.iter().filter_map(|span| match &span.kind {
        SpanKind::HubMessage(message) => Some(message),
        SpanKind::Thought
        | SpanKind::Quote { .. }
        | SpanKind::Data(_)
        | SpanKind::Broken { .. } => None,
    })
}

fn same_work(a: &DelegationRequest, b: &DelegationRequest) -> bool {
    a.fingerprint == b.fingerprint
        && (&a.return_to, &a.context_file, a.blocking)
            == (&b.return_to, &b.context_file, b.blocking)
        && a.entries.iter().zip(&b.entries).all(|(a, b)| a.agent == b.agent && a.after == b.after)
}

/// Looks `name` up in `known_names`, and returns it as it is spelled there.
fn spelling(name: &str, known_names: &[String]) -> Option<String> {
    let wanted = normalize_name(name);
    let exact = known_names.iter().find(|known| *known == name);
    exact.or_else(|| known_names.iter().find(|known| normalize_name(known) == wanted)).cloned()
}

fn distinct<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.into_iter().filter(|text| seen.insert(*text)).cloned().collect()
}

/// The number of characters that are not whitespace.
fn count_non_whitespace(text: &str) -> usize {
    text.chars().filter(|c| !c.is_whitespace()).count()
}
