//! Moves the selection along with the run, or with the conversation that the operator last wrote
//! to.

use super::RunScreen;
use crate::engine::{Run, Step, StepId, StepRole};

impl RunScreen {
    /// Selects the step that matters most now, unless the operator has chosen one or is writing a
    /// message.
    pub fn follow(&mut self) {
        let has_selection = self.selected().is_some_and(|step| !step.is_superseded());
        if has_selection && (!self.following || self.message_box.is_focused()) {
            return;
        }
        if let Some(step) = self.follow_answer().or_else(|| self.current_step()) {
            self.steps.select(step);
        }
    }

    /// Keeps the selection on the conversation that `step` is part of, so that its next answer is
    /// in view.
    pub fn follow_thread(&mut self, step: StepId) {
        self.following = true;
        self.followed_thread = Some(step);
        if let Some(answer) = self.answering_step().map(|answer| answer.id) {
            self.steps.select(answer);
            self.agents.document(&self.session, &self.session.run()[answer]).follow();
        }
    }

    /// Makes the selection follow the run again, because the operator has let it go on. A follow-up
    /// stays selected while only its own delegates or its check are left to run.
    pub fn resume_following(&mut self) {
        let run = self.session.run();
        let stays = self.answering_step().is_some_and(|answer| {
            is_follow_up(run, answer) && (answer.result().is_none() || !is_any_agent_due(run))
        });
        if !(self.following && stays) {
            self.followed_thread = None;
        }
        self.following = true;
    }

    /// The newest step of the followed conversation.
    fn answering_step(&self) -> Option<&Step> {
        let run = self.session.run();
        let step = run.step(self.followed_thread?).filter(|step| !step.is_superseded())?;
        Some(run.recipient(step))
    }

    /// The step of the followed conversation that should be selected, if any. This also stops
    /// following a conversation that the run has moved on from.
    fn follow_answer(&mut self) -> Option<StepId> {
        let run = self.session.run();
        let Some(answer) = self.answering_step() else {
            self.followed_thread = None;
            return None;
        };
        let has_ended = answer.result().is_some();
        let awaits_delegates =
            answer.is_pending() && answer.previous.is_some() && answer.asks.is_empty();
        if !is_any_agent_due(run) {
            Some(answer.id)
        } else if is_follow_up(run, answer) {
            (!awaits_delegates || !answer.messages.is_empty()).then_some(answer.id)
        } else if has_ended {
            self.followed_thread = None;
            None
        } else {
            Some(answer.id)
        }
    }

    /// The step that is running, asking or next, or else the one that ended last.
    fn current_step(&self) -> Option<StepId> {
        let run = self.session.run();
        (self.selected().filter(|step| step.is_running()).map(|step| step.id))
            .or_else(|| run.running.first().copied())
            .or_else(|| self.current_ask()?.step)
            .or_else(|| run.awaiting_manual_start().next().map(|step| step.id))
            .or_else(|| self.session.held_step().map(|step| step.id))
            .or(self.last_ended.filter(|id| !run[*id].is_superseded()))
            .or_else(|| run.live_steps().next().map(|step| step.id))
    }
}

fn is_follow_up(run: &Run, step: &Step) -> bool {
    run[step.job].spec.role == StepRole::FollowUp
}

/// Whether an agent's step is running, or waits only for the operator to start it.
fn is_any_agent_due(run: &Run) -> bool {
    let running = run.running.iter().map(|id| &run[*id]);
    running.chain(run.awaiting_manual_start()).any(|step| step.agent().is_some())
}
