//! What must be true of a run for a command to be carried out.
//!
//! The engine checks these before it changes anything. The app asks the same questions in order to
//! show which keys would work.

use crate::engine::{
    CommandError, Reroute, RewindSnapshot, Run, RunSettings, Step, StepId, StepKind, StepResult,
    StopReason, WorkspaceMode,
};
use crate::text::nearest;
use crate::turn::Access;

/// Something that the operator can do to one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepOperation {
    /// Let it start.
    Dispatch,
    /// Change its prompt or its route, or answer in its agent's place.
    Edit,
    Skip,
    Message,
    Interrupt,
    Cancel,
    Rewind,
}

/// Something that the operator can do to the run as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOperation {
    /// Let a stopped run go on, with the check that it has now.
    Resume,
    Stop,
    /// Start the steps that wait for the operator.
    Dispatch,
    UndoRewind,
    SetMode,
    Rebase,
}

impl Run {
    /// Whether the run's state allows the operation now.
    pub fn check_run_operation(&self, operation: RunOperation) -> Result<(), CommandError> {
        match operation {
            RunOperation::Resume => self.check_resume(&self.settings),
            RunOperation::Stop => match self.stop() {
                None | Some(StopReason::Waiting | StopReason::Interrupted) => Ok(()),
                Some(
                    StopReason::Completed { .. }
                    | StopReason::Failed { .. }
                    | StopReason::Cancelled,
                ) => Err(CommandError::AlreadyEnded),
            },
            RunOperation::Dispatch if self.awaiting_manual_start().next().is_none() => {
                Err(CommandError::NoStepReady)
            }
            RunOperation::UndoRewind => self.rewind_to_undo().map(|_| ()),
            RunOperation::SetMode if self.consensus.settings.is_none() => {
                Err(CommandError::NoConsensusLoop)
            }
            RunOperation::Rebase if !matches!(self.workspace, WorkspaceMode::Worktrees { .. }) => {
                Err(CommandError::NoWorktreesToRebase)
            }
            RunOperation::Rebase if self.review_target.is_some() => {
                Err(CommandError::ReviewNotRebased)
            }
            RunOperation::Rebase if !self.is_completed() => Err(CommandError::NotCompleted),
            RunOperation::Dispatch | RunOperation::SetMode | RunOperation::Rebase => Ok(()),
        }
    }

    /// Whether the run can be resumed with these settings.
    pub(in crate::engine) fn check_resume(
        &self,
        settings: &RunSettings,
    ) -> Result<(), CommandError> {
        self.check_backend(&settings.backend, settings)?;
        if !self.is_stopped() {
            return Err(CommandError::AlreadyRunning);
        }
        let has_work = !self.is_completed()
            || self.rewinds.in_progress().is_some()
            || self.can_check_again(settings.check.as_deref());
        if has_work { Ok(()) } else { Err(CommandError::AlreadyCompleted) }
    }

    /// The latest rewind, if it can still be undone.
    pub fn rewind_to_undo(&self) -> Result<&RewindSnapshot, CommandError> {
        match self.rewinds.latest() {
            None => Err(CommandError::NothingRewound),
            Some(latest) if !latest.can_return => Err(CommandError::RewindOutdated),
            Some(latest) => Ok(latest),
        }
    }

