//! Commits a run's result in the user's repository, with their identity, signing and hooks.
//!
//! [`prepare`] works out what would be committed, and changes nothing. The caller shows that to the
//! operator, gets the messages and any confirmation, and calls [`PreparedCommit::commit`]. That
//! runs the hooks and the check in worktrees, signs the commits, and only then moves the branch. So
//! after any error, the user's branches, index and files are as they were.
//!
//! Every function blocks. From async code, call it in `spawn_blocking`.

mod check;
mod confirmation;
mod error;
mod history;
mod hooks;
mod options;
mod prepared;
mod session;

pub use error::{Error, HookFailure, Result};
pub use history::{last_commit, last_commit_on, recent_messages, run_branch};
pub use hooks::run_pre_push_hook;
pub use options::{
    CheckOutcome, Committed, HookChange, LastCommit, Mode, NewCommit, Options, PlannedCommit,
    Progress, Push, Verification,
};
pub use prepared::{PreparedCommit, prepare};

pub use crate::workspace::{CommitTarget as Target, ConflictSource};

/// How many digits of a commit's id are shown.
pub const SHORT_ID_DIGITS: usize = 10;
