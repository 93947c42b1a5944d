//! Removes from a check's worktree the untracked files that earlier commands left there.
//!
//! Git doesn't restore ignored files, so a stale object file or a generated module could let a
//! broken tree pass. A check starts from the recorded files, the `copy` files and a fresh run of
//! the set-up. Only three things survive:
//!
//! - Cargo's target folder, which Cargo invalidates correctly;
//! - what the user lists in `workspace.cache`;
//! - installed dependencies, as long as the lockfiles are the same and nothing has touched them
//!   since the set-up. The set-up still runs again, but has little to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::slot::Slot;
use crate::workspace::disk;
use crate::workspace::error::{PathContext, Result};

/// Folders that tools make among installed dependencies, to keep what they derive from the
/// project's own files.
const TOOL_CACHES: [&str; 4] = [".cache", ".tmp", ".vite", ".vite-temp"];

/// When to remove the untracked files that earlier commands left in a worktree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CleanupMode {
    /// Always remove them.
    Always,
    /// Keep them if they come from the same run and the same commit, so that a team's command can
    /// use what the command before it built.
    UnlessSameCommit,
}

/// What happens to Cargo's target folder and to the files in `workspace.cache`.
#[derive(Clone, Copy, PartialEq)]
enum CacheHandling {
    Keep,
    Remove,
}

/// The fingerprint of each folder of installed dependencies, by its path.
pub type DependencyFingerprints = BTreeMap<String, String>;

impl Slot {
    /// The dependencies that are installed in the worktree now.
    pub fn dependencies(&self) -> Result<DependencyFingerprints> {
        let root = &self.index.folder;
        let is_installed = |path: &PathBuf| {
            disk::metadata_no_follow(root, path).is_some_and(|found| found.is_dir())
                && (path.ends_with("node_modules") || root.join(path).join("pyvenv.cfg").is_file())
        };
        let folders = self.untracked_entries()?.into_iter().filter(is_installed);
        Ok(folders
            .map(|path| (path.display().to_string(), fingerprint(&root.join(path))))
            .collect())
    }

    /// Removes every untracked file except the `copy` files, the caches, and those of the
    /// `installed` dependencies that are unchanged.
    pub fn remove_untracked_except(&self, installed: &DependencyFingerprints) -> Result<()> {
        let root = &self.index.folder;
        let mut kept: BTreeSet<_> = self.record.copied.iter().map(PathBuf::from).collect();
        for (folder, expected) in installed {
            if fingerprint(&root.join(folder)) == *expected {
                let caches = TOOL_CACHES.iter().map(|cache| Path::new(folder).join(cache));
                for cache in caches.filter(|cache| disk::metadata_no_follow(root, cache).is_some())
                {
                    self.remove_unless_kept(&cache, &kept, CacheHandling::Keep)?;
                }
                kept.insert(folder.into());
            }
        }
        let untracked = self.untracked_entries()?;
        untracked
            .iter()
            .try_for_each(|path| self.remove_unless_kept(path, &kept, CacheHandling::Keep))
    }

    /// Whether the worktree has an untracked file other than the `copy` files.
    pub fn has_untracked_files(&self) -> Result<bool> {
        let list = self.index.git.command(["ls-files", "-z", "--others", "--directory"]);
        let untracked = list.args(["--no-empty-directory"]).paths()?;
        let holds_copy = |path: &PathBuf| {
            self.record.copied.iter().any(|copy| Path::new(copy).starts_with(path))
        };
        Ok(!untracked.iter().all(holds_copy))
    }

    /// Removes every untracked file except the `copy` files, and also removes the worktree's layer
    /// of the package caches.
    pub fn remove_all_untracked(&self) -> Result<()> {
        disk::remove(&self.caches())?;
        let kept = self.record.copied.iter().map(PathBuf::from).collect();
        let untracked = self.untracked_entries()?;
        untracked
            .iter()
            .try_for_each(|path| self.remove_unless_kept(path, &kept, CacheHandling::Remove))
    }

    /// The untracked files and the outermost untracked folders, whether git ignores them or not.
    pub fn untracked_entries(&self) -> Result<Vec<PathBuf>> {
        let listed =
            self.index.git.command(["ls-files", "-z", "--others", "--directory"]).paths()?;
        Ok(listed.iter().map(|path| path.components().collect()).collect())
    }

    fn remove_unless_kept(
        &self,
        path: &Path,
        kept: &BTreeSet<PathBuf>,
        caches: CacheHandling,
    ) -> Result<()> {
        let whole = self.index.folder.join(path);
        if kept.contains(path) || (caches == CacheHandling::Keep && self.repo.caches.matches(path))
        {
            return Ok(());
        }
        if !whole.symlink_metadata().at(&whole)?.is_dir() {
            return disk::remove(&whole);
        }
        if caches == CacheHandling::Keep && is_cargo_target(&whole) {
            return Ok(());
        }
        // The entries of a folder can be removed only if its owner may list it and write to it.
        if fs::read_dir(&whole).is_err() || whole.metadata().at(&whole)?.mode() & 0o200 == 0 {
            fs::set_permissions(&whole, fs::Permissions::from_mode(0o700)).at(&whole)?;
        }
        for entry in fs::read_dir(&whole).at(&whole)? {
            self.remove_unless_kept(&path.join(entry.at(&whole)?.file_name()), kept, caches)?;
        }
        // This fails if something inside was kept.
        let _ = fs::remove_dir(&whole);
        Ok(())
    }
}

pub fn is_cargo_target(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").is_file() && folder.join(".rustc_info.json").is_file()
}

/// Returns a hash that changes whenever a file in the folder is added, removed or written.
fn fingerprint(folder: &Path) -> String {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        let is_tool_cache = TOOL_CACHES.iter().any(|cache| entry.file_name() == *cache);
        entry.file_name() != "__pycache__" && !(entry.depth() == 1 && is_tool_cache)
    });
    let mut hash = Sha256::new();
    for entry in walk.build().flatten() {
        if let Some(file) = entry.metadata().ok().filter(|found| !found.is_dir()) {
            hash.update(entry.path().as_os_str().as_encoded_bytes());
            hash.update(format!("\0{} {} {}\0", file.len(), file.mtime(), file.mtime_nsec()));
        }
    }
    hex::encode(hash.finalize())
}
