//! Reads the values inside structured output.

use crate::protocol::json::{Json, Object};
use crate::protocol::{OutputSchema, RatingLevel};
use crate::text::cut_middle;

/// The length at which a text field is cut, to keep events small. The whole reply is stored too.
const FIELD_BYTES: usize = 2_000;

/// The value of `key`. Fails if the key is given twice with different values.
pub(in crate::protocol) fn single_value<'a>(
    object: &'a Object,
    key: &str,
) -> Result<Option<&'a Json>, String> {
    let mut values = object.all(key);
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        Err(format!("`{key}` is given twice"))
    } else {
        Ok(first)
    }
}

/// The value of `key`, which must be an object.
pub(in crate::protocol) fn inner<'a>(object: &'a Object, key: &str) -> Result<&'a Object, String> {
    match single_value(object, key)? {
        Some(Json::Object(inner)) => Ok(inner),
        _ => Err(format!("`{key}` must be an object")),
    }
}

pub(in crate::protocol) fn level(value: &Json) -> Option<RatingLevel> {
    match value.text()?.to_lowercase().as_str() {
        "critical" | "high" => Some(RatingLevel::High),
        "medium" => Some(RatingLevel::Medium),
        "low" => Some(RatingLevel::Low),
        _ => None,
    }
}

/// The text of a number or a string.
pub(in crate::protocol) fn scalar(value: &Json) -> Option<&str> {
    if let Json::Number(number) = value { Some(number) } else { value.text() }
}

pub(in crate::protocol) fn text_field(object: &Object, key: &str) -> Option<String> {
    object.get(key).and_then(clean_text)
}

/// The text of a string, cut to [`FIELD_BYTES`]. A `<placeholder>` that was copied from the
/// instructions counts as no text.
pub(in crate::protocol) fn clean_text(value: &Json) -> Option<String> {
    let is_placeholder = |text: &str| {
        text.starts_with('<')
            && [
                OutputSchema::Review,
                OutputSchema::Ballot,
                OutputSchema::Score,
                OutputSchema::Proposal,
            ]
            .iter()
            .any(|schema| schema.instructions().contains(text))
    };
    Some(cut_middle(value.text().filter(|text| !is_placeholder(text))?, FIELD_BYTES).into_owned())
}
