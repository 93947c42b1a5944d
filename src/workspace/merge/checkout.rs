//! The user's files as their git sees them, and three-way merges into them.
//!
//! The private repository holds exact bytes, so it sees differences that the user's git doesn't:
//! converted line endings, untrusted executable bits, and files outside a sparse checkout. This
//! module removes those differences before a merge, so that they cause no conflict.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::TreeMerge;
use super::line_endings::LineEnding;
use crate::turn::Commit;
use crate::workspace::error::{Error, Result};
use crate::workspace::git::path_diff::PathDiff;
use crate::workspace::repo::Repo;
use crate::workspace::repo::tree::{FileDiff, TreeEdits, TreeFile, UserChanges};
use crate::workspace::snapshot::FolderContents;
use crate::workspace::{disk, git};

/// The state of the user's files, read in order to merge some changes into them.
pub struct CheckoutState {
    /// The files as they are on disk.
    pub on_disk: FolderContents,
    /// The tree of the files on disk, plus the index's version of each path in `omitted`.
    pub tree: String,
    /// The paths that the changes touch.
    touched: BTreeSet<PathBuf>,
    /// The touched paths that git leaves off the disk on purpose, as in a sparse checkout.
    omitted: BTreeSet<PathBuf>,
}

impl CheckoutState {
    /// Fails if one of the changes touches a file that couldn't be read.
    pub fn require_readable(&self) -> Result<()> {
        self.on_disk.require_readable(&self.touched)
    }
}

impl Repo {
    /// Reads the project for merging `changes`. Each is a commit before and a commit after.
    ///
    /// `made` are the changes that were made on disk earlier, and may be merged again or reversed.
    /// The caller must hold the project's lock.
    pub(in crate::workspace) fn read_checkout(
        &self,
        changes: &[(&Commit, &Commit)],
        made: &[(&Commit, &Commit)],
    ) -> Result<CheckoutState> {
        let mut touched = BTreeSet::new();
        let mut deleted = BTreeSet::new();
        for (before, after) in changes.iter().collect::<BTreeSet<_>>() {
            touched.extend(self.changed_paths(&before.0, &after.0)?);
        }
        for (before, after) in made {
            for diff in PathDiff::between(&self.git, &before.0, &after.0)? {
                if diff.after.is_none() {
                    deleted.insert(diff.path.clone());
                }
                touched.insert(diff.path);
            }
        }
        let on_disk = self.read_project(&touched)?;
        let is_absent = |path: &&Path| {
            let found = self.top().join(path).symlink_metadata();
            found.is_err_and(|error| error.kind() == ErrorKind::NotFound)
                && disk::non_folder_above(self.top(), path).is_none()
        };
        // A file that we deleted is really gone, even if git has been told not to notice.
        let mut absent: Vec<_> =
            touched.difference(&deleted).map(PathBuf::as_path).filter(is_absent).collect();
        let mut omitted = TreeEdits::new();
        if !absent.is_empty() {
            let index = self.project.user_index()?;
            absent.retain(|&path| index.get(path).is_some_and(|file| file.is_assumed));
            omitted = self.import_tracked(&index, &absent)?;
        }
        let tree = self.edit_tree(&on_disk.tree, &omitted)?;
        Ok(CheckoutState { on_disk, tree, touched, omitted: omitted.into_keys().collect() })
    }

    /// Returns the tree that must be on disk for the user's git to see `merged`.
    ///
    /// An omitted file is written only if the merge changed it.
    pub(in crate::workspace) fn tree_on_disk(
        &self,
        checkout: &CheckoutState,
        merged: &str,
    ) -> Result<String> {
        if checkout.omitted.is_empty() {
            return Ok(merged.to_owned());
        }
        let kept = self.entries(merged)?;
        let deleted =
            git::display_paths(checkout.omitted.iter().filter(|path| !kept.contains_key(*path)));
        if !deleted.is_empty() {
            return Err(Error::NotCheckedOut { files: deleted });
        }
        let changed = self.changed_paths(&checkout.tree, merged)?;
        let unchanged = checkout.omitted.difference(&changed);
        self.edit_tree(merged, &unchanged.map(|path| (path.clone(), None)).collect())
    }

    /// Makes the change from `base` to `theirs` in `ours`, a tree of the user's files.
    ///
    /// Where both sides changed a file, `base` and `theirs` first take on the line endings and the
    /// mode of the user's version, as far as the user's git ignores those.
    pub(in crate::workspace) fn merge_into(
        &self,
        base: &str,
        ours: &str,
        theirs: &str,
    ) -> Result<TreeMerge> {
        let user_changes = UserChanges::between(&self.git, base, ours)?;
        let shared = FileDiff::between(&self.git, base, theirs)?.into_iter().filter_map(|diff| {
            let own = user_changes.version_of(&diff).filter(|own| own.entry.mode.is_regular())?;
            let is_same = diff.new.as_ref().is_some_and(|new| new.entry == own.entry);
            (!is_same).then_some((diff, own))
        });
        let original: Vec<_> = shared.collect();
        let mut aligned = original.clone();
        if !aligned.is_empty() {
            self.align_modes(&mut aligned);
            self.align_line_endings(&mut aligned)?;
        }
        let edits = |side: fn(&FileDiff) -> Option<&TreeFile>| -> TreeEdits {
            let pairs = original.iter().zip(&aligned);
            let pairs = pairs.filter_map(|((was, _), (is, _))| side(was).zip(side(is)));
            let changed = pairs.filter(|(was, is)| was.entry != is.entry);
            changed.map(|(_, is)| (is.path.clone(), Some(is.entry.clone()))).collect()
        };
        let base = self.edit_tree(base, &edits(|diff| diff.old.as_ref()))?;
        let theirs = self.edit_tree(theirs, &edits(|diff| diff.new.as_ref()))?;
        TreeMerge::three_way(&self.git, &base, ours, &theirs)
    }

    fn align_modes(&self, diffs: &mut [(FileDiff, &TreeFile)]) {
        if self.project.trusts_file_modes() {
            return;
        }
        for (FileDiff { old, new }, own) in diffs {
            // A change of mode is deliberate, and is still made where the file system allows it.
            if old.as_ref().zip(new.as_ref()).is_some_and(|(a, b)| a.entry.mode != b.entry.mode) {
                continue;
            }
            for file in old.iter_mut().chain(new).filter(|file| file.entry.mode.is_regular()) {
                file.entry.mode = own.entry.mode;
            }
        }
    }

    fn align_line_endings(&self, diffs: &mut [(FileDiff, &TreeFile)]) -> Result<()> {
        let paths: Vec<_> = diffs.iter().map(|(_, own)| own.path.as_path()).collect();
        let normalized = self.project.with_normalized_line_endings(&paths)?;
        if normalized.is_empty() {
            return Ok(());
        }
        let files = diffs.iter().map(|(_, own)| *own);
        let files: Vec<_> = files.filter(|own| normalized.contains(&own.path)).collect();
        let blobs: Vec<_> = files.iter().map(|file| file.entry.blob.as_str()).collect();
        let contents = self.read_blobs(&blobs)?;
        let endings: BTreeMap<_, _> = files
            .iter()
            .zip(&contents)
            .filter_map(|(own, contents)| Some((&own.path, LineEnding::of(contents)?)))
            .collect();
        let mut entries = Vec::new();
        for (FileDiff { old, new }, own) in diffs {
            if let Some(&ending) = endings.get(&own.path) {
                entries.extend(old.iter_mut().chain(new).map(|file| (&mut file.entry, ending)));
            }
        }
        self.convert_line_endings(entries)
    }
}
