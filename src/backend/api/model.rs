//! The model that a turn uses: which one a name stands for, how much it holds and what it costs.

use std::collections::BTreeMap;

use super::endpoint::{ApiFamily, Endpoint};
use crate::backend::price_source::PriceSource;
use crate::config::BackendConfig;
use crate::models::{self, Alias, Price, Reasoning, Vendor};

/// The context that is assumed for a model that nothing is known of.
const DEFAULT_CONTEXT: u64 = 128_000;

/// Claude Code's suffix for a model's whole context, which no API knows.
const LONG_CONTEXT: &str = "[1m]";

/// The model of a turn, with its limits and its price.
pub struct Model {
    pub id: String,
    /// The context window, in tokens.
    pub context: u64,
    /// The limit on a reply's tokens. `None` leaves it to the server, which may refuse a limit
    /// above its own.
    pub max_tokens: Option<u64>,
    pub reasoning: Reasoning,
    pub price_source: PriceSource,
}

/// The id of the model that `wanted` stands for. `vendor` says whose models the aliases stand for,
/// where the config doesn't.
pub fn resolve(
    config: &BackendConfig,
    vendor: Option<Vendor>,
    wanted: Option<&str>,
) -> Option<String> {
    let lookup = |name: &str| match Alias::parse(name) {
        Some(alias) => (config.models.get(alias.name()).cloned())
            .or_else(|| alias.model(vendor?).map(str::to_owned)),
        None if name.eq_ignore_ascii_case("inherit") => config.models.get("inherit").cloned(),
        None => Some(name.trim_end_matches(LONG_CONTEXT).to_owned()),
    };
    (wanted.and_then(lookup))
        .or_else(|| config.model.as_deref().and_then(lookup))
        .or_else(|| vendor.and_then(|_| lookup(Alias::Sonnet.name())))
}

impl Model {
    /// `is_local` says that the backend is one that runs models for free.
    pub fn new(
        id: String,
        endpoint: &Endpoint,
        context: Option<u64>,
        prices: &BTreeMap<String, Price>,
        is_local: bool,
    ) -> Self {
        let facts = models::lookup(&id).map(|listing| listing.facts);
        let context =
            context.or(facts.map(|facts| facts.cheapest_context())).unwrap_or(DEFAULT_CONTEXT);
        let max_output = match (facts, endpoint.family) {
            (Some(facts), family)
                if endpoint.is_vendor_hosted || family == ApiFamily::Anthropic =>
            {
                Some(facts.output.min(64_000))
            }
            (_, ApiFamily::Anthropic | ApiFamily::Ollama) => Some(32_000),
            (_, ApiFamily::OpenAi | ApiFamily::Gemini) => None,
        };
        // A local Ollama passes the calls for these on to its vendor's hosted service.
        let is_hosted = id.ends_with("-cloud") || id.ends_with(":cloud");
        let price_source = match PriceSource::of(&id, prices, endpoint.is_vendor_hosted) {
            configured @ PriceSource::Configured(_) => configured,
            // A local model is free, unless the user has configured a price for it.
            _ if is_local && !is_hosted => PriceSource::Free,
            price_source => price_source,
        };
        Self {
            context,
            max_tokens: max_output.map(|limit| (context / 4).clamp(1, limit)),
            reasoning: facts.map_or(Reasoning::No, |facts| facts.reasoning),
            price_source,
            id,
        }
    }
}
