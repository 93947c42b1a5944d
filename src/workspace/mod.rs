//! Takes snapshots of the user's files, leases worktrees, merges commits and applies results, all
//! with the `git` program. It knows nothing about agents.
//!
//! Every call blocks, and is safe from any number of threads and processes. It needs git 2.38 or
//! newer. Paths are relative to [`Repo::top`].
//!
//! Two arguments recur. A `ref_prefix` names the refs that keep a new commit from being pruned, and
//! an `owner` names the holder of a worktree. Both are names such as `RUN/7`, whose first part is
//! the run.
//!
//! # Parts
//!
//! - `git` runs the `git` program.
//! - `project` finds the user's project, and queries their repository.
//! - `repo` is the private repository, which holds every commit of every run.
//! - `snapshot` commits the user's files.
//! - `worktree` leases the folders in which commands run. Each is in a numbered slot, and is
//!   reused.
//! - `merge` merges commits without a worktree.
//! - `apply` brings a result into the user's files, or into a branch.
//! - `commit` commits a result in the user's repository, and prepares worktrees for their hooks.
//! - `toolchains` proposes how to install and test a project.
//!
//! # Guarantees
//!
//! - Only `apply`, `undo_apply`, `restore_in_place` and [`CommitWriter::finish`] write the user's
//!   files, and only the last and `create_branch` write their repository. In a partial clone, git
//!   also fetches into that repository the blobs that a command needs.
//! - Each write to the user's files is a transaction. After an interruption, the run's next such
//!   command rolls it back first and keeps the user's edits since. Nothing else rolls it back, and
//!   `forget` refuses the run until then.
//! - What is applied is judged from the user's files, compared as their git compares them.
//! - A file that can't be read is left out of a snapshot and named, and is never taken for deleted.
//!   In a worktree it is an error.
//! - A commit is on disk, and a ref of its run points to it, before it is returned. The exceptions
//!   are for display: the commits of work in progress, and those of `merge_without_ref`.
//! - The private repository has its own copy of every file in its commits and depends on no other,
//!   so no `git gc`, rebase or deleted `.git` of the user's can hurt a run. Only a worktree's own
//!   `.git` borrows the user's objects, so that `git log` shows their history.
//! - Commits and worktrees hold the exact bytes of the user's files: no line endings are converted
//!   and no filter runs. So LFS files are their contents, and submodules and nested repositories
//!   are plain folders. The user's filters run only where their own commits or index are read or
//!   written.
//! - A worktree's `.git` is a throwaway. Whatever an agent does to it, its files are what gets
//!   committed; what it stashed or committed elsewhere is kept under `refs/runs/OWNER/aside/`.
//! - A slot is never reused or removed before its contents are in a commit.
//! - A conflict changes no file, and a file that no commit holds is never overwritten.
//!
//! # Limits
//!
//! - Git records neither empty folders, nor owners, nor any permission but the executable bit.
//! - Unless they are [included](Worktree::include), a worktree's ignored files are in no commit:
//!   they stay there as caches, and no rewind restores them. The same goes for `.agents` and
//!   `.harness`, but for their committable parts. A `copy` file is reset at each checkout.
//! - A file that the user's git tracks is an ordinary file, even if it is ignored or matches
//!   `copy`.
//! - What the set-up makes is in no commit, unless something writes it again afterwards.
//! - Between an interruption and its rollback, the user's files hold part of a change, and
//!   temporary files.
//! - Uncommitted files in a worktree outlive any process, but are not synced against a power cut.
//! - `create_branch` makes unsigned commits and runs no hooks. No commit in the user's repository
//!   takes changes inside a submodule.
//! - The home folder is refused, and so is a folder with no repository and over 100,000 files or
//!   2 GiB.
//!
//! # On disk
//!
//! ```text
//! STATE/workspaces/PROJECT/
//!   git/                  the private repository; refs/runs/PREFIX/COMMIT keeps each commit
//!   index                 makes the next snapshot quick
//!   runs/RUN/             the apply and commit history, an open transaction, each step's last
//!                         lease, and the operator's review notes
//!   slots/N/work/NAME/    a worktree; its locks, record and index are in slots/N
//! ```

mod apply;
mod commit;
mod disk;
mod error;
mod git;
mod merge;
mod project;
mod repo;
mod snapshot;
mod toolchains;
mod worktree;

pub use apply::transaction::{InterruptedTransaction, Operation};
pub use apply::{ApplyNote, ApplyOutcome, ApplyReport};
pub use commit::hook_repository::{HookAccess, HookRepository, INDEX_FILE, MESSAGE_FILE};
pub use commit::hooks::{Hook, UserHooks};
pub use commit::plan::{CommitPlan, PlannedMerge, RunChange};
pub use commit::record::CommitRecord;
pub use commit::writer::{CommitWriter, StagedCommit};
pub use commit::{CommitError, CommitTarget, ConflictSource};
pub use error::{CommitRefusal, Error};
pub use git::TerminalAccess;
pub use merge::MergeOutcome;
pub use project::history::{UserCommit, UserHistory};
pub use repo::diff::{ChangeKind, FileChange};
pub use repo::gc::{GcReport, IdleWorktree};
pub use repo::lines::{BlamedLines, HunkRange, LineMap, LineRange};
pub use repo::revert::RevertedPart;
pub use repo::transfer::PinnedCommit;
pub use repo::tree_builder::TreeBuilder;
pub use repo::{Repo, SavedCommit};
pub use snapshot::credentials::looks_like_secret;
pub use toolchains::{Proposal, propose, sibling_dependencies};
pub use worktree::Worktree;
pub use worktree::cleanup::CleanupMode;
pub use worktree::filtered_history::UnreadableFiles;
pub use worktree::folders::WorktreeFolders;
pub use worktree::setup_output::{LockfileChanges, is_lockfile, is_manifest};
pub use worktree::try_edits::try_owner;
pub use worktree::unrecorded::{UnrecordedKind, UnrecordedWork};
