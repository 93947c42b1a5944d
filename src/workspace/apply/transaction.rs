//! Makes every change to the user's files a transaction.
//!
//! An intent record reaches the disk before the first write, and removing it commits the
//! transaction. A record that is still there means that the command was interrupted. The next
//! command on the same run then rolls the files back, and goes on from a known state. A rollback
//! keeps the record until it is done, so it can be interrupted and repeated too.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ApplyOutcome;
use super::history::ApplyRecord;
use super::write::{self, WritePlan};
use crate::paths::readable_entries;
use crate::turn::{Commit, MergeSide, TEMP_FILE_AFFIXES};
use crate::workspace::disk::{self, FileLock};
use crate::workspace::error::{Error, Result};
use crate::workspace::git;
use crate::workspace::merge::TreeMerge;
use crate::workspace::repo::Repo;
use crate::workspace::repo::tree::{FileDiff, TreeEdits, TreeEntry};
use crate::workspace::snapshot::FolderContents;

/// The intent record of a run's transaction on the project, and of one on its blackboard.
const PROJECT_INTENT: &str = "intent.json";
const FOLDER_INTENT: &str = "folder-intent.json";

/// The command that a transaction belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Apply,
    Undo,
    Rewind,
}

/// The folder that a transaction changes.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Project,
    /// A plain folder, such as a blackboard.
    Folder(&'a Path),
}

/// A change to the user's files that is about to be made atomically.
pub struct Transaction<'a> {
    pub run: &'a str,
    pub operation: Operation,
    pub target: Target<'a>,
    /// The run's applies as they will be once the transaction has committed, if it changes them.
    pub history: Option<Vec<ApplyRecord>>,
}

/// The record of a transaction that is under way, with all that a rollback needs.
#[derive(Serialize, Deserialize)]
struct Intent {
    run: String,
    operation: Operation,
    /// The files before the first write, and as they will be after the last.
    before: Commit,
    after: Commit,
    /// How the names of the transaction's temporary files begin.
    temporary_prefix: String,
    /// The run's applies as they were.
    history: Vec<ApplyRecord>,
}

/// A command that stopped while it was changing the project's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InterruptedTransaction {
    pub run: String,
    pub operation: Operation,
}

impl fmt::Display for InterruptedTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = &self.run;
        let apply = format!("apply {run}");
        let undo = format!("apply {run} --undo");
        let (name, finish, reverse) = match self.operation {
            Operation::Apply => ("apply", apply, undo),
            Operation::Undo => ("undo", undo, apply),
            Operation::Rewind => ("rewind", format!("resume {run}"), undo),
        };
        write!(
            f,
            "run {run} has an interrupted {name}, so your files may have only part of it. \
             `harness-tui {finish}` finishes it, and `harness-tui {reverse}` reverses it"
        )
    }
}

/// The result of rolling back an interrupted transaction.
pub struct Rollback {
    pub operation: Operation,
    /// The files that were restored.
    pub files: Vec<String>,
    /// The files that stay as they are, because the user has edited them since in a way that
    /// conflicts.
    pub kept: BTreeSet<PathBuf>,
    /// The files as they were before the transaction, and as it would have left them.
    pub before: Commit,
    pub after: Commit,
}

impl Repo {
    /// The commands of any run that were interrupted while they changed the project's files.
    pub fn interrupted_transactions(&self) -> Result<Vec<InterruptedTransaction>> {
        let _objects_lock = self.lock_objects()?;
        // With this lock, a transaction that is still under way isn't taken for an interrupted one.
        let _project_lock = self.lock_project()?;
        self.unfinished_transactions()
    }

    /// Like [`Repo::interrupted_transactions`], for a caller that holds the project's lock.
    pub(in crate::workspace) fn unfinished_transactions(
        &self,
    ) -> Result<Vec<InterruptedTransaction>> {
        let mut found = Vec::new();
        for folder in readable_entries(self.dir.join("runs")) {
            let record = folder.path().join(PROJECT_INTENT);
            if record.exists()
                && let Some(Intent { run, operation, .. }) = disk::load(&record)?
            {
                found.push(InterruptedTransaction { run, operation });
            }
        }
        Ok(found)
    }

