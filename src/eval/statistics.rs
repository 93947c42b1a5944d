//! The statistics of an evaluation: an interval for a rate, an exact paired test, a correction for
//! multiple comparisons, and the power of the test.
//!
//! The unit of observation is always a task. Repeated attempts at one task share its difficulty, so
//! counting them as independent would make intervals too narrow and p-values too small.

use serde::Serialize;

/// The largest accepted probability of naming a winner among contenders that are equally good.
pub const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// The probability of detecting a real gap that [`tasks_needed`] aims for.
pub const TARGET_POWER: f64 = 0.8;

/// The largest number of tasks that [`tasks_needed`] considers.
pub const MAX_TASKS_NEEDED: usize = 1000;

/// The 97.5th percentile of the standard normal distribution.
const Z_95: f64 = 1.959_963_984_540_054;

/// A 95% confidence interval for a rate between 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// The Wilson score interval for a rate that is the mean of `tasks` scores between 0 and 1.
///
/// With repeats, a task's score can be a fraction. Such scores vary less than scores of 0 or 1 with
/// the same mean, so the interval is then conservative.
pub fn wilson_interval(rate: f64, tasks: usize) -> Interval {
    let (n, z_squared) = (tasks as f64, Z_95 * Z_95);
    let centre = (rate * n + z_squared / 2.0) / (n + z_squared);
    let margin = Z_95 * (rate * (1.0 - rate) * n + z_squared / 4.0).sqrt() / (n + z_squared);
    // Rounding errors must not push a bound past the rate, or out of the range of rates.
    Interval {
        low: (centre - margin).min(rate).max(0.0),
        high: (centre + margin).max(rate).min(1.0),
    }
}

/// The two-sided p-value of the exact paired permutation test.
///
/// `differences` has one entry for each task: how many more attempts one contender solved than the
/// other, out of the same number. If the two are equally good, each difference is as likely to have
/// the opposite sign. The p-value is the share of all assignments of signs whose sum is at least as
/// far from zero as the observed sum. With one attempt at each task, this is McNemar's exact test.
pub fn paired_p_value(differences: &[isize]) -> f64 {
    // `distribution[sum]` is the probability that the positive differences add up to `sum`.
    let mut distribution = vec![1.0];
    for difference in differences.iter().filter(|difference| **difference != 0) {
        add_trial(&mut distribution, difference.unsigned_abs(), 0.5);
    }
    let positive_sum: usize = differences.iter().map(|d| (*d).max(0).unsigned_abs()).sum();
    let negative_sum: usize = differences.iter().map(|d| (*d).min(0).unsigned_abs()).sum();
    let tail: f64 = distribution[..=positive_sum.min(negative_sum)].iter().sum();
    (2.0 * tail).min(1.0)
}

/// Adjusts p-values with Holm's method, and returns them in the same order. Comparing the results
/// with a significance level bounds the probability of any false positive by that level.
pub fn holm_adjusted(p_values: &[f64]) -> Vec<f64> {
    let mut ascending: Vec<usize> = (0..p_values.len()).collect();
    ascending.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut largest: f64 = 0.0;
    for (rank, index) in ascending.into_iter().enumerate() {
        largest = largest.max(p_values[index] * (p_values.len() - rank) as f64);
        adjusted[index] = largest.min(1.0);
    }
    adjusted
}

/// How two contenders really differ, as the input of a power calculation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EffectSize {
    /// The share of tasks that exactly one of the two solves.
    pub discordance: f64,
    /// The difference between their solve rates. It is above zero, and at most `discordance`.
    pub gap: f64,
}

impl EffectSize {
    /// The effect that the differences of [`paired_p_value`] show, or `None` if they cancel out.
    ///
    /// With one attempt at each task, these are the observed shares. With repeats, they are the
    /// shares at which single attempts would have the same ratio of mean to standard deviation,
    /// which is what the power of the test mainly depends on.
    pub fn observed(differences: &[isize]) -> Option<Self> {
        let sum = differences.iter().sum::<isize>().unsigned_abs() as f64;
        let absolute_sum: f64 = differences.iter().map(|d| d.unsigned_abs() as f64).sum();
        let squared_sum: f64 = differences.iter().map(|d| (*d as f64).powi(2)).sum();
        let scale = absolute_sum / squared_sum / differences.len() as f64;
        (sum > 0.0).then_some(Self { discordance: absolute_sum * scale, gap: sum * scale })
    }
}

/// The power of the exact paired test with 1, 2, 3 and more tasks: the probability that it finds
/// the better contender to be better, at the two-sided significance level `level`.
pub fn power_by_tasks(effect: EffectSize, level: f64) -> impl Iterator<Item = f64> {
    let win_probability = (effect.discordance + effect.gap) / (2.0 * effect.discordance);
    // Each step extends three binomial distributions by one trial.
    let (mut wins_if_equal, mut wins_if_better) = (vec![1.0], vec![1.0]);
    let mut discordant_tasks = vec![1.0];
    // `detection[n]` is the probability of a significant result if `n` tasks are discordant.
    let mut detection = vec![0.0];
    std::iter::repeat_with(move || {
        add_trial(&mut wins_if_equal, 1, 0.5);
        add_trial(&mut wins_if_better, 1, win_probability);
        add_trial(&mut discordant_tasks, 1, effect.discordance);
        let mut tail = 0.0;
        let from_most_wins = wins_if_equal.iter().zip(&wins_if_better).rev();
        let significant = from_most_wins.take_while(|(if_equal, _)| {
            tail += **if_equal;
            2.0 * tail <= level
        });
        detection.push(significant.map(|(_, if_better)| if_better).sum());
        discordant_tasks.iter().zip(&detection).map(|(chance, detected)| chance * detected).sum()
    })
}

/// The fewest tasks with which the test reaches [`TARGET_POWER`], or `None` if that takes more than
/// [`MAX_TASKS_NEEDED`].
pub fn tasks_needed(effect: EffectSize, level: f64) -> Option<usize> {
    let mut powers = power_by_tasks(effect, level).take(MAX_TASKS_NEEDED);
    powers.position(|power| power >= TARGET_POWER).map(|index| index + 1)
}

/// Updates the distribution of a sum for one more independent trial, which adds `amount` to the sum
/// with the given probability.
fn add_trial(distribution: &mut Vec<f64>, amount: usize, probability: f64) {
    distribution.resize(distribution.len() + amount, 0.0);
    for sum in (0..distribution.len()).rev() {
        let before = sum.checked_sub(amount).map_or(0.0, |smaller| distribution[smaller]);
        distribution[sum] = distribution[sum] * (1.0 - probability) + before * probability;
    }
}
