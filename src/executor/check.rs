//! Runs the project's check, and reports exactly which files its outcome is evidence for.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::sync::Arc;

use super::checkout::{self, StepWorkspace};
use super::command::CommandResult;
use super::manifest::test_settings;
use super::test_summary::test_summary;
use super::{Attempt, Result, blocking};
use crate::engine::{
    AttemptResult, Change, CheckObstacle, CheckReport, Run, Step, StepId, StepUpdate,
    bears_on_check, is_test_setting,
};
use crate::store::{self, Journal};
use crate::text::{decode, headline, list};
use crate::turn::{Activity, Commit, Failure};
use crate::workspace::{self, ChangeKind, CleanupMode, FileChange, Repo, is_lockfile};

/// How many times one step runs a check that keeps rewriting the run's files.
const MAX_CHECK_RUNS: usize = 3;
/// The most paths in one list of a report.
const MAX_LISTED: usize = 200;

/// What an attempt needs to know to run the project's check.
#[derive(Clone)]
pub(crate) struct CheckRequest {
    pub command: String,
    /// The commit that the run's changes count from.
    base: Option<Commit>,
    /// Whether this is the baseline check. That one only observes, so its rewrites never become
    /// part of the run.
    is_baseline: bool,
    /// Whether this is still the configured check, which the operator may have changed since.
    is_current: bool,
    /// The files that only the hub's own commands have changed, which is not the run's work.
    side_effects: BTreeSet<String>,
    passes: Vec<EarlierPass>,
}

/// An earlier run of the same check that passed. Its result is reused if the files are the same.
#[derive(Clone)]
struct EarlierPass {
    step: StepId,
    report: CheckReport,
    output: String,
}

impl CheckRequest {
    pub fn new(run: &Run, step: &Step, command: &str, journal: &Journal) -> store::Result<Self> {
        let (commands, others): (Vec<_>, Vec<_>) =
            run.live_steps().partition(|step| step.spec.kind.is_command());
        let files_of = |steps: Vec<&Step>| -> BTreeSet<String> {
            steps.into_iter().flat_map(Step::files).map(str::to_owned).collect()
        };
        let in_place = run.workspace.is_in_place();
        let passes = run.passed_checks().filter(|(passed, _)| passed.command() == Some(command));
        let passes = passes.map(|(passed, report)| {
            let output = passed.history.output.as_ref().map(|text| journal.text(text));
            let output = output.transpose()?.unwrap_or_default();
            Ok(EarlierPass { step: passed.id, report: report.clone(), output })
        });
        Ok(Self {
            command: command.to_owned(),
            base: run.workspace.base().cloned(),
            is_current: run.is_project_check(step),
            is_baseline: run.is_baseline(step.id),
            side_effects: if in_place {
                &files_of(commands) - &files_of(others)
            } else {
                BTreeSet::new()
            },
            passes: passes.collect::<store::Result<_>>()?,
        })
    }

    /// For a check that belongs to no run.
    pub fn baseline(command: &str) -> Self {
        Self {
            command: command.to_owned(),
            base: None,
            is_baseline: true,
            is_current: true,
            side_effects: BTreeSet::new(),
            passes: Vec::new(),
        }
    }

    /// Why the run should stop now, if the check's program is missing on the untouched tree. A
    /// script of the project may be missing only because the task is to write it.
    fn cannot_start(&self, result: &CommandResult) -> Option<String> {
        let is_obstacle = self.is_baseline
            && self.is_current
            && result.obstacle == Some(CheckObstacle::CommandUnavailable);
        if !is_obstacle {
            return None;
        }
        let line = result.printed.lines().rfind(|line| line.ends_with("not found"))?;
        Some(format!(
            "the check `{}` can't start: {}. Install that program with `workspace.setup`, or change \
             `workspace.check` in the config, and resume",
            headline(&self.command, 200),
            headline(line, 200)
        ))
    }

