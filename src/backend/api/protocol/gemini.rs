//! The Gemini API's `streamGenerateContent`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{WireFormat, parse, reported_error};
use crate::backend::api::call::{Completion, FinishReason, Request, TokenCounts};
use crate::backend::api::conversation::{
    AssistantMessage, Message, ReasoningBlock, Signature, ToolCall, ToolResult,
};
use crate::backend::api::error::CallError;
use crate::backend::api::progress::ReplyProgress;
use crate::models::Effort;
use crate::tools::ToolSpec;
use crate::turn::{Content, Image};

/// A reply that is arriving from the Gemini API.
#[derive(Default)]
pub struct Gemini {
    assistant_message: AssistantMessage,
    finish_reason: Option<String>,
    /// Why the prompt was blocked, if it was.
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chunk {
    candidates: Vec<Candidate>,
    usage_metadata: Option<TokenUsage>,
    prompt_feedback: PromptFeedback,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PromptFeedback {
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate {
    content: CandidateContent,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CandidateContent {
    parts: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    text: String,
    thought: bool,
    thought_signature: Option<String>,
    function_call: Option<FunctionCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionCall {
    id: String,
    name: String,
    args: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TokenUsage {
    prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

impl WireFormat for Gemini {
    fn path(request: &Request<'_>) -> String {
        let model = request.model.id.trim_start_matches("models/").replace('?', "%3F");
        format!("models/{model}:streamGenerateContent?alt=sse")
    }

    fn body(request: &Request<'_>) -> Value {
        let mut body = json!({"contents": Value::from_iter(request.messages().map(content))});
        if let Some(system) = request.system() {
            body["systemInstruction"] = json!({"parts": [{"text": system}]});
        }
        if !request.tools.is_empty() {
            let declarations = Value::from_iter(request.tools.iter().map(declaration));
            body["tools"] = json!([{"functionDeclarations": declarations}]);
        }
        if let Some(limit) = request.model.max_tokens {
            body["generationConfig"]["maxOutputTokens"] = limit.into();
        }
        if request.options.summaries {
            body["generationConfig"]["thinkingConfig"]["includeThoughts"] = true.into();
        }
        if let Some(effort) = request.options.effort {
            let level = effort.min(Effort::XHigh).name().to_uppercase();
            body["generationConfig"]["thinkingConfig"]["thinkingLevel"] = level.into();
        }
        body
    }

    fn read(&mut self, data: &str, progress: &mut ReplyProgress<'_>) -> Result<(), CallError> {
        let chunk: Chunk = parse(data)?;
        if chunk.error.is_some() {
            return Err(reported_error(data));
        }
        if let Some(usage) = chunk.usage_metadata {
            progress.counts.update(TokenCounts {
                prompt: usage.prompt_token_count,
                output: usage.candidates_token_count.saturating_add(usage.thoughts_token_count),
                cache_read: usage.cached_content_token_count,
                ..TokenCounts::default()
            });
        }
        self.block_reason = chunk.prompt_feedback.block_reason;
        if let Some(candidate) = chunk.candidates.into_iter().next() {
            self.finish_reason = candidate.finish_reason.or(self.finish_reason.take());
            for part in candidate.content.parts {
                self.add(part, progress);
            }
        }
        Ok(())
    }

    /// No event says that it is the last, and the counts may follow the finish reason.
    fn has_ended(&self) -> bool {
        self.block_reason.is_some()
    }

    fn into_completion(self) -> Option<Completion> {
        let finish = match self.block_reason {
            Some(reason) => FinishReason::Refusal(format!("the prompt was blocked: {reason}")),
            None => FinishReason::named(&self.finish_reason?, &self.assistant_message),
        };
        Some(Completion { assistant_message: self.assistant_message, finish })
    }
}

impl Gemini {
    fn add(&mut self, part: Part, progress: &mut ReplyProgress<'_>) {
        progress.count_overhead(
            part.thought_signature.as_ref().map_or(0, |signature| signature.len() + 1),
        );
        if let Some(FunctionCall { id, name, args }) = part.function_call {
            progress.generated += id.len() + name.len() + args.to_string().len();
            let signature = part.thought_signature.map(Signature::Native);
            self.assistant_message.calls.push(ToolCall { id, name, input: args, signature });
            return;
        }
        self.assistant_message
            .thoughts
            .extend(part.thought_signature.map(ReasoningBlock::Signature));
        if part.thought {
            progress.thought(&part.text);
        } else {
            progress.text(&part.text);
            self.assistant_message.text += &part.text;
        }
    }
}

/// Unlike `parameters`, which takes a subset of OpenAPI, `parametersJsonSchema` takes any schema.
fn declaration(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "parametersJsonSchema": schema})
}

fn image_part(Image { media_type, base64 }: &Image) -> Value {
    json!({"inlineData": {"mimeType": media_type, "data": base64}})
}

fn content(message: &Message) -> Value {
    match message {
        Message::User(Content { text, images }) => {
            let parts = [json!({"text": text})].into_iter().chain(images.iter().map(image_part));
            json!({"role": "user", "parts": Value::from_iter(parts)})
        }
        Message::Summary { text, .. } => {
            json!({"role": "user", "parts": [{"text": text}]})
        }
        Message::Assistant(assistant_message) => {
            json!({"role": "model", "parts": reply_parts(assistant_message)})
        }
        Message::Tools { results } => {
            let images = results.iter().flat_map(|result| &result.images);
            let images = images.map(image_part);
            let parts = Value::from_iter(results.iter().map(function_response).chain(images));
            json!({"role": "user", "parts": parts})
        }
    }
}

fn reply_parts(AssistantMessage { text, thoughts, calls }: &AssistantMessage) -> Vec<Value> {
    let mut parts = Vec::new();
    if !text.trim().is_empty() {
        let mut part = json!({"text": text});
        if let Some(ReasoningBlock::Signature(signature)) = thoughts.last() {
            part["thoughtSignature"] = signature.as_str().into();
        }
        parts.push(part);
    }
    for ToolCall { id, name, input, signature } in calls {
        let mut part = json!({"functionCall": {"id": id, "name": name, "args": input}});
        if let Some(Signature::Native(signature)) = signature {
            part["thoughtSignature"] = signature.as_str().into();
        }
        parts.push(part);
    }
    parts
}

fn function_response(ToolResult { id, name, output, failed, .. }: &ToolResult) -> Value {
    let key = if *failed { "error" } else { "output" };
    json!({"functionResponse": {"id": id, "name": name, "response": {key: output}}})
}
