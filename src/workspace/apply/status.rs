//! Judges from the user's files how much of a change they already have.
//!
//! A file's change is present if merging it into the user's files would change nothing. The merge
//! base of an apply starts as the run's base, and advances file by file over each earlier result
//! that is present. So the merge brings back whatever has gone missing since an earlier apply, and
//! still takes out what a newer result has reverted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::history::{ApplyRecord, EarlierApply};
use crate::text;
use crate::turn::{Commit, MergeSide};
use crate::workspace::error::Result;
use crate::workspace::git;
use crate::workspace::merge::checkout::CheckoutState;
use crate::workspace::repo::Repo;
use crate::workspace::repo::tree::{FileDiff, TreeEntry, UserChanges};

/// The files of one change, grouped by whether the user's files have the change.
#[derive(Default)]
pub struct ChangeStatus {
    pub present: Vec<FileDiff>,
    /// The files that were applied, and in which the user has since edited the same lines.
    pub edited: Vec<FileDiff>,
    pub missing: Vec<FileDiff>,
}

/// The base for merging a run's result into the user's files.
pub struct MergeBase {
    pub tree: String,
    /// The files that count as applied only because the user has edited the applied lines since.
    pub edited: BTreeSet<PathBuf>,
}

impl Repo {
    /// Reads the project, and finds the base for merging `result` into it.
    ///
    /// The caller must hold the project's lock.
    pub(in crate::workspace) fn merge_base(
        &self,
        run: &str,
        base: &Commit,
        result: &Commit,
    ) -> Result<(CheckoutState, MergeBase)> {
        self.merge_base_with(run, base, result, &[])
    }

    /// Like [`Repo::merge_base`], for a caller that will merge the `other` changes as well.
    pub(in crate::workspace) fn merge_base_with(
        &self,
        run: &str,
        base: &Commit,
        result: &Commit,
        other: &[(&Commit, &Commit)],
    ) -> Result<(CheckoutState, MergeBase)> {
        let earlier = self.earlier_applies(run, base, result)?;
        let commits = earlier.iter().flat_map(|apply| apply.shared.iter().chain([&apply.result]));
        let changes = commits.chain([result]).map(|commit| (base, commit));
        let changes: Vec<_> = changes.chain(other.iter().copied()).collect();
        let history = self.apply_history(run)?;
        let made: Vec<_> = history.iter().map(ApplyRecord::change).collect();
        let checkout = self.read_checkout(&changes, &made)?;
        let mut merge_base = MergeBase { tree: base.0.clone(), edited: BTreeSet::new() };
        for apply in &earlier {
            let ChangeStatus { present, edited, .. } =
                self.status_of_earlier_apply(&checkout, &merge_base.tree, apply)?;
            for path in present.iter().flat_map(FileDiff::paths) {
                merge_base.edited.remove(path);
            }
            let last_paths = edited.iter().filter_map(|diff| diff.paths().last());
            merge_base.edited.extend(last_paths.map(Path::to_owned));
            let edits = present.iter().chain(&edited).flat_map(FileDiff::edits).collect();
            merge_base.tree = self.edit_tree(&merge_base.tree, &edits)?;
        }
        if !earlier.is_empty() {
            merge_base.tree =
                self.without_deleted_renames(&merge_base.tree, &checkout.tree, &result.0)?;
        }
        Ok((checkout, merge_base))
    }

    /// Returns `base` without the files that `theirs` renames and that `ours` has under neither
    /// name.
    ///
    /// That is what remains of an applied rename once its new file is deleted. With this base, a
    /// merge brings the file where it would otherwise report a conflict.
    pub(in crate::workspace) fn without_deleted_renames(
        &self,
        base: &str,
        ours: &str,
        theirs: &str,
    ) -> Result<String> {
        let mut renames = FileDiff::between(&self.git, base, theirs)?;
        renames.retain(|rename| {
            rename.old.as_ref().zip(rename.new.as_ref()).is_some_and(|(a, b)| a.path != b.path)
        });
        if renames.is_empty() {
            return Ok(base.to_owned());
        }
        let files = self.entries(ours)?;
        let user_changes = UserChanges::between(&self.git, base, ours)?;
        renames.retain(|rename| {
            user_changes.version_of(rename).is_none()
                && !rename.paths().any(|path| files.contains_key(path))
        });
        let removals = renames.into_iter().filter_map(|rename| Some((rename.old?.path, None)));
        self.edit_tree(base, &removals.collect())
    }

