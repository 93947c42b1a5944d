//! Finds the settings that make a project work in a worktree, verifies them by running them, and
//! saves them.
//!
//! The command line and the app share this procedure. It reports its progress through [`Event`]s,
//! and leaves every decision to the front end. No proposed command runs, and no sandbox grant is
//! used or saved, before the front end has agreed to it.
//!
//! This module never draws or reads from the terminal.

mod agent;
mod sandbox_grant;
mod verification;

use std::collections::{BTreeSet, VecDeque};

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

pub use self::agent::BUDGET_USD as AGENT_BUDGET_USD;
pub use self::sandbox_grant::SandboxGrant;
use self::verification::Verification;
use crate::config::{WorkspaceConfig, save};
use crate::project::{Error, Project, Result, RunOptions};
pub use crate::workspace::Proposal;
use crate::workspace::{propose, sibling_dependencies};

/// The most times that one proposal is verified, since each opened host or port may reveal another.
const MAX_VERIFICATIONS: usize = 4;

/// Progress or a question for the front end. Dropping a question's sender without an answer cancels
/// the procedure.
pub enum Event {
    /// A slow operation has begun, such as running the check.
    Started(String),
    /// A result to show to the operator.
    Found(String),
    Review(Review, oneshot::Sender<Decision>),
    Offer(Offer, oneshot::Sender<bool>),
}

/// Settings for the operator to decide about.
#[derive(Clone)]
pub struct Review {
    pub proposal: Proposal,
    /// Why the settings don't work, once there is nothing else to try. `None` if they have yet to
    /// be verified.
    pub problem: Option<String>,
    /// The backend on which an agent could look for better ones.
    pub backend: Option<String>,
}

/// The operator's answer to a [`Review`].
pub enum Decision {
    Verify(Proposal),
    SaveUnverified(Proposal),
    AskAgent,
    GiveUp,
}

/// A proposal to let this project's commands reach something outside the sandbox.
pub struct Offer {
    pub grant: SandboxGrant,
    /// Whether the project doesn't seem to work without the grant.
    pub is_needed: bool,
    /// Whether only a person should agree to the grant. That is so for a path, because it comes
    /// from a command's output, which could name the file of a private key.
    pub is_risky: bool,
}

/// How the procedure ended.
pub enum Conclusion {
    Saved { is_verified: bool },
    NothingSaved,
    Cancelled,
}

/// The state of one run of the procedure.
struct Procedure {
    project: Project,
    options: RunOptions,
    events: mpsc::UnboundedSender<Event>,
    cancel: CancellationToken,
    /// The grants that the operator has been offered. `granted` holds those that they agreed to.
    offered: BTreeSet<SandboxGrant>,
    granted: Vec<SandboxGrant>,
    /// The settings that have failed verification, each with its problem.
    failures: Vec<(WorkspaceConfig, String)>,
}

