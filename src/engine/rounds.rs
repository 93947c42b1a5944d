//! Takes a run through its team's stages, one round at a time. `closing` has what follows them.

use super::patterns::{self, Job, Move};
use super::{
    Approval, AskId, Decision, Duty, Ending, Engine, Entry, Event, Kind, Matter, Origin, Pass,
    Phase, Round, Run, Spec, Step, StepId, Stop,
};
use crate::protocol::Action;
use crate::turn::Access;

impl Run {
    /// The open ask that the next round waits for.
    pub(super) fn approval_ask(&self) -> Option<AskId> {
        self.inbox().find(|ask| ask.matter.holds_round()).map(|ask| ask.id)
    }
}

impl Engine {
    /// Every job of the current round has ended: plans the next round, or ends the run. Does
    /// nothing if what comes next depends on a baseline that is still running.
    pub(super) fn next_round(&mut self) {
        let Some(round) = self.run.rounds.last() else {
            let writes = self.run.roles.values().any(|role| role.access == Access::Write);
            return match self.project_check() {
                Some(check) if writes => {
                    let baseline = self.round_job(check, Duty::Work, 0);
                    self.begin_round(Phase::Baseline, None, vec![baseline]);
                }
                _ => self.enter(0, Entry::Onward),
            };
        };
        match round.phase {
            Phase::Baseline => self.enter(0, Entry::Onward),
            Phase::Stage(_) => self.consult(),
            Phase::Check | Phase::Repair => self.enter_next_stage(),
            Phase::Pasted | Phase::Closing => self.close(),
        }
    }

    pub(super) fn enter(&mut self, index: usize, entry: Entry) {
        let run = &self.run;
        let Some(stage) = run.team.stages.get(index) else { return self.close() };
        match patterns::next(Pass { run, index, stage, start: run.rounds.len(), rounds: &[] }) {
            Move::Assign(jobs) if !jobs.is_empty() => self.assign(index, Some(entry), jobs),
            _ => self.enter(index + 1, Entry::Onward),
        }
    }

    /// Goes on with the current stage, goes back from it, or leaves it.
    fn consult(&mut self) {
        let Some(pass) = self.run.latest_pass() else { return self.close() };
        let Pass { index, stage, .. } = pass;
        let back = stage.on_fail.filter(|_| self.run.send_backs(index) < stage.send_back_limit());
        let (next, objection) = (patterns::next(pass), pass.objection());
        let failed = match &next {
            Move::Assign(_) | Move::Shift(_) | Move::Decide(_) | Move::Ask(_) => false,
            Move::Done => objection.is_some(),
            Move::Unsettled(_) | Move::Empty(_) => true,
            Move::GiveUp => self.first_failure(&pass.outputs()).is_some(),
        };
        match (next, back) {
            (_, Some(target)) if failed => self.enter(target, Entry::SentBack { by: index }),
            (Move::Assign(jobs), _) => self.assign(index, None, jobs),
            (Move::Shift(shift), _) => self.shift(shift),
            (Move::Decide(decision), _) => {
                self.decide(decision, back.map(|target| (target, index)))
            }
            (Move::Ask(matter), _) => self.open_ask(None, matter),
            (Move::GiveUp, _) => self.give_up(),
            (Move::Done, _) if failed => self.close(),
            (Move::Done, _) => self.leave(index),
            (Move::Unsettled(reason), _) if stage.on_fail.is_some() => {
                self.end_run(Stop::Failed { reason });
            }
            (Move::Empty(reason), _) => self.end_run(Stop::Failed { reason }),
            (Move::Unsettled(text), _) => {
                if !self.run.notices.contains(&text) {
                    self.emit(Event::Noticed { step: None, text });
                }
                self.leave(index);
            }
        }
    }

