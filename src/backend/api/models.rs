//! Which model a name stands for, how much it holds and what it costs.

use std::collections::BTreeMap;

use super::endpoint::Protocol;
use crate::catalog::{BackendConfig, Price};
use crate::turn::{Pricing, Usage};

pub const ALIASES: [&str; 5] = ["haiku", "sonnet", "opus", "fable", "inherit"];

/// Id; the context up to which the price holds; dollars a million tokens of input, output,
/// cache reads and cache writes. From the price table of LiteLLM 1.115.1, read on 2026-12-31.
const LISTED: &[(&str, u64, [f64; 4])] = &[
    ("claude-fable-5-2", 1_000_000, [8.0, 40.0, 0.2, 10.0]),
    ("claude-opus-5-5", 1_000_000, [4.0, 20.0, 0.2, 5.0]),
    ("claude-opus-5", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("claude-sonnet-5-5", 1_000_000, [2.0, 10.0, 0.1, 2.5]),
    ("claude-sonnet-5", 1_000_000, [2.0, 10.0, 0.2, 2.5]),
    ("claude-sonnet-4-6", 1_000_000, [3.0, 15.0, 0.3, 3.75]),
    ("claude-haiku-5-5", 100_000, [0.1, 0.5, 0.01, 0.125]),
    ("claude-haiku-4-5", 200_000, [1.0, 5.0, 0.1, 1.25]),
    ("gpt-6.3-astra", 272_000, [8.0, 40.0, 0.4, 10.0]),
    ("gpt-6.2-sol", 272_000, [2.0, 10.0, 0.1, 2.5]),
    ("gpt-6.1-terra", 272_000, [1.0, 5.0, 0.05, 1.25]),
    ("gpt-6-luna", 272_000, [0.1, 0.5, 0.01, 0.125]),
    ("gemini-3.1-pro-preview", 200_000, [2.0, 12.0, 0.2, 2.0]),
    ("gemini-3.8-flash", 1_048_576, [0.75, 3.75, 0.075, 0.75]),
    ("gemini-3.5-flash-lite", 1_048_576, [0.3, 2.5, 0.03, 0.3]),
];

const FREE: Price = Price { input: 0.0, output: 0.0, cache_read: None, cache_write: None };

fn vendor_default(protocol: Protocol, alias: &str) -> Option<&'static str> {
    Some(match (protocol, alias) {
        (Protocol::Anthropic, "fable") => "claude-fable-5-2",
        (Protocol::Anthropic, "opus") => "claude-opus-5-5",
        (Protocol::Anthropic, "sonnet") => "claude-sonnet-5-5",
        (Protocol::Anthropic, "haiku") => "claude-haiku-5-5",
        (Protocol::OpenAi, "fable" | "opus") => "gpt-6.3-astra",
        (Protocol::OpenAi, "sonnet") => "gpt-6.2-sol",
        (Protocol::OpenAi, "haiku") => "gpt-6-luna",
        (Protocol::Gemini, "fable" | "opus") => "gemini-3.1-pro-preview",
        (Protocol::Gemini, "sonnet") => "gemini-3.8-flash",
        (Protocol::Gemini, "haiku") => "gemini-3.5-flash-lite",
        _ => return None,
    })
}

/// The model that `wanted` stands for. `vendor` supplies the defaults that the config doesn't.
pub fn resolve(
    config: &BackendConfig,
    vendor: Option<Protocol>,
    wanted: Option<&str>,
) -> Option<String> {
    let lookup = |name: &str| {
        let Some(alias) = ALIASES.into_iter().find(|alias| alias.eq_ignore_ascii_case(name)) else {
            return Some(name.to_owned());
        };
        let default = || vendor_default(vendor?, alias).map(str::to_owned);
        config.models.get(alias).cloned().or_else(default)
    };
    (wanted.and_then(lookup))
        .or_else(|| config.model.as_deref().and_then(lookup))
        .or_else(|| vendor.and_then(|_| lookup("sonnet")))
}

/// Whether a name is plainly that of a model of another vendor than `vendor`.
pub fn is_foreign(name: &str, vendor: Protocol) -> bool {
    let name = name.to_lowercase();
    let maker = match name.split(['-', ' ']).next() {
        Some("claude") => Protocol::Anthropic,
        Some("gpt" | "codex" | "o1" | "o3" | "o4") => Protocol::OpenAi,
        Some("gemini") => Protocol::Gemini,
        _ => return false,
    };
    maker != vendor
}

