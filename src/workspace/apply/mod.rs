//! Merges a run's result into the user's files, or takes it back out of them.
//!
//! `history` records each apply, `status` judges how much of a result the files already have, and
//! `transaction` and `write` change the files atomically. `branch` delivers a result as a branch
//! instead.

mod branch;
pub(super) mod history;
mod status;
pub(super) mod transaction;
mod write;

use std::path::Path;
use std::{fmt, fs};

use jiff::Timestamp;

use self::history::ApplyRecord;
use self::status::MergeBase;
use self::transaction::{InterruptedTransaction, Operation, Rollback, Target, Transaction};
use super::error::{PathContext, Result, format_file_list};
use super::git;
use super::git::path_diff::PathDiff;
use super::merge::TreeMerge;
use super::repo::Repo;
use super::repo::diff::FileChange;
use super::repo::tree::FileDiff;
use crate::turn::{Commit, MergeSide};

/// The outcome of merging a change into the user's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApplyOutcome {
    /// The merge changed these files.
    Done { files: Vec<String> },
    /// The files were already as they should be.
    Nothing,
    /// These files conflict, so no file was changed.
    Conflict { files: Vec<String> },
}

/// The outcome of an apply or an undo, and what else the operator should know about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplyReport {
    pub applied: ApplyOutcome,
    pub notes: Vec<ApplyNote>,
    /// After an apply, the files in which the project differs from the run's result.
    pub differing: Vec<String>,
}

impl ApplyReport {
    fn new(applied: ApplyOutcome, notes: Vec<ApplyNote>) -> Self {
        Self { applied, notes, differing: Vec::new() }
    }
}

/// Something that the operator should know about an apply or an undo, besides its outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApplyNote {
    /// The run's last command was interrupted, and was reversed before anything else.
    RolledBack,
    /// The rollback kept these files, because the user had edited them since. `git_show` is a
    /// command that, with a path appended, prints a file as it was before the interrupted command.
    KeptInRollback { files: Vec<String>, git_show: String },
    /// These files were applied before, and the user has edited the applied lines since.
    EditedSince { files: Vec<String> },
    /// Another run has an interrupted command, which was left as it is.
    OtherRun(InterruptedTransaction),
}

impl fmt::Display for ApplyNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RolledBack => {
                write!(
                    f,
                    "the run's last change to your files was interrupted, and was rolled back"
                )
            }
            Self::KeptInRollback { files, git_show } => write!(
                f,
                "the rollback kept what you have edited since in {}. `{git_show}PATH` prints a file as it was before",
                format_file_list(files)
            ),
            Self::EditedSince { files } => write!(
                f,
                "the run's earlier changes to {} were not applied again, because those lines have been edited since",
                format_file_list(files)
            ),
            Self::OtherRun(interrupted) => interrupted.fmt(f),
        }
    }
}

impl Repo {
    /// Applies the change from `base` to `result` to the user's files, skipping what they already
    /// have.
    pub fn apply(&self, run: &str, base: &Commit, result: &Commit) -> Result<ApplyReport> {
        let _locks = self.lock_for_transaction(run)?;
        let (rolled_back, mut notes) = self.recover_project(run)?;
        let (checkout, mut merge_base) = self.merge_base(run, base, result)?;
        checkout.require_readable()?;
        if let Some(rolled_back) =
            rolled_back.filter(|rolled_back| rolled_back.operation == Operation::Apply)
        {
            self.count_edited_additions(&rolled_back, &mut merge_base)?;
        }
        let merge = self.merge_into(&merge_base.tree, &checkout.tree, &result.0)?;
        let files = merge.conflicts();
        if !files.is_empty() {
            return Ok(ApplyReport::new(ApplyOutcome::Conflict { files }, notes));
        }
        if !merge_base.edited.is_empty() {
            notes.push(ApplyNote::EditedSince { files: git::display_paths(&merge_base.edited) });
        }

        let ref_prefix = format!("{run}/apply");
        self.pin(result, &ref_prefix)?;
        let mut history = self.apply_history(run)?;
        let application = |before, after| ApplyRecord {
            result: result.clone(),
            before,
            after,
            at: Timestamp::now(),
        };
        if merge.tree == checkout.tree {
            // A newer result may revert parts of this one, so it is recorded all the same.
            if history.last().is_none_or(|last| last.result != *result) {
                history.push(application(result.clone(), result.clone()));
                self.save_apply_history(run, &history)?;
            }
            return Ok(ApplyReport::new(ApplyOutcome::Nothing, notes));
        }
        let before = self.commit(&checkout.tree, &[], "The project before apply", &ref_prefix)?;
        let after =
            self.commit(&merge.tree, &[&before.0], "The project after apply", &ref_prefix)?;
        history.push(application(before, after));
        let transaction = Transaction {
            run,
            operation: Operation::Apply,
            target: Target::Project,
            history: Some(history),
        };
        let tree = self.tree_on_disk(&checkout, &merge.tree)?;
        let differing = git::display_paths(self.changed_paths(&result.0, &merge.tree)?);
        let applied = self.transact(transaction, &checkout.on_disk, &tree)?;
        Ok(ApplyReport { applied, notes, differing })
    }