/// Why the procedure ends early.
enum EarlyExit {
    Cancelled,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for EarlyExit {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

type ProcedureResult<T> = std::result::Result<T, EarlyExit>;

/// Runs the whole procedure. `options` choose the backend of an agent, if one is needed.
pub async fn run(
    project: Project,
    options: RunOptions,
    events: mpsc::UnboundedSender<Event>,
    cancel: CancellationToken,
) -> Result<Conclusion> {
    if let Some(untrusted) =
        project.catalog.untrusted().filter(|untrusted| untrusted.has_config_settings())
    {
        return Err(Error::Untrusted(untrusted.file.display().to_string()));
    }
    let procedure = Procedure {
        project,
        options,
        events,
        cancel,
        offered: BTreeSet::new(),
        granted: Vec::new(),
        failures: Vec::new(),
    };
    match procedure.run().await {
        Ok(conclusion) => Ok(conclusion),
        Err(EarlyExit::Cancelled) => Ok(Conclusion::Cancelled),
        Err(EarlyExit::Failed(error)) => Err(error),
    }
}

impl Procedure {
    async fn run(mut self) -> ProcedureResult<Conclusion> {
        self.emit(Event::Started("Looking at the project".to_owned()));
        let project = self.project.clone();
        let mut untried = self.blocking(move || Ok(proposals(&project))).await?;
        let workspace = self.project.catalog.config.workspace.clone();
        let mut last_proposal = Proposal { workspace, ..Proposal::default() };
        let mut last_problem = "no toolchain was recognized".to_owned();
        loop {
            let (proposal, problem) = match untried.pop_front() {
                Some(proposal) => (proposal, None),
                None => (last_proposal.clone(), Some(last_problem.clone())),
            };
            let review = Review { proposal: proposal.clone(), problem, backend: self.backend() };
            match self.ask(|answer| Event::Review(review, answer)).await? {
                Decision::GiveUp => return Ok(Conclusion::NothingSaved),
                Decision::SaveUnverified(proposal) => {
                    self.save(&proposal)?;
                    return Ok(Conclusion::Saved { is_verified: false });
                }
                Decision::AskAgent => match self.ask_agent(&proposal).await? {
                    Ok(found) => untried.push_front(found),
                    Err(problem) => last_problem = problem,
                },
                Decision::Verify(mut proposal) => match self.verify(&mut proposal).await? {
                    None => {
                        self.save(&proposal)?;
                        return Ok(Conclusion::Saved { is_verified: true });
                    }
                    Some(problem) => {
                        self.emit(Event::Found(problem.clone()));
                        self.failures.push((proposal.workspace.clone(), problem.clone()));
                        last_proposal = proposal;
                        last_problem = problem;
                    }
                },
            }
        }
    }

    /// Returns what is wrong with the proposal, if anything. Adds ignore rules for what its check
    /// leaves behind.
    async fn verify(&mut self, proposal: &mut Proposal) -> ProcedureResult<Option<String>> {
        let folder = self.project.catalog.locations.project.clone();
        let siblings = self.blocking(move || Ok(sibling_dependencies(&folder))).await?;
        let home = self.project.catalog.locations.home.clone();
        let siblings = siblings.iter().filter_map(|folder| SandboxGrant::to_read(folder, &home));
        let offers = siblings.map(|grant| Offer { grant, is_needed: true, is_risky: false });
        self.offer(offers.collect()).await?;

        let mut tries_left = MAX_VERIFICATIONS;
        loop {
            tries_left -= 1;
            let Verification { problem, denials, ignore } =
                self.verify_once(&proposal.workspace).await?;
            let grants = denials.iter().filter_map(|denial| SandboxGrant::of_denial(denial, &home));
            let is_needed = problem.is_some();
            let offers = grants.map(|grant| Offer { is_risky: grant.is_path(), grant, is_needed });
            if !self.offer(offers.collect()).await? || tries_left == 0 {
                proposal.workspace.ignore.extend(ignore);
                return Ok(problem);
            }
        }
    }

    /// Asks about each offer that is new, and returns whether the operator agreed to any.
    async fn offer(&mut self, offers: Vec<Offer>) -> ProcedureResult<bool> {
        let before = self.granted.len();
        for offer in offers {
            let grant = offer.grant.clone();
            let is_open = grant.is_in(&self.project.catalog.config.sandbox);
            let is_new = !is_open && self.offered.insert(grant.clone());
            if is_new && self.ask(|answer| Event::Offer(offer, answer)).await? {
                self.granted.push(grant);
            }
        }
        Ok(self.granted.len() > before)
    }

    /// Returns the project as it would be with these settings and the agreed grants.
    fn project_with(&self, workspace: &WorkspaceConfig) -> Result<Project> {
        let mut catalog = self.project.catalog.reload()?;
        catalog.config.workspace = workspace.clone();
        for grant in &self.granted {
            grant.add_to(&mut catalog.config.sandbox);
        }
        Ok(self.project.with_catalog(catalog))
    }

    fn save(&self, proposal: &Proposal) -> Result<()> {
        let catalog = &self.project.catalog;
        save::workspace(&catalog.locations, &catalog.config.workspace, &proposal.workspace)?;
        for grant in &self.granted {
            let (key, value) = grant.setting();
            save::open_sandbox(&catalog.locations, key, value)?;
        }
        Ok(())
    }

    fn backend(&self) -> Option<String> {
        self.options.backend.clone().or(self.project.catalog.config.backend.clone())
    }

    fn emit(&self, event: Event) {
        let _ = self.events.send(event);
    }

    async fn ask<T>(
        &self,
        question: impl FnOnce(oneshot::Sender<T>) -> Event,
    ) -> ProcedureResult<T> {
        let (answer, answered) = oneshot::channel();
        self.emit(question(answer));
        let answer = self.cancel.run_until_cancelled(answered).await;
        answer.and_then(std::result::Result::ok).ok_or(EarlyExit::Cancelled)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> ProcedureResult<T> {
        match self.cancel.run_until_cancelled(tokio::task::spawn_blocking(work)).await {
            Some(Ok(outcome)) => Ok(outcome?),
            Some(Err(panic)) => Err(Error::Thread(panic.into()).into()),
            None => Err(EarlyExit::Cancelled),
        }
    }
}

/// Returns the detected proposals, with the settings that the config already has taking precedence.
fn proposals(project: &Project) -> VecDeque<Proposal> {
    let configured = &project.catalog.config.workspace;
    // Whoever has written a check has decided about the set-up too.
    if configured.check.is_some() {
        return [Proposal { source: "your config".to_owned(), workspace: configured.clone() }]
            .into();
    }
    let configured_or_found = |configured: &Vec<String>, found| {
        if configured.is_empty() { found } else { configured.clone() }
    };
    let mut all = propose(&project.catalog.locations.project);
    for Proposal { workspace, .. } in &mut all {
        let found = std::mem::take(workspace);
        *workspace = WorkspaceConfig {
            check: found.check,
            setup: configured.setup.clone().or(found.setup),
            teardown: configured.teardown.clone().or(found.teardown),
            copy: configured_or_found(&configured.copy, found.copy),
            cache: configured_or_found(&configured.cache, found.cache),
            ignore: configured.ignore.clone(),
        };
    }
    all.dedup_by(|later, earlier| later.workspace == earlier.workspace);
    all.into()
}
