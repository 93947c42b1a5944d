//! Reads the arguments of a tool call.

use serde_json::{Map, Value};

/// The JSON arguments of a tool call. Small models put numbers in quotes and send `null` for an
/// argument that they leave out, so both are accepted. Errors are worded for the model.
pub(super) struct Args<'a>(&'a Map<String, Value>);

impl<'a> Args<'a> {
    pub fn new(input: &'a Value) -> Result<Self, String> {
        let fields = input.as_object();
        fields.map(Self).ok_or_else(|| "The arguments must be one JSON object. Try again.".into())
    }

    pub fn text(&self, key: &str) -> Result<&'a str, String> {
        match self.0.get(key) {
            Some(Value::String(text)) => Ok(text),
            None | Some(Value::Null) => Err(missing(key)),
            Some(_) => Err(format!("`{key}` must be a string. Call again with one.")),
        }
    }

    /// Returns an optional string argument. An empty string counts as not given.
    pub fn optional_text(&self, key: &str) -> Result<Option<&'a str>, String> {
        self.given(key).map(|_| self.text(key)).transpose()
    }

    pub fn number(&self, key: &str) -> Result<Option<usize>, String> {
        // Some models write a whole number as `2.0`.
        self.scalar(key, "a whole number, zero or more", |text| {
            text.strip_suffix(".0").unwrap_or(text).parse().ok()
        })
    }

    pub fn required_number(&self, key: &str) -> Result<usize, String> {
        self.number(key)?.ok_or_else(|| missing(key))
    }

    pub fn flag(&self, key: &str) -> Result<bool, String> {
        Ok(self.scalar(key, "true or false", |text| text.parse().ok())?.unwrap_or(false))
    }

    fn given(&self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null() && *value != "")
    }

    fn scalar<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(value) = self.given(key) else { return Ok(None) };
        let written = value.as_str().map_or_else(|| value.to_string(), str::to_lowercase);
        parse(&written)
            .map(Some)
            .ok_or_else(|| format!("`{key}` must be {expected}. Call again with that."))
    }
}

fn missing(key: &str) -> String {
    format!("`{key}` is missing. Call again with it.")
}
