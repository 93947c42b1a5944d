//! Keeps track of the user's ignored files while a run works in place.
//!
//! In a worktree, an agent never has the only copy of anything. In place it can overwrite a file
//! that git ignores, such as `.env` or a local database, so such files are recorded too:
//!
//! - the run's first snapshot holds the ignored files that exist, except for caches, build output
//!   and whatever is too large to copy;
//! - any other file is added when a file tool is about to write it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};

use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::Result;
use crate::workspace::project::FileListing;
use crate::workspace::repo::Repo;

/// Folders that tools fill, and can fill again.
const GENERATED: &[&str] = &[
    "node_modules",
    "bower_components",
    "vendor",
    "target",
    "build",
    "dist",
    "out",
    "coverage",
    "__pycache__",
    "site-packages",
    "Pods",
    "DerivedData",
    ".cache",
    ".direnv",
    ".gradle",
    ".next",
    ".nuxt",
    ".parcel-cache",
    ".svelte-kit",
    ".terraform",
    ".tox",
    ".nox",
    ".turbo",
    ".hg",
    ".jj",
    ".svn",
    ".git",
];
/// The largest ignored file that is recorded, and the limits for all of them together.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 5_000;
const TARGETS: &str = "tool-targets.json";

/// The files that one step's file tools were about to write, and that its first commit lacked.
#[derive(Serialize, Deserialize)]
struct ToolTargets {
    /// The commit that the step began with.
    began: Commit,
    /// The commit `began`, with each of the files as it was before the tool wrote it.
    before: Commit,
    paths: BTreeSet<PathBuf>,
}

impl Repo {
    /// Returns the ignored files that a run in place records from its start. If they exceed the
    /// limits, those nearest to the root are chosen.
    pub(in crate::workspace) fn ignored_files(&self, listing: &FileListing) -> BTreeSet<PathBuf> {
        let mut walk = WalkBuilder::new(self.top());
        walk.standard_filters(false).filter_entry(|entry| {
            let is_generated = GENERATED.iter().any(|name| entry.file_name() == *name)
                || ["CACHEDIR.TAG", "pyvenv.cfg"]
                    .iter()
                    .any(|sign| entry.path().join(sign).exists());
            entry.depth() == 0
                || !(entry.file_type().is_some_and(|kind| kind.is_dir()) && is_generated)
        });
        let mut found: Vec<_> = (walk.build().flatten())
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .filter_map(|entry| Some(entry.path().strip_prefix(self.top()).ok()?.to_owned()))
            .filter(|path| !listing.files.contains(path) && self.is_project_file(path))
            .collect();
        found.sort_by_cached_key(|path| (path.iter().count(), path.clone()));

        let mut files = BTreeSet::new();
        let mut bytes = 0;
        for path in found {
            let size =
                disk::metadata_no_follow(self.top(), &path).map_or(u64::MAX, |file| file.len());
            if size <= MAX_FILE_BYTES && bytes + size <= MAX_BYTES && files.len() < MAX_FILES {
                bytes += size;
                files.insert(path);
            }
        }
        files
    }

    /// Records an ignored file before a file tool of `owner` writes it, so that the write can be
    /// undone. Its contents are saved unless the commit that the step `began` with already has
    /// them.
    pub fn record_before_write(&self, owner: &str, began: &Commit, path: &Path) -> Result<()> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        let mut targets = self.tool_targets(owner, began)?;
        // A file that git doesn't ignore is recorded like any other.
        if !self.is_project_file(path)
            || targets.paths.contains(path)
            || !self.may_be_missing_from_snapshot(path)
        {
            return Ok(());
        }
        targets.paths.insert(path.to_owned());
        let recorded = self.entries(&targets.before.0)?;
        if !recorded.contains_key(path) && disk::metadata_no_follow(self.top(), path).is_some() {
            let now =
                self.read_project(&targets.paths.iter().chain(recorded.keys()).cloned().collect())?;
            let file = self.entries(&now.tree)?.remove(path);
            let tree = self.edit_tree(&targets.before.0, &[(path.to_owned(), file)].into())?;
            targets.before =
                self.commit_if_changed(&tree, &targets.before, "An ignored file", owner)?.commit;
        }
        disk::save(&self.record_path(owner, TARGETS), &targets)
    }

    /// Returns the commit that `owner`'s changes are measured from, given the commit that it
    /// `began` with. Also returns the ignored files that its file tools have written.
    pub(in crate::workspace) fn start_of_changes(
        &self,
        owner: &str,
        began: &Commit,
    ) -> Result<(Commit, BTreeSet<PathBuf>)> {
        self.tool_targets(owner, began).map(|targets| (targets.before, targets.paths))
    }

    fn tool_targets(&self, owner: &str, began: &Commit) -> Result<ToolTargets> {
        let stored: Option<ToolTargets> = disk::load(&self.record_path(owner, TARGETS))?;
        let none = || ToolTargets { began: began.clone(), before: began.clone(), paths: [].into() };
        Ok(stored.filter(|targets| targets.began == *began).unwrap_or_else(none))
    }

    /// Whether a snapshot may leave the file out. The answer is yes if there is no repository to
    /// ask.
    fn may_be_missing_from_snapshot(&self, path: &Path) -> bool {
        let Some(git) = self.project.git().filter(|_| self.may_commit(path)) else { return true };
        let ignored =
            git.command(["check-ignore", "-z", "--stdin"]).input_paths([Path::new(".").join(path)]);
        ignored.yes_or_no().map_or(true, |(is_ignored, _)| is_ignored)
    }
}