    /// Takes back the run's latest apply that is still in the files, and keeps the user's edits
    /// since.
    ///
    /// If the run has an interrupted apply or rewind, only that is taken back.
    pub fn undo_apply(&self, run: &str) -> Result<ApplyReport> {
        let _locks = self.lock_for_transaction(run)?;
        let (rolled_back, notes) = self.recover_project(run)?;
        let applied =
            match rolled_back.filter(|rolled_back| rolled_back.operation != Operation::Undo) {
                Some(Rollback { files, .. }) if files.is_empty() => ApplyOutcome::Nothing,
                Some(Rollback { files, .. }) => ApplyOutcome::Done { files },
                None => self.undo_latest(run)?,
            };
        Ok(ApplyReport::new(applied, notes))
    }

    fn undo_latest(&self, run: &str) -> Result<ApplyOutcome> {
        let mut history = self.apply_history(run)?;
        let made: Vec<_> = history.iter().map(ApplyRecord::change).collect();
        let checkout = self.read_checkout(&[], &made)?;
        checkout.require_readable()?;
        while let Some(ApplyRecord { before, after, .. }) = history.pop() {
            // The new name of a renamed file may have been deleted since, as by `git clean`.
            let base = self.without_deleted_renames(&after.0, &checkout.tree, &before.0)?;
            let merge = self.merge_into(&base, &checkout.tree, &before.0)?;
            let files = merge.conflicts();
            if !files.is_empty() {
                return Ok(ApplyOutcome::Conflict { files });
            }
            if merge.tree != checkout.tree {
                let transaction = Transaction {
                    run,
                    operation: Operation::Undo,
                    target: Target::Project,
                    history: Some(history),
                };
                let tree = self.tree_on_disk(&checkout, &merge.tree)?;
                return self.transact(transaction, &checkout.on_disk, &tree);
            }
        }
        // The history stays, because the changes may come back, for example from a stash.
        Ok(ApplyOutcome::Nothing)
    }

    /// The part of the change from `base` to `result` that the user's files lack.
    pub fn unapplied(&self, run: &str, base: &Commit, result: &Commit) -> Result<Vec<FileChange>> {
        if base == result && self.apply_history(run)?.is_empty() {
            return Ok(Vec::new());
        }
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        let (checkout, merge_base) = self.merge_base(run, base, result)?;
        let present = self.change_status(&checkout, &merge_base.tree, &result.0, None)?.present;
        let edits = present.iter().flat_map(FileDiff::edits).collect();
        self.changes(&Commit(self.edit_tree(&merge_base.tree, &edits)?), result)
    }

    /// Takes changes back out of the project's own folder, in the order given, and keeps the
    /// user's other edits. Each change is a commit before and a commit after.
    ///
    /// In a conflict, [`Side::Ours`] keeps what the project has now, and [`Side::Theirs`] restores
    /// the earlier version. Without a `side`, a conflict changes nothing.
    pub fn restore_in_place(
        &self,
        run: &str,
        changes: &[(&Commit, &Commit)],
        side: Option<MergeSide>,
    ) -> Result<ApplyOutcome> {
        let _locks = self.lock_for_transaction(run)?;
        self.roll_back(run, Target::Project)?;
        let mut recorded = Vec::new();
        for &(before, after) in changes {
            recorded.push((before, self.without_newly_unignored(after, before)?));
        }
        let made: Vec<_> = recorded.iter().map(|(before, after)| (*before, after)).collect();
        let checkout = self.read_checkout(&[], &made)?;
        checkout.require_readable()?;
        let mut tree = checkout.tree.clone();
        for (before, after) in &recorded {
            match self.tree_or_conflicts(self.merge_into(&after.0, &tree, &before.0)?, side)? {
                Ok(merged) => tree = merged,
                Err(files) => return Ok(ApplyOutcome::Conflict { files }),
            }
        }
        let transaction = Transaction {
            run,
            operation: Operation::Rewind,
            target: Target::Project,
            history: None,
        };
        self.transact(transaction, &checkout.on_disk, &self.tree_on_disk(&checkout, &tree)?)
    }

