//! `runs`: the project's history.

use jiff::tz::TimeZone;
use serde_json::json;

use super::{Global, Result, note, print_json, print_table};
use crate::store::VerdictKind;
use crate::text::headline;

#[derive(clap::Args)]
pub struct Args {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let journal = global.journal()?;
    let runs = journal.runs()?;
    if args.json {
        let rows = runs.iter().map(|(id, run)| {
            Ok(json!({
                "run": id,
                "status": run.status,
                "verdict": run.verdict,
                "team": run.team,
                "task": journal.text(&run.task)?,
                "cost_usd": run.usage.cost(),
                "steps": run.steps,
                "started": run.started,
                "updated": run.updated,
            }))
        });
        return print_json(&rows.collect::<Result<Vec<_>>>()?);
    }
    if runs.is_empty() {
        note("No runs yet. Start one with `harness-tui run TASK`, or try `harness-tui demo`.");
        return Ok(());
    }
    let rows = runs.into_iter().map(|(id, run)| {
        let started =
            run.started.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string();
        let task = headline(&run.task.headline(), 60);
        [
            id.to_string(),
            started,
            run.status.to_string(),
            run.verdict.map_or("", VerdictKind::name).to_owned()
                + if run.has_caveats { ", with caveats" } else { "" },
            run.team,
            run.steps.to_string(),
            run.usage.to_string(),
            task,
        ]
    });
    print_table(["RUN", "STARTED", "STATUS", "VERDICT", "TEAM", "STEPS", "COST", "TASK"], rows)
}
