//! Reads the files of a worktree while its owner is still working there.
//!
//! This takes none of the slot's locks, and writes neither its index nor its record. As for a
//! commit, git runs on the private repository, so the worktree's own `.git` is never consulted.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::turn::Commit;
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::index::Index;
use crate::workspace::repo::Repo;

/// The record of the work in progress that a host has last sent for a step.
const COPIED_PROGRESS: &str = "copied-progress.json";

impl Repo {
    /// Notes what [`Repo::work_in_progress`] has returned on the host where `owner` works.
    pub fn save_copied_progress(&self, owner: &str, commit: &Commit) -> Result<()> {
        self.save_record(owner, COPIED_PROGRESS, commit)
    }

    /// Returns a commit of the files that `owner` has in a slot now. If the owner has left the
    /// slot, it returns the last commit of that lease, if there is one.
    ///
    /// No ref points to a new commit, so the caller must [pin](Repo::pin) what it keeps.
    pub fn work_in_progress(&self, slot: u32, owner: &str) -> Result<Option<Commit>> {
        if let Some(copied) = self.load_record(owner, COPIED_PROGRESS)? {
            return Ok(Some(copied));
        }
        let _objects_lock = self.lock_objects()?;
        let record = self.slot_record(slot)?;
        if let Some(lease) = &record.lease
            && lease.owner == owner
        {
            let scratch = self.scratch()?;
            let own = self.slot_index(slot);
            let index = Index::new(&self.git, scratch.path().join("index"), &own.folder);
            copy_index(&own.file, &index.file).at(&own.file)?;
            let tree = record.write_work_tree(self, &index, &lease.head);
            // The slot may have passed to another owner while its files were read.
            if self.slot_record(slot)?.is_owned_by(owner) {
                return self.commit_work_in_progress(&tree?, &lease.head).map(Some);
            }
        }
        Ok(self.past_lease(owner)?.map(|lease| lease.head))
    }

    /// Commits `tree` on top of `parent` without a ref, or returns `parent` if nothing differs.
    pub(in crate::workspace) fn commit_work_in_progress(
        &self,
        tree: &str,
        parent: &Commit,
    ) -> Result<Commit> {
        if self.changed_paths(&parent.0, tree)?.is_empty() {
            return Ok(parent.clone());
        }
        self.git.commit(tree, &[&parent.0], "Work in progress").map(Commit)
    }
}

/// Copies an index, if it exists, with its modification time. Git needs that time to notice a file
/// that was edited in the same second as it was checked out.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = match File::open(from) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let mut copy = File::create(to)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(source.metadata()?.modified()?)
}
