//! The request and the result of one model call, whatever the protocol.

use serde::Deserialize;
use serde_json::Value;

use super::conversation::{AssistantMessage, Message};
use super::model::Model;
use super::options::Options;
use crate::tools::ToolSpec;
use crate::turn::Usage;

/// The input of one model call.
pub struct Request<'a> {
    pub model: &'a Model,
    pub options: &'a Options,
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// The start of the first message, which other agents send too.
    pub shared_prefix: Option<&'a str>,
}

impl Request<'_> {
    /// The system prompt, unless it is blank, which some APIs refuse.
    pub fn system(&self) -> Option<&str> {
        Some(self.system).filter(|system| !system.trim().is_empty())
    }

    /// The messages without any empty replies. Models do write those, but their APIs refuse them as
    /// input.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| !message.is_blank())
    }
}

/// A reply whose stream reached its end.
pub struct Completion {
    pub assistant_message: AssistantMessage,
    pub finish: FinishReason,
}

/// Why a reply ended.
#[derive(Debug, PartialEq)]
pub enum FinishReason {
    Finished,
    TokenLimit,
    /// The model or a content filter declined, in these words.
    Refusal(String),
    /// The server couldn't use what the model wrote, for this reason.
    Malformed(String),
}

impl FinishReason {
    /// Parses the reason that a server gives. Gateways pass on each vendor's own spelling.
    pub fn named(reason: &str, assistant_message: &AssistantMessage) -> Self {
        match reason.to_lowercase().as_str() {
            "tool_calls" | "tool_use" | "function_call" if assistant_message.calls.is_empty() => {
                Self::Malformed("a lost tool call".to_owned())
            }
            "stop" | "end_turn" | "stop_sequence" | "complete" | "completed" | "eos"
            | "eos_token" | "tool_calls" | "tool_use" | "function_call" => Self::Finished,
            "length"
            | "max_tokens"
            | "max_output_tokens"
            | "model_length"
            | "model_context_window_exceeded" => Self::TokenLimit,
            "content_filter" | "refusal" | "safety" | "recitation" | "blocklist" | "language"
            | "prohibited_content" | "spii" | "image_safety" | "model_armor" | "error_toxic" => {
                Self::Refusal(reason.to_owned())
            }
            _ => Self::Malformed(reason.to_owned()),
        }
    }
}

/// The token counts that a server has reported for one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokenCounts {
    /// The tokens of the prompt, including those of the cache.
    pub prompt: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// What the provider says that the call cost.
    pub usd: Option<f64>,
}

impl TokenCounts {
    /// Merges in a later report for the same call.
    pub fn update(&mut self, later: Self) {
        *self = Self {
            prompt: newer(self.prompt, later.prompt),
            output: newer(self.output, later.output),
            cache_read: newer(self.cache_read, later.cache_read),
            cache_write: newer(self.cache_write, later.cache_write),
            usd: later.usd.or(self.usd),
        };
    }

    /// Returns `None` if the server hasn't counted the prompt.
    pub fn usage(self) -> Option<Usage> {
        let Self { prompt, output, cache_read, cache_write, .. } = self;
        let input = prompt.saturating_sub(cache_read).saturating_sub(cache_write);
        (prompt > 0).then(|| Usage { input, output, cache_read, cache_write, ..Usage::default() })
    }
}

/// The later of two running totals. A zero means that the server has left the figure out.
pub fn newer(earlier: u64, later: u64) -> u64 {
    if later == 0 { earlier } else { later }
}

/// The fields that OpenRouter and other gateways add to a protocol's `usage` object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReportedCost {
    cost: Value,
    /// The user's own key paid the vendor, so `cost` is only the gateway's fee.
    is_byok: Value,
    cost_details: Value,
}

impl ReportedCost {
    pub fn usd(&self) -> Option<f64> {
        let upstream = match self.is_byok.as_bool() {
            Some(true) => self.cost_details["upstream_inference_cost"].as_f64()?,
            _ => 0.0,
        };
        Some(self.cost.as_f64()? + upstream)
    }
}
