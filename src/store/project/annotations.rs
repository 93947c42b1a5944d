//! What the operator has set for a run, and no hub writes: its title, whether it is archived,
//! applied or discarded, and its pull request.
//!
//! Each run has at most one file, `board/RUN.annotations`. A change reads and replaces the file
//! under a lock, so two processes that change it at once lose nothing.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::identity::replace_in_locked_folder;
use super::progress::ANNOTATIONS;
use crate::store::{Error, Layout, Result, RunId};
use crate::turn::Commit;

/// What the operator has set for a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annotations {
    /// The title that listings show in place of the task's headline.
    pub title: Option<String>,
    pub is_archived: bool,
    pub pull_request: Option<PullRequestRecord>,
    /// `None` if the run has never been applied, or only by an earlier version.
    pub apply: Option<ApplyRecord>,
    /// Whether the result in `apply` was committed, and not just brought into the files.
    pub is_committed: bool,
    /// Whether the run has commits that are meant for a pull request, and haven't been pushed.
    pub is_unpushed: bool,
    /// Whether the run's commits have been released.
    pub is_discarded: bool,
}

/// Which result of a run the operator has taken into their files or onto a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum ApplyRecord {
    /// The merge of these commits was applied.
    Applied { heads: Vec<Commit> },
    /// The latest apply was undone, or the run was discarded without one.
    NotApplied,
}

/// What is known about the pull request of a run, as of the last time that it was looked up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequestRecord {
    /// `None` on a code host other than GitHub, to which the branch is only pushed.
    pub number: Option<u64>,
    pub url: Option<String>,
    pub remote: String,
    pub branch: String,
    pub state: PullRequestState,
    pub checks: PullRequestChecks,
    pub review: PullRequestReview,
    pub unresolved_comments: usize,
}

/// Whether a pull request is still open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestState {
    Open,
    Merged,
    Closed,
}

/// The combined result of a pull request's CI checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum PullRequestChecks {
    None,
    Pending,
    Passed,
    Failed { names: Vec<String> },
}

/// What the reviewers of a pull request have decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestReview {
    None,
    Approved,
    ChangesRequested,
}

impl PullRequestRecord {
    /// Whether the request is open, and has failed CI, requested changes or unresolved comments.
    pub fn needs_work(&self) -> bool {
        self.state == PullRequestState::Open
            && (matches!(self.checks, PullRequestChecks::Failed { .. })
                || self.review == PullRequestReview::ChangesRequested
                || self.unresolved_comments > 0)
    }
}

impl Layout {
    /// What the operator has set for the run.
    pub fn annotations(&self, run: &RunId) -> Result<Annotations> {
        let file = self.annotations_file(run);
        let read = match fs::read(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Annotations::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        read.map_err(Error::file(file))
    }

    /// Changes the run's annotations. Other processes wait while `change` runs, so it must be
    /// quick. The result is on disk when this returns, and open boards show it.
    pub fn update_annotations(
        &self,
        run: &RunId,
        change: impl FnOnce(&mut Annotations),
    ) -> Result<()> {
        let folder = self.open_in_state(self.board_folder())?.path;
        let lock = File::open(&folder).and_then(|folder| folder.lock().map(|()| folder));
        let _lock = lock.map_err(Error::file(&folder))?;
        let before = self.annotations(run)?;
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            return Ok(());
        }
        let file = self.annotations_file(run);
        let json = serde_json::to_vec(&after).map_err(io::Error::from);
        json.and_then(|json| replace_in_locked_folder(&file, &json)).map_err(Error::file(file))
    }

    /// The run's pull request, if it has one.
    pub fn pull_request(&self, run: &RunId) -> Result<Option<PullRequestRecord>> {
        Ok(self.annotations(run)?.pull_request)
    }

    /// Sets, changes or removes the run's pull request, as [`Self::update_annotations`] does.
    pub fn update_pull_request(
        &self,
        run: &RunId,
        change: impl FnOnce(&mut Option<PullRequestRecord>),
    ) -> Result<()> {
        self.update_annotations(run, |annotations| change(&mut annotations.pull_request))
    }

    fn annotations_file(&self, run: &RunId) -> PathBuf {
        self.board_folder().join(format!("{run}.{ANNOTATIONS}"))
    }
}
