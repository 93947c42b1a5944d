//! Has a model draft the commit messages and the pull request of a run.
//!
//! The draft uses the backend and model of the run's lead, in a new conversation without tools. It
//! is paid from the run's budget. If it fails, the run's task takes its place, so that committing
//! never depends on a model.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::commit::{self, PlannedCommit, PreparedCommit};
use crate::engine::{BudgetScope, OperatorCommand, Route, Run, Step};
use crate::executor::{Question, ask_outside_run};
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::project::{self, Changes, Project, RunOptions, options};
use crate::prompt::{self, DraftSources};
use crate::protocol::Draft;
use crate::store::RunId;
use crate::text::{escape_controls, headline};
use crate::turn::{Failure, Usage};
use crate::workspace::FileChange;
use crate::{board, report};

/// The length of a commit subject that git's tools show in full.
const SUBJECT_CHARS: usize = 72;

/// How often the model is asked, if its reply can't be read.
const MAX_TRIES: usize = 2;

/// What to describe, and which texts are wanted.
pub struct Request {
    pub files: Vec<FileChange>,
    /// The redacted patch, without the files that no model may read.
    pub patch: String,
    /// Whether the rest of the run's work is committed already.
    pub is_addition: bool,
    /// Whether the change may become several commits.
    pub may_split: bool,
    /// Set if a pull request is wanted too. It holds the repository's template, which may be empty.
    pub pull_request_template: Option<String>,
}

impl Request {
    /// Asks for the message of one commit.
    pub fn of(prepared: &PreparedCommit) -> commit::Result<Self> {
        Ok(Self {
            files: prepared.files().to_vec(),
            patch: prepared.patch()?,
            is_addition: prepared.is_addition(),
            may_split: false,
            pull_request_template: None,
        })
    }

    /// Asks for the pull request of a run that is committed already.
    pub fn of_pull_request(changes: &Changes, template: String) -> project::Result<Self> {
        Ok(Self {
            files: changes.files()?,
            patch: changes.patch_for_model()?,
            is_addition: false,
            may_split: false,
            pull_request_template: Some(template),
        })
    }
}

/// The texts for a change. They are redacted, and hold no control characters.
pub struct Drafted {
    /// There is at least one commit.
    pub commits: Vec<PlannedCommit>,
    pub title: String,
    pub description: String,
    /// What the operator should know, such as why there is only the task in place of a draft.
    pub warnings: Vec<String>,
}

/// Why there is no draft.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the run has no agent")]
    NoAgent,
    #[error("the run has used up its budget")]
    OutOfBudget,
    #[error("the model's reply can't be used: {0}")]
    Unreadable(String),
    #[error(transparent)]
    Model(#[from] Failure),
    #[error(transparent)]
    Project(#[from] project::Error),
}

/// Drafts the texts for a change. It blocks, and must be called on a blocking thread of a tokio
/// runtime.
pub fn draft(
    project: &Project,
    id: &RunId,
    run: &Run,
    request: Request,
    cancel: &CancellationToken,
) -> Drafted {
    let fallback = fallback_subject(run, request.is_addition);
    let template = request.pull_request_template.clone().unwrap_or_default();
    let mut warnings = Vec::new();
    let mut usage = Usage::default();
    let route =
        run.lead().and_then(|lead| run.route(lead)).map(|route| local_route(project, id, route));
    let asked = route
        .clone()
        .ok_or(Error::NoAgent)
        .and_then(|route| Drafter { project, id, run, route, cancel }.ask(request, &mut usage));
    if let Some(Route { backend, .. }) = route.filter(|_| usage != Usage::default())
        && let Err(cause) = record_cost(project, id, backend, usage)
    {
        warnings.push(format!("the draft cost {usage}, which the run's total leaves out: {cause}"));
    }
    let clean = |text: String| escape_controls(&project.redact(text)).into_owned();
    match asked {
        Ok(Draft { commits, title, description }) => {
            let commits = commits.into_iter().map(|commit| PlannedCommit {
                message: clean(commit.message),
                files: commit.files,
            });
            let commits: Vec<_> = commits.collect();
            let subject = commits.first().and_then(|commit| commit.message.lines().next());
            let title = title.map(clean).or(subject.map(str::to_owned)).unwrap_or(fallback);
            let description = description.map_or(template, clean);
            Drafted { commits, title, description, warnings }
        }
        Err(cause) => {
            warnings.push(clean(format!(
                "no message could be drafted, so the task is used instead: {cause}"
            )));
            let commits = PlannedCommit::single(&fallback);
            Drafted { commits, title: fallback, description: template, warnings }
        }
    }
}

/// A draft is made on this machine, which may lack the backend that a run had on its host.
fn local_route(project: &Project, id: &RunId, route: Route) -> Route {
    match &project.catalog.config.backend {
        Some(backend) if project.layout.is_remote(id) && *backend != route.backend => {
            Route { backend: backend.clone(), model: None, ..route }
        }
        _ => route,
    }
}

fn record_cost(
    project: &Project,
    id: &RunId,
    backend: String,
    usage: Usage,
) -> project::Result<()> {
    // Shipping a finished run must not depend on its host.
    if project.layout.is_remote(id) {
        return Err(project::Error::Usage("it was made here, and the run is on a host".to_owned()));
    }
    board::send(project, id, OperatorCommand::PayForDraft { backend, usage })
}

/// The first line of what the operator asked for: the task, or else their latest message.
fn fallback_subject(run: &Run, is_addition: bool) -> String {
    let message = run.follow_ups().last().and_then(Step::prompt).filter(|_| is_addition);
    let request = message.unwrap_or(&run.task).headline();
    escape_controls(&headline(&request, SUBJECT_CHARS - 1)).into_owned()
}

struct Drafter<'a> {
    project: &'a Project,
    id: &'a RunId,
    run: &'a Run,
    route: Route,
    cancel: &'a CancellationToken,
}

