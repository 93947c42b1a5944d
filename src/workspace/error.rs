//! What can go wrong with a workspace.

use std::io;
use std::path::{Path, PathBuf};

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the operator. A conflict is an outcome, not an error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git is not on the PATH. Install git 2.38 or newer")]
    GitMissing,
    #[error("{found} is too old to merge without a checkout. Install git 2.38 or newer")]
    GitTooOld { found: String },
    #[error("`git {command}` failed in {}: {message}", place.display())]
    Git { command: String, place: PathBuf, message: String },
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// The request can't be met as it stands; the text says why, and what to try.
    #[error("{0}")]
    Refused(String),
}

/// Names the file that an I/O error is about.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause: cause.into() })
    }
}
