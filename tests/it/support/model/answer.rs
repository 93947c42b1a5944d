//! What the model answers.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex};

use serde_json::{Value, json};

use super::wire::{Anthropic, Gemini, Ollama, OpenAi, Responses, Wire};
use super::{PATIENCE, Request};

#[derive(Clone, Default)]
pub struct Answer {
    parts: Vec<Part>,
    end: End,
    first_call: usize,
    /// How many times the usual tokens of input and output the reply counts.
    scale: Option<u64>,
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
    Error(Value),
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

    pub fn is_status(&self) -> bool {
        self.http.is_some()
    }

    /// Replaces the body of a [`Self::status`].
    pub fn with_body(self, body: String) -> Self {
        Self { http: self.http.map(|(code, headers, _)| (code, headers, body)), ..self }
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.and(Part::Text(text.into()))
    }

    pub fn and_thought(self, text: impl Into<String>) -> Self {
        self.and(Part::Thought(text.into()))
    }

    pub fn and_tool(self, name: &str, input: Value) -> Self {
        self.and(Part::Tool { name: name.to_owned(), input })
    }

    /// Numbers its tool calls from `first_call`, for a client that needs their ids to differ.
    pub fn numbered(self, first_call: usize) -> Self {
        Self { first_call, ..self }
    }

    /// Counts `scale` times as many tokens as usual, on every protocol but Ollama's.
    pub fn scaled(self, scale: u64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Sends what came before, then waits.
    pub fn and_wait(self, gate: &Gate) -> Self {
        self.and(Part::Wait(gate.clone()))
    }

    /// Ends by reaching the token limit.
    pub fn out_of_tokens(self) -> Self {
        Self { end: End::TokenLimit, ..self }
    }

    /// Ends with this error object inside the stream.
    pub fn error(self, error: Value) -> Self {
        Self { end: End::Error(error), ..self }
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
            Some(last) if last == "messages" || last.ends_with(":streamRawPredict") => &Anthropic,
            Some("completions") => &OpenAi,
            Some("responses") => &Responses,
            Some("chat") => &Ollama,
            _ => &Gemini,
        };
        let chunk = |text: String| match text.len() {
            0 => text,
            length => format!("{length:x}\r\n{text}\r\n"),
        };
        let mut pending = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_owned();
        pending += &chunk(wire.start(request, self.scale.unwrap_or(1)));
        let mut calls = 0;
        for (index, part) in self.parts.iter().enumerate() {
            pending += &chunk(match part {
                Part::Text(text) => wire.text(index, text),
                Part::Thought(text) => wire.thought(index, text),
                Part::Tool { name, input } => {
                    calls += 1;
                    // Ids repeat from one reply to the next, as some servers' do.
                    wire.tool(index, self.first_call + calls - 1, name, input)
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
            End::Error(error) => (wire.error(error), Then::Close),
            end => (
                wire.end(*end == End::TokenLimit, calls > 0, self.scale.unwrap_or(1)),
                Then::Listen,
            ),
        };
        out.write_all((pending + &chunk(last) + "0\r\n\r\n").as_bytes()).map(|()| then)
    }
}
