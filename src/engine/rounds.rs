//! Takes a run through its team's stages, one round at a time. `closing` has what follows them.

use super::patterns::{self, NextAction, PlannedJob};
use super::{
    Approval, AskId, AskKind, Decision, Engine, Event, Round, RoundPhase, Run, StageEntryReason,
    StageRun, Step, StepId, StepKind, StepOrigin, StepResult, StepRole, StepSpec, StopReason,
};
use crate::protocol::ProposedAction;
use crate::turn::Access;

impl Run {
    /// The open ask that the next round waits for.
    pub(super) fn approval_ask(&self) -> Option<AskId> {
        self.inbox().find(|ask| ask.kind.holds_round()).map(|ask| ask.id)
    }
}

impl Engine {
    /// Every job of the current round has ended: plans the next round, or ends the run. Does
    /// nothing if what comes next depends on a baseline that is still running.
    pub(super) fn next_round(&mut self) {
        let Some(round) = self.run.rounds.last() else {
            let writes = self.run.agents.values().any(|role| role.access == Access::Write);
            return match self.project_check() {
                Some(check) if writes => {
                    let baseline = self.round_job(check, StepRole::Work, 0);
                    self.begin_round(RoundPhase::Baseline, None, vec![baseline]);
                }
                _ => self.enter(0, StageEntryReason::Onward),
            };
        };
        match round.phase {
            RoundPhase::Baseline => self.enter(0, StageEntryReason::Onward),
            RoundPhase::Stage(_) => self.consult(),
            RoundPhase::Check | RoundPhase::Repair => self.enter_next_stage(),
            RoundPhase::Pasted | RoundPhase::Closing => self.close(),
        }
    }

    pub(super) fn enter(&mut self, index: usize, entry: StageEntryReason) {
        let run = &self.run;
        let Some(stage) = run.team.stages.get(index) else { return self.close() };
        match patterns::next(StageRun { run, index, stage, start: run.rounds.len(), rounds: &[] }) {
            NextAction::Assign(jobs) if !jobs.is_empty() => self.assign(index, Some(entry), jobs),
            _ => self.enter(index + 1, StageEntryReason::Onward),
        }
    }

    /// Goes on with the current stage, goes back from it, or leaves it.
    fn consult(&mut self) {
        let Some(pass) = self.run.latest_stage_run() else { return self.close() };
        let StageRun { index, stage, .. } = pass;
        let back = stage.on_fail.filter(|_| self.run.send_backs(index) < stage.send_back_limit());
        let (next, objection) = (patterns::next(pass), pass.objection());
        let failed = match &next {
            NextAction::Assign(_)
            | NextAction::Shift(_)
            | NextAction::Decide(_)
            | NextAction::Ask(_) => false,
            NextAction::Done => objection.is_some(),
            NextAction::Unsettled(_) | NextAction::NoOutput(_) => true,
            NextAction::Fail => self.first_failure(&pass.outputs()).is_some(),
        };
        match (next, back) {
            (_, Some(target)) if failed => {
                self.enter(target, StageEntryReason::SentBack { by: index })
            }
            (NextAction::Assign(jobs), _) => self.assign(index, None, jobs),
            (NextAction::Shift(shift), _) => self.shift(shift),
            (NextAction::Decide(decision), _) => {
                self.decide(decision, back.map(|target| (target, index)))
            }
            (NextAction::Ask(matter), _) => self.open_ask(None, matter),
            (NextAction::Fail, _) => self.give_up(),
            (NextAction::Done, _) if failed => self.close(),
            (NextAction::Done, _) => self.leave(index),
            (NextAction::Unsettled(reason), _) if stage.on_fail.is_some() => {
                self.end_run(StopReason::Failed { reason });
            }
            (NextAction::NoOutput(reason), _) => self.end_run(StopReason::Failed { reason }),
            (NextAction::Unsettled(text), _) => {
                if !self.run.notices.contains(&text) {
                    self.emit(Event::NoticeAdded { step: None, text });
                }
                self.leave(index);
            }
        }
    }

