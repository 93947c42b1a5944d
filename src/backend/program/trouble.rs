//! Tells a program's failures apart, from a status if it gives one and else from its words.

use std::time::Duration;

use jiff::Timestamp;

use super::Program;
use crate::backend::api::{Kind, mentions};
use crate::catalog::{BackendKind, Payer, Profile};
use crate::text::headline;
use crate::turn::Failure;

const NO_LOGIN: &[&str] = &[
    "not logged in",
    "/login",
    "unauthorized",
    "authenticat",
    "autherror",
    "api key",
    "api-key",
    "api_key",
    "missing environment variable",
];
const LIMITED: &[&str] = &[
    "rate limit",
    "rate_limit",
    "ratelimit",
    "usage limit",
    "usagelimit",
    "hit your limit",
    "too many requests",
    "quota",
    "resource_exhausted",
];

pub(super) struct Trouble {
    pub kind: Kind,
    pub words: String,
    pub retry_after: Option<Duration>,
}

impl Trouble {
    pub fn new(status: Option<u64>, words: &str) -> Self {
        let says = mentions(words);
        let status = status
            .and_then(|status| status.try_into().ok())
            .filter(|status| (400..600).contains(status));
        let guess = if says(LIMITED) {
            429
        } else if says(NO_LOGIN) {
            401
        } else {
            400
        };
        Self {
            kind: Kind::of(status.unwrap_or(guess), words),
            words: headline(words, 400),
            retry_after: None,
        }
    }

    /// `resets` is when the program has said that its quota starts afresh, in Unix seconds.
    pub fn until(self, resets: Option<i64>) -> Self {
        let resets = resets.and_then(|seconds| Timestamp::from_second(seconds).ok());
        let wait = resets.and_then(|at| Timestamp::now().duration_until(at).try_into().ok());
        Self { retry_after: wait.or(self.retry_after), ..self }
    }
}

impl Program {
    pub(super) fn failure(&self, Trouble { kind, words, retry_after }: Trouble) -> Failure {
        let (program, table) = (&self.label.program, &self.label.table);
        match kind {
            Kind::Key => Failure::Setup(format!(
                "`{program}` is not logged in, or its key was refused ({words}); {}",
                self.how_to_log_in()
            )),
            Kind::Credit => Failure::Setup(format!(
                "the account behind `{program}` is out of credit ({words}); add some and resume"
            )),
            Kind::NotFound => Failure::Setup(format!(
                "`{program}` can't use this model ({words}); check `model` in the agent's file and under {table}"
            )),
            Kind::RateLimit => Failure::RateLimited {
                message: format!("`{program}` has reached a rate or quota limit ({words})"),
                retry_after,
            },
            Kind::Overflow => Failure::Fault(format!(
                "the conversation is too long for the model of `{program}` ({words}); give it a smaller task"
            )),
            _ => Failure::Fault(format!("`{program}` failed: {words}")),
        }
    }

    fn how_to_log_in(&self) -> String {
        let program = &self.label.program;
        match (&self.payer, self.config.kind, self.config.profile) {
            (Payer::Key(variable), ..) => format!("check the key in {variable}"),
            (_, BackendKind::Codex, _) => format!("run `{program} login`"),
            (_, BackendKind::Claude, _) => format!("run `{program} auth login`"),
            (_, _, Some(Profile::Opencode)) => format!(
                "run `{program} auth login`, or name your key's variable in `api_key_env` under {}",
                self.label.table
            ),
            _ => format!("start `{program}` by itself and log in"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_tell_where_a_status_is_missing() {
        for (words, kind) in [
            ("Not logged in · Please run /login", Kind::Key),
            ("Internal error: invalid x-api-key", Kind::Key),
            ("Rate limit reached for this API key", Kind::RateLimit),
            ("You've hit your limit · resets 3pm", Kind::RateLimit),
            ("insufficient_quota", Kind::Credit),
            ("Prompt is too long", Kind::Overflow),
            ("line 401 is wrong", Kind::Refused),
        ] {
            assert_eq!(Trouble::new(None, words).kind, kind, "{words}");
        }
    }
}
