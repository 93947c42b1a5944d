//! Keeps the edits that the operator makes by hand until their run has taken them.
//!
//! A `try` can be killed, and the command that hands its edits to the run can be refused or never
//! reach the run's host. In each case, the owner's next worktree starts with those edits.

use std::path::PathBuf;

use super::Worktree;
use super::slot::Lease;
use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::Result;
use crate::workspace::merge::MergeOutcome;
use crate::workspace::repo::Repo;

/// The commits before and after some edits.
type Edits = (Commit, Commit);

/// The owner of the worktrees that `try` leases for a run.
pub fn try_owner(run: &str) -> String {
    format!("{run}/try")
}

impl Repo {
    /// Whether any edits are kept for this owner, including those of a `try` that was killed.
    pub fn has_try_edits(&self, owner: &str) -> Result<bool> {
        self.recover(owner)?;
        Ok(!self.try_edits(owner)?.is_empty())
    }

    /// The commit that the owner's next worktree must hold, so that the oldest kept edits fit on it.
    ///
    /// That is `result`, unless they conflict with it. Then it is the commit on which they were made,
    /// so that the run meets the conflict when it takes them, and asks about it.
    pub fn base_for_try_edits(&self, owner: &str, result: &Commit) -> Result<Commit> {
        let Some((before, after)) = self.try_edits(owner)?.into_iter().next() else {
            return Ok(result.clone());
        };
        Ok(match self.cherry_pick(result, &before, &after, None, owner)? {
            MergeOutcome::Clean(_) => result.clone(),
            MergeOutcome::Conflict { .. } => before,
        })
    }

    pub fn keep_try_edits(&self, owner: &str, before: &Commit, after: &Commit) -> Result<()> {
        let mut edits = self.try_edits(owner)?;
        edits.push((before.clone(), after.clone()));
        disk::save(&self.try_edits_file(owner), &edits)
    }

    /// Forgets the edits that the run has taken. `is_taken` is given the commit after each.
    pub fn forget_try_edits(&self, owner: &str, is_taken: impl Fn(&Commit) -> bool) -> Result<()> {
        let (taken, rest): (Vec<_>, Vec<_>) =
            self.try_edits(owner)?.into_iter().partition(|(_, after)| is_taken(after));
        if taken.is_empty() { Ok(()) } else { disk::save(&self.try_edits_file(owner), &rest) }
    }

    pub(super) fn try_edits(&self, owner: &str) -> Result<Vec<Edits>> {
        disk::load(&self.try_edits_file(owner))
    }

    fn try_edits_file(&self, owner: &str) -> PathBuf {
        self.record_path(owner, "cut-off.json")
    }
}

impl Worktree {
    /// Restores, uncommitted, the edits that were kept for this worktree's owner. Those that conflict
    /// with the worktree stay kept for the next lease, and this returns whether there are any.
    pub fn restore_try_edits(&self) -> Result<bool> {
        let slot = self.locked();
        let Some(Lease { owner, head, .. }) = &slot.record.lease else { return Ok(false) };
        let repo = &slot.repo;
        let mut tip = head.clone();
        let _objects_lock = repo.lock_objects()?;
        let mut conflicting = Vec::new();
        for (before, after) in repo.try_edits(owner)? {
            match repo.cherry_pick(&tip, &before, &after, None, owner)? {
                MergeOutcome::Clean(commit) => tip = commit,
                MergeOutcome::Conflict { .. } => conflicting.push((before, after)),
            }
        }
        slot.index.switch(Some(&head.0), &tip.0, |path| slot.is_work(path))?;
        disk::save(&repo.try_edits_file(owner), &conflicting)?;
        Ok(!conflicting.is_empty())
    }
}
