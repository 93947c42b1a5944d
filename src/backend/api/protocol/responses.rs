//! OpenAI's Responses API. Nothing is stored at the server, so each request carries all items.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{WireFormat, parse, parse_arguments, reported_error};
use crate::backend::api::call::{Completion, FinishReason, ReportedCost, Request, TokenCounts};
use crate::backend::api::conversation::{
    AssistantMessage, Message, ReasoningBlock, ToolCall, ToolResult,
};
use crate::backend::api::error::CallError;
use crate::backend::api::progress::ReplyProgress;
use crate::backend::value_ext::ValueExt as _;
use crate::tools::ToolSpec;
use crate::turn::{Content, Image};

/// A reply that is arriving from the Responses API.
#[derive(Default)]
pub struct Responses {
    /// The output items that are whole, in order.
    items: Vec<Value>,
    /// All text that was streamed, for a server that never sends its message as an item.
    streamed: String,
    /// Whether the item that is arriving has been streamed, and so has been shown or counted.
    is_item_streamed: bool,
    stop_reason: Option<String>,
}

/// The fields of all kinds of event. One flat type is much faster to parse than a tagged enum.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    delta: Cow<'a, str>,
    item: Value,
    response: Option<Box<Response>>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    output: Option<Vec<Value>>,
    usage: Option<TokenUsage>,
    error: Value,
    incomplete_details: Value,
}

#[derive(Deserialize)]
struct TokenUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    #[serde(default)]
    input_tokens_details: Value,
    #[serde(flatten)]
    cost: ReportedCost,
}

impl WireFormat for Responses {
    fn path(_: &Request<'_>) -> String {
        "responses".to_owned()
    }

    fn body(request: &Request<'_>) -> Value {
        let Request { model, options, .. } = request;
        let mut body = json!({
            "model": model.id,
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": env!("CARGO_PKG_NAME"),
        });
        body["input"] = request.messages().flat_map(input_items).collect();
        if let Some(system) = request.system() {
            body["instructions"] = system.into();
        }
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(limit) = model.max_tokens {
            body["max_output_tokens"] = limit.into();
        }
        if let Some(effort) = options.effort {
            body["reasoning"]["effort"] = effort.name().into();
        }
        if options.summaries {
            body["reasoning"]["summary"] = "auto".into();
        }
        body
    }

    fn read(&mut self, data: &str, progress: &mut ReplyProgress<'_>) -> Result<(), CallError> {
        let event: Event<'_> = parse(data)?;
        self.is_item_streamed |= !event.delta.is_empty();
        match event.kind {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.streamed += &event.delta;
                progress.text(&event.delta);
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                progress.thought(&event.delta);
            }
            "response.reasoning_summary_part.done" => progress.thought("\n\n"),
            "response.function_call_arguments.delta" => progress.generated += event.delta.len(),
            "response.output_item.added"
                if event.item["type"] == "message" && !self.streamed.is_empty() =>
            {
                progress.text("\n\n");
            }
            "response.output_item.done" => {
                progress.count_overhead(data.len());
                self.add_item(event.item, progress);
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                return self.end(event.kind, *event.response.unwrap_or_default(), progress);
            }
            kind if kind == "error" || event.error.is_some() => return Err(reported_error(data)),
            _ => {}
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn into_completion(self) -> Option<Completion> {
        let reason = self.stop_reason?;
        let of_kind =
            |kind: &'static str| self.items.iter().filter(move |item| item["type"] == kind);
        let all_messages: Vec<_> = of_kind("message").collect();
        // Commentary is what the model says along the way, and no part of its answer.
        let answers: Vec<_> =
            of_kind("message").filter(|item| item["phase"] != "commentary").collect();
        let words = |field: &str, messages: &[&Value]| {
            let texts = messages.iter().map(|item| joined(&item["content"], field));
            texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
        };
        let refusal = words("refusal", &all_messages);
        let texts = [words("text", &answers), words("text", &all_messages), self.streamed.clone()];
        let assistant_message = AssistantMessage {
            text: texts.into_iter().find(|text| !text.is_empty()).unwrap_or_default(),
            calls: of_kind("function_call").map(tool_call).collect(),
            thoughts: self.items.iter().filter_map(to_replay).map(ReasoningBlock::Item).collect(),
        };
        let finish = if refusal.is_empty() {
            FinishReason::named(&reason, &assistant_message)
        } else {
            FinishReason::Refusal(refusal)
        };
        Some(Completion { assistant_message, finish })
    }
}

impl Responses {
    fn add_item(&mut self, item: Value, progress: &mut ReplyProgress<'_>) {
        if !std::mem::take(&mut self.is_item_streamed) {
            progress.thought(&joined(&item["summary"], "text"));
            progress.generated += item["arguments"].text().len();
            if item["type"] == "message" {
                progress.text(&joined(&item["content"], "text"));
            }
        }
        self.items.push(item);
    }

