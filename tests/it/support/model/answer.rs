//! What the model answers, and how each protocol spells it.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use super::{PATIENCE, Request};

#[derive(Clone, Default)]
pub struct Answer {
    parts: Vec<Part>,
    end: End,
    /// Status, header lines and body, sent in place of a stream.
    http: Option<(u16, String, String)>,
}

#[derive(Clone)]
enum Part {
    Text(String),
    Thought(String),
    Tool { name: String, input: Value },
    Wait(Gate),
}

#[derive(Clone, Default, PartialEq)]
enum End {
    #[default]
    Stop,
    TokenLimit,
    Error(String),
    Cut,
    Hang,
}

pub(super) enum Then {
    Listen,
    Hang,
    Close,
}

/// Holds an answer back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub fn wait(&self) {
        let open = self.0.0.lock().unwrap();
        let (open, _) = self.0.1.wait_timeout_while(open, PATIENCE, |open| !*open).unwrap();
        assert!(*open, "the gate was never opened");
    }
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().and_text(text)
    }

    /// Reasoning, signed where the protocol signs it.
    pub fn thought(text: &str) -> Self {
        Self::default().and(Part::Thought(text.to_owned()))
    }

    /// A string as `input` is sent as it is, for malformed arguments.
    pub fn tool(name: &str, input: Value) -> Self {
        Self::default().and_tool(name, input)
    }

    pub fn status(code: u16, headers: &[(&str, &str)]) -> Self {
        let headers = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let body = json!({"error": {"message": format!("mock {code}")}}).to_string();
        Self { http: Some((code, headers, body)), ..Self::default() }
    }

    pub fn raw(code: u16, body: impl Into<String>) -> Self {
        Self { http: Some((code, String::new(), body.into())), ..Self::default() }
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.and(Part::Text(text.into()))
    }

    pub fn and_tool(self, name: &str, input: Value) -> Self {
        self.and(Part::Tool { name: name.to_owned(), input })
    }

    /// Sends what came before, then waits.
    pub fn and_wait(self, gate: &Gate) -> Self {
        self.and(Part::Wait(gate.clone()))
    }

    /// Ends by reaching the token limit.
    pub fn out_of_tokens(self) -> Self {
        Self { end: End::TokenLimit, ..self }
    }

    /// Ends with an error inside the stream.
    pub fn error(self, message: &str) -> Self {
        Self { end: End::Error(message.to_owned()), ..self }
    }

    /// Ends as HTTP should, but without the protocol's last words.
    pub fn cut(self) -> Self {
        Self { end: End::Cut, ..self }
    }

    /// Goes silent until the client hangs up.
    pub fn hang(self) -> Self {
        Self { end: End::Hang, ..self }
    }

    fn and(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    pub(super) fn send(&self, request: &Request, out: &mut impl Write) -> io::Result<Then> {
        if let Some((code, headers, body)) = &self.http {
            let length = body.len();
            let head = format!("HTTP/1.1 {code} Mock\r\n{headers}content-length: {length}\r\n\r\n");
            return out.write_all((head + body).as_bytes()).map(|()| Then::Listen);
        }
        let wire: &dyn Wire = match request.path.split('?').next().unwrap().rsplit('/').next() {
            Some("messages") => &Anthropic,
            Some("completions") => &OpenAi,
            Some("chat") => &Ollama,
            _ => &Gemini,
        };
        let chunk = |text: String| match text.len() {
            0 => text,
            length => format!("{length:x}\r\n{text}\r\n"),
        };
        let mut pending = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_owned();
        pending += &chunk(wire.start());
        let mut calls = 0;
        for (index, part) in self.parts.iter().enumerate() {
            pending += &chunk(match part {
                Part::Text(text) => wire.text(index, text),
                Part::Thought(text) => wire.thought(index, text),
                Part::Tool { name, input } => {
                    calls += 1;
                    // Ids repeat from one reply to the next, as some servers' do.
                    wire.tool(index, calls - 1, name, input)
                }
                Part::Wait(gate) => {
                    out.write_all(std::mem::take(&mut pending).as_bytes())?;
                    gate.wait();
                    continue;
                }
            });
        }
        let (last, then) = match &self.end {
            End::Hang => return out.write_all(pending.as_bytes()).map(|()| Then::Hang),
            End::Cut => (String::new(), Then::Close),
            End::Error(message) => (wire.error(message), Then::Close),
            end => (wire.end(*end == End::TokenLimit, calls > 0), Then::Listen),
        };
        out.write_all((pending + &chunk(last) + "0\r\n\r\n").as_bytes()).map(|()| then)
    }
}

