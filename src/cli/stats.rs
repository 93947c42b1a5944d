//! `stats`: how the project's loops went, and what its runs cost.

use super::{Global, Result, print, print_json, print_rows};
use crate::project::Stats;

#[derive(clap::Args)]
pub struct Args {
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let stats = Stats::gather(&global.journal()?)?;
    if args.json {
        return print_json(&stats);
    }
    stats.tables().into_iter().enumerate().try_for_each(|(place, table)| {
        print(format_args!("{}{}", if place > 0 { "\n" } else { "" }, table.title))?;
        print_rows(table.rows)
    })
}
