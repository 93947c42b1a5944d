//! Why a pull request was not opened or updated.

use super::Hold;
use crate::ship::commit;
use crate::store::{self, RunId};
use crate::{forge, project, workspace};

pub type Result<T> = std::result::Result<T, Error>;

/// Why a pull request was not opened or updated. The run, its commits and its texts are kept.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{branch} is the branch that the request would be merged into. Choose another name")]
    SameAsBase { branch: String },
    #[error("{remote} has no branch {branch} to merge the request into. Name one with --base")]
    NoBaseBranch { remote: String, branch: String },
    #[error(
        "pull request #{number} is {state}, so it takes no more commits. To open another, \
         pull its base branch, rebase the run and choose a new branch with --branch"
    )]
    Ended { number: u32, state: &'static str },
    #[error(
        "commits have been removed from {branch} on the remote, and a push would bring them back. \
         To go on from the remote's version, run `git branch --force {branch} {tip}`"
    )]
    RewrittenOnRemote { branch: String, tip: String },
    #[error(
        "you have rewritten {branch} since it was pushed, and harness-tui never forces a push. \
         Push it yourself, with `git push --force-with-lease`"
    )]
    RewrittenHere { branch: String },
    #[error("run {0} has no commit to push")]
    NotCommitted(RunId),
    #[error("{0} already has all the commits of the run, so there is nothing to request")]
    AlreadyInBase(String),
    #[error("the title is empty. Put it on the first line")]
    EmptyTitle,
    #[error("run {0} has no pull request on GitHub. `harness-tui pr {0}` opens one")]
    NoPullRequest(RunId),
    #[error("nothing was pushed, because {0}")]
    Held(#[from] Hold),
    #[error("the operator cancelled it")]
    Cancelled,
    #[error(transparent)]
    Commit(#[from] commit::Error),
    #[error(transparent)]
    Forge(#[from] forge::Error),
    #[error(transparent)]
    Project(#[from] project::Error),
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Project(error.into())
    }
}

impl From<workspace::Error> for Error {
    fn from(error: workspace::Error) -> Self {
        Self::Project(error.into())
    }
}
