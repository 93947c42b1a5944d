//! Why a model call failed, and what to tell the operator about it.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Response;
use serde_json::Value;

use super::endpoint::{ApiFamily, Endpoint};
use crate::backend::error_class::ErrorClass;

use crate::text::{decode, headline};
use crate::tools::http::{self, root_cause};
use crate::turn::{Failure, Outage, OutageKind};

/// How much of an error's body is read, and for how long.
const BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// Why one model call failed.
#[derive(Debug, PartialEq)]
pub struct CallError {
    pub cause: Cause,
    /// The server's words or the system's, which may quote the key.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

/// The kind of a [`CallError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The server has said what is wrong.
    Reported(ErrorClass),
    Unreachable,
    /// The reply broke off, or can't be read.
    Broken,
    /// The server sent nothing, or nothing but keep-alives, for too long.
    Stalled,
    /// The reply, or one event of it, is over its size limit.
    ResponseTooLarge,
    /// The model wrote something that the server couldn't turn into a reply.
    Malformed,
}

impl CallError {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into(), retry_after: None }
    }

    pub fn reported(class: ErrorClass, detail: impl Into<String>) -> Self {
        Self::new(Cause::Reported(class), detail)
    }

    /// The error for a stream that ended before the reply was complete.
    pub fn truncated() -> Self {
        Self::new(Cause::Broken, "the reply broke off before its end")
    }

    /// The error for a response whose status isn't a success.
    pub async fn from_response(mut response: Response) -> Self {
        let body = tokio::time::timeout(BODY_TIMEOUT, http::read_start(&mut response, BODY_BYTES));
        let body = body.await.ok().and_then(Result::ok).unwrap_or_default();
        let status = response.status().as_u16();
        let body = decode(&body);
        let class = ErrorClass::of_status(status, &body);
        let json = serde_json::from_str(&body).unwrap_or_default();
        let header = |name| response.headers().get(name)?.to_str().ok();
        let words = match class {
            ErrorClass::Redirected => header("location"),
            _ => message(&json),
        };
        let detail = format!("HTTP {status} {}", words.unwrap_or(&body).trim());
        let retry_after =
            header("retry-after").and_then(|value| parse_retry_after(value, Timestamp::now()));
        let retry_after = retry_after.or_else(|| wait_in_body(&json));
        Self { retry_after, ..Self::reported(class, detail) }
    }

    /// The error that a stream carries after HTTP 200. Gemini and gateways give a status in it.
    pub fn from_event(event: &Value) -> Self {
        let text = event.to_string();
        let codes = ["/error/code", "/error/status", "/code"].into_iter();
        let mut codes =
            codes.filter_map(|pointer| event.pointer(pointer)?.as_u64()?.try_into().ok());
        let class = match codes.find(|code| (400..600).contains(code)) {
            Some(status) => ErrorClass::of_status(status, &text),
            None => ErrorClass::of_message(&text, 500),
        };
        let error = Self::reported(class, message(event).unwrap_or(&text));
        Self { retry_after: wait_in_body(event), ..error }
    }

    /// The kind of outage that this is, unless the request or the model is to blame.
    pub fn outage(&self, endpoint: &Endpoint) -> Option<OutageKind> {
        match self.cause {
            Cause::Reported(ErrorClass::Outage(kind)) => Some(kind),
            Cause::Unreachable if !endpoint.has_answered() => Some(OutageKind::Unreachable),
            Cause::Unreachable | Cause::Broken | Cause::Stalled => Some(OutageKind::ServerError),
            Cause::Reported(_) | Cause::ResponseTooLarge | Cause::Malformed => None,
        }
    }

    /// Converts this into the step's failure, once no retry is left.
    pub fn into_failure(self, endpoint: &Endpoint, model: &str) -> Failure {
        use ErrorClass::{Key, NotFound, Redirected};
        let message = self.describe(endpoint, model);
        match (self.outage(endpoint), self.cause) {
            (Some(kind), _) => {
                Failure::Outage(Outage { kind, message, retry_after: self.retry_after })
            }
            (None, Cause::Reported(Key | NotFound | Redirected)) => Failure::Setup(message),
            (None, _) => Failure::Fault(message),
        }
    }

    /// A message for the operator, with the cause, the server's address and what to try.
    pub fn describe(&self, endpoint: &Endpoint, model: &str) -> String {
        let detail = headline(&endpoint.redact(&self.detail), 400);
        let table = format!("[backends.{}]", endpoint.name);
        let address = &endpoint.address_setting;
        let is_ollama = endpoint.family == ApiFamily::Ollama;
        let class = match self.cause {
            Cause::Reported(class) => class,
            Cause::Unreachable if is_ollama => {
                return format!(
                    "can't reach Ollama at {endpoint} ({detail}); start it with `ollama serve`"
                );
            }
            Cause::Unreachable => {
                return format!(
                    "can't reach {endpoint} ({detail}); check the network, the server and {address}"
                );
            }
            Cause::Broken => ErrorClass::Outage(OutageKind::ServerError),
            Cause::Stalled => {
                return format!(
                    "{endpoint} sent {detail}; if it is only slow, raise `stall_timeout` under {table}"
                );
            }
            Cause::ResponseTooLarge => {
                return format!(
                    "`{model}` at {endpoint} didn't stop ({detail}); set an output limit on the \
                     server, or use another model"
                );
            }
            Cause::Malformed => {
                return format!("`{model}` at {endpoint} gave no usable reply ({detail})");
            }
        };
        match class {
            ErrorClass::Key => match &endpoint.key_variable {
                Some(key) => format!("{endpoint} refused the key in {key} ({detail}); check it"),
                None => format!(
                    "{endpoint} wants a key ({detail}); name its variable in `api_key_env` under \
                     {table}, and set that variable"
                ),
            },
            ErrorClass::NotFound if is_ollama => format!(
                "{endpoint} has no model `{model}` ({detail}); fetch it with `ollama pull {model}`"
            ),
            ErrorClass::NotFound => format!(
                "{endpoint} has no model `{model}` for this account, or is the wrong address \
                 ({detail}); check `model` and {address}"
            ),
            ErrorClass::Redirected => format!(
                "{endpoint} redirects elsewhere ({detail}); if you trust that address, put it in \
                 {address}"
            ),
            ErrorClass::Outage(OutageKind::NoCredit) => {
                format!(
                    "the account at {endpoint} is out of credit ({detail}); add some and resume"
                )
            }
            ErrorClass::Outage(OutageKind::RateLimit) => {
                format!("{endpoint} is limiting requests ({detail})")
            }
            ErrorClass::Outage(OutageKind::Overload) => {
                format!("{endpoint} is overloaded ({detail})")
            }
            ErrorClass::Outage(OutageKind::ServerError | OutageKind::Unreachable) => {
                format!("the call to {endpoint} failed ({detail})")
            }
            ErrorClass::Overflow => format!(
                "the conversation is too long for `{model}` ({detail}); give it a smaller task, or a \
                 larger context on the server and in `context` under {table}"
            ),
            ErrorClass::Refusal => format!(
                "`{model}` declined to answer ({detail}); reword the task, or use another model"
            ),
            ErrorClass::Rejected => {
                format!("{endpoint} refused the request to `{model}` ({detail})")
            }
        }
    }

    /// The error for a request or a response that failed on the way.
    pub fn from_transport(error: &reqwest::Error, endpoint: &Endpoint) -> Self {
        if error.is_connect() {
            Self::new(Cause::Unreachable, root_cause(error))
        } else if error.is_timeout() {
            Self::new(Cause::Stalled, format!("nothing for {:?}", endpoint.stall_timeout))
        } else {
            Self::new(Cause::Broken, format!("the reply broke off: {}", root_cause(error)))
        }
    }
}

