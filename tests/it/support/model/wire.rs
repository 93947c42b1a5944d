//! How each protocol spells an answer.

use serde_json::{Value, json};

use super::Request;

pub trait Wire {
    fn start(&self, _: &Request, _scale: u64) -> String {
        String::new()
    }
    fn text(&self, index: usize, text: &str) -> String;
    fn thought(&self, index: usize, text: &str) -> String;
    fn tool(&self, index: usize, call: usize, name: &str, input: &Value) -> String;
    fn end(&self, out_of_tokens: bool, called: bool, scale: u64) -> String;
    fn error(&self, error: &Value) -> String {
        data(&json!({"error": error}))
    }
}

fn data(value: &Value) -> String {
    format!("data: {value}\n\n")
}

fn event(kind: &str, mut value: Value) -> String {
    value["type"] = kind.into();
    format!("event: {kind}\n{}", data(&value))
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn arguments(input: &Value) -> String {
    input.as_str().map_or_else(|| input.to_string(), str::to_owned)
}

pub struct Anthropic;

impl Anthropic {
    fn block(index: usize, block: Value, deltas: [Value; 2]) -> String {
        let delta = |d| event("content_block_delta", json!({"index": index, "delta": d}));
        event("content_block_start", json!({"index": index, "content_block": block}))
            + &deltas.map(delta).concat()
            + &event("content_block_stop", json!({"index": index}))
    }
}

impl Wire for Anthropic {
    fn start(&self, request: &Request, scale: u64) -> String {
        let usage = json!({"input_tokens": 100 * scale, "cache_read_input_tokens": 50 * scale, "output_tokens": 1});
        let message = json!({
            "id": format!("msg_{}", request.number),
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": [],
            "usage": usage,
        });
        event("message_start", json!({"message": message}))
    }

    fn text(&self, index: usize, text: &str) -> String {
        let deltas = halves(text).map(|text| json!({"type": "text_delta", "text": text}));
        Self::block(index, json!({"type": "text", "text": ""}), deltas)
    }

    fn thought(&self, index: usize, text: &str) -> String {
        let thinking = json!({"type": "thinking_delta", "thinking": text});
        let signature = json!({"type": "signature_delta", "signature": "signed"});
        Self::block(index, json!({"type": "thinking", "thinking": ""}), [thinking, signature])
    }

    fn tool(&self, index: usize, call: usize, name: &str, input: &Value) -> String {
        let block =
            json!({"type": "tool_use", "id": format!("toolu_{call}"), "name": name, "input": {}});
        let delta = |part| json!({"type": "input_json_delta", "partial_json": part});
        Self::block(index, block, halves(&arguments(input)).map(delta))
    }

    fn end(&self, out_of_tokens: bool, called: bool, scale: u64) -> String {
        let whole = if called { "tool_use" } else { "end_turn" };
        let delta = json!({"stop_reason": if out_of_tokens { "max_tokens" } else { whole }});
        event("message_delta", json!({"delta": delta, "usage": {"output_tokens": 20 * scale}}))
            + &event("message_stop", json!({}))
    }

    fn error(&self, error: &Value) -> String {
        event("error", json!({"error": error}))
    }
}

pub struct OpenAi;

impl OpenAi {
    fn delta(delta: Value) -> String {
        data(&json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}))
    }
}

impl Wire for OpenAi {
    fn text(&self, _: usize, text: &str) -> String {
        halves(text).map(|text| Self::delta(json!({"content": text}))).concat()
    }

    fn thought(&self, _: usize, text: &str) -> String {
        Self::delta(json!({"reasoning_content": text}))
    }

    fn tool(&self, _: usize, call: usize, name: &str, input: &Value) -> String {
        let arguments = arguments(input);
        let [head, tail] = halves(&arguments);
        let function = json!({"name": name, "arguments": head});
        let first = json!({"index": call, "id": format!("call_{call}"), "function": function});
        let rest = json!({"index": call, "function": {"arguments": tail}});
        [first, rest].map(|piece| Self::delta(json!({"tool_calls": [piece]}))).concat()
    }

    fn end(&self, out_of_tokens: bool, called: bool, scale: u64) -> String {
        let whole = if called { "tool_calls" } else { "stop" };
        let reason = if out_of_tokens { "length" } else { whole };
        let usage = json!({
            "prompt_tokens": 150 * scale,
            "prompt_tokens_details": {"cached_tokens": 50 * scale},
            "completion_tokens": 20 * scale,
        });
        data(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
            + &data(&json!({"choices": [], "usage": usage}))
            + "data: [DONE]\n\n"
    }
}

pub struct Gemini;

impl Gemini {
    fn part(part: Value) -> String {
        data(&json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}))
    }
}

