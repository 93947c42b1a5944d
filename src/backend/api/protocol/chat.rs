//! OpenAI's Chat Completions, as it and the many compatible servers speak it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::chat_deltas::{ReasoningDetails, ToolCallDeltas};
use super::{
    WireFormat, functions, mark_conversation_for_cache, mark_for_cache, parse, reported_error,
};
use crate::backend::api::call::{Completion, FinishReason, ReportedCost, Request, TokenCounts};
use crate::backend::api::conversation::{
    AssistantMessage, Message, ReasoningBlock, Signature, ToolCall, ToolResult,
};
use crate::backend::api::error::CallError;
use crate::backend::api::progress::ReplyProgress;
use crate::backend::value_ext::ValueExt as _;
use crate::turn::{Content, Image};

/// A reply that is arriving from Chat Completions.
#[derive(Default)]
pub struct Chat {
    text: String,
    reasoning: String,
    refusal: String,
    details: ReasoningDetails,
    calls: ToolCallDeltas,
    finish_reason: Option<String>,
    has_ended: bool,
}

#[derive(Deserialize)]
struct Chunk {
    error: Option<Value>,
    /// The message of an error that isn't wrapped in an `error` object.
    message: Option<Value>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// The whole reply, from a server that doesn't stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    /// Text, or from Mistral a list of parts.
    content: Value,
    /// Servers that send this need it back; some others refuse the field.
    reasoning_content: Option<String>,
    reasoning: Value,
    reasoning_details: Value,
    refusal: Option<String>,
    tool_calls: Value,
}

impl WireFormat for Chat {
    fn path(_: &Request<'_>) -> String {
        "chat/completions".to_owned()
    }