fn message(body: &Value) -> Option<&str> {
    let pointers = ["/error/message", "/0/error/message", "/error", "/message", "/detail", ""];
    pointers.into_iter().find_map(|pointer| body.pointer(pointer)?.as_str())
}

/// Reads `Retry-After`: seconds, or a date.
fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    seconds(value).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(now.duration_until(date).try_into().unwrap_or_default())
    })
}

/// The time to wait, from an error's body. Gemini gives it in a field, and OpenAI in its message,
/// as in "Please try again in 1m2.5s."
fn wait_in_body(body: &Value) -> Option<Duration> {
    let details = body.pointer("/error/details").and_then(Value::as_array).into_iter().flatten();
    let in_field = details.filter_map(|detail| detail["retryDelay"].as_str()).next();
    let in_words = || message(body)?.split_once("try again in ")?.1.split(' ').next();
    let wait: jiff::SignedDuration =
        in_field.or_else(in_words)?.trim_end_matches('.').parse().ok()?;
    seconds(&wait.as_secs_f64().to_string())
}

fn seconds(text: &str) -> Option<Duration> {
    // Keeps sums of times far from overflow.
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    Some(Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()?.min(YEAR))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-12-31T05:00:00Z".parse().unwrap();
        let wait = |value| parse_retry_after(value, now).map(|wait| wait.as_secs_f64());
        assert_eq!(wait("1.5"), Some(1.5));
        assert_eq!(wait("Thu, 31 Dec 2026 05:02:00 GMT"), Some(120.0));
        assert_eq!(wait("Wed, 30 Dec 2026 05:02:00 GMT"), Some(0.0));
        assert_eq!([wait("-1"), wait("NaN"), wait("soon")], [None; 3]);
    }

    #[test]
    fn a_wait_is_read_from_the_words_of_a_message() {
        let wait = |words| wait_in_body(&json!({"message": words})).map(|wait| wait.as_secs_f64());
        assert_eq!(wait("Please try again in 1m2.5s. Visit our site."), Some(62.5));
        assert_eq!(wait("Please try again in 250ms."), Some(0.25));
        assert_eq!(wait("Please try again in a while."), None);
    }
}