impl Wire for Gemini {
    fn text(&self, _: usize, text: &str) -> String {
        halves(text).map(|text| Self::part(json!({"text": text}))).concat()
    }

    fn thought(&self, _: usize, text: &str) -> String {
        Self::part(json!({"text": text, "thought": true}))
    }

    fn tool(&self, _: usize, call: usize, name: &str, input: &Value) -> String {
        // Gemini's signatures are base64.
        let signature = (call == 0).then_some("c2lnbmVk");
        let call = json!({"name": name, "args": input});
        Self::part(json!({"functionCall": call, "thoughtSignature": signature}))
    }

    fn end(&self, out_of_tokens: bool, _: bool, scale: u64) -> String {
        let reason = if out_of_tokens { "MAX_TOKENS" } else { "STOP" };
        let usage = json!({
            "promptTokenCount": 150 * scale,
            "cachedContentTokenCount": 50 * scale,
            "candidatesTokenCount": 20 * scale,
        });
        data(&json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage}))
    }
}

pub struct Ollama;

impl Ollama {
    fn message(message: Value) -> String {
        format!("{}\n", json!({"message": message, "done": false}))
    }
}

impl Wire for Ollama {
    fn text(&self, _: usize, text: &str) -> String {
        halves(text).map(|text| Self::message(json!({"content": text}))).concat()
    }

    fn thought(&self, _: usize, text: &str) -> String {
        Self::message(json!({"content": "", "thinking": text}))
    }

    fn tool(&self, _: usize, _: usize, name: &str, input: &Value) -> String {
        Self::message(json!({"tool_calls": [{"function": {"name": name, "arguments": input}}]}))
    }

    /// Ollama counts no cache; 120 tokens of input come to the same cost.
    fn end(&self, out_of_tokens: bool, _: bool, _: u64) -> String {
        let reason = if out_of_tokens { "length" } else { "stop" };
        let last = json!({"done": true, "done_reason": reason, "prompt_eval_count": 120, "eval_count": 20});
        format!("{last}\n")
    }

    fn error(&self, error: &Value) -> String {
        format!("{}\n", json!({"error": error}))
    }
}

/// OpenAI's Responses API.
pub struct Responses;

impl Responses {
    fn item(index: usize, item: &Value) -> String {
        let event = |kind| event(kind, json!({"output_index": index, "item": item}));
        event("response.output_item.added") + &event("response.output_item.done")
    }
}

impl Wire for Responses {
    fn start(&self, request: &Request, _: u64) -> String {
        event("response.created", json!({"response": {"id": format!("resp_{}", request.number)}}))
    }

    fn text(&self, index: usize, text: &str) -> String {
        let item = |content| json!({"type": "message", "id": format!("msg_{index}"), "status": "completed", "role": "assistant", "content": content});
        let framed =
            |kind, content| event(kind, json!({"output_index": index, "item": item(content)}));
        let delta = |text| {
            event("response.output_text.delta", json!({"output_index": index, "delta": text}))
        };
        framed("response.output_item.added", json!([]))
            + &halves(text).map(delta).concat()
            + &framed(
                "response.output_item.done",
                json!([{"type": "output_text", "text": text, "annotations": []}]),
            )
    }

    fn thought(&self, index: usize, text: &str) -> String {
        let summary = json!([{"type": "summary_text", "text": text}]);
        Self::item(
            index,
            &json!({"type": "reasoning", "id": format!("rs_{index}"), "summary": summary, "encrypted_content": "signed"}),
        )
    }

    /// `server.tool` names a tool in a namespace.
    fn tool(&self, index: usize, call: usize, name: &str, input: &Value) -> String {
        let (namespace, name) =
            name.split_once('.').map_or((None, name), |(space, name)| (Some(space), name));
        let item = json!({
            "type": "function_call",
            "call_id": format!("call_{call}"),
            "namespace": namespace,
            "name": name,
            "arguments": arguments(input),
        });
        Self::item(index, &item)
    }

    fn end(&self, out_of_tokens: bool, _: bool, scale: u64) -> String {
        let usage = json!({
            "input_tokens": 150 * scale,
            "input_tokens_details": {"cached_tokens": 50 * scale},
            "output_tokens": 20 * scale,
            "total_tokens": 170 * scale,
        });
        let kind = if out_of_tokens { "response.incomplete" } else { "response.completed" };
        event(kind, json!({"response": {"id": "resp", "usage": usage}}))
    }

    fn error(&self, error: &Value) -> String {
        event(
            "response.failed",
            json!({"response": {"id": "resp", "status": "failed", "error": error}}),
        )
    }
}
