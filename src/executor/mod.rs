//! One attempt at a step, as a task of its own: from its workspace to its last news.

mod agent;
mod blackboard;
mod check;
pub(crate) mod checkout;
mod command;
mod forwarder;
mod gate;
mod manifest;
mod message;
pub(crate) mod request;
pub(crate) mod restore;
mod setup;
mod standalone;
pub(crate) mod test_summary;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt as _;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::check::CheckRequest;
use self::checkout::{CheckoutResult, StepWorkspace};
pub(crate) use self::command::CommandResult;
use self::forwarder::{ReportForwarder, SharedWorkspace};
pub(crate) use self::message::WorkerMessage;
use self::request::{AgentRequest, CheckoutSpec, StepAction, StepRequest};
pub(crate) use self::standalone::{CheckedTree, check_outside_run};
use crate::backend::TurnContext;
use crate::engine::{AttemptResult, Change, ConflictResolution, Input, SentPrompt, StepUpdate};
use crate::environment::Variable;
use crate::project::PATIENCE;
use crate::project::run_context::RunContext;
use crate::sandbox::network::PermissionCallback;
use crate::sandbox::{Protection, Sandbox, SandboxSpec};
use crate::turn::Failure;
use crate::workspace::Worktree;

type Result<T> = std::result::Result<T, Failure>;

pub(crate) async fn run(
    order: StepRequest,
    crew: Arc<RunContext>,
    notes: mpsc::Sender<WorkerMessage>,
    messages: watch::Receiver<Vec<String>>,
    cancel: CancellationToken,
) {
    let (reports, report_queue) = mpsc::channel(64);
    let site = SharedWorkspace::default();
    let relay = ReportForwarder::new(&order, crew.clone(), site.clone(), notes.clone());
    let step = order.take.step;
    let on_program = matches!(&order.action, StepAction::Agent(agent) if agent.on_program);
    let attempt = Attempt {
        request: Arc::new(order),
        crew,
        site,
        notes: notes.clone(),
        link: TurnContext::new(reports, messages, cancel),
    };
    let ended = relay
        .forward_during(
            report_queue,
            on_program,
            AssertUnwindSafe(attempt.execute()).catch_unwind(),
        )
        .await;
    let (outcome, files) = match ended {
        Ok(Ok(ended)) => ended,
        Ok(Err(failure)) => (AttemptResult::Failed(failure), None),
        Err(_) => (AttemptResult::Failed(panic_failure()), None),
    };
    let news = StepUpdate::Finished { outcome, files };
    let _ = notes.send(WorkerMessage::Input(Input::Step(step, news))).await;
}

#[derive(Clone)]
struct Attempt {
    request: Arc<StepRequest>,
    crew: Arc<RunContext>,
    site: SharedWorkspace,
    notes: mpsc::Sender<WorkerMessage>,
    link: TurnContext,
}

impl Attempt {
    async fn execute(self) -> Result<(AttemptResult, Option<Change>)> {
        if self.request.is_retry && matches!(self.request.action, StepAction::Agent(_)) {
            self.link.notice(format!("attempt {}", self.request.attempt_number)).await;
        }
        let (crew, order) = (self.crew.clone(), self.request.clone());
        let arrival = match order.checkout {
            CheckoutSpec::None => CheckoutResult::NotNeeded,
            _ => self.with_progress(blocking(move || checkout::prepare(&crew, &order))).await?,
        };
        let site = match arrival {
            CheckoutResult::Ready(site) => Some(Arc::new(*site)),
            CheckoutResult::NotNeeded => None,
            CheckoutResult::Finished(outcome, change) => return Ok((outcome, change)),
        };
        if let Some(site) = &site {
            self.site.get_or_init(|| Arc::downgrade(site));
            self.record_work_dir_in_place(site).await;
        }
        match (&self.request.action, site) {
            (StepAction::Agent(agent), None) => Ok((self.run_agent(agent, None).await?, None)),
            (StepAction::Agent(agent), Some(site)) => {
                let outcome =
                    self.run_agent(agent, Some(&site)).await.unwrap_or_else(AttemptResult::Failed);
                Ok((outcome, self.record_agent_changes(agent, site).await?))
            }
            (StepAction::Check(request), Some(site)) => {
                let checked = self.check(request, site).await?;
                Ok((checked.outcome, checked.change))
            }
            (StepAction::Command { command }, Some(site)) => {
                self.link.record_command(command).await;
                self.team_command(command, None, site).await
            }
            (StepAction::Gate { check, survey }, Some(site)) => {
                self.gate(check.as_ref(), survey.clone(), site).await
            }
            (StepAction::Script { command, input }, Some(site)) => {
                self.team_command(command, Some(input), site).await
            }
            (StepAction::Merge { resolution, agent, .. }, Some(site)) => {
                self.resolve_conflict(resolution.as_ref(), agent.as_ref(), site).await
            }
            (_, None) => {
                Err(Failure::Setup("this run has no snapshot to work on; start a new one".into()))
            }
        }
    }

    /// Waits for a worktree, and says so if that takes long. If the step is cancelled, the worktree
    /// is finished in the background or by the next lease.
    async fn with_progress(
        &self,
        entering: impl Future<Output = Result<CheckoutResult>>,
    ) -> Result<CheckoutResult> {
        let mut entering = std::pin::pin!(entering);
        if let Ok(arrival) = tokio::time::timeout(PATIENCE, &mut entering).await {
            return arrival;
        }
        self.link.notice("preparing the files to work on").await;
        self.link.cancel().run_until_cancelled(entering).await.unwrap_or(Err(Failure::Cancelled))
    }

