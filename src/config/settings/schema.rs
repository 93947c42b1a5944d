//! Every key that a config file may hold, and what its value must be.

use std::time::Duration;

use crate::models::Effort;
use crate::permissions::{Effect, HostPattern, Rule};
use crate::schema::Schema::{
    self, Count, Dollars, Flag, List, Named, OneOrMore, Parsed, Port, Share, Table, Text, Word,
};
use crate::schema::{ANY_TEXT, TEXT, exact, require};

pub const CONFIG: Schema = Table(&[
    ("backend", TEXT),
    ("backends", Named(&BACKEND)),
    ("prices", Named(&PRICE)),
    ("mcp", Named(&MCP_SERVER)),
    ("limits", LIMITS),
    ("breaker", Table(&[("failures", Count(1)), ("window", TIME), ("cooldown", TIME)])),
    ("permissions", PERMISSIONS),
    ("workspace", WORKSPACE),
    ("sandbox", SANDBOX),
    ("consensus", Table(&[("mode", TEXT), ("rater", TEXT), ("weigher", TEXT)])),
    ("modes", Named(&MODE)),
    ("hooks", HOOKS),
    ("redis", Table(&[("url", Text(redis_address))])),
    ("ui", UI),
    (
        "projects",
        Named(&Table(&[
            ("permissions", PERMISSIONS),
            ("workspace", WORKSPACE),
            ("sandbox", SANDBOX),
        ])),
    ),
]);

const BACKEND: Schema = Table(&[
    (
        "kind",
        Word(&[
            "anthropic",
            "openai",
            "gemini",
            "ollama",
            "claude",
            "codex",
            "acp",
            "command",
            "script",
        ]),
    ),
    ("base_url", Text(address)),
    ("api_key_env", Text(variable)),
    ("headers", Named(&ANY_TEXT)),
    ("effort", Text(|text| text.parse::<Effort>().map(drop))),
    ("fallback", OneOrMore(&TEXT)),
    ("model", TEXT),
    (
        "models",
        Table(&[
            ("opus", TEXT),
            ("sonnet", TEXT),
            ("haiku", TEXT),
            ("fable", TEXT),
            ("inherit", TEXT),
        ]),
    ),
    ("context", Count(1)),
    ("parallel", Count(1)),
    ("stall_timeout", TIME),
    ("command", List(&ANY_TEXT)),
    ("env", Named(&ANY_TEXT)),
    ("script", TEXT),
]);

const MCP_SERVER: Schema = Table(&[
    ("command", List(&ANY_TEXT)),
    ("env", Named(&ANY_TEXT)),
    ("url", Text(|url| if url.contains("${") { Ok(()) } else { address(url) })),
    ("headers", Named(&ANY_TEXT)),
    ("client_id", TEXT),
    ("callback_port", Port),
]);

const TIME: Schema =
    Text(|text| require(duration(text).is_some(), "a time above zero, such as \"90s\" or \"5m\""));

const PRICE: Schema = Table(&[
    ("input", Dollars),
    ("output", Dollars),
    ("cache_read", Dollars),
    ("cache_write", Dollars),
]);

const LIMITS: Schema = Table(&[
    ("depth", Count(0)),
    ("steps", Count(1)),
    ("parallel", Count(1)),
    ("turns", Count(1)),
    ("budget_usd", Dollars),
    ("permission_wait", TIME),
    ("tokens", Count(1)),
    ("time", TIME),
    (
        "job",
        Table(&[
            ("budget_usd", Dollars),
            ("tokens", Count(1)),
            ("steps", Count(1)),
            ("time", TIME),
        ]),
    ),
    ("step", Table(&[("budget_usd", Dollars), ("tokens", Count(1)), ("time", TIME)])),
]);

const HOOKS: Schema =
    Table(&[("on_ask", TEXT), ("on_escalation", TEXT), ("on_end", TEXT), ("timeout", TIME)]);

