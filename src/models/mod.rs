//! What is known about hosted models: their prices, their context sizes, and the aliases for them.
//!
//! The facts are in `models.toml`, which is compiled in, so this module never does I/O. It never
//! guesses a price from another family of models or from a later version.

mod effort;
mod name;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::civil::Date;
use serde::Deserialize;

pub use self::effort::Effort;
use self::name::ModelName;

static TABLE: LazyLock<ModelTable> = LazyLock::new(|| {
    toml::from_str(include_str!("models.toml")).expect("a test checks that models.toml parses")
});

#[derive(Deserialize)]
struct ModelTable {
    checked: Date,
    aliases: BTreeMap<Vendor, BTreeMap<Alias, String>>,
    models: BTreeMap<String, ModelFacts>,
}

/// The limits and prices of one model.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFacts {
    /// The most tokens that a prompt may have.
    pub context: u64,
    /// The most tokens that a reply may have.
    pub output: u64,
    #[serde(default)]
    pub reasoning: Reasoning,
    prices: Vec<PriceTier>,
}

/// Whether a model reasons before it answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reasoning {
    #[default]
    No,
    Yes,
    /// The model takes Anthropic's `adaptive` setting, and then decides how much to reason.
    Adaptive,
}

/// A model's prices, in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

#[derive(Debug, Deserialize)]
struct PriceTier {
    /// The first day on which the price applies.
    from: Option<Date>,
    /// The price applies to prompts with more tokens than this.
    above: Option<u64>,
    #[serde(flatten)]
    price: Price,
}

/// A company that makes models and serves them on an API of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    Anthropic,
    OpenAi,
    Gemini,
}

/// The entry of the table that a model's name leads to.
#[derive(Clone, Copy, Debug)]
pub struct ModelMatch {
    pub facts: &'static ModelFacts,
    /// False if the entry is that of an earlier version of the model.
    pub is_same_version: bool,
}

/// A name for a class of model that each vendor has. They are ordered from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Alias {
    Haiku,
    Sonnet,
    Opus,
    Fable,
}

/// The day on which the table was last compared with its sources.
pub fn checked_on() -> Date {
    TABLE.checked
}

/// Finds a model, also by a dated id or by the name that a gateway or a cloud gives it. For a
/// version that is newer than the table, this finds the latest one of the same family.
pub fn lookup(id: &str) -> Option<ModelMatch> {
    if let Some(facts) = TABLE.models.get(id) {
        return Some(ModelMatch { facts, is_same_version: true });
    }
    let wanted = ModelName::parse(id)?;
    let listed = TABLE.models.iter().filter_map(|(id, facts)| Some((ModelName::parse(id)?, facts)));
    let (name, facts) = listed
        .filter(|(name, _)| name.family == wanted.family && name.version <= wanted.version)
        .max_by(|(one, _), (other, _)| one.version.cmp(&other.version))?;
    Some(ModelMatch { facts, is_same_version: name.version == wanted.version })
}

/// The vendor whose model this plainly is.
pub fn vendor_of(id: &str) -> Option<Vendor> {
    match ModelName::parse(id)?.family.first()?.as_str() {
        "claude" => Some(Vendor::Anthropic),
        "gpt" | "codex" | "o1" | "o3" | "o4" => Some(Vendor::OpenAi),
        "gemini" => Some(Vendor::Gemini),
        _ => None,
    }
}

/// Whether a name is plainly that of a model of another vendor than `vendor`.
pub fn is_foreign(id: &str, vendor: Vendor) -> bool {
    vendor_of(id).is_some_and(|maker| maker != vendor)
}

impl ModelFacts {
    /// The price on a given day, for a call whose prompt has this many tokens.
    pub fn price(&self, day: Date, prompt: u64) -> Option<Price> {
        let applies = |tier: &&PriceTier| tier.from <= Some(day) && tier.above < Some(prompt);
        let tiers = self.prices.iter().filter(applies);
        tiers.max_by_key(|tier| (tier.from, tier.above)).map(|tier| tier.price)
    }

