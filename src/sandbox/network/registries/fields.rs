//! Reads the addresses of registries out of lockfiles, settings and the output of programs.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use regex::RegexBuilder;
use reqwest::Url;
use serde_json::Value;

use crate::sandbox::network::destination::Destination;

/// Describes where in a text the addresses of registries are.
#[derive(Clone, Copy)]
pub enum Field {
    /// A dotted path to strings. `*` stands for every key, and a list stands for each of its items.
    Json(&'static str),
    /// A dotted path to strings in TOML, with the same syntax as for JSON.
    Toml(&'static str),
    /// The first group of a regular expression, in which `^` matches at the start of each line.
    Lines(&'static str),
    /// Each word. One that has a dot and no scheme is an HTTPS host.
    Words,
}

/// The values of the fields. A text that isn't in the expected format has none.
pub fn values(text: &str, fields: &[Field]) -> Vec<String> {
    let json = LazyCell::new(|| serde_json::from_str::<Value>(text).unwrap_or_default());
    let toml = LazyCell::new(|| toml::from_str::<Value>(text).unwrap_or_default());
    let mut found = Vec::new();
    for field in fields {
        match field {
            Field::Json(path) => collect(&json, &path.split('.').collect::<Vec<_>>(), &mut found),
            Field::Toml(path) => collect(&toml, &path.split('.').collect::<Vec<_>>(), &mut found),
            Field::Lines(pattern) => {
                let Ok(pattern) = RegexBuilder::new(pattern).multi_line(true).build() else {
                    continue;
                };
                let groups = pattern.captures_iter(text).filter_map(|groups| groups.get(1));
                found.extend(groups.map(|group| group.as_str().to_owned()));
            }
            Field::Words => found.extend(words(text).filter_map(|word| {
                // Go writes a checksum database as `host+key`.
                let host = word.split('+').next().filter(|host| host.contains('.'));
                if word.contains("://") {
                    Some(word.into())
                } else {
                    Some(format!("https://{}", host?))
                }
            })),
        }
    }
    found
}

/// The destinations of the HTTP and HTTPS URLs in the values.
///
/// A URL may have a prefix, as in `git+https://…` or `name@https://…`.
pub fn destinations(values: &[impl AsRef<str>]) -> BTreeSet<Destination> {
    let urls = values.iter().flat_map(|value| words(value.as_ref())).filter_map(|word| {
        let (before, _) = word.split_once("://")?;
        Url::parse(word.get(before.rfind("http")?..)?).ok()
    });
    urls.filter_map(|url| Destination::of_url(&url)).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || matches!(c, ',' | '|' | '"' | '\''))
}

fn collect(value: &Value, path: &[&str], found: &mut Vec<String>) {
    match (value, path) {
        (Value::Array(items), _) => {
            for item in items {
                collect(item, path, found);
            }
        }
        (Value::String(text), []) => found.push(text.clone()),
        (Value::Object(object), ["*", rest @ ..]) => {
            for value in object.values() {
                collect(value, rest, found);
            }
        }
        (Value::Object(object), [key, rest @ ..]) => {
            if let Some(value) = object.get(*key) {
                collect(value, rest, found);
            }
        }
        _ => {}
    }
}
