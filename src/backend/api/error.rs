//! Why a model call failed, read from what servers really send.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::endpoint::{Endpoint, Protocol};
use crate::text::headline;
use crate::tools::http::root_cause;
use crate::turn::Failure;

const NO_CREDIT: &[&str] =
    &["insufficient_quota", "credit balance", "credits are depleted", "api usage limits"];
const BAD_KEY: &[&str] = &["api_key_invalid", "api key not valid", "incorrect api key"];
const BAD_MODEL: &[&str] =
    &["model_not_found", "invalid model", "not a valid model", "unknown model", "model not exist"];
const STALE_THOUGHTS: &[&str] = &["signature", "`thinking`", "encrypted", "reasoning_content"];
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
];

#[derive(Debug, PartialEq)]
pub struct CallError {
    pub kind: Kind,
    /// The server's words or the system's; may quote the key.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Key,
    Credit,
    /// No such model, or no such path.
    NotFound,
    Unreachable,
    Redirected,
    RateLimit,
    Overflow,
    /// The reasoning that we sent back no longer fits the model or the conversation.
    StaleThoughts,
    /// The same request would be refused again.
    Refused,
    Stalled,
    /// The reply passed every sensible size.
    Endless,
    /// The same request may well succeed.
    Transient,
}

impl Kind {
    pub fn of(status: u16, body: &str) -> Self {
        let says = mentions(body);
        match status {
            300..=399 => Self::Redirected,
            402 => Self::Credit,
            _ if says(NO_CREDIT) => Self::Credit,
            401 | 403 => Self::Key,
            404 | 405 => Self::NotFound,
            429 => Self::RateLimit,
            413 => Self::Overflow,
            _ if says(OVERFLOW) => Self::Overflow,
            408 | 409 | 500.. => Self::Transient,
            _ if says(BAD_KEY) => Self::Key,
            _ if says(BAD_MODEL) => Self::NotFound,
            _ if says(STALE_THOUGHTS) => Self::StaleThoughts,
            _ => Self::Refused,
        }
    }
}

