//! Verifies workspace settings by running them in a worktree, in the sandbox.
//!
//! The set-up must succeed, and the check must pass on the project and fail on a broken copy of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use super::{EarlyExit, Event, Procedure, ProcedureResult};
use crate::backend::{TurnContext, TurnReport};
use crate::config::WorkspaceConfig;
use crate::engine::CheckObstacle;
use crate::executor::test_summary::test_summary;
use crate::executor::{CheckedTree, CommandResult, check_outside_run};
use crate::project::Result;
use crate::project::options::parse_rules;
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::sandbox::Denial;
use crate::store::RunId;
use crate::text::{cut_middle, list};
use crate::turn::{Activity, Commit, Failure, PermissionDecision};
use crate::workspace::{ChangeKind, FileChange, Repo, SavedCommit};

/// How many reports from the running command can wait to be handled.
const REPORT_QUEUE_LENGTH: usize = 64;

/// How much of a failed command's output a problem quotes.
const QUOTED_BYTES: usize = 2_000;

/// The result of testing a set of workspace settings.
#[derive(Default)]
pub(super) struct Verification {
    /// What is wrong with the settings, if anything.
    pub problem: Option<String>,
    pub denials: Vec<Denial>,
    /// Ignore rules for the files that the check leaves behind.
    pub ignore: Vec<String>,
}

/// The state of a verification that is in progress.
struct Verifier<'a> {
    procedure: &'a Procedure,
    context: Arc<RunContext>,
    repo: Repo,
    base: Commit,
    check: &'a str,
    verification: Verification,
}

/// The files on which the set-up and the check run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trial {
    /// The unmodified project, for the first time. Only this trial's set-up gets the user's logins.
    Original,
    /// A copy of the project to which syntax errors were added on purpose.
    BrokenCopy,
    /// The unmodified project again, with the set-up run as it is after an agent's work.
    OriginalAgain,
}

/// How one run of the set-up and the check ended.
enum CheckOutcome {
    SetupFailed(String),
    Checked { result: CommandResult, changes: Vec<FileChange>, took: Duration },
}

impl Procedure {
    pub(super) async fn verify_once(
        &self,
        workspace: &WorkspaceConfig,
    ) -> ProcedureResult<Verification> {
        let Some(check) = workspace.check.as_deref().filter(|check| !check.trim().is_empty())
        else {
            let problem = Some("no check was found, so runs would end untested".to_owned());
            return Ok(Verification { problem, ..Verification::default() });
        };
        self.emit(Event::Started("Copying the project into a worktree".to_owned()));
        let project = self.project_with(workspace)?;
        let prepare = move || -> Result<_> {
            let repo = project.repo()?;
            let id = RunId::random();
            let config = &project.catalog.config;
            let rules = parse_rules(&config.permissions)?;
            let base = repo.snapshot(&format!("{id}/base"))?;
            let secrets = Secrets::of(config);
            Ok((
                Arc::new(RunContext::new(project, id, Some(repo.clone()), rules, secrets)),
                repo,
                base,
            ))
        };
        let (context, repo, base) = self.blocking(prepare).await?;
        let mut verifier = Verifier {
            procedure: self,
            context,
            repo,
            base,
            check,
            verification: Verification::default(),
        };
        let problem = verifier.find_problem().await;
        let Verifier { context, repo, base, verification, .. } = verifier;
        if let Ok(None) = problem {
            self.emit(Event::Started("Preparing a worktree for the first run".to_owned()));
            let repo = repo.clone();
            // Preparing a worktree now only makes the first run start sooner. If it fails, that run
            // prepares its own worktree and reports any error.
            let _ = self.blocking(move || Ok(repo.prepare_first_worktree(&base)?)).await;
        }
        repo.forget(context.run.as_str())?;
        Ok(Verification {
            problem: problem?.map(|text| context.secrets.redact(text)),
            ..verification
        })
    }
}