    /// An abort ends the run, unless the loop can send the work `back`: to a stage, from its own.
    fn decide(&mut self, decision: Decision, back: Option<(usize, usize)>) {
        let proposal = self.run.latest_pass().and_then(|pass| pass.iteration()?.proposal());
        let said = proposal.map_or("", |proposal| &proposal.reason);
        let reason = format!("the owner aborts the work: {said}");
        let aborts = decision.action == Action::Abort;
        self.emit(Event::Decided { decision });
        match back {
            _ if !aborts => {}
            Some((target, by)) => self.enter(target, Entry::SentBack { by }),
            None => self.end_run(Stop::Failed { reason }),
        }
    }

    fn leave(&mut self, index: usize) {
        let round = self.run.rounds.last().filter(|_| self.run.team.stages[index].approve);
        match round.and_then(|round| Some((round.approval.clone(), *round.jobs.last()?))) {
            None | Some((Some(Approval::Granted), _)) => self.enter_next_stage(),
            Some((Some(Approval::Refused(text)), _)) => self.enter(index, Entry::Refused(text)),
            Some((None, job)) => self.open_ask(Some(self.run.last_of(job).id), Matter::Approval),
        }
    }

    fn assign(&mut self, stage: usize, entry: Option<Entry>, jobs: Vec<Job>) {
        let mut specs = Vec::with_capacity(jobs.len());
        for job in jobs {
            let (kind, duty) = match job {
                Job::Command(command) => (Kind::Check { command }, Duty::Work),
                Job::Gate => (self.gate(), Duty::Gate),
                Job::Stand { name, run, duty } => (Kind::Stand { name, run }, duty),
                Job::Agent { agent, duty, prompt } => {
                    (Kind::Agent { agent, prompt: prompt.map(|text| self.text(text)) }, duty)
                }
            };
            specs.push(self.round_job(kind, duty, stage));
        }
        self.begin_round(Phase::Stage(stage), entry, specs);
    }

    /// A job for the next round, which starts from the work of the current one.
    ///
    /// Only commands wait for the baseline, so that two test runs don't get in each other's way.
    /// In place the first round does too, since the baseline needs the project folder as it was.
    pub(super) fn round_job(&self, kind: Kind, duty: Duty, stage: usize) -> Spec {
        let run = &self.run;
        let is_first = run.rounds.last().is_some_and(|round| round.phase == Phase::Baseline);
        let waits = matches!(kind, Kind::Check { .. } | Kind::Gate { .. })
            || (is_first && run.ground.is_in_place());
        let baseline = run.baseline().filter(|_| waits);
        let previous = run.rounds.last().into_iter().flat_map(Round::all);
        let previous = previous.filter(|job| !run.is_baseline(*job));
        let after = baseline.map(|step| step.id).into_iter().chain(previous).collect();
        Spec { kind, origin: Origin::Round, duty, stage, depth: 0, after, resumes: None }
    }

    pub(super) fn begin_round(&mut self, phase: Phase, entry: Option<Entry>, jobs: Vec<Spec>) {
        // Submitting the task is the operator's key for the first stage.
        let opening = self.run.rounds.last().is_none_or(|round| round.phase == Phase::Baseline);
        self.emit(Event::RoundBegan { phase, entry });
        for spec in jobs {
            let needs_no_key = opening || spec.kind == Kind::Merge;
            let step = self.plan(spec);
            if needs_no_key {
                self.emit(Event::StepReleased { step });
            }
        }
    }

    pub(super) fn gate(&self) -> Kind {
        Kind::Gate { check: self.run.settings.check.clone() }
    }

    fn give_up(&mut self) {
        let failure = self.run.rounds.last().and_then(|round| self.failure_in(round));
        self.end_run(failure.unwrap_or(Stop::Cancelled));
    }

    pub(super) fn failure_in(&self, round: &Round) -> Option<Stop> {
        let (step, error) = self.first_failure(&round.jobs)?;
        Some(Stop::Failed { reason: format!("step {} ({}) failed: {error}", step.id, step.name()) })
    }

    fn first_failure(&self, jobs: &[StepId]) -> Option<(&Step, &str)> {
        jobs.iter().map(|job| self.run.last_of(*job)).find_map(|step| match step.ending()? {
            Ending::Failed { error } => Some((step, error.as_str())),
            _ => None,
        })
    }
}
