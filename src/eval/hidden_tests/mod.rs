//! Runs a task's hidden tests on a fix, with the project's set-up and check, in a clean worktree and
//! in the sandbox.
//!
//! Mining and grading both run tests only through [`HiddenTests::run`], so a task is graded in
//! exactly the way in which it was found to be valid.

mod evidence;
pub(super) mod file_role;
pub(super) mod manifest;
mod sealed;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

pub(super) use self::evidence::Evidence;
use self::file_role::FileRole;
pub(super) use self::sealed::SealedGrading;
use super::grade::AttemptChanges;
use crate::backend::{TurnContext, TurnReport};
use crate::engine::CheckObstacle;
use crate::executor::{CheckedTree, CommandResult, check_outside_run};
use crate::project::options::parse_rules;
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::project::{self, Project};
use crate::store::RunId;
use crate::text::cut_middle;
use crate::turn::{Commit, Failure, PermissionDecision};
use crate::workspace::{self, Repo};

/// How many reports from the running check can wait to be handled.
const REPORT_QUEUE_LENGTH: usize = 64;

/// How much of a command's output a message quotes.
const QUOTED_BYTES: usize = 1_500;

/// The changes to a task's parent on which the hidden tests run.
#[derive(Clone, Copy)]
pub(super) enum Fix<'a> {
    /// No changes.
    Nothing,
    /// The changes of the commit that solved the task.
    Solution,
    /// The same changes, set up as the user's own files are in a run: with their registry logins.
    SolutionWithLogins,
    Attempt(&'a AttemptChanges),
}

/// How one run of the set-up and the check ended. All of its text is redacted.
pub(super) struct TestRun {
    /// How the check failed, or `None` if it exited with 0.
    pub failure: Option<String>,
    /// What may have kept the tests from running, such as a failed set-up.
    pub obstacle: Option<String>,
    pub has_failed_setup: bool,
    /// The start and the end of what was printed.
    pub output: String,
    pub evidence: Evidence,
}

/// Why the check gave no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error("the tests were interrupted")]
    Cancelled,
    #[error("the tests couldn't be run: {0}")]
    Executor(Failure),
    #[error(transparent)]
    Project(#[from] project::Error),
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
}

/// The hidden tests of one task, ready to run. Its methods block.
pub(super) struct HiddenTests {
    context: Arc<RunContext>,
    check: String,
    cancel: CancellationToken,
    runtime: Runtime,
    repo: Repo,
    /// The files of the task's parent, in the private repository.
    parent: Commit,
    /// The files of the task's solution, in the private repository.
    solution: Commit,
    /// Where the tests run, if they must be kept from the user's own project.
    pub sealed: Option<SealedGrading>,
}

impl HiddenTests {
    /// Returns the project's check, or explains why there is none to use.
    pub fn check_command(project: &Project) -> project::Result<&str> {
        let catalog = &project.catalog;
        if let Some(untrusted) = catalog.untrusted().filter(|found| found.has_config_settings()) {
            return Err(project::Error::Untrusted(untrusted.file.display().to_string()));
        }
        let check = catalog.config.workspace.check.as_deref();
        check.filter(|check| !check.trim().is_empty()).ok_or_else(|| {
            project::Error::Usage(
                "this project has no check, so its tests can't be run. Run `harness-tui setup` to \
                 find one, or set `check` under [workspace] in the config"
                    .to_owned(),
            )
        })
    }

    /// Copies the files of two of the user's commits into the private repository.
    pub fn open(
        project: &Project,
        parent: &str,
        solution: &str,
        cancel: &CancellationToken,
    ) -> project::Result<Self> {
        let check = Self::check_command(project)?.to_owned();
        let config = &project.catalog.config;
        let rules = parse_rules(&config.permissions)?;
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(project::Error::Thread)?;
        let repo = project.repo()?;
        let owner = RunId::random();
        let snapshot = |commit| repo.snapshot_ref(commit, owner.as_str());
        let (parent, solution) = (snapshot(parent)?, snapshot(solution)?);
        let secrets = Secrets::of(config);
        let context = RunContext::new(project.clone(), owner, Some(repo.clone()), rules, secrets);
        let context = Arc::new(context);
        Ok(Self {
            context,
            check,
            cancel: cancel.clone(),
            runtime,
            repo,
            parent,
            solution,
            sealed: None,
        })
    }

    /// Runs the set-up and the check on the parent with `fix`, and with the solution's tests and
    /// test settings.
    pub fn run(&self, fix: Fix<'_>) -> Result<TestRun, RunError> {
        if let Some(sealed) = &self.sealed {
            return self.run_sealed(fix, sealed);
        }
        let tree = CheckedTree {
            commit: self.files_with(fix)?,
            base: self.parent.clone(),
            is_untouched: matches!(fix, Fix::SolutionWithLogins),
        };
        match (self.run_command(&evidence::with_test_names(&self.check), tree), fix) {
            // With the logins, the executor reports a failed set-up as it does a failure to make a
            // worktree. Without them, it tells the two apart.
            (Err(RunError::Executor(Failure::Setup(_))), Fix::SolutionWithLogins) => {
                self.run(Fix::Solution)
            }
            (result, _) => result,
        }
    }

