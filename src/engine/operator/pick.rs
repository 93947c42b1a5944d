//! Lets the operator choose the winner of a race, before or after it is decided.

use crate::engine::patterns::race::{Standing, Standings};
use crate::engine::{
    CommandError, Effect, Engine, Event, Rewind, RewindKind, Run, StepId, StepKind, StepOverride,
};

impl Run {
    /// The race in which the contestant with this first step can be picked.
    pub fn check_pick(&self, first_step: StepId) -> Result<Standings<'_>, CommandError> {
        let unknown = || CommandError::NotAContestant(first_step);
        let race = self.race_around(self.live_step(first_step)?).ok_or_else(unknown)?;
        let contestant = race.contestant(first_step).ok_or_else(unknown)?;
        let letter = contestant.letter;
        if race.winner().is_some_and(|winner| winner.letter == letter) {
            return Err(CommandError::AlreadyWinner(letter));
        }
        if let Standing::NoResult(_) = contestant.standing() {
            return Err(CommandError::ContestantWithoutResult { letter, step: first_step });
        }
        Ok(race)
    }
}

impl Engine {
    pub(super) fn pick(&mut self, first_step: StepId) -> Result<(), CommandError> {
        let race = self.run.check_pick(first_step)?;
        match race.keep_step().zip(race.contestant(first_step)) {
            // Everything after the race was built on the earlier winner, so this is a rewind.
            Some((keep, contestant)) => {
                let kind = RewindKind::Pick { parents: race.jobs_to_keep(contestant) };
                self.begin_rewind(Rewind { step: keep.id, kind });
            }
            None => {
                self.emit(Event::ContestantPicked { contestant: first_step });
                self.end_race_for_others(first_step);
                self.mark_resumable();
            }
        }
        Ok(())
    }

    /// Cancels or skips the steps that only served to choose a winner: those of the other
    /// contestants, the checks with each other's tests, and the judge.
    fn end_race_for_others(&mut self, picked: StepId) {
        let open = self.run.live_steps().filter(|step| step.result().is_none());
        let needless = open.filter(|step| match step.contestant {
            Some(own) => own != picked || matches!(step.spec.kind, StepKind::CrossCheck { .. }),
            None => self.run.policy(step).judges(),
        });
        let needless: Vec<_> = needless.map(|step| (step.id, step.is_running())).collect();
        for (step, is_running) in needless {
            if is_running {
                self.emit(Event::CancelRequested { step });
                self.push_effect(Effect::Cancel { step });
            } else {
                self.override_step(step, StepOverride::Skip);
            }
        }
    }
}