    /// The longest prompt that is billed at the lowest price.
    pub fn cheapest_context(&self) -> u64 {
        self.prices.iter().filter_map(|tier| tier.above).min().unwrap_or(self.context)
    }
}

impl Alias {
    const ALL: [Self; 4] = [Self::Haiku, Self::Sonnet, Self::Opus, Self::Fable];

    /// Also reads Claude Code's `opus[1m]`, and its `opusplan`, which works on Sonnet.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        match name.trim_end_matches("[1m]") {
            "opusplan" => Some(Self::Sonnet),
            name => Self::ALL.into_iter().find(|alias| alias.name() == name),
        }
    }

    /// The strongest alias that stands for a model of the same family as `id`.
    pub fn of_model(id: &str) -> Option<Self> {
        let family = ModelName::parse(id)?.family;
        let is_kin =
            |model: &str| ModelName::parse(model).is_some_and(|name| name.family == family);
        let aliases = TABLE.aliases.values().flatten();
        aliases.filter(|(_, model)| is_kin(model)).map(|(alias, _)| *alias).max()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Haiku => "haiku",
            Self::Sonnet => "sonnet",
            Self::Opus => "opus",
            Self::Fable => "fable",
        }
    }

    /// The model that the alias stands for on a vendor's API.
    pub fn model(self, vendor: Vendor) -> Option<&'static str> {
        TABLE.aliases.get(&vendor)?.get(&self).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn every_alias_names_a_listed_model_and_every_model_has_a_price() {
        for model in TABLE.aliases.values().flat_map(BTreeMap::values) {
            assert!(TABLE.models.contains_key(model), "{model}");
        }
        for (id, facts) in &TABLE.models {
            assert!(facts.price(checked_on(), 1).is_some_and(|price| price.output > 0.0), "{id}");
        }
    }

    #[test]
    fn a_model_is_found_under_the_names_that_providers_give_it() {
        for (id, listed, is_same_version) in [
            ("claude-haiku-4-5-20251001", "claude-haiku-4-5", true),
            ("anthropic/claude-opus-4.8", "claude-opus-4-8", true),
            ("us.anthropic.claude-opus-4-5-20251101-v1:0", "claude-opus-4-5", true),
            ("claude-opus-4-5@20251101", "claude-opus-4-5", true),
            ("Claude-Opus-5-5[1m]", "claude-opus-5-5", true),
            ("gpt-5.4-mini-2026-03-17", "gpt-5.4-mini", true),
            ("azure/gpt-6.2-sol-high", "gpt-6.2-sol", true),
            ("models/gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview", true),
            ("o3-2025-04-16", "o3", true),
            ("claude-haiku-4-9", "claude-haiku-4-5", false),
            ("gpt-5.7-terra", "gpt-5.6-terra", false),
        ] {
            let found = lookup(id).unwrap_or_else(|| panic!("{id}"));
            assert!(std::ptr::eq(found.facts, &raw const TABLE.models[listed]), "{id}");
            assert_eq!(found.is_same_version, is_same_version, "{id}");
        }
    }

    #[test]
    fn a_price_is_not_guessed_from_another_family_or_a_later_version() {
        for id in ["gpt-oss-120b", "gpt-6.3-astra-pro", "claude-3-opus", "claude", "qwen3", ""] {
            assert!(lookup(id).is_none(), "{id}");
        }
    }

    #[test]
    fn a_price_depends_on_the_day_and_on_the_length_of_the_prompt() {
        let facts: ModelFacts = toml::from_str(
            r#"
            context = 1000
            output = 10
            prices = [
                { input = 1, output = 1 },
                { above = 100, input = 2, output = 2 },
                { from = "2027-01-01", input = 3, output = 3 },
            ]"#,
        )
        .unwrap();
        let before = date(2026, 12, 31);
        let after = date(2027, 1, 1);
        let cases = [(before, 0), (before, 100), (before, 101), (after, 100)];
        let inputs = cases.map(|(day, prompt)| facts.price(day, prompt).unwrap().input);
        assert_eq!((inputs, facts.cheapest_context()), ([1.0, 1.0, 2.0, 3.0], 100));
    }
}