    /// Takes changes back out of a plain folder, such as a blackboard, as
    /// [`Repo::restore_in_place`] does for the project.
    pub fn revert_folder(
        &self,
        run: &str,
        dir: &Path,
        changes: &[(&Commit, &Commit)],
        side: Option<MergeSide>,
    ) -> Result<ApplyOutcome> {
        let _locks = self.lock_for_transaction(run)?;
        fs::create_dir_all(dir).at(dir)?;
        let target = Target::Folder(dir);
        self.roll_back(run, target)?;
        let now = self.read_folder(dir)?;
        let mut tree = now.tree.clone();
        for (before, after) in changes {
            match self.tree_or_conflicts(
                TreeMerge::three_way(&self.git, &after.0, &tree, &before.0)?,
                side,
            )? {
                Ok(merged) => tree = merged,
                Err(files) => return Ok(ApplyOutcome::Conflict { files }),
            }
        }
        let transaction = Transaction { run, operation: Operation::Rewind, target, history: None };
        self.transact(transaction, &now, &tree)
    }

    /// The merged tree, or the files that conflict if no `side` decides them.
    fn tree_or_conflicts(
        &self,
        merge: TreeMerge,
        side: Option<MergeSide>,
    ) -> Result<Result<String, Vec<String>>> {
        Ok(match (side, merge.conflicts()) {
            (Some(side), _) => Ok(self.resolve_conflicts(&merge, side)?),
            (None, files) if files.is_empty() => Ok(merge.tree),
            (None, files) => Err(files),
        })
    }

    /// Rolls back the run's interrupted transaction, if it has one. The notes report that, and name
    /// the interrupted transactions of other runs, which are left alone.
    pub(super) fn recover_project(&self, run: &str) -> Result<(Option<Rollback>, Vec<ApplyNote>)> {
        let rolled_back = self.roll_back(run, Target::Project)?;
        let mut notes = Vec::new();
        if let Some(Rollback { kept, before, .. }) = &rolled_back {
            notes.push(ApplyNote::RolledBack);
            if !kept.is_empty() {
                let git_show = format!("{} show {before}:", self.git_command());
                notes.push(ApplyNote::KeptInRollback { files: git::display_paths(kept), git_show });
            }
        }
        notes.extend(self.unfinished_transactions()?.into_iter().map(ApplyNote::OtherRun));
        Ok((rolled_back, notes))
    }

    /// Counts as applied the files that an interrupted apply added and the user then edited.
    ///
    /// The rollback has kept them, so they would otherwise conflict with their own first version.
    fn count_edited_additions(
        &self,
        Rollback { kept, before, after, .. }: &Rollback,
        merge_base: &mut MergeBase,
    ) -> Result<()> {
        let mut added = FileDiff::between(&self.git, &before.0, &after.0)?;
        added.retain(|diff| diff.old.is_none() && diff.paths().all(|path| kept.contains(path)));
        let edits = added.iter().flat_map(FileDiff::edits).collect();
        merge_base.tree = self.edit_tree(&merge_base.tree, &edits)?;
        Ok(())
    }

    /// Returns `from` without the added files that the ignore rules of `to` cover. They may be
    /// older than both commits, and have entered `from` only because its rules ignore less.
    fn without_newly_unignored(&self, from: &Commit, to: &Commit) -> Result<Commit> {
        let diffs = PathDiff::between(&self.git, &to.0, &from.0)?;
        if !diffs.iter().any(|diff| diff.path.ends_with(".gitignore")) {
            return Ok(from.clone());
        }
        let added = diffs.iter().filter(|diff| diff.before.is_none()).map(|diff| &diff.path);
        let tree = self.take_paths(&from.0, &to.0, &self.ignored_by(&to.0, added)?)?;
        self.git.commit(&tree, &[], "Without ignored files").map(Commit)
    }
}
