//! Why a command on a project or on one of its runs failed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Problem, Problems};
use crate::engine::UnfoldableEvent;
use crate::store::{self, RunId};
use crate::{forge, remote, workspace};

pub type Result<T> = std::result::Result<T, Error>;

/// An error from an operation on a project or on one of its runs.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no backend is chosen, and a backend spends money, so none is assumed")]
    NoBackend,
    #[error("{0} has settings that can run commands or spend money, and isn't trusted yet")]
    Untrusted(String),
    #[error(
        "the files of run {0} are gone: it was discarded, or its private repository was removed"
    )]
    Discarded(RunId),
    #[error("steps of run {run} conflict in {}", files.join(", "))]
    Unmerged { run: RunId, files: Vec<String> },
    /// Something that the operator gave can't be used. The message says what to try.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Catalog(#[from] Problems),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Engine(#[from] UnfoldableEvent),
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    #[error(transparent)]
    Forge(#[from] forge::Error),
    #[error("can't read {reference}: {cause}")]
    Issue { reference: String, cause: forge::Error },
    #[error("{} {host}: {cause}", cause.summary())]
    Unreachable { host: String, cause: remote::Error },
    #[error("can't start the hub's thread: {0}")]
    Thread(std::io::Error),
    #[error("can't reach the run's hub: {0}")]
    Connection(std::io::Error),
    #[error("can't start the run's background process: {cause}; {} may say more", log.display())]
    Background { cause: std::io::Error, log: PathBuf },
    #[error("this takes the operator token, and {} can't be read: {cause}", path.display())]
    NoToken { path: PathBuf, cause: std::io::Error },
    #[error("run {run} began under another operator token than the one in {}", path.display())]
    WrongToken { run: RunId, path: PathBuf },
    #[error("{}", .0.cause)]
    Relayed(Relayed),
}

/// An error from a background process, which that process has already turned into text.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    pub is_usage: bool,
    pub cause: String,
    pub hint: Option<String>,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Catalog(problem.into())
    }
}
