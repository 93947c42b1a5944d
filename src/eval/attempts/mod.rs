//! Gives every task to every contender, and records how each attempt went.
//!
//! An attempt is an ordinary headless run in a sealed project of its own. The parts are:
//!
//! - `plan` lists the attempts, and gives each a key that changes whenever its conditions do.
//! - `contender` checks that a contender can be sealed, and describes its settings for that key.
//! - `sealed_project` makes and opens an attempt's project.
//! - `unattended` starts or resumes the run, and answers its asks.
//!
//! An attempt's run is found again by its key, so an evaluation that was stopped at any point goes
//! on from there. Every function here blocks.

mod contender;
mod plan;
mod sealed_project;
mod unattended;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub use self::contender::unavailable_settings;
pub use self::plan::{EvaluationRequest, PlannedAttempt};
pub use self::sealed_project::{AttemptFolders, remove_attempts};
use self::unattended::{Ending, FinishedRun};
use super::grade::{AttemptChanges, Grade, Grader};
use super::record::{AttemptOutcome, AttemptRecord, Results, StoredAttempt};
use super::task::Task;
use crate::eval::mine::has_unedited_statement;
use crate::hub::remote;
use crate::project::{Changes, Error, Project, Result};
use crate::store::RunId;

/// What an evaluation is doing, for a display of its progress.
pub enum Progress<'a> {
    /// The hidden tests run on the task's own commit, before any attempt at the task is paid for.
    Verifying(&'a Task),
    /// An attempt begins or goes on. `number` counts the attempts of the evaluation from 1.
    Started {
        number: usize,
        attempt: &'a PlannedAttempt,
    },
    Finished(&'a AttemptRecord),
    /// A problem that doesn't affect any result.
    Warning(String),
}

/// The attempts that the user has asked for, and the results that the task folder has of them.
pub struct Evaluation {
    project: Project,
    folders: AttemptFolders,
    grader: Grader,
    task_folder: PathBuf,
    attempts: Vec<PlannedAttempt>,
    results: Results,
    set_aside_count: usize,
    /// Keeps a second evaluation out of the task folder.
    _lock: File,
}

impl Evaluation {
    /// The ids of the tasks still to be attempted whose statement is only the commit's message.
    pub fn unedited_statements(&self) -> Result<BTreeSet<&str>> {
        let tasks: BTreeMap<_, _> =
            self.pending().map(|attempt| (attempt.task.id.as_str(), &attempt.task)).collect();
        let mut unedited = BTreeSet::new();
        for (id, task) in tasks {
            if has_unedited_statement(&self.project, task)? {
                unedited.insert(id);
            }
        }
        Ok(unedited)
    }

    /// Checks everything that can be checked without spending, and lists the attempts. It changes
    /// no file.
    pub fn plan(project: &Project, request: &EvaluationRequest) -> Result<Self> {
        let tasks = Task::load_all(&request.task_folder)?;
        let attempts = plan::attempts(project, tasks, request)?;
        let (task_folder, lock) = lock_task_folder(&request.task_folder)?;
        let mut results = Results::load(&task_folder)?;
        let is_planned = |key: &String| attempts.iter().any(|attempt| attempt.key == *key);
        let set_aside_count = results.attempts.iter().filter(|it| !is_planned(&it.key)).count();
        results.select(attempts.iter().map(|attempt| attempt.key.as_str()));
        // The same attempt may have been made with its backend left to the default, or named.
        for attempt in &attempts {
            if let Some(record) = results.get(&attempt.key) {
                let record =
                    AttemptRecord { contender: attempt.contender.clone(), ..record.clone() };
                results.insert(StoredAttempt { key: attempt.key.clone(), record });
            }
        }
        if results.id.is_empty() {
            results.id = RunId::random().to_string();
        }
        let folders = AttemptFolders::new(project, &task_folder, &results.id);
        let grader = Grader::new(project)?.sealed_in(folders.clone());
        Ok(Self {
            project: project.clone(),
            folders,
            grader,
            task_folder,
            attempts,
            results,
            set_aside_count,
            _lock: lock,
        })
    }

    /// All the attempts, in the order in which they are made.
    pub fn attempts(&self) -> &[PlannedAttempt] {
        &self.attempts
    }

    /// The attempts that have no result yet, or that ended in an infrastructure failure.
    pub fn pending(&self) -> impl Iterator<Item = &PlannedAttempt> {
        self.attempts.iter().filter(|attempt| self.is_pending(attempt))
    }

    /// How many results of the previous evaluation this one doesn't use, because they are of other
    /// statements, teams, settings or budgets.
    pub fn set_aside_count(&self) -> usize {
        self.set_aside_count
    }

    fn is_pending(&self, attempt: &PlannedAttempt) -> bool {
        self.results.get(&attempt.key).is_none_or(|record| {
            matches!(record.outcome, AttemptOutcome::InfrastructureFailure { .. })
        })
    }

    /// Makes the pending attempts one after the other, and saves each result at once. Returns the
    /// records of all attempts, or `None` if `cancel` was triggered. It must be called on a blocking
    /// thread of a tokio runtime.
    pub fn run(
        mut self,
        cancel: &CancellationToken,
        on_progress: impl Fn(Progress<'_>),
    ) -> Result<Option<Vec<AttemptRecord>>> {
        self.results.save(&self.task_folder)?;
        let _in_use = self.folders.lock()?;
        let mut verified = BTreeMap::new();
        for (number, attempt) in (1..).zip(&self.attempts) {
            if !self.is_pending(attempt) {
                continue;
            }
            attempt.ensure_unchanged(&self.project)?;
            let task = &attempt.task;
            if !verified.contains_key(&task.id) {
                on_progress(Progress::Verifying(task));
                let Some(grade) = self.grader.verify(task, cancel) else { return Ok(None) };
                verified.insert(&task.id, grade);
            }
            on_progress(Progress::Started { number, attempt });
            // If nothing runs this time, what an earlier try has spent stays on record.
            let earlier = self.results.get(&attempt.key);
            let failure = |reason| attempt.infrastructure_failure(reason, earlier);
            let record = match &verified[&task.id] {
                Grade::InfrastructureFailure { reason } => Some(failure(reason.clone())),
                Grade::Solved | Grade::Unsolved { .. } => self
                    .make_attempt(attempt, cancel, &on_progress)
                    .unwrap_or_else(|error| Some(failure(self.project.redact(error.to_string())))),
            };
            // Ctrl-c also ends the git commands under way, which is no failure of the attempt.
            let Some(record) = record.filter(|_| !cancel.is_cancelled()) else { return Ok(None) };
            self.results.insert(StoredAttempt { key: attempt.key.clone(), record: record.clone() });
            self.results.save(&self.task_folder)?;
            on_progress(Progress::Finished(&record));
        }
        Ok(Some(self.results.records()))
    }

    /// Runs and grades one attempt. Returns `None` if `cancel` was triggered.
    fn make_attempt(
        &self,
        attempt: &PlannedAttempt,
        cancel: &CancellationToken,
        on_progress: &impl Fn(Progress<'_>),
    ) -> Result<Option<AttemptRecord>> {
        let (sealed, stored_run) = match self.folders.open(&attempt.key)? {
            Some((sealed, run)) => (sealed, Some(run)),
            None => (self.folders.create(&attempt.key, &attempt.task.parent)?, None),
        };
        let new = attempt.new_run();
        let Some(finished) = unattended::finish(&sealed, stored_run, new, cancel)? else {
            return Ok(None);
        };
        let Some(outcome) = self.outcome(&sealed, &attempt.task, &finished, cancel) else {
            return Ok(None);
        };
        let problems = match finished.ending {
            // The run will be resumed, and needs its downloads then.
            Ending::Unavailable(_) => Vec::new(),
            Ending::Completed | Ending::GaveUp(_) => {
                free_space(&sealed, &finished.id).unwrap_or_else(|error| vec![error.to_string()])
            }
        };
        for problem in problems {
            on_progress(Progress::Warning(format!(
                "can't free the attempt's worktrees: {problem}"
            )));
        }
        let FinishedRun { id, run, .. } = finished;
        Ok(Some(AttemptRecord {
            task: attempt.task.id.clone(),
            contender: attempt.contender.clone(),
            repeat: attempt.repeat,
            run: Some(id.to_string()),
            outcome,
            cost_usd: run.usage.cost(),
            seconds: run.time_worked(run.updated).as_secs_f64(),
        }))
    }

    /// Grades a run that has completed. Any other ending decides the outcome by itself.
    fn outcome(
        &self,
        sealed: &Project,
        task: &Task,
        FinishedRun { id, run, ending }: &FinishedRun,
        cancel: &CancellationToken,
    ) -> Option<AttemptOutcome> {
        let mut has_changes = false;
        let grade = match ending {
            Ending::GaveUp(reason) => Grade::Unsolved { reason: reason.clone() },
            Ending::Unavailable(reason) => Grade::InfrastructureFailure { reason: reason.clone() },
            Ending::Completed => match Changes::of_run(sealed, id, run) {
                Ok(Some(changes)) => {
                    has_changes = changes.files().is_ok_and(|files| !files.is_empty());
                    let Changes { repo, from, to, .. } = changes;
                    self.grader.grade(task, &AttemptChanges { repo, from, to }, cancel)?
                }
                Ok(None) => Grade::Unsolved { reason: "the team can't change files".to_owned() },
                Err(error @ Error::Unmerged { .. }) => {
                    Grade::Unsolved { reason: error.to_string() }
                }
                Err(error) => Grade::InfrastructureFailure { reason: error.to_string() },
            },
        };
        Some(match grade {
            Grade::Solved => AttemptOutcome::Solved,
            Grade::Unsolved { reason } => {
                let claimed_success =
                    has_changes && run.is_completed() && run.apply_blocker().is_none();
                AttemptOutcome::Unsolved { reason, claimed_success }
            }
            Grade::InfrastructureFailure { reason } => {
                AttemptOutcome::InfrastructureFailure { reason }
            }
        })
    }
}

/// Removes an attempt's worktrees, and whatever a host has kept of it. Returns why some had to stay.
fn free_space(sealed: &Project, id: &RunId) -> Result<Vec<String>> {
    Handle::current().block_on(remote::release(sealed, id))?;
    Ok(sealed.collect_garbage()?.problems)
}

/// Returns the task folder's canonical path, and a lock on it.
fn lock_task_folder(folder: &Path) -> Result<(PathBuf, File)> {
    let name = folder.display();
    let opened = folder.canonicalize().and_then(|path| Ok((File::open(&path)?, path)));
    let (lock, path) = opened
        .map_err(|cause| Error::Usage(format!("can't open {name}: {cause}; check the path")))?;
    lock.try_lock().map_err(|cause| {
        Error::Usage(format!(
            "can't lock {name}: {cause}; if another evaluation is using it, wait for that to end"
        ))
    })?;
    Ok((path, lock))
}
