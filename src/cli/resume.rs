//! `resume`: goes on after a stop or a crash.

use super::options::Session;
use super::{Global, Result, launch};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    #[command(flatten)]
    session: Session,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, run) = global.run_to_steer(args.run.as_deref())?;
    launch::resume(&project, run, args.session)
}