    /// The changes that the run has made in `commit`.
    fn work_in(&self, repo: &Repo, commit: &Commit) -> Result<Vec<FileChange>> {
        let mut work = repo.changes(self.base.as_ref().unwrap_or(commit), commit)?;
        work.retain(|file| !self.side_effects.contains(&file.path));
        Ok(work)
    }

    /// The existing tests that `work` changes, and the test settings that it changes or adds.
    fn changed_tests(
        &self,
        repo: &Repo,
        work: &[FileChange],
        commit: &Commit,
    ) -> std::result::Result<Vec<String>, workspace::Error> {
        let source = |commit: &Commit, file: &FileChange| {
            let bytes = repo.contents(commit, OsStr::from_bytes(&file.real_paths[0]))?;
            Ok::<_, workspace::Error>(decode(&bytes).into_owned())
        };
        let mut changed = Vec::new();
        for file in work {
            let path = file.old_path.as_ref().unwrap_or(&file.path);
            let bears = bears_on_check(path, &[&self.command]);
            let is_changed = match (file.kind, &self.base) {
                (ChangeKind::Added, _) => is_test_setting(path),
                (ChangeKind::Modified, Some(base)) if is_test_setting(path) => {
                    let before = test_settings(path, &source(base, file)?);
                    before.is_none() || before != test_settings(path, &source(commit, file)?)
                }
                (ChangeKind::Modified, Some(base)) if !bears && path.ends_with(".rs") => {
                    let before = source(base, file)?;
                    let after = source(commit, file)?;
                    inline_tests(&before).is_some_and(|tests| Some(tests) != inline_tests(&after))
                }
                _ => bears,
            };
            if is_changed {
                changed.push(path.clone());
            }
        }
        Ok(changed)
    }
}

/// The outcome of a check, and the changes that it left.
pub(super) struct CheckResult {
    pub outcome: AttemptResult,
    /// The commit that the step leaves.
    pub commit: Commit,
    pub change: Option<Change>,
}

impl Attempt {
    /// Runs the check. If it rewrites files that the run has changed, as a formatter does, the
    /// rewrites are kept and it runs again, so that its outcome is about the files that are kept.
    pub(super) async fn check(
        &self,
        request: &CheckRequest,
        mut workspace: Arc<StepWorkspace>,
    ) -> Result<CheckResult> {
        if let Some(reused) = self.reuse_pass(request, &workspace).await? {
            return Ok(reused);
        }
        let repo = workspace.repo.clone();
        let before = workspace.work_dir.commit.clone();
        let mut runs_left = if request.is_baseline { 1 } else { MAX_CHECK_RUNS };
        let (result, rewrites) = loop {
            runs_left -= 1;
            let result =
                self.command(&request.command, None, &workspace, CleanupMode::Always).await;
            let result = match result {
                Ok(result) => result,
                Err(failure) => {
                    let change = self.record_in_place(workspace, &before).await?;
                    return Ok(CheckResult {
                        outcome: AttemptResult::Failed(failure),
                        commit: before,
                        change,
                    });
                }
            };
            if let Some(remedy) = request.cannot_start(&result) {
                let change = self.record_in_place(workspace, &before).await?;
                let outcome = AttemptResult::Failed(Failure::Setup(remedy));
                return Ok(CheckResult { outcome, commit: before, change });
            }
            let rewrites = self.rewrites(request, &workspace, &result).await?;
            if rewrites.of_work.is_empty() || runs_left == 0 {
                break (result, rewrites);
            }
            let files: Vec<_> = rewrites.of_work.iter().map(|file| &file.path).collect();
            let notice =
                format!("the check rewrote {}; that is kept, and it runs again", list(&files));
            self.send_update(StepUpdate::Notice(notice)).await;
            workspace = blocking(move || {
                StepWorkspace::keep_rewrites(workspace, &rewrites.after, &rewrites.of_work)
            })
            .await?;
        };

        // In place, every rewrite is in the project already.
        let (commit, dropped_rewrites) = match workspace.worktree {
            Some(_) => (workspace.work_dir.commit.clone(), rewrites.all),
            None => (rewrites.after, Vec::new()),
        };
        let request = request.clone();
        let outcome = result.outcome();
        let (report, change) = blocking(move || {
            let work = request.work_in(&repo, &commit)?;
            let is_named = |path: &&String| {
                result.error.is_some()
                    && result.printed.contains(path.rsplit('/').next().unwrap_or(path))
            };
            let named_files =
                work.iter().map(|file| &file.path).filter(is_named).cloned().collect();
            let report = CheckReport {
                tree: repo.tree_of(&commit)?,
                summary: test_summary(&result.printed),
                changed_tests: capped(request.changed_tests(&repo, &work, &commit)?),
                named_files: capped(named_files),
                dropped_rewrites: capped(dropped_rewrites),
                obstacle: result.obstacle,
                commit: commit.clone(),
            };
            Ok((report, checkout::change_between(&repo, before, commit)?))
        })
        .await?;
        let commit = report.commit.clone();
        self.send_update(StepUpdate::CheckReported(report)).await;
        Ok(CheckResult { outcome, commit, change })
    }

