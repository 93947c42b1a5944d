//! Setting a project up for worktrees, and letting go of what its runs keep. All of it blocks.

use std::collections::BTreeSet;

use tokio_util::sync::CancellationToken;

use super::attempt::COMMAND_TIMEOUT;
use super::redact::Secrets;
use super::{Changes, Error, Project, Result};
use crate::backend::confinement;
use crate::catalog::WorkspaceConfig;
use crate::engine::{Run, Step};
use crate::store::RunId;
use crate::text::cut_middle;
use crate::tools::Sandbox;
use crate::tools::shell::{self, Shell};
use crate::workspace::{self, Collected, Idle};

impl Project {
    /// The `[workspace]` settings that the lockfiles suggest, on first use only.
    pub fn proposal(&self) -> Option<WorkspaceConfig> {
        let unset = WorkspaceConfig::default();
        let is_first_use = || {
            let runs = self.journal().ok()?.runs().ok()?;
            runs.iter().all(|(run, _)| self.layout.is_live(run)).then_some(())
        };
        (self.catalog.config.workspace == unset).then(is_first_use)??;
        Some(workspace::propose(&self.catalog.places.project)).filter(|proposal| *proposal != unset)
    }

    /// What holds commands on this system, for each backend.
    pub fn confinement(&self) -> String {
        confinement::describe(&self.catalog.config)
    }

    /// Whether the private repository still has the run's commits.
    pub fn keeps(&self, id: &RunId) -> Result<bool> {
        Ok(self.repo()?.holds(id.as_str())?)
    }

    /// The files whose changes would be lost with the run's commits: those that aren't applied, and
    /// those of work that was set aside or rewound.
    pub fn at_stake(&self, id: &RunId, run: &Run) -> Result<Vec<String>> {
        let in_place = run.ground.is_in_place();
        let is_in_result = |step: &Step| step.is_completed() || (in_place && !step.is_superseded());
        let (unapplied, merges) = match Changes::of_run(self, id, run) {
            Err(Error::Unmerged { .. }) => (Vec::new(), false),
            changes => {
                (changes?.map(|changes| changes.unapplied()).transpose()?.unwrap_or_default(), true)
            }
        };
        let outside = run.steps.iter().filter(|step| !(merges && is_in_result(step)));
        let rewound = run.steps.iter().flat_map(|step| run.earlier_takes(step.id));
        let files = outside.chain(rewound).flat_map(Step::files).map(str::to_owned);
        let files: BTreeSet<_> = files.chain(unapplied.into_iter().map(|file| file.path)).collect();
        Ok(Vec::from_iter(files))
    }

    /// Lets go of a run's commits. Its journal and its blackboard stay.
    pub fn discard(&self, id: &RunId) -> Result<()> {
        let _nobody_else = self.layout.lock(id)?;
        Ok(self.repo()?.forget(id.as_str())?)
    }

    /// Removes the idle worktrees, and what only discarded runs needed.
    pub fn collect_garbage(&self) -> Result<Collected> {
        let repo = self.repo()?;
        Ok(match &self.catalog.config.workspace.teardown {
            Some(command) => repo.gc(Some(&|idle| self.tear_down(command, idle)))?,
            None => repo.gc(None)?,
        })
    }

    fn tear_down(&self, command: &str, idle: Idle) -> std::result::Result<(), String> {
        let (places, config) = (&self.catalog.places, &self.catalog.config);
        let secrets = Secrets::of(config);
        let shell = Shell {
            command: command.to_owned(),
            input: None,
            cwd: idle.cwd.clone(),
            env: idle.env.into_iter().chain(secrets.withheld()).collect(),
            timeout: config.command_timeout.unwrap_or(COMMAND_TIMEOUT),
            sandbox: Sandbox::new(places, config, &idle.root, &[]),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| format!("can't start a runtime: {cause}"))?;
        let ran = runtime.block_on(shell::run(shell, &CancellationToken::new(), None));
        if ran.exit.success() {
            return Ok(());
        }
        Err(format!(
            "`{command}` failed in {} ({}); mend or unset workspace.teardown\n{}",
            idle.cwd.display(),
            ran.exit,
            cut_middle(secrets.redact(ran.explained()).trim_end(), 1_000)
        ))
    }
}
