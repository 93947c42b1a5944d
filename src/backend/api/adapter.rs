//! Anthropic, Gemini and OpenAI's Responses API, through genai. No other file names its types.

use futures::TryStreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, ChatStreamEvent,
    ContentPart, MessageContent, ReasoningEffort, StopReason, StreamEnd,
};
use genai::resolver::{self, AuthData};
use genai::{ModelIden, ServiceTarget};
use serde_json::json;

use super::call::{Completion, Counts, Request, Stop};
use super::conversation::{Message, Said, Signature, Thought, ToolCall, ToolResult};
use super::endpoint::{Endpoint, Protocol};
use super::error::{CallError, Kind};
use super::progress::Progress;
use crate::turn::Usage;

pub async fn complete(
    endpoint: &Endpoint,
    request: &Request<'_>,
    progress: &mut Progress<'_>,
) -> Result<Completion, CallError> {
    let (kind, target) = target(endpoint, &request.model.id);
    let options = options(kind, request);
    let client = genai::Client::builder().with_reqwest(endpoint.http.clone()).build()?;
    let response = client.exec_chat_stream(target, chat(kind, request), Some(&options)).await?;
    let mut stream = response.stream.map_err(CallError::from);
    while let Some(event) = progress.wait(stream.try_next()).await? {
        match event {
            ChatStreamEvent::Chunk(chunk) => progress.text(chunk.content).await,
            ChatStreamEvent::ReasoningChunk(chunk) => progress.thought(chunk.content).await,
            // A chunk is about a token, but may repeat all the arguments so far.
            ChatStreamEvent::ToolCallChunk(_) => progress.generated += 4,
            ChatStreamEvent::End(end) => return completion(kind, end),
            _ => {}
        }
    }
    Err(CallError::cut())
}

/// Whether an OpenAI endpoint is to be called by the Responses API, in place of Chat Completions.
pub fn takes_responses(endpoint: &Endpoint, model: &str) -> bool {
    let needs_it = matches!(AdapterKind::from_model(model), Ok(AdapterKind::OpenAIResp));
    endpoint.names_responses() || endpoint.vendor && needs_it
}

/// Spells out the address and the headers, so that genai guesses nothing from the model's name
/// and reads no key from the environment.
fn target(endpoint: &Endpoint, model: &str) -> (AdapterKind, ServiceTarget) {
    let (kind, url) = match endpoint.protocol {
        Protocol::Anthropic => (AdapterKind::Anthropic, endpoint.url("messages")),
        Protocol::Gemini => {
            let model = model.trim_start_matches("models/");
            let mut url = endpoint.url(&format!("models/{model}:streamGenerateContent"));
            url.query_pairs_mut().append_pair("alt", "sse");
            (AdapterKind::Gemini, url)
        }
        _ => (AdapterKind::OpenAIResp, endpoint.url("responses")),
    };
    let target = ServiceTarget {
        endpoint: resolver::Endpoint::from_owned(endpoint.url("").to_string()),
        auth: AuthData::RequestOverride { url: url.into(), headers: endpoint.headers().into() },
        model: ModelIden::new(kind, model.to_owned()),
    };
    (kind, target)
}

fn options(kind: AdapterKind, request: &Request<'_>) -> ChatOptions {
    let model = &request.model.id;
    let mut options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_content(true)
        .with_capture_reasoning_content(true)
        .with_capture_tool_calls(true);
    options.max_tokens = request.model.max_tokens;
    // genai takes the end of a name such as `qwen-max` for a reasoning effort, unless it is given
    // one. These are the efforts that add nothing to the request.
    if ReasoningEffort::from_model_name(model).0.is_some() {
        options.reasoning_effort = Some(match kind {
            AdapterKind::OpenAIResp => ReasoningEffort::Budget(0),
            _ => ReasoningEffort::Zero,
        });
    }
    // Without a key, genai turns off the automatic caching of OpenAI's newer models.
    if model.starts_with("gpt-") {
        options.prompt_cache_key = Some(env!("CARGO_PKG_NAME").to_owned());
    }
    // genai asks for summaries of the reasoning, which OpenAI refuses to unverified accounts.
    if kind == AdapterKind::OpenAIResp {
        options.extra_body = Some(json!({"reasoning": {}}));
    }
    options
}

fn chat(kind: AdapterKind, request: &Request<'_>) -> ChatRequest {
    let system = (!request.system.trim().is_empty()).then(|| ChatMessage::system(request.system));
    let said = request.messages.iter().filter(|message| !message.is_blank());
    let mut messages: Vec<_> = system.into_iter().chain(said.map(|m| message(kind, m))).collect();
    let tools = request.tools.iter().map(|spec| {
        chat::Tool::new(spec.name.as_str())
            .with_description(&spec.description)
            .with_schema(spec.schema.clone())
    });
    let mut tools: Vec<_> = tools.collect();

    // Anthropic allows four marks: the tools, the system prompt, where the last call ended, and
    // where this one does.
    if kind == AdapterKind::Anthropic {
        if let Some(tool) = tools.last_mut() {
            tool.cache_control = Some(CacheControl::Ephemeral);
        }
        let ours = messages.iter_mut().rev().filter(|message| message.role != ChatRole::Assistant);
        for (age, message) in ours.enumerate() {
            if age < 2 || message.role == ChatRole::System {
                message.options = Some(CacheControl::Ephemeral.into());
            }
        }
    }
    ChatRequest { tools: (!tools.is_empty()).then_some(tools), ..ChatRequest::new(messages) }
}