const PERMISSIONS: Schema = Table(&[
    ("allow", OneOrMore(&Parsed(|text| rule(text, Effect::Allow)))),
    ("ask", OneOrMore(&Parsed(|text| rule(text, Effect::Ask)))),
    ("deny", OneOrMore(&Parsed(|text| rule(text, Effect::Deny)))),
]);

const WORKSPACE: Schema = Table(&[
    ("check", TEXT),
    ("check_retries", Count(0)),
    ("setup", TEXT),
    ("teardown", TEXT),
    ("timeout", TIME),
    ("copy", GLOBS),
    ("cache", GLOBS),
    ("ignore", GLOBS),
]);

const SANDBOX: Schema = Table(&[
    ("enabled", Flag),
    ("auto_allow", Flag),
    ("write", PATHS),
    ("read", PATHS),
    ("hide", PATHS),
    ("hosts", OneOrMore(&Text(host))),
    ("ports", OneOrMore(&Port)),
    ("env", OneOrMore(&Text(passed_variable))),
]);

const PATHS: Schema = OneOrMore(&Text(|path| {
    exact(path)?;
    let is_plain = (path.starts_with('/') || path.starts_with("~/")) && !path.contains(['*', '$']);
    require(is_plain, "a path that starts with / or ~/, with no wildcard or variable")
}));

const GLOBS: Schema = OneOrMore(&Text(|glob| {
    require(globset::Glob::new(glob).is_ok(), "a glob, such as \"**/.env\"")
}));

const MODE: Schema = Table(&[
    ("iterations", Count(1)),
    ("threshold", Share),
    ("validators", Count(1)),
    ("budget_usd", Dollars),
    ("sign_off", Flag),
    ("needs_check", Flag),
    ("sensitive", GLOBS),
]);

const UI: Schema = Table(&[
    ("theme", TEXT),
    ("mouse", Flag),
    ("ascii", Flag),
    ("color", Flag),
    ("bell", Flag),
    ("notify", Flag),
    ("keys", Named(&OneOrMore(&ANY_TEXT))),
]);

pub fn duration(text: &str) -> Option<Duration> {
    let signed: jiff::SignedDuration = text.trim().parse().ok()?;
    Duration::try_from(signed).ok().filter(|duration| !duration.is_zero())
}

fn rule(text: &str, effect: Effect) -> Result<(), String> {
    Rule::parse(text, effect).map(drop).map_err(|bad| bad.to_string())
}

fn address(text: &str) -> Result<(), &'static str> {
    let is_web =
        reqwest::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require(is_web && text.trim() == text, "an address that starts with http:// or https://")
}

fn host(text: &str) -> Result<(), &'static str> {
    require(!text.contains('/'), "a host without a scheme or a path, such as \"api.example.com\"")?;
    require(
        HostPattern::parse(text).is_some(),
        "a host such as \"api.example.com\", \"*.example.com\" or \"example.com:8443\", or \"*\" for all",
    )
}

fn passed_variable(text: &str) -> Result<(), &'static str> {
    variable(text).map_err(
        |_| "the name of one variable, such as \"DATABASE_PASSWORD\", with no value or wildcard",
    )
}

fn redis_address(text: &str) -> Result<(), &'static str> {
    require(
        redis::Client::open(text).is_ok(),
        "an address such as redis://127.0.0.1:6379, or rediss:// for TLS",
    )
}

/// Some keys are valid variable names too, but no one names a variable like that.
fn variable(text: &str) -> Result<(), &'static str> {
    let has = |class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && !has(|&c| !c.is_ascii_alphanumeric() && c != b'_');
    let mixed =
        has(u8::is_ascii_lowercase) && (has(u8::is_ascii_uppercase) || has(u8::is_ascii_digit));
    let is_random = text.split('_').any(|word| word.len() >= 24) || (mixed && text.len() >= 30);
    require(
        is_name && !is_random,
        "the name of the variable that holds the key, such as \"MY_KEY\", not the key itself",
    )
}
