//! Ollama's own protocol. genai can't send `num_ctx`, without which Ollama silently drops the
//! start of a long prompt, and it loses errors in mid-stream.

use std::io;

use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use super::call::{Completion, Request, Stop};
use super::conversation::{Message, Said, ToolCall};
use super::endpoint::Endpoint;
use super::error::{CallError, Kind};
use super::progress::Progress;
use crate::turn::Usage;

const LONGEST_LINE: usize = 16 << 20;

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
    let post = endpoint.http.post(endpoint.url("chat")).json(&body(request));
    let post = endpoint.headers().into_iter().fold(post, |post, (k, v)| post.header(k, v));
    let response = post.send().await.map_err(|error| CallError::from(&error))?;
    if !response.status().is_success() {
        let (status, headers) = (response.status(), response.headers().clone());
        return Err(CallError::http(status, &headers, &response.text().await.unwrap_or_default()));
    }

    let bytes = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
    let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LONGEST_LINE));
    let mut said = Said::default();
    while let Some(line) = progress.wait(lines.try_next()).await.map_err(broken)? {
        if line.trim().is_empty() {
            continue;
        }
        let line: Line = serde_json::from_str(&line).map_err(|error| {
            CallError::new(Kind::Transient, format!("unreadable reply: {error}"))
        })?;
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
            // Reading to the end frees the connection for the next call.
            let _ = tokio::time::timeout(std::time::Duration::from_millis(100), lines.next()).await;
            let cut = line.done_reason.as_deref() == Some("length");
            let stop = if cut { Stop::TokenLimit } else { Stop::Finished };
            let (input, output) = (line.prompt_eval_count.into(), line.eval_count.into());
            let tokens = (output > 0).then(|| Usage { input, output, ..Usage::default() });
            return Ok(Completion { said, stop, tokens });
        }
    }
    Err(CallError::cut())
}

fn broken(error: LinesCodecError) -> CallError {
    let LinesCodecError::Io(error) = error else { return CallError::cut() };
    error.downcast::<reqwest::Error>().map_or_else(|_| CallError::cut(), |error| (&error).into())
}

fn tool_call(call: &Value) -> ToolCall {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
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
    let tools = request.tools.iter().map(|tool| {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        json!({"type": "function", "function": function})
    });
    json!({
        "model": request.model.id,
        "stream": true,
        "messages": messages,
        "tools": tools.collect::<Value>(),
        "options": {"num_ctx": request.model.context, "num_predict": request.model.max_tokens},
    })
}
