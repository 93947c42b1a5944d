//! The checks and commit statuses of a commit, and the logs of those that failed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::Request;
use super::{GitHub, job_log};
use crate::forge::{Error, Result};

/// A check run, or a commit status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// GitHub's id for it. A job that is run again gets a new one.
    pub id: String,
    /// Its name, after that of its workflow if it has one: `CI / test`.
    pub name: String,
    pub outcome: CheckOutcome,
    pub url: Option<String>,
    /// What the check says about its result. It may be empty.
    pub summary: String,
    /// The id of the GitHub Actions job, if it is one. Only those have a log that can be read.
    pub job: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Pending,
    /// The check succeeded, was skipped, or was neutral.
    Passed,
    Failed,
    /// The check ended without a result: it was cancelled, went stale, or needs a person to act.
    Cancelled,
}

/// The state of all of a commit's checks together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChecksState {
    /// The commit has no checks. That is also so for a few seconds after a push.
    None,
    Pending,
    Passed,
    /// These checks failed or were cancelled. Others may still be pending.
    Failed {
        names: Vec<String>,
    },
}

impl ChecksState {
    pub fn of(checks: &[Check]) -> Self {
        let unsuccessful = checks.iter().filter(|check| match check.outcome {
            CheckOutcome::Failed | CheckOutcome::Cancelled => true,
            CheckOutcome::Pending | CheckOutcome::Passed => false,
        });
        let names: Vec<_> = unsuccessful.map(|check| check.name.clone()).collect();
        if !names.is_empty() {
            Self::Failed { names }
        } else if checks.iter().any(|check| check.outcome == CheckOutcome::Pending) {
            Self::Pending
        } else if checks.is_empty() {
            Self::None
        } else {
            Self::Passed
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
pub(super) enum CheckNode {
    CheckRun {
        id: String,
        database_id: Option<u64>,
        name: String,
        conclusion: Option<String>,
        details_url: Option<String>,
        title: Option<String>,
        summary: Option<String>,
        check_suite: Value,
    },
    StatusContext {
        id: String,
        context: String,
        state: String,
        target_url: Option<String>,
        description: Option<String>,
    },
}

/// Returns the checks in the order of their names. Where a workflow has run several times for the
/// same commit and event, only the latest result of each job counts, as on GitHub's page.
pub(super) fn latest(mut nodes: Vec<CheckNode>) -> Vec<Check> {
    nodes.sort_by_key(|node| match node {
        CheckNode::CheckRun { database_id, .. } => *database_id,
        CheckNode::StatusContext { .. } => None,
    });
    let mut latest: BTreeMap<_, Vec<(Value, Check)>> = BTreeMap::new();
    for (Origin { trigger, suite }, check) in nodes.into_iter().map(read) {
        let same_name = latest.entry((check.name.clone(), trigger)).or_default();
        // Jobs of one suite may share a name, and then each of them counts.
        same_name.retain(|(earlier_suite, _)| *earlier_suite == suite);
        same_name.push((suite, check));
    }
    latest.into_values().flatten().map(|(_, check)| check).collect()
}

/// Where a check came from. It is empty for a commit status.
#[derive(Default)]
struct Origin {
    /// The app, the workflow and the event that started the check.
    trigger: String,
    /// The id of the check suite, which is new each time that the workflow is triggered.
    suite: Value,
}

fn read(node: CheckNode) -> (Origin, Check) {
    match node {
        CheckNode::CheckRun {
            id,
            database_id,
            name,
            conclusion,
            details_url,
            title,
            summary,
            check_suite,
        } => {
            let (app, run) = (&check_suite["app"]["slug"], &check_suite["workflowRun"]);
            let check = Check {
                id,
                name: match run["workflow"]["name"].as_str() {
                    Some(workflow) => format!("{workflow} / {name}"),
                    None => name,
                },
                outcome: match conclusion.as_deref() {
                    None => CheckOutcome::Pending,
                    Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => CheckOutcome::Passed,
                    Some("CANCELLED" | "STALE" | "ACTION_REQUIRED") => CheckOutcome::Cancelled,
                    Some(_) => CheckOutcome::Failed,
                },
                url: details_url,
                summary: title.into_iter().chain(summary).collect::<Vec<_>>().join("\n"),
                job: database_id.filter(|_| app == "github-actions"),
            };
            let trigger = format!("{app} {} {}", run["workflow"]["id"], run["event"]);
            (Origin { trigger, suite: check_suite["id"].clone() }, check)
        }
        CheckNode::StatusContext { id, context, state, target_url, description } => {
            let outcome = match state.as_str() {
                "SUCCESS" => CheckOutcome::Passed,
                "PENDING" | "EXPECTED" => CheckOutcome::Pending,
                _ => CheckOutcome::Failed,
            };
            let summary = description.unwrap_or_default();
            let check = Check { id, name: context, outcome, url: target_url, summary, job: None };
            (Origin::default(), check)
        }
    }
}

impl GitHub {
    /// The part of a failed check's log that shows the failure, in at most about 16 KiB, without
    /// colour codes and timestamps. For a check that has no log, or whose log has expired, it is
    /// the check's summary.
    pub fn failure_log(&self, check: &Check) -> Result<String> {
        let Some(job) = check.job else { return Ok(job_log::failing_part(&check.summary)) };
        let path = &format!("repos/{}/actions/jobs/{job}/logs", self.repository);
        let what = &format!("the log of job {job} in {}", self.repository);
        match (Request { host: &self.repository.host, method: "GET", path, body: None, what })
            .text()
        {
            Ok(log) => Ok(job_log::failing_part(&log)),
            Err(Error::NotFound { .. }) => Ok(job_log::failing_part(&check.summary)),
            Err(error) => Err(error),
        }
    }
}
