//! The scheduler. After an input it plans what follows, starts the steps that may start, and stops
//! the run if nothing can happen.

pub(super) mod admission;
pub(super) mod closing;
mod open_round;
pub(super) mod rounds;
pub(super) mod wait;

use std::ops::Bound::{Excluded, Unbounded};

use super::operator::breakpoint::stops_before;
use super::{
    AskKind, CommandError, Effect, Engine, Event, OperatorPresence, Pace, ReachedLimit,
    RunSettings, StepId, StepOverride, StepResult, StopReason, Wait,
};
use crate::engine::RunState;
use crate::engine::StepRole;

impl Engine {
    /// Does everything that has become due, from expired timers to starting steps.
    pub(super) fn advance(&mut self) {
        self.lapse_permissions();
        self.release_holds();
        self.allow_trials();
        self.stop_steps_out_of_time();
        self.proceed_with_rewind();
        if self.run.can_start_steps() {
            self.skip_unneeded_jobs();
        }
        self.resolve_woken_steps();
        if self.run.can_start_steps() {
            self.plan_triggered_jobs();
        }
        while self.run.can_start_steps()
            && self.run.unfinished_jobs.is_empty()
            && self.run.running_besides_baseline() == 0
            && self.run.approval_ask().is_none()
        {
            let before = self.run.seq;
            self.next_round();
            if self.run.seq == before {
                break;
            }
        }
        self.dispatch();
        self.stop_if_idle();
    }

    pub(super) fn end_step(&mut self, id: StepId, result: StepResult) {
        for ask in self.run[id].asks.clone() {
            self.emit(Event::AskWithdrawn { ask });
        }
        if result == StepResult::Skipped
            && !self.run[id].files().is_empty()
            && !self.run.workspace.is_in_place()
        {
            let text =
                format!("its changes are set aside; `harness-tui diff --step {id}` shows them");
            self.emit(Event::NoticeAdded { step: Some(id), text });
        }
        self.emit(Event::StepEnded { step: id, result });
        let step = &self.run[id];
        match step.next {
            Some(next) => self.woken.push(next),
            None => self.woken.extend(&self.run[step.job].dependents),
        }
        self.withdraw_obsolete_plan_ask(id);
    }

    /// Stops the run once its running steps have ended.
    pub(super) fn begin_stopping(&mut self, stop: StopReason) {
        if self.run.is_stopped() {
            return self.emit(Event::RunStopped { stop });
        }
        if self.run.state == RunState::Active || stop == StopReason::Cancelled {
            self.emit(Event::RunStopping { stop });
        }
    }

    /// Cancels the running steps, and stops the run once they have ended.
    pub(super) fn stop_now(&mut self, stop: StopReason) {
        self.begin_stopping(stop);
        let cancels = self.run.running.iter().map(|&step| Effect::Cancel { step });
        self.output.effects.extend(cancels);
    }

    /// Marks a stopped run as interrupted, because it has new work to do when it is resumed.
    pub(super) fn mark_resumable(&mut self) {
        if !matches!(self.run.stop(), None | Some(StopReason::Interrupted)) {
            self.emit(Event::RunStopped { stop: StopReason::Interrupted });
        }
    }

    pub(super) fn resume(&mut self, settings: RunSettings) -> Result<(), CommandError> {
        self.run.check_resume(&settings)?;
        let is_completed = self.run.is_completed() && self.run.rewinds.in_progress().is_none();
        self.emit(Event::RunResumed { settings });
        if is_completed && self.run.check_blocker().is_some() {
            self.check_result();
            let check = self.run.rounds.last().and_then(|round| round.jobs.first()).copied();
            if let Some(step) = check {
                self.emit(Event::StepReleased { step });
            }
        }
        if self.run.is_headless() && self.run.stepping.pace() != Pace::Auto {
            self.emit(Event::PaceSet { pace: Pace::Auto });
        }
        // The operator may have bought credit or started the server.
        let lasting = self.run.holds.iter().filter(|(_, hold)| !hold.reason.is_transient());
        for backend in lasting.map(|(backend, _)| backend.clone()).collect::<Vec<_>>() {
            self.emit(Event::LimitRaised { limit: ReachedLimit::Outage(backend) });
        }
        for ask in self.run.inbox().cloned().collect::<Vec<_>>() {
            match ask.kind {
                AskKind::Limit { limit: ReachedLimit::Budget(limit) }
                    if self.run.budget_limit(limit.scope, limit.unit) == Some(limit) => {}
                AskKind::Limit { limit } => {
                    self.emit(Event::AskWithdrawn { ask: ask.id });
                    if let ReachedLimit::Outage(_) = limit {
                        self.emit(Event::LimitRaised { limit });
                    }
                }
                _ => self.answer_if_unattended(ask.id),
            }
        }
        Ok(())
    }

    fn resolve_woken_steps(&mut self) {
        while let Some(id) = self.woken.pop() {
            let step = &self.run[id];
            if !step.is_pending() {
                continue;
            }
            let failed = |job: &&StepId| {
                self.run.job_result(**job).is_some_and(|result| !result.unblocks_dependents())
            };
            let due =
                if self.run.ready.contains(&id) { step.pending_override.clone() } else { None };
            if step.is_delegate()
                && step.spec.role != StepRole::FollowUp
                && let Some(&by) = step.spec.after.iter().find(failed)
            {
                self.end_step(id, StepResult::Blocked { by });
            } else if let Some(step_override) = due {
                match step_override {
                    StepOverride::Skip => self.end_step(id, StepResult::Skipped),
                    StepOverride::Answer { text } => self.reply_by_hand(id, text),
                }
            }
        }
    }

    /// Starts every ready step that nothing holds back.
    fn dispatch(&mut self) {
        self.is_step_held_back = false;
        let mut after = Unbounded;
        while self.run.can_start_steps()
            && !self.run.is_at_parallel_limit()
            && let Some(&id) = self.run.ready.range((after, Unbounded)).next()
        {
            after = Excluded(id);
            if self.check_results_first(id) {
                continue;
            }
            match self.run.wait(&self.run[id]) {
                None | Some(Wait::Queue) if self.check_breakpoints(id, stops_before) => {}
                None if self.is_admitted() => self.start_attempt(id),
                None | Some(Wait::Queue) => self.is_step_held_back = true,
                Some(Wait::Limit(limit)) if self.run.limit_ask(&limit).is_none() => {
                    self.open_ask(None, AskKind::Limit { limit });
                }
                Some(_) => {}
            }
        }
    }

    fn start_attempt(&mut self, step: StepId) {
        self.announce_fallback(step);
        let route = self.run.route(&self.run[step]);
        self.emit(Event::AttemptStarted { step, route });
        self.push_effect(Effect::Start { step });
        self.withdraw_obsolete_plan_ask(step);
    }

    fn stop_if_idle(&mut self) {
        let is_busy = !self.run.running.is_empty() || self.restoring || self.is_step_held_back;
        if self.run.is_stopped() || is_busy {
            return;
        }
        if let RunState::Stopping(stop) = self.run.state.clone() {
            self.emit(Event::RunStopped { stop });
        } else if self.run.settings.presence != OperatorPresence::Attached
            && self.run.next_deadline().is_none()
        {
            let is_paused = !self.run.is_headless() && self.run.asks.open().is_empty();
            let stop = if is_paused { StopReason::Interrupted } else { StopReason::Waiting };
            self.emit(Event::RunStopped { stop });
        }
    }
}
