//! `eval open`: shows one attempt, in the app or as text.

use std::io::{self, IsTerminal as _};
use std::path::PathBuf;

use super::run::describe_outcome;
use crate::cli::{Error, Global, Result, launch, print, print_raw, show};
use crate::eval::attempts::AttemptFolders;
use crate::eval::{Results, StoredAttempt};
use crate::project::{self, Changes};
use crate::tui::{ExitState, InitialScreen};

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the tasks
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The attempt's id in the report, or the start of it
    id: String,
    /// Print what the attempt changed, as a patch
    #[arg(long)]
    diff: bool,
}

pub(super) fn run(global: &Global, Args { folder, id, diff }: Args) -> Result {
    let results = Results::load(&folder).map_err(project::Error::from)?;
    let StoredAttempt { key, record } = find(&results, &id)?;
    let folders = AttemptFolders::new(&global.project()?, &folder, &results.id);
    let (sealed, run) = folders.open(key)?.ok_or_else(|| {
        Error::usage(format!("the attempt {id} has been removed, or was made on another machine"))
            .hint("its result is still in `harness-tui eval report`")
    })?;
    if diff {
        let changes = Changes::of_run(&sealed, &run, &sealed.journal()?.view(&run)?)?;
        let patch = changes.map(|changes| changes.patch()).transpose()?.unwrap_or_default();
        return match io::stdout().is_terminal() {
            true => print(sealed.redact(crate::text::decode(&patch).into_owned())),
            false => print_raw(&patch),
        };
    }
    if io::stdout().is_terminal() {
        if let ExitState::Refused(error) = launch::view(&sealed, InitialScreen::Attach(run))? {
            return Err(error.into());
        }
    } else {
        let journal = sealed.journal()?;
        show::print_run(&run, &journal.view(&run)?, &journal)?;
    }
    print(format_args!("\ntask {}: {}", record.task, describe_outcome(&record.outcome)))
}

/// Finds the attempt whose run's id starts with `prefix`, also among those that are set aside.
fn find<'a>(results: &'a Results, prefix: &str) -> Result<&'a StoredAttempt> {
    let mut found =
        results.attempts.iter().chain(&results.earlier).filter(|attempt| {
            attempt.record.run.as_ref().is_some_and(|run| run.starts_with(prefix))
        });
    match (found.next(), found.next()) {
        (Some(attempt), None) => Ok(attempt),
        (Some(_), Some(_)) => {
            Err(Error::usage(format!("several attempts' ids start with `{prefix}`"))
                .hint("give more of the id"))
        }
        (None, _) => Err(Error::usage(format!("no attempt in this folder has the id `{prefix}`"))
            .hint("`harness-tui eval report DIR` lists the ids")),
    }
}
