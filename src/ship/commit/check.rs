//! Runs the project's check on the files that are committed, unless it has passed on them already.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::session::Session;
use super::{CheckOutcome, Error, Progress, Result};
use crate::backend::{TurnContext, TurnReport};
use crate::engine::Run;
use crate::executor::test_summary::test_summary;
use crate::executor::{CheckedTree, check_outside_run};
use crate::project::options::parse_rules;
use crate::project::run_context::RunContext;
use crate::project::{self, Project};
use crate::store::RunId;
use crate::turn::{Commit, Failure, PermissionDecision};

/// How many reports from the running check can wait to be handled.
const REPORT_QUEUE_LENGTH: usize = 64;

/// A run's check, and what is known about it.
pub(super) struct ProjectCheck {
    command: Option<String>,
    /// The trees on which the check has passed in the run, each with the test runner's summary.
    passes: BTreeMap<String, Option<String>>,
}

impl ProjectCheck {
    pub fn of(project: &Project, id: &RunId, run: &Run) -> project::Result<Self> {
        // A host's record must not choose what runs on this machine.
        let command = match project.layout.remote_run(id)? {
            Some(remote) => remote.check.or(project.catalog.config.workspace.check.clone()),
            None => run.settings.check.clone(),
        };
        let passes = run.passed_checks().filter(|(step, _)| run.is_project_check(step));
        Ok(Self {
            command: command.filter(|command| !command.trim().is_empty()),
            passes: passes.map(|(_, pass)| (pass.tree.clone(), pass.summary.clone())).collect(),
        })
    }

    /// Returns how the check comes out on `files`, which are `base` with the run's changes. A
    /// failure is an error, unless `force` is set.
    pub fn run(
        &self,
        session: &Session<'_>,
        files: &Commit,
        base: &Commit,
        force: bool,
    ) -> Result<CheckOutcome> {
        let Some(command) = self.command.clone() else { return Ok(CheckOutcome::NotConfigured) };
        if let Some(summary) = self.passes.get(&session.repo.tree_of(files)?) {
            return Ok(CheckOutcome::Passed { command, summary: summary.clone() });
        }
        session.report(Progress::Check { command: command.clone() });
        let Session { project, repo, secrets, owner, .. } = session;
        let rules = parse_rules(&project.catalog.config.permissions)?;
        let repo = Some((*repo).clone());
        let context =
            RunContext::new((*project).clone(), owner.clone(), repo, rules, (*secrets).clone());
        let (sender, reports) = mpsc::channel(REPORT_QUEUE_LENGTH);
        let (_, no_messages) = watch::channel(Vec::new());
        let turn_context = TurnContext::new(sender, no_messages, session.options.cancel.clone());
        let tree = CheckedTree { commit: files.clone(), base: base.clone(), is_untouched: false };
        let checking = check_outside_run(Arc::new(context), &command, tree, turn_context);
        let (checked, ()) =
            session.runtime.block_on(async { tokio::join!(checking, deny_requests(reports)) });
        let output = match checked {
            Ok((result, _)) if result.error.is_none() => {
                let summary = test_summary(&result.printed).map(|text| secrets.redact(text));
                return Ok(CheckOutcome::Passed { command, summary });
            }
            Ok((result, _)) => result.output,
            Err(Failure::Cancelled) => return Err(Error::Cancelled),
            Err(failure) => failure.to_string(),
        };
        if force {
            return Ok(CheckOutcome::Failed { command });
        }
        Err(Error::CheckFailed { command, output: session.quote(output) })
    }
}

/// Takes the check's reports until it ends, and denies whatever it asks for.
async fn deny_requests(mut reports: mpsc::Receiver<TurnReport>) {
    while let Some(report) = reports.recv().await {
        if let TurnReport::Permission(_, answer) = report {
            let reason = "nobody can be asked during a commit; allow it in the config".to_owned();
            let _ = answer.send(PermissionDecision::Deny { reason });
        }
    }
}
