//! The parts of Codex's messages that decide how a turn ends and what it costs.

use serde::Deserialize;
use serde_json::Value;

use crate::turn::Usage;

/// The answer to `account/read`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub account: Option<Account>,
    /// False for a provider of the user's own, which no ChatGPT subscription pays for.
    pub requires_openai_auth: bool,
}

/// The account that Codex is logged in with.
#[derive(Deserialize)]
pub struct Account {
    #[serde(rename = "type")]
    pub kind: String,
}

/// The answer to `thread/start` and `thread/fork`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenedThread {
    pub thread: Identified,
    pub model: String,
    pub model_provider: String,
}

/// An object of which we need only the id.
#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

/// The notification `thread/tokenUsage/updated`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsageUpdated {
    pub turn_id: String,
    pub token_usage: TokenUsage,
}

/// A thread's token counts.
#[derive(Deserialize)]
pub struct TokenUsage {
    /// The total, which includes the threads that ours was forked from.
    pub total: Tokens,
    /// The counts of the latest model call.
    pub last: Tokens,
}

/// The token counts of one or more model calls.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub total_tokens: u64,
    /// This includes the tokens of the cache.
    input_tokens: u64,
    output_tokens: u64,
    cached_input_tokens: u64,
    #[serde(default)]
    cache_write_input_tokens: u64,
}

/// The notification `turn/completed`.
#[derive(Deserialize)]
pub struct TurnCompleted {
    pub turn: EndedTurn,
}

/// How a turn has ended.
#[derive(Deserialize)]
pub struct EndedTurn {
    pub status: String,
    #[serde(default)]
    pub error: Value,
}

impl Login {
    pub fn is_subscription(&self) -> bool {
        self.requires_openai_auth
            && self.account.as_ref().is_some_and(|account| account.kind == "chatgpt")
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let cache_read = tokens.cached_input_tokens;
        let cache_write = tokens.cache_write_input_tokens;
        Self {
            input: tokens.input_tokens.saturating_sub(cache_read).saturating_sub(cache_write),
            output: tokens.output_tokens,
            cache_read,
            cache_write,
            ..Self::default()
        }
    }
}
