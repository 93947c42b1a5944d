//! How much a consensus loop demands before it accepts work.

use serde::{Deserialize, Serialize};

use crate::protocol::RatingLevel;

/// The mode name that means "rate the task, and pick the mode from the rating".
pub const AUTO_MODE: &str = "auto";

/// A named set of requirements that work must meet to pass a consensus loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConsensusMode {
    pub name: String,
    /// The most iterations before the loop escalates.
    pub iterations: usize,
    /// The consensus that the work needs.
    pub threshold: f64,
    /// How many of the stage's validators vote.
    pub validators: usize,
    /// The run's budget, if the user has set none.
    pub budget_usd: f64,
    /// The operator must approve as well.
    pub sign_off: bool,
    /// Work can't pass where no check is configured.
    pub needs_check: bool,
}

impl ConsensusMode {
    /// The mode that a rating calls for, as it is before any config.
    pub fn built_in(level: RatingLevel) -> Self {
        let (name, iterations, threshold, validators, budget_usd) = match level {
            RatingLevel::Low => ("mvp", 5, 0.85, 2, 10.0),
            RatingLevel::Medium => ("standard", 10, 0.90, 4, 30.0),
            RatingLevel::High => ("enterprise", 15, 0.95, 5, 60.0),
        };
        let sign_off = level == RatingLevel::High;
        let needs_check = level != RatingLevel::Low;
        let name = name.to_owned();
        Self { name, iterations, threshold, validators, budget_usd, sign_off, needs_check }
    }

    /// Whether this mode demands anything that `other` doesn't.
    pub fn exceeds(&self, other: &Self) -> bool {
        self.threshold > other.threshold
            || self.validators > other.validators
            || (self.sign_off && !other.sign_off)
            || (self.needs_check && !other.needs_check)
    }

    /// This mode with the higher of its own and `earlier`'s value for each setting, so that
    /// switching to it never lowers a requirement.
    pub fn at_least_as_strict_as(&self, earlier: &Self) -> Self {
        Self {
            name: self.name.clone(),
            iterations: self.iterations.max(earlier.iterations),
            threshold: self.threshold.max(earlier.threshold),
            validators: self.validators.max(earlier.validators),
            budget_usd: self.budget_usd.max(earlier.budget_usd),
            sign_off: self.sign_off || earlier.sign_off,
            needs_check: self.needs_check || earlier.needs_check,
        }
    }
}
