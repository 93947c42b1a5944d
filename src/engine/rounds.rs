//! A run's outline: the check on the untouched tree, the team's stages, the check on the result.

use super::patterns::{self, Move};
use super::{Ending, Engine, Event, Kind, Origin, Phase, Round, Spec, Step, StepId, Stop};
use crate::turn::Access;

impl Engine {
    /// Every job of the current round has ended: plans the next round, or ends the run.
    pub(super) fn next_round(&mut self) {
        let Some(round) = self.run.rounds.last() else {
            let writes = self.run.roles.values().any(|role| role.access == Access::Write);
            return match self.check() {
                Some(check) if writes => self.begin_round(Phase::Baseline, vec![check]),
                _ => self.consult(0),
            };
        };
        match round.phase {
            Phase::Baseline => self.consult(0),
            Phase::Stage(stage) => self.consult(stage),
            Phase::Closing if round.added.is_empty() => self.finish(),
            Phase::Pasted | Phase::Closing => self.close(),
        }
    }

    fn consult(&mut self, index: usize) {
        let Some(stage) = self.run.team.stages.get(index) else { return self.close() };
        let rounds = &self.run.rounds;
        let begun = rounds.iter().rposition(|round| round.phase != Phase::Stage(index));
        let endings = |round: &Round| {
            round.jobs.iter().filter_map(|job| self.run.job_ending(*job)).cloned().collect()
        };
        let so_far: Vec<_> = rounds[begun.map_or(0, |i| i + 1)..].iter().map(endings).collect();
        match patterns::next(&stage.pattern, &so_far) {
            Move::Assign(agents) => {
                let kind = |agent: &String| Kind::Agent { agent: agent.clone(), prompt: None };
                self.begin_round(Phase::Stage(index), agents.iter().map(kind).collect());
            }
            Move::Done => self.consult(index + 1),
            Move::GiveUp => self.give_up(),
        }
    }

    fn begin_round(&mut self, phase: Phase, kinds: Vec<Kind>) {
        let previous = self.run.rounds.last();
        // Submitting the task is the operator's key for the first stage.
        let opening = previous.is_none_or(|round| round.phase == Phase::Baseline);
        let after: Vec<_> = previous.into_iter().flat_map(Round::all).collect();
        let stage = match phase {
            Phase::Stage(stage) => stage,
            Phase::Baseline | Phase::Pasted => 0,
            Phase::Closing => self.run.team.stages.len().saturating_sub(1),
        };
        self.emit(Event::RoundBegan { phase });
        for kind in kinds {
            let free = opening || kind == Kind::Merge;
            let step = self.plan(Spec {
                kind,
                origin: Origin::Round,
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

    fn close(&mut self) {
        if let Some(change) = self.run.carried.first() {
            return self.plan_edits(change.clone());
        }
        let jobs = self.run.rounds.last().into_iter().flat_map(Round::all);
        let heads = self.run.heads_of(jobs.map(|job| self.run.last_of(job).id));
        let wrote = self.run.live_steps().any(|step| !step.files().is_empty());
        match self.check() {
            Some(check) if wrote => self.begin_round(Phase::Closing, vec![check]),
            _ if heads.len() > 1 => self.begin_round(Phase::Closing, vec![Kind::Merge]),
            _ => self.finish(),
        }
    }

    fn finish(&mut self) {
        for ask in self.run.open_asks.clone() {
            self.emit(Event::AskWithdrawn { ask });
        }
        let pasted = self.run.rounds.iter().find(|round| round.phase == Phase::Pasted);
        let stop = if let Some((step, error)) =
            pasted.and_then(|round| self.first_failure(&round.jobs))
        {
            Stop::Failed { reason: format!("step {} ({}) failed: {error}", step.id, step.name()) }
        } else {
            let closing = self.run.rounds.last().filter(|round| round.phase == Phase::Closing);
            let failure = closing.and_then(|round| self.first_failure(&round.jobs));
            Stop::Completed {
                blocking: failure.map(|(_, error)| format!("the check fails: {error}")),
            }
        };
        self.emit(Event::RunStopped { stop });
    }

    fn give_up(&mut self) {
        let jobs = self.run.rounds.last().map_or(&[][..], |round| &round.jobs);
        let stop = self.first_failure(jobs).map_or(Stop::Cancelled, |(step, error)| Stop::Failed {
            reason: format!("step {} ({}) failed: {error}", step.id, step.name()),
        });
        self.emit(Event::RunStopped { stop });
    }

    fn first_failure(&self, jobs: &[StepId]) -> Option<(&Step, &str)> {
        jobs.iter().map(|job| self.run.last_of(*job)).find_map(|step| match step.ending()? {
            Ending::Failed { error } => Some((step, error.as_str())),
            _ => None,
        })
    }
}
