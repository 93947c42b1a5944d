//! The statistics, against values from SciPy 1.17.1 and against simulated evaluations.

use harness_tui::eval::AttemptRecord;
use harness_tui::eval::report::Report;
use harness_tui::eval::statistics::{
    EffectSize, holm_adjusted, paired_p_value, power_by_tasks, tasks_needed, wilson_interval,
};

use super::attempt;

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
}

/// The expected values are from `binomtest(solved, tasks).proportion_ci(method="wilson")`.
#[test]
fn intervals_are_wilson_score_intervals() {
    for (solved, tasks, low, high) in [
        (0, 10, 0.0, 0.277_532_799_863),
        (7, 10, 0.396_778_147_461, 0.892_208_732_594),
        (10, 10, 0.722_467_200_137, 1.0),
        (1, 1, 0.206_549_314_377, 1.0),
        (81, 263, 0.255_288_519_878, 0.366_209_576_983),
    ] {
        let interval = wilson_interval(f64::from(solved) / tasks as f64, tasks);
        assert_close(interval.low, low);
        assert_close(interval.high, high);
    }
}

/// The expected values are from `binomtest(wins, wins + losses).pvalue`.
#[test]
fn single_attempts_get_mcnemars_exact_test() {
    for (wins, losses, expected) in [
        (0, 0, 1.0),
        (5, 0, 0.0625),
        (6, 0, 0.03125),
        (1, 8, 0.039_062_5),
        (9, 2, 0.065_429_687_5),
        (3, 3, 1.0),
        (60, 40, 0.056_887_933_641),
        (600, 520, 0.018_207_019_279),
    ] {
        let differences = [vec![1; wins], vec![0; 7], vec![-1; losses]].concat();
        assert_close(paired_p_value(&differences), expected);
    }
}

/// The expected values are from `permutation_test((differences,), sum, permutation_type="samples",
/// n_resamples=inf).pvalue`.
#[test]
fn repeats_get_the_exact_permutation_test() {
    assert_close(paired_p_value(&[3, 2, -1, 1, 0, 3, 2, -2, 1, 3]), 0.089_843_75);
    assert_close(paired_p_value(&[1, 1, 1, 1, 1, 1, -3, -3, 2]), 0.859_375);
    assert_close(paired_p_value(&[-3, -3, -2, -3, -1, -2, 1, -3]), 0.023_437_5);
}

#[test]
fn holms_correction_keeps_the_order_and_stops_at_one() {
    let adjusted = holm_adjusted(&[0.04, 0.005, 0.6, 0.035, 0.7]);
    for (actual, expected) in adjusted.into_iter().zip([0.14, 0.025, 1.0, 0.14, 1.0]) {
        assert_close(actual, expected);
    }
}

/// The expected values are sums over `scipy.stats.binom`, for each number of discordant tasks.
#[test]
fn power_and_sample_sizes_are_those_of_the_exact_test() {
    let effect = |discordance, gap| EffectSize { discordance, gap };
    let power: Vec<_> = power_by_tasks(effect(0.25, 0.2), 0.05).take(50).collect();
    assert_close(power[19], 0.200_774_605_335);
    assert_close(power[49], 0.808_346_262_602);

    assert_eq!(tasks_needed(effect(0.25, 0.2), 0.05), Some(50));
    assert_eq!(tasks_needed(effect(0.25, 0.2), 0.05 / 3.0), Some(64));
    assert_eq!(tasks_needed(effect(1.0, 1.0), 0.05), Some(6));
    assert_eq!(tasks_needed(effect(0.4, 0.2), 0.05), Some(84));
    assert_eq!(tasks_needed(effect(0.3, 0.1), 0.05), Some(249));
    assert_eq!(tasks_needed(effect(0.5, 0.01), 0.05), None);
}

#[test]
fn repeats_that_all_agree_show_the_same_effect_as_single_attempts() {
    for differences in [[1, 1, 1, -1, 0, 0, 0, 0, 0, 0], [-3, -3, -3, 3, 0, 0, 0, 0, 0, 0]] {
        let effect = EffectSize::observed(&differences).unwrap();
        assert_close(effect.discordance, 0.4);
        assert_close(effect.gap, 0.2);
    }
    assert_eq!(EffectSize::observed(&[2, -1, -1, 0]), None);
    assert_eq!(EffectSize::observed(&[]), None);
}

/// A seeded linear congruential generator, with the constants of Knuth's MMIX.
struct Random(u64);

impl Random {
    /// A number between 0 and 1.
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005);
        self.0 = self.0.wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }
}

/// Simulates an evaluation on 30 tasks. Each contender is given as its number of repeats and its
/// advantage in solve rate.
///
/// A contender's chance at a task depends on the task and on how well the task suits it. All its
/// repeats share that chance, so they are strongly correlated.
fn simulate(random: &mut Random, contenders: &[(usize, f64)]) -> Vec<AttemptRecord> {
    let mut records = Vec::new();
    for task in 0..30 {
        let ease = 0.2 * random.uniform();
        for (team, (repeats, advantage)) in contenders.iter().enumerate() {
            let chance = ease + if random.uniform() < 0.3 + advantage { 0.8 } else { 0.0 };
            for repeat in 1..=*repeats {
                let mark = if random.uniform() < chance { 'S' } else { 'f' };
                records.push(attempt(&team.to_string(), task, repeat, mark));
            }
        }
    }
    records
}

/// The share of 1,000 simulated evaluations whose report has the property.
fn share_of_reports(contenders: &[(usize, f64)], property: impl Fn(&Report) -> bool) -> f64 {
    let mut random = Random(1);
    let reports = (0..1000).map(|_| Report::new(&simulate(&mut random, contenders)));
    reports.filter(property).count() as f64 / 1000.0
}

#[test]
fn equal_contenders_get_a_winner_at_most_one_time_in_twenty() {
    for repeats in [&[1, 1][..], &[4, 4], &[1, 4], &[1, 1, 1, 1]] {
        let contenders: Vec<_> = repeats.iter().map(|repeats| (*repeats, 0.0)).collect();
        // A winner needs a significant pair, so this also bounds how often there is a winner.
        let has_finding = |report: &Report| report.comparisons.iter().any(|c| c.is_significant());
        let share = share_of_reports(&contenders, has_finding);
        println!("{repeats:?}: {share}");
        assert!(share <= 0.05, "{share} with these repeats: {repeats:?}");
    }
}

#[test]
fn a_much_better_contender_usually_wins() {
    let second_wins = |report: &Report| report.winner().is_some_and(|winner| winner.name == "1");
    let share = share_of_reports(&[(2, 0.0), (2, 0.6)], second_wins);
    assert!(share >= 0.9, "{share}");
}

#[test]
fn intervals_cover_the_true_rate_when_repeats_are_correlated() {
    let true_rate = 0.1 + 0.3 * 0.8;
    let covers = |report: &Report| {
        let interval = report.contenders[0].interval().unwrap();
        (interval.low..=interval.high).contains(&true_rate)
    };
    let share = share_of_reports(&[(4, 0.0)], covers);
    assert!(share >= 0.95, "{share}");
}
