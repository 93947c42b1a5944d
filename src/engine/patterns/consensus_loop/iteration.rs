//! The iterations of a consensus loop, and what keeps the work of one from passing.
//!
//! The planner decides from these, and the screen shows the same.

use std::collections::BTreeSet;

use super::{ConsensusBlocker, ConsensusLoop, ConsensusMode, Decision, GateDiff, Role};
use crate::engine::{
    Round, RoundPhase, Run, StageRun, Step, StepId, StepKind, StepResult, StepRole,
};
use crate::protocol::{Proposal, ProposedAction, StructuredOutput};
use crate::turn::Access;

/// The most files that a decision names.
const MAX_NAMED_FILES: usize = 10;

/// One round of the workers, with the gate, the votes and the decisions that followed it.
#[derive(Clone, Copy)]
pub struct Iteration<'a> {
    /// The stage run, cut off after this iteration's last round.
    pub stage_run: StageRun<'a>,
    pub config: &'a ConsensusLoop,
    /// The iteration's number within the stage run, counting from 1.
    pub number: usize,
    pub rounds: &'a [Round],
}

impl Run {
    /// The role of a round's planned jobs.
    pub fn role_of(&self, round: &Round) -> Option<StepRole> {
        Some(self[*round.jobs.first()?].spec.role)
    }

    /// The gate that ran on the run's final result, and its diff, once that has been captured.
    pub fn closing_gate(&self) -> Option<(&Step, &GateDiff)> {
        let round = self.rounds.last().filter(|round| round.phase == RoundPhase::Closing)?;
        let gate = &self[*round.jobs.first()?];
        Some((gate, gate.history.gate_diff.as_ref()?))
    }

    /// The stage runs of consensus loops, the latest first.
    pub fn loops(&self) -> impl Iterator<Item = StageRun<'_>> {
        let stage_runs = self.latest_stage_run().into_iter().flat_map(StageRun::and_earlier);
        stage_runs.filter(|stage_run| ConsensusLoop::of(stage_run.stage).is_some())
    }
}

impl<'a> StageRun<'a> {
    /// The stage run's iterations. There are none unless the stage is a consensus loop.
    pub fn iterations(self) -> Vec<Iteration<'a>> {
        let Some(config) = ConsensusLoop::of(self.stage) else { return Vec::new() };
        let is_work = |at: &usize| self.run.role_of(&self.rounds[*at]) == Some(StepRole::Work);
        let starts: Vec<_> = (0..self.rounds.len()).filter(is_work).collect();
        let ends = starts.iter().copied().skip(1).chain([self.rounds.len()]);
        let iteration = |(number, (&start, end)): (usize, (&usize, usize))| Iteration {
            stage_run: StageRun { rounds: &self.rounds[..end], ..self },
            config,
            number,
            rounds: &self.rounds[start..end],
        };
        (1..).zip(starts.iter().zip(ends)).map(iteration).collect()
    }

    /// The iteration that the stage run's last round is part of.
    pub fn iteration(self) -> Option<Iteration<'a>> {
        self.iterations().pop()
    }

    /// All iterations of this stage so far, oldest first, including those from before the work was
    /// sent back.
    pub fn all_iterations(self) -> Vec<Iteration<'a>> {
        let stage_runs: Vec<_> =
            self.and_earlier().filter(|stage_run| stage_run.index == self.index).collect();
        stage_runs.into_iter().rev().flat_map(StageRun::iterations).collect()
    }
}

