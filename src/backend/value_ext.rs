//! Reads the JSON of a program or a server, in which any field may be missing or of a newer shape.

use serde_json::Value;

/// Accessors that return an empty value if the JSON is missing or has another type.
pub trait ValueExt {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
}

impl ValueExt for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}