/// Prices the tokens that a program reports, by the user's price or the vendor's.
pub fn bill(id: &str, prices: &BTreeMap<String, Price>, tokens: Usage) -> Usage {
    Model::new(id.to_owned(), Protocol::OpenAi, true, None, prices).bill(tokens)
}

pub struct Model {
    pub id: String,
    /// The context window, in tokens.
    pub context: u64,
    /// `None` leaves it to the server, which may refuse a limit above its own.
    pub max_tokens: Option<u32>,
    price: Option<Price>,
    /// Longer prompts cost more than `price` says.
    priced_up_to: u64,
}

impl Model {
    /// Only at the `vendor`'s own address does a name say anything about a model.
    pub fn new(
        id: String,
        protocol: Protocol,
        vendor: bool,
        context: Option<u64>,
        prices: &BTreeMap<String, Price>,
    ) -> Self {
        let listed = LISTED.iter().find(|(listed, ..)| vendor && *listed == id);
        let local = protocol == Protocol::Ollama;
        let context = context.or(listed.map(|(_, context, _)| *context));
        let context = context.unwrap_or(128_000);
        let max_tokens = match (listed, protocol) {
            (Some(_), _) => Some(64_000),
            (None, Protocol::Anthropic | Protocol::Ollama) => Some(32_000),
            (None, Protocol::OpenAi | Protocol::Gemini) => None,
        };
        let max_tokens = max_tokens.map(|most| (context / 4).clamp(1, most) as u32);
        let (price, priced_up_to) = match (prices.get(&id), listed) {
            (Some(price), _) => (Some(*price), u64::MAX),
            (None, Some(&(_, up_to, [input, output, read, write]))) => {
                let (cache_read, cache_write) = (Some(read), Some(write));
                (Some(Price { input, output, cache_read, cache_write }), up_to)
            }
            (None, None) => (local.then_some(FREE), u64::MAX),
        };
        Self { id, context, max_tokens, price, priced_up_to }
    }

    /// Prices the tokens of one call. Their `pricing` says how far the counts can be trusted.
    pub fn bill(&self, tokens: Usage) -> Usage {
        let Some(price) = self.price else { return Usage { pricing: Pricing::Unknown, ..tokens } };
        let parts = [
            (tokens.input, price.input),
            (tokens.output, price.output),
            (tokens.cache_read, price.cache_read.unwrap_or(price.input)),
            (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
        ];
        let pricing = if parts.iter().all(|(_, rate)| *rate == 0.0) {
            Pricing::Known
        } else if tokens.tokens() - tokens.output > self.priced_up_to {
            Pricing::Unknown
        } else {
            tokens.pricing
        };
        let usd = parts.iter().map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6;
        Usage { usd, pricing, ..tokens }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bill(id: &str, vendor: bool, prices: &BTreeMap<String, Price>, input: u64) -> String {
        let model = Model::new(id.to_owned(), Protocol::OpenAi, vendor, None, prices);
        model.bill(Usage { input, cache_read: 100_000, ..Usage::default() }).to_string()
    }

    #[test]
    fn a_listed_price_holds_at_the_vendor_and_within_its_tier() {
        let none = BTreeMap::new();
        assert_eq!(bill("gpt-6.2-sol", true, &none, 100_000), "$0.21");
        assert_eq!(bill("gpt-6.2-sol", true, &none, 200_000), "$0.41+?");
        assert_eq!(bill("gpt-6.2-sol", false, &none, 100_000), "$?");
        assert_eq!(bill("gpt-next", true, &none, 100_000), "$?");
    }

    #[test]
    fn the_users_price_wins() {
        let own = BTreeMap::from([("gpt-6.2-sol".to_owned(), Price { input: 1.0, ..FREE })]);
        assert_eq!(bill("gpt-6.2-sol", true, &own, 200_000), "$0.30");
    }

    #[test]
    fn every_default_has_a_price() {
        for protocol in [Protocol::Anthropic, Protocol::OpenAi, Protocol::Gemini] {
            for alias in &ALIASES[..4] {
                let id = vendor_default(protocol, alias);
                assert!(LISTED.iter().any(|(listed, ..)| Some(*listed) == id), "{id:?}");
            }
        }
    }
}
