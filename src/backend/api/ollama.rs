//! Ollama's own protocol. genai can't send `num_ctx`, without which Ollama silently drops the
//! start of a long prompt, and it loses errors in mid-stream.

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Completion, Request, Stop};
use super::conversation::{Message, Said, ToolCall};
use super::endpoint::Endpoint;
use super::error::CallError;
use super::lines::{Lines, parse};
use super::progress::Progress;
use crate::backend::loose::Loose as _;
use crate::turn::Usage;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    error: Option<Value>,
    message: Delta,
    done: bool,
    done_reason: Option<String>,
    prompt_eval_count: u32,
    eval_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<Value>>,
}

pub async fn complete(
    endpoint: &Endpoint,
    request: &Request<'_>,
    progress: &mut Progress<'_>,
) -> Result<Completion, CallError> {
    let mut lines = Lines::post(endpoint, "chat", &body(request)).await?;
    let mut said = Said::default();
    while let Some(line) = progress.wait(lines.next()).await? {
        if line.trim().is_empty() {
            continue;
        }
        let line: Line = parse(&line)?;
        if let Some(error) = line.error {
            return Err(CallError::in_stream(&error));
        }
        let Delta { content, thinking, tool_calls } = line.message;
        let content = content.unwrap_or_default();
        said.text.push_str(&content);
        said.calls.extend(tool_calls.iter().flatten().map(tool_call));
        progress.thought(thinking.unwrap_or_default()).await;
        progress.text(content).await;
        if line.done {
            lines.finish().await;
            let cut = line.done_reason.as_deref() == Some("length");
            let stop = if cut { Stop::TokenLimit } else { Stop::Finished };
            let (input, output) = (line.prompt_eval_count.into(), line.eval_count.into());
            let tokens = (output > 0).then(|| Usage { input, output, ..Usage::default() });
            return Ok(Completion { said, stop, tokens });
        }
    }
    Err(CallError::cut())
}

fn tool_call(call: &Value) -> ToolCall {
    let text = |value: &Value| value.text().to_owned();
    let (id, name) = (text(&call["id"]), text(&call["function"]["name"]));
    ToolCall { id, name, input: call["function"]["arguments"].clone(), signature: None }
}

fn body(request: &Request<'_>) -> Value {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    for message in request.messages {
        match message {
            Message::User { text } => messages.push(json!({"role": "user", "content": text})),
            Message::Assistant(Said { text, calls, .. }) => {
                let calls = calls.iter().map(|ToolCall { id, name, input, .. }| {
                    json!({"id": id, "function": {"name": name, "arguments": input}})
                });
                let calls: Value = calls.collect();
                messages.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
            }
            Message::Tools { results } => messages.extend(results.iter().map(|result| {
                json!({
                    "role": "tool",
                    "tool_call_id": result.id,
                    "tool_name": result.name,
                    "content": result.output,
                })
            })),
        }
    }
    json!({
        "model": request.model.id,
        "stream": true,
        "messages": messages,
        "tools": request.functions(),
        "options": {"num_ctx": request.model.context, "num_predict": request.model.max_tokens},
    })
}
