//! Maintenance of a project: proposing workspace settings, discarding runs and freeing their disk
//! space. These functions block.

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::redact::Secrets;
use super::{COMMAND_TIMEOUT, Changes, Error, Project, Result};
use crate::backend::sandbox_status;
use crate::config::WorkspaceConfig;
use crate::engine::patterns::consensus_loop::ApplyStatus;
use crate::engine::{Run, Step};
use crate::store::RunId;
use crate::text::cut_middle;
use crate::tools::shell::{self, CommandOutcome, Shell};
use crate::workspace::{
    self, GcReport, IdleWorktree, InterruptedTransaction, Repo, UnrecordedKind, UnrecordedWork,
    try_owner,
};

/// Changes that only a run holds, and that discarding the run would lose.
pub struct UnsavedWork {
    pub source: WorkSource,
    pub files: Vec<String>,
}

/// Where in a run some work is, which decides how the operator gets it back.
pub enum WorkSource {
    Result,
    /// Changes that were applied, and that the operator's own lines have replaced since.
    Replaced,
    /// Steps that failed, were rewound, or still conflict with each other.
    OtherSteps,
    UnrecordedWork(UnrecordedKind),
}

impl Project {
    /// Proposes the most likely `[workspace]` settings, if the project has none and has no finished
    /// run.
    pub fn proposal(&self) -> Option<WorkspaceConfig> {
        if self.catalog.config.workspace != WorkspaceConfig::default() {
            return None;
        }
        let runs = self.journal().ok()?.runs().ok()?;
        if !runs.iter().all(|(run, _)| self.layout.is_live(run)) {
            return None;
        }
        workspace::propose(&self.catalog.locations.project)
            .into_iter()
            .next()
            .map(|proposal| proposal.workspace)
    }

    /// Describes how commands are sandboxed on this system, for each backend.
    pub fn sandbox_status(&self) -> String {
        sandbox_status::describe(&self.catalog.config)
    }

    /// Whether the private repository still has the run's commits.
    pub fn has_commits_of(&self, id: &RunId) -> Result<bool> {
        Ok(self.repo()?.has_commits(id.as_str())?)
    }

    /// The run's command that was interrupted while it changed the project's files, if there is one.
    pub fn interruption(&self, id: &RunId) -> Result<Option<InterruptedTransaction>> {
        Ok(self
            .repo()?
            .interrupted_transactions()?
            .into_iter()
            .find(|transaction| transaction.run == id.as_str()))
    }

    /// The work that would be lost with the run's commits, judged from the project's files.
    pub fn unsaved_work(&self, id: &RunId, run: &Run) -> Result<Vec<UnsavedWork>> {
        let repo = self.repo()?;
        let in_place = run.workspace.is_in_place();
        let changes = match Changes::of_run(self, id, run) {
            Err(Error::Unmerged { .. }) => None,
            changes => changes?,
        };
        let result = changes.as_ref().filter(|_| !in_place).map(|changes| &changes.to);
        let mut unapplied = Vec::new();
        let mut replaced = Vec::new();
        if let Some(changes) = &changes
            && !repo.is_on_a_branch(id.as_str(), &changes.to)?
        {
            unapplied.extend(changes.unapplied()?.into_iter().map(|file| file.path));
            replaced = changes.replaced_files()?;
        }

        let is_in_result = |step: &Step| {
            changes.is_some() && (step.is_completed() || (in_place && !step.is_superseded()))
        };
        let outside = run.steps.iter().filter(|step| !is_in_result(step));
        let rewound = run.steps.iter().flat_map(|step| run.earlier_takes(step.id));
        let ranges = outside.chain(rewound).filter_map(Step::range);
        let ranges: Vec<_> =
            ranges.map(|(before, after)| (before.clone(), after.clone())).collect();
        let in_steps = repo.missing_files(&ranges, result)?;

        let mut work = vec![
            UnsavedWork { source: WorkSource::Result, files: unapplied },
            UnsavedWork { source: WorkSource::Replaced, files: replaced },
            UnsavedWork { source: WorkSource::OtherSteps, files: in_steps.into_iter().collect() },
        ];
        repo.forget_try_edits(&try_owner(id.as_str()), |edits| run.has_taken_edits(edits))?;
        for UnrecordedWork { kind, files } in repo.unrecorded_work(id.as_str(), result)? {
            work.push(UnsavedWork { source: WorkSource::UnrecordedWork(kind), files });
        }
        work.retain(|work| !work.files.is_empty());
        let secrets = Secrets::of(&self.catalog.config);
        for UnsavedWork { source, files } in &mut work {
            secrets.redact_each(files);
            if let WorkSource::UnrecordedWork(
                UnrecordedKind::Aside { subject: text, .. }
                | UnrecordedKind::Unsaved { cause: text },
            ) = source
            {
                secrets.redact_each([text]);
            }
        }
        Ok(work)
    }

