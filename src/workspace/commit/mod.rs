//! Makes commits in the user's repository from a run's result.
//!
//! Private commits hold raw bytes and the user's uncommitted work, and the user's commits must hold
//! neither. So the files of each commit are worked out in the private repository, where hooks and
//! the check can get them, and only the changed ones go through the user's own git.
//!
//! - `branches` queries the user's branches, and `record` remembers what a run has committed.
//! - `plan` works out the files to commit, and the merges that must come first.
//! - `writer` builds and signs the commits, in the object store of `scratch_store`.
//! - `hooks` finds the user's hooks, and `hook_inputs` the files that decide what they run.
//! - `hook_repository` gives hooks a repository in which the commit is staged.
//! - `checkout` brings the commits to the user's files, index and current branch.

pub(super) mod branches;
mod checkout;
mod hook_inputs;
pub(super) mod hook_repository;
pub(super) mod hooks;
pub(super) mod plan;
pub(super) mod record;
pub(super) mod scratch_store;
pub(super) mod writer;

use super::error::{CommitRefusal, Error};

/// The branch that gets the commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitTarget {
    /// The branch that is checked out. The user's files and index get the changes too.
    CurrentBranch,
    /// A new branch, or one that this run made earlier. The checkout is untouched.
    Branch {
        name: String,
        /// The id of the branch's tip on a remote, which the caller has fetched. The new commits
        /// descend from it as well as from the local tip, so pushing them needs no force.
        remote_tip: Option<String>,
    },
}

/// What a run's changes conflict with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConflictSource {
    #[error("newer commits on the branch")]
    Commits,
    #[error("your uncommitted changes")]
    UncommittedChanges,
}

/// Why a commit can't be planned or made.
#[derive(Debug)]
pub enum CommitError {
    Conflict {
        with: ConflictSource,
        files: Vec<String>,
    },
    /// In these files, the run changed lines that the user hasn't committed.
    BuildsOnUncommittedWork(Vec<String>),
    Workspace(Error),
}

type CommitResult<T> = Result<T, CommitError>;

impl From<Error> for CommitError {
    fn from(error: Error) -> Self {
        Self::Workspace(error)
    }
}

impl From<CommitRefusal> for CommitError {
    fn from(refusal: CommitRefusal) -> Self {
        Self::Workspace(refusal.into())
    }
}
