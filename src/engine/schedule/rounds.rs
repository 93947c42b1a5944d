//! Takes a run through its team's stages, one round at a time. `closing` has what follows them.

use crate::engine::patterns::consensus_loop::Decision;
use crate::engine::patterns::{JobAction, JobPurpose, NextAction, Parents, PlannedJob};
use crate::engine::{
    Approval, AskId, AskKind, Engine, Event, Reroute, Round, RoundPhase, Run, StageEntryReason,
    StageRun, Step, StepId, StepKind, StepOrigin, StepResult, StepSpec, StopReason,
};
use crate::protocol::ProposedAction;
use crate::turn::Access;
use std::collections::BTreeSet;

impl Run {
    /// The open ask that the next round waits for.
    pub(in crate::engine) fn approval_ask(&self) -> Option<AskId> {
        self.inbox().find(|ask| ask.kind.holds_round()).map(|ask| ask.id)
    }

    /// Makes each worker that is being sent back continue its own conversation. That applies to a
    /// stage that runs again, and to the later iterations of a loop. Reviewers always start afresh.
    pub(super) fn resume_earlier_workers(
        &self,
        index: usize,
        entry: Option<&StageEntryReason>,
        specs: &mut [StepSpec],
    ) {
        let stage = &self.team.stages[index];
        let rounds = self.rounds.iter().filter(|round| round.phase == RoundPhase::Stage(index));
        let stage_runs = rounds.clone().filter(|round| round.entry.is_some()).count()
            + usize::from(entry.is_some());
        if stage.pattern.only_judges(stage) || (stage_runs < 2 && !stage.pattern.has_gate()) {
            return;
        }
        let jobs = rounds.rev().flat_map(|round| &round.jobs).map(|job| &self[*job]);
        let workers = jobs.filter(|job| {
            job.spec.kind.is_agent()
                && self.policy(job).purpose == JobPurpose::Build
                && !self.is_set_aside(job.id)
        });
        let mut resumed = BTreeSet::new();
        for spec in specs.iter_mut().filter(|spec| spec.resumes.is_none()) {
            let alike = workers
                .clone()
                .filter(|job| job.spec.kind == spec.kind && job.spec.role == spec.role);
            spec.resumes =
                alike.map(|job| self.recipient(job).id).find(|step| resumed.insert(*step));
        }
    }

    /// Whether no round has begun but the baseline check, or the check of a change under review.
    fn is_before_first_stage(&self) -> bool {
        match self.rounds.as_slice() {
            [] => true,
            [only] => matches!(only.phase, RoundPhase::Baseline | RoundPhase::Check),
            _ => false,
        }
    }

    /// The jobs that a job of the next round waits for by default: those of the current round.
    ///
    /// Only commands wait for the baseline, so that two test runs don't get in each other's way.
    /// In place the first round does too, since the baseline needs the project folder as it was.
    pub(in crate::engine) fn default_parents(&self, action: &JobAction) -> Vec<StepId> {
        let waits_for_baseline = matches!(action, JobAction::Command(_) | JobAction::Gate)
            || (self.is_before_first_stage() && self.workspace.is_in_place());
        let baseline = self.baseline().filter(|_| waits_for_baseline).map(|step| step.id);
        let previous = self.rounds.last().into_iter().flat_map(Round::all);
        baseline.into_iter().chain(previous.filter(|job| !self.is_baseline(*job))).collect()
    }
}

