//! The commands that the hub itself runs in an attempt: the check, a team's commands and gates.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::check::{CheckRequest, CheckResult};
use super::checkout::{self, StepWorkspace};
use super::gate::GateDiffRequest;
use super::{Attempt, Result, blocking};
use crate::engine::{AttemptResult, Change, CheckObstacle, StepUpdate};
use crate::environment::project_programs;
use crate::project::COMMAND_TIMEOUT;
use crate::sandbox::{Denial, Privilege, Sandbox};
use crate::tools::shell::{self, CommandOutcome, Exit, Shell};
use crate::turn::{Activity, Commit, Failure};
use crate::workspace::CleanupMode;

/// The exit codes with which a shell says that it can't start a command, or can't find it.
const UNAVAILABLE: [Exit; 2] = [Exit::Code(126), Exit::Code(127)];

/// How a command ended that was not cancelled.
pub(crate) struct CommandResult {
    /// The folder's files when the command started, which is after the set-up.
    pub before: Commit,
    /// Both ends of what it printed, for the journal.
    pub output: String,
    /// What it printed, up to about a megabyte.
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
    pub(super) async fn gate(
        &self,
        check: Option<&CheckRequest>,
        survey: GateDiffRequest,
        site: Arc<StepWorkspace>,
    ) -> Result<(AttemptResult, Option<Change>)> {
        let (repo, commit) = (site.repo.clone(), site.work_dir.commit.clone());
        let CheckResult { outcome, commit, change } = match check {
            Some(check) => self.check(check, site).await?,
            None => {
                let outcome = AttemptResult::Checked { output: String::new(), error: None };
                CheckResult { outcome, commit, change: None }
            }
        };
        if let AttemptResult::Checked { .. } = outcome {
            let crew = self.crew.clone();
            let take = move || Ok(survey.capture(&repo, commit, &crew)?);
            let (evidence, notice) = blocking(take).await?;
            if let Some(notice) = notice {
                self.send_update(StepUpdate::Notice(notice)).await;
            }
            self.send_update(StepUpdate::DiffCaptured(evidence)).await;
        }
        Ok((outcome, change))
    }

    /// Runs a command of the team's. `input` goes to its standard input.
    pub(super) async fn team_command(
        &self,
        command: &str,
        input: Option<&str>,
        site: Arc<StepWorkspace>,
    ) -> Result<(AttemptResult, Option<Change>)> {
        let result = self.command(command, input, &site, CleanupMode::UnlessSameCommit).await;
        let outcome = result.map_or_else(AttemptResult::Failed, |result| result.outcome());
        Ok((outcome, self.record_in_place(site.clone(), &site.work_dir.commit).await?))
    }

    /// In place, what a command has changed since `before` is in the project, however the command
    /// ended. In a worktree it is dropped.
    pub(super) async fn record_in_place(
        &self,
        site: Arc<StepWorkspace>,
        before: &Commit,
    ) -> Result<Option<Change>> {
        if site.worktree.is_some() {
            return Ok(None);
        }
        let (repo, before) = (site.repo.clone(), before.clone());
        let after = self.record(site).await?.after;
        blocking(move || checkout::change_between(&repo, before, after)).await
    }

    /// Clears the worktree, runs the set-up there if that is due, and then the command.
    pub(super) async fn command(
        &self,
        command: &str,
        input: Option<&str>,
        site: &Arc<StepWorkspace>,
        leftovers: CleanupMode,
    ) -> Result<CommandResult> {
        let (here, setup) =
            (site.clone(), self.crew.project.catalog.config.workspace.setup.clone());
        let has_setup = setup.is_some() && site.worktree.is_some();
        let clear =
            move || here.worktree.iter().try_for_each(|it| it.clean(leftovers, setup.as_deref()));
        blocking(move || Ok(clear()?)).await?;
        let failed_setup = self.set_up(site).await?;
        let before = match has_setup {
            true => self.record(site.clone()).await?.after,
            false => site.work_dir.commit.clone(),
        };
        if let Some(output) = failed_setup {
            let error = Some("the set-up command failed".to_owned());
            let (printed, obstacle) = (String::new(), Some(CheckObstacle::SetupFailed));
            return Ok(CommandResult { before, output, printed, error, obstacle });
        }

        let (sender, mut chunks) = mpsc::unbounded_channel::<String>();
        let show = async {
            let mut printed = String::new();
            while let Some(text) = chunks.recv().await {
                printed.push_str(&text);
                self.link.show(Activity::Text { text }).await;
            }
            printed
        };
        let mut workplace = self.sandbox_spec(site);
        workplace.user_commands.push(command.to_owned());
        let sandbox = self.sandbox(workplace).map(|it| (it, Privilege::Granted));
        let shell = Shell {
            input: input.map(str::to_owned),
            programs: project_programs(&site.root, &site.work_dir.folder),
            ..self.shell(command, site, sandbox)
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

    /// How to run one of the hub's own command lines at `site`.
    pub(super) fn shell(
        &self,
        command: &str,
        site: &StepWorkspace,
        sandbox: Option<(Sandbox, Privilege)>,
    ) -> Shell {
        Shell {
            command: command.to_owned(),
            input: None,
            cwd: site.work_dir.folder.clone(),
            env: self.env(Some(site)),
            programs: Vec::new(),
            lifetime: shell::Lifetime::Limited(
                self.crew.project.catalog.config.command_timeout.unwrap_or(COMMAND_TIMEOUT),
            ),
            sandbox,
        }
    }

    /// Runs it, and tells the operator what the sandbox denied.
    pub(super) async fn run_shell(
        &self,
        shell: Shell,
        printed: Option<mpsc::UnboundedSender<String>>,
    ) -> CommandOutcome {
        let ran = shell::run(shell, self.link.cancel(), printed).await;
        for denial in &ran.denials {
            self.link.report_denial(denial.clone()).await;
        }
        CommandOutcome { output: ran.explained(), ..ran }
    }
}