    /// Takes the locks that a transaction needs, and first clears away what killed processes left
    /// in the state folder, if nobody else is working there.
    pub(in crate::workspace) fn lock_for_transaction(&self, run: &str) -> Result<[FileLock; 2]> {
        if let Some(_alone) = FileLock::try_exclusive(&self.dir.join("objects.lock"))? {
            // What can't be removed now is left to `gc`.
            let _ = self.clear_scratch();
            disk::remove_unfinished_records(&self.record_path(run, ""));
        }
        Ok([self.lock_objects()?, self.lock_project()?])
    }

    /// Changes the folder from its contents `now` to `tree`, entirely or not at all.
    pub(in crate::workspace) fn transact(
        &self,
        transaction: Transaction<'_>,
        now: &FolderContents,
        tree: &str,
    ) -> Result<ApplyOutcome> {
        self.transact_then(transaction, now, tree, || Ok(()))
    }

    /// Like [`Repo::transact`], and calls `finish` once the folder holds `tree`. If that fails, the
    /// change is rolled back.
    pub(in crate::workspace) fn transact_then(
        &self,
        transaction: Transaction<'_>,
        now: &FolderContents,
        tree: &str,
        finish: impl FnOnce() -> Result<()>,
    ) -> Result<ApplyOutcome> {
        let Transaction { run, operation, target, history } = transaction;
        if self.changed_paths(&now.tree, tree)?.is_empty() {
            finish()?;
            return Ok(ApplyOutcome::Nothing);
        }
        let ref_prefix = format!("{run}/apply");
        let before = self.commit(&now.tree, &[], "The files before a change", &ref_prefix)?;
        let after = self.commit(tree, &[&before.0], "The files after a change", &ref_prefix)?;
        let unique = format!("{:x}-{:x}", std::process::id(), Timestamp::now().as_microsecond());
        let intent = Intent {
            run: run.to_owned(),
            operation,
            before,
            after,
            temporary_prefix: format!("{}{unique}-", TEMP_FILE_AFFIXES.0),
            history: self.apply_history(run)?,
        };
        let record = self.intent_record(run, target);
        disk::save(&record, &intent)?;

        // Everything that needs disk space happens here, before any of the user's files changes.
        let prepared = disk::sync_parent(&record).and_then(|()| {
            let plan = self.plan_write(now, tree, &intent.temporary_prefix)?;
            if let (WritePlan::Ready(_), Some(history)) = (&plan, &history) {
                self.save_apply_history(run, history)?;
            }
            Ok(plan)
        });
        let ready = match prepared {
            Ok(WritePlan::Ready(ready)) => ready,
            Ok(WritePlan::Blocked(paths)) => {
                return remove_intent(&record)
                    .map(|()| ApplyOutcome::Conflict { files: git::display_paths(paths) });
            }
            Err(error) => return remove_intent(&record).and(Err(error)),
        };
        let failure = match ready.write().and_then(|files| finish().map(|()| files)) {
            Ok(files) => return remove_intent(&record).map(|()| ApplyOutcome::Done { files }),
            Err(failure) => Box::new(failure),
        };
        Err(match (self.roll_back(run, target), target) {
            (Ok(_), _) => Error::RolledBack(failure),
            (Err(_), Target::Folder(_)) => *failure,
            (Err(_), Target::Project) => Error::LeftUnfinished(
                failure,
                InterruptedTransaction { run: intent.run, operation },
            ),
        })
    }

