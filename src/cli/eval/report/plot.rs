//! The plot of each contender's solve rate against its cost.

use std::collections::BTreeMap;

use super::format::{label, print_paragraph};
use crate::cli::{Result, print};
use crate::eval::report::{ContenderSummary, Cost, Report};

/// The number of rows above the row for 0%.
const HEIGHT: usize = 10;

/// The number of columns to the right of the column for zero. Any number of steps up to
/// [`MAX_STEPS`] divides it, so the ticks are evenly spaced.
const WIDTH: usize = 60;

/// The most steps between ticks on the horizontal axis.
const MAX_STEPS: usize = 6;

/// What the horizontal axis measures.
#[derive(Clone, Copy)]
enum Measure {
    Cost,
    /// The fallback for when no contender has a known cost above zero, as with local models.
    Time,
}

impl Measure {
    fn of(self, summary: &ContenderSummary) -> Option<f64> {
        match self {
            Self::Cost => summary.cost_per_attempt().and_then(Cost::usd),
            Self::Time => summary.median_seconds(),
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Cost => "Solve rate against the mean cost of an attempt (¦ is the 95% interval)",
            Self::Time => {
                "Solve rate against the median time of an attempt (¦ is the 95% interval)"
            }
        }
    }

    fn tick_label(self, value: f64, step: f64) -> String {
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        match self {
            Self::Cost if decimals == 1 => format!("${value:.2}"),
            Self::Cost => format!("${value:.decimals$}"),
            Self::Time => format!("{value:.decimals$}s"),
        }
    }
}

/// A horizontal axis that starts at zero, and has its ticks at round numbers.
struct Axis {
    step: f64,
    steps: usize,
}

impl Axis {
    /// The smallest step, below which the labels of the ticks would run into each other.
    const MIN_STEP: f64 = 1e-5;

    fn covering(largest: f64) -> Self {
        let least_step = (largest / MAX_STEPS as f64).max(Self::MIN_STEP);
        let magnitude = 10_f64.powf(least_step.log10().floor());
        let mut round_steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * magnitude);
        let step = round_steps.find(|step| *step >= least_step).unwrap_or(10.0 * magnitude);
        Self { step, steps: ((largest / step).ceil() as usize).clamp(1, MAX_STEPS) }
    }

    fn column(&self, value: f64) -> usize {
        scale(value / (self.step * self.steps as f64), WIDTH)
    }
}

/// The nearest of the positions from 0 to `last`, for a share between 0 and 1.
fn scale(share: f64, last: usize) -> usize {
    ((share * last as f64).round() as usize).min(last)
}

pub fn print_plot(report: &Report) -> Result {
    let has_cost = |summary| Measure::Cost.of(summary).is_some_and(|usd| usd > 0.0);
    let measure =
        if report.contenders.iter().any(has_cost) { Measure::Cost } else { Measure::Time };
    let values = report.contenders.iter().filter_map(|summary| measure.of(summary));
    let Some(largest) = values.reduce(f64::max) else { return Ok(()) };
    let axis = Axis::covering(largest);

    let mut cells = [[' '; WIDTH + 1]; HEIGHT + 1];
    let mut labels_by_cell = BTreeMap::<_, Vec<_>>::new();
    let mut notes = Vec::new();
    for (index, summary) in report.contenders.iter().enumerate() {
        let Some((rate, interval)) = summary.solve_rate().zip(summary.interval()) else { continue };
        let Some(value) = measure.of(summary) else {
            notes.push(format!("{} is left out, because its cost is unknown.", label(index)));
            continue;
        };
        let column = axis.column(value);
        for row in &mut cells[scale(interval.low, HEIGHT)..=scale(interval.high, HEIGHT)] {
            row[column] = '¦';
        }
        labels_by_cell.entry((column, scale(rate, HEIGHT))).or_default().push(label(index));
    }
    // The points are drawn after all intervals, so that no interval hides one.
    let mut footnote_marks = ('1'..='9').chain('a'..='z');
    for ((column, row), labels) in labels_by_cell {
        let labels = labels.join(", ");
        cells[row][column] = labels.parse().unwrap_or_else(|_| {
            let mark = footnote_marks.next().unwrap_or('*');
            notes.push(format!("Point {mark} stands for {labels}."));
            mark
        });
    }
    if let Measure::Time = measure {
        notes.push("The plot shows time, because no cost is both known and above zero.".to_owned());
    }

    print(measure.title())?;
    for (row, cells) in cells.iter().enumerate().rev() {
        let tick =
            if row % 2 == 0 { format!("{}% ┤", row * 100 / HEIGHT) } else { "│".to_owned() };
        print(format!("{tick:>6} {}", String::from_iter(cells)).trim_end())?;
    }
    print_axis(&axis, measure)?;
    if !notes.is_empty() {
        print_paragraph(&notes.join(" "))?;
    }
    print("")
}

fn print_axis(axis: &Axis, measure: Measure) -> Result {
    let spacing = WIDTH / axis.steps;
    print(format_args!("     └─{}┬", format!("{:─<spacing$}", "┬").repeat(axis.steps)))?;
    let tick_label = |tick| measure.tick_label(tick as f64 * axis.step, axis.step);
    let labels = (0..=axis.steps).map(|tick| format!("{:<spacing$}", tick_label(tick)));
    print(format_args!("       {}", String::from_iter(labels).trim_end()))
}
