//! The grid of tasks by contenders, with the outcome and the run of each attempt.

use std::collections::BTreeSet;

use super::format::{COLUMN_GAP, COLUMNS, column_width, label, print_paragraph};
use crate::cli::{Result, print, print_rows};
use crate::eval::report::{ContenderSummary, Report};
use crate::eval::{AttemptOutcome, AttemptRecord};
use crate::text::headline;

const LEGEND: &str = "✓ solved  ✗ not solved  ! false claim  ? infrastructure failure  - not run";

/// The most characters of a contender's name that a column's heading shows.
const HEADING_CHARACTERS: usize = 24;

/// The cells of one column, starting with its heading.
type Column = Vec<String>;

pub fn print_grid(report: &Report, open_command: &str) -> Result {
    let records = report.contenders.iter().flat_map(|summary| &summary.records);
    let rows: BTreeSet<_> = records.map(row_of).collect();
    let task_cell = |(task, repeat): &(&str, usize)| match report.repeats {
        ..=1 => (*task).to_owned(),
        _ => format!("{task} #{repeat}"),
    };
    let tasks: Column = ["TASK".to_owned()].into_iter().chain(rows.iter().map(task_cell)).collect();
    let columns = report.contenders.iter().enumerate();
    let columns = columns.map(|(index, summary)| contender_column(index, summary, &rows));

    for group in fitting_groups(columns, COLUMNS.saturating_sub(column_width(&tasks))) {
        let row = |row: usize| {
            [&tasks].into_iter().chain(&group).map(|column| column[row].clone()).collect()
        };
        print_rows((0..tasks.len()).map(row).collect())?;
        print("")?;
    }
    print(LEGEND)?;
    print_paragraph("To open an attempt in the app, use the id beside its mark:")?;
    print(format_args!("  {open_command}\n"))
}

fn row_of(record: &AttemptRecord) -> (&str, usize) {
    (&record.task, record.repeat)
}

fn contender_column(
    index: usize,
    summary: &ContenderSummary,
    rows: &BTreeSet<(&str, usize)>,
) -> Column {
    let heading = format!("{} {}", label(index), headline(&summary.name, HEADING_CHARACTERS));
    let cell = |row: &(&str, usize)| {
        let found = summary.records.binary_search_by(|record| row_of(record).cmp(row));
        found.map_or("-".to_owned(), |position| attempt_cell(&summary.records[position]))
    };
    [heading].into_iter().chain(rows.iter().map(cell)).collect()
}

fn attempt_cell(record: &AttemptRecord) -> String {
    let mark = match record.outcome {
        AttemptOutcome::Solved => '✓',
        AttemptOutcome::Unsolved { claimed_success: false, .. } => '✗',
        AttemptOutcome::Unsolved { claimed_success: true, .. } => '!',
        AttemptOutcome::InfrastructureFailure { .. } => '?',
    };
    format!("{mark} {}", record.run.as_deref().unwrap_or_default())
}

/// Splits the columns into groups that each fit in `width`. A group has at least one column.
fn fitting_groups(columns: impl Iterator<Item = Column>, width: usize) -> Vec<Vec<Column>> {
    let needed = |column: &Column| COLUMN_GAP + column_width(column);
    let mut groups: Vec<Vec<Column>> = Vec::new();
    for column in columns {
        match groups.last_mut() {
            Some(group) if group.iter().chain([&column]).map(needed).sum::<usize>() <= width => {
                group.push(column);
            }
            _ => groups.push(vec![column]),
        }
    }
    groups
}
