//! A request to the model, the same on every protocol.

use std::collections::BTreeMap;
use std::io::BufRead;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests came before this one.
    pub number: usize,
    /// How many connections were opened before this one's.
    pub connection: usize,
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub model: String,
    pub system: String,
    /// Each piece of text, and each tool result, is one message.
    pub messages: Vec<Message>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    User,
    Assistant,
    Tool,
}

impl Request {
    pub fn last_user_text(&self) -> &str {
        let last = self.messages.iter().rfind(|message| message.role == Role::User);
        last.map_or("", |message| &message.text)
    }

    /// The results since the last user message, oldest first: none when a turn begins.
    pub fn tool_results(&self) -> Vec<&str> {
        let start = self.messages.iter().rposition(|message| message.role == Role::User);
        let turn = self.messages[start.unwrap_or(0)..].iter();
        turn.filter(|message| message.role == Role::Tool).map(|m| m.text.as_str()).collect()
    }

    pub(super) fn read(reader: &mut impl BufRead, connection: usize) -> Option<Self> {
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let headers: BTreeMap<_, _> = lines
            .map_while(|line| {
                line.split_once(':').map(|(k, v)| (k.to_lowercase(), v.trim().into()))
            })
            .collect();
        let length = headers.get("content-length").and_then(|n: &String| n.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();

        let in_path = || path.split_once("/models/")?.1.split(':').next();
        let model = body["model"].as_str().or_else(in_path).unwrap_or_default().to_owned();
        let declared = body.pointer("/tools/0/functionDeclarations").unwrap_or(&body["tools"]);
        let tools = list(declared).map(|tool| text(&tool.get("function").unwrap_or(tool)["name"]));
        let mut system = text(&body["system"])
            + &text(&body["instructions"])
            + &text(&body["systemInstruction"]["parts"]);
        let mut messages = Vec::new();
        for entry in ["messages", "contents", "input"].iter().flat_map(|key| list(&body[key])) {
            let role = match entry["role"].as_str() {
                Some("system" | "developer") => {
                    system += &text(&entry["content"]);
                    continue;
                }
                Some("user") => Role::User,
                Some("assistant" | "model") => Role::Assistant,
                _ => Role::Tool,
            };
            let content = ["content", "parts", "output"].iter().find_map(|key| entry.get(key));
            match content {
                Some(Value::Array(parts)) => {
                    messages.extend(parts.iter().filter_map(|part| message(role, part)));
                }
                Some(Value::String(text)) if role == Role::Tool || !text.is_empty() => {
                    messages.push(Message { role, text: text.clone() });
                }
                _ => {}
            }
        }
        let tools = tools.collect();
        Some(Self { number: 0, connection, path, headers, body, model, system, messages, tools })
    }
}

fn message(role: Role, part: &Value) -> Option<Message> {
    let response = &part["functionResponse"]["response"];
    let results = [
        part.get("content"),
        response.get("content"),
        response.get("output"),
        response.get("error"),
    ];
    match results.into_iter().flatten().next() {
        Some(result) => Some(Message { role: Role::Tool, text: text(result) }),
        None => Some(Message { role, text: text(part.get("text")?) }),
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        parts => list(parts).map(|part| text(&part["text"])).collect(),
    }
}
