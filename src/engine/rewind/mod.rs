//! Rewinds a run to redo a step and its dependents, and undoes such a rewind.
//!
//! A rewind has three phases. First the affected steps are stopped. Then the hub reverts their
//! changes in the folders that have no history of their own: the blackboard, and the project folder
//! of a run that works in place. Only then does the graph of steps change.

pub(super) mod plan;
pub(super) mod snapshot;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    AskKind, Change, CommandError, Effect, Engine, Event, Reroute, RestoreResult, Step, StepId,
    StoredText,
};
use crate::engine::StepOperation;
use crate::turn::{Access, Commit, MergeSide};

/// A request to rewind the run to a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub step: StepId,
    #[serde(rename = "then")]
    pub kind: RewindKind,
}

/// What a rewind does with its step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RewindKind {
    /// Run the step again, optionally with another prompt or route.
    Redo {
        prompt: Option<StoredText>,
        to: Reroute,
        /// The operator's messages that the new take starts with.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        messages: Vec<StoredText>,
    },
    /// Run the step that keeps a race's winner again, on the work of another contestant.
    Pick { parents: Vec<StepId> },
    /// Bring back what the latest rewind superseded.
    Return,
}

impl Engine {
    pub(super) fn rewind(
        &mut self,
        id: StepId,
        prompt: Option<String>,
        to: Reroute,
    ) -> Result<(), CommandError> {
        self.run.check_operation(id, StepOperation::Rewind)?;
        if prompt.is_some() || to != Reroute::default() {
            self.run.check_is_agent_step(&self.run[id])?;
            self.run.check_reroute(&to)?;
        }
        let prompt = prompt.map(|prompt| self.store_text(prompt));
        self.begin_rewind(Rewind {
            step: id,
            kind: RewindKind::Redo { prompt, to, messages: Vec::new() },
        });
        Ok(())
    }

    pub(super) fn edit_message(
        &mut self,
        id: StepId,
        index: usize,
        text: String,
    ) -> Result<(), CommandError> {
        self.run.check_operation(id, StepOperation::Rewind)?;
        let mut messages: Vec<_> = self.run.messages_to(&self.run[id]).cloned().collect();
        if index >= messages.len() {
            return Err(CommandError::UnknownMessage(id));
        }
        messages.truncate(index);
        messages.push(self.store_text(text));
        let kind = RewindKind::Redo { prompt: None, to: Reroute::default(), messages };
        self.begin_rewind(Rewind { step: id, kind });
        Ok(())
    }

    pub(super) fn undo_rewind(&mut self) -> Result<(), CommandError> {
        let step = self.run.rewind_to_undo()?.step;
        self.begin_rewind(Rewind { step, kind: RewindKind::Return });
        Ok(())
    }

    pub(super) fn begin_rewind(&mut self, rewind: Rewind) {
        let plan = self.run.plan_of_rewind(&rewind);
        self.emit(Event::RewindBegan { rewind });
        let running: Vec<_> = plan.steps().filter(|id| self.run[*id].is_running()).collect();
        for step in running {
            self.push_effect(Effect::Cancel { step });
        }
    }

    /// Asks the hub to restore the folders, once no running step could interfere with that.
    pub(super) fn proceed_with_rewind(&mut self) {
        let Some(rewind) = self.run.rewinds.in_progress() else { return };
        let has_conflict =
            self.run.inbox().any(|ask| matches!(ask.kind, AskKind::RewindConflict { .. }));
        let plan = self.run.plan_of_rewind(rewind);
        let in_the_way = |id: &StepId| {
            let writes_here = self.run.workspace.is_in_place()
                && self.run.access(&self.run[*id]) == Access::Write;
            writes_here || plan.redone.contains(id) || plan.dropped.contains(id)
        };
        if !self.restoring && !has_conflict && !self.run.running.iter().any(in_the_way) {
            self.restore(None);
        }
    }

    pub(super) fn restore(&mut self, side: Option<MergeSide>) {
        let Some(rewind) = self.run.rewinds.in_progress() else { return };
        let plan = self.run.plan_of_rewind(rewind);
        let returning = self.run.returning_takes(rewind);
        let to_take_back = |changes: fn(&Step) -> &[Change]| {
            let mut back = changes_in_order(plan.steps().map(|id| &self.run[id]), changes);
            back.reverse();
            back.extend(changes_in_order(returning.iter(), changes).iter().map(Change::reversed));
            back
        };
        let in_place = self.run.workspace.is_in_place();
        let files = if in_place { to_take_back(|step| &step.history.changes) } else { Vec::new() };
        let board = to_take_back(|step| &step.history.board_changes);
        self.restoring = true;
        self.push_effect(Effect::Restore { files, board, side });
    }

    pub(super) fn on_restored(&mut self, restored: RestoreResult) {
        self.restoring = false;
        let Some(rewind) = self.run.rewinds.in_progress().cloned() else { return };
        match restored {
            RestoreResult::Conflict { files } => {
                self.open_ask(Some(rewind.step), AskKind::RewindConflict { files })
            }
            RestoreResult::Failed { cause } => {
                self.emit(Event::RewindAbandoned { cause: format!("the rewind failed: {cause}") });
            }
            RestoreResult::Done { tip } => self.complete_rewind(&rewind, tip),
        }
    }

    fn complete_rewind(&mut self, rewind: &Rewind, tip: Option<Commit>) {
        let plan = self.run.plan_of_rewind(rewind);
        // An approval is asked for again when its round has ended again.
        let stale = plan.steps().flat_map(|id| self.run[id].asks.clone());
        let stale: BTreeSet<_> = stale.chain(self.run.approval_ask()).collect();
        let to_reopen = self.run.returning_takes(rewind).iter().flat_map(|step| &step.asks);
        let to_reopen = to_reopen.filter_map(|ask| self.run.ask(*ask));
        let to_reopen: Vec<_> = to_reopen.filter(|ask| !ask.kind.holds_round()).cloned().collect();
        // The asks are withdrawn after this event, so that the superseded takes keep a record of
        // them.
        self.emit(Event::Rewound { tip });
        for ask in stale {
            self.emit(Event::AskWithdrawn { ask });
        }
        for ask in to_reopen {
            self.open_ask(ask.step, ask.kind);
        }
        if let RewindKind::Redo { messages, .. } = &rewind.kind {
            for text in messages.iter().cloned() {
                self.emit(Event::MessageSent { step: rewind.step, text });
            }
            self.close_breaker(rewind.step);
            self.emit(Event::StepReleased { step: rewind.step });
            for &step in &plan.redone {
                self.ask_if_unanswered(step);
            }
        }
        if let RewindKind::Pick { .. } = rewind.kind {
            self.emit(Event::StepReleased { step: rewind.step });
        }
        self.woken
            .extend(self.run.live_steps().filter(|step| step.is_pending()).map(|step| step.id));
        self.mark_resumable();
    }
}

/// The steps' changes, in the order in which the steps ended.
fn changes_in_order<'a>(
    steps: impl Iterator<Item = &'a Step>,
    changes: fn(&Step) -> &[Change],
) -> Vec<Change> {
    let mut steps: Vec<_> = steps.collect();
    steps.sort_by_key(|step| step.history.spans.last().map(|(start, end)| (*end, *start)));
    steps.into_iter().flat_map(changes).cloned().collect()
}
