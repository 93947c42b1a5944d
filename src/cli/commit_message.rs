//! Gets the messages of a run's commits: from the command line, or from a draft that the operator
//! may edit.

use super::console::{Decision, decide};
use super::runtime::run_cancellable;
use super::{Error, ErrorKind, Result, commit, note};
use crate::editor;
use crate::engine::Run;
use crate::project::Project;
use crate::ship::commit::{PlannedCommit, PreparedCommit};
use crate::ship::draft::{self, Drafted};
use crate::store::RunId;
use crate::text::list;

/// Where the messages of a run's commits come from.
#[derive(clap::Args, Clone)]
pub struct MessageArgs {
    /// The commit message [default: an agent's draft]
    #[arg(long, short, value_name = "TEXT")]
    message: Option<String>,
    /// Make a few commits that each do one thing
    #[arg(long, conflicts_with = "message")]
    split: bool,
    /// Accept the drafts without asking
    #[arg(long, short)]
    pub yes: bool,
}

/// Plans the commits of one run, and keeps the plan for another try.
pub(super) struct CommitPlanner<'a> {
    pub project: &'a Project,
    pub id: &'a RunId,
    pub run: &'a Run,
    pub args: MessageArgs,
    /// Set if the same draft is to describe a pull request. It holds the repository's template.
    pub pull_request_template: Option<String>,
    /// The draft with the operator's edits, once there is one.
    pub drafted: Option<Drafted>,
}

impl CommitPlanner<'_> {
    pub fn plan(&mut self, prepared: &PreparedCommit) -> Result<Vec<PlannedCommit>> {
        if let Some(message) = &self.args.message {
            return Ok(PlannedCommit::single(message));
        }
        if let Some(drafted) = &self.drafted {
            return Ok(drafted.commits.clone());
        }
        if prepared.files().is_empty() {
            return Ok(Vec::new());
        }
        let request = draft::Request {
            may_split: self.args.split,
            pull_request_template: self.pull_request_template.clone(),
            ..draft::Request::of(prepared).map_err(|error| commit::failure(error, self.id))?
        };
        let mut drafted = self.draft(request)?;
        if !self.args.yes {
            review(&mut drafted.commits, prepared)?;
        }
        Ok(self.drafted.insert(drafted).commits.clone())
    }

    pub fn draft(&self, request: draft::Request) -> Result<Drafted> {
        note("drafting a description of the change");
        let (project, id, run) = (self.project.clone(), self.id.clone(), self.run.clone());
        let drafted = run_cancellable(move |cancel| {
            let drafted = draft::draft(&project, &id, &run, request, cancel);
            (!cancel.is_cancelled()).then_some(drafted)
        })?;
        let drafted =
            drafted.ok_or_else(|| Error::new(ErrorKind::Interrupted, "the draft was cancelled"))?;
        drafted.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(drafted)
    }
}

/// Shows the commits, and lets the operator edit their messages until they accept them.
fn review(commits: &mut [PlannedCommit], prepared: &PreparedCommit) -> Result {
    loop {
        for PlannedCommit { message, files } in commits.iter() {
            note(format_args!("\n{}\n", super::console::indented(message)));
            if commits.len() > 1 {
                note(format_args!("with {}", list(files)));
            }
        }
        let stat = super::diff::stat(prepared.files());
        match decide(&format!("{stat}\nCommit on {}?", prepared.branch()))? {
            Decision::Yes => return Ok(()),
            Decision::No => return Err(Error::failed("nothing was committed")),
            Decision::Edit => {
                for commit in commits.iter_mut() {
                    match editor::edit_text(&commit.message) {
                        Ok(edited) => commit.message = edited,
                        Err(cause) => note(format_args!("warning: {cause}")),
                    }
                }
            }
        }
    }
}
