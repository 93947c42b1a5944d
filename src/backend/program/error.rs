//! Classifies an agent program's errors, by their HTTP status if they have one and otherwise by
//! their text.

use std::time::Duration;

use jiff::Timestamp;

use super::AgentProgram;
use crate::backend::error_class::ErrorClass;
use crate::config::Billing;
use crate::text::headline;
use crate::turn::{Failure, Outage, OutageKind};
use reqwest::StatusCode;

const MAX_MESSAGE_CHARS: usize = 400;

/// An error that an agent program has reported.
pub(super) struct ProgramError {
    pub class: ErrorClass,
    pub words: String,
    pub retry_after: Option<Duration>,
}

impl ProgramError {
    pub fn new(status: Option<u64>, words: &str) -> Self {
        let status = status.and_then(|status| status.try_into().ok());
        let class = match status.filter(|status| (400..600).contains(status)) {
            Some(status) => ErrorClass::of_status(status, words),
            None => ErrorClass::of_message(words, StatusCode::BAD_REQUEST.as_u16()),
        };
        Self { class, words: headline(words, MAX_MESSAGE_CHARS), retry_after: None }
    }

    /// Sets the time to wait from `resets`, the time in Unix seconds at which the program says that
    /// its quota is renewed.
    pub fn with_reset_time(self, resets: Option<i64>) -> Self {
        let resets = resets.and_then(|seconds| Timestamp::from_second(seconds).ok());
        let wait = resets.and_then(|at| Timestamp::now().duration_until(at).try_into().ok());
        Self { retry_after: wait.or(self.retry_after), ..self }
    }
}

impl AgentProgram {
    /// Converts a program's error into the step's failure, with a message that says what to try.
    pub(super) fn failure(
        &self,
        ProgramError { class, words, retry_after }: ProgramError,
    ) -> Failure {
        let program = &self.label.program;
        let table = &self.label.table;
        match class {
            ErrorClass::Key => Failure::Setup(format!(
                "`{program}` is not logged in, or its key was refused ({words}); {}",
                self.how_to_log_in()
            )),
            ErrorClass::NotFound => Failure::Setup(format!(
                "`{program}` can't use this model ({words}); check `model` in the agent's file and under {table}"
            )),
            ErrorClass::Outage(kind) => {
                let message = match kind {
                    OutageKind::NoCredit => format!(
                        "the account behind `{program}` is out of credit ({words}); add some and resume"
                    ),
                    OutageKind::RateLimit => {
                        format!("`{program}` has reached a rate or quota limit ({words})")
                    }
                    OutageKind::Overload | OutageKind::ServerError | OutageKind::Unreachable => {
                        format!("the provider behind `{program}` {kind} ({words})")
                    }
                };
                Failure::Outage(Outage { kind, message, retry_after })
            }
            ErrorClass::Overflow => Failure::Fault(format!(
                "the conversation is too long for the model of `{program}` ({words}); give it a smaller task"
            )),
            ErrorClass::Refusal => Failure::Fault(format!(
                "the model of `{program}` declined to answer ({words}); reword the task, or use another model"
            )),
            ErrorClass::Redirected | ErrorClass::Rejected => {
                Failure::Fault(format!("`{program}` failed: {words}"))
            }
        }
    }

    fn how_to_log_in(&self) -> String {
        match &self.billing {
            Billing::Key(variable) => format!("check the key in {variable}"),
            Billing::Login | Billing::Free | Billing::Unknown => self.driver.how_to_log_in(self),
        }
    }
}