    /// Releases a run's commits for garbage collection. Its journal and its blackboard stay.
    pub fn discard(&self, id: &RunId) -> Result<()> {
        // A run's mirror keeps trying to reach a host that is gone, until it sees this.
        let is_unreachable = self.layout.remote_run(id)?.is_some_and(|it| it.problem.is_some());
        let _nobody_else = (!is_unreachable).then(|| self.layout.lock(id)).transpose()?;
        self.repo()?.forget(id.as_str())?;
        Ok(self.layout.update_annotations(id, |annotations| annotations.is_discarded = true)?)
    }

    /// Discards a run because the operator doesn't want it. `work` is its [`Self::unsaved_work`].
    pub fn reject(&self, id: &RunId, work: &[UnsavedWork]) -> Result<()> {
        self.discard(id)?;
        // Only dropping unapplied work counts as rejecting it. Cleaning up after an apply, or after
        // a run in place, does not.
        let is_unapplied =
            work.iter().any(|work| !matches!(work.source, WorkSource::UnrecordedWork(_)));
        let journal = self.journal()?;
        if is_unapplied && journal.apply_status(id)?.is_none() {
            journal.set_apply_status(id, ApplyStatus::Discarded)?;
        }
        Ok(())
    }

    /// Removes the idle worktrees, and what only discarded runs needed.
    pub fn collect_garbage(&self) -> Result<GcReport> {
        let repo = self.repo()?;
        let mut collected = match &self.catalog.config.workspace.teardown {
            Some(command) => repo.gc(Some(&|idle| self.tear_down(&repo, command, idle)))?,
            None => repo.gc(None)?,
        };
        if let Err(cause) = self.downloads().clear() {
            collected.problems.push(format!("the set-up's downloads stay: {cause}"));
        }
        Ok(collected)
    }

    /// Runs the set-up or the teardown in a worktree that no run is using. Blocks.
    pub(crate) fn run_outside_run(
        &self,
        repo: &Repo,
        command: &str,
        IdleWorktree { folders, env }: IdleWorktree,
        printed: Option<mpsc::UnboundedSender<String>>,
    ) -> Result<CommandOutcome> {
        let config = &self.catalog.config;
        let shell = Shell {
            command: command.to_owned(),
            input: None,
            path_folders: Vec::new(),
            cwd: folders.cwd.clone(),
            env: env.into_iter().chain(Secrets::of(config).withheld()).collect(),
            lifetime: shell::Lifetime::Limited(config.command_timeout.unwrap_or(COMMAND_TIMEOUT)),
            sandbox: self.sandbox_outside_run(repo, folders)?,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::Usage(format!("can't start `{command}`: {cause}")))?;
        Ok(runtime.block_on(shell::run(shell, &CancellationToken::new(), printed)))
    }

    fn tear_down(
        &self,
        repo: &Repo,
        command: &str,
        idle: IdleWorktree,
    ) -> std::result::Result<(), String> {
        let cwd = idle.folders.cwd.clone();
        let ran =
            self.run_outside_run(repo, command, idle, None).map_err(|error| error.to_string())?;
        if ran.exit.success() {
            return Ok(());
        }
        Err(format!(
            "`{command}` failed in {} ({}); mend or unset workspace.teardown\n{}",
            cwd.display(),
            ran.exit,
            cut_middle(self.redact(ran.output_with_cause()).trim_end(), 1_000)
        ))
    }
}