impl Engine {
    /// Plans the next round or ends the run, once every job of the current round has ended. It does
    /// nothing if what comes next depends on a baseline check that is still running.
    pub(in crate::engine) fn next_round(&mut self) {
        let Some(round) = self.run.rounds.last() else {
            let can_write = self.run.agents.values().any(|agent| agent.access == Access::Write);
            let checks_review = self.run.review_target.as_ref().is_some_and(|it| it.is_checked);
            return match self.project_check() {
                Some(check) if can_write => {
                    self.begin_round(RoundPhase::Baseline, None, 0, vec![check])
                }
                Some(check) if checks_review => {
                    self.begin_round(RoundPhase::Check, None, 0, vec![check])
                }
                _ => self.enter_stage(0, StageEntryReason::Onward),
            };
        };
        match round.phase {
            RoundPhase::Baseline => self.enter_stage(0, StageEntryReason::Onward),
            RoundPhase::Stage(_) => self.continue_stage(),
            RoundPhase::Check | RoundPhase::Repair => self.enter_next_stage(),
            RoundPhase::Pasted
            | RoundPhase::Closing
            | RoundPhase::FollowUp
            | RoundPhase::Rebase => self.close(),
        }
    }

    /// Begins the stage with this index. A stage that has nothing to do is passed over.
    pub(in crate::engine) fn enter_stage(&mut self, index: usize, reason: StageEntryReason) {
        let run = &self.run;
        let Some(stage) = run.team.stages.get(index) else { return self.close_result() };
        let stage_run = StageRun { run, index, stage, start: run.rounds.len(), rounds: &[] };
        match stage.pattern.next(stage_run) {
            NextAction::Assign(jobs) if !jobs.is_empty() => {
                self.begin_round(RoundPhase::Stage(index), Some(reason), index, jobs);
            }
            _ => self.enter_stage(index + 1, StageEntryReason::Onward),
        }
    }

    /// Does what the current stage's pattern says: plans a round, sends the work back, or moves on.
    fn continue_stage(&mut self) {
        let Some(stage_run) = self.run.latest_stage_run() else { return self.close() };
        let StageRun { index, stage, .. } = stage_run;
        let send_back_to =
            if self.run.send_backs(index) < stage.send_back_limit() { stage.on_fail } else { None };
        let next = stage.pattern.next(stage_run);
        let has_failed = match &next {
            NextAction::Assign(_)
            | NextAction::ChangeMode(_)
            | NextAction::Decide(_)
            | NextAction::Ask(_) => false,
            NextAction::Done => stage_run.objection().is_some(),
            NextAction::Unsettled(_) | NextAction::NoOutput(_) => true,
            NextAction::Fail => self.first_failure(&stage_run.outputs()).is_some(),
        };
        if let Some(target) = send_back_to
            && has_failed
        {
            return self.enter_stage(target, StageEntryReason::SentBack { by: index });
        }
        match next {
            NextAction::Assign(jobs) => {
                self.begin_round(RoundPhase::Stage(index), None, index, jobs)
            }
            NextAction::ChangeMode(change) => self.change_mode(change),
            NextAction::Decide(decision) => self.record_decision(decision, index, send_back_to),
            NextAction::Ask(kind) => self.open_ask(None, kind),
            NextAction::Fail => {
                let failure = self.run.rounds.last().and_then(|round| self.failure_in(round));
                self.end_run(failure.unwrap_or(StopReason::Cancelled));
            }
            NextAction::Done if has_failed => self.close(),
            NextAction::Done => self.leave_stage(index),
            NextAction::Unsettled(text) if stage.on_fail.is_none() => {
                if !self.run.notices.contains(&text) {
                    self.emit(Event::NoticeAdded { step: None, text });
                }
                self.leave_stage(index);
            }
            NextAction::Unsettled(reason) | NextAction::NoOutput(reason) => {
                self.end_run(StopReason::Failed { reason })
            }
        }
    }

    /// Records a decision of the stage `index`. An abort ends the run, unless the work can go back.
    fn record_decision(&mut self, decision: Decision, index: usize, send_back_to: Option<usize>) {
        let proposal =
            self.run.latest_stage_run().and_then(|stage_run| stage_run.iteration()?.proposal());
        let owners_reason = proposal.map_or("", |proposal| &proposal.reason);
        let reason = format!("the owner aborts the work: {owners_reason}");
        let aborts = decision.action == ProposedAction::Abort;
        self.emit(Event::Decided { decision });
        if aborts {
            match send_back_to {
                Some(target) => self.enter_stage(target, StageEntryReason::SentBack { by: index }),
                None => self.end_run(StopReason::Failed { reason }),
            }
        }
    }