trait Wire {
    fn start(&self) -> String {
        String::new()
    }
    fn text(&self, index: usize, text: &str) -> String;
    fn thought(&self, index: usize, text: &str) -> String;
    fn tool(&self, index: usize, call: usize, name: &str, input: &Value) -> String;
    fn end(&self, out_of_tokens: bool, called: bool) -> String;
    fn error(&self, message: &str) -> String {
        data(&json!({"error": {"code": 500, "message": message}}))
    }
}

fn data(value: &Value) -> String {
    format!("data: {value}\n\n")
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn arguments(input: &Value) -> String {
    input.as_str().map_or_else(|| input.to_string(), str::to_owned)
}

struct Anthropic;

impl Anthropic {
    fn event(kind: &str, mut value: Value) -> String {
        value["type"] = kind.into();
        format!("event: {kind}\n{}", data(&value))
    }

    fn block(index: usize, block: Value, deltas: [Value; 2]) -> String {
        let delta = |d| Self::event("content_block_delta", json!({"index": index, "delta": d}));
        Self::event("content_block_start", json!({"index": index, "content_block": block}))
            + &deltas.map(delta).concat()
            + &Self::event("content_block_stop", json!({"index": index}))
    }
}

impl Wire for Anthropic {
    fn start(&self) -> String {
        let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 50, "output_tokens": 1});
        Self::event("message_start", json!({"message": {"role": "assistant", "usage": usage}}))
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
        let block = json!({"type": "tool_use", "id": format!("toolu_{call}"), "name": name});
        let delta = |part| json!({"type": "input_json_delta", "partial_json": part});
        Self::block(index, block, halves(&arguments(input)).map(delta))
    }

    fn end(&self, out_of_tokens: bool, called: bool) -> String {
        let whole = if called { "tool_use" } else { "end_turn" };
        let delta = json!({"stop_reason": if out_of_tokens { "max_tokens" } else { whole }});
        Self::event("message_delta", json!({"delta": delta, "usage": {"output_tokens": 20}}))
            + &Self::event("message_stop", json!({}))
    }

    fn error(&self, message: &str) -> String {
        Self::event("error", json!({"error": {"type": "overloaded_error", "message": message}}))
    }
}

struct OpenAi;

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

    fn end(&self, out_of_tokens: bool, called: bool) -> String {
        let whole = if called { "tool_calls" } else { "stop" };
        let reason = if out_of_tokens { "length" } else { whole };
        let usage = json!({
            "prompt_tokens": 150,
            "prompt_tokens_details": {"cached_tokens": 50},
            "completion_tokens": 20,
        });
        data(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
            + &data(&json!({"choices": [], "usage": usage}))
            + "data: [DONE]\n\n"
    }
}

struct Gemini;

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
        let signature = (call == 0).then_some("signed");
        let call = json!({"name": name, "args": input});
        Self::part(json!({"functionCall": call, "thoughtSignature": signature}))
    }

    fn end(&self, out_of_tokens: bool, _: bool) -> String {
        let reason = if out_of_tokens { "MAX_TOKENS" } else { "STOP" };
        let usage = json!({
            "promptTokenCount": 150,
            "cachedContentTokenCount": 50,
            "candidatesTokenCount": 20,
        });
        data(&json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage}))
    }
}

struct Ollama;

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
    fn end(&self, out_of_tokens: bool, _: bool) -> String {
        let reason = if out_of_tokens { "length" } else { "stop" };
        let last = json!({"done": true, "done_reason": reason, "prompt_eval_count": 120, "eval_count": 20});
        format!("{last}\n")
    }

    fn error(&self, message: &str) -> String {
        format!("{}\n", json!({"error": message}))
    }
}
