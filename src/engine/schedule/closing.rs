//! What follows the work: the check before a review, the check on the result, and the run's end.

use crate::engine::patterns::{JobAction, PlannedJob};
use crate::engine::{
    Engine, Event, RoundPhase, Run, Stage, StageEntryReason, Step, StepRole, StopReason,
};

impl Run {
    /// Whether a stage that runs the check as a gate has begun.
    fn has_used_gate(&self) -> bool {
        self.current_stage_runs().iter().any(|stage_run| stage_run.stage.pattern.has_gate())
    }

    /// Whether a round that checks the run's files would add nothing: the check has run on exactly
    /// these files, or the operator has just declined to run it.
    fn is_check_settled(&self) -> bool {
        let last = self
            .rounds
            .last()
            .filter(|round| matches!(round.phase, RoundPhase::Check | RoundPhase::Closing));
        let is_last = |check: &Step| last.is_some_and(|round| round.jobs.contains(&check.id));
        !self.needs_check()
            || self.check_of_result().is_some_and(|check| check.has_run() || is_last(check))
    }

    /// Whether the work is complete when this stage begins, so that a failing check should be
    /// fixed now: this stage and all later ones only judge the work, and would miss a later fix.
    fn begins_judging(&self, index: usize) -> bool {
        let judges = |stage: &Stage| match stage.pattern.command() {
            // In place, a command's edits are part of the work. A stage that runs the project's
            // check has its own way to deal with a failure.
            Some(run) => {
                !self.workspace.is_in_place() && self.settings.check.as_deref() != Some(run)
            }
            None => stage.pattern.only_judges(stage),
        };
        let (before, from_here) = self.team.stages.split_at(index.min(self.team.stages.len()));
        !from_here.is_empty() && from_here.iter().all(judges) && !before.last().is_none_or(judges)
    }

    /// The first of the stages that judge the work, if a follow-up has changed the work since they
    /// began, so that they must run again.
    fn stage_to_judge_again(&self) -> Option<usize> {
        let (until_revision, later) = self.rounds.split_at(self.latest_revision()? + 1);
        let first = (0..self.team.stages.len()).find(|index| self.begins_judging(*index))?;
        let latest = until_revision.iter().rev().find_map(|round| round.phase.stage())?;
        (latest >= first && later.iter().all(|round| round.entry.is_none())).then_some(first)
    }
}

impl Engine {
    /// Begins the stage after the latest one, once the check allows it.
    pub(in crate::engine) fn enter_next_stage(&mut self) {
        let next = self.run.latest_stage_run().map_or(0, |stage_run| stage_run.index + 1);
        let (index, reason) = match self.run.stage_to_judge_again() {
            Some(index) => (index, StageEntryReason::Revised),
            None => (next, StageEntryReason::Onward),
        };
        if self.run.begins_judging(index) {
            if let Some(check) = self.project_check()
                && !self.run.is_check_settled()
            {
                return self.begin_closing_round(RoundPhase::Check, check);
            }
            if self.awaits_baseline() || self.begin_repair() {
                return;
            }
        }
        self.enter_stage(index, reason);
    }

    /// Does the next thing after the last stage or a follow-up.
    pub(in crate::engine) fn close(&mut self) {
        match self.run.stage_to_judge_again() {
            Some(_) => self.enter_next_stage(),
            None => self.close_result(),
        }
    }

    /// Does the next thing once all stages have seen the work: merges and checks the result, has a failing check
    /// fixed, or ends the run.
    pub(in crate::engine) fn close_result(&mut self) {
        if let Some(change) = self.run.rewinds.next_edit_to_reapply() {
            return self.plan_edits(change.clone());
        }
        let run = &self.run;
        let has_closed = run
            .rounds
            .last()
            .is_some_and(|round| round.phase == RoundPhase::Closing && round.added.is_empty());
        // A loop's votes are on one tree, so the result must say whether it is still that one.
        let needs_gate = run.has_used_gate() && !has_closed;
        // If nothing has changed, the baseline is the check of the result.
        let is_unchanged = run
            .workspace
            .start()
            .is_some_and(|start| run.heads_after_last_round() == std::slice::from_ref(start));
        if is_unchanged && self.awaits_baseline() {
            return;
        }
        if needs_gate || !run.is_check_settled() {
            self.check_result();
        } else if !has_closed && run.heads_after_last_round().len() > 1 {
            self.begin_closing_round(
                RoundPhase::Closing,
                PlannedJob::new(JobAction::Merge, StepRole::Work),
            );
        } else if !self.awaits_baseline() && !self.begin_repair() {
            self.finish();
        }
    }

    /// Begins a round that runs the check on the result, as a gate if the run has a consensus loop.
    pub(in crate::engine) fn check_result(&mut self) {
        if self.run.has_used_gate() {
            self.begin_closing_round(
                RoundPhase::Closing,
                PlannedJob::new(JobAction::Gate, StepRole::Gate),
            );
        } else if let Some(check) = self.project_check() {
            self.begin_closing_round(RoundPhase::Closing, check);
        }
    }

    fn begin_closing_round(&mut self, phase: RoundPhase, job: PlannedJob) {
        let stage = match phase {
            RoundPhase::Check => self.run.latest_stage_run().map_or(0, |stage_run| stage_run.index),
            RoundPhase::Baseline
            | RoundPhase::Stage(_)
            | RoundPhase::Pasted
            | RoundPhase::Repair
            | RoundPhase::FollowUp
            | RoundPhase::Rebase
            | RoundPhase::Closing => self.run.team.stages.len().saturating_sub(1),
        };
        self.begin_round(phase, None, stage, vec![job]);
    }

    fn awaits_baseline(&self) -> bool {
        self.run.baseline().is_some_and(|baseline| baseline.result().is_none())
    }

    fn finish(&mut self) {
        self.withdraw_where(|_| true);
        let pasted = self.run.rounds.iter().find(|round| round.phase == RoundPhase::Pasted);
        let stop = pasted.and_then(|round| self.failure_in(round)).unwrap_or_else(|| {
            StopReason::Completed {
                blocking: self.run.compute_verdict().blocker().map(ToString::to_string),
            }
        });
        self.end_run(stop);
    }

    /// Ends the run, unless the baseline check hasn't ended. The scheduler tries again when it has.
    pub(in crate::engine) fn end_run(&mut self, stop: StopReason) {
        if !self.awaits_baseline() {
            self.emit(Event::RunStopped { stop });
        }
    }
}
