//! Tells the work of a race's contestants from the work of the run.
//!
//! Each contestant works on a line of commits of its own. That line becomes part of the run only
//! when its contestant has won, so whatever collects "the work so far" must leave the others out.

use crate::engine::patterns::race::{Race, Role, Standings};
use crate::engine::{Run, StageRun, Step, StepId, StepKind, StepOrigin, StepSpec};

impl Run {
    /// The contestant that a new step works for, which is that of the steps that it starts from.
    pub(in crate::engine) fn contestant_for(&self, id: StepId, spec: &StepSpec) -> Option<StepId> {
        if spec.role == Role::Compete.into() && spec.origin == StepOrigin::Round {
            return Some(id);
        }
        let sources = match &spec.origin {
            _ if spec.role == Role::KeepWinner.into() => &[],
            StepOrigin::Round | StepOrigin::Triggered | StepOrigin::Added => spec.after.as_slice(),
            StepOrigin::Delegated { by: step } | StepOrigin::Continues { of: step, .. } => {
                std::slice::from_ref(step)
            }
            StepOrigin::Conflict { between } | StepOrigin::ResultsCheck { between } => between,
        };
        sources.iter().find_map(|source| self[*source].contestant)
    }

    /// The race that the stage with this index has held or is holding.
    pub fn race_of_stage(&self, index: usize) -> Option<Standings<'_>> {
        let stage_runs = self.latest_stage_run().into_iter().flat_map(StageRun::and_earlier);
        stage_runs.filter(|stage_run| stage_run.index == index).find_map(Standings::of)
    }

    /// The run's latest race.
    pub fn latest_race(&self) -> Option<Standings<'_>> {
        let stages = self.team.stages.iter().enumerate().rev();
        let mut races = stages.filter(|(_, stage)| Race::of(stage).is_some());
        races.find_map(|(index, _)| self.race_of_stage(index))
    }

    /// The race in which the step works for a contestant, if it does.
    pub fn race_around(&self, step: &Step) -> Option<Standings<'_>> {
        self.race_of_stage(self[step.contestant?].spec.stage)
    }

    /// What the step is for, in one line. In a race it starts with the contestant's letter.
    pub fn title_of(&self, step: &Step) -> String {
        let Some(race) = self.race_around(step) else { return step.title() };
        let letter = |step: &Step| Some(race.contestant(step.contestant?)?.letter);
        let other = match step.spec.kind {
            StepKind::CrossCheck { tests_of, .. } => letter(&self[tests_of]),
            _ => None,
        };
        match (letter(step), other) {
            (Some(own), Some(other)) => format!("{own} with the tests of {other}"),
            (Some(own), None) => format!("{own}: {}", step.title()),
            (None, _) => step.title(),
        }
    }

    /// The first step of the contestant that has won the race in which this step works.
    fn winner_around(&self, step: &Step) -> Option<StepId> {
        Some(self.race_around(step)?.winner()?.first.id)
    }

    /// Whether the step's work counts as the run's. A contestant's does only once it has won.
    pub fn is_part_of_result(&self, step: &Step) -> bool {
        step.contestant.is_none() || self.winner_around(step) == step.contestant
    }

    /// Whether the step works for a contestant whose race another one has won.
    pub fn has_lost_race(&self, step: &Step) -> bool {
        self.winner_around(step).is_some_and(|winner| Some(winner) != step.contestant)
    }

    /// The steps that no rewind has superseded, and whose work counts as the run's.
    pub fn result_steps(&self) -> impl Iterator<Item = &Step> {
        self.live_steps().filter(|step| self.is_part_of_result(step))
    }

    /// Replaces each of the jobs that works for a contestant with the jobs that the contestant
    /// started from, so that a step which waits for the rest joins no contestant's work.
    pub(in crate::engine) fn without_contestants(&self, jobs: Vec<StepId>) -> Vec<StepId> {
        let mut kept = Vec::new();
        for job in &jobs {
            let replacement = match self[*job].contestant {
                Some(first) => self[first].spec.after.as_slice(),
                None => std::slice::from_ref(job),
            };
            for job in replacement {
                if !kept.contains(job) {
                    kept.push(*job);
                }
            }
        }
        kept
    }
}
