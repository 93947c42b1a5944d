//! `attach`: comes back to a run, with all its history.

use super::options::Front;
use super::{Global, Result, launch};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Follow it without the app: progress on stderr, the result on stdout
    #[arg(long)]
    headless: bool,
    /// Follow it headless, and print the events as JSON Lines
    #[arg(long)]
    json: bool,
}

pub(super) fn run(global: &Global, Args { run, headless, json }: Args) -> Result {
    let (project, run) = global.run_to_steer(run.as_deref())?;
    launch::attach(&project, run, Front { headless, json, ..Front::default() })
}
