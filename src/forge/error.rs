//! What can go wrong between the user's repository and its code host.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::text::count;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, worded for the operator. Each message says what to try.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "gh, GitHub's command-line program, is not on the PATH. Install it, and run `gh auth login`"
    )]
    GhMissing,
    #[error("gh has no valid login for {host}. Run `gh auth login --hostname {host}`")]
    NotLoggedIn { host: String },
    #[error(
        "git can't log in to {remote} without asking: {message}. Add your key with `ssh-add`, or run `gh auth setup-git`"
    )]
    GitLogin { remote: String, message: String },
    #[error("{} has no git remote. Add one with `git remote add origin URL`", place.display())]
    NoRemote { place: PathBuf },
    #[error(
        "it isn't clear which remote to push to: {}. Choose one with `git config remote.pushDefault NAME`",
        remotes.join(", ")
    )]
    AmbiguousRemote { remotes: Vec<String> },
    #[error("the remote {remote} has no default branch. Push your main branch to it first")]
    NoDefaultBranch { remote: String },
    #[error(
        "the remote {remote} is not on GitHub. If it is on a GitHub Enterprise server, run `gh auth login --hostname HOST`"
    )]
    NotGitHub { remote: String },
    #[error("the push to the branch {branch} of {remote} was rejected: {reason}")]
    PushRejected { remote: String, branch: String, reason: PushRejection },
    #[error("{host} is limiting the rate of your requests. Try again {}", when(*retry_after))]
    RateLimited { host: String, retry_after: Option<Duration> },
    #[error("can't reach {host}: {message}. Check your connection, and try again")]
    Network { host: String, message: String },
    #[error("{host} answered with the server error {status}. Try again later")]
    Unavailable { host: String, status: u16 },
    #[error("`{command}` took more than {} seconds. Check your connection, and try again", limit.as_secs())]
    TimedOut { command: String, limit: Duration },
    #[error("{what} wasn't found. Check that it exists, and that your login may see it")]
    NotFound { what: String },
    #[error("your login may not use {what}: {message}. `gh auth status` shows what it may do")]
    Forbidden { what: String, message: String },
    /// GitHub understood the request, and found its content invalid.
    #[error("GitHub refused {what}: {message}")]
    Refused { what: String, message: String },
    #[error("`{name}` is not a valid {kind}")]
    InvalidName { kind: &'static str, name: String },
    #[error("GitHub's answer about {what} can't be read: {cause}. Try a newer gh")]
    UnreadableAnswer { what: String, cause: serde_json::Error },
    #[error("can't run {program}: {cause}")]
    Io { program: String, cause: io::Error },
    /// A program failed for a reason that has no variant of its own.
    #[error("`{command}` failed: {message}")]
    Failed { command: String, message: String },
}

/// Why a push changed nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PushRejection {
    #[error(
        "it has commits that yours doesn't include, and they are never overwritten. Bring them in first, or use another branch"
    )]
    NotFastForward,
    #[error("the branch is protected. Use another branch, or follow its rules:\n{message}")]
    ProtectedBranch { message: String },
    #[error("your pre-push hook failed. Fix what it reports, and try again:\n{output}")]
    PrePushHook { output: String },
    #[error("the server declined it. Fix what it reports, and try again:\n{message}")]
    Declined { message: String },
    #[error(
        "you may not write to that repository. Fork it, and run `git config remote.pushDefault FORK`:\n{message}"
    )]
    NoWriteAccess { message: String },
}

impl Error {
    /// Whether the same call may succeed later, without the user doing anything.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::RateLimited { .. }
                | Self::Network { .. }
                | Self::Unavailable { .. }
                | Self::TimedOut { .. }
        )
    }
}

fn when(wait: Option<Duration>) -> String {
    match wait.map(|wait| wait.as_secs() as usize) {
        None => "in a few minutes".to_owned(),
        Some(seconds @ ..120) => format!("in {}", count(seconds, "second")),
        Some(seconds) => format!("in {}", count(seconds.div_ceil(60), "minute")),
    }
}
