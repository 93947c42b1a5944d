//! The structured output of a consensus loop's members: a score, a proposal, a rating or weights.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::fields::{clean_text, level, scalar, single_value, text_field};
use crate::protocol::RatingLevel;
use crate::protocol::json::{Json, Object};

const MAX_ISSUES: usize = 50;

/// A validator's vote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The score, from 0 to 1.
    pub value: f64,
    /// Whether the verdict is `fail`, or one of the issues is HIGH.
    pub failed: bool,
    pub issues: Vec<String>,
    pub risk: Option<RatingLevel>,
}

/// What a consensus loop's owner proposes that the hub do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub action: ProposedAction,
    pub reason: String,
    pub backlog: Vec<String>,
}

/// The action in a [`Proposal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProposedAction {
    Proceed,
    Iterate,
    Escalate,
    Abort,
}

/// How demanding a task is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    pub complexity: Option<RatingLevel>,
    pub stakes: Option<RatingLevel>,
    pub compliance: Option<RatingLevel>,
    pub reason: Option<String>,
}

/// The weight of each validator's vote, by the validator's name.
pub type Weights = BTreeMap<String, f64>;

impl Rating {
    /// The highest of the three levels, and the name of the aspect that has it. In a tie,
    /// complexity is named before stakes, and stakes before compliance.
    pub fn highest(&self) -> Option<(RatingLevel, &'static str)> {
        let all = [
            (self.compliance, "compliance needs"),
            (self.stakes, "stakes"),
            (self.complexity, "complexity"),
        ];
        let rated = all.into_iter().filter_map(|(level, what)| Some((level?, what)));
        rated.max_by_key(|(level, _)| *level)
    }
}

impl fmt::Display for ProposedAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Reads a validator's vote. A failing verdict, an issue or a risk also counts if it is in
/// `beside`, the object around the vote.
pub(in crate::protocol) fn score(vote: &Object, beside: &Object) -> Result<Score, String> {
    let failed = match word(vote, "verdict")?.as_str() {
        "pass" => word(beside, "verdict")? == "fail",
        "fail" => true,
        _ => return Err("`verdict` must be pass or fail".into()),
    };
    let value =
        single_value(vote, "score")?.and_then(number).filter(|value| (0.0..=1.0).contains(value));
    let all = |key| [vote, beside].into_iter().flat_map(move |object| object.all(key));
    let listed: Vec<_> =
        all("issues").chain(all("findings")).flat_map(Json::items).cloned().collect();
    Ok(Score {
        value: value.ok_or("`score` must be a number from 0 to 1")?,
        failed: failed || listed.iter().any(is_high),
        issues: items(&listed),
        risk: all("risk").filter_map(opening_level).max(),
    })
}

/// Whether an issue is severe. One that is plain text must begin with `HIGH` or `CRITICAL` in
/// capitals, so that "High memory use" doesn't count.
fn is_high(issue: &Json) -> bool {
    match issue {
        Json::Object(issue) => {
            issue.all("severity").any(|severity| opening_level(severity) == Some(RatingLevel::High))
        }
        _ => matches!(first_word(issue), Some("HIGH" | "CRITICAL")),
    }
}

fn opening_level(value: &Json) -> Option<RatingLevel> {
    level(&Json::Text(first_word(value)?.to_owned()))
}

fn first_word(value: &Json) -> Option<&str> {
    value.text()?.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())
}

pub(in crate::protocol) fn proposal(decision: &Object) -> Result<Proposal, String> {
    let action = match word(decision, "action")?.as_str() {
        "proceed" => ProposedAction::Proceed,
        "iterate" => ProposedAction::Iterate,
        "escalate" => ProposedAction::Escalate,
        "abort" => ProposedAction::Abort,
        _ => return Err("`action` must be proceed, iterate, escalate or abort".into()),
    };
    let backlog = items(decision.get("backlog").map_or(&[][..], Json::items));
    Ok(Proposal { action, reason: text_field(decision, "reason").unwrap_or_default(), backlog })
}

/// Reads a rating. All three levels are required, because one that is left out could be the
/// highest.
pub(in crate::protocol) fn rating(rating: &Object) -> Result<Rating, String> {
    let rated = |key| match single_value(rating, key)?.and_then(level) {
        None => Err(format!("`{key}` must be low, medium or high")),
        level => Ok(level),
    };
    Ok(Rating {
        complexity: rated("complexity")?,
        stakes: rated("stakes")?,
        compliance: rated("compliance")?,
        reason: text_field(rating, "reason"),
    })
}

/// Reads the weights. They come as a list, because the parser would turn names that are keys into
/// snake case.
pub(in crate::protocol) fn weights(object: &Object) -> Result<Weights, String> {
    let weight = |entry: &Json| {
        let Json::Object(entry) = entry else { return None };
        let weight = number(entry.get("weight")?).filter(|weight| weight.is_finite())?;
        Some((text_field(entry, "validator")?, weight))
    };
    let listed = single_value(object, "weights")?.map_or(&[][..], Json::items);
    let weights: Option<_> = listed.iter().map(weight).collect();
    weights.ok_or_else(|| "Each weight needs a `validator` and a `weight` that is a number".into())
}

fn word(object: &Object, key: &str) -> Result<String, String> {
    Ok(single_value(object, key)?.and_then(Json::text).unwrap_or_default().to_lowercase())
}

fn number(value: &Json) -> Option<f64> {
    scalar(value)?.parse().ok()
}

/// Turns each item into one line of text. For an object, that is its values in order.
fn items(listed: &[Json]) -> Vec<String> {
    let part = |value: &Json| match value {
        Json::Number(number) => Some(number.clone()),
        _ => clean_text(value),
    };
    let line = |item: &Json| match item {
        Json::Object(Object(members)) => {
            let parts: Vec<_> = members.iter().filter_map(|(_, value)| part(value)).collect();
            clean_text(&Json::Text(parts.join(": ")))
        }
        _ => part(item),
    };
    let mut lines: Vec<_> =
        listed.iter().filter_map(line).map(|line| line.replace('\n', " ")).collect();
    if lines.len() > MAX_ISSUES {
        let more = lines.split_off(MAX_ISSUES).len();
        lines.push(format!("… and {more} more"));
    }
    lines
}
