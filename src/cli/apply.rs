//! `apply`: takes a run's changes into the project, or back out of it.

use super::console::confirm_until_signal;
use super::error::ErrorKind;
use super::options::SessionArgs;
use super::runtime::{Signals, block_on};
use super::{Error, Global, Result, note, print, rebase, show};
use crate::engine::{Run, RunOperation, Step};
use crate::project::{self, Changes, Project};
use crate::protocol;
use crate::store::{Journal, RunId};
use crate::text::{count, headline};
use crate::workspace::ApplyOutcome;

/// The length of a commit subject that git's tools show in full.
const SUBJECT_CHARS: usize = 72;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
    /// Take the run's latest apply back
    #[arg(long)]
    undo: bool,
    /// Make a branch instead, with a commit for each step, and leave the files alone
    #[arg(long, value_name = "NAME", conflicts_with = "undo")]
    branch: Option<String>,
    /// Apply the run even if it is blocked, for example by a failing check
    #[arg(long, conflicts_with = "undo")]
    force: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id, run) = global.stored_run(args.run.as_deref())?;
    let Some(changes) = Changes::of_run(&project, &id, &run)? else {
        return print(format_args!("Run {id} changed no files."));
    };
    if args.undo {
        return report(run_despite_signal(move || changes.undo_apply())?, &id, true);
    }
    if let Some(blocker) = run.apply_blocker()
        && !args.force
        && !run.workspace.is_in_place()
    {
        let cause = format!("run {id} was not applied, because {blocker}");
        let hint =
            format!("`harness-tui show {id}` says more; to apply it all the same, add --force");
        return Err(Error::new(ErrorKind::Blocked, cause).hint(hint));
    }
    note(show::verdict_lines(&run).unwrap_or_else(|| {
        format!(
            "note: run {id} is {}, so this is its work so far, and it has no verdict",
            run.status()
        )
    }));
    if let Some(caution) = Changes::agent_config_warning(&changes.unapplied()?) {
        note(format_args!("note: {caution}"));
    }
    let Some(name) = args.branch else {
        let applied = run_despite_signal(move || changes.apply())?;
        let can_rebase = matches!(applied, (ApplyOutcome::Conflict { .. }, _))
            && run.check_run_operation(RunOperation::Rebase).is_ok();
        return match report(applied, &id, false) {
            Err(conflict) if can_rebase => offer_rebase(&project, id, &run, conflict),
            outcome => outcome,
        };
    };
    let journal = project.journal()?;
    let commits = changes.branch(&name, &run, |step| message(step, &journal))?;
    print(format_args!("Made the branch {name}, with {}.", count(commits, "commit")))
}

/// Asks whether to resolve the conflict by a rebase. The operator reviews the outcome before they
/// apply it, so this applies nothing.
fn offer_rebase(project: &Project, id: RunId, run: &Run, conflict: Error) -> Result {
    let question = "Rebase the run onto your files, and have its agent resolve the conflict?";
    if !confirm_until_signal(format!("{}\n{question}", conflict.cause))? {
        return Err(conflict.hint(format!(
            "`harness-tui rebase {id}` brings the run onto your files, and resolves the conflict"
        )));
    }
    let mut session = SessionArgs::default();
    session.frontend.headless = true;
    rebase::rebase(project, id, run, None, session)
}

/// Runs `work` to its end despite a first Ctrl-C or SIGTERM. A second one abandons it.
fn run_despite_signal<T: Send + 'static>(
    work: impl FnOnce() -> project::Result<T> + Send + 'static,
) -> Result<T> {
    block_on(async {
        let mut signals = Signals::new()?;
        let second_signal = async {
            signals.next().await;
            note("Finishing the change to your files. Press Ctrl-C again to stop at once.");
            signals.next().await;
        };
        tokio::select! {
            biased;
            done = tokio::task::spawn_blocking(work) => {
                Ok(done.map_err(|cause| Error::failed(cause.to_string()))??)
            }
            () = second_signal => {
                Err(Error::new(ErrorKind::Interrupted, "your files may have only part of the change")
                    .hint("`apply` brings all of the run's changes, and `apply --undo` takes them back"))
            }
        }
    })
}

fn report((applied, notes): (ApplyOutcome, Vec<String>), id: &RunId, undone: bool) -> Result {
    notes.iter().for_each(|text| note(format_args!("note: {text}")));
    match applied {
        ApplyOutcome::Nothing if undone => {
            print(format_args!("Run {id} has nothing to take back."))
        }
        ApplyOutcome::Nothing => print(format_args!("Run {id} has nothing new to apply.")),
        ApplyOutcome::Done { files } => {
            let verb = if undone { "Took back" } else { "Applied" };
            print(format_args!(
                "{verb} the changes to {}:\n  {}",
                count(files.len(), "file"),
                files.join("\n  ")
            ))
        }
        ApplyOutcome::Conflict { files } => {
            let cause = format!(
                "nothing was changed, because the run and your files as they are now conflict in:\n  {}",
                files.join("\n  ")
            );
            let hint = if undone {
                "take those edits out first, or undo the rest by hand".to_owned()
            } else {
                format!("once the run has completed, `harness-tui rebase {id}` resolves that")
            };
            Err(Error::failed(cause).hint(hint))
        }
    }
}

/// A step's commit message: what the step was asked to do, and its agent's summary.
fn message(step: &Step, journal: &Journal) -> project::Result<String> {
    let output = step.history.output.as_ref().map(|output| journal.text(output)).transpose()?;
    let summary = protocol::prose(&output.unwrap_or_default());
    let about =
        if step.prompt().is_some() || summary.is_empty() { step.title() } else { summary.clone() };
    let subject = headline(
        &format!("{}: {}", step.name(), about.trim_start_matches(['#', ' '])),
        SUBJECT_CHARS - 1,
    );
    Ok(crate::text::escape_controls(format!("{subject}\n\n{summary}").trim_end()).into_owned())
}
