//! `attach`: comes back to a run, with all its history.

use super::options::FrontendArgs;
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
    let (project, run) = global.find_run(run.as_deref())?;
    launch::attach(&project, run, FrontendArgs { headless, json, ..FrontendArgs::default() })
}