    fn shared_folders(&self) -> Vec<PathBuf> {
        vec![self.crew.project.layout.agents(), self.crew.blackboard()]
    }

    /// A command changes the project itself when it runs in place. If the hub dies meanwhile, the
    /// next one needs to know what the folder held when the command began.
    async fn record_work_dir_in_place(&self, site: &StepWorkspace) {
        let command = match &self.request.action {
            StepAction::Check(check) | StepAction::Gate { check: Some(check), .. } => {
                &check.command
            }
            StepAction::Command { command } | StepAction::Script { command, .. } => command,
            StepAction::Agent(_)
            | StepAction::Merge { .. }
            | StepAction::Gate { check: None, .. } => return,
        };
        if site.worktree.is_none() {
            let (system, prompt, seat) =
                (String::new(), command.clone(), Some(site.work_dir.clone()));
            let prompt = self.crew.secrets.redact(prompt);
            self.send_update(StepUpdate::PromptSent(SentPrompt {
                system,
                prompt,
                tools: Vec::new(),
                model: None,
                work_dir: seat,
            }))
            .await;
            self.wait_until_stored().await;
        }
    }

    /// Where commands work at `site`, with the shared folders open for writing.
    fn sandbox_spec(&self, site: &StepWorkspace) -> SandboxSpec {
        let worktree = site.worktree.as_ref().map(Worktree::folders);
        let mut workplace = self.crew.project.sandbox_spec(&site.repo, worktree, &self.crew.rules);
        workplace.writable.extend(self.shared_folders());
        workplace
    }

    /// A sandbox whose commands can ask the operator for hosts.
    fn sandbox(&self, workplace: SandboxSpec) -> Option<Sandbox> {
        self.crew
            .project
            .sandbox(workplace, self.crew.network.for_attempt(Some(self.permission_callback())))
    }

    fn permission_callback(&self) -> PermissionCallback {
        let link = self.link.clone();
        Arc::new(move |permission| {
            let link = link.clone();
            Box::pin(async move { link.ask(permission).await })
        })
    }

    fn has_own_loopback(&self) -> bool {
        self.crew.project.has_sandbox() && Protection::detect().has_own_loopback()
    }

    /// Only a server that shares the machine's ports is told by `PORT` to take a free one. The check
    /// never is, because its tests may expect the project's usual port.
    fn env(&self, site: Option<&StepWorkspace>) -> Vec<Variable> {
        let worktree = site.and_then(|site| site.worktree.as_ref());
        let is_check =
            matches!(self.request.action, StepAction::Check(_) | StepAction::Gate { .. });
        let port = worktree
            .and_then(Worktree::port_variable)
            .filter(|_| !self.has_own_loopback() && !is_check);
        let own = worktree.map(Worktree::env).unwrap_or_default();
        own.into_iter().chain(port).chain(self.crew.secrets.withheld()).collect()
    }

    async fn record(&self, site: Arc<StepWorkspace>) -> Result<Change> {
        let order = self.request.clone();
        blocking(move || site.record(&order.commit_message)).await
    }

    async fn resolve_conflict(
        &self,
        resolution: Option<&ConflictResolution>,
        agent: Option<&AgentRequest>,
        site: Arc<StepWorkspace>,
    ) -> Result<(AttemptResult, Option<Change>)> {
        let outcome = match agent {
            Some(agent) => {
                self.run_agent(agent, Some(&site)).await.unwrap_or_else(AttemptResult::Failed)
            }
            None => AttemptResult::Merged,
        };
        let change = self.record(site.clone()).await?;
        let (resolution, after) = (resolution.cloned(), change.after.clone());
        let outcome = blocking(move || {
            let files = match resolution {
                Some(ConflictResolution::Edit) => site.conflicts.clone(),
                _ => site.unresolved(&after)?,
            };
            let by_hand = !matches!(resolution, Some(ConflictResolution::Agent(_)));
            if matches!(outcome, AttemptResult::Failed(_) | AttemptResult::Suspended { .. }) {
                return Ok(outcome);
            }
            if files.is_empty() {
                // The operator has said that they are done, but an agent may have overlooked a file.
                let files = if by_hand { Vec::new() } else { site.undecided(&after)? };
                return Ok(if files.is_empty() {
                    outcome
                } else {
                    AttemptResult::NeedsSide { files }
                });
            }
            let edit_in =
                Arc::into_inner(site).filter(|_| by_hand).map(StepWorkspace::park).transpose()?;
            Ok(AttemptResult::Conflict { files, edit_in })
        });
        Ok((outcome.await?, Some(change)))
    }

    async fn send_update(&self, news: StepUpdate) {
        let _ =
            self.notes.send(WorkerMessage::Input(Input::Step(self.request.take.step, news))).await;
    }

    async fn wait_until_stored(&self) {
        let (passed, barrier) = oneshot::channel();
        let _ = self.notes.send(WorkerMessage::Barrier(passed)).await;
        let _ = barrier.await;
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(panic_failure()))
}

fn panic_failure() -> Failure {
    Failure::Fault("harness-tui crashed in this step, which is a bug; please report it".to_owned())
}
