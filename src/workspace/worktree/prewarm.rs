//! Makes new worktrees faster to use, by creating them early and by copying another one's build
//! output.
//!
//! Only Cargo's target folder is copied, because Cargo notices by itself what is out of date there.
//! A virtualenv can't be moved, and other dependencies are installed from the set-up's downloads.

use std::fs;
use std::path::PathBuf;

use super::cleanup::is_cargo_target;
use super::slot::{Slot, SlotPurpose};
use crate::paths::copy_folder;
use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::Result;
use crate::workspace::repo::Repo;

/// The size of an index with some thousands of files. A smaller project is checked out quickly
/// enough without a spare worktree.
const LARGE_INDEX_BYTES: u64 = 256 << 10;

impl Repo {
    /// In a large project, makes a second worktree for agents unless there is one.
    pub fn prepare_spare_worktree(&self, commit: &Commit) -> Result<()> {
        let is_large =
            self.dir.join("index").metadata().is_ok_and(|index| index.len() >= LARGE_INDEX_BYTES);
        if is_large { self.prepare_worktrees(commit, 2) } else { Ok(()) }
    }

    /// Makes a first worktree for agents unless there is one. During a run it would get no build
    /// output, because the first check is using its own worktree at the same moment.
    pub fn prepare_first_worktree(&self, commit: &Commit) -> Result<()> {
        self.prepare_worktrees(commit, 1)
    }

    fn prepare_worktrees(&self, commit: &Commit, wanted: usize) -> Result<()> {
        if self.slots_for(SlotPurpose::Work)?.len() < wanted {
            let _objects_lock = self.lock_objects()?;
            self.prepare_slot(commit, None, SlotPurpose::Work)?.save_record()?;
        }
        Ok(())
    }

    fn slots_for(&self, purpose: SlotPurpose) -> Result<Vec<u32>> {
        let mut numbers = self.slots()?;
        numbers.retain(|&number| {
            self.slot_record(number).is_ok_and(|record| record.purpose == Some(purpose))
        });
        Ok(numbers)
    }
}

impl Slot {
    /// Copies the build output of an idle check's worktree, in which no agent has worked.
    ///
    /// Call it before the first checkout. The sources are then newer than anything built from other
    /// versions of them, which is how Cargo knows to build them again.
    pub fn inherit_build_output(&self) -> Result<()> {
        let repo = &self.repo;
        for number in
            repo.slots_for(SlotPurpose::Checks)?.into_iter().filter(|other| *other != self.number)
        {
            let Some(donor) = repo.with_slot(number, |slot| Ok(Some(slot)))? else { continue };
            let root = &donor.index.folder;
            let is_build_output = |path: &PathBuf| {
                disk::metadata_no_follow(root, path).is_some_and(|found| found.is_dir())
                    && is_cargo_target(&root.join(path))
            };
            let mut candidates =
                repo.project.prefix.ancestors().map(|folder| folder.join("target"));
            if let Some(target) = candidates.find(is_build_output) {
                let copy = self.index.folder.join(&target);
                // A partial copy would be worse than none.
                let draft = repo.scratch()?;
                disk::make_parent(&copy)?;
                let partial = draft.path().join("target");
                // Cargo's incremental state is large, and is for sources that will be built again.
                let _ = copy_folder(&root.join(&target), &partial, &["incremental"])
                    .and_then(|()| fs::rename(partial, &copy));
                break;
            }
        }
        Ok(())
    }
}