fn message(kind: AdapterKind, message: &Message) -> ChatMessage {
    match message {
        Message::User { text } => ChatMessage::user(text.as_str()),
        Message::Assistant(Said { text, thoughts, calls }) => {
            let thoughts = thoughts.iter().cloned().filter_map(|thought| match thought {
                Thought::Text(text) => Some(ContentPart::ReasoningContent(text)),
                Thought::Signature(signature) => Some(ContentPart::ThoughtSignature(signature)),
                Thought::Opaque(block) => Some(ContentPart::from_custom(block, None)),
                Thought::Detail(_) => None,
            });
            let text = (!text.trim().is_empty()).then(|| ContentPart::Text(text.clone()));
            let calls = calls.iter().cloned().map(|ToolCall { id, name, input, signature }| {
                ContentPart::ToolCall(chat::ToolCall {
                    call_id: id,
                    fn_name: name,
                    fn_arguments: input,
                    thought_signatures: match signature {
                        Some(Signature::Native(signature)) => Some(vec![signature]),
                        Some(Signature::Extra(_)) | None => None,
                    },
                })
            });
            let parts: Vec<_> = thoughts.chain(text).chain(calls).collect();
            ChatMessage::assistant(MessageContent::from_parts(parts))
        }
        Message::Tools { results } => {
            let parts: Vec<_> = results.iter().map(|result| tool_result(kind, result)).collect();
            let content = MessageContent::from_parts(parts);
            ChatMessage { role: ChatRole::Tool, content, options: None }
        }
    }
}

fn tool_result(kind: AdapterKind, result: &ToolResult) -> ContentPart {
    let ToolResult { id, name, output, failed } = result;
    if kind == AdapterKind::Anthropic {
        let block = json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed});
        return ContentPart::from_custom(block, None);
    }
    chat::ToolResponse::new(id, result.flagged()).with_fn_name(name).into()
}

fn completion(kind: AdapterKind, end: StreamEnd) -> Result<Completion, CallError> {
    let mut said = Said::default();
    for part in end.captured_content.into_iter().flatten() {
        match part {
            ContentPart::Text(text) => said.text.push_str(&text),
            ContentPart::ReasoningContent(text) => said.thoughts.push(Thought::Text(text)),
            ContentPart::ThoughtSignature(text) => said.thoughts.push(Thought::Signature(text)),
            ContentPart::Custom(block) => said.thoughts.push(Thought::Opaque(block.data)),
            ContentPart::ToolCall(call) => {
                // Only Gemini signs calls; for the others genai copies the thoughts' signatures.
                let signatures = call.thought_signatures.filter(|_| kind == AdapterKind::Gemini);
                let signature = signatures.into_iter().flatten().next().map(Signature::Native);
                let (id, name, input) = (call.call_id, call.fn_name, call.fn_arguments);
                said.calls.push(ToolCall { id, name, input, signature });
            }
            _ => {}
        }
    }
    // genai ends a cut stream like a whole one, but for the reason.
    let stop = stop(end.captured_stop_reason.ok_or_else(CallError::cut)?, &said);
    Ok(Completion { said, stop, tokens: end.captured_usage.and_then(tokens) })
}

impl Stop {
    /// From a server's word for it. genai knows those of many.
    pub fn named(reason: String, said: &Said) -> Self {
        stop(reason.into(), said)
    }
}

fn stop(reason: StopReason, said: &Said) -> Stop {
    match reason {
        StopReason::MaxTokens(_) => Stop::TokenLimit,
        StopReason::ContentFilter(reason) => Stop::Filtered(reason),
        StopReason::ToolCall(_) if said.calls.is_empty() => Stop::Failed("a lost tool call".into()),
        StopReason::Other(reason) if !reason.starts_with("eos") => Stop::Failed(reason),
        _ => Stop::Finished,
    }
}

fn tokens(usage: chat::Usage) -> Option<Usage> {
    let count = |tokens: Option<i32>| tokens.and_then(|n| u64::try_from(n).ok()).unwrap_or(0);
    let cache = usage.prompt_tokens_details.unwrap_or_default();
    let counts = Counts {
        prompt: count(usage.prompt_tokens),
        output: count(usage.completion_tokens),
        total: count(usage.total_tokens),
        cache_read: count(cache.cached_tokens),
        cache_write: count(cache.cache_creation_tokens),
    };
    counts.usage()
}

impl From<genai::Error> for CallError {
    fn from(error: genai::Error) -> Self {
        match error {
            // The status and the headers of a failed stream are only in the inner error.
            genai::Error::WebStream { error, cause, .. } => {
                match error.downcast::<genai::Error>() {
                    Ok(inner) => (*inner).into(),
                    Err(other) => other
                        .downcast_ref::<reqwest::Error>()
                        .map_or_else(|| Self::new(Kind::Transient, cause), Self::from),
                }
            }
            genai::Error::HttpError { status, headers, body, .. } => {
                Self::http(status, &headers, &body)
            }
            genai::Error::ChatResponse { body, .. } => Self::in_stream(&body),
            genai::Error::StreamParse { serde_error, .. } => {
                Self::in_stream(&json!(format!("unreadable reply: {serde_error}")))
            }
            other => Self::new(Kind::Transient, other.to_string()),
        }
    }
}
