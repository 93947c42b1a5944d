//! The part of the fold that takes a step through its attempts, to its end.

use jiff::Timestamp;

use crate::engine::{
    AttemptFailure, Change, Exchange, Route, Run, StepId, StepResult, StepState, StoredText,
};

impl Run {
    pub(in crate::engine) fn on_started(
        &mut self,
        id: StepId,
        route: Option<Route>,
        at: Timestamp,
    ) -> Option<()> {
        if !self.ready.remove(&id) {
            return None;
        }
        if route.is_some() && self[id].history.spans.is_empty() {
            self.count_step(id);
        }
        let step = self.steps.get_mut(id.index())?;
        if let Some(route) = &route {
            *self.turns.entry(route.agent.clone()).or_default() += 1;
            step.history.turns += 1;
        }
        step.state = StepState::Running;
        step.released = true;
        step.history.route = route;
        step.history.check = None;
        // An attempt that continues a conversation isn't told to read its files again.
        if step.history.exchanges.is_empty() {
            step.history.blackboard_at_start = Some(self.blackboard.clone());
        }
        step.history.messages_resent = step.history.messages_sent;
        step.history.message_count = self.messages.len();
        step.history.messages_sent = step.messages.len();
        step.history.image_count = self.images.len();
        step.history.spans.push((at, None));
        self.running.insert(id);
        Some(())
    }

    pub(in crate::engine) fn on_files_changed(&mut self, id: StepId, change: Change) -> Option<()> {
        if self.workspace.is_in_place() {
            self.tip = Some(change.after.clone());
        }
        self.step_mut(id)?.history.changes.push(change);
        Some(())
    }

    pub(in crate::engine) fn on_replied(
        &mut self,
        id: StepId,
        reply: StoredText,
        conversation: Option<StoredText>,
        heard: usize,
    ) -> Option<()> {
        let step = self.steps.get_mut(id.index())?;
        let running = step.is_running();
        let history = &mut step.history;
        if running && let (Some(route), Some(sent_prompt)) = (&history.route, &history.sent_prompt)
        {
            let backend = route.backend.clone();
            let prompt = sent_prompt.prompt.clone();
            self.holds.on_answered(&backend);
            history.exchanges.push(Exchange {
                backend,
                folder: sent_prompt.work_dir.as_ref().map(|work_dir| work_dir.folder.clone()),
                prompt,
                reply: reply.clone(),
                conversation,
                image_count: history.image_count,
                message_count: history.message_count,
            });
            let delivered = history.messages_sent.saturating_add(heard).min(step.messages.len());
            step.messages.drain(..delivered);
            history.messages_sent = 0;
        }
        history.output = Some(reply);
        history.last_failure = None;
        history.by_hand = !running;
        Some(())
    }

    pub(in crate::engine) fn on_attempt_ended(
        &mut self,
        id: StepId,
        failure: AttemptFailure,
        at: Timestamp,
    ) -> Option<()> {
        if !self.running.contains(&id) {
            return None;
        }
        self.close_span(id, at)?;
        let step = self.steps.get_mut(id.index())?;
        let history = &mut step.history;
        match &failure {
            AttemptFailure::Failed { cause } => {
                history.failures.push(cause.clone());
                history.consecutive_failures += 1;
            }
            AttemptFailure::Unavailable { .. } | AttemptFailure::Interrupted => {
                if let Some(turns) =
                    history.route.as_ref().and_then(|route| self.turns.get_mut(&route.agent))
                {
                    *turns = turns.saturating_sub(1);
                    history.turns = history.turns.saturating_sub(1);
                }
            }
            AttemptFailure::MessagePending
            | AttemptFailure::AmbiguousReply { .. }
            | AttemptFailure::Paused
            | AttemptFailure::InterruptedByOperator => {}
        }
        // If this attempt gave no reply, the agent must still be told what was wrong with the one
        // before.
        let keeps_earlier_failure = matches!(
            (&failure, &history.last_failure),
            (AttemptFailure::Unavailable { .. }, Some(_))
                | (
                    AttemptFailure::Interrupted,
                    Some(
                        AttemptFailure::Failed { .. }
                            | AttemptFailure::MessagePending
                            | AttemptFailure::AmbiguousReply { .. }
                            | AttemptFailure::Paused
                            | AttemptFailure::InterruptedByOperator
                    )
                )
        );
        if !keeps_earlier_failure {
            history.last_failure = Some(failure);
        }
        step.state = StepState::Pending;
        step.cancelling = false;
        step.interrupting = false;
        self.update_readiness(id);
        Some(())
    }

    fn close_span(&mut self, id: StepId, at: Timestamp) -> Option<()> {
        if let Some((_, end @ None)) = self.step_mut(id)?.history.spans.last_mut() {
            *end = Some(at);
        }
        self.running.remove(&id);
        Some(())
    }

    pub(in crate::engine) fn on_ended(
        &mut self,
        id: StepId,
        result: StepResult,
        at: Timestamp,
    ) -> Option<()> {
        let possible = match result {
            StepResult::Blocked { by } => self.step(id)?.spec.after.contains(&by),
            _ => result != StepResult::Superseded,
        };
        let open =
            self.step(id).is_some_and(|step| step.result().is_none() && step.asks.is_empty());
        if !possible || !open {
            return None;
        }
        self.close_span(id, at)?;
        // Even a step that only read has merged its parents, so its dependents can reuse that
        // merge.
        let work_dir = self[id].work_dir();
        let gate_commit = self[id].history.gate_diff.as_ref().map(|gate_diff| &gate_diff.commit);
        let check_commit = self[id].history.check.as_ref().map(|report| &report.commit);
        // What a check has rewritten is kept even if it still fails.
        let is_kept = match result {
            StepResult::Failed { .. } => check_commit.is_some(),
            _ => result == StepResult::Completed,
        };
        let work_dir_commit = work_dir.map(|work_dir| &work_dir.commit);
        let heads = match check_commit.or(self[id].commit()).or(work_dir_commit).or(gate_commit) {
            Some(commit) if is_kept => vec![commit.clone()],
            _ if self.is_rejected(&self[id], &result) => self.parents(&self[self[id].job]),
            _ => self.parents(&self[id]),
        };
        let in_place = self.workspace.is_in_place();
        let final_commits = if in_place { self.heads() } else { heads.clone() };
        let step = self.steps.get_mut(id.index())?;
        step.history.blackboard_at_end = self.blackboard.clone();
        step.history.final_commits = final_commits;
        step.history.heads = if in_place { Vec::new() } else { heads };
        step.state = StepState::Ended(result);
        step.pending_override = None;
        let job = step.job;
        let next = step.next;
        if step.spec.kind.is_rebase() {
            self.update_base();
        }
        self.ready.remove(&id);
        self.stepping.remove_approval(id);
        if let Some(next) = next {
            self.update_readiness(next);
            return Some(());
        }
        self.unfinished_jobs.remove(&job);
        for waiter in self[job].dependents.clone() {
            self.step_mut(waiter)?.waits_for.remove(&job);
            self.update_readiness(waiter);
        }
        Some(())
    }
}
