//! Brings new commits to the user's files, their index and their current branch, all or nothing.
//!
//! The commits' changes are merged into the files and into the index separately, so the user's own
//! work stays as staged or as unstaged as it was. The index stays locked throughout, as it does
//! under `git commit`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::TempPath;

use super::plan::CommitPlan;
use super::writer::{CommitWriter, StagedCommit};
use super::{CommitError, CommitResult, ConflictSource};
use crate::paths::copy_file;
use crate::turn::Commit;
use crate::workspace::apply::history::ApplyRecord;
use crate::workspace::apply::transaction::{Operation, Target, Transaction};
use crate::workspace::apply::{ApplyNote, ApplyOutcome};
use crate::workspace::error::{CommitRefusal, PathContext, Result};
use crate::workspace::git::index::Index;
use crate::workspace::git::path_diff::PathDiff;
use crate::workspace::git::{self, Git};
use crate::workspace::merge::TreeMerge;
use crate::workspace::merge::checkout::CheckoutState;
use crate::workspace::repo::Repo;

impl Repo {
    /// Fails if the plan's changes conflict with the user's files, so that this is known before
    /// any hook or check runs.
    pub fn check_against_checkout(&self, plan: &CommitPlan) -> CommitResult<()> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        // The files may hold half of an interrupted apply, which the commit will roll back first.
        let interrupted = self.unfinished_transactions()?;
        if !plan.is_checked_out || interrupted.iter().any(|other| other.run == plan.change.run) {
            return Ok(());
        }
        self.files_after_commit(plan, &plan.after).map(drop)
    }

    /// Reads the user's files, and returns them and the tree that they must become once `committed`
    /// is on the branch. The caller must hold the project's lock.
    fn files_after_commit(
        &self,
        plan: &CommitPlan,
        committed: &Commit,
    ) -> CommitResult<(CheckoutState, String)> {
        let change = &plan.change;
        let also = [(&plan.before, committed)];
        let (checkout, merge_base) =
            self.merge_base_with(&change.run, &change.base, &change.result, &also)?;
        checkout.require_readable()?;
        // The run's changes come as `apply` brings them, and then those of the hooks.
        let from = if change.is_in_place { &change.result.0 } else { &merge_base.tree };
        let mut merge = self.merge_into(from, &checkout.tree, &change.result.0)?;
        if merge.conflicts().is_empty() {
            merge = self.merge_into(&plan.after.0, &merge.tree, &committed.0)?;
        }
        // The files may differ from the run's only by what hooks did to its earlier commits.
        if !merge.conflicts().is_empty() {
            merge = self.merge_into(&plan.before.0, &checkout.tree, &committed.0)?;
        }
        match merge.conflicts() {
            files if files.is_empty() => Ok((checkout, merge.tree)),
            files => Err(conflict(files)),
        }
    }
}

