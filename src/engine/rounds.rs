//! A run's outline: the check on the untouched tree, the team's stages, the check on the result.

use super::patterns::{self, Job, Move};
use super::{
    Approval, AskId, Decision, Duty, Ending, Engine, Entry, Event, Kind, Matter, Origin, Pass,
    Phase, Round, Run, Spec, Step, StepId, Stop,
};
use crate::reply::Action;
use crate::turn::Access;

impl Run {
    /// The open ask that the next round waits for.
    pub(super) fn approval_ask(&self) -> Option<AskId> {
        self.inbox().find(|ask| ask.matter.holds_round()).map(|ask| ask.id)
    }
}

impl Engine {
    /// Every job of the current round has ended: plans the next round, or ends the run.
    pub(super) fn next_round(&mut self) {
        let Some(round) = self.run.rounds.last() else {
            let writes = self.run.roles.values().any(|role| role.access == Access::Write);
            return match self.check() {
                Some(check) if writes => {
                    self.begin_round(Phase::Baseline, None, vec![(check, Duty::Work)])
                }
                _ => self.enter(0, Entry::Onward),
            };
        };
        match round.phase {
            Phase::Baseline => self.enter(0, Entry::Onward),
            Phase::Stage(_) => self.consult(),
            Phase::Closing if round.added.is_empty() => self.finish(),
            Phase::Pasted | Phase::Closing => self.close(),
        }
    }

    fn enter(&mut self, index: usize, entry: Entry) {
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
        let back = stage.on_fail.filter(|_| self.run.send_backs(index) < stage.max_rounds);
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
                self.emit(Event::RunStopped { stop: Stop::Failed { reason } });
            }
            (Move::Empty(reason), _) => {
                self.emit(Event::RunStopped { stop: Stop::Failed { reason } });
            }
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
            None => self.emit(Event::RunStopped { stop: Stop::Failed { reason } }),
        }
    }

    fn leave(&mut self, index: usize) {
        let round = self.run.rounds.last().filter(|_| self.run.team.stages[index].approve);
        match round.and_then(|round| Some((round.approval.clone(), *round.jobs.last()?))) {
            None | Some((Some(Approval::Granted), _)) => self.enter(index + 1, Entry::Onward),
            Some((Some(Approval::Refused(text)), _)) => self.enter(index, Entry::Refused(text)),
            Some((None, job)) => self.open_ask(Some(self.run.last_of(job).id), Matter::Approval),
        }
    }

    fn assign(&mut self, stage: usize, entry: Option<Entry>, jobs: Vec<Job>) {
        let work = |job| match job {
            Job::Command(command) => (Kind::Check { command }, Duty::Work),
            Job::Gate => self.gate(),
            Job::Stand { name, run, duty } => (Kind::Stand { name, run }, duty),
            Job::Agent { agent, duty, prompt } => {
                (Kind::Agent { agent, prompt: prompt.map(|text| self.text(text)) }, duty)
            }
        };
        let work = jobs.into_iter().map(work).collect();
        self.begin_round(Phase::Stage(stage), entry, work);
    }

    fn begin_round(&mut self, phase: Phase, entry: Option<Entry>, work: Vec<(Kind, Duty)>) {
        let previous = self.run.rounds.last();
        // Submitting the task is the operator's key for the first stage.
        let opening = previous.is_none_or(|round| round.phase == Phase::Baseline);
        let after: Vec<_> = previous.into_iter().flat_map(Round::all).collect();
        let stage = match phase {
            Phase::Stage(stage) => stage,
            Phase::Baseline | Phase::Pasted => 0,
            Phase::Closing => self.run.team.stages.len().saturating_sub(1),
        };
        self.emit(Event::RoundBegan { phase, entry });
        for (kind, duty) in work {
            let free = opening || kind == Kind::Merge;
            let step = self.plan(Spec {
                kind,
                origin: Origin::Round,
                duty,
                stage,
                depth: 0,
                after: after.clone(),
            });
            if free {
                self.emit(Event::StepReleased { step });
            }
        }
    }

    fn check(&self) -> Option<Kind> {
        self.run.settings.check.clone().map(|command| Kind::Check { command })
    }

    fn gate(&self) -> (Kind, Duty) {
        (Kind::Gate { check: self.run.settings.check.clone() }, Duty::Gate)
    }

    fn close(&mut self) {
        if let Some(change) = self.run.carried.first() {
            return self.plan_edits(change.clone());
        }
        let jobs = self.run.rounds.last().into_iter().flat_map(Round::all);
        let heads = self.run.heads_of(jobs.map(|job| self.run.last_of(job).id));
        let wrote = self.run.live_steps().any(|step| !step.files().is_empty());
        match self.check() {
            // A loop's votes are on one tree, so the result must say whether it is still that one.
            _ if self.run.loops().next().is_some() => {
                self.begin_round(Phase::Closing, None, vec![self.gate()])
            }
            Some(check) if wrote => {
                self.begin_round(Phase::Closing, None, vec![(check, Duty::Work)])
            }
            _ if heads.len() > 1 => {
                self.begin_round(Phase::Closing, None, vec![(Kind::Merge, Duty::Work)])
            }
            _ => self.finish(),
        }
    }

    fn finish(&mut self) {
        self.withdraw_where(|_| true);
        let run = &self.run;
        let pasted = run.rounds.iter().find(|round| round.phase == Phase::Pasted);
        let closing = run.rounds.last().filter(|round| round.phase == Phase::Closing);
        let stop = pasted.and_then(|round| self.failure_in(round)).unwrap_or_else(|| {
            let check = closing.and_then(|round| self.first_failure(&round.jobs));
            let check = check.map(|(_, error)| format!("the check fails: {error}"));
            Stop::Completed {
                blocking: run.objection().or(check).or_else(|| run.unjudged_change()),
            }
        });
        self.emit(Event::RunStopped { stop });
    }

    fn give_up(&mut self) {
        let failure = self.run.rounds.last().and_then(|round| self.failure_in(round));
        self.emit(Event::RunStopped { stop: failure.unwrap_or(Stop::Cancelled) });
    }

    fn failure_in(&self, round: &Round) -> Option<Stop> {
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
