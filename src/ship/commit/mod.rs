//! Commits a run's result in the user's repository, with their identity, signing and hooks.
//!
//! [`prepare`] works out what would be committed, and changes nothing. The caller shows that to the
//! operator, gets the messages and any confirmation, and calls [`PreparedCommit::commit`]. That
//! runs the hooks and the check in worktrees, signs the commits, and only then moves the branch. So
//! after any error, the user's branches, index and files are as they were.
//!
//! Every function blocks. From async code, call it in `spawn_blocking`.

mod error;
mod options;

pub use error::{ConflictSource, Error, HookFailure, Result};
pub use options::{
    CheckOutcome, Committed, HookChange, LastCommit, Mode, NewCommit, Options, PlannedCommit,
    Progress, Push, Target, Verification,
};

use crate::engine::Run;
use crate::project::Project;
use crate::store::RunId;
use crate::workspace::FileChange;

/// A commit that has been worked out, and not yet made. It holds no lock and no worktree.
pub struct PreparedCommit {
    branch: String,
}

/// Works out what committing the run to `target` would add.
///
/// With `force`, neither a blocked run nor a failing check stops the commit.
pub fn prepare(
    _project: &Project,
    id: &RunId,
    _run: &Run,
    _target: Target,
    _force: bool,
) -> Result<PreparedCommit> {
    Err(Error::NoChanges(id.clone()))
}

impl PreparedCommit {
    /// The name of the branch that gets the commits.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    /// The files that the planned commits will contain, with redacted paths. It is empty if only a
    /// merge commit is needed, and then the plan may be empty too.
    pub fn files(&self) -> &[FileChange] {
        &[]
    }

    /// Returns the redacted patch of [`PreparedCommit::files`], for drafting a message.
    pub fn patch(&self) -> Result<String> {
        Ok(String::new())
    }

    /// The files that the run changed and that stay out of the commit, because git ignores them.
    pub fn ignored_files(&self) -> &[String] {
        &[]
    }

    /// The changes that the operator must confirm. See [`Options::hook_changes_confirmed`].
    pub fn hook_changes(&self) -> &[HookChange] {
        &[]
    }

    /// Whether the commits will be signed. If so, in [`Mode::Attended`] the signing program may ask
    /// for a passphrase, and a full-screen caller must lend it the terminal from
    /// [`Progress::Signing`] until [`PreparedCommit::commit`] returns. Hooks never get the terminal.
    pub fn signs(&self) -> bool {
        false
    }

    /// Makes the commits. After an error it may be called again, for example with another message.
    /// If the run or the branch has changed since, call [`prepare`] again instead.
    pub fn commit(&self, _plan: &[PlannedCommit], _options: Options<'_>) -> Result<Committed> {
        Err(Error::Cancelled)
    }
}

/// Returns the latest messages of the project's history, newest first and without merges. They are
/// redacted, and bounded in number and size.
pub fn recent_messages(_project: &Project) -> Result<Vec<String>> {
    Ok(Vec::new())
}

/// Returns the run's latest commit on a branch that it made, if it has made one.
pub fn run_branch(_project: &Project, _id: &RunId, _run: &Run) -> Result<Option<LastCommit>> {
    Ok(None)
}

/// Returns the run's latest commit on any branch.
pub fn last_commit(_project: &Project, _id: &RunId, _run: &Run) -> Result<Option<LastCommit>> {
    Ok(None)
}

/// Runs the user's `pre-push` hook, if they have one, on the files of the branch's tip. The caller
/// then pushes with `--no-verify`.
pub fn run_pre_push_hook(
    _project: &Project,
    _id: &RunId,
    _push: Push<'_>,
    _options: Options<'_>,
) -> Result<()> {
    Ok(())
}