    /// Whether the step's kind and state allow the operation now.
    pub fn check_operation(
        &self,
        id: StepId,
        operation: StepOperation,
    ) -> Result<(), CommandError> {
        let step = self.live_step(id)?;
        let is_merge = step.spec.kind == StepKind::Merge;
        match operation {
            StepOperation::Dispatch | StepOperation::Edit | StepOperation::Skip
                if !step.is_pending() =>
            {
                Err(CommandError::StepNotPending { step: id, status: step.status() })
            }
            StepOperation::Edit => self.check_is_agent_step(step),
            StepOperation::Skip if is_merge => Err(CommandError::MergeNotSkippable),
            StepOperation::Message if step.agent().is_none() => self.check_is_agent_step(step),
            // An agent that resolves a conflict can be sent messages only until it is done.
            StepOperation::Message if step.result().is_some() => self.check_is_agent_step(step),
            StepOperation::Interrupt if !step.is_running() => Err(CommandError::StepNotRunning(id)),
            StepOperation::Interrupt => self.check_is_agent_step(step),
            StepOperation::Cancel if !step.is_running() => Err(CommandError::StepNotRunning(id)),
            StepOperation::Cancel if is_merge && step.agent().is_none() => {
                Err(CommandError::MergeNotCancellable)
            }
            StepOperation::Rewind if step.is_pending() && step.history.spans.is_empty() => {
                Err(CommandError::StepNotStarted(id))
            }
            StepOperation::Rewind if let Some(StepResult::Blocked { by }) = step.result() => {
                Err(CommandError::StepBlocked { step: id, by: self.last_of(*by).id })
            }
            StepOperation::Dispatch
            | StepOperation::Skip
            | StepOperation::Message
            | StepOperation::Cancel
            | StepOperation::Rewind => Ok(()),
        }
    }

    /// The step with this id, unless a rewind has superseded it.
    pub(in crate::engine) fn live_step(&self, id: StepId) -> Result<&Step, CommandError> {
        match self.step(id) {
            None => Err(CommandError::UnknownStep { step: id, last: self.steps.len() }),
            Some(step) if step.is_superseded() => Err(CommandError::StepSuperseded(id)),
            Some(step) => Ok(step),
        }
    }

    pub(in crate::engine) fn check_is_agent_step(&self, step: &Step) -> Result<(), CommandError> {
        if matches!(step.spec.kind, StepKind::Agent { .. }) {
            return Ok(());
        }
        Err(CommandError::NotAnAgentStep { step: step.id, kind: step.name().to_owned() })
    }

    /// Whether the run has an agent of this name, and can give it a step.
    pub(in crate::engine) fn check_agent(&self, name: &str) -> Result<(), CommandError> {
        match self.agents.get(name) {
            None => Err(CommandError::UnknownAgent {
                name: name.to_owned(),
                nearest: nearest_name(name, self.agents.keys()),
            }),
            Some(agent)
                if agent.access != Access::None && self.workspace == WorkspaceMode::None =>
            {
                Err(CommandError::AgentNeedsSnapshot { agent: name.to_owned() })
            }
            Some(_) => Ok(()),
        }
    }

    pub(in crate::engine) fn check_reroute(&self, to: &Reroute) -> Result<(), CommandError> {
        if let Some(name) = &to.backend {
            let backends = &self.settings.backends;
            if !backends.contains_key(name) {
                return Err(CommandError::UnknownBackend {
                    name: name.clone(),
                    nearest: nearest_name(name, backends.keys()),
                });
            }
            self.check_backend(name, &self.settings)?;
        }
        to.agent.as_deref().map_or(Ok(()), |agent| self.check_agent(agent))
    }

    /// Refuses an agent program in a run without a snapshot, where it would change the project
    /// folder itself and nothing would record that.
    pub(in crate::engine) fn check_backend(
        &self,
        name: &str,
        settings: &RunSettings,
    ) -> Result<(), CommandError> {
        let is_program = settings.backends.get(name).is_some_and(|backend| backend.is_program);
        if is_program && self.workspace == WorkspaceMode::None {
            return Err(CommandError::BackendNeedsSnapshot { backend: name.to_owned() });
        }
        Ok(())
    }
}

/// Passes a text on unless it is blank.
pub(in crate::engine) fn non_blank(text: String) -> Result<String, CommandError> {
    if text.trim().is_empty() { Err(CommandError::EmptyText) } else { Ok(text) }
}

fn nearest_name<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Option<String> {
    nearest(name, known.map(String::as_str)).map(str::to_owned)
}