impl<'a> Iteration<'a> {
    pub fn workers(self) -> &'a [StepId] {
        self.rounds.first().map_or(&[], |round| &round.jobs)
    }

    /// The rounds from the iteration's latest gate on.
    pub(super) fn since_gate(self) -> &'a [Round] {
        let is_gate = |round: &Round| self.stage_run.run.role_of(round) == Some(StepRole::Gate);
        self.rounds.iter().rposition(is_gate).map_or(&[], |gate| &self.rounds[gate..])
    }

    pub fn gate(self) -> Option<&'a Step> {
        Some(&self.stage_run.run[*self.since_gate().first()?.jobs.first()?])
    }

    pub fn gate_diff(self) -> Option<&'a GateDiff> {
        self.gate()?.history.gate_diff.as_ref()
    }

    /// The command that the iteration's gate ran.
    pub fn check(self) -> Option<&'a str> {
        if let StepKind::Gate { check } = &self.gate()?.spec.kind { check.as_deref() } else { None }
    }

    /// The owner's job, if nothing has happened since.
    pub fn owner(self) -> Option<StepId> {
        let last = self.rounds.last()?;
        let is_decision = self.stage_run.run.role_of(last) == Some(Role::Decide.into());
        if is_decision { last.jobs.first().copied() } else { None }
    }

    pub fn proposal(self) -> Option<&'a Proposal> {
        let structured_output = self.stage_run.run.structured_output(self.owner()?)?;
        if let StructuredOutput::Proposal(proposal) = structured_output {
            Some(proposal)
        } else {
            None
        }
    }

    pub fn decisions(self) -> impl DoubleEndedIterator<Item = &'a Decision> {
        self.rounds.iter().flat_map(|round| &round.decisions)
    }

    /// The last decision, if nothing has happened since.
    pub fn decision(self) -> Option<&'a Decision> {
        self.rounds.last()?.decisions.last()
    }

    /// The mode in which the iteration was decided. Until it is decided, this is the run's current
    /// mode.
    pub fn mode(self) -> Option<&'a ConsensusMode> {
        self.decision().map(|decision| &decision.mode).or(self.stage_run.run.mode())
    }

    /// Whether the loop ended here, with its work accepted by all whom it needs.
    pub fn is_accepted(self) -> bool {
        self.decision().is_some_and(|decision| {
            decision.action == ProposedAction::Proceed
                && (decision.cause.is_operators() || !decision.mode.sign_off)
        })
    }

    /// Whether the workers are expected to change files. If they can only read, their replies are
    /// the work.
    pub fn expects_changes(self) -> bool {
        let names = self.config.workers.iter().chain(&self.stage_run.stage.delegates);
        let mut agents = names.filter_map(|name| self.stage_run.run.agents.get(name));
        agents.any(|agent| agent.access == Access::Write)
    }

    /// The first thing that keeps the work from passing in this mode.
    pub fn blocker(self, mode: &ConsensusMode) -> Option<ConsensusBlocker> {
        let run = self.stage_run.run;
        let (Some(gate_diff), Some(result)) =
            (self.gate_diff(), self.gate().and_then(Step::result))
        else {
            return Some(ConsensusBlocker::GateMissing);
        };
        if self.expects_changes() && !self.has_changed(gate_diff) {
            return Some(ConsensusBlocker::NoChanges);
        }
        match result {
            StepResult::Completed => {}
            StepResult::Failed { error } => {
                return Some(ConsensusBlocker::CheckFailed(error.clone()));
            }
            StepResult::Blocked { .. }
            | StepResult::Skipped
            | StepResult::Cancelled
            | StepResult::Superseded => return Some(ConsensusBlocker::GateMissing),
        }
        let blocker = self.vote_set(mode).blocker();
        let changed = self.changed_since_gate();
        // Votes against the work still count, or else a stray file would earn it a second vote.
        if !changed.is_empty() && !blocker.as_ref().is_some_and(ConsensusBlocker::is_fixable) {
            return Some(ConsensusBlocker::TreeChanged(changed));
        }
        let shortage = || run.consensus.settings.as_ref()?.validator_shortage(run, self.stage_run);
        let untested = mode.needs_check && self.check().is_none();
        blocker.or_else(shortage).or(untested.then_some(ConsensusBlocker::NoCheck))
    }

    /// Whether this loop's workers changed a file in the diff. Changes by an earlier stage or by
    /// the check don't count.
    fn has_changed(self, gate_diff: &GateDiff) -> bool {
        let run = self.stage_run.run;
        let rounds = self.stage_run.all_iterations().into_iter().flat_map(|earlier| earlier.rounds);
        let jobs = rounds.flat_map(Round::all).filter(|job| run[*job].spec.role == StepRole::Work);
        jobs.flat_map(|job| run.job_files(job)).any(|file| gate_diff.files.contains(file))
    }

    fn changed_since_gate(self) -> Vec<String> {
        let run = self.stage_run.run;
        let jobs = self.since_gate().iter().flat_map(Round::all).skip(1);
        let files =
            jobs.flat_map(|job| run.job(job).flat_map(Step::files).chain(run.job_files(job)));
        files
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MAX_NAMED_FILES)
            .map(str::to_owned)
            .collect()
    }

    /// What the run's validators and owners have changed. Only in place can they change anything.
    pub fn files_changed_by_judges(self) -> BTreeSet<&'a str> {
        let run = self.stage_run.run;
        let judges = self.stage_run.jobs().filter(|job| run.policy(&run[*job]).judges());
        judges.flat_map(|job| run.job(job).flat_map(Step::files)).collect()
    }
}
