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
    #[error(transparent)]
    Commit(#[from] CommitRefusal),
}

/// Why the user's repository can't take a commit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommitRefusal {
    #[error("{} is not a git repository. Run `git init` there, or use `harness-tui apply`", .0.display())]
    NoRepository(PathBuf),
    #[error("git doesn't know who you are. Set `user.name` and `user.email` with `git config`")]
    NoIdentity,
    #[error(
        "HEAD is detached, so the commit would be on no branch. Switch to one, or use --branch"
    )]
    DetachedHead,
    #[error("your checkout is in the middle of {0}. Finish or abort that, or use --branch")]
    OperationInProgress(&'static str),
    #[error("git doesn't allow `{0}` as a branch name. Try one like `fix/login`")]
    InvalidBranchName(String),
    #[error("there is a branch `{0}` already, which this run didn't make. Choose another name")]
    ForeignBranch(String),
    #[error(
        "the branch `{0}` is checked out. Commit from that checkout without --branch, or switch it to another branch"
    )]
    BranchCheckedOut(String),
    #[error("the branch `{0}` moved or was switched while the commit was being made. Commit again")]
    BranchMoved(String),
    #[error(
        "`{0}` has a newer state of the project than the run has now. Rebase the run again, or use a new branch"
    )]
    OlderBase(String),
    #[error("the commit {0} is not in the repository. Fetch it, and commit again")]
    MissingCommit(String),
    #[error("the run changed files in {}, a repository of its own. Apply the run, and commit there yourself", .0.join(" and in "))]
    NestedRepositories(Vec<String>),
    #[error("{} exists, so another git command is at work. Try again when it has finished, or remove the file if none is", .0.display())]
    IndexLocked(PathBuf),
    #[error("the commit couldn't be signed: {0}. Check that `git commit -S` works")]
    SigningFailed(String),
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
