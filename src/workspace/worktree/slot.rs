//! A slot is a numbered, reusable folder for a worktree, with a record of whose work is in it.
//!
//! The record holds a lease from before anyone can write in the worktree until its contents are in
//! a commit. So whoever next gets the slot's lock knows whether there is work to rescue, and for
//! whom.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::cleanup::DependencyFingerprints;
use super::setup_output::{SetupOutput, is_lockfile, is_manifest};
use crate::turn::Commit;
use crate::workspace::disk::{self, FileLock};
use crate::workspace::error::{PathContext, Result};
use crate::workspace::git::index::{Attempt, Index};
use crate::workspace::repo::{Repo, SavedCommit};

/// For this long after a lease has ended with everything committed, the worktree is assumed not to
/// have been edited by hand.
const RECENT: SignedDuration = SignedDuration::from_millis(500);

/// The stored state of a slot.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SlotRecord {
    #[serde(rename = "tenant")]
    pub lease: Option<Lease>,
    /// The `workspace.copy` files that were put in the worktree.
    pub copied: Vec<String>,
    /// The set-up that last succeeded in the worktree.
    pub setup: Option<SetupRecord>,
    #[serde(default)]
    pub setup_output: SetupOutput,
    /// What the slot is used for. Its first lease sets this, and it never changes.
    pub purpose: Option<SlotPurpose>,
    /// The run and the commit for which a check's worktree was last cleaned. Its untracked files
    /// come from their commands.
    #[serde(default, rename = "leftovers_of")]
    pub cleaned_for: Option<(String, Commit)>,
}

/// What a slot is used for. Each use has its own slots, so that none sees the ignored files of
/// another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SlotPurpose {
    Work,
    Checks,
    #[serde(rename = "trials")]
    Try,
}

/// One owner's use of a worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub owner: String,
    pub since: Timestamp,
    /// The commit that the owner's work is measured from.
    pub start: Commit,
    /// The latest commit of the worktree.
    pub head: Commit,
    /// Whether the worktree is reserved, as it is, until its owner reclaims it.
    #[serde(rename = "parked")]
    pub is_reserved: bool,
    /// When the lease ended, if nothing had run in the worktree since `head` was made.
    #[serde(default)]
    pub ended_clean: Option<Timestamp>,
}

/// The record of a set-up that has succeeded in a worktree.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetupRecord {
    /// The hash of the set-up command and the lockfiles.
    pub digest: String,
    /// The files that the set-up made and git doesn't ignore. If one is gone, the set-up must run
    /// again.
    pub made: Vec<String>,
    /// The dependencies that the set-up installed, if this is a check's worktree.
    #[serde(default)]
    pub dependencies: DependencyFingerprints,
}

/// A slot that this thread has locked.
pub struct Slot {
    pub number: u32,
    pub record: SlotRecord,
    pub index: Index,
    pub repo: Repo,
    _lock: FileLock,
}

impl SlotRecord {
    pub fn is_reserved(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.is_reserved)
    }

    pub fn is_owned_by(&self, owner: &str) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.owner == owner)
    }

    fn may_commit(&self, repo: &Repo, path: &Path) -> bool {
        repo.may_commit(path) && !self.copied.iter().any(|copy| path == copy)
    }

    fn is_work(&self, repo: &Repo, root: &Path, path: &Path) -> bool {
        self.may_commit(repo, path) && !self.setup_output.covers(root, path)
    }

    /// Stages the owner's work in `index`, and returns the tree. `head` is the worktree's latest
    /// commit.
    pub(super) fn write_work_tree(
        &self,
        repo: &Repo,
        index: &Index,
        head: &Commit,
    ) -> Result<String> {
        index.retry_with_empty_index(|attempt| {
            if attempt == Attempt::Retry || !index.file.exists() {
                index.read_tree(&head.0)?;
            }
            index.stage_changes(
                |path| self.is_work(repo, &index.folder, path),
                |edited| self.leave_out_setup_changes(&index.folder, edited),
            )?;
            index.write_tree()
        })
    }

    /// Removes the set-up's changes from a list of edited files. A lockfile stays, whoever wrote
    /// it, if the owner has changed a manifest too.
    fn leave_out_setup_changes(&self, root: &Path, edited: &mut Vec<PathBuf>) {
        let is_setups = |path: &PathBuf| self.setup_output.covers(root, path);
        let follows_manifest = edited.iter().any(|path| is_manifest(path) && !is_setups(path));
        edited.retain(|path| !is_setups(path) || (follows_manifest && is_lockfile(path)));
    }
}

