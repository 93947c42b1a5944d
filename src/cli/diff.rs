//! `diff`: what a run, or one of its steps, changed.

use std::io::{self, IsTerminal as _};

use crossterm::style::Stylize as _;

use super::{Error, Global, Result, note, print, print_json, print_raw};
use crate::engine::StepId;
use crate::project::{Changes, Project};
use crate::text::{self, count};
use crate::workspace::{ChangeKind, FileChange};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Only what this step changed
    #[arg(long)]
    step: Option<StepId>,
    /// Only what the contestant with this letter changed in a race, whether or not it won
    #[arg(long, value_name = "LETTER", conflicts_with = "step")]
    contestant: Option<char>,
    /// List the files instead
    #[arg(long)]
    stat: bool,
    /// List the files as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    let changes = match args.step {
        None if let Some(letter) = args.contestant => {
            let contestant = super::pick::find_contestant(&id, &run, letter)?;
            Some(Changes::of_contestant(&project, &id, &run, &contestant)?)
        }
        None => Changes::of_run(&project, &id, &run)?,
        Some(number) => {
            let missing = || {
                Error::usage(format!("run {id} has no step {number}"))
                    .hint("`harness-tui show` lists them")
            };
            Changes::of_step(&project, &id, &run, run.step(number).ok_or_else(missing)?)?
        }
    };
    let files = changes.as_ref().map(Changes::files).transpose()?.unwrap_or_default();
    match changes {
        _ if args.json => print_json(&files),
        Some(_) if args.stat && !files.is_empty() => print(stat(&files)),
        Some(changes) if !files.is_empty() => show(&changes.patch()?, &project),
        _ => {
            let is_whole_run = args.step.is_none() && args.contestant.is_none();
            note(match run.latest_race() {
                Some(race) if is_whole_run && race.winner().is_none() => {
                    "The race has no winner yet. `--contestant A` shows one contestant's changes."
                }
                _ => "Nothing was changed.",
            });
            Ok(())
        }
    }
}

/// Summarises changes, with a line for each file and a total.
pub fn stat(files: &[FileChange]) -> String {
    let lines = files.iter().map(|file| {
        let letter = match file.kind {
            ChangeKind::Added => 'A',
            ChangeKind::Modified => 'M',
            ChangeKind::Deleted => 'D',
            ChangeKind::Renamed => 'R',
        };
        let size = if file.binary {
            "binary".to_owned()
        } else {
            format!("+{} -{}", file.added, file.removed)
        };
        let old = file.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
        format!("  {letter} {size:<11} {}\n", (old + &file.path).replace('\n', "\\n"))
    });
    format!("{}{} changed", lines.collect::<String>(), count(files.len(), "file"))
}

/// Prints a patch. A pipe gets the exact bytes, for `git apply`. A terminal gets coloured text,
/// with secrets redacted and control characters escaped.
fn show(patch: &[u8], project: &Project) -> Result {
    if !io::stdout().is_terminal() {
        return print_raw(patch);
    }
    project.redact(text::decode(patch).into_owned()).lines().try_for_each(|line| {
        let line = text::escape_controls(line);
        let styled = match line.bytes().next() {
            _ if line.starts_with("diff ")
                || line.starts_with("+++ ")
                || line.starts_with("--- ") =>
            {
                line.bold()
            }
            Some(b'+') => line.dark_green(),
            Some(b'-') => line.dark_red(),
            Some(b'@') => line.dark_cyan(),
            _ => line.stylize(),
        };
        print_raw(format!("{styled}\n").as_bytes())
    })
}
