//! `reclaim`: takes a run over after the operator token or the signing key was lost.

use super::{Error, Global, Result, confirm, note, print};
use crate::hub::recorded_commands;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Take it over without asking
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id) = global.find_run(args.run.as_deref())?;
    if !project.needs_reclaiming(&id)? {
        return print(format_args!("Run {id} is yours already."));
    }
    let run = project.journal()?.replay(&id)?;
    note(format_args!(
        "Run {id} ({}) was made with an operator token or a signing key that you no longer have.\n\
         Taking it over signs its record with your present key, and the record will say so.",
        run.task.headline()
    ));
    if let commands @ [_, ..] = recorded_commands(&run).as_slice() {
        note(format_args!("When it goes on, it may run:\n  {}", commands.join("\n  ")));
    }
    if !args.yes && !confirm("Is this run yours?") {
        return Err(Error::failed("the run was not taken over").hint("to take it over, add --yes"));
    }
    project.reclaim(&id)?;
    print(format_args!("Run {id} is yours again. `harness-tui resume {id}` goes on."))
}
