//! One model call, whatever the protocol.

use serde_json::{Value, json};

use super::conversation::{Message, Said};
use super::models::Model;
use crate::tools::Spec;
use crate::turn::Usage;

pub struct Request<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub tools: &'a [Spec],
    pub messages: &'a [Message],
}

impl Request<'_> {
    /// The tools, in the form that OpenAI began and Ollama took over.
    pub fn functions(&self) -> Value {
        let function = |Spec { name, description, schema }: &Spec| {
            let function = json!({"name": name, "description": description, "parameters": schema});
            json!({"type": "function", "function": function})
        };
        self.tools.iter().map(function).collect()
    }
}

/// A reply whose stream reached its end.
pub struct Completion {
    pub said: Said,
    pub stop: Stop,
    /// Not priced yet. `None` if the server counted nothing.
    pub tokens: Option<Usage>,
}

pub enum Stop {
    Finished,
    TokenLimit,
    /// By a content filter, with the API's word for it.
    Filtered(String),
    /// By trouble on the server's side, with the API's word for it.
    Failed(String),
}

/// Tokens as servers count them: `prompt` includes those of the cache.
pub struct Counts {
    pub prompt: u64,
    pub output: u64,
    pub total: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Counts {
    /// `None` if the server counted nothing.
    pub fn usage(self) -> Option<Usage> {
        let Self { prompt, output, total, cache_read, cache_write } = self;
        // Some servers count reasoning in the total alone.
        let output = output.max(total.saturating_sub(prompt));
        let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
        (prompt > 0).then(|| Usage { input, output, cache_read, cache_write, ..Usage::default() })
    }
}
