//! The kinds of value that settings take, and the checks for them.

use std::time::Duration;

use crate::permissions::{Effect, HostPattern, Rule};
use crate::schema::Schema::{self, OneOrMore, Text};
use crate::schema::{exact, require};

pub const TIME: Schema =
    Text(|text| require(duration(text).is_some(), "a time above zero, such as \"90s\" or \"5m\""));

pub const PATHS: Schema = OneOrMore(&Text(|path| {
    exact(path)?;
    let is_plain = (path.starts_with('/') || path.starts_with("~/")) && !path.contains(['*', '$']);
    require(is_plain, "a path that starts with / or ~/, with no wildcard or variable")
}));

pub const GLOBS: Schema = OneOrMore(&Text(|glob| {
    require(globset::Glob::new(glob).is_ok(), "a glob, such as \"**/.env\"")
}));

/// Parses a time such as `90s` or `5m`. Returns `None` unless it is above zero.
pub fn duration(text: &str) -> Option<Duration> {
    let signed: jiff::SignedDuration = text.trim().parse().ok()?;
    Duration::try_from(signed).ok().filter(|duration| !duration.is_zero())
}

pub fn rule(text: &str, effect: Effect) -> Result<(), String> {
    Rule::parse(text, effect).map(drop).map_err(|bad| bad.to_string())
}

pub fn address(text: &str) -> Result<(), &'static str> {
    let is_web =
        reqwest::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require(is_web && text.trim() == text, "an address that starts with http:// or https://")
}

pub fn host(text: &str) -> Result<(), &'static str> {
    require(!text.contains('/'), "a host without a scheme or a path, such as \"api.example.com\"")?;
    require(
        HostPattern::parse(text).is_some(),
        "a host such as \"api.example.com\", \"*.example.com\" or \"example.com:8443\", or \"*\" for all",
    )
}

pub fn passed_variable(text: &str) -> Result<(), &'static str> {
    variable(text).map_err(
        |_| "the name of one variable, such as \"DATABASE_PASSWORD\", with no value or wildcard",
    )
}

pub fn redis_address(text: &str) -> Result<(), &'static str> {
    require(
        redis::Client::open(text).is_ok(),
        "an address such as redis://127.0.0.1:6379, or rediss:// for TLS",
    )
}

/// Checks the name of a variable. Some API keys are valid names too, so a name that looks random is
/// refused.
pub fn variable(text: &str) -> Result<(), &'static str> {
    let has = |class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && !has(|&c| !c.is_ascii_alphanumeric() && c != b'_');
    let mixed =
        has(u8::is_ascii_lowercase) && (has(u8::is_ascii_uppercase) || has(u8::is_ascii_digit));
    // Names of variables are made of short words in one case. A very long word, or a long text that
    // mixes lower case with capitals or digits, is more likely a key that was pasted by mistake.
    let is_random = text.split('_').any(|word| word.len() >= 24) || (mixed && text.len() >= 30);
    require(
        is_name && !is_random,
        "the name of the variable that holds the key, such as \"MY_KEY\", not the key itself",
    )
}
