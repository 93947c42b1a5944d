//! Sends one request with `gh api`, and sorts its failures.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::environment::process_variable;
use crate::forge::process::{self, Output, excerpt};
use crate::forge::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(90);
/// The exit code with which `gh` says that it has no login.
const EXIT_NO_LOGIN: i32 = 4;
/// The option without which newer versions of `gh` refuse to print a log that has colour codes.
/// Older versions don't know it.
const ALLOW_ESCAPES: &str = "--allow-escape-sequences";
/// Variables that would make `gh` add colours or debugging text to its output.
const OUTPUT_VARIABLES: [&str; 4] = ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"];
/// What Go's HTTP client and `gh` print when there is no connection.
const NO_NETWORK: &[&str] =
    &["error connecting to", "dial ", "timeout", "connection reset", "proxyconnect", "EOF"];

/// A request to GitHub's API.
pub(super) struct Request<'a> {
    pub host: &'a str,
    pub method: &'static str,
    /// The path and query, without a leading slash.
    pub path: &'a str,
    pub body: Option<Value>,
    /// What the request is about, as an error message names it.
    pub what: &'a str,
}

/// An HTTP response, as `gh api --include` prints it.
struct Response<'a> {
    status: u16,
    headers: &'a str,
    body: &'a str,
}

/// Whether `host` is GitHub's own, or a server that the user has set `gh` up for.
///
/// Asking `gh` for a token wouldn't tell, because it offers `GH_ENTERPRISE_TOKEN` to any host.
pub(in crate::forge) fn is_github(host: &str) -> bool {
    let has_login = || {
        let user = run_gh(&["config", "get", &format!("--host={host}"), "user"], b"");
        user.is_ok_and(|output| output.status.success() && !output.stdout.trim().is_empty())
    };
    host == "github.com"
        || host.ends_with(".ghe.com")
        || process_variable("GH_HOST").is_some_and(|named| named.eq_ignore_ascii_case(host))
        || has_login()
}

impl Request<'_> {
    /// Sends the request, and reads the JSON that it returns.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.text()?)
            .map_err(|cause| Error::UnreadableAnswer { what: self.what.to_owned(), cause })
    }

    /// Sends the request, and returns the body of the response.
    pub fn text(&self) -> Result<String> {
        let mut output = self.send(None)?;
        if !output.status.success() && output.stderr.contains(ALLOW_ESCAPES) && self.method == "GET"
        {
            output = self.send(Some(ALLOW_ESCAPES))?;
        }
        match Response::parse(&output.stdout) {
            Some(response) if output.status.success() => Ok(response.body.to_owned()),
            Some(response) => {
                Err(self.error_in(&response).unwrap_or_else(|| self.failure(&output)))
            }
            None => Err(self.failure(&output)),
        }
    }

    fn send(&self, option: Option<&str>) -> Result<Output> {
        let host = format!("--hostname={}", self.host);
        let mut args = vec!["api", &host, "--include", "--method", self.method];
        args.extend(option);
        args.extend(self.body.as_ref().map(|_| "--input=-"));
        args.extend(["--", self.path]);
        run_gh(&args, self.body.as_ref().map(Value::to_string).unwrap_or_default().as_bytes())
    }

    /// The cause of a failure for which GitHub gave no reason.
    fn failure(&self, output: &Output) -> Error {
        let host = self.host.to_owned();
        if output.status.code() == Some(EXIT_NO_LOGIN) || output.stderr.contains("gh auth login") {
            Error::NotLoggedIn { host }
        } else if NO_NETWORK.iter().any(|phrase| output.stderr.contains(phrase)) {
            Error::Network {
                host,
                message: excerpt(output.stderr.lines().next().unwrap_or_default()),
            }
        } else {
            output.failure()
        }
    }

    /// The error that a response reports. GraphQL reports its errors with the status 200.
    fn error_in(&self, response: &Response<'_>) -> Option<Error> {
        let (host, what) = (self.host.to_owned(), self.what.to_owned());
        let body: Value = serde_json::from_str(response.body).unwrap_or_default();
        let errors = body["errors"].as_array().map_or(&[][..], Vec::as_slice);
        let has_type = |name: &str| errors.iter().any(|error| error["type"] == name);
        let messages = [&body].into_iter().chain(errors);
        let messages: Vec<_> =
            messages.filter_map(|error| error["message"].as_str().or(error.as_str())).collect();
        let message = excerpt(messages.join(": ").trim_end_matches('.'));
        let is_rate_limited = response.status == 429
            || has_type("RATE_LIMITED")
            || message.to_lowercase().contains("rate limit");
        Some(match response.status {
            // `gh` may send a request without a token, and GitHub then reports a rate limit.
            _ if message.contains("Authenticated requests get") => Error::NotLoggedIn { host },
            _ if is_rate_limited => {
                Error::RateLimited { host, retry_after: response.retry_after() }
            }
            401 => Error::NotLoggedIn { host },
            403 => Error::Forbidden { what, message },
            404 | 410 => Error::NotFound { what },
            status @ 500.. => Error::Unavailable { host, status },
            _ if has_type("NOT_FOUND") => Error::NotFound { what },
            _ if has_type("FORBIDDEN") || has_type("INSUFFICIENT_SCOPES") => {
                Error::Forbidden { what, message }
            }
            _ if message.is_empty() => return None,
            _ => Error::Refused { what, message },
        })
    }
}

impl<'a> Response<'a> {
    fn parse(output: &'a str) -> Option<Self> {
        let (status_line, rest) = output.strip_prefix("HTTP/")?.split_once('\n')?;
        let status = status_line.split_whitespace().nth(1)?.parse().ok()?;
        let (headers, body) = rest.split_once("\r\n\r\n").unwrap_or((rest, ""));
        Some(Self { status, headers, body })
    }

    fn number_in_header(&self, name: &str) -> Option<u64> {
        let mut headers = self.headers.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name))?.1.trim().parse().ok()
    }

    /// How long GitHub asks a client to wait. Every response says when the hourly quota is renewed,
    /// which only matters once that is used up.
    fn retry_after(&self) -> Option<Duration> {
        let until_renewal = || {
            self.number_in_header("x-ratelimit-remaining").filter(|left| *left == 0)?;
            let now = u64::try_from(Timestamp::now().as_second()).ok()?;
            Some(self.number_in_header("x-ratelimit-reset")?.saturating_sub(now).max(1))
        };
        self.number_in_header("retry-after").or_else(until_renewal).map(Duration::from_secs)
    }
}

fn run_gh(args: &[&str], input: &[u8]) -> Result<Output> {
    let mut gh = Command::new("gh");
    for name in OUTPUT_VARIABLES {
        gh.env_remove(name);
    }
    gh.envs([("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("NO_COLOR", "1")]);
    // Every request names its repository, so `gh` has no reason to look at the project.
    gh.current_dir("/").args(args);
    match process::run(gh, input, TIMEOUT) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
            Err(Error::GhMissing)
        }
        outcome => outcome,
    }
}
