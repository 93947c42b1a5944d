//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    WireFormat, mark_conversation_for_cache, mark_for_cache, parse, parse_arguments, reported_error,
};
use crate::backend::api::call::{
    Completion, FinishReason, ReportedCost, Request, TokenCounts, newer,
};
use crate::backend::api::conversation::{
    AssistantMessage, Message, ReasoningBlock, ToolCall, ToolResult,
};
use crate::backend::api::error::CallError;
use crate::backend::api::progress::ReplyProgress;
use crate::backend::value_ext::ValueExt as _;
use crate::tools::ToolSpec;
use crate::turn::{Content, Image};

/// A reply that is arriving from the Messages API.
#[derive(Default)]
pub struct Anthropic {
    /// The reply's content blocks, by their index.
    blocks: BTreeMap<usize, Block>,
    stop_reason: Option<String>,
    /// Why the model declined, if it did.
    explanation: Option<String>,
    has_ended: bool,
}

enum Block {
    Text(String),
    Thinking {
        text: String,
        signature: String,
    },
    ToolUse {
        id: String,
        name: String,
        given: Value,
        arguments: String,
    },
    /// Any other block, such as `redacted_thinking`. It is sent back unchanged.
    Opaque(Value),
}

/// The fields of all kinds of event. One flat type is much faster to parse than a tagged enum.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    index: usize,
    content_block: Value,
    delta: Delta,
    message: Value,
    usage: Option<TokenUsage>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    text: String,
    thinking: String,
    signature: String,
    partial_json: String,
    stop_reason: Option<String>,
    stop_details: Value,
}

#[derive(Deserialize)]
struct TokenUsage {
    /// The prompt's tokens, without those read from or written to the cache.
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    #[serde(flatten)]
    cost: ReportedCost,
}

impl WireFormat for Anthropic {
    fn path(_: &Request<'_>) -> String {
        "messages".to_owned()
    }

    fn body(request: &Request<'_>) -> Value {
        let Request { model, options, .. } = request;
        let mut body = json!({"model": model.id, "max_tokens": model.max_tokens, "stream": true});
        let mut messages: Vec<_> = request.messages().map(message).collect();
        if options.cache_marks {
            mark_conversation_for_cache(&mut messages, request.shared_prefix);
        }
        body["messages"] = messages.into();
        let system = request.system().map(Value::from);
        let tools = (!request.tools.is_empty()).then(|| request.tools.iter().map(tool).collect());
        for (key, value) in [("system", system), ("tools", tools)] {
            let Some(mut value) = value else { continue };
            if options.cache_marks && (key == "system" || request.shared_prefix.is_none()) {
                mark_for_cache(&mut value);
            }
            body[key] = value;
        }
        if options.summaries {
            body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        }
        if let Some(effort) = options.effort {
            body["output_config"] = json!({"effort": effort});
        }
        body
    }

