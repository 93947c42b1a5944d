//! What a caller tells a commit, and what it is told in return.

use std::fmt;

use tokio_util::sync::CancellationToken;

use crate::text::headline;
use crate::workspace::FileChange;

/// How much of a command a line of progress quotes.
const COMMAND_CHARS: usize = 120;

/// One commit to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedCommit {
    pub message: String,
    /// The files that it takes, as [`FileChange::path`] names them. Either name of a renamed file
    /// takes the whole rename. A file goes into the first commit that names it, or else into the
    /// last commit. A name that is no changed file is ignored, and a commit with no files is
    /// skipped.
    pub files: Vec<String>,
}

impl PlannedCommit {
    /// Returns the plan for one commit that takes every file.
    pub fn single(message: impl Into<String>) -> Vec<Self> {
        vec![Self { message: message.into(), files: Vec::new() }]
    }
}

/// Whether the operator is present, which decides where hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Hooks run as they do under `git commit`, with the user's environment and logins. The signing
    /// program may ask for a passphrase on the terminal.
    Attended,
    /// Hooks run in the project's sandbox, without logins. The signing program runs outside it, and
    /// has no terminal.
    Unattended,
}

/// How hooks and the check are run.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub mode: Mode,
    /// Whether the operator has accepted the run's [`HookChange`]s. In [`Mode::Attended`], a commit
    /// remembers that, so the same changes need no confirmation again.
    pub hook_changes_confirmed: bool,
    /// Stops a hook, the set-up or the check. Once the branch is being moved, it is too late.
    pub cancel: &'a CancellationToken,
    pub on_progress: &'a (dyn Fn(Progress) + Sync),
}

/// A stage of a commit that may take a while, reported as it begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The set-up command installs the project's dependencies for the hooks.
    Setup,
    Hook {
        name: &'static str,
    },
    Check {
        command: String,
    },
    /// The commits are being signed. See [`PreparedCommit::signs`](super::PreparedCommit::signs).
    Signing,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup => f.write_str("running the set-up for the hooks"),
            Self::Hook { name } => write!(f, "running the {name} hook"),
            Self::Check { command } => {
                write!(f, "running `{}` on the files to commit", headline(command, COMMAND_CHARS))
            }
            Self::Signing => f.write_str("signing"),
        }
    }
}

/// A file that is a hook or decides what a hook runs, and that was changed by the run or by another
/// commit on the run's own branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookChange {
    pub file: FileChange,
    /// The redacted hunks of the change. They are not made safe to print.
    pub hunks: String,
}

/// Shows the file's name, and the hunks below it.
impl fmt::Display for HookChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, hunks } = self;
        let old = file.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
        write!(f, "{old}{}\n{}", file.path, hunks.trim_end())
    }
}

/// The commits that were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub branch: String,
    /// The new commits, oldest first. The last is the branch's tip.
    pub commits: Vec<NewCommit>,
    pub verification: Verification,
    /// The files that hooks changed and staged.
    pub changed_by_hooks: Vec<String>,
    /// What else the operator should know, such as that the `post-commit` hook failed.
    pub notes: Vec<String>,
}

/// A commit in the user's repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewCommit {
    pub id: String,
    /// The message as the hooks left it.
    pub message: String,
}

/// What is known about the files of the last commit.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Verification {
    pub check: CheckOutcome,
    /// The names of the hooks that ran before the commit, and passed.
    pub hooks: Vec<String>,
    /// Why the run was blocked, if it was committed by force.
    pub blocker: Option<String>,
}

/// How the project's check came out on exactly the files of the last commit.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum CheckOutcome {
    NotConfigured,
    Passed {
        command: String,
        /// The test runner's own count, such as `684 passed, 53 skipped`.
        summary: Option<String>,
    },
    /// The check failed, and the commit was forced.
    Failed {
        command: String,
    },
}

/// The latest commit that was made of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LastCommit {
    pub branch: String,
    pub id: String,
    pub verification: Verification,
    /// Whether the run's result is still the one that was committed.
    pub is_up_to_date: bool,
}

/// A push that is about to be made, as the `pre-push` hook is told of it.
#[derive(Clone, Copy, Debug)]
pub struct Push<'a> {
    pub remote: &'a str,
    pub url: &'a str,
    /// The local branch, which is pushed under the same name.
    pub branch: &'a str,
    /// The id of the branch's tip on the remote, if it exists there.
    pub remote_tip: Option<&'a str>,
}
