//! `eval mine`: turns the project's past commits into tasks, and reports the yield.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use crate::cli::console::{indented, note, print};
use crate::cli::options::dollars;
use crate::cli::runtime::run_cancellable;
use crate::cli::{Error, ErrorKind, Global, Result};
use crate::eval::ExpectedResults;
use crate::eval::mine::{
    LOG_FILE, MiningOptions, MiningSummary, Progress, REPEATS, RewriteOptions, Rewriter, mine,
};
use crate::project::Project;
use crate::text::count;

/// How much of a commit's hash the progress shows.
const HASH_CHARS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the tasks. Mining continues if it holds some already
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Stop when the folder holds this many tasks
    #[arg(long, value_name = "N", default_value = "50")]
    limit: NonZeroUsize,
    /// Test rejected commits again, for example after a change to the set-up or the check
    #[arg(long)]
    retry: bool,
    /// Have a model rewrite each statement that you haven't edited
    #[arg(long)]
    rewrite: bool,
    /// The backend that rewrites the statements
    #[arg(long, value_name = "NAME", requires = "rewrite")]
    backend: Option<String>,
    /// The model that rewrites the statements
    #[arg(long, value_name = "NAME", requires = "rewrite")]
    model: Option<String>,
    /// Stop rewriting once this many US dollars are spent
    #[arg(long, value_name = "USD", value_parser = dollars, default_value = "1", requires = "rewrite")]
    budget: f64,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let project = global.project()?;
    run_cancellable(move |cancel| mine_and_rewrite(&project, args, cancel))?
}

fn mine_and_rewrite(project: &Project, args: Args, cancel: &CancellationToken) -> Result {
    let Args { output, limit, retry, rewrite, backend, model, budget } = args;
    // A mistake in these options shows before the slow part.
    let rewriting = RewriteOptions { backend, model, budget_usd: budget };
    let rewriter = rewrite.then(|| Rewriter::new(project, rewriting)).transpose()?;

    let options = MiningOptions { output: &output, limit: limit.get(), retry };
    let summary = mine(project, &options, cancel, &show_progress)?;
    print_summary(&summary, &output)?;
    stop_if_cancelled(cancel)?;
    if summary.is_shallow && summary.tasks < limit.get() {
        note("This is a shallow clone. `git fetch --unshallow` gets the older commits.");
    }
    if summary.tasks == 0 {
        return Err(Error::failed("no commit became a task").hint(
            "if the set-up or the check is at fault, correct it and add --retry. The check must print \
             the names or the number of the tests that pass",
        ));
    }
    if summary.log.mostly_fails_to_run() {
        note(
            "The set-up or the check failed on most of the tested commits. Older commits may need a \
             package that `workspace.setup` doesn't install. Correct that, and add --retry.",
        );
    }
    match rewriter {
        Some(rewriter) => rewrite_statements(&rewriter, &output, budget, cancel),
        None => {
            note(
                "Read each statement.md: it must name the interface that the hidden tests use. Edit it, \
                 or add --rewrite to have a model do that.",
            );
            Ok(())
        }
    }
}

fn show_progress(progress: Progress<'_>) {
    match progress {
        Progress::Testing { commit, number, total } => {
            let hash = commit.hash.get(..HASH_CHARS).unwrap_or(&commit.hash);
            note(format_args!("Commit {number} of {total}: {hash} {}", commit.subject));
        }
        Progress::Checking { on_parent, repeat } => {
            let place = if on_parent { "its parent" } else { "the commit" };
            note(format_args!("  testing {place}, {repeat} of {REPEATS}"));
        }
        Progress::Kept(task) => {
            let evidence = match &task.expected {
                ExpectedResults::Names { fail_to_pass, .. } => {
                    format!("the commit makes {} pass", count(fail_to_pass.len(), "test"))
                }
                ExpectedResults::Counts { .. } => {
                    "the check names no tests, so attempts are graded by its counts".to_owned()
                }
            };
            note(format_args!("  kept as {}: {evidence}", task.id));
        }
        Progress::Rejected { reason, detail } => {
            note(format_args!("  rejected: {reason}"));
            if !detail.is_empty() {
                note(indented(&indented(&detail)));
            }
        }
    }
}

fn print_summary(MiningSummary { tasks, log, .. }: &MiningSummary, output: &Path) -> Result {
    let commits = log.commits();
    let tested = commits.iter().filter(|commit| commit.was_tested).count();
    let kept = commits.iter().filter(|commit| commit.rejected.is_none()).count();
    print(format_args!(
        "Examined {}, tested {tested} and kept {kept}. {} holds {}.",
        count(commits.len(), "commit"),
        output.display(),
        count(*tasks, "task"),
    ))?;
    let reasons = log.reasons();
    if !reasons.is_empty() {
        print(format_args!("\nWhy commits were rejected ({LOG_FILE} there lists each one):"))?;
    }
    reasons.iter().try_for_each(|(reason, commits)| print(format_args!("{commits:>6}  {reason}")))
}

fn rewrite_statements(
    rewriter: &Rewriter,
    output: &Path,
    budget: f64,
    cancel: &CancellationToken,
) -> Result {
    let backend = rewriter.backend();
    note(format_args!("Rewriting the statements on {backend}, until ${budget} is spent"));
    let summary =
        rewriter.rewrite_all(output, cancel, &|task| note(format_args!("  {}", task.id)))?;
    print(format_args!("\nRewrote {}: {}.", count(summary.rewritten, "statement"), summary.usage))?;
    stop_if_cancelled(cancel)?;
    summary.stopped_because.map_or(Ok(()), |cause| {
        Err(Error::failed(format!("some statements were not rewritten: {cause}"))
            .hint("the same command continues with those"))
    })
}

fn stop_if_cancelled(cancel: &CancellationToken) -> Result {
    if cancel.is_cancelled() {
        let error = Error::new(ErrorKind::Interrupted, "the finished tasks are saved");
        return Err(error.hint("the same command continues from here"));
    }
    Ok(())
}
