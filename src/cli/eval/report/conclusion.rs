//! The end of the report: the winner or why there is none, and the tests behind that.

use super::format::percent;
use crate::cli::console::print_entry;
use crate::cli::{Result, print};
use crate::eval::report::{Comparison, Conclusion, Report};
use crate::eval::statistics::{MAX_TASKS_NEEDED, SIGNIFICANCE_LEVEL, TARGET_POWER};
use crate::text::count;

pub fn print_conclusion(report: &Report) -> Result {
    let is_corrected = report.comparisons.len() > 1;
    let test = format!(
        "an exact paired test at the {}% level{}",
        percent(SIGNIFICANCE_LEVEL),
        if is_corrected {
            format!(", corrected for {} pairs", report.comparisons.len())
        } else {
            String::new()
        }
    );
    let (leader, heading) = match report.conclusion {
        Conclusion::Winner(index) => {
            let name = &report.contenders[index].name;
            (index, format!("Winner: {name}. It solves the most tasks, by {test}."))
        }
        Conclusion::Undecided { closest } => {
            let estimate = describe_sample_size(report, &report.comparisons[closest]);
            (0, format!("No winner: can't tell which is best, by {test}. {estimate}"))
        }
        Conclusion::MissingResults => {
            let reason = "they don't all have graded attempts at the same tasks";
            (0, format!("No winner: can't tell which is best, because {reason}."))
        }
        Conclusion::NothingToCompare => {
            (0, "No winner: there is no other team, backend or model to compare with.".to_owned())
        }
    };
    // The leader's comparisons explain the conclusion. Of the others, only findings are of interest.
    let shown = report
        .comparisons
        .iter()
        .filter(|pair| pair.ahead == leader || pair.behind == leader || pair.is_significant());
    print("")?;
    print_entry(&heading, shown.map(|pair| describe_comparison(report, pair)))
}

fn describe_sample_size(report: &Report, pair: &Comparison) -> String {
    let size = pair.sample_size(report.comparisons.len());
    let [ahead, behind] = names(report, pair);
    let tasks = match size.tasks {
        Some(tasks) => format!("about {}", count(tasks, "task")),
        None => format!("more than {MAX_TASKS_NEEDED} tasks"),
    };
    let power = percent(TARGET_POWER);
    match size.assumed_gap.map(percent) {
        None => format!(
            "If the gap between {ahead} and {behind} is real, it would take {tasks} in total to \
             show it, with {power}% power."
        ),
        Some(gap) if size.tasks.is_some_and(|tasks| tasks <= pair.tasks()) => format!(
            "{ahead} and {behind} are tied. It takes {tasks} to show a gap of {gap} points with \
             {power}% power, so any real gap is probably smaller than that."
        ),
        Some(gap) => format!(
            "{ahead} and {behind} are tied. It would take {tasks} in total to show a gap of {gap} \
             points, with {power}% power."
        ),
    }
}

fn describe_comparison(report: &Report, pair: &Comparison) -> String {
    let [ahead, behind] = names(report, pair);
    if pair.tasks() == 0 {
        return format!("- {ahead} and {behind} have no graded task in common.");
    }
    // Rounding up keeps a p-value just above the significance level from looking significant.
    let p_value = match pair.adjusted_p_value {
        ..0.001 => "p<0.001".to_owned(),
        p_value => format!("p={:.3}", (p_value * 1000.0 - 1e-9).ceil() / 1000.0),
    };
    format!(
        "- {ahead} did better than {behind} on {} of {}, and worse on {} ({p_value}).",
        pair.wins(),
        count(pair.tasks(), "task"),
        pair.losses()
    )
}

fn names<'a>(report: &'a Report, pair: &Comparison) -> [&'a str; 2] {
    [pair.ahead, pair.behind].map(|index| report.contenders[index].name.as_str())
}
