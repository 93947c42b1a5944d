//! Puts a commit together from the files of other commits, without a worktree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Repo;
use super::tree::{TreeEdits, TreeEntry};
use crate::text::decode;
use crate::turn::Commit;
use crate::workspace::disk::FileLock;
use crate::workspace::error::Result;
use crate::workspace::git::path_diff::{FileMode, PathDiff};

/// A tree of the private repository that is being edited.
pub struct TreeBuilder<'a> {
    repo: &'a Repo,
    tree: String,
    /// Keeps the new objects from being pruned before they are committed.
    _objects_lock: FileLock,
}

impl Repo {
    /// Starts a tree with the files of `commit`.
    pub fn tree_builder(&self, commit: &Commit) -> Result<TreeBuilder<'_>> {
        Ok(TreeBuilder { repo: self, tree: commit.0.clone(), _objects_lock: self.lock_objects()? })
    }
}

impl TreeBuilder<'_> {
    /// Gives each path on which two commits of `source` differ the version that it has in `to`.
    /// `source` may be another private repository.
    pub fn apply_changes(&mut self, source: &Repo, from: &Commit, to: &Commit) -> Result<()> {
        let mut edits = TreeEdits::new();
        let mut written = Vec::new();
        for PathDiff { path, after, blob, .. } in PathDiff::between(&source.git, &from.0, &to.0)? {
            match after.filter(|&mode| mode != FileMode::Submodule) {
                Some(mode) => written.push((path, mode, blob)),
                None => drop(edits.insert(path, None)),
            }
        }
        let blobs: Vec<_> = written.iter().map(|(_, _, blob)| blob.as_str()).collect();
        let copies = self.repo.write_blobs(&source.read_blobs(&blobs)?)?;
        for ((path, mode, _), blob) in written.into_iter().zip(copies) {
            edits.insert(path, Some(TreeEntry { mode, blob }));
        }
        self.tree = self.repo.edit_tree(&self.tree, &edits)?;
        Ok(())
    }

    pub fn paths_differing_from(&self, commit: &Commit) -> Result<BTreeSet<PathBuf>> {
        self.repo.changed_paths(&self.tree, &commit.0)
    }

    /// The text of a file, or `None` if there is no regular file at `path`.
    pub fn text_of(&self, path: &Path) -> Result<Option<String>> {
        let tree = Commit(self.tree.clone());
        if !self.repo.has_regular_file(&tree, path)? {
            return Ok(None);
        }
        Ok(Some(decode(&self.repo.contents(&tree, path.as_os_str())?).into_owned()))
    }

    /// Puts a file that is not executable at `path`.
    pub fn write(&mut self, path: &Path, text: String) -> Result<()> {
        let blob = self.repo.write_blobs(&[text.into_bytes()])?.pop();
        let entry = blob.map(|blob| TreeEntry { mode: FileMode::File, blob });
        self.tree = self.repo.edit_tree(&self.tree, &[(path.to_owned(), entry)].into())?;
        Ok(())
    }

    /// Gives `paths` the versions that they have in `commit`, and removes those that it lacks.
    pub fn take_from(&mut self, commit: &Commit, paths: &BTreeSet<PathBuf>) -> Result<()> {
        self.tree = self.repo.take_paths(&self.tree, &commit.0, paths)?;
        Ok(())
    }

    /// Commits the tree with no parent, and with no link to the user's history.
    pub fn commit(self, message: &str, ref_prefix: &str) -> Result<Commit> {
        self.repo.first_commit(&self.tree, message, None, ref_prefix)
    }
}
