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
    pub fn vote_outcome(self, apply_status: Option<ApplyStatus>) -> Option<VoteOutcome> {
        let last = self.decision()?;
        let is_refused = last.cause.is_operators() && last.action != ProposedAction::Proceed;
        match apply_status {
            Some(ApplyStatus::Discarded) => Some(VoteOutcome::Discarded),
            // Overridden work that was then discarded counts as discarded.
            _ if last.cause == DecisionCause::Override => Some(VoteOutcome::Overridden),
            Some(ApplyStatus::Applied) => Some(VoteOutcome::Applied),
            None => (is_refused && last.blocker.is_none()).then_some(VoteOutcome::Refused),
        }
    }
}

impl Run {
    /// One sample for each vote of this run on work whose outcome is known.
    pub fn calibration_samples(&self, apply_status: Option<ApplyStatus>) -> Vec<CalibrationSample> {
        let mut samples = Vec::new();
        for iterations in self.current_stage_runs().into_iter().map(StageRun::all_iterations) {
            for (index, iteration) in iterations.iter().enumerate() {
                let is_last = index + 1 == iterations.len();
                let outcome = iteration.vote_outcome(if is_last { apply_status } else { None });
                let (Some(outcome), Some(mode)) = (outcome, iteration.mode()) else { continue };
                samples.extend(iteration.vote_set(mode).votes().map(|(validator, vote)| {
                    CalibrationSample {
                        validator: validator.to_owned(),
                        score: vote.score.value,
                        failed: vote.score.failed,
                        outcome,
                    }
                }));
            }
        }
        samples
    }
}

/// Computes a weight for each validator that has at least [`MIN_SAMPLES`] samples.
///
/// A vote's error is the difference between its score and the outcome, which is 1 if the work was
/// kept and 0 if not. A vote that failed the work counts as a score of 0. The weight is
/// `(mean squared error of all votes + DAMPING) / (that of the validator's votes + DAMPING)`,
/// clamped to [`WEIGHTS`].
pub fn learn_weights(samples: &[CalibrationSample]) -> Weights {
    let squared_error = |sample: &CalibrationSample| {
        let predicted = if sample.failed { 0.0 } else { sample.score };
        let actual = if sample.outcome.is_kept() { 1.0 } else { 0.0 };
        (predicted - actual).powi(2)
    };
    let damped = |errors: &[f64]| errors.iter().sum::<f64>() / errors.len() as f64 + DAMPING;
    let mut errors_by_validator = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        errors_by_validator
            .entry(sample.validator.clone())
            .or_default()
            .push(squared_error(sample));
    }
    let overall_error = damped(&samples.iter().map(squared_error).collect::<Vec<_>>());
    let weight =
        |errors: &[f64]| (overall_error / damped(errors)).clamp(*WEIGHTS.start(), *WEIGHTS.end());
    let with_enough_samples =
        errors_by_validator.into_iter().filter(|(_, errors)| errors.len() >= MIN_SAMPLES);
    with_enough_samples.map(|(validator, errors)| (validator, weight(&errors))).collect()
}
