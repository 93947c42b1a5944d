//! Decides whether an attempt has solved its task, by running the hidden tests on its changes.

use std::collections::BTreeSet;

use tokio_util::sync::CancellationToken;

use super::attempts::AttemptFolders;
use super::hidden_tests::{Fix, HiddenTests, RunError, SealedGrading, TestRun};
use super::task::{ExpectedResults, Task};
use crate::project::{Project, Result};
use crate::text::{count, headline, list};
use crate::turn::Commit;
use crate::workspace::Repo;

/// How much of a test's name a reason quotes.
const NAME_CHARS: usize = 100;

/// What an attempt changed, as two commits of any private repository. Their paths must be relative
/// to the same folder as those of the user's repository.
#[derive(Clone, Debug)]
pub struct AttemptChanges {
    pub repo: Repo,
    /// The files that the attempt started from.
    pub from: Commit,
    /// The files that the attempt ended with.
    pub to: Commit,
}

/// The result of grading. Reasons are redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grade {
    Solved,
    Unsolved {
        reason: String,
    },
    /// The tests couldn't be run, for a reason that is not the attempt's doing.
    InfrastructureFailure {
        reason: String,
    },
}

/// Grades attempts at the tasks of one project. Clones are cheap.
///
/// Its methods block, so async code calls them through `spawn_blocking`. Several may run at once.
/// They put the solution and the hidden tests into the project's private repository and worktrees,
/// which an attempt must therefore be unable to read.
#[derive(Clone)]
pub struct Grader {
    project: Project,
    /// Where the sealed projects are made in which the tests run.
    sealed_in: Option<AttemptFolders>,
}

impl Grader {
    /// Takes the user's own project. Fails if it has no check, or if its settings aren't trusted.
    pub fn new(project: &Project) -> Result<Self> {
        HiddenTests::check_command(project)?;
        Ok(Self { project: project.clone(), sealed_in: None })
    }

    /// Makes the tests run in sealed projects, so that an attempt's code can't look the solution up
    /// while it is graded.
    pub fn sealed_in(self, folders: AttemptFolders) -> Self {
        Self { sealed_in: Some(folders), ..self }
    }

    /// Grades an attempt's changes. Returns `None` if `cancel` was triggered.
    pub fn grade(
        &self,
        task: &Task,
        changes: &AttemptChanges,
        cancel: &CancellationToken,
    ) -> Option<Grade> {
        self.with_tests(task, cancel, |tests| {
            let run = tests.run(Fix::Attempt(changes))?;
            let Some(reason) = unmet_expectation(&task.expected, &run) else {
                return Ok(Grade::Solved);
            };
            // An obstacle, such as a failed set-up, is the attempt's doing only if the true fix
            // gets past it under the same conditions.
            if run.obstacle.is_some()
                && let Some(failure) = failure_of_true_fix(task, tests, Fix::Solution)?
            {
                return Ok(failure);
            }
            Ok(Grade::Unsolved { reason })
        })
    }

    /// Runs the hidden tests once on the task's true fix, which also downloads its dependencies.
    /// The result is [`Grade::Solved`] if the task can be graded on this machine, and otherwise
    /// [`Grade::InfrastructureFailure`]. Returns `None` if `cancel` was triggered.
    pub fn verify(&self, task: &Task, cancel: &CancellationToken) -> Option<Grade> {
        self.with_tests(task, cancel, |tests| {
            Ok(failure_of_true_fix(task, tests, Fix::SolutionWithLogins)?.unwrap_or(Grade::Solved))
        })
    }

    fn with_tests(
        &self,
        task: &Task,
        cancel: &CancellationToken,
        grade: impl FnOnce(&HiddenTests) -> std::result::Result<Grade, RunError>,
    ) -> Option<Grade> {
        let tests = HiddenTests::open(&self.project, &task.parent, &task.solution, cancel);
        let graded = tests.map_err(RunError::from).and_then(|mut tests| {
            let parent = task.parent.clone();
            tests.sealed = self.sealed_in.clone().map(|folders| SealedGrading { folders, parent });
            grade(&tests)
        });
        match graded {
            // Ctrl-c may have ended a command before the cancellation reached it.
            _ if cancel.is_cancelled() => None,
            Ok(grade) => Some(grade),
            Err(RunError::Cancelled) => None,
            Err(error) => Some(Grade::InfrastructureFailure {
                reason: self.project.redact(error.to_string()),
            }),
        }
    }
}

fn failure_of_true_fix(
    task: &Task,
    tests: &HiddenTests,
    fix: Fix<'_>,
) -> std::result::Result<Option<Grade>, RunError> {
    let reason = unmet_expectation(&task.expected, &tests.run(fix)?);
    Ok(reason.map(|reason| Grade::InfrastructureFailure {
        reason: format!("the task's own commit doesn't solve it on this machine: {reason}"),
    }))
}

/// Returns why a run of the check doesn't solve the task, or `None` if it does.
fn unmet_expectation(expected: &ExpectedResults, run: &TestRun) -> Option<String> {
    let reason = match expected {
        ExpectedResults::Names { check_passes, fail_to_pass, pass_to_pass } => {
            missing_tests(fail_to_pass, "hidden test", run)
                .or_else(|| missing_tests(pass_to_pass, "other test", run))
                .or_else(|| run.failure.clone().filter(|_| *check_passes))
        }
        ExpectedResults::Counts { passed, skipped } => {
            run.failure.clone().or_else(|| match run.evidence.counts {
                None => Some("the check printed no count of tests, so none is known to have run".to_owned()),
                Some(found) if found.passed < *passed || found.skipped > *skipped => Some(format!(
                    "the check counts {} passed and {} skipped, but the task needs {passed} passed and at most {skipped} skipped",
                    found.passed, found.skipped
                )),
                Some(_) => None,
            })
        }
    }?;
    Some(match &run.obstacle {
        Some(obstacle) if run.has_failed_setup => obstacle.clone(),
        Some(obstacle) => format!("{reason}; {obstacle}"),
        None => reason,
    })
}

/// Describes those of the `required` tests that the run doesn't report as passed, if there are any.
fn missing_tests(required: &BTreeSet<String>, noun: &str, run: &TestRun) -> Option<String> {
    let missing = required.difference(&run.evidence.passed);
    let missing: Vec<_> = missing.map(|name| headline(name, NAME_CHARS)).collect();
    (!missing.is_empty()).then(|| {
        let tests = count(missing.len(), noun);
        format!("{tests} failed, didn't run or got skipped: {}", list(&missing))
    })
}
