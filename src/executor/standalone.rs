//! Runs the set-up and the check exactly as a run does, but outside any run.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::check::CheckRequest;
use super::checkout::{self, CheckoutResult};
use super::command::CommandResult;
use super::request::{CheckoutSpec, StepAction, StepRequest};
use super::{Attempt, Result, blocking};
use crate::backend::TurnContext;
use crate::engine::{StepId, Take};
use crate::project::run_context::RunContext;
use crate::turn::{Access, Commit, Failure};
use crate::workspace::{CleanupMode, FileChange};

/// The files to run the check on.
pub(crate) struct CheckedTree {
    pub commit: Commit,
    /// The snapshot of the user's files.
    pub base: Commit,
    /// Whether these are the user's unchanged files. If not, the set-up runs as it does after an
    /// agent's work, without the user's logins.
    pub is_untouched: bool,
}

/// Returns how the check ended, and which files it changed.
pub(crate) async fn check_outside_run(
    context: Arc<RunContext>,
    command: &str,
    CheckedTree { commit, base, is_untouched }: CheckedTree,
    turn_context: TurnContext,
) -> Result<(CommandResult, Vec<FileChange>)> {
    let parents = vec![commit];
    let request = Arc::new(StepRequest {
        take: Take { step: StepId::from_index(0), take: 0 },
        access: Access::Read,
        checkout: CheckoutSpec::Worktree {
            parents,
            own: None,
            slot: None,
            base,
            untouched: is_untouched,
        },
        action: StepAction::Check(CheckRequest::baseline(command)),
        commit_message: "Prove the workspace settings".to_owned(),
        attempt_number: 1,
        is_retry: false,
        is_review: false,
        protected_files: Vec::new(),
        own_files: None,
    });
    // There is no hub, so these messages are dropped.
    let (hub_sender, _) = mpsc::channel(1);
    let attempt = Attempt { request, context, workspace: Arc::default(), hub_sender, turn_context };
    let context = attempt.context.clone();
    let request = attempt.request.clone();
    let CheckoutResult::Ready(workspace) =
        blocking(move || checkout::prepare(&context, &request)).await?
    else {
        return Err(Failure::Setup("the project has no files to check".to_owned()));
    };
    let workspace = Arc::from(workspace);
    let result = attempt.command(command, None, &workspace, CleanupMode::Always).await?;
    let before = result.before.clone();
    let after = attempt.record(workspace.clone()).await?.after;
    Ok((result, blocking(move || Ok(workspace.repo.changes(&before, &after)?)).await?))
}
