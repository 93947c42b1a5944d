//! The results of each contender on its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::eval::statistics::{Interval, wilson_interval};
use crate::eval::{AttemptOutcome, AttemptRecord, Contender};

/// One contender's attempts, and the figures that follow from them.
///
/// An attempt is graded unless it was an infrastructure failure. Every figure counts only graded
/// attempts, except those that have infrastructure in their name.
#[derive(Clone, Debug, PartialEq)]
pub struct ContenderSummary {
    /// The team's name, followed by the backend and the model where contenders differ in those.
    pub name: String,
    pub contender: Contender,
    /// All attempts, ordered by task and then by repeat.
    pub records: Vec<AttemptRecord>,
}

/// The cost of some attempts, of which a part may have no known price.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// The sum of the costs that are known.
    pub known_usd: f64,
    pub is_complete: bool,
}

impl Cost {
    fn of<'a>(records: impl Iterator<Item = &'a AttemptRecord>) -> Self {
        records.fold(Self { known_usd: 0.0, is_complete: true }, |sum, record| Self {
            known_usd: sum.known_usd + record.cost_usd.unwrap_or(0.0),
            is_complete: sum.is_complete && record.cost_usd.is_some(),
        })
    }

    /// The whole cost, or `None` if a part of it is unknown.
    pub fn usd(self) -> Option<f64> {
        self.is_complete.then_some(self.known_usd)
    }

    fn divided_by(self, count: usize) -> Option<Self> {
        (count > 0).then(|| Self { known_usd: self.known_usd / count as f64, ..self })
    }
}

impl ContenderSummary {
    fn graded(&self) -> impl Iterator<Item = &AttemptRecord> {
        self.records.iter().filter(|record| infrastructure_failure(record).is_none())
    }

    /// For each task with a graded attempt, whether each of those attempts solved it.
    pub(super) fn outcomes_by_task(&self) -> BTreeMap<&str, Vec<bool>> {
        let mut outcomes = BTreeMap::<_, Vec<_>>::new();
        for record in self.graded() {
            let is_solved = record.outcome == AttemptOutcome::Solved;
            outcomes.entry(record.task.as_str()).or_default().push(is_solved);
        }
        outcomes
    }

    /// The number of graded attempts.
    pub fn attempts(&self) -> usize {
        self.graded().count()
    }

    /// The number of attempts that solved their task.
    pub fn solved(&self) -> usize {
        self.graded().filter(|record| record.outcome == AttemptOutcome::Solved).count()
    }

    /// The number of tasks that have a graded attempt.
    pub fn tasks(&self) -> usize {
        self.outcomes_by_task().len()
    }

    /// The share of attempts that solve a task, averaged over the tasks. Each task has the same
    /// weight, however many of its attempts were graded.
    pub fn solve_rate(&self) -> Option<f64> {
        let tasks = self.outcomes_by_task();
        let score = |outcomes: &Vec<bool>| count_solved(outcomes) as f64 / outcomes.len() as f64;
        (!tasks.is_empty()).then(|| tasks.values().map(score).sum::<f64>() / tasks.len() as f64)
    }

    /// The 95% confidence interval of the solve rate.
    pub fn interval(&self) -> Option<Interval> {
        Some(wilson_interval(self.solve_rate()?, self.tasks()))
    }

    /// The number of attempts that ended as a success, but did not pass the hidden tests.
    pub fn false_claims(&self) -> usize {
        let is_false_claim = |record: &&AttemptRecord| {
            matches!(record.outcome, AttemptOutcome::Unsolved { claimed_success: true, .. })
        };
        self.graded().filter(is_false_claim).count()
    }

    pub fn cost(&self) -> Cost {
        Cost::of(self.graded())
    }

    pub fn cost_per_attempt(&self) -> Option<Cost> {
        self.cost().divided_by(self.attempts())
    }

    /// The cost of all graded attempts, solved or not, divided by the number that were solved.
    pub fn cost_per_solved(&self) -> Option<Cost> {
        self.cost().divided_by(self.solved())
    }

    pub fn median_seconds(&self) -> Option<f64> {
        let mut seconds: Vec<_> = self.graded().map(|record| record.seconds).collect();
        seconds.sort_by(f64::total_cmp);
        let last = seconds.len().checked_sub(1)?;
        Some(seconds[last / 2].midpoint(seconds[last.div_ceil(2)]))
    }

    /// The reason of each infrastructure failure.
    pub fn infrastructure_failures(&self) -> Vec<&str> {
        self.records.iter().filter_map(infrastructure_failure).collect()
    }

    pub fn infrastructure_cost(&self) -> Cost {
        Cost::of(self.records.iter().filter(|record| infrastructure_failure(record).is_some()))
    }
}

pub(super) fn count_solved(outcomes: &[bool]) -> usize {
    outcomes.iter().filter(|is_solved| **is_solved).count()
}

fn infrastructure_failure(record: &AttemptRecord) -> Option<&str> {
    match &record.outcome {
        AttemptOutcome::InfrastructureFailure { reason } => Some(reason),
        AttemptOutcome::Solved | AttemptOutcome::Unsolved { .. } => None,
    }
}

/// Groups the records by contender, from the highest solve rate to the lowest. Contenders without
/// a graded attempt come last.
pub(super) fn summarize(records: &[AttemptRecord]) -> Vec<ContenderSummary> {
    let contenders: BTreeSet<_> = records.iter().map(|record| &record.contender).collect();
    let summary = |contender: &&Contender| {
        let own = records.iter().filter(|record| record.contender == **contender);
        let mut records: Vec<_> = own.cloned().collect();
        records.sort_by(|a, b| (&a.task, a.repeat).cmp(&(&b.task, b.repeat)));
        let name = distinguishing_name(contender, &contenders);
        ContenderSummary { name, contender: (*contender).clone(), records }
    };
    let mut summaries: Vec<_> = contenders.iter().map(summary).collect();
    let rate = |summary: &ContenderSummary| summary.solve_rate().unwrap_or(-1.0);
    summaries.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    summaries
}

/// Names a contender by its team, and by whatever else is not the same for all contenders.
fn distinguishing_name(contender: &Contender, all: &BTreeSet<&Contender>) -> String {
    let mut details = Vec::new();
    if all.iter().any(|other| other.backend != contender.backend) {
        details.push(contender.backend.as_deref().unwrap_or("default backend"));
    }
    if all.iter().any(|other| other.model != contender.model) {
        details.push(contender.model.as_deref().unwrap_or("default model"));
    }
    if details.is_empty() {
        return contender.team.clone();
    }
    format!("{} ({})", contender.team, details.join(", "))
}