impl CallError {
    pub fn new(kind: Kind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None }
    }

    pub fn cut() -> Self {
        Self::new(Kind::Transient, "the reply broke off before its end")
    }

    pub async fn refusal(response: Response) -> Self {
        let (status, headers) = (response.status(), response.headers().clone());
        Self::http(status, &headers, &response.text().await.unwrap_or_default())
    }

    pub fn http(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let kind = Kind::of(status.as_u16(), body);
        let json = serde_json::from_str(body).unwrap_or_default();
        let header = |name| headers.get(name)?.to_str().ok();
        let words = match kind {
            Kind::Redirected => header("location"),
            _ => message(&json),
        };
        let detail = format!("HTTP {} {}", status.as_u16(), words.unwrap_or(body).trim());
        let retry_after = header("retry-after").and_then(|value| wait(value, Timestamp::now()));
        Self { kind, detail, retry_after: retry_after.or_else(|| retry_delay(&json)) }
    }

    /// An error that came after HTTP 200.
    pub fn in_stream(body: &Value) -> Self {
        let text = body.to_string();
        let says = mentions(&text);
        let kinds = [(NO_CREDIT, Kind::Credit), (OVERFLOW, Kind::Overflow)];
        let kind = kinds.into_iter().find_map(|(phrases, kind)| says(phrases).then_some(kind));
        let error = Self::new(kind.unwrap_or(Kind::Transient), message(body).unwrap_or(&text));
        Self { retry_after: retry_delay(body), ..error }
    }

    /// The cause, the place and what to try.
    pub fn describe(&self, endpoint: &Endpoint, model: &str) -> String {
        let detail = headline(&endpoint.redact(&self.detail), 400);
        let table = format!("[backends.{}]", endpoint.name);
        let ollama = endpoint.protocol == Protocol::Ollama;
        match (self.kind, &endpoint.key) {
            (Kind::Key, Some(key)) => {
                format!("{endpoint} refused the key in {} ({detail}); check it", key.variable)
            }
            (Kind::Key, None) => format!(
                "{endpoint} wants a key ({detail}); name its variable in `api_key_env` under \
                 {table}, and set that variable"
            ),
            (Kind::Credit, _) => {
                format!(
                    "the account at {endpoint} is out of credit ({detail}); add some and resume"
                )
            }
            (Kind::NotFound, _) if ollama => format!(
                "{endpoint} has no model `{model}` ({detail}); fetch it with `ollama pull {model}`"
            ),
            (Kind::NotFound, _) => format!(
                "{endpoint} has no model `{model}`, or is the wrong address ({detail}); \
                 check `model` and `base_url` under {table}"
            ),
            (Kind::Unreachable, _) if ollama => {
                format!("can't reach Ollama at {endpoint} ({detail}); start it with `ollama serve`")
            }
            (Kind::Unreachable, _) => format!(
                "can't reach {endpoint} ({detail}); check the network, the server and `base_url` \
                 under {table}"
            ),
            (Kind::Redirected, _) => format!(
                "{endpoint} redirects elsewhere ({detail}); if you trust that address, make it \
                 `base_url` under {table}"
            ),
            (Kind::RateLimit, _) => format!("{endpoint} is limiting requests ({detail})"),
            (Kind::Overflow, _) => format!(
                "the conversation is too long for `{model}` ({detail}); give it a smaller task, or a \
                 larger context on the server and in `context` under {table}"
            ),
            (Kind::Refused | Kind::StaleThoughts, _) => {
                format!("{endpoint} refused the request to `{model}` ({detail})")
            }
            (Kind::Stalled, _) => format!(
                "{endpoint} sent nothing for {:?}; if it is only slow, raise `stall_timeout` under \
                 {table}",
                endpoint.stall_timeout
            ),
            (Kind::Endless, _) => format!(
                "`{model}` at {endpoint} didn't stop ({detail}); set an output limit on the server, \
                 or use another model"
            ),
            (Kind::Transient, _) => format!("the call to {endpoint} failed ({detail})"),
        }
    }

    /// What this means for the step, once retries are over.
    pub fn failure(&self, message: String) -> Failure {
        match self.kind {
            Kind::Key | Kind::Credit | Kind::NotFound | Kind::Unreachable | Kind::Redirected => {
                Failure::Setup(message)
            }
            Kind::RateLimit => Failure::RateLimited { message, retry_after: self.retry_after },
            Kind::Overflow
            | Kind::StaleThoughts
            | Kind::Refused
            | Kind::Stalled
            | Kind::Endless
            | Kind::Transient => Failure::Fault(message),
        }
    }
}

impl From<&reqwest::Error> for CallError {
    fn from(error: &reqwest::Error) -> Self {
        if error.is_connect() {
            Self::new(Kind::Unreachable, root_cause(error))
        } else if error.is_timeout() {
            Self::new(Kind::Stalled, root_cause(error))
        } else {
            Self::new(Kind::Transient, format!("the reply broke off: {}", root_cause(error)))
        }
    }
}

pub fn mentions(body: &str) -> impl Fn(&[&str]) -> bool + use<> {
    let body = body.to_lowercase();
    move |phrases| phrases.iter().any(|phrase| body.contains(phrase))
}

fn message(body: &Value) -> Option<&str> {
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail", ""];
    places.into_iter().find_map(|place| body.pointer(place)?.as_str())
}

/// Reads `Retry-After`: seconds, or a date.
fn wait(value: &str, now: Timestamp) -> Option<Duration> {
    seconds(value).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(now.duration_until(date).try_into().unwrap_or_default())
    })
}

/// Gemini gives the wait in the body.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body.pointer("/error/details")?.as_array()?;
    details.iter().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(text: &str) -> Option<Duration> {
    // Keeps sums of times far from overflow.
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    Some(Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()?.min(YEAR))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-12-31T05:00:00Z".parse().unwrap();
        let wait = |value| wait(value, now).map(|wait| wait.as_secs_f64());
        assert_eq!(wait("1.5"), Some(1.5));
        assert_eq!(wait("Thu, 31 Dec 2026 05:02:00 GMT"), Some(120.0));
        assert_eq!(wait("Wed, 30 Dec 2026 05:02:00 GMT"), Some(0.0));
        assert_eq!([wait("-1"), wait("NaN"), wait("soon")], [None; 3]);
    }
}
