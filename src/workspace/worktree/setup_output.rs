//! Keeps what the set-up makes out of a run's changes, whether or not git ignores it.
//!
//! After the set-up, each file that differs from the commit is noted with its size and times. It
//! counts as work only once something has written it again. Installed dependencies never count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::slot::Slot;
use crate::permissions::matches_wildcard;
use crate::workspace::disk;
use crate::workspace::error::{PathContext, Result};

/// The files in which a project lists what it depends on.
const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "Gemfile",
    "Pipfile",
    "*.gemspec",
    "build.gradle*",
    "composer.json",
    "go.mod",
    "package.json",
    "pnpm-workspace.yaml",
    "pyproject.toml",
];

/// The files that a package manager derives from the manifests.
const LOCKFILES: &[&str] = &[
    "*.lock",
    "*.lockb",
    "*.lockfile",
    "*-lock.json",
    "*-lock.yaml",
    "go.sum",
    "npm-shrinkwrap.json",
];

/// Whether a file lists a project's dependencies, as `package.json` does.
pub fn is_manifest(path: impl AsRef<Path>) -> bool {
    has_name(path.as_ref(), MANIFESTS)
}

/// Whether a file is a package manager's lockfile.
pub fn is_lockfile(path: impl AsRef<Path>) -> bool {
    has_name(path.as_ref(), LOCKFILES)
}

fn has_name(path: &Path, patterns: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    patterns.iter().any(|pattern| matches_wildcard(pattern, &name))
}

/// The files that the set-up has left in a worktree, which git would otherwise report as changes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SetupOutput {
    /// The folders of installed dependencies and build output.
    folders: BTreeSet<String>,
    /// Each other file that the set-up made, changed or removed, with its fingerprint afterwards.
    files: BTreeMap<String, String>,
    /// The paths in `files` that the commit has too.
    tracked: BTreeSet<String>,
}

/// What becomes of the set-up's changes to the project's lockfiles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockfileChanges {
    /// Leave the changes out. They come from something on this machine, such as another version of
    /// the package manager.
    Ignore,
    /// Commit the changes. They follow from an agent's change to a manifest, and so are part of the
    /// work.
    Keep,
}

impl SetupOutput {
    /// Whether this path in the worktree `root` is as the set-up left it.
    pub fn covers(&self, root: &Path, path: &Path) -> bool {
        if self.folders.is_empty() && self.files.is_empty() {
            return false;
        }
        path.ancestors().any(|folder| self.folders.contains(&*folder.to_string_lossy()))
            || self
                .files
                .get(&*path.to_string_lossy())
                .is_some_and(|recorded| *recorded == file_fingerprint(root, path))
    }

    /// The paths that the commit doesn't have.
    pub fn untracked(&self) -> impl Iterator<Item = &String> {
        self.folders.iter().chain(self.files.keys().filter(|path| !self.tracked.contains(*path)))
    }

    pub fn tracked(&self) -> impl Iterator<Item = &String> {
        self.tracked.iter()
    }
}

impl Slot {
    /// Records everything that differs from the index as the set-up's output.
    pub fn find_setup_output(&self, lockfiles: LockfileChanges) -> Result<SetupOutput> {
        let root = &self.index.folder;
        let mut output = SetupOutput::default();
        let name = |path: &Path| path.to_string_lossy().into_owned();
        let (changed, gone) = self.index.changed_and_deleted()?;
        for path in changed.iter().chain(&gone) {
            if lockfiles == LockfileChanges::Ignore || !is_lockfile(path) {
                output.tracked.insert(name(path));
                output.files.insert(name(path), file_fingerprint(root, path));
            }
        }
        let mut kinds = BTreeMap::<PathBuf, bool>::new();
        for path in self.index.untracked()?.iter().filter(|path| self.may_commit(path)) {
            let mut is_generated = |folder: &&Path| {
                *kinds
                    .entry(folder.to_path_buf())
                    .or_insert_with(|| is_generated(&root.join(folder)))
            };
            match disk::parents(path).filter(|folder| is_generated(folder)).min() {
                Some(folder) => {
                    output.folders.insert(name(folder));
                }
                None => {
                    output.files.insert(name(path), file_fingerprint(root, path));
                }
            }
        }
        Ok(output)
    }

    /// Replaces each link to the same file of the checkout by a copy. In the sandbox the worktree
    /// is at the checkout's path, so such a link would lead to itself.
    pub fn copy_linked_files(&self) -> Result<()> {
        for path in self.untracked_entries()? {
            let link = self.index.folder.join(&path);
            let original = self.repo.top().join(&path);
            if link.read_link().is_ok_and(|target| target == original) && original.is_file() {
                disk::remove(&link)?;
                fs::copy(&original, &link).at(&original)?;
            }
        }
        Ok(())
    }

    /// Gives the tracked files that the set-up changed the contents that the index has for them.
    pub fn undo_setup_changes(&mut self) -> Result<()> {
        let output = std::mem::take(&mut self.record.setup_output);
        if output.tracked.is_empty() {
            return Ok(());
        }
        let known = self.index.paths()?;
        self.index.export(output.tracked().filter(|path| known.contains(Path::new(path))))
    }
}

/// Whether only tools write to this folder.
fn is_generated(folder: &Path) -> bool {
    has_name(folder, &["node_modules", "__pycache__", "*.egg-info", ".pnpm-store"])
        || ["pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt"]
            .iter()
            .any(|marker| folder.join(marker).exists())
}

/// Returns a fingerprint that changes whenever the file is written, replaced or removed.
fn file_fingerprint(root: &Path, path: &Path) -> String {
    let describe = |file: fs::Metadata| {
        format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
    };
    disk::metadata_no_follow(root, path).map(describe).unwrap_or_default()
}