    fn end(
        &mut self,
        kind: &str,
        response: Response,
        progress: &mut ReplyProgress<'_>,
    ) -> Result<(), CallError> {
        if let Some(usage) = response.usage {
            progress.counts.update(TokenCounts {
                prompt: usage.input_tokens.unwrap_or(0),
                output: usage.output_tokens.unwrap_or(0),
                cache_read: usage.input_tokens_details["cached_tokens"].count(),
                cache_write: usage.input_tokens_details["cache_write_tokens"].count(),
                usd: usage.cost.usd(),
            });
        }
        let reason = match kind {
            "response.failed" => {
                return Err(CallError::from_event(&json!({"error": response.error})));
            }
            "response.incomplete" => {
                response.incomplete_details["reason"].as_str().unwrap_or("length")
            }
            _ => "completed",
        };
        self.stop_reason = Some(reason.to_owned());
        if self.items.is_empty() {
            self.items = response.output.unwrap_or_default();
        }
        Ok(())
    }
}

/// One field of each of an item's parts, joined.
fn joined(parts: &Value, field: &str) -> String {
    parts.items().iter().map(|part| part[field].text()).collect()
}

fn tool_call(item: &Value) -> ToolCall {
    let field = |key: &str| item[key].text().to_owned();
    let input = parse_arguments(field("arguments"));
    ToolCall { id: field("call_id"), name: field("name"), input, signature: None }
}

/// The part of an output item that must be sent back in later requests, with its `id` and its
/// `phase`. For a tool call only a placeholder is kept, because [`AssistantMessage::calls`] has the
/// rest.
fn to_replay(item: &Value) -> Option<Value> {
    let keys: &[&str] = match item["type"].text() {
        // With neither of these, the server would look for the item in its store.
        "reasoning"
            if item["encrypted_content"].is_null() && item["content"].items().is_empty() =>
        {
            return None;
        }
        "reasoning" => &["type", "id", "summary", "content", "encrypted_content"],
        "message" => &["type", "id", "role", "status", "phase", "content"],
        "function_call" => &["type"],
        _ => return None,
    };
    Some(
        keys.iter()
            .filter(|key| !item[**key].is_null())
            .map(|key| (*key, item[*key].clone()))
            .collect(),
    )
}

/// Without `"strict": false`, the API treats every optional argument as required.
fn tool(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
}

fn input_items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(Content { text, images }) => {
            vec![json!({"role": "user", "content": input_content(text, images)})]
        }
        Message::Summary { text, .. } => {
            vec![json!({"role": "user", "content": text})]
        }
        Message::Assistant(assistant_message) => reply_items(assistant_message),
        Message::Tools { results } => results.iter().map(tool_output).collect(),
    }
}

fn reply_items(AssistantMessage { text, thoughts, calls }: &AssistantMessage) -> Vec<Value> {
    let mut calls = calls.iter().map(|ToolCall { id, name, input, .. }| {
        json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()})
    });
    let replayed = thoughts.iter().filter_map(|thought| match thought {
        ReasoningBlock::Item(item) if item["type"] == "function_call" => calls.next(),
        ReasoningBlock::Item(item) => Some(item.clone()),
        _ => None,
    });
    let mut items: Vec<_> = replayed.collect();
    if !text.trim().is_empty() && !items.iter().any(|item| item["type"] == "message") {
        let first_call = items.iter().position(|item| item["type"] == "function_call");
        let message = json!({"role": "assistant", "content": text});
        items.insert(first_call.unwrap_or(items.len()), message);
    }
    items.extend(calls);
    items
}

/// A text alone, or a list of parts if pictures follow it.
fn input_content(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let image = |image: &Image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"});
    [json!({"type": "input_text", "text": text})]
        .into_iter()
        .chain(images.iter().map(image))
        .collect()
}

fn tool_output(result: &ToolResult) -> Value {
    let output = input_content(&result.output_with_status(), &result.images);
    json!({"type": "function_call_output", "call_id": result.id, "output": output})
}