impl Drafter<'_> {
    /// Asks the model, and adds what that costs to `usage`.
    fn ask(&self, request: Request, usage: &mut Usage) -> Result<Draft, Error> {
        let Self { project, id, run, .. } = *self;
        let changes = Changes::of_run(project, id, run)?.ok_or(Error::NoAgent)?;
        let context = Arc::new(self.context(&changes)?);
        let first_prompt = self.sources(request)?.prompt();
        let mut prompt = first_prompt.clone();
        let mut tries = 0;
        loop {
            if self.is_out_of_budget(*usage) {
                return Err(Error::OutOfBudget);
            }
            let question = Question {
                route: self.route.clone(),
                system: prompt::draft_system(&context),
                prompt,
                files: changes.to.clone(),
            };
            let asking = ask_outside_run(context.clone(), Some(run), question, self.cancel.clone());
            let (reply, spent) = Handle::current().block_on(asking);
            *usage += spent;
            tries += 1;
            match Draft::read(&reply?) {
                Ok(draft) => return Ok(draft),
                Err(cause) if tries == MAX_TRIES => return Err(Error::Unreadable(cause)),
                Err(cause) => {
                    prompt = format!("{first_prompt}\n\nAn earlier reply failed. {cause}.")
                }
            }
        }
    }

    fn is_out_of_budget(&self, spent: Usage) -> bool {
        let exhausted = |lead| self.run.exhausted_budget(lead, Timestamp::now(), spent);
        self.run.lead().and_then(exhausted).is_some_and(|limit| limit.scope == BudgetScope::Run)
    }

    fn context(&self, changes: &Changes) -> project::Result<RunContext> {
        let flags = RunOptions { headless: true, ..RunOptions::default() };
        let settings = options::settings(self.project, &flags, Some(&self.run.settings))?;
        let rules = options::rules(self.project, &flags, &settings)?;
        let secrets = Secrets::of(&self.project.catalog.config);
        let repo = Some(changes.repo.clone());
        Ok(RunContext::new(self.project.clone(), self.id.clone(), repo, rules, secrets))
    }

    fn sources(&self, request: Request) -> project::Result<DraftSources> {
        let Request { files, patch, is_addition, may_split, pull_request_template } = request;
        let journal = self.project.journal()?;
        let follow_up = self.run.follow_ups().last().and_then(Step::prompt).filter(|_| is_addition);
        Ok(DraftSources {
            follow_up: follow_up
                .map(|message| journal.text(message))
                .transpose()?
                .unwrap_or_default(),
            task: journal.text(&self.run.task)?,
            report: report::of_run(self.run, &journal)?.unwrap_or_default(),
            diffstat: prompt::diffstat(&files),
            patch,
            // The draft is still useful without examples.
            recent_messages: commit::recent_messages(self.project).unwrap_or_default(),
            is_addition,
            may_split,
            pull_request_template,
        })
    }
}
