//! The commands that the hub itself runs in an attempt: the check, a team's commands and gates.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::check::{CheckRequest, CheckResult};
use super::checkout::{self, StepWorkspace};
use super::gate::GateDiffRequest;
use super::{Attempt, Result, blocking};
use crate::engine::{AttemptResult, Change, CheckObstacle, StepUpdate};
use crate::environment::project_bin_folders;
use crate::project::COMMAND_TIMEOUT;
use crate::sandbox::{Denial, Privilege, Sandbox};
use crate::tools::shell::{self, CommandOutcome, Exit, Shell};
use crate::turn::{Activity, Commit, Failure};
use crate::workspace::CleanupMode;

/// The exit codes with which a shell says that it can't start a command, or can't find it.
const UNAVAILABLE: [Exit; 2] = [Exit::Code(126), Exit::Code(127)];

/// The result of a command that was not cancelled.
pub(crate) struct CommandResult {
    /// The folder's files when the command started, which is after the set-up.
    pub before: Commit,
    /// The start and the end of the command's output, for the journal.
    pub output: String,
    /// The command's output, up to about a megabyte.
    pub printed: String,
    pub error: Option<String>,
    pub obstacle: Option<CheckObstacle>,
}

impl CommandResult {
    pub fn outcome(&self) -> AttemptResult {
        AttemptResult::Checked { output: self.output.clone(), error: self.error.clone() }
    }
}

impl Attempt {
    /// Runs a gate: the check, if there is one, and then the diff for those who judge the work.
    pub(super) async fn gate(
        &self,
        check: Option<&CheckRequest>,
        diff_request: GateDiffRequest,
        workspace: Arc<StepWorkspace>,
    ) -> Result<(AttemptResult, Option<Change>)> {
        let repo = workspace.repo.clone();
        let commit = workspace.work_dir.commit.clone();
        let CheckResult { outcome, commit, change } = match check {
            Some(check) => self.check(check, workspace).await?,
            None => {
                let outcome = AttemptResult::Checked { output: String::new(), error: None };
                CheckResult { outcome, commit, change: None }
            }
        };
        if let AttemptResult::Checked { .. } = outcome {
            let context = self.context.clone();
            let capture_diff = move || Ok(diff_request.capture(&repo, commit, &context)?);
            let (gate_diff, notice) = blocking(capture_diff).await?;
            if let Some(notice) = notice {
                self.send_update(StepUpdate::Notice(notice)).await;
            }
            self.send_update(StepUpdate::DiffCaptured(gate_diff)).await;
        }
        Ok((outcome, change))
    }

    /// Runs a command of the team's. `input` goes to its standard input.
    pub(super) async fn team_command(
        &self,
        command: &str,
        input: Option<&str>,
        workspace: Arc<StepWorkspace>,
    ) -> Result<(AttemptResult, Option<Change>)> {
        let result = self.command(command, input, &workspace, CleanupMode::UnlessSameCommit).await;
        let outcome = result.map_or_else(AttemptResult::Failed, |result| result.outcome());
        Ok((outcome, self.record_in_place(workspace.clone(), &workspace.work_dir.commit).await?))
    }

    /// Records what a command has changed since `before`, if the run works in place. Those changes
    /// are in the project however the command ended. In a worktree they are dropped, and this
    /// returns `None`.
    pub(super) async fn record_in_place(
        &self,
        workspace: Arc<StepWorkspace>,
        before: &Commit,
    ) -> Result<Option<Change>> {
        if workspace.worktree.is_some() {
            return Ok(None);
        }
        let repo = workspace.repo.clone();
        let before = before.clone();
        let after = self.record(workspace).await?.after;
        blocking(move || checkout::change_between(&repo, before, after)).await
    }

    /// Clears the worktree, runs the set-up there if that is due, and then the command.
    pub(super) async fn command(
        &self,
        command: &str,
        input: Option<&str>,
        workspace: &Arc<StepWorkspace>,
        leftovers: CleanupMode,
    ) -> Result<CommandResult> {
        let here = workspace.clone();
        let setup = self.context.project.catalog.config.workspace.setup.clone();
        let has_setup = setup.is_some() && workspace.worktree.is_some();
        let clear = move || {
            here.worktree
                .iter()
                .try_for_each(|worktree| worktree.clean(leftovers, setup.as_deref()))
        };
        blocking(move || Ok(clear()?)).await?;
        let failed_setup = self.set_up(workspace).await?;
        let before = if has_setup {
            self.record(workspace.clone()).await?.after
        } else {
            workspace.work_dir.commit.clone()
        };
        if let Some(output) = failed_setup {
            let error = Some("the set-up command failed".to_owned());
            let printed = String::new();
            let obstacle = Some(CheckObstacle::SetupFailed);
            return Ok(CommandResult { before, output, printed, error, obstacle });
        }

        let (sender, mut chunks) = mpsc::unbounded_channel::<String>();
        let show = async {
            let mut printed = String::new();
            while let Some(text) = chunks.recv().await {
                printed.push_str(&text);
                self.turn_context.show(Activity::Text { text }).await;
            }
            printed
        };
        let mut spec = self.sandbox_spec(workspace);
        spec.user_commands.push(command.to_owned());
        let sandbox = self.sandbox(spec).map(|sandbox| (sandbox, Privilege::Granted));
        let shell = Shell {
            input: input.map(str::to_owned),
            path_folders: project_bin_folders(&workspace.root, &workspace.work_dir.folder),
            ..self.shell(command, workspace, sandbox)
        };
        let (ran, printed) = tokio::join!(self.run_shell(shell, Some(sender)), show);
        let denial = ran.cause().map(Denial::cause);
        let CommandOutcome { exit, output, .. } = ran;
        let obstacle = match (&exit, denial) {
            (Exit::Cancelled, _) => return Err(Failure::Cancelled),
            (Exit::Failed(cause), _) => {
                return Err(Failure::Setup(format!("`{command}`: {cause}")));
            }
            (_, Some(cause)) => Some(CheckObstacle::SandboxDenied(cause)),
            (_, None) => UNAVAILABLE.contains(&exit).then_some(CheckObstacle::CommandUnavailable),
        };
        let error = (!exit.success()).then(|| format!("`{command}`: {exit}"));
        Ok(CommandResult { before, output, printed, error, obstacle })
    }

    /// Describes how to run one of the hub's own commands in `workspace`.
    pub(super) fn shell(
        &self,
        command: &str,
        workspace: &StepWorkspace,
        sandbox: Option<(Sandbox, Privilege)>,
    ) -> Shell {
        Shell {
            command: command.to_owned(),
            input: None,
            cwd: workspace.work_dir.folder.clone(),
            env: self.env(Some(workspace)),
            path_folders: Vec::new(),
            lifetime: shell::Lifetime::Limited(
                self.context.project.catalog.config.command_timeout.unwrap_or(COMMAND_TIMEOUT),
            ),
            sandbox,
        }
    }

    /// Runs a shell command, and tells the operator what the sandbox denied.
    pub(super) async fn run_shell(
        &self,
        shell: Shell,
        printed: Option<mpsc::UnboundedSender<String>>,
    ) -> CommandOutcome {
        let ran = shell::run(shell, self.turn_context.cancel(), printed).await;
        for denial in &ran.denials {
            self.turn_context.report_denial(denial.clone()).await;
        }
        CommandOutcome { output: ran.output_with_cause(), ..ran }
    }
}
