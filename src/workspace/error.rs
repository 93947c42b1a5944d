//! What can go wrong with a workspace.

use std::io;
use std::path::{Path, PathBuf};

use super::apply::transaction::InterruptedTransaction;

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
    #[error("can't read {} in {}. Check the permissions, and try again", format_file_list(files), place.display())]
    Unreadable { place: PathBuf, files: Vec<String> },
    #[error(
        "can't delete {}, which git keeps out of your checkout. Check the files out first, for example with `git sparse-checkout add`, or use `apply --branch`",
        format_file_list(files)
    )]
    NotCheckedOut { files: Vec<String> },
    #[error(
        "can't roll back {} while another program is writing there. Try again when it has finished",
        format_file_list(files)
    )]
    StillChanging { files: Vec<String> },
    /// A transaction failed halfway, and was reversed.
    #[error("{0}. Your files were put back as they were")]
    RolledBack(Box<Error>),
    /// A transaction failed halfway, and so did the attempt to reverse it.
    #[error("{0}. Fix that first; {1}")]
    LeftUnfinished(Box<Error>, InterruptedTransaction),
    /// The run can't be discarded before its interrupted transaction is finished or reversed.
    #[error("{0}")]
    Interrupted(InterruptedTransaction),
}

/// The names of some files, for use in a sentence. A long list is cut short.
pub(super) fn format_file_list(files: &[String]) -> String {
    const MAX_SHOWN: usize = 20;
    match files.split_at_checked(MAX_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => files.join(", "),
    }
}

/// Names the file that an I/O error is about.
pub(super) trait PathContext<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> PathContext<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause: cause.into() })
    }
}