    /// Returns the result of an earlier check that passed on exactly the same files, if there is
    /// one.
    async fn reuse_pass(
        &self,
        request: &CheckRequest,
        workspace: &StepWorkspace,
    ) -> Result<Option<CheckResult>> {
        let repo = workspace.repo.clone();
        let commit = workspace.work_dir.commit.clone();
        let tree = blocking(move || Ok(repo.tree_of(&commit)?)).await?;
        let Some(pass) = request.passes.iter().find(|pass| pass.report.tree == tree) else {
            return Ok(None);
        };
        let commit = workspace.work_dir.commit.clone();
        let output = pass.output.clone();
        self.turn_context.show(Activity::Text { text: output.clone() }).await;
        let notice = format!("the check has passed on the same files in step {}", pass.step);
        self.send_update(StepUpdate::Notice(notice)).await;
        self.send_update(StepUpdate::CheckReported(CheckReport {
            commit: commit.clone(),
            ..pass.report.clone()
        }))
        .await;
        Ok(Some(CheckResult {
            outcome: AttemptResult::Checked { output, error: None },
            commit,
            change: None,
        }))
    }

    async fn rewrites(
        &self,
        request: &CheckRequest,
        workspace: &Arc<StepWorkspace>,
        result: &CommandResult,
    ) -> Result<Rewrites> {
        let after = self.record(workspace.clone()).await?.after;
        let request = request.clone();
        let workspace = workspace.clone();
        let before = result.before.clone();
        blocking(move || {
            let mut rewritten = workspace.repo.changes(&before, &after)?;
            rewritten.retain(|file| file.kind != ChangeKind::Added);
            let all = rewritten.iter().map(|file| file.path.clone()).collect();
            let work = request.work_in(&workspace.repo, &workspace.work_dir.commit)?;
            let work: BTreeSet<_> = work.iter().map(|file| &file.path).collect();
            rewritten.retain(|file| work.contains(&file.path));
            // The set-up's changes count only if they are to lockfiles that follow a manifest.
            let by_setup = workspace.repo.changes(&workspace.work_dir.commit, &before)?;
            rewritten.extend(by_setup.into_iter().filter(|file| is_lockfile(&file.path)));
            Ok(Rewrites { after, all, of_work: rewritten })
        })
        .await
    }
}

/// The tracked files that one run of the check changed or deleted.
struct Rewrites {
    /// The folder as the check left it.
    after: Commit,
    all: Vec<String>,
    /// The rewritten files that count as the run's work: those that the run has changed too, and
    /// lockfiles that the set-up updated.
    of_work: Vec<FileChange>,
}

/// Returns the part of a Rust source file after its first `#[cfg(test)]`.
fn inline_tests(source: &str) -> Option<&str> {
    source.split_once("#[cfg(test)]").map(|(_, tests)| tests)
}

fn capped(mut paths: Vec<String>) -> Vec<String> {
    paths.truncate(MAX_LISTED);
    paths
}
