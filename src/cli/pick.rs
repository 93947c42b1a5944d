//! `pick`: makes another contestant the winner of a run's race.

use super::options::SessionArgs;
use super::{Error, Global, Result, launch, note, rewind};
use crate::engine::patterns::race::Contestant;
use crate::engine::{OperatorCommand, Run};
use crate::store::RunId;

#[derive(clap::Args)]
pub struct Args {
    /// The contestant's letter, as `show` lists it
    contestant: char,
    /// The run's id, or the start of it [default: the latest]
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    let contestant = find_contestant(&id, &run, args.contestant)?.first.id;
    let race = run.check_pick(contestant).map_err(|refusal| Error::usage(refusal.to_string()))?;
    if let Some(keep) = race.keep_step().filter(|keep| !run.plan_rewind(keep.id).dropped.is_empty())
    {
        note(rewind::preview(&run, keep.id));
        note("`harness-tui rewind --undo` returns to the earlier winner and those steps.");
    }
    launch::resume_after(&project, id, OperatorCommand::Pick { contestant }, args.session)
}

/// The contestant with this letter in the run's latest race.
pub(super) fn find_contestant<'a>(
    id: &RunId,
    run: &'a Run,
    letter: char,
) -> Result<Contestant<'a>> {
    let race = run.latest_race().ok_or_else(|| {
        Error::usage(format!("run {id} has held no race"))
            .hint("start one with `harness-tui run --best-of 3 TASK`")
    })?;
    let letters: Vec<_> = race.contestants.iter().map(|it| it.letter.to_string()).collect();
    let found = race.contestants.into_iter().find(|it| it.letter.eq_ignore_ascii_case(&letter));
    found.ok_or_else(|| {
        Error::usage(format!("the race of run {id} has no contestant {letter}"))
            .hint(format!("give one of {}", letters.join(", ")))
    })
}