    /// An abort ends the run, unless the loop can send the work `back`: to a stage, from its own.
    fn decide(&mut self, decision: Decision, back: Option<(usize, usize)>) {
        let proposal = self.run.latest_stage_run().and_then(|pass| pass.iteration()?.proposal());
        let said = proposal.map_or("", |proposal| &proposal.reason);
        let reason = format!("the owner aborts the work: {said}");
        let aborts = decision.action == ProposedAction::Abort;
        self.emit(Event::Decided { decision });
        match back {
            _ if !aborts => {}
            Some((target, by)) => self.enter(target, StageEntryReason::SentBack { by }),
            None => self.end_run(StopReason::Failed { reason }),
        }
    }

    fn leave(&mut self, index: usize) {
        let round = self.run.rounds.last().filter(|_| self.run.team.stages[index].approve);
        match round.and_then(|round| Some((round.approval.clone(), *round.jobs.last()?))) {
            None | Some((Some(Approval::Granted), _)) => self.enter_next_stage(),
            Some((Some(Approval::Refused(text)), _)) => {
                self.enter(index, StageEntryReason::Refused(text))
            }
            Some((None, job)) => self.open_ask(Some(self.run.last_of(job).id), AskKind::Approval),
        }
    }

    fn assign(&mut self, stage: usize, entry: Option<StageEntryReason>, jobs: Vec<PlannedJob>) {
        let mut specs = Vec::with_capacity(jobs.len());
        for job in jobs {
            let (kind, duty) = match job {
                PlannedJob::Command(command) => (StepKind::Check { command }, StepRole::Work),
                PlannedJob::Gate => (self.gate(), StepRole::Gate),
                PlannedJob::Stand { name, run, duty } => (StepKind::Script { name, run }, duty),
                PlannedJob::Agent { agent, duty, prompt } => (
                    StepKind::Agent { agent, prompt: prompt.map(|text| self.store_text(text)) },
                    duty,
                ),
            };
            specs.push(self.round_job(kind, duty, stage));
        }
        self.begin_round(RoundPhase::Stage(stage), entry, specs);
    }

    /// A job for the next round, which starts from the work of the current one.
    ///
    /// Only commands wait for the baseline, so that two test runs don't get in each other's way.
    /// In place the first round does too, since the baseline needs the project folder as it was.
    pub(super) fn round_job(&self, kind: StepKind, duty: StepRole, stage: usize) -> StepSpec {
        let run = &self.run;
        let is_first = run.rounds.last().is_some_and(|round| round.phase == RoundPhase::Baseline);
        let waits = matches!(kind, StepKind::Check { .. } | StepKind::Gate { .. })
            || (is_first && run.workspace.is_in_place());
        let baseline = run.baseline().filter(|_| waits);
        let previous = run.rounds.last().into_iter().flat_map(Round::all);
        let previous = previous.filter(|job| !run.is_baseline(*job));
        let after = baseline.map(|step| step.id).into_iter().chain(previous).collect();
        StepSpec {
            kind,
            origin: StepOrigin::Round,
            role: duty,
            stage,
            depth: 0,
            after,
            resumes: None,
        }
    }

    pub(super) fn begin_round(
        &mut self,
        phase: RoundPhase,
        entry: Option<StageEntryReason>,
        jobs: Vec<StepSpec>,
    ) {
        // Submitting the task is the operator's key for the first stage.
        let opening =
            self.run.rounds.last().is_none_or(|round| round.phase == RoundPhase::Baseline);
        self.emit(Event::RoundBegan { phase, entry });
        for spec in jobs {
            let needs_no_key = opening || spec.kind == StepKind::Merge;
            let step = self.plan_step(spec);
            if needs_no_key {
                self.emit(Event::StepReleased { step });
            }
        }
    }

    pub(super) fn gate(&self) -> StepKind {
        StepKind::Gate { check: self.run.settings.check.clone() }
    }

    fn give_up(&mut self) {
        let failure = self.run.rounds.last().and_then(|round| self.failure_in(round));
        self.end_run(failure.unwrap_or(StopReason::Cancelled));
    }

    pub(super) fn failure_in(&self, round: &Round) -> Option<StopReason> {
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