    /// Whether the set-up succeeds on the parent as it is, which an attempt needs in order to start.
    pub fn can_set_up_parent(&self) -> Result<bool, RunError> {
        let parent = || self.parent.clone();
        let tree = CheckedTree { commit: parent(), base: parent(), is_untouched: false };
        Ok(!self.run_command("true", tree)?.has_failed_setup)
    }

    fn run_command(&self, command: &str, tree: CheckedTree) -> Result<TestRun, RunError> {
        let (sender, reports) = mpsc::channel(REPORT_QUEUE_LENGTH);
        let (_, no_messages) = watch::channel(Vec::new());
        let turn_context = TurnContext::new(sender, no_messages, self.cancel.clone());
        let checking = check_outside_run(self.context.clone(), command, tree, turn_context);
        let (checked, ()) =
            self.runtime.block_on(async { tokio::join!(checking, deny_requests(reports)) });
        match checked {
            _ if self.cancel.is_cancelled() => Err(RunError::Cancelled),
            Ok((result, _)) => Ok(self.test_run(result, command)),
            Err(failure) => Err(RunError::Executor(failure)),
        }
    }

    /// Returns the names of the test dependencies that the solution adds to a manifest.
    pub fn added_test_dependencies(&self) -> Result<BTreeSet<String>, RunError> {
        let parent = self.repo.tree_builder(&self.parent)?;
        let solution = self.repo.tree_builder(&self.solution)?;
        let mut added = BTreeSet::new();
        for path in parent.paths_differing_from(&self.solution)? {
            if let FileRole::Manifest(manifest) = self.role_of(&path) {
                let before =
                    manifest.test_dependencies(&parent.text_of(&path)?.unwrap_or_default());
                let after =
                    manifest.test_dependencies(&solution.text_of(&path)?.unwrap_or_default());
                added.extend(after.difference(&before).cloned());
            }
        }
        Ok(added)
    }

    /// Commits the files on which the check runs. The commit isn't linked to the user's history,
    /// so the worktree's git has no branch that leads to the solution.
    fn files_with(&self, fix: Fix<'_>) -> Result<Commit, workspace::Error> {
        let mut files = self.repo.tree_builder(match fix {
            Fix::Nothing | Fix::Attempt(_) => &self.parent,
            Fix::Solution | Fix::SolutionWithLogins => &self.solution,
        })?;
        if let Fix::Attempt(AttemptChanges { repo, from, to }) = fix {
            files.apply_changes(repo, from, to)?;
        }
        let solution = self.repo.tree_builder(&self.solution)?;
        let mut restored = BTreeSet::new();
        for path in files.paths_differing_from(&self.solution)? {
            match self.role_of(&path) {
                FileRole::Code | FileRole::Documentation => {}
                FileRole::Test | FileRole::TestSetting => {
                    restored.insert(path);
                }
                FileRole::Manifest(manifest) => {
                    let original = solution.text_of(&path)?.unwrap_or_default();
                    let merge = |text: String| manifest.with_test_settings(&text, &original);
                    match files.text_of(&path)?.and_then(merge) {
                        Some(merged) => files.write(&path, merged)?,
                        // The manifest is missing, is a link, or can't be parsed.
                        None => {
                            restored.insert(path);
                        }
                    }
                }
            }
        }
        files.take_from(&self.solution, &restored)?;
        files.commit("Run the hidden tests", self.context.run.as_str())
    }

    fn role_of(&self, path: &Path) -> FileRole {
        FileRole::of(path, self.repo.project_prefix(), &self.check)
    }

    fn test_run(&self, result: CommandResult, command: &str) -> TestRun {
        let redact = |text: String| self.context.secrets.redact(text);
        let output = cut_middle(redact(result.output).trim_end(), QUOTED_BYTES).into_owned();
        let has_failed_setup = result.obstacle == Some(CheckObstacle::SetupFailed);
        let failure = result.error.map(|error| redact(error.replace(command, &self.check)));
        let obstacle =
            result.obstacle.filter(|_| failure.is_some()).map(|obstacle| match obstacle {
                CheckObstacle::SetupFailed => format!("the set-up command failed. {output}"),
                CheckObstacle::CommandUnavailable => format!("the check couldn't start. {output}"),
                CheckObstacle::SandboxDenied(cause) => {
                    redact(format!("the check failed after the sandbox denied something: {cause}"))
                }
            });
        let mut evidence = Evidence::read(&redact(result.printed));
        // A name with a path of this machine would differ in the next worktree.
        let locations = &self.context.project.catalog.locations;
        let folders = [self.repo.top(), &locations.state].map(Path::to_string_lossy);
        evidence.passed.retain(|name| !folders.iter().any(|folder| name.contains(&**folder)));
        TestRun { failure, obstacle, has_failed_setup, output, evidence }
    }
}

impl Drop for HiddenTests {
    fn drop(&mut self) {
        // If this fails, a few small commits stay in the private repository.
        let _ = self.repo.forget(self.context.run.as_str());
    }
}

/// Takes the check's reports until it ends, and denies whatever it asks for.
async fn deny_requests(mut reports: mpsc::Receiver<TurnReport>) {
    while let Some(report) = reports.recv().await {
        if let TurnReport::Permission(_, answer) = report {
            let reason =
                "nobody can be asked during an evaluation; allow it in the config".to_owned();
            let _ = answer.send(PermissionDecision::Deny { reason });
        }
    }
}
