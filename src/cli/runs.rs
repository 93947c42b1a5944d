//! `runs`: the history of the project, or of all projects.

use std::cmp::Reverse;

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::console::print_rows;
use super::{Global, Result, note, print_json};
use crate::hub::remote;
use crate::store::{Annotations, Journal, Layout, RunId, RunSummary, VerdictKind};
use crate::text::headline;

#[derive(clap::Args)]
pub struct Args {
    /// List the runs of all projects
    #[arg(long)]
    all: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

/// One run of the list.
struct ListedRun {
    /// The project's folder.
    project: String,
    id: RunId,
    summary: RunSummary,
    annotations: Annotations,
    /// The host that the run is on, unless that is this machine.
    host: Option<String>,
    /// The whole task for JSON, and otherwise its headline.
    task: String,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let current = Layout::open(&global.locations()?)?;
    let mut runs = list(&current, &args)?;
    if args.all {
        let all = Layout::all(current.locations())?;
        let others: Vec<_> = all.into_iter().filter(|other| other.id() != current.id()).collect();
        for warning in remote::catch_up(&others) {
            note(format_args!("warning: {warning}"));
        }
        for other in &others {
            match list(other, &args) {
                Ok(more) => runs.extend(more),
                Err(error) => note(format_args!("warning: {}", error.cause)),
            }
        }
        runs.sort_by_key(|run| Reverse(run.summary.started));
    }
    if args.json {
        return print_json(&runs.iter().map(to_json).collect::<Vec<_>>());
    }
    if runs.is_empty() {
        note("No runs yet. Start one with `harness-tui run TASK`, or try `harness-tui demo`.");
        return Ok(());
    }
    let heading =
        ["RUN", "STARTED", "STATUS", "VERDICT", "TEAM", "STEPS", "COST", "PROJECT", "TASK"];
    let is_shown = heading.map(|column| args.all || column != "PROJECT");
    let rows = std::iter::once(heading.map(str::to_owned)).chain(runs.into_iter().map(to_cells));
    let shown_cells = |cells: [String; 9]| {
        cells
            .into_iter()
            .zip(is_shown)
            .filter_map(|(cell, is_shown)| is_shown.then_some(cell))
            .collect()
    };
    print_rows(rows.map(shown_cells).collect())
}

fn list(layout: &Layout, args: &Args) -> Result<Vec<ListedRun>> {
    let journal = Journal::open(layout)?;
    let listed = |(id, summary): (RunId, RunSummary)| {
        Ok(ListedRun {
            project: layout.locations().project.display().to_string(),
            annotations: layout.annotations(&id).unwrap_or_default(),
            host: layout.remote_run(&id)?.map(|remote| remote.host),
            task: if args.json { journal.text(&summary.task)? } else { summary.task.headline() },
            id,
            summary,
        })
    };
    journal.runs()?.into_iter().map(listed).collect()
}

fn to_json(ListedRun { project, id, summary, annotations, host, task }: &ListedRun) -> Value {
    json!({
        "run": id,
        "status": summary.status,
        "verdict": summary.verdict,
        "team": summary.team,
        "task": task,
        "cost_usd": summary.usage.cost(),
        "steps": summary.steps,
        "started": summary.started,
        "updated": summary.updated,
        "title": annotations.title,
        "archived": annotations.is_archived,
        "pull_request": annotations.pull_request,
        "project": project,
        "host": host,
    })
}

fn to_cells(ListedRun { project, id, summary, annotations, host, task }: ListedRun) -> [String; 9] {
    [
        id.to_string(),
        summary.started.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string(),
        summary.status.to_string() + &host.map(|host| format!(" on {host}")).unwrap_or_default(),
        summary.verdict.map_or("", VerdictKind::name).to_owned()
            + if summary.has_caveats { ", with caveats" } else { "" },
        summary.team,
        summary.steps.to_string(),
        summary.usage.to_string(),
        project,
        headline(&annotations.title.unwrap_or(task), 60),
    ]
}
