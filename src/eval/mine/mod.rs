//! Turns a project's past commits into tasks.
//!
//! Each commit passes two filters. `candidate` looks only at its files and its message, and
//! `validation` runs its tests. Every verdict is saved before the next tests start, so mining can be
//! interrupted and continued.

mod candidate;
mod log;
mod rejection;
mod rewrite;
mod statement;
mod validation;

use std::fs;
use std::path::Path;

use tokio_util::sync::CancellationToken;

use self::candidate::Candidate;
pub use self::log::{ExaminedCommit, LOG_FILE, MiningLog};
use self::rejection::Rejection;
pub use self::rewrite::{RewriteOptions, RewriteSummary, Rewriter};
pub use self::validation::REPEATS;
use self::validation::{Verdict, validate};
use super::Task;
use super::hidden_tests::{HiddenTests, RunError};
use crate::project::{Error, Project, Result};
use crate::text::headline;
use crate::workspace::{UserCommit, UserHistory};

/// How much of a commit's subject the log and the progress show.
const SUBJECT_CHARS: usize = 72;

/// Where to mine to, and how much.
pub struct MiningOptions<'a> {
    pub output: &'a Path,
    /// Mining stops when the folder holds this many tasks.
    pub limit: usize,
    /// Whether to run the tests of commits that they have rejected before.
    pub retry: bool,
}

/// What mining is doing. All text is redacted.
pub enum Progress<'a> {
    /// The tests of a commit are about to run. It is the `number`th of `total`, counted from 1.
    Testing {
        commit: &'a ExaminedCommit,
        number: usize,
        total: usize,
    },
    /// The check is about to run for the `repeat`th time, on the commit or on its parent.
    Checking {
        on_parent: bool,
        repeat: usize,
    },
    Kept(&'a Task),
    /// `detail` is empty, or says more than the log keeps, such as the check's output.
    Rejected {
        reason: &'a str,
        detail: &'a str,
    },
}

/// The state of a task folder after mining.
pub struct MiningSummary {
    /// How many tasks the folder holds.
    pub tasks: usize,
    /// The verdicts of this and of earlier calls.
    pub log: MiningLog,
    pub is_shallow: bool,
}

/// Mines the history of the project's current branch, newest commit first. It blocks until the
/// limit is reached, the history ends, or `cancel` is triggered.
pub fn mine(
    project: &Project,
    options: &MiningOptions<'_>,
    cancel: &CancellationToken,
    on_progress: &dyn Fn(Progress<'_>),
) -> Result<MiningSummary> {
    let history = history_of(project)?;
    let check = HiddenTests::check_command(project)?;
    let prefix = project.repo()?.project_prefix().to_owned();
    let output = options.output;
    fs::create_dir_all(output).map_err(|cause| unwritable(output, &cause))?;
    let mut tasks = Task::load_existing(output)?;
    let mut log = MiningLog::load(output)?;

    for (index, hash) in history.commits.iter().enumerate() {
        if tasks.len() >= options.limit || cancel.is_cancelled() {
            break;
        }
        let is_settled = |earlier: &ExaminedCommit| {
            earlier.was_tested && (earlier.rejected.is_none() || !options.retry)
        };
        if log.verdict_on(hash).is_some_and(is_settled) {
            continue;
        }
        let commit = history.commit(hash)?;
        let subject = headline(&project.redact(commit.message.clone()), SUBJECT_CHARS);
        let mut examined =
            ExaminedCommit { hash: hash.clone(), subject, was_tested: true, rejected: None };
        if tasks.iter().any(|task| task.solution == *hash) {
            log.record(examined);
            continue;
        }
        let candidate = match Candidate::of(&commit, &history, &prefix, check)? {
            Ok(candidate) => candidate,
            Err(rejection) => {
                let rejected = Some(rejection.to_string());
                log.record(ExaminedCommit { was_tested: false, rejected, ..examined });
                continue;
            }
        };

        let total = history.commits.len();
        on_progress(Progress::Testing { commit: &examined, number: index + 1, total });
        match test_candidate(project, &commit, candidate, cancel, on_progress) {
            Ok(Ok(task)) => {
                task.create_in(output).map_err(|cause| unwritable(output, &cause))?;
                on_progress(Progress::Kept(&task));
                tasks.push(task);
            }
            Ok(Err((rejection, detail))) => {
                let reason = rejection.to_string();
                on_progress(Progress::Rejected { reason: &reason, detail: &detail });
                examined.rejected = Some(reason);
            }
            Err(RunError::Cancelled) => break,
            Err(RunError::Project(error)) => return Err(error),
            Err(RunError::Workspace(error)) => return Err(error.into()),
            Err(error @ RunError::Executor(_)) => {
                return Err(Error::Usage(project.redact(error.to_string())));
            }
        }
        log.record(examined);
        log.save(output)?;
    }
    log.save(output)?;
    Ok(MiningSummary { tasks: tasks.len(), log, is_shallow: history.is_shallow })
}

/// Runs a candidate's tests, and returns its task or else why it is rejected.
fn test_candidate(
    project: &Project,
    commit: &UserCommit,
    Candidate { parent, hidden_tests, statement }: Candidate,
    cancel: &CancellationToken,
    on_progress: &dyn Fn(Progress<'_>),
) -> std::result::Result<std::result::Result<Task, (Rejection, String)>, RunError> {
    let tests = match HiddenTests::open(project, &parent, &commit.hash, cancel) {
        Err(Error::Workspace(cause)) => return Ok(Err((Rejection::NoCheckout, cause.to_string()))),
        opened => opened?,
    };
    let statement = project.redact(statement);
    Ok(match validate(&tests, on_progress)? {
        Verdict::Rejected(rejection, detail) => Err((rejection, detail)),
        Verdict::Valid(expected) => Ok(Task {
            id: task_id(&commit.hash, &statement),
            parent,
            solution: commit.hash.clone(),
            statement,
            hidden_tests,
            expected,
        }),
    })
}

fn history_of(project: &Project) -> Result<UserHistory> {
    project.repo()?.user_history()?.ok_or_else(|| {
        Error::Usage(format!(
            "{} has no git history to make tasks from. Start in a clone of the project",
            project.catalog.locations.project.display()
        ))
    })
}

/// Names a task by the start of its commit's hash and the first words of its statement.
fn task_id(hash: &str, statement: &str) -> String {
    const HASH_CHARS: usize = 10;
    const MAX_WORDS: usize = 5;
    let subject = headline(statement, SUBJECT_CHARS).to_lowercase();
    let words = subject.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let hash = hash.get(..HASH_CHARS).unwrap_or(hash);
    std::iter::once(hash).chain(words.take(MAX_WORDS)).collect::<Vec<_>>().join("-")
}

fn unwritable(folder: &Path, cause: &std::io::Error) -> Error {
    Error::Usage(format!(
        "can't write to {}: {cause}. Name a folder that you can write to",
        folder.display()
    ))
}

/// Replaces a file in one step, so that an interruption leaves either its old or its new text.
fn replace_file(folder: &Path, name: &str, text: &str) -> Result<()> {
    let draft = folder.join(format!(".{name}.new"));
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, folder.join(name)));
    written.map_err(|cause| unwritable(folder, &cause))
}

/// Whether the task's statement is still the one that was made from its commit's message.
pub(super) fn has_unedited_statement(project: &Project, task: &Task) -> Result<bool> {
    let message = history_of(project)?.commit(&task.solution)?.message;
    Ok(task.statement == project.redact(statement::from_message(&message)))
}
