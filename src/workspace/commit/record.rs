//! Remembers what has been committed of each run.
//!
//! A record says only what may be on a branch. Whether it still is, is judged from the branch.

use serde::{Deserialize, Serialize};

use crate::turn::Commit;
use crate::workspace::disk;
use crate::workspace::error::Result;
use crate::workspace::repo::Repo;

/// The file that holds a run's records, oldest first.
const COMMITS_FILE: &str = "commits.json";

/// One occasion on which a run was committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitRecord {
    pub branch: String,
    /// Whether the run made that branch.
    pub is_own_branch: bool,
    /// The id of the last commit that was made, in the user's repository.
    pub tip: String,
    /// The ids of all the commits that were made.
    pub commits: Vec<String>,
    pub is_pushed: bool,
    /// The run's base and result at the time.
    pub base: Commit,
    pub result: Commit,
    /// The branch's files before the run's changes, with them, and as the hooks then left them.
    pub(super) before: Commit,
    pub(super) before_hooks: Commit,
    pub(super) after_hooks: Commit,
}

impl Repo {
    /// The occasions on which the run was committed, oldest first.
    pub fn commit_records(&self, run: &str) -> Result<Vec<CommitRecord>> {
        disk::load(&self.record_path(run, COMMITS_FILE))
    }

    /// Notes that the run's commits on this branch have been pushed.
    pub fn mark_pushed(&self, run: &str, branch: &str) -> Result<()> {
        let mut records = self.commit_records(run)?;
        for record in records.iter_mut().filter(|record| record.branch == branch) {
            record.is_pushed = true;
        }
        disk::save(&self.record_path(run, COMMITS_FILE), &records)
    }

    /// Adds a record, and then calls `move_branch`. The record is taken back if that fails.
    ///
    /// In this order, a crash can't leave a branch that the run no longer knows as its own.
    pub(super) fn with_commit_record(
        &self,
        run: &str,
        record: CommitRecord,
        move_branch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let file = self.record_path(run, COMMITS_FILE);
        let mut records = self.commit_records(run)?;
        records.push(record);
        disk::save(&file, &records)?;
        move_branch().inspect_err(|_| {
            records.pop();
            // A record of a commit that no branch has is ignored when the next one is planned.
            let _ = disk::save(&file, &records);
        })
    }
}
