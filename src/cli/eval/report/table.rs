//! The table with one row for each contender, and the notes on what its figures leave out.

use std::collections::BTreeMap;

use super::format::{
    COLUMN_GAP, COLUMNS, column_width, dollars, duration, label, percent, print_paragraph,
};
use crate::cli::console::print_entry;
use crate::cli::{Result, print, print_rows};
use crate::eval::report::{ContenderSummary, Report};
use crate::text::{count, headline};

const HEADING: [&str; 7] =
    ["", "SOLVED", "RATE (95% CI)", "COST", "PER SOLVED", "TIME", "FALSE CLAIMS"];

/// What a cell shows if its figure is undefined, such as the cost of each of zero solved tasks.
const UNDEFINED: &str = "-";

/// The most characters that are shown of the reason for an infrastructure failure.
const REASON_CHARACTERS: usize = 200;

pub fn print_summary(report: &Report) -> Result {
    let contenders = || report.contenders.iter().enumerate();
    let mut rows = vec![HEADING.map(str::to_owned).to_vec()];
    rows.extend(contenders().map(|(index, summary)| row(index, summary)));

    let widths = (0..HEADING.len()).map(|column| column_width(rows.iter().map(|row| &row[column])));
    if widths.sum::<usize>() + COLUMN_GAP * (HEADING.len() - 1) > COLUMNS {
        // The names are too long for the table, so they go above it and only the labels stay.
        for (index, row) in rows.iter_mut().skip(1).enumerate() {
            print(std::mem::replace(&mut row[0], label(index)))?;
        }
        print("")?;
    }
    print_rows(rows)?;
    print("")?;
    print_paragraph(&explanation(report))?;
    contenders().try_for_each(|(_, summary)| print_infrastructure_failures(summary))
}

fn row(index: usize, summary: &ContenderSummary) -> Vec<String> {
    let rate = summary.solve_rate().zip(summary.interval()).map(|(rate, interval)| {
        format!("{}% ({}-{})", percent(rate), percent(interval.low), percent(interval.high))
    });
    let attempts = summary.attempts();
    let if_graded = |cell: String| (attempts > 0).then_some(cell);
    let cells = [
        Some(format!("{} {}", label(index), summary.name)),
        Some(format!("{}/{attempts}", summary.solved())),
        rate,
        if_graded(dollars(summary.cost())),
        summary.cost_per_solved().map(dollars),
        summary.median_seconds().map(duration),
        if_graded(format!("{}/{attempts}", summary.false_claims())),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| UNDEFINED.to_owned())).to_vec()
}

fn explanation(report: &Report) -> String {
    let mut sentences = vec![
        "TIME is the median of an attempt.".to_owned(),
        "A false claim is a run that ended as a success, but did not pass the hidden tests."
            .to_owned(),
    ];
    if report.repeats > 1 {
        let tasks = count(report.tasks.len(), "task");
        sentences.push(format!("Intervals and tests count the {tasks}, not the repeats."));
    }
    if report.contenders.iter().any(|summary| !summary.cost().is_complete) {
        sentences.push(
            "A cost with ? lacks the attempts that had no known price; set one under [prices]."
                .to_owned(),
        );
    }
    if let missing @ 1.. = report.missing_attempts() {
        let missing = count(missing, "more attempt");
        sentences.push(format!("The results are partial: these tasks need {missing}."));
    }
    sentences.join(" ")
}

fn print_infrastructure_failures(summary: &ContenderSummary) -> Result {
    let failures = summary.infrastructure_failures();
    if failures.is_empty() {
        return Ok(());
    }
    let mut counts_by_reason = BTreeMap::<_, usize>::new();
    for reason in &failures {
        *counts_by_reason.entry(headline(reason, REASON_CHARACTERS)).or_default() += 1;
    }
    let heading = format!(
        "Not counted for {}: {}, which cost {}.",
        summary.name,
        count(failures.len(), "infrastructure failure"),
        dollars(summary.infrastructure_cost())
    );
    let reasons = counts_by_reason.into_iter();
    print("")?;
    print_entry(&heading, reasons.map(|(reason, n)| format!("- {}: {reason}", count(n, "attempt"))))
}