impl Repo {
    /// Locks a slot if it is free and runs `then` on it.
    ///
    /// Others who want the slot wait for `then`, so they never mistake a rescue under way for a
    /// live lease.
    pub(in crate::workspace) fn with_slot<T>(
        &self,
        number: u32,
        then: impl FnOnce(Slot) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let folder = self.slot_folder(number);
        fs::create_dir_all(&folder).at(&folder)?;
        let _gate = FileLock::exclusive(&folder.join("gate.lock"))?;
        let Some(lease) = FileLock::try_exclusive(&folder.join("lease.lock"))? else {
            return Ok(None);
        };
        then(Slot {
            number,
            record: self.slot_record(number)?,
            index: self.slot_index(number),
            repo: self.clone(),
            _lock: lease,
        })
    }

    /// The index of a slot's worktree. Only the holder of the slot's lock may run git on it.
    pub(super) fn slot_index(&self, number: u32) -> Index {
        let folder = self.slot_folder(number);
        // Tools name things after the folder they run in, so the worktree gets the name of the
        // user's folder.
        let root = folder.join("work").join(self.top().file_name().unwrap_or_default());
        Index::new(&self.git, folder.join("index"), &root)
    }

    /// The numbers of the slots that exist, in order.
    pub(in crate::workspace) fn slots(&self) -> Result<Vec<u32>> {
        let folder = self.dir.join("slots");
        let entries = fs::read_dir(&folder).at(&folder)?.flatten();
        let mut numbers: Vec<u32> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(in crate::workspace) fn slot_record(&self, number: u32) -> Result<SlotRecord> {
        disk::load(&self.slot_folder(number).join("record.json"))
    }

    pub(in crate::workspace) fn slot_folder(&self, number: u32) -> PathBuf {
        self.dir.join("slots").join(number.to_string())
    }

    /// The owner's latest lease among those whose slots were vacated.
    pub(in crate::workspace) fn past_lease(&self, owner: &str) -> Result<Option<Lease>> {
        disk::load(&self.record_path(owner, "lease.json"))
    }
}

impl Slot {
    pub fn save_record(&self) -> Result<()> {
        disk::save(&self.repo.slot_folder(self.number).join("record.json"), &self.record)
    }

    /// An empty folder, on which the sandbox mounts the user's git objects when it hides their
    /// checkout.
    pub fn objects_mount_point(&self) -> PathBuf {
        self.repo.slot_folder(self.number).join("borrowed-objects")
    }

    /// Whether an untracked file may enter a commit. A `copy` file may not, even if
    /// `workspace.copy` has changed since it was copied.
    pub fn may_commit(&self, path: &Path) -> bool {
        self.record.may_commit(&self.repo, path)
    }

    /// Whether an untracked file is the owner's work: it may be committed, and isn't the set-up's
    /// output.
    pub fn is_work(&self, path: &Path) -> bool {
        self.record.is_work(&self.repo, &self.index.folder, path)
    }

    /// Commits what differs from `head`.
    pub fn commit_changes(
        &self,
        head: &Commit,
        message: &str,
        ref_prefix: &str,
    ) -> Result<SavedCommit> {
        let Self { index, repo, .. } = self;
        fs::create_dir_all(&index.folder).at(&index.folder)?;
        let tree = self.record.write_work_tree(repo, index, head)?;
        repo.commit_if_changed(&tree, head, message, ref_prefix)
    }

    /// Ends the slot's lease, and commits what its owner left so that the worktree may be
    /// overwritten.
    ///
    /// Returns the commit that the worktree is now known to match.
    pub fn end_lease(&mut self) -> Result<Option<Commit>> {
        let Some(mut lease) = self.record.lease.clone() else { return Ok(None) };
        // Someone who clears out the state folder doesn't mean to delete every file of the project.
        let is_there = self.index.folder.exists();
        if is_there {
            let is_recent = |time| {
                (SignedDuration::ZERO..RECENT).contains(&Timestamp::now().duration_since(time))
            };
            let rescued = match lease.ended_clean.take() {
                Some(time) if is_recent(time) => lease.head.clone(),
                _ => {
                    self.commit_changes(&lease.head, "Rescue unfinished work", &lease.owner)?.commit
                }
            };
            if self.record.purpose == Some(SlotPurpose::Try) && rescued != lease.head {
                self.repo.keep_try_edits(&lease.owner, &lease.head, &rescued)?;
            }
            lease.head = rescued;
            self.rescue_agents_commits(&lease);
        }
        if self.repo.past_lease(&lease.owner)?.is_none_or(|past| past.since <= lease.since) {
            disk::save(&self.repo.record_path(&lease.owner, "lease.json"), &lease)?;
        }
        self.record.lease = None;
        self.save_record()?;
        Ok(is_there.then_some(lease.head))
    }
}
