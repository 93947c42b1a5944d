//! `eval report`, and the report that `eval run` ends with.
//!
//! The text has no colours and a fixed width, so it is the same in a terminal and in a pipe.

mod conclusion;
mod format;
mod grid;
mod json;
mod plot;
mod table;

use std::path::{Path, PathBuf};

use crate::cli::{Error, Global, Result, print, print_json};
use crate::eval::report::Report;
use crate::eval::{AttemptRecord, load_records};

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the tasks
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(_: &Global, Args { folder, json }: Args) -> Result {
    let records = load_records(&folder).map_err(|error| Error::usage(error.to_string()))?;
    if records.is_empty() {
        let cause = format!("{} holds no results of an evaluation", folder.display());
        let command = format!("harness-tui eval run {} --team NAME", shell_word(&folder));
        return Err(Error::usage(cause).hint(format!("check the path, or try `{command}`")));
    }
    print_report(&records, &folder, json)
}

/// Prints the report on these attempts at the tasks in `folder`, as text or as JSON.
pub(super) fn print_report(records: &[AttemptRecord], folder: &Path, json: bool) -> Result {
    let report = Report::new(records);
    if json {
        return print_json(&json::report_json(&report));
    }
    if records.is_empty() {
        return print("No attempt has finished yet.");
    }
    // The grid can be long, so it comes first and the conclusion stays on the screen.
    grid::print_grid(&report, &format!("harness-tui eval open {} ID", shell_word(folder)))?;
    plot::print_plot(&report)?;
    table::print_summary(&report)?;
    conclusion::print_conclusion(&report)
}

/// Quotes a path for a command that the user can paste into a shell.
fn shell_word(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
}