    fn read(&mut self, data: &str, progress: &mut ReplyProgress<'_>) -> Result<(), CallError> {
        let event: Event<'_> = parse(data)?;
        if event.kind == "error" || event.error.is_some() {
            return Err(reported_error(data));
        }
        let at_start = TokenUsage::deserialize(&event.message["usage"]).ok();
        if let Some(usage) = event.usage.or(at_start) {
            usage.add_to(&mut progress.counts);
        }
        match event.kind {
            "content_block_start" => {
                progress.count_overhead(data.len());
                self.blocks.insert(event.index, Block::new(event.content_block, progress));
            }
            "content_block_delta" => {
                let block = self.blocks.entry(event.index).or_insert(Block::Text(String::new()));
                block.extend(&event.delta, progress);
            }
            "message_delta" => {
                self.stop_reason = event.delta.stop_reason.or(self.stop_reason.take());
                self.explanation = event.delta.stop_details["explanation"].as_str().map(Into::into);
            }
            "message_stop" => self.has_ended = true,
            _ => {}
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn into_completion(self) -> Option<Completion> {
        let mut assistant_message = AssistantMessage::default();
        for block in self.blocks.into_values() {
            match block {
                Block::Text(text) => assistant_message.text += &text,
                Block::Thinking { text, signature } => {
                    assistant_message
                        .thoughts
                        .extend([ReasoningBlock::Signature(signature), ReasoningBlock::Text(text)]);
                }
                Block::ToolUse { id, name, given, arguments } => {
                    let input =
                        if arguments.is_empty() { given } else { parse_arguments(arguments) };
                    assistant_message.calls.push(ToolCall { id, name, input, signature: None });
                }
                Block::Opaque(block) => {
                    assistant_message.thoughts.push(ReasoningBlock::Opaque(block))
                }
            }
        }
        let finish = match FinishReason::named(&self.stop_reason?, &assistant_message) {
            FinishReason::Refusal(reason) => {
                FinishReason::Refusal(self.explanation.unwrap_or(reason))
            }
            finish => finish,
        };
        Some(Completion { assistant_message, finish })
    }
}

impl Block {
    fn new(mut block: Value, progress: &mut ReplyProgress<'_>) -> Self {
        let field = |key: &str| block[key].text().to_owned();
        match block["type"].text() {
            "text" => {
                progress.text(block["text"].text());
                Self::Text(field("text"))
            }
            "thinking" => {
                progress.thought(block["thinking"].text());
                Self::Thinking { text: field("thinking"), signature: field("signature") }
            }
            "tool_use" => Self::ToolUse {
                id: field("id"),
                name: field("name"),
                given: block["input"].take(),
                arguments: String::new(),
            },
            _ => Self::Opaque(block),
        }
    }

    fn extend(&mut self, delta: &Delta, progress: &mut ReplyProgress<'_>) {
        progress.generated += delta.partial_json.len();
        progress.count_overhead(delta.signature.len());
        match self {
            Self::Text(text) => {
                text.push_str(&delta.text);
                progress.text(&delta.text);
            }
            Self::Thinking { text, signature } => {
                text.push_str(&delta.thinking);
                signature.push_str(&delta.signature);
                progress.thought(&delta.thinking);
            }
            Self::ToolUse { arguments, .. } => arguments.push_str(&delta.partial_json),
            Self::Opaque(_) => {}
        }
    }
}

impl TokenUsage {
    fn add_to(self, counts: &mut TokenCounts) {
        let earlier = counts.usage().unwrap_or_default();
        let input = newer(earlier.input, self.input_tokens.unwrap_or(0));
        let cache_read = newer(earlier.cache_read, self.cache_read_input_tokens.unwrap_or(0));
        let cache_write = newer(earlier.cache_write, self.cache_creation_input_tokens.unwrap_or(0));
        counts.update(TokenCounts {
            prompt: input.saturating_add(cache_read).saturating_add(cache_write),
            output: self.output_tokens.unwrap_or(0),
            cache_read,
            cache_write,
            usd: self.cost.usd(),
        });
    }
}

fn tool(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "input_schema": schema})
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(Content { text, images }) => {
            json!({"role": "user", "content": content_blocks(text, images)})
        }
        Message::Summary { text, .. } => {
            json!({"role": "user", "content": text})
        }
        Message::Assistant(assistant_message) => {
            json!({"role": "assistant", "content": reply_blocks(assistant_message)})
        }
        Message::Tools { results } => {
            json!({"role": "user", "content": Value::from_iter(results.iter().map(tool_result))})
        }
    }
}

fn reply_blocks(AssistantMessage { text, thoughts, calls }: &AssistantMessage) -> Vec<Value> {
    let mut blocks = Vec::new();
    for (index, thought) in thoughts.iter().enumerate() {
        match (thought, thoughts.get(index + 1)) {
            (ReasoningBlock::Signature(signature), Some(ReasoningBlock::Text(text))) => {
                blocks.push(json!({"type": "thinking", "thinking": text, "signature": signature}));
            }
            (ReasoningBlock::Opaque(block), _) => blocks.push(block.clone()),
            _ => {}
        }
    }
    if !text.trim().is_empty() {
        blocks.push(json!({"type": "text", "text": text}));
    }
    blocks.extend(calls.iter().map(|ToolCall { id, name, input, .. }| {
        json!({"type": "tool_use", "id": id, "name": name, "input": input})
    }));
    blocks
}

/// A text alone, or a list of blocks if pictures follow it. Claude Code takes the same form.
pub(in crate::backend) fn content_blocks(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let image = |Image { media_type, base64 }: &Image| {
        let source = json!({"type": "base64", "media_type": media_type, "data": base64});
        json!({"type": "image", "source": source})
    };
    [json!({"type": "text", "text": text})].into_iter().chain(images.iter().map(image)).collect()
}

fn tool_result(ToolResult { id, output, images, failed, .. }: &ToolResult) -> Value {
    let content = content_blocks(output, images);
    json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed})
}
