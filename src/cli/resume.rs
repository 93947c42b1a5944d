//! `resume`: goes on after a stop or a crash.

use super::options::SessionArgs;
use super::{Global, Result, launch};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, run) = global.find_run(args.run.as_deref())?;
    launch::resume(&project, run, args.session)
}
