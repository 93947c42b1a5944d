//! Ollama's own protocol. Only this one can set `num_ctx`, without which Ollama silently drops the
//! start of a long prompt.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{WireFormat, functions, parse, reported_error};
use crate::backend::api::call::{Completion, FinishReason, Request, TokenCounts};
use crate::backend::api::conversation::{
    AssistantMessage, Message, ReasoningBlock, ToolCall, ToolResult,
};
use crate::backend::api::error::CallError;
use crate::backend::api::events::Framing;
use crate::backend::api::progress::ReplyProgress;
use crate::backend::value_ext::ValueExt as _;
use crate::models::Effort;
use crate::turn::Content;

/// A reply that is arriving from Ollama.
#[derive(Default)]
pub struct Ollama {
    assistant_message: AssistantMessage,
    thinking: String,
    finish: Option<FinishReason>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    error: Option<Value>,
    message: Delta,
    done: bool,
    done_reason: Option<String>,
    prompt_eval_count: u64,
    eval_count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Value>>,
}

impl WireFormat for Ollama {
    const FRAMING: Framing = Framing::JsonLines;

    fn path(_: &Request<'_>) -> String {
        "chat".to_owned()
    }

    fn body(request: &Request<'_>) -> Value {
        let mut messages = vec![json!({"role": "system", "content": request.system})];
        for message in request.messages() {
            match message {
                Message::User(Content { text, images }) if !images.is_empty() => {
                    let images: Vec<_> = images.iter().map(|image| &image.base64).collect();
                    messages.push(json!({"role": "user", "content": text, "images": images}));
                }
                Message::User(Content { text, .. }) | Message::Summary { text, .. } => {
                    messages.push(json!({"role": "user", "content": text}));
                }
                Message::Assistant(assistant_message) => messages.push(reply(assistant_message)),
                Message::Tools { results } => messages.extend(results.iter().map(tool_result)),
            }
        }
        let mut body = json!({
            "model": request.model.id,
            "stream": true,
            "messages": messages,
            "tools": functions(request.tools),
            "options": {"num_ctx": request.model.context, "num_predict": request.model.max_tokens},
        });
        if let Some(effort) = request.options.effort {
            body["think"] = effort.min(Effort::High).name().into();
        }
        body
    }

    fn read(&mut self, data: &str, progress: &mut ReplyProgress<'_>) -> Result<(), CallError> {
        let line: Line = parse(data)?;
        if line.error.is_some() {
            return Err(reported_error(data));
        }
        let Delta { content, thinking, tool_calls } = line.message;
        let content = content.unwrap_or_default();
        let thinking = thinking.unwrap_or_default();
        progress.thought(&thinking);
        progress.text(&content);
        self.thinking += &thinking;
        self.assistant_message.text += &content;
        if let Some(calls) = tool_calls.filter(|calls| !calls.is_empty()) {
            progress.generated += data.len();
            self.assistant_message.calls.extend(calls.iter().map(tool_call));
        }
        if line.done {
            let prompt = line.prompt_eval_count;
            let output = line.eval_count;
            progress.counts.update(TokenCounts { prompt, output, ..TokenCounts::default() });
            let is_cut = line.done_reason.as_deref() == Some("length");
            self.finish =
                Some(if is_cut { FinishReason::TokenLimit } else { FinishReason::Finished });
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.finish.is_some()
    }

    fn into_completion(mut self) -> Option<Completion> {
        if !self.thinking.is_empty() {
            self.assistant_message.thoughts.push(ReasoningBlock::Text(self.thinking));
        }
        Some(Completion { assistant_message: self.assistant_message, finish: self.finish? })
    }
}

fn tool_call(call: &Value) -> ToolCall {
    let text = |value: &Value| value.text().to_owned();
    let id = text(&call["id"]);
    let name = text(&call["function"]["name"]);
    ToolCall { id, name, input: call["function"]["arguments"].clone(), signature: None }
}

fn reply(AssistantMessage { text, thoughts, calls }: &AssistantMessage) -> Value {
    let calls = calls.iter().map(|ToolCall { id, name, input, .. }| {
        json!({"id": id, "function": {"name": name, "arguments": input}})
    });
    let mut message =
        json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls)});
    if let Some(ReasoningBlock::Text(thinking)) = thoughts.first() {
        message["thinking"] = thinking.as_str().into();
    }
    message
}

fn tool_result(result: &ToolResult) -> Value {
    let mut message = json!({
        "role": "tool",
        "tool_call_id": result.id,
        "tool_name": result.name,
        "content": result.output,
    });
    if !result.images.is_empty() {
        message["images"] = result.images.iter().map(|image| image.base64.as_str()).collect();
    }
    message
}
