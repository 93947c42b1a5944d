//! The parts of Claude Code's messages that decide how a turn ends and what it costs.

use serde::Deserialize;

use crate::turn::Usage;

/// The answer to `initialize`.
#[derive(Deserialize)]
pub struct Initialized {
    pub account: Account,
}

/// The account that Claude Code uses, and where its credentials come from.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    subscription_type: Option<String>,
    token_source: Option<String>,
    api_key_source: Option<String>,
    api_provider: Option<String>,
    email: Option<String>,
}

/// The answer to `get_settings`.
#[derive(Deserialize)]
pub struct Settings {
    pub effective: EffectiveSettings,
}

/// Claude Code's merged settings, as far as they can keep it from asking us.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EffectiveSettings {
    pub allow_managed_permission_rules_only: bool,
    pub permissions: Permissions,
}

/// The `permissions` object of those settings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Permissions {
    pub deny_instead_of_prompting: bool,
}

/// The answer to `get_usage`.
#[derive(Deserialize)]
pub struct SessionUsage {
    pub session: SessionCost,
}

/// What a session has cost so far.
#[derive(Deserialize)]
pub struct SessionCost {
    /// A running total, which a fork inherits.
    pub total_cost_usd: f64,
}

/// A `rate_limit_event` message.
#[derive(Deserialize)]
pub struct RateLimitEvent {
    pub rate_limit_info: RateLimit,
}

/// The state of a subscription's usage limit.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    pub status: String,
    pub resets_at: Option<i64>,
    /// The subscription is used up, and further calls are paid for.
    #[serde(default)]
    pub is_using_overage: bool,
}

/// A `result` message, which ends a turn.
#[derive(Deserialize)]
pub struct TurnResult {
    /// A failed model call has the subtype `success`.
    pub subtype: String,
    pub is_error: bool,
    pub session_id: String,
    pub total_cost_usd: f64,
    /// The tokens of this turn alone.
    pub usage: Tokens,
    pub result: Option<String>,
    #[serde(default)]
    pub errors: Vec<String>,
    pub terminal_reason: Option<String>,
    pub stop_reason: Option<String>,
    pub api_error_status: Option<u64>,
    /// How many messages came too late for this turn, and get one of their own.
    #[serde(default)]
    pub queued_turn_count: u64,
}

/// The token counts in a result.
#[derive(Clone, Copy, Deserialize)]
pub struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
}

impl Account {
    /// A key, a bearer token or a cloud provider outranks a subscription that is logged in as well.
    pub fn is_subscription(&self) -> bool {
        self.subscription_type.is_some()
            && !is_given(&self.api_key_source)
            && !is_given(&self.api_provider)
            && self.token_source.as_deref() != Some("ANTHROPIC_AUTH_TOKEN")
    }

    /// What pays, in words for `doctor`. `None` if it isn't logged in.
    pub fn describe(&self) -> Option<String> {
        if self.is_subscription() {
            return self
                .subscription_type
                .as_ref()
                .map(|show_todos| format!("a subscription ({show_todos})"));
        }
        let sources = [&self.api_provider, &self.api_key_source, &self.token_source];
        let source = sources.into_iter().find(|source| is_given(source));
        let source = source.and_then(Option::as_deref).or(self.email.as_ref().map(|_| "its login"));
        source.map(|source| format!("{source}, which counts against the budget"))
    }
}

fn is_given(source: &Option<String>) -> bool {
    !matches!(source.as_deref(), None | Some("" | "none" | "firstParty"))
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        Self {
            input: tokens.input_tokens,
            output: tokens.output_tokens,
            cache_read: tokens.cache_read_input_tokens,
            cache_write: tokens.cache_creation_input_tokens,
            ..Self::default()
        }
    }
}
