//! Reads the values inside an owed answer.

use super::json::{Json, Object};
use super::{Level, OutputSchema};
use crate::text::cut_middle;

/// Keeps the events that carry an answer small. The whole reply is kept too.
const FIELD_BYTES: usize = 2_000;

pub(super) fn only<'a>(object: &'a Object, key: &str) -> Result<Option<&'a Json>, String> {
    let mut values = object.all(key);
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        Err(format!("`{key}` is given twice"))
    } else {
        Ok(first)
    }
}

pub(super) fn inner<'a>(object: &'a Object, key: &str) -> Result<&'a Object, String> {
    match only(object, key)? {
        Some(Json::Object(inner)) => Ok(inner),
        _ => Err(format!("`{key}` must be an object")),
    }
}

pub(super) fn level(value: &Json) -> Option<Level> {
    match value.text()?.to_lowercase().as_str() {
        "critical" | "high" => Some(Level::High),
        "medium" => Some(Level::Medium),
        "low" => Some(Level::Low),
        _ => None,
    }
}

pub(super) fn scalar(value: &Json) -> Option<&str> {
    if let Json::Number(number) = value { Some(number) } else { value.text() }
}

pub(super) fn field(object: &Object, key: &str) -> Option<String> {
    object.get(key).and_then(words)
}

/// Text, unless it is a `<placeholder>` of the instructions.
pub(super) fn words(value: &Json) -> Option<String> {
    let is_placeholder = |text: &str| {
        text.starts_with('<')
            && [
                OutputSchema::Review,
                OutputSchema::Ballot,
                OutputSchema::Score,
                OutputSchema::Proposal,
            ]
            .iter()
            .any(|form| form.instructions().contains(text))
    };
    Some(cut_middle(value.text().filter(|text| !is_placeholder(text))?, FIELD_BYTES).into_owned())
}
