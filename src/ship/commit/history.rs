//! Reads the project's earlier commit messages, and what has been committed of a run.

use std::collections::BTreeMap;

use super::{LastCommit, Result, Verification};
use crate::engine::Run;
use crate::project::{self, Changes, Project};
use crate::store::RunId;
use crate::text::cut_middle;
use crate::workspace::{CommitRecord, Repo};

/// The record that maps the last commit of each occasion to what was verified about it.
const VERIFICATIONS_FILE: &str = "verified-commits.json";

/// How many messages show the style of a project's history.
const RECENT_MESSAGES: usize = 20;

/// The most bytes that are kept of each of those messages.
const MESSAGE_BYTES: usize = 800;

/// Returns the latest messages of the project's history, newest first and without merges. They are
/// redacted, and bounded in number and size.
pub fn recent_messages(project: &Project) -> Result<Vec<String>> {
    let messages = project.repo()?.recent_messages(RECENT_MESSAGES)?.into_iter();
    Ok(messages.map(|text| cut_middle(&project.redact(text), MESSAGE_BYTES).into_owned()).collect())
}

/// Returns the run's latest commit on a branch that it made, if it has made one.
pub fn run_branch(project: &Project, id: &RunId, run: &Run) -> Result<Option<LastCommit>> {
    let repo = project.repo()?;
    let records = repo.commit_records(id.as_str())?;
    let Some(own) = records.iter().rfind(|record| record.is_own_branch) else { return Ok(None) };
    // The user may have checked that branch out since, and committed the run there again.
    let latest = records.iter().rfind(|record| record.branch == own.branch).unwrap_or(own);
    describe(project, &repo, id, run, latest)
}

/// Returns the run's latest commit on any branch.
pub fn last_commit(project: &Project, id: &RunId, run: &Run) -> Result<Option<LastCommit>> {
    let repo = project.repo()?;
    let Some(record) = repo.commit_records(id.as_str())?.pop() else { return Ok(None) };
    describe(project, &repo, id, run, &record)
}

/// Returns the run's latest commit on this branch.
pub fn last_commit_on(
    project: &Project,
    id: &RunId,
    run: &Run,
    branch: &str,
) -> Result<Option<LastCommit>> {
    let repo = project.repo()?;
    let records = repo.commit_records(id.as_str())?;
    let Some(record) = records.iter().rfind(|record| record.branch == branch) else {
        return Ok(None);
    };
    describe(project, &repo, id, run, record)
}

fn describe(
    project: &Project,
    repo: &Repo,
    id: &RunId,
    run: &Run,
    record: &CommitRecord,
) -> Result<Option<LastCommit>> {
    let is_up_to_date = match Changes::of_run(project, id, run) {
        Ok(Some(changes)) => {
            run.workspace.base() == Some(&record.base)
                && repo.tree_of(&changes.to)? == repo.tree_of(&record.result)?
        }
        Ok(None) | Err(project::Error::Unmerged { .. }) => false,
        Err(error) => return Err(error.into()),
    };
    Ok(verifications(repo, id)?.remove(&record.tip).map(|verification| LastCommit {
        branch: record.branch.clone(),
        id: record.tip.clone(),
        verification,
        is_up_to_date,
    }))
}

/// Stores what was verified about a commit. Call it before the commit is put on its branch.
pub(super) fn save_verification(
    repo: &Repo,
    id: &RunId,
    commit: &str,
    verification: &Verification,
) -> Result<()> {
    let mut all = verifications(repo, id)?;
    all.insert(commit.to_owned(), verification.clone());
    Ok(repo.save_record(id.as_str(), VERIFICATIONS_FILE, &all)?)
}

fn verifications(repo: &Repo, id: &RunId) -> Result<BTreeMap<String, Verification>> {
    Ok(repo.load_record(id.as_str(), VERIFICATIONS_FILE)?)
}
