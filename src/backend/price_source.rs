//! Turns the tokens of a model call into dollars.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::models::{self, ModelFacts, Price};
use crate::turn::{Pricing, Usage};

/// Where a model's price comes from.
#[derive(Clone, Copy, Debug, Default)]
pub enum PriceSource {
    /// The user's own entry under `[prices]`, which outranks what a provider reports.
    Configured(Price),
    /// The vendor's list price.
    Listed(&'static ModelFacts),
    /// The list price of the same model at its vendor, or of an earlier version of it.
    Estimated(&'static ModelFacts),
    Free,
    #[default]
    Unknown,
}

impl PriceSource {
    /// Finds where the price of `model` comes from. `at_vendor` is true if the model's vendor bills
    /// the calls, and false if a gateway or a cloud provider does.
    pub fn of(model: &str, prices: &BTreeMap<String, Price>, at_vendor: bool) -> Self {
        match (prices.get(model), models::lookup(model)) {
            (Some(price), _) => Self::Configured(*price),
            (None, Some(found)) if at_vendor && found.is_same_version => Self::Listed(found.facts),
            (None, Some(found)) => Self::Estimated(found.facts),
            (None, None) => Self::Unknown,
        }
    }

    /// Prices the tokens of one call. `reported` is what the provider says that the call cost.
    pub fn bill_call(self, tokens: Usage, reported: Option<f64>) -> Usage {
        match reported.filter(|usd| usd.is_finite() && *usd >= 0.0) {
            Some(usd) if !matches!(self, Self::Configured(_)) => Usage { usd, ..tokens },
            _ => self.bill(tokens, tokens.prompt_tokens()),
        }
    }

    /// Prices the summed tokens of several calls, at the price for short prompts.
    pub fn bill_sum(self, tokens: Usage) -> Usage {
        self.bill(tokens, 0)
    }

    fn bill(self, tokens: Usage, prompt: u64) -> Usage {
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        let (price, pricing) = match self {
            Self::Configured(price) => (Some(price), tokens.pricing),
            Self::Listed(facts) => (facts.price(today, prompt), tokens.pricing),
            Self::Estimated(facts) => {
                (facts.price(today, prompt), tokens.pricing.max(Pricing::Estimated))
            }
            Self::Free => return Usage { usd: 0.0, pricing: Pricing::Known, ..tokens },
            Self::Unknown => (None, Pricing::Unknown),
        };
        let Some(price) = price else { return Usage { pricing: Pricing::Unknown, ..tokens } };
        let parts = [
            (tokens.input, price.input),
            (tokens.output, price.output),
            (tokens.cache_read, price.cache_read.unwrap_or(price.input)),
            (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
        ];
        let is_free = parts.iter().all(|(_, rate)| *rate == 0.0);
        let usd = parts.iter().map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6;
        Usage { usd, pricing: if is_free { Pricing::Known } else { pricing }, ..tokens }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKENS: Usage = Usage {
        input: 100_000,
        output: 0,
        cache_read: 100_000,
        cache_write: 0,
        usd: 0.0,
        pricing: Pricing::Known,
    };

    #[test]
    fn a_list_price_is_exact_only_at_the_vendor_and_for_the_listed_version() {
        let bill = |model, at_vendor, tokens| {
            PriceSource::of(model, &BTreeMap::new(), at_vendor).bill_call(tokens, None).to_string()
        };
        assert_eq!(bill("gpt-6.2-sol", true, TOKENS), "$0.21");
        assert_eq!(bill("gpt-6.2-sol", true, Usage { input: 200_000, ..TOKENS }), "$0.82");
        assert_eq!(bill("gpt-6.2-sol", false, TOKENS), "~$0.21");
        assert_eq!(bill("gpt-6.2.1-sol", true, TOKENS), "~$0.21");
        assert_eq!(bill("gpt-next", true, TOKENS), "$?");
    }

    #[test]
    fn a_reported_cost_outranks_the_list_but_not_the_users_price() {
        let price = Price { input: 1.0, output: 0.0, cache_read: None, cache_write: None };
        let prices = BTreeMap::from([("mine".to_owned(), price)]);
        let bill =
            |model| PriceSource::of(model, &prices, false).bill_call(TOKENS, Some(5.0)).to_string();
        assert_eq!(["gpt-6.2-sol", "other", "mine"].map(bill), ["$5.00", "$5.00", "$0.20"]);
    }
}