    fn body(request: &Request<'_>) -> Value {
        let mut messages = Vec::new();
        for message in request.messages() {
            match message {
                Message::User(Content { text, images }) if !images.is_empty() => {
                    let parts = [json!({"type": "text", "text": text})]
                        .into_iter()
                        .chain(images.iter().map(image_part));
                    messages.push(json!({"role": "user", "content": Value::from_iter(parts)}));
                }
                Message::User(Content { text, .. }) | Message::Summary { text, .. } => {
                    messages.push(json!({"role": "user", "content": text}));
                }
                Message::Assistant(assistant_message) => {
                    messages.push(assistant(assistant_message))
                }
                Message::Tools { results } => messages.extend(tool_results(results)),
            }
        }
        let mut system = request.system().map(|text| json!({"role": "system", "content": text}));
        if request.options.cache_marks {
            mark_conversation_for_cache(&mut messages, request.shared_prefix);
            if let Some(system) = &mut system {
                mark_for_cache(&mut system["content"]);
            }
        }
        let mut body = json!({
            "model": request.model.id,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        body["messages"] = system.into_iter().chain(messages).collect();
        if !request.tools.is_empty() {
            body["tools"] = functions(request.tools);
        }
        if let Some(limit) = request.model.max_tokens {
            body["max_completion_tokens"] = limit.into();
        }
        if let Some(effort) = request.options.effort {
            body["reasoning_effort"] = effort.name().into();
        }
        body
    }

    fn read(&mut self, data: &str, progress: &mut ReplyProgress<'_>) -> Result<(), CallError> {
        if data == "[DONE]" {
            self.has_ended = true;
            return Ok(());
        }
        let Chunk { error, message, choices, usage } = parse(data)?;
        if let Some(usage) = usage {
            progress.counts.update(counts(&usage));
        }
        if error.is_some() || message.is_some() && choices.is_none() {
            return Err(reported_error(data));
        }
        let Some(choice) = choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            if reason == "error" {
                return Err(CallError::from_event(&parse::<Value>(data)?["choices"][0]));
            }
            self.finish_reason = Some(reason);
        }
        let complete_message = if progress.generated == 0 { choice.message } else { None };
        if let Some(delta) = choice.delta.or(complete_message) {
            self.add(delta, progress);
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn into_completion(self) -> Option<Completion> {
        let Self { text, reasoning, refusal, details, calls, finish_reason, .. } = self;
        let reasoning = (!reasoning.is_empty()).then_some(ReasoningBlock::Text(reasoning));
        let thoughts = reasoning.into_iter().chain(details.into_thoughts()).collect();
        let assistant_message = AssistantMessage { text, thoughts, calls: calls.into_calls() };
        let finish = FinishReason::named(&finish_reason?, &assistant_message);
        Some(Completion {
            finish: if refusal.is_empty() { finish } else { FinishReason::Refusal(refusal) },
            assistant_message,
        })
    }
}

impl Chat {
    fn add(&mut self, mut delta: Delta, progress: &mut ReplyProgress<'_>) {
        self.reasoning.extend(delta.reasoning_content.as_deref());
        self.refusal.extend(delta.refusal.as_deref());
        let (thought, mut text) = delta.take_reasoning_and_text();
        text.extend(delta.refusal);
        self.text.push_str(&text);
        for piece in delta.reasoning_details.items() {
            self.details.add(piece);
            progress.count_overhead(piece.to_string().len());
        }
        for piece in delta.tool_calls.items() {
            progress.generated += self.calls.add(piece);
            progress.count_overhead(piece["extra_content"].to_string().len());
        }
        progress.thought(&thought);
        progress.text(&text);
    }
}

impl Delta {
    /// Takes the reasoning and the visible text out of this delta, in that order.
    fn take_reasoning_and_text(&mut self) -> (String, String) {
        let thought = self.reasoning_content.take().filter(|thought| !thought.is_empty());
        let thought = thought.unwrap_or_else(|| text_of(&self.reasoning));
        match self.content.take() {
            Value::String(text) => (thought, text),
            parts => {
                let thinking = parts.items().iter().map(|part| &part["thinking"]);
                (thinking.map(text_of).chain([thought]).collect(), text_of(&parts))
            }
        }
    }
}

fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        text => text.text().to_owned(),
    }
}

fn counts(usage: &Value) -> TokenCounts {
    let prompt = usage["prompt_tokens"].count();
    let cache = &usage["prompt_tokens_details"];
    // Some servers count reasoning in the total alone.
    let beyond_prompt = usage["total_tokens"].count().saturating_sub(prompt);
    TokenCounts {
        prompt,
        output: usage["completion_tokens"].count().max(beyond_prompt),
        cache_read: cache["cached_tokens"].count(),
        cache_write: cache["cache_write_tokens"]
            .count()
            .max(cache["cache_creation_tokens"].count()),
        usd: ReportedCost::deserialize(usage).ok().and_then(|cost| cost.usd()),
    }
}

fn image_part(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": image.data_url()}})
}

/// A tool's message can hold only text, so any images follow in a message of the user's.
fn tool_results(results: &[ToolResult]) -> impl Iterator<Item = Value> {
    let images = results.iter().flat_map(|result| &result.images);
    let images: Vec<_> = images.map(image_part).collect();
    let images = (!images.is_empty()).then(|| json!({"role": "user", "content": images}));
    let text = |result: &ToolResult| {
        let content = result.output_with_status();
        json!({"role": "tool", "tool_call_id": result.id, "content": content})
    };
    results.iter().map(text).chain(images)
}

fn assistant(AssistantMessage { text, thoughts, calls }: &AssistantMessage) -> Value {
    let mut message = json!({"role": "assistant", "content": text});
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(tool_call).collect();
    }
    if let [ReasoningBlock::Text(reasoning)]
    | [ReasoningBlock::Text(reasoning), ReasoningBlock::Detail(_), ..] = thoughts.as_slice()
    {
        message["reasoning_content"] = reasoning.as_str().into();
    }
    let details: Vec<_> = thoughts
        .iter()
        .filter_map(|thought| match thought {
            ReasoningBlock::Detail(detail) => Some(detail),
            _ => None,
        })
        .collect();
    if !details.is_empty() {
        message["reasoning_details"] = json!(details);
    }
    message
}

fn tool_call(ToolCall { id, name, input, signature }: &ToolCall) -> Value {
    let function = json!({"name": name, "arguments": input.to_string()});
    let mut call = json!({"type": "function", "id": id, "function": function});
    if let Some(Signature::Extra(extra)) = signature {
        call["extra_content"] = extra.clone().into();
    }
    call
}