    /// The applied files in which the user has since replaced the run's lines, and not just edited
    /// them: most of the words that the run added are gone.
    pub fn replaced_files(&self, run: &str, base: &Commit, result: &Commit) -> Result<Vec<String>> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        let (checkout, MergeBase { mut edited, .. }) = self.merge_base(run, base, result)?;
        if edited.is_empty() {
            return Ok(Vec::new());
        }
        let trees =
            [self.entries(&base.0)?, self.entries(&result.0)?, self.entries(&checkout.tree)?];
        for path in edited.clone() {
            let [before, after, now] = trees.each_ref().map(|tree| self.words_in(tree.get(&path)));
            let added = &after? - &before?;
            if 2 * added.intersection(&now?).count() >= added.len() {
                edited.remove(&path);
            }
        }
        Ok(git::display_paths(edited))
    }

    fn words_in(&self, file: Option<&TreeEntry>) -> Result<BTreeSet<String>> {
        let Some(file) = file else { return Ok(BTreeSet::new()) };
        let contents = self.read_blobs(&[&file.blob])?.concat();
        let text = text::decode(&contents);
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Ok(words.map(str::to_owned).collect())
    }

    fn status_of_earlier_apply(
        &self,
        checkout: &CheckoutState,
        base: &str,
        apply: &EarlierApply,
    ) -> Result<ChangeStatus> {
        let whole = self.change_status(checkout, base, &apply.result.0, Some(apply.at))?;
        let Some(shared) = apply.shared.as_ref().filter(|shared| **shared != apply.result) else {
            return Ok(whole);
        };
        // If all of the other run's result is there, so is the work that it built on, even the
        // parts that it rewrote or removed.
        if whole.missing.is_empty() && !whole.present.is_empty() {
            let present = FileDiff::between(&self.git, base, &shared.0)?;
            return Ok(ChangeStatus { present, ..ChangeStatus::default() });
        }
        self.change_status(checkout, base, &shared.0, Some(apply.at))
    }

    /// Groups the files that differ between `from` and `to` by whether the checkout has the change.
    ///
    /// A file that conflicts counts as missing, with one exception. It counts as edited if the
    /// change was applied at `applied_at`, and the user's version is newer than that and has every
    /// part of the change that doesn't conflict.
    pub(in crate::workspace) fn change_status(
        &self,
        checkout: &CheckoutState,
        from: &str,
        to: &str,
        applied_at: Option<Timestamp>,
    ) -> Result<ChangeStatus> {
        let diffs = FileDiff::between(&self.git, from, to)?;
        let mut status = ChangeStatus::default();
        if diffs.is_empty() {
            return Ok(status);
        }
        let merge = self.merge_into(from, &checkout.tree, to)?;
        let conflicts = merge.conflicting_paths();
        let differing = &self.changed_paths(&checkout.tree, &merge.tree)? - &conflicts;
        let newer = match applied_at.filter(|_| !conflicts.is_empty()) {
            Some(time) => {
                let paths: Vec<_> = conflicts.iter().map(PathBuf::as_path).collect();
                let incomplete = self.changed_paths(
                    &checkout.tree,
                    &self.resolve_conflicts(&merge, MergeSide::Ours)?,
                )?;
                &self.project.changed_since(time, &paths)? - &incomplete
            }
            None => BTreeSet::new(),
        };
        let user_changes = UserChanges::between(&self.git, from, &checkout.tree)?;
        for diff in diffs {
            let own = user_changes.version_of(&diff).map(|file| file.path.as_path());
            let paths: Vec<_> = diff.paths().chain(own).collect();
            let is_in = |set: &BTreeSet<PathBuf>| paths.iter().any(|&path| set.contains(path));
            let is_unreadable = paths.iter().any(|path| checkout.on_disk.is_unreadable(path));
            let list = if is_unreadable || is_in(&differing) {
                &mut status.missing
            } else if !is_in(&conflicts) {
                &mut status.present
            } else if is_in(&newer) {
                &mut status.edited
            } else {
                &mut status.missing
            };
            list.push(diff);
        }
        Ok(status)
    }
}
