//! Setting a project up for worktrees, and letting go of what its runs keep. All of it blocks.

use std::collections::BTreeSet;

use super::{Changes, Error, Project, Result};
use crate::catalog::WorkspaceConfig;
use crate::engine::Run;
use crate::store::RunId;
use crate::workspace::{self, Collected};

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

    /// Whether the private repository still has the run's commits.
    pub fn keeps(&self, id: &RunId) -> Result<bool> {
        Ok(self.repo()?.holds(id.as_str())?)
    }

    /// The files whose changes would be lost with the run's commits.
    pub fn at_stake(&self, id: &RunId, run: &Run) -> Result<Vec<String>> {
        match Changes::of_run(self, id, run) {
            Ok(None) => Ok(Vec::new()),
            Ok(Some(changes)) => {
                Ok(changes.unapplied()?.into_iter().map(|file| file.path).collect())
            }
            Err(Error::Unmerged { .. }) => {
                let files: BTreeSet<_> = run.live_steps().flat_map(|step| step.files()).collect();
                Ok(files.into_iter().map(str::to_owned).collect())
            }
            Err(error) => Err(error),
        }
    }

    /// Lets go of a run's commits. Its journal and its blackboard stay.
    pub fn discard(&self, id: &RunId) -> Result<()> {
        let _nobody_else = self.layout.lock(id)?;
        Ok(self.repo()?.forget(id.as_str())?)
    }

    /// Removes the idle worktrees, and what only discarded runs needed.
    pub fn collect_garbage(&self) -> Result<Collected> {
        Ok(self.repo()?.gc(self.catalog.config.workspace.teardown.as_deref())?)
    }
}
