//! The error of a subcommand: an exit code for scripts, and a cause and a hint for people.

use std::fmt;
use std::process::ExitCode;

use crate::config::{Problem, Problems};
use crate::project;
use crate::{store, workspace};

/// The result of a subcommand.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a subcommand did not succeed.
#[derive(Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    /// A suggestion for what to do next.
    pub hint: Option<String>,
}

/// The kind of an [`Error`]. Its value is the exit code, which scripts depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Failed = 1,
    /// Bad usage or config.
    Usage = 2,
    /// The run waits on an ask.
    Parked = 3,
    /// The run completed with a blocking verdict.
    Blocked = 4,
    Interrupted = 130,
}

impl From<ErrorKind> for ExitCode {
    fn from(kind: ErrorKind) -> Self {
        Self::from(kind as u8)
    }
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), hint: None }
    }

    pub fn failed(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, cause)
    }

    pub fn usage(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::usage(problem.to_string())
    }
}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        match problems.0.len() {
            1 => Self::usage(problems.to_string()),
            count => Self::usage(format!("{count} problems\n{problems}")),
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        use store::Error::{AmbiguousRun, Busy, Link, NoRuns, ProjectBusy, UnknownRun};
        match error {
            Busy(ref run) => Self::usage(error.to_string()).hint(format!(
                "`harness-tui attach {run}` joins it, and `harness-tui stop {run}` ends it"
            )),
            NoRuns | UnknownRun(_) | AmbiguousRun(_) | ProjectBusy | Link(_) => {
                Self::usage(error.to_string())
            }
            store::Error::Unverified { ref run, fault: store::RecordFault::UnknownKey { .. } } => {
                Self::failed(error.to_string()).hint(format!(
                    "if you have lost the key that signed it, `harness-tui reclaim {run}` takes it over"
                ))
            }
            _ => Self::failed(error.to_string()),
        }
    }
}

impl From<project::Error> for Error {
    fn from(error: project::Error) -> Self {
        let cause = error.to_string();
        match error {
            project::Error::NoBackend => Self::usage(cause).hint(
                "pass --backend NAME, or set `backend = \"NAME\"` in the config; `harness-tui doctor` says which are ready",
            ),
            project::Error::Untrusted(_) => Self::usage(cause).hint("review them with `harness-tui trust`"),
            project::Error::Usage(_) | project::Error::Discarded(_) | project::Error::Workspace(workspace::Error::Refused(_)) => Self::usage(cause),
            project::Error::Unmerged { .. } => {
                Self::failed(cause).hint("resume the run to resolve that; `harness-tui diff --step N` shows each side")
            }
            project::Error::Catalog(problems) => problems.into(),
            project::Error::Store(error) => error.into(),
            project::Error::NoToken { .. } | project::Error::WrongToken { .. } => Self::usage(cause)
                .hint("only the operator can: use a terminal of the user who started the run. If the token is lost, `harness-tui reclaim RUN` takes the run over"),
            project::Error::Unreachable { host, .. } => Self::failed(cause).hint(format!("`harness-tui doctor {host}` checks the host")),
            project::Error::Relayed(project::Relayed { is_usage, cause, hint }) => {
                Self { kind: if is_usage { ErrorKind::Usage } else { ErrorKind::Failed }, cause, hint }
            }
            project::Error::Workspace(_)
 | project::Error::Engine(_)
            | project::Error::Forge(_)
            | project::Error::Issue { .. }
            | project::Error::Thread(_)
            | project::Error::Connection(_)
            | project::Error::Background { .. } => Self::failed(cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = match self.kind {
            ErrorKind::Failed | ErrorKind::Usage => "error",
            ErrorKind::Parked => "parked",
            ErrorKind::Blocked => "blocked",
            ErrorKind::Interrupted => "interrupted",
        };
        write!(f, "{label}: {}", self.cause)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

impl std::error::Error for Error {}
