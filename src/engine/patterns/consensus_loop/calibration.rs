//! Learns how far to trust each validator, from what became of the work that it scored.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{DecisionCause, Iteration, WEIGHTS};
use crate::engine::{Run, StageRun};
use crate::protocol::{ProposedAction, Weights};

/// A validator with fewer samples than this keeps the weight 1.
const MIN_SAMPLES: usize = 10;
/// Added to both errors, so that a small difference between two good validators stays small.
const DAMPING: f64 = 0.05;

/// What the operator did with a run's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyStatus {
    Applied,
    Discarded,
}

/// What the operator finally did with work that validators voted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VoteOutcome {
    Applied,
    Discarded,
    /// Accepted, though the loop hadn't passed it.
    Overridden,
    /// Sent back or aborted, though the loop had passed it.
    Refused,
}

/// One vote, paired with the outcome of the work that it scored.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CalibrationSample {
    pub validator: String,
    pub score: f64,
    pub failed: bool,
    pub outcome: VoteOutcome,
}

impl VoteOutcome {
    pub fn is_kept(self) -> bool {
        matches!(self, Self::Applied | Self::Overridden)
    }
}

impl Iteration<'_> {
    /// What became of this iteration's work. Pass the run's apply status only if the stage ended
    /// with this iteration.
    pub fn vote_outcome(self, fate: Option<ApplyStatus>) -> Option<VoteOutcome> {
        let last = self.decision()?;
        let is_refused = last.cause.is_operators() && last.action != ProposedAction::Proceed;
        match fate {
            Some(ApplyStatus::Discarded) => Some(VoteOutcome::Discarded),
            _ if last.cause == DecisionCause::Override => Some(VoteOutcome::Overridden),
            Some(ApplyStatus::Applied) => Some(VoteOutcome::Applied),
            None => (is_refused && last.lack.is_none()).then_some(VoteOutcome::Refused),
        }
    }
}

impl Run {
    pub fn lessons(&self, fate: Option<ApplyStatus>) -> Vec<CalibrationSample> {
        let mut lessons = Vec::new();
        for iterations in self.current_stage_runs().into_iter().map(StageRun::all_iterations) {
            for (place, iteration) in (1..).zip(&iterations) {
                let outcome = iteration.vote_outcome(fate.filter(|_| place == iterations.len()));
                let Some((outcome, mode)) = outcome.zip(iteration.mode()) else { continue };
                lessons.extend(iteration.poll(mode).voices().map(|(validator, voice)| {
                    CalibrationSample {
                        validator: validator.to_owned(),
                        score: voice.score.value,
                        failed: voice.score.failed,
                        outcome,
                    }
                }));
            }
        }
        lessons
    }
}

/// Computes the validators' weights. Each is the mean squared error of all votes, divided by that
/// of the validator's own votes.
pub fn learn(lessons: &[CalibrationSample]) -> Weights {
    let error = |lesson: &CalibrationSample| {
        let said = if lesson.failed { 0.0 } else { lesson.score };
        (said - f64::from(u8::from(lesson.outcome.is_kept()))).powi(2)
    };
    let damped = |errors: &[f64]| errors.iter().sum::<f64>() / errors.len() as f64 + DAMPING;
    let mut own = BTreeMap::<_, Vec<_>>::new();
    for lesson in lessons {
        own.entry(lesson.validator.clone()).or_default().push(error(lesson));
    }
    let all = damped(&lessons.iter().map(error).collect::<Vec<_>>());
    let weight = |errors: &[f64]| (all / damped(errors)).clamp(*WEIGHTS.start(), *WEIGHTS.end());
    let known = own.into_iter().filter(|(_, errors)| errors.len() >= MIN_SAMPLES);
    known.map(|(validator, errors)| (validator, weight(&errors))).collect()
}
