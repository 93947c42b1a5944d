//! Carries out one attempt at a step: it prepares the workspace, runs the agent, command or merge,
//! and records the changed files.
//!
//! An attempt runs as a separate task. Its input is a `StepRequest` and the shared
//! `RunContext`, and its output is a stream of `WorkerMessage`s. The last message of `run` is
//! always [`StepUpdate::Finished`], even if the attempt was cancelled or its work panicked. Prompts
//! and streamed output are redacted before they are sent.
//!
//! The executor never feeds the engine or writes an event, and a running attempt never reads the
//! run's state.

mod agent;
mod blackboard;
mod check;
pub(crate) mod checkout;
mod command;
mod forwarder;
mod gate;
mod manifest;
mod message;
mod question;
mod race;
pub(crate) mod request;
pub(crate) mod restore;
mod sealed_setup;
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
pub(crate) use self::question::{Question, ask_outside_run};
use self::request::{AgentRequest, CheckoutSpec, StepAction, StepRequest};
pub(crate) use self::standalone::{CheckedTree, check_outside_run};
use crate::backend::TurnContext;
use crate::engine::{AttemptResult, Change, ConflictResolution, Input, SentPrompt, StepUpdate};
use crate::environment::Variable;
use crate::project::SLOW_WAIT_THRESHOLD;
use crate::project::run_context::RunContext;
use crate::sandbox::network::PermissionCallback;
use crate::sandbox::{Protection, Sandbox, SandboxSpec};
use crate::turn::Failure;
use crate::workspace::CleanupMode;
use crate::workspace::Worktree;

type Result<T> = std::result::Result<T, Failure>;

/// Runs one attempt to its end. `messages` holds what the operator has sent to the step meanwhile.
pub(crate) async fn run(
    request: StepRequest,
    context: Arc<RunContext>,
    hub_sender: mpsc::Sender<WorkerMessage>,
    messages: watch::Receiver<Vec<String>>,
    cancel: CancellationToken,
) {
    let (reports, report_queue) = mpsc::channel(64);
    let workspace = SharedWorkspace::default();
    let forwarder =
        ReportForwarder::new(&request, context.clone(), workspace.clone(), hub_sender.clone());
    let step = request.take.step;
    let on_program = matches!(&request.action, StepAction::Agent(agent) if agent.on_program);
    let attempt = Attempt {
        request: Arc::new(request),
        context,
        workspace,
        hub_sender: hub_sender.clone(),
        turn_context: TurnContext::new(reports, messages, cancel),
    };
    let ended = forwarder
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
    let update = StepUpdate::Finished { outcome, files };
    let _ = hub_sender.send(WorkerMessage::Input(Input::Step(step, update))).await;
}

/// The state of one running attempt. Clones are cheap.
#[derive(Clone)]
struct Attempt {
    request: Arc<StepRequest>,
    context: Arc<RunContext>,
    workspace: SharedWorkspace,
    hub_sender: mpsc::Sender<WorkerMessage>,
    turn_context: TurnContext,
}

