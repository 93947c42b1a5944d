//! Paired tests between contenders, and the conclusion that they allow.

use super::summary::{ContenderSummary, count_solved};
use crate::eval::statistics::{
    EffectSize, SIGNIFICANCE_LEVEL, holm_adjusted, paired_p_value, tasks_needed,
};

/// The effect to plan for when the results show no gap: the contenders differ on a quarter of the
/// tasks, and one solves 20 percentage points more.
const ASSUMED_EFFECT: EffectSize = EffectSize { discordance: 0.25, gap: 0.2 };

/// The paired test of two contenders, on the tasks where both have a graded attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The index in the report of the contender that solved at least as many of the paired
    /// attempts as the other.
    pub ahead: usize,
    /// The index in the report of the other contender.
    pub behind: usize,
    /// For each shared task, how many more attempts `ahead` solved than `behind`.
    differences: Vec<isize>,
    pub p_value: f64,
    /// The p-value after Holm's correction for the number of pairs in the report.
    pub adjusted_p_value: f64,
}

/// Whether the results single out a best contender.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    /// The contender with this index is significantly better than every other one.
    Winner(usize),
    /// No contender is significantly better than every other one. `closest` is the index in the
    /// report of the comparison between the one with the highest solve rate and its closest rival.
    Undecided { closest: usize },
    /// No contender can be the winner yet, because they don't all have graded attempts at the same
    /// tasks.
    MissingResults,
    /// There are fewer than two contenders.
    NothingToCompare,
}

/// About how many tasks it would take to show that one of two contenders is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleSize {
    /// The number of tasks in total. `None` stands for more than
    /// [`MAX_TASKS_NEEDED`](crate::eval::statistics::MAX_TASKS_NEEDED).
    pub tasks: Option<usize>,
    /// The gap in solve rate that the estimate assumes, if the results show none. Otherwise the
    /// estimate is for the gap that they show.
    pub assumed_gap: Option<f64>,
}

impl Comparison {
    fn new(contenders: &[ContenderSummary], first: usize, second: usize) -> Self {
        let mut differences = paired_differences(&contenders[first], &contenders[second]);
        let (mut ahead, mut behind) = (first, second);
        if differences.iter().sum::<isize>() < 0 {
            (ahead, behind) = (second, first);
            differences.iter_mut().for_each(|difference| *difference = -*difference);
        }
        let p_value = paired_p_value(&differences);
        Self { ahead, behind, differences, p_value, adjusted_p_value: p_value }
    }

    /// The number of tasks where both contenders have a graded attempt.
    pub fn tasks(&self) -> usize {
        self.differences.len()
    }

    /// The number of tasks on which `ahead` did better.
    pub fn wins(&self) -> usize {
        self.differences.iter().filter(|difference| **difference > 0).count()
    }

    /// The number of tasks on which `ahead` did worse.
    pub fn losses(&self) -> usize {
        self.differences.iter().filter(|difference| **difference < 0).count()
    }

    pub fn is_significant(&self) -> bool {
        self.adjusted_p_value <= SIGNIFICANCE_LEVEL
    }

    /// Estimates how many tasks this comparison needs, as one of `pairs` comparisons. It uses the
    /// strictest level that Holm's correction can apply.
    pub fn sample_size(&self, pairs: usize) -> SampleSize {
        let observed = EffectSize::observed(&self.differences);
        let level = SIGNIFICANCE_LEVEL / pairs as f64;
        SampleSize {
            tasks: tasks_needed(observed.unwrap_or(ASSUMED_EFFECT), level),
            assumed_gap: observed.is_none().then_some(ASSUMED_EFFECT.gap),
        }
    }
}

/// For each task that both have a graded attempt at, how many more attempts the first solved.
///
/// The test is exact only if both have the same number of attempts at a task. So where one has
/// more, its later attempts are left out.
fn paired_differences(first: &ContenderSummary, second: &ContenderSummary) -> Vec<isize> {
    let second_by_task = second.outcomes_by_task();
    let difference = |(task, first): (&str, Vec<bool>)| {
        let second = second_by_task.get(task)?;
        let paired = first.len().min(second.len());
        let solved = |outcomes: &[bool]| count_solved(&outcomes[..paired]).cast_signed();
        Some(solved(&first) - solved(second))
    };
    first.outcomes_by_task().into_iter().filter_map(difference).collect()
}

/// Tests every pair of contenders. The correction covers all pairs, and not only those of the
/// leader, because the same results decide who the leader is.
pub(super) fn compare_all(contenders: &[ContenderSummary]) -> Vec<Comparison> {
    let pairs = (0..contenders.len())
        .flat_map(|first| (first + 1..contenders.len()).map(move |second| (first, second)));
    let mut comparisons: Vec<_> =
        pairs.map(|(first, second)| Comparison::new(contenders, first, second)).collect();
    let p_values: Vec<_> = comparisons.iter().map(|comparison| comparison.p_value).collect();
    for (comparison, adjusted) in comparisons.iter_mut().zip(holm_adjusted(&p_values)) {
        comparison.adjusted_p_value = adjusted;
    }
    comparisons
}

pub(super) fn conclude(contenders: &[ContenderSummary], comparisons: &[Comparison]) -> Conclusion {
    if contenders.len() < 2 {
        return Conclusion::NothingToCompare;
    }
    let beats_all_others = |index: &usize| {
        let wins = comparisons.iter().filter(|pair| pair.ahead == *index && pair.is_significant());
        wins.count() == contenders.len() - 1
    };
    if let Some(winner) = (0..contenders.len()).find(beats_all_others) {
        return Conclusion::Winner(winner);
    }
    // The contender with the highest solve rate has the index 0. Its closest rival is the one that
    // it is least clearly different from.
    let undecided = comparisons.iter().enumerate().filter(|(_, pair)| {
        (pair.ahead == 0 || pair.behind == 0) && pair.tasks() > 0 && !pair.is_significant()
    });
    let closest = undecided.min_by(|(_, a), (_, b)| b.p_value.total_cmp(&a.p_value));
    closest.map_or(Conclusion::MissingResults, |(closest, _)| Conclusion::Undecided { closest })
}
