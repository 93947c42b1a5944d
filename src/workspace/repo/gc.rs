//! Deletes runs, idle worktrees and unreferenced objects.

use std::fs;

use super::{Repo, refs_of};
use crate::environment::Variable;
use crate::paths::readable_entries;
use crate::workspace::apply::history::APPLY_HISTORY_FILE;
use crate::workspace::disk::{self, FileLock};
use crate::workspace::error::{Error, PathContext, Result};
use crate::workspace::worktree::filtered_history;
use crate::workspace::worktree::folders::WorktreeFolders;
use crate::workspace::worktree::slot::Slot;

/// An idle worktree that is about to be removed, as its teardown command needs to know it.
pub struct IdleWorktree {
    pub folders: WorktreeFolders,
    pub env: Vec<Variable>,
}

/// A callback that runs the teardown in a worktree. Its error says why that failed.
pub type Teardown<'a> = &'a dyn Fn(IdleWorktree) -> std::result::Result<(), String>;

/// What [`Repo::gc`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GcReport {
    /// How many worktrees were removed.
    pub worktrees: usize,
    /// Why an idle worktree had to stay, for each that did.
    pub problems: Vec<String>,
}

impl Repo {
    /// Drops a run's commits and records, and what it left in idle or reserved worktrees.
    ///
    /// This fails while the run has an interrupted transaction, which needs those commits.
    pub fn forget(&self, run: &str) -> Result<()> {
        let _objects_lock = self.lock_objects()?;
        let _project_lock = self.lock_project()?;
        if let Some(own) =
            self.unfinished_transactions()?.into_iter().find(|transaction| transaction.run == run)
        {
            return Err(Error::Interrupted(own));
        }
        for number in self.slots()? {
            self.with_slot(number, |mut slot| {
                let lease =
                    slot.record.lease.take_if(|lease| lease.owner.split('/').next() == Some(run));
                if lease.is_some() { slot.save_record().map(Some) } else { Ok(None) }
            })?;
        }
        let deletions = self
            .git
            .command(["for-each-ref", "--format=delete %(refname)", &refs_of(run)])
            .bytes()?;
        self.git.command(["update-ref", "--stdin"]).input(deletions).run()?;
        // A run that goes on from this one still needs to know what was applied.
        let records = readable_entries(self.record_path(run, ""));
        records
            .filter(|record| record.file_name() != APPLY_HISTORY_FILE)
            .try_for_each(|record| disk::remove(&record.path()))
    }

    /// Removes the worktrees that are neither leased nor reserved, and the objects that no run
    /// refers to.
    ///
    /// Uncommitted work is rescued first, and then `teardown` runs in the worktree. If either
    /// fails, the worktree stays.
    pub fn gc(&self, teardown: Option<Teardown<'_>>) -> Result<GcReport> {
        let mut collected = GcReport::default();
        for number in self.slots()? {
            match self.collect_slot(number, teardown) {
                Ok(removed) => collected.worktrees += usize::from(removed),
                Err(error) => collected.problems.push(format!("worktree {number} stays: {error}")),
            }
        }
        let is_leased =
            |number| self.slot_record(number).is_ok_and(|record| record.lease.is_some());
        if !self.slots()?.into_iter().any(is_leased) {
            disk::remove(&self.dir.join(filtered_history::FOLDER))?;
        }
        self.prune()?;
        Ok(collected)
    }

    /// Removes the worktree of one slot if it is idle, and returns whether it did.
    fn collect_slot(&self, number: u32, teardown: Option<Teardown<'_>>) -> Result<bool> {
        let objects_lock = self.lock_objects()?;
        let idle = self.with_slot(number, |mut slot| {
            let is_idle = !slot.record.is_reserved() && slot.index.folder.exists();
            if !is_idle {
                return Ok(None);
            }
            slot.end_lease()?;
            Ok(Some(slot))
        })?;
        drop(objects_lock);
        let Some(mut slot) = idle else { return Ok(false) };
        if let Some(teardown) = teardown {
            teardown(IdleWorktree::of(&slot)?).map_err(Error::Refused)?;
        }
        // The slot's own folder stays: others may be waiting on the locks in it.
        slot.record.setup = None;
        slot.record.setup_output = Default::default();
        slot.save_record()?;
        disk::remove(&slot.index.file)?;
        disk::remove(&slot.index.folder)?;
        disk::remove(&slot.caches())?;
        Ok(true)
    }

    fn prune(&self) -> Result<()> {
        let _alone = FileLock::exclusive(&self.dir.join("objects.lock"))?;
        // A leased worktree needs its commit even if its run has been forgotten meanwhile.
        let mut updates = self
            .git
            .command(["for-each-ref", "--format=delete %(refname)", "refs/slots"])
            .bytes()?;
        self.git.command(["update-ref", "--stdin"]).input(std::mem::take(&mut updates)).run()?;
        for number in self.slots()? {
            if let Some(lease) = self.slot_record(number)?.lease {
                updates.extend(format!("update refs/slots/{number} {}\n", lease.head).bytes());
            }
        }
        self.git.command(["update-ref", "--stdin"]).input(updates).run()?;
        // This index may name blobs that are about to go.
        disk::remove(&self.dir.join("index"))?;
        self.clear_scratch()?;
        self.git.command(["gc", "--quiet", "--force", "--prune=now"]).run()
    }

    /// Removes the scratch folders of killed processes. The caller must have the repository to
    /// itself.
    pub(in crate::workspace) fn clear_scratch(&self) -> Result<()> {
        let scratch = self.dir.join("tmp");
        let mut entries = fs::read_dir(&scratch).at(&scratch)?.flatten();
        entries.try_for_each(|entry| disk::remove(&entry.path()))
    }
}

impl IdleWorktree {
    fn of(slot: &Slot) -> Result<Self> {
        let folders = slot.folders();
        fs::create_dir_all(&folders.cwd).at(&folders.cwd)?;
        Ok(Self { folders, env: slot.variables() })
    }
}