impl CommitWriter<'_> {
    /// Changes the user's files, calls `move_branch`, and then replaces their index.
    pub(super) fn update_checkout(
        &self,
        last: &StagedCommit,
        move_branch: impl FnOnce() -> Result<()>,
    ) -> CommitResult<Vec<ApplyNote>> {
        let Self { repo, plan, store, .. } = self;
        let run = &plan.change.run;
        let _locks = repo.lock_for_transaction(run)?;
        let (_, notes) = repo.recover_project(run)?;
        let index_file = store.user.git_dir()?.join("index");
        let index_lock = lock_index(&index_file)?;
        if store.user.current_branch()? != plan.branch
            || store.user.tip_of(&plan.branch) != plan.old_tip
        {
            return Err(CommitRefusal::BranchMoved(plan.branch.clone()).into());
        }
        let (checkout, tree) = repo.files_after_commit(plan, &last.files)?;

        let scratch = repo.scratch()?;
        let git = store.git.clone().with_sparse_checkout();
        let index = Index::new(&git, scratch.path().join("index"), repo.top());
        if index_file.exists() {
            copy_file(&index_file, &index.file).at(&index_file)?;
        }
        let staged = self.merge_into_index(&index, last, &checkout.tree, &tree)?;
        copy_file(&index.file, &index_lock).at(&index_lock)?;
        File::open(&index_lock).and_then(|file| file.sync_data()).at(&index_lock)?;

        let mut history = repo.apply_history(run)?;
        if !plan.change.is_in_place {
            let before = repo.keep_files(run, &checkout.tree, &plan.before)?;
            let after = repo.keep_files(run, &tree, &before)?;
            repo.pin(&plan.change.result, &format!("{run}/apply"))?;
            let result = plan.change.result.clone();
            history.push(ApplyRecord { result, before, after, at: Timestamp::now() });
        }
        let transaction = Transaction {
            run,
            operation: Operation::Apply,
            target: Target::Project,
            history: Some(history),
        };
        let on_disk = repo.tree_on_disk(&checkout, &tree)?;
        let finish = || store.publish(&[&staged], &[]).and_then(|()| move_branch());
        match repo.transact_then(transaction, &checkout.on_disk, &on_disk, finish)? {
            ApplyOutcome::Conflict { files } => return Err(conflict(files)),
            ApplyOutcome::Done { .. } | ApplyOutcome::Nothing => {}
        }
        index_lock.persist(&index_file).at(&index_file)?;
        // This only saves git from reading the changed files again, and `git status` does it too.
        let user_git = store.user.git.clone().with_sparse_checkout();
        let _ = user_git.command(["update-index", "-q", "--refresh"]).run();
        Ok(notes)
    }

    /// Merges the commits' changes into a copy of the user's index, and returns its new tree.
    /// `files_before` and `files_after` are the private trees of the user's files.
    fn merge_into_index(
        &self,
        index: &Index,
        last: &StagedCommit,
        files_before: &str,
        files_after: &str,
    ) -> CommitResult<String> {
        let store = &self.store;
        let staged = index.write_tree_of_partial_clone()?;
        let head = self.plan.parent.clone().map_or_else(|| store.git.empty_tree(), Ok)?;
        let merge = TreeMerge::three_way(&store.git, &head, &staged, &last.tree)?;
        let conflicts = merge.conflicting_paths();
        let mut changes = PathDiff::between(&store.git, &staged, &merge.tree)?;
        if !conflicts.is_empty() {
            // A file that was staged in full, as after `apply` and `git add`, stays so.
            let differences = |files| {
                PathDiff::between(&store.git, &staged, &store.convert(&staged, files, &conflicts)?)
            };
            let unstaged = differences(files_before)?;
            if !unstaged.is_empty() {
                return Err(conflict(git::display_paths(unstaged.iter().map(|diff| &diff.path))));
            }
            let committed = PathDiff::between(&store.git, &head, &last.tree)?.into_iter();
            let committed: BTreeSet<_> = committed.map(|diff| diff.path).collect();
            changes
                .retain(|diff| committed.contains(&diff.path) && !conflicts.contains(&diff.path));
            changes.extend(differences(files_after)?);
        }
        let flagged = flagged_files(&index.git, self.repo.top(), &changes)?;
        index.set_changes(&changes)?;
        for (flag, path) in flagged {
            index.git.command(["update-index", flag, "--"]).args([path]).run()?;
        }
        Ok(index.write_tree_of_partial_clone()?)
    }
}

/// Takes git's own lock on an index. Dropping the result releases it.
fn lock_index(index: &Path) -> Result<TempPath> {
    let lock = index.with_added_extension("lock");
    match File::create_new(&lock) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(CommitRefusal::IndexLocked(lock).into())
        }
        created => created.and_then(|_| TempPath::try_from_path(&lock)).at(&lock),
    }
}

/// Returns the changed files whose local edits the user has told git to overlook, each with the
/// option that sets its flag. Replacing an entry clears the flag.
fn flagged_files(
    git: &Git,
    top: &Path,
    changes: &[PathDiff],
) -> Result<Vec<(&'static str, PathBuf)>> {
    let written = changes.iter().filter(|diff| diff.after.is_some());
    let written: BTreeSet<_> = written.map(|diff| &diff.path).collect();
    let listing = git.command(["ls-files", "-z", "-v"]).bytes()?;
    let mut flagged = Vec::new();
    for record in git::fields(&listing) {
        let [tag, b' ', path @ ..] = record else { continue };
        let path = git::path(path);
        if !written.contains(&path) || fs::symlink_metadata(top.join(&path)).is_err() {
            continue;
        }
        if tag.eq_ignore_ascii_case(&b'S') {
            flagged.push(("--skip-worktree", path.clone()));
        }
        if tag.is_ascii_lowercase() {
            flagged.push(("--assume-unchanged", path));
        }
    }
    Ok(flagged)
}

fn conflict(files: Vec<String>) -> CommitError {
    CommitError::Conflict { with: ConflictSource::UncommittedChanges, files }
}
