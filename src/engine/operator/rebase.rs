//! Moves the result of a completed run onto a newer state of the project.

use crate::engine::patterns::JobAction;
use crate::engine::{
    CommandError, Engine, Event, RoundPhase, Run, RunOperation, StepKind, StepOrigin, StepRole,
    StepSpec, WorkspaceMode,
};
use crate::turn::RebaseTarget;

impl Run {
    /// Whether the run's changes count from a newer state of the project than it began with.
    pub fn is_rebased(&self) -> bool {
        self.workspace != self.first_workspace
    }

    /// Makes the run's changes count from the base of its latest completed rebase, if it has one.
    pub(in crate::engine) fn update_base(&mut self) {
        let latest = self.steps.iter().rev().find_map(|step| match &step.spec.kind {
            StepKind::Rebase { target } if step.is_completed() => Some(&target.base),
            _ => None,
        });
        self.workspace = match latest {
            Some(base) => WorkspaceMode::Worktrees { base: base.clone(), start: base.clone() },
            None => self.first_workspace.clone(),
        };
    }
}

impl Engine {
    /// Begins a round with the rebase as its only step. The check and any repair follow, as they do
    /// after all other work.
    pub(super) fn rebase(&mut self, target: RebaseTarget) -> Result<(), CommandError> {
        self.run.check_run_operation(RunOperation::Rebase)?;
        let spec = StepSpec {
            kind: StepKind::Rebase { target },
            origin: StepOrigin::Round,
            role: StepRole::Work,
            stage: self.run.lead().map_or(0, |lead| lead.spec.stage),
            depth: 0,
            after: self.run.default_parents(&JobAction::Merge),
            resumes: None,
        };
        self.emit(Event::RoundBegan { phase: RoundPhase::Rebase, entry: None });
        let step = self.plan_step(spec);
        self.emit(Event::StepReleased { step });
        self.mark_resumable();
        Ok(())
    }
}