    /// Reverses the run's interrupted transaction on `target`, if it has one, and keeps what the
    /// user has edited since.
    pub(in crate::workspace) fn roll_back(
        &self,
        run: &str,
        target: Target<'_>,
    ) -> Result<Option<Rollback>> {
        let record = self.intent_record(run, target);
        let Some(intent): Option<Intent> = disk::load(&record)? else { return Ok(None) };
        let root = match target {
            Target::Project => self.top(),
            Target::Folder(folder) => folder,
        };
        write::remove_temporary_files(root, &intent.temporary_prefix)?;
        let touched = self.changed_paths(&intent.before.0, &intent.after.0)?;
        let mut known = touched.clone();
        let (files, kept) = loop {
            let now = match target {
                Target::Project => self.read_project(&known)?,
                Target::Folder(folder) => self.read_folder(folder)?,
            };
            now.require_readable(&known)?;
            let (tree, kept) = self.rolled_back_tree(&intent, &touched, &now.tree)?;
            match self.plan_write(&now, &tree, &intent.temporary_prefix)? {
                WritePlan::Ready(ready) => break (ready.write()?, kept),
                WritePlan::Blocked(paths) if paths.is_subset(&known) => {
                    return Err(Error::StillChanging { files: git::display_paths(paths) });
                }
                // An ignored file is in the way. Once it is read too, it is kept like any other
                // edit.
                WritePlan::Blocked(paths) => known.extend(paths),
            }
        };
        self.remove_empty_folders(root, touched.iter().map(PathBuf::as_path));
        if matches!(target, Target::Project) && self.apply_history(run)? != intent.history {
            self.save_apply_history(run, &intent.history)?;
        }
        remove_intent(&record)?;
        let Intent { operation, before, after, .. } = intent;
        Ok(Some(Rollback { operation, files, kept, before, after }))
    }

    /// Returns the tree `now` without the transaction's changes, and the paths that can't be
    /// restored.
    fn rolled_back_tree(
        &self,
        intent: &Intent,
        touched: &BTreeSet<PathBuf>,
        now: &str,
    ) -> Result<(String, BTreeSet<PathBuf>)> {
        let before = &intent.before.0;
        let after = &intent.after.0;
        let old = self.entries(before)?;
        let new = self.entries(after)?;
        let current = self.entries(now)?;
        // The transaction is first completed in a tree, not on disk, so that the merge can follow a
        // rename that is only half made.
        let pending = touched.iter().filter(|path| current.get(*path) == old.get(*path));
        let mut completion: TreeEdits =
            pending.map(|path| (path.clone(), new.get(path).cloned())).collect();
        let mut staying = current.clone();
        staying.retain(|path, _| !completion.contains_key(path));
        completion.retain(|path, entry| entry.is_none() || !is_obstructed(path, &staying));
        let merge =
            TreeMerge::three_way(&self.git, after, &self.edit_tree(now, &completion)?, before)?;

        let conflicts = merge.conflicting_paths();
        if conflicts.is_empty() {
            return Ok((merge.tree, conflicts));
        }
        let as_now = |path: &PathBuf| (path.clone(), current.get(path).cloned());
        let mut kept: TreeEdits = conflicts.iter().map(as_now).collect();
        let resolved = self.edit_tree(&self.resolve_conflicts(&merge, MergeSide::Ours)?, &kept)?;
        // A renamed file stays at its new path if its contents didn't make it back to the old one.
        let restored = self.entries(&resolved)?;
        for diff in FileDiff::between(&self.git, before, after)? {
            if let FileDiff { old: Some(from), new: Some(to) } = &diff
                && from.path != to.path
                && let Some(entry) = current.get(&to.path)
                && (!restored.contains_key(&from.path)
                    || (conflicts.contains(&from.path) && *entry != to.entry))
            {
                kept.insert(to.path.clone(), Some(entry.clone()));
            }
        }
        let tree = self.edit_tree(&resolved, &kept)?;
        kept.retain(|path, entry| entry.as_ref() != old.get(path));
        Ok((tree, kept.into_keys().collect()))
    }

    fn intent_record(&self, run: &str, target: Target<'_>) -> PathBuf {
        match target {
            Target::Project => self.record_path(run, PROJECT_INTENT),
            Target::Folder(_) => self.record_path(run, FOLDER_INTENT),
        }
    }
}

/// Ends a transaction, by removing its intent record for good.
fn remove_intent(record: &Path) -> Result<()> {
    disk::remove(record)?;
    disk::sync_parent(record)
}

/// Whether a file at `path` would replace one of `files`, as its parent folder or as a file inside
/// it.
fn is_obstructed(path: &Path, files: &BTreeMap<PathBuf, TreeEntry>) -> bool {
    disk::parents(path).any(|folder| files.contains_key(folder))
        || files.range(path.to_owned()..).next().is_some_and(|(next, _)| next.starts_with(path))
}