impl Verifier<'_> {
    async fn find_problem(&mut self) -> ProcedureResult<Option<String>> {
        let (result, changes, took) = match self.run(self.base.clone(), Trial::Original).await? {
            CheckOutcome::SetupFailed(report) => return Ok(Some(report)),
            CheckOutcome::Checked { result, changes, took } => (result, changes, took),
        };
        if let Some(error) = result.error {
            let output = cut_middle(result.printed.trim_end(), QUOTED_BYTES);
            return Ok(Some(format!(
                "the check fails on the untouched project. {error}\n{output}"
            )));
        }
        let summary =
            test_summary(&result.printed).map(|summary| format!(": {summary}")).unwrap_or_default();
        self.report_finding(format!("the check passes in {:.1} s{summary}", took.as_secs_f64()));
        self.report_leftovers(changes).await?;
        self.break_sources().await
    }

    /// Reports the files that the check added or rewrote, and proposes ignore rules for the added
    /// ones. They would otherwise be in the diff of every agent that runs the tests.
    async fn report_leftovers(&mut self, changes: Vec<FileChange>) -> ProcedureResult<()> {
        if changes.is_empty() {
            self.report_finding("the check leaves `git status` clean".to_owned());
        }
        let (added, rewritten): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|file| file.kind == ChangeKind::Added);
        let paths =
            |files: Vec<FileChange>| files.into_iter().map(|file| file.path).collect::<Vec<_>>();
        if !rewritten.is_empty() {
            self.report_finding(format!(
                "warning: the check rewrites {}, which will be in the diff of an agent that runs it",
                list(&paths(rewritten))
            ));
        }
        if !added.is_empty() {
            let repo = self.repo.clone();
            let base = self.base.clone();
            let added = paths(added);
            let rules = move || Ok(repo.ignore_rules(&base, &added)?);
            self.verification.ignore = self.procedure.blocking(rules).await?;
            self.report_finding(format!(
                "the check leaves files that git doesn't ignore, which `ignore` will keep out of diffs: {}",
                list(&self.verification.ignore)
            ));
        }
        Ok(())
    }

    /// Runs the check on copies with a syntax error, one for each language. Returns a problem if
    /// the check notices none of them, or if the set-up fails when it runs again.
    async fn break_sources(&mut self) -> ProcedureResult<Option<String>> {
        let repo = self.repo.clone();
        let base = self.base.clone();
        let ref_name = format!("{}/broken", self.context.run);
        let broken =
            self.procedure.blocking(move || Ok(repo.break_sources(&base, &ref_name)?)).await?;
        if broken.is_empty() {
            self.report_finding(
                "warning: no source file was recognized, so the check was not tested against a syntax error".to_owned(),
            );
        }
        let languages = broken.len();
        let mut missed = Vec::new();
        for SavedCommit { commit, files } in broken {
            match self.run(commit, Trial::BrokenCopy).await? {
                CheckOutcome::Checked { result, .. } if result.error.is_none() => {
                    missed.push(format!(
                        "the check passes even with a syntax error in {}",
                        list(&files)
                    ));
                    continue;
                }
                CheckOutcome::Checked { .. } => {}
                // The set-up may have failed because it compiles the broken sources, or because it
                // fails whenever it runs again. A run on the unmodified project tells which.
                CheckOutcome::SetupFailed(_) => {
                    if let CheckOutcome::SetupFailed(report) =
                        self.run(self.base.clone(), Trial::OriginalAgain).await?
                    {
                        return Ok(Some(format!(
                            "the set-up fails when it runs again, as it does after an agent's work. {report}"
                        )));
                    }
                }
            }
            self.report_finding(format!(
                "the check catches a deliberate syntax error in {}",
                list(&files)
            ));
        }
        if let Some(first) = missed.first()
            && missed.len() == languages
        {
            return Ok(Some(first.clone()));
        }
        for miss in &missed {
            self.report_finding(format!("warning: {miss}"));
        }
        Ok(None)
    }

    async fn run(&mut self, commit: Commit, trial: Trial) -> ProcedureResult<CheckOutcome> {
        let (sender, mut reports) = mpsc::channel(REPORT_QUEUE_LENGTH);
        let (_, no_messages) = watch::channel(Vec::new());
        let turn_context = TurnContext::new(sender, no_messages, self.procedure.cancel.clone());
        let tree =
            CheckedTree { commit, base: self.base.clone(), is_untouched: trial == Trial::Original };
        let checking = check_outside_run(self.context.clone(), self.check, tree, turn_context);
        let follow_reports = async {
            let mut since = Instant::now();
            if self.context.project.catalog.config.workspace.setup.is_none() {
                self.report_start("the check", trial);
            }
            while let Some(report) = reports.recv().await {
                self.handle_report(report, trial, &mut since);
            }
            since.elapsed()
        };
        match tokio::join!(checking, follow_reports) {
            (Ok((result, _)), _) if result.obstacle == Some(CheckObstacle::SetupFailed) => {
                Ok(CheckOutcome::SetupFailed(result.output))
            }
            (Ok((result, changes)), took) => Ok(CheckOutcome::Checked { result, changes, took }),
            (Err(Failure::Cancelled), _) => Err(EarlyExit::Cancelled),
            (Err(failure), _) => Ok(CheckOutcome::SetupFailed(failure.to_string())),
        }
    }

    /// Turns a report from the set-up or the check into progress events. `since` is when the
    /// running command began.
    fn handle_report(&mut self, report: TurnReport, trial: Trial, since: &mut Instant) {
        match report {
            TurnReport::Activity(Activity::ToolStarted { .. }) => {
                *since = Instant::now();
                self.report_start("the set-up", trial);
            }
            TurnReport::Activity(Activity::ToolEnded { failed: false, .. }) => {
                let took = std::mem::replace(since, Instant::now()).elapsed().as_secs_f64();
                if trial == Trial::Original {
                    self.report_finding(format!("the set-up succeeds in {took:.1} s"));
                }
                self.report_start("the check", trial);
            }
            TurnReport::Denied(denial) => self.verification.denials.push(denial),
            TurnReport::Permission(_, answer) => {
                let reason = "the operator has not granted this access yet".to_owned();
                let _ = answer.send(PermissionDecision::Deny { reason });
            }
            TurnReport::Activity(_)
            | TurnReport::Spent(_)
            | TurnReport::Command(..)
            | TurnReport::BudgetCheck(..)
            | TurnReport::Unpriced(_)
            | TurnReport::Warning(_)
            | TurnReport::Barrier(_) => {}
        }
    }

    fn report_start(&self, command: &str, trial: Trial) {
        let tree = match trial {
            Trial::Original => "",
            Trial::BrokenCopy => " on a broken copy",
            Trial::OriginalAgain => " again on the unmodified project",
        };
        self.procedure.emit(Event::Started(format!("Running {command}{tree}")));
    }

    fn report_finding(&self, text: String) {
        self.procedure.emit(Event::Found(self.context.secrets.redact(text)));
    }
}
