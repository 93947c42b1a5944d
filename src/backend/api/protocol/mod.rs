//! The model APIs' wire formats. Each one turns a [`Request`] into a body, and events into a reply.
//!
//! The connection, the framing of events and the limits are shared, and are in [`Protocol::complete`].

pub(super) mod anthropic;
mod chat;
mod chat_deltas;
mod gemini;
mod ollama;
mod responses;

use std::time::Duration;

use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::DropGuard;

use super::call::{Completion, Request};
use super::endpoint::Endpoint;
use super::error::{CallError, Cause};
use super::events::{EventDecoder, Framing};
use super::progress::ReplyProgress;
use crate::text::cut_middle;
use crate::tools::ToolSpec;

/// How long the end of the body may trail the last event.
const LINGER: Duration = Duration::from_millis(100);

/// The wire protocol of a model call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Anthropic,
    /// OpenAI's Chat Completions.
    Chat,
    /// OpenAI's Responses API.
    Responses,
    Gemini,
    Ollama,
}

/// The encoding and decoding of one protocol. A value of the type holds the reply so far.
trait WireFormat: Default {
    const FRAMING: Framing = Framing::ServerSentEvents;

    fn path(request: &Request<'_>) -> String;

    fn body(request: &Request<'_>) -> Value;

    /// Adds one event to the reply, and tells `progress` what was written and counted.
    fn read(&mut self, event: &str, progress: &mut ReplyProgress<'_>) -> Result<(), CallError>;

    /// Whether the protocol's last event has come.
    fn has_ended(&self) -> bool;

    /// Returns `None` unless the server has said that the reply is whole.
    fn into_completion(self) -> Option<Completion>;
}

impl Protocol {
    /// Makes one call, and reads its reply to the end.
    pub async fn complete(
        self,
        endpoint: &Endpoint,
        request: &Request<'_>,
        progress: &mut ReplyProgress<'_>,
    ) -> Result<Completion, CallError> {
        match self {
            Self::Anthropic => call::<anthropic::Anthropic>(endpoint, request, progress).await,
            Self::Chat => call::<chat::Chat>(endpoint, request, progress).await,
            Self::Responses => call::<responses::Responses>(endpoint, request, progress).await,
            Self::Gemini => call::<gemini::Gemini>(endpoint, request, progress).await,
            Self::Ollama => call::<ollama::Ollama>(endpoint, request, progress).await,
        }
    }
}

async fn call<W: WireFormat>(
    endpoint: &Endpoint,
    request: &Request<'_>,
    progress: &mut ReplyProgress<'_>,
) -> Result<Completion, CallError> {
    let waiting_requests = endpoint.sent_prefixes.wait_for_first(request).await;
    let post = endpoint.request(Method::POST, &W::path(request)).json(&W::body(request));
    let response = endpoint.send(post).await?;
    if !response.status().is_success() {
        return Err(CallError::from_response(response).await);
    }
    let mut reply = W::default();
    match read_stream(response, endpoint, &mut reply, progress, waiting_requests).await {
        Ok(()) => reply.into_completion().ok_or_else(CallError::truncated),
        // If the connection fails once the reply is whole, only the count of its tokens can be lost.
        Err(error @ CallError { cause: Cause::Broken | Cause::Stalled, .. }) => {
            reply.into_completion().ok_or(error)
        }
        Err(error) => Err(error),
    }
}

/// Reads the reply. When it begins, dropping `waiting_requests` lets the requests with the same
/// shared prefix go.
async fn read_stream<W: WireFormat>(
    mut response: Response,
    endpoint: &Endpoint,
    reply: &mut W,
    progress: &mut ReplyProgress<'_>,
    mut waiting_requests: Option<DropGuard>,
) -> Result<(), CallError> {
    let mut decoder = EventDecoder::new(W::FRAMING);
    while !reply.has_ended() {
        let chunk = progress.wait(response.chunk()).await?;
        let chunk = chunk.map_err(|error| CallError::from_transport(&error, endpoint))?;
        drop(waiting_requests.take());
        let on_event = |event: &str| {
            if reply.has_ended() { Ok(()) } else { reply.read(event, progress) }
        };
        match chunk {
            Some(chunk) => decoder.push(&chunk, on_event)?,
            None => return decoder.finish(on_event),
        }
    }
    // Reading to the end frees the connection for the next call.
    let drain = async { while let Ok(Some(_)) = response.chunk().await {} };
    let _ = tokio::time::timeout(LINGER, drain).await;
    Ok(())
}

fn parse<'a, T: Deserialize<'a>>(event: &'a str) -> Result<T, CallError> {
    serde_json::from_str(event).map_err(|error| {
        let detail = format!("unreadable reply, {error}: {}", cut_middle(event, 1000));
        CallError::new(Cause::Broken, detail)
    })
}

/// The error that an event reports.
fn reported_error(event: &str) -> CallError {
    parse(event).map_or_else(|unreadable| unreadable, |event| CallError::from_event(&event))
}

/// A tool call's arguments. If they aren't JSON they are kept as a string, to be shown to the model.
fn parse_arguments(arguments: String) -> Value {
    serde_json::from_str(&arguments).unwrap_or(Value::String(arguments))
}

/// The tools, in the form that Chat Completions and Ollama share.
fn functions(tools: &[ToolSpec]) -> Value {
    let function = |ToolSpec { name, description, schema }: &ToolSpec| {
        let function = json!({"name": name, "description": description, "parameters": schema});
        json!({"type": "function", "function": function})
    };
    tools.iter().map(function).collect()
}

/// Marks the last block of a message's content as the end of a prefix that Anthropic may cache.
fn mark_for_cache(content: &mut Value) {
    if let Value::String(text) = content {
        *content = json!([{"type": "text", "text": text}]);
    }
    if let Some(block) = content.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}

/// Adds cache marks at the end of the previous request's messages and at the end of this one's.
/// Anthropic allows two more marks. One goes to the system prompt, and the other to the shared
/// prefix or, without one, to the tools.
fn mark_conversation_for_cache(messages: &mut [Value], shared_prefix: Option<&str>) {
    let mut is_end = true;
    let mut marks_left = 2;
    for message in messages.iter_mut().rev() {
        let is_reply = message["role"] == "assistant";
        if is_end && !is_reply && marks_left > 0 {
            marks_left -= 1;
            mark_for_cache(&mut message["content"]);
        }
        is_end = is_reply;
    }
    if let Some((first, prefix)) = messages.first_mut().zip(shared_prefix) {
        mark_shared_prefix(&mut first["content"], prefix);
    }
}

/// Moves `prefix` out of the text that begins with it, into a block of its own with a cache mark.
fn mark_shared_prefix(content: &mut Value, prefix: &str) {
    if let Value::String(text) = content {
        *content = json!([{"type": "text", "text": text}]);
    }
    let Some(blocks) = content.as_array_mut() else { return };
    let rest = blocks.iter().enumerate().find_map(|(index, block)| {
        Some((index, block["text"].as_str()?.strip_prefix(prefix)?.to_owned()))
    });
    if let Some((index, rest)) = rest.filter(|(_, rest)| !rest.is_empty()) {
        blocks[index]["text"] = rest.into();
        let shared =
            json!({"type": "text", "text": prefix, "cache_control": {"type": "ephemeral"}});
        blocks.insert(index, shared);
    }
}
