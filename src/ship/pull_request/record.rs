//! What is remembered of a run's way to its pull request.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{RequestText, Result};
use crate::project::Project;
use crate::store::RunId;

const FILE: &str = "pull-request.json";

/// What is remembered of a run's way to its pull request. It is kept with the run's commits, and is
/// deleted with them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The title and description of a request that hasn't been opened yet.
    pub text: Option<RequestText>,
    /// The branch that the request is merged into, once the operator has chosen or accepted it.
    pub base_branch: Option<String>,
    /// The commits that have been pushed as the branch's tip, oldest first.
    pub pushed: Vec<String>,
    /// The ids of the checks and comments that the agent has been sent.
    pub sent: BTreeSet<String>,
}

impl Record {
    pub fn load(project: &Project, run: &RunId) -> Result<Self> {
        Ok(project.repo()?.load_record(run.as_str(), FILE)?)
    }

    pub fn update(project: &Project, run: &RunId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut record = Self::load(project, run)?;
        change(&mut record);
        Ok(project.repo()?.save_record(run.as_str(), FILE, &record)?)
    }

    /// Whether a later commit has been pushed since this one. Just after a push, GitHub may still
    /// report on the earlier commit.
    pub fn is_outdated(&self, commit: &str) -> bool {
        self.pushed.iter().rev().skip(1).any(|pushed| pushed == commit)
    }
}
