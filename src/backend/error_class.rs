//! Classifies a provider's error for a failed call, in the same way for every protocol and program.

use crate::turn::OutageKind;

const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "credit_balance",
    "credits are depleted",
    "insufficient credits",
    "api usage limits",
    "spend_limit",
    "budget_exceeded",
];
const BAD_KEY: &[&str] = &["api_key_invalid", "api key not valid", "incorrect api key"];
const BAD_MODEL: &[&str] =
    &["model_not_found", "invalid model", "not a valid model", "unknown model", "model not exist"];
/// Gemini answers with a rate limit of zero for a model that the account's plan doesn't include.
const NOT_IN_PLAN: &[&str] = &["limit: 0,", "limit: 0\\n", "limit: 0\"", "usage_not_included"];
const REFUSAL: &[&str] = &[
    "content_filter",
    "content_policy",
    "cyber_policy",
    "bio_policy",
    "policy_violation",
    "invalid_prompt",
    "was flagged",
];
const OVERLOAD: &[&str] = &["overloaded", "high demand", "at capacity"];
const OVERFLOW: &[&str] = &[
    "context size",
    "context length",
    "context_length",
    "context window",
    "context limit",
    "contextoverflow",
    "prompt is too long",
    "maximum prompt length",
    "maximum number of tokens",
    // OpenAI sends this as a rate limit, which no wait can cure.
    "request too large",
    "request_too_large",
];

/// The HTTP status that goes with each code that providers use where there is no status: inside a
/// stream, or in a program's message. The first entry that matches counts.
const STATUS_BY_WORDS: &[(u16, &[&str])] = &[
    (
        429,
        &[
            "rate limit",
            "rate_limit",
            "ratelimit",
            "usage limit",
            "usage_limit",
            "usagelimit",
            "hit your limit",
            "too many requests",
            "slow_down",
            "quota",
            "resource_exhausted",
        ],
    ),
    (
        401,
        &[
            "not logged in",
            "/login",
            "unauthorized",
            "authenticat",
            "permission_error",
            "autherror",
            "api key",
            "api-key",
            "api_key",
            "missing environment variable",
        ],
    ),
    (529, OVERLOAD),
    (404, &["not_found_error"]),
    (400, &["invalid_request", "invalid_argument", "invalid_image"]),
    (
        500,
        &[
            "server_error",
            "internal server error",
            "service unavailable",
            "bad gateway",
            "apierror",
            "connection error",
            "econnre",
            "fetch failed",
            "stream disconnected",
        ],
    ),
];

/// Whose problem a failed call is, which decides what is done about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The key or the login is missing, or was refused.
    Key,
    /// There is no such model or path, or the account's plan doesn't include the model.
    NotFound,
    Redirected,
    /// The provider serves no calls just now.
    Outage(OutageKind),
    /// The conversation is too long for the model.
    Overflow,
    /// The model or a content filter declined to answer.
    Refusal,
    /// The request is wrong in some other way, and would be rejected again.
    Rejected,
}

impl ErrorClass {
    /// Classifies an error by its HTTP status and its body.
    pub fn of_status(status: u16, body: &str) -> Self {
        let says = mentions(body);
        // The first arm that matches wins. Providers use the same status for different errors, so a
        // phrase in the body takes precedence over the statuses that are listed below it.
        match status {
            300..=399 => Self::Redirected,
            _ if status == 402 || says(NO_CREDIT) => Self::Outage(OutageKind::NoCredit),
            _ if says(NOT_IN_PLAN) => Self::NotFound,
            _ if says(REFUSAL) => Self::Refusal,
            401 | 403 => Self::Key,
            404 | 405 => Self::NotFound,
            _ if status == 413 || says(OVERFLOW) => Self::Overflow,
            429 => Self::Outage(OutageKind::RateLimit),
            _ if status == 529 || says(OVERLOAD) => Self::Outage(OutageKind::Overload),
            408 | 409 | 500.. => Self::Outage(OutageKind::ServerError),
            _ if says(BAD_KEY) => Self::Key,
            _ if says(BAD_MODEL) => Self::NotFound,
            _ => Self::Rejected,
        }
    }

    /// Classifies an error that came without a status. `otherwise` is the status to assume if its
    /// text matches no known phrase.
    pub fn of_message(message: &str, otherwise: u16) -> Self {
        let says = mentions(message);
        let matching_entry = STATUS_BY_WORDS.iter().find(|(_, phrases)| says(phrases));
        Self::of_status(matching_entry.map_or(otherwise, |(status, _)| *status), message)
    }
}

/// Returns a function that tests whether `text` contains any of some lower-case phrases, ignoring
/// case.
pub fn mentions(text: &str) -> impl Fn(&[&str]) -> bool + use<> {
    let text = text.to_lowercase();
    move |phrases| phrases.iter().any(|phrase| text.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_tell_where_a_status_is_missing() {
        for (message, class) in [
            ("Not logged in · Please run /login", ErrorClass::Key),
            ("Internal error: invalid x-api-key", ErrorClass::Key),
            ("Rate limit reached for this API key", ErrorClass::Outage(OutageKind::RateLimit)),
            ("You've hit your limit · resets 3pm", ErrorClass::Outage(OutageKind::RateLimit)),
            ("insufficient_quota", ErrorClass::Outage(OutageKind::NoCredit)),
            ("API Error: Connection error.", ErrorClass::Outage(OutageKind::ServerError)),
            ("Prompt is too long", ErrorClass::Overflow),
            ("line 401 is wrong", ErrorClass::Rejected),
        ] {
            assert_eq!(ErrorClass::of_message(message, 400), class, "{message}");
        }
    }
}