impl Attempt {
    async fn execute(self) -> Result<(AttemptResult, Option<Change>)> {
        if self.request.is_retry && matches!(self.request.action, StepAction::Agent(_)) {
            self.turn_context.notice(format!("attempt {}", self.request.attempt_number)).await;
        }
        let context = self.context.clone();
        let request = self.request.clone();
        let checkout_result = match request.checkout {
            CheckoutSpec::None => CheckoutResult::NotNeeded,
            CheckoutSpec::InPlace { .. } | CheckoutSpec::Worktree { .. } => {
                self.with_progress(blocking(move || checkout::prepare(&context, &request))).await?
            }
        };
        let workspace = match checkout_result {
            CheckoutResult::Ready(workspace) => Some(Arc::new(*workspace)),
            CheckoutResult::NotNeeded => None,
            CheckoutResult::Finished(outcome, change) => return Ok((outcome, change)),
        };
        if let Some(workspace) = &workspace {
            self.workspace.get_or_init(|| Arc::downgrade(workspace));
            self.record_work_dir_in_place(workspace).await;
        }
        match (&self.request.action, workspace) {
            (StepAction::Agent(agent), None) => Ok((self.run_agent(agent, None).await?, None)),
            (StepAction::Agent(agent), Some(workspace)) => {
                let outcome = self
                    .run_agent(agent, Some(&workspace))
                    .await
                    .unwrap_or_else(AttemptResult::Failed);
                Ok((outcome, self.record_agent_changes(agent, workspace).await?))
            }
            (StepAction::Check(request), Some(workspace)) => {
                let checked = self.check(request, workspace).await?;
                Ok((checked.outcome, checked.change))
            }
            (StepAction::Command { command }, Some(workspace)) => {
                self.turn_context.record_command(command).await;
                self.team_command(command, None, workspace).await
            }
            (StepAction::Gate { check, diff_request }, Some(workspace)) => {
                self.gate(check.as_ref(), diff_request.clone(), workspace).await
            }
            (StepAction::CrossCheck { command, .. }, Some(workspace)) => {
                let result = self.command(command, None, &workspace, CleanupMode::Always).await?;
                Ok((result.outcome(), None))
            }
            (StepAction::Script { command, input }, Some(workspace)) => {
                self.team_command(command, Some(input), workspace).await
            }
            (StepAction::Merge { resolution, agent, .. }, Some(workspace)) => {
                self.resolve_conflict(resolution.as_ref(), agent.as_ref(), workspace).await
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
        preparing: impl Future<Output = Result<CheckoutResult>>,
    ) -> Result<CheckoutResult> {
        let mut preparing = std::pin::pin!(preparing);
        if let Ok(checkout_result) = tokio::time::timeout(SLOW_WAIT_THRESHOLD, &mut preparing).await
        {
            return checkout_result;
        }
        self.turn_context.notice("preparing the files to work on").await;
        self.turn_context
            .cancel()
            .run_until_cancelled(preparing)
            .await
            .unwrap_or(Err(Failure::Cancelled))
    }

    fn shared_folders(&self) -> Vec<PathBuf> {
        vec![self.context.project.layout.agents(), self.context.blackboard()]
    }

    /// Stores the working folder and its commit before a command runs in place. The command changes
    /// the project itself, so if the hub dies, the next one needs to know what the folder held
    /// before.
    async fn record_work_dir_in_place(&self, workspace: &StepWorkspace) {
        let command = match &self.request.action {
            StepAction::Check(check) | StepAction::Gate { check: Some(check), .. } => {
                &check.command
            }
            StepAction::Command { command } | StepAction::Script { command, .. } => command,
            StepAction::Agent(_)
            | StepAction::Merge { .. }
            | StepAction::CrossCheck { .. }
            | StepAction::Gate { check: None, .. } => return,
        };
        if workspace.worktree.is_none() {
            let system = String::new();
            let prompt = command.clone();
            let work_dir = Some(workspace.work_dir.clone());
            let prompt = self.context.secrets.redact(prompt);
            self.send_update(StepUpdate::PromptSent(SentPrompt {
                system,
                prompt,
                tools: Vec::new(),
                model: None,
                work_dir,
            }))
            .await;
            self.wait_until_stored().await;
        }
    }

    /// Describes the sandbox for commands in `workspace`, in which the shared folders are writable.
    fn sandbox_spec(&self, workspace: &StepWorkspace) -> SandboxSpec {
        let worktree = workspace.worktree.as_ref().map(Worktree::folders);
        let mut spec =
            self.context.project.sandbox_spec(&workspace.repo, worktree, &self.context.rules);
        spec.writable.extend(self.shared_folders());
        spec
    }

    /// A sandbox whose commands can ask the operator for hosts.
    fn sandbox(&self, spec: SandboxSpec) -> Option<Sandbox> {
        self.context
            .project
            .sandbox(spec, self.context.network.for_attempt(Some(self.permission_callback())))
    }

    fn permission_callback(&self) -> PermissionCallback {
        let turn_context = self.turn_context.clone();
        Arc::new(move |permission| {
            let turn_context = turn_context.clone();
            Box::pin(async move { turn_context.ask(permission).await })
        })
    }

    fn has_own_loopback(&self) -> bool {
        self.context.project.has_sandbox() && Protection::detect().has_own_loopback()
    }

    /// The environment for the attempt's commands. `PORT` names a free port only if commands share
    /// the machine's ports. It is never set for the check, whose tests may expect the project's
    /// usual port.
    fn env(&self, workspace: Option<&StepWorkspace>) -> Vec<Variable> {
        let worktree = workspace.and_then(|workspace| workspace.worktree.as_ref());
        let is_check = matches!(
            self.request.action,
            StepAction::Check(_) | StepAction::Gate { .. } | StepAction::CrossCheck { .. }
        );
        let port = if !self.has_own_loopback() && !is_check {
            worktree.and_then(Worktree::port_variable)
        } else {
            None
        };
        let own = worktree.map(Worktree::env).unwrap_or_default();
        own.into_iter().chain(port).chain(self.context.secrets.withheld()).collect()
    }

    async fn record(&self, workspace: Arc<StepWorkspace>) -> Result<Change> {
        let request = self.request.clone();
        blocking(move || workspace.record(&request.commit_message)).await
    }

    async fn resolve_conflict(
        &self,
        resolution: Option<&ConflictResolution>,
        agent: Option<&AgentRequest>,
        workspace: Arc<StepWorkspace>,
    ) -> Result<(AttemptResult, Option<Change>)> {
        let outcome = match agent {
            Some(agent) => {
                self.run_agent(agent, Some(&workspace)).await.unwrap_or_else(AttemptResult::Failed)
            }
            None => AttemptResult::Merged,
        };
        let change = self.record(workspace.clone()).await?;
        let resolution = resolution.cloned();
        let after = change.after.clone();
        let outcome = blocking(move || {
            let files = match resolution {
                Some(ConflictResolution::Edit) => workspace.conflicts.clone(),
                _ => workspace.unresolved(&after)?,
            };
            let by_hand = !matches!(resolution, Some(ConflictResolution::Agent(_)));
            if matches!(outcome, AttemptResult::Failed(_) | AttemptResult::Suspended { .. }) {
                return Ok(outcome);
            }
            if files.is_empty() {
                // The operator has said that they are done, but an agent may have overlooked a
                // file.
                let files = if by_hand { Vec::new() } else { workspace.undecided(&after)? };
                return Ok(if files.is_empty() {
                    outcome
                } else {
                    AttemptResult::NeedsSide { files }
                });
            }
            let edit_in = Arc::into_inner(workspace)
                .filter(|_| by_hand)
                .map(StepWorkspace::reserve)
                .transpose()?;
            Ok(AttemptResult::Conflict { files, edit_in })
        });
        Ok((outcome.await?, Some(change)))
    }

    async fn send_update(&self, update: StepUpdate) {
        let _ = self
            .hub_sender
            .send(WorkerMessage::Input(Input::Step(self.request.take.step, update)))
            .await;
    }

    /// Waits until the hub has stored everything that this attempt has sent directly.
    async fn wait_until_stored(&self) {
        let (sender, barrier) = oneshot::channel();
        let _ = self.hub_sender.send(WorkerMessage::Barrier(sender)).await;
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