    /// Moves on from a stage that is done, once the operator has approved its result if it needs that.
    fn leave_stage(&mut self, index: usize) {
        let round = if self.run.team.stages[index].approve { self.run.rounds.last() } else { None };
        match round.and_then(|round| Some((round.approval.clone(), *round.jobs.last()?))) {
            None | Some((Some(Approval::Granted), _)) => self.enter_next_stage(),
            Some((Some(Approval::Refused(text)), _)) => {
                self.enter_stage(index, StageEntryReason::Refused(text))
            }
            Some((None, job)) => self.open_ask(Some(self.run.last_of(job).id), AskKind::Approval),
        }
    }

    /// Begins a round with these jobs. The settings of the stage with the index `stage` apply to them.
    pub(in crate::engine) fn begin_round(
        &mut self,
        phase: RoundPhase,
        entry: Option<StageEntryReason>,
        stage: usize,
        jobs: Vec<PlannedJob>,
    ) {
        let routes: Vec<_> = jobs.iter().map(|job| job.route.clone()).collect();
        let mut specs: Vec<_> =
            jobs.into_iter().map(|job| self.first_step_of(job, stage)).collect();
        if phase == RoundPhase::Stage(stage) {
            self.run.resume_earlier_workers(stage, entry.as_ref(), &mut specs);
        }
        // By submitting the task, the operator has already started the first stage.
        let is_first = self.run.is_before_first_stage();
        self.emit(Event::RoundBegan { phase, entry });
        for (spec, to) in specs.into_iter().zip(routes) {
            let starts_by_itself = is_first || spec.kind == StepKind::Merge;
            let step = self.plan_step(spec);
            if to != Reroute::default() {
                self.emit(Event::Rerouted { step, to });
            }
            if starts_by_itself {
                self.emit(Event::StepReleased { step });
            }
        }
    }

    pub(in crate::engine) fn first_step_of(&mut self, job: PlannedJob, stage: usize) -> StepSpec {
        let PlannedJob { action, role, parents, resumes, .. } = job;
        let after = match parents {
            Parents::PreviousRound => self.run.default_parents(&action),
            Parents::Jobs(jobs) => jobs,
            Parents::SameRound(index) => vec![StepId::from_index(self.run.steps.len() + index)],
        };
        let kind = match action {
            JobAction::Agent { agent, prompt } => {
                StepKind::Agent { agent, prompt: prompt.map(|text| self.store_text(text)) }
            }
            JobAction::Command(command) => StepKind::Check { command },
            JobAction::Gate => StepKind::Gate { check: self.run.settings.check.clone() },
            JobAction::CrossCheck { tests_of } => StepKind::CrossCheck {
                check: self.run.settings.check.clone().unwrap_or_default(),
                tests_of,
            },
            JobAction::Script { name, run } => StepKind::Script { name, run },
            JobAction::Merge => StepKind::Merge,
        };
        StepSpec { kind, origin: StepOrigin::Round, role, stage, depth: 0, after, resumes }
    }

    /// Why the run fails, if a job of this round has failed.
    pub(in crate::engine) fn failure_in(&self, round: &Round) -> Option<StopReason> {
        let (step, error) = self.first_failure(&round.jobs)?;
        Some(StopReason::Failed {
            reason: format!("step {} ({}) failed: {error}", step.id, step.name()),
        })
    }

    fn first_failure(&self, jobs: &[StepId]) -> Option<(&Step, &str)> {
        jobs.iter().map(|job| self.run.last_of(*job)).find_map(|step| match step.result()? {
            StepResult::Failed { error } => Some((step, error.as_str())),
            _ => None,
        })
    }
}
