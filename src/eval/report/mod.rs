//! The report of an evaluation: each contender's results, and whether one of them is the best.

mod comparison;
mod summary;

use std::collections::BTreeSet;

pub use comparison::{Comparison, Conclusion, SampleSize};
pub use summary::{ContenderSummary, Cost};

use super::AttemptRecord;

/// Everything that can be concluded from the attempts that have finished so far.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The ids of the tasks that have at least one attempt, in alphabetical order.
    pub tasks: Vec<String>,
    /// The highest repeat number of any attempt.
    pub repeats: usize,
    /// The contenders, from the highest solve rate to the lowest.
    pub contenders: Vec<ContenderSummary>,
    /// The paired test of every pair of contenders.
    pub comparisons: Vec<Comparison>,
    pub conclusion: Conclusion,
}

impl Report {
    /// Builds the report. The order of the records doesn't affect it.
    pub fn new(records: &[AttemptRecord]) -> Self {
        let tasks: BTreeSet<_> = records.iter().map(|record| &record.task).collect();
        let contenders = summary::summarize(records);
        let comparisons = comparison::compare_all(&contenders);
        Self {
            tasks: tasks.into_iter().cloned().collect(),
            repeats: records.iter().map(|record| record.repeat).max().unwrap_or(0),
            conclusion: comparison::conclude(&contenders, &comparisons),
            contenders,
            comparisons,
        }
    }

    /// The contender that is significantly better than every other one, if there is one.
    pub fn winner(&self) -> Option<&ContenderSummary> {
        match self.conclusion {
            Conclusion::Winner(index) => self.contenders.get(index),
            _ => None,
        }
    }

    /// How many more attempts it takes until every contender has had every repeat of every task in
    /// the report.
    pub fn missing_attempts(&self) -> usize {
        let expected = self.tasks.len().saturating_mul(self.repeats);
        let missing = |summary: &ContenderSummary| expected.saturating_sub(summary.records.len());
        self.contenders.iter().map(missing).fold(0, usize::saturating_add)
    }
}
