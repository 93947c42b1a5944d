//! Setting a project up for worktrees, and letting go of what its runs keep. All of it blocks.

use std::collections::BTreeSet;

use super::{Changes, Error, Project, Result};
use crate::catalog::WorkspaceConfig;
use crate::engine::{Run, Step};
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
        Ok(self.repo()?.gc(self.catalog.config.workspace.teardown.as_deref())?)
    }
}
