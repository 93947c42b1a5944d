//! The one rule for whether a run has passed.
//!
//! A run passes only if nothing that was asked for is missing, and the check has passed on exactly
//! the files that `apply` would bring. Exit codes, listings, hooks, the app and `apply` all ask
//! [`Run::verdict`], and none of them judges a run by itself.

pub(super) mod caveats;
pub(super) mod checks;
pub(super) mod repair;
pub(super) mod reviews;
pub(super) mod test_files;

use std::fmt;

use super::StepStatus;
use super::{CheckObstacle, RoundPhase, Run, StageRun, Step, StepId, StepResult};
use crate::markdown::code_span;
use crate::text::{headline, list};
use crate::turn::Access;

/// How a completed run came out.
#[derive(Clone, Debug, PartialEq)]
pub enum RunVerdict {
    /// Nothing is missing, and this command has passed on the result.
    Passed {
        check: String,
    },
    /// Nothing is missing, but no check vouches for the result.
    Untested(NoCheck),
    Blocked(Blocker),
}

/// Why a run needed no check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoCheck {
    NotConfigured,
    ReadOnly,
    /// The run only reviews a change, and something in the check's environment made it fail.
    Obstructed,
}

/// Why a completed run has not passed.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    /// A review, a vote or a consensus loop's rules stand against the work, for this reason.
    Objection(String),
    CheckFailed {
        error: String,
        obstacle: Option<CheckObstacle>,
        failed_before: bool,
    },
    /// The check was skipped or cancelled, or never ran on the result.
    NotChecked,
    CommandSkipped {
        step: StepId,
        command: String,
    },
    /// A delegate, or a branch of a fan-out, gave no result and nobody made up for it.
    WorkMissing {
        step: StepId,
        agent: String,
        status: StepStatus,
    },
}

impl RunVerdict {
    /// One of `passed`, `untested` and `blocked`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Passed { .. } => "passed",
            Self::Untested(_) => "untested",
            Self::Blocked(_) => "blocked",
        }
    }

    pub fn blocker(&self) -> Option<&Blocker> {
        match self {
            Self::Blocked(blocker) => Some(blocker),
            Self::Passed { .. } | Self::Untested(_) => None,
        }
    }
}

impl Run {
    /// The run's verdict, or `None` until the run has completed.
    pub fn verdict(&self) -> Option<RunVerdict> {
        self.is_completed().then(|| self.compute_verdict())
    }

    /// The verdict on the run's last round, all of whose jobs have ended.
    pub(super) fn compute_verdict(&self) -> RunVerdict {
        let stage_runs = self.current_stage_runs();
        let blocker = (self.objection().map(Blocker::Objection))
            .or_else(|| self.check_blocker())
            .or_else(|| stage_runs.iter().find_map(|stage_run| stage_run.skipped_command()))
            .or_else(|| stage_runs.iter().find_map(|stage_run| stage_run.missing_work()))
            .or_else(|| self.unfinished_follow_up())
            .or_else(|| self.unjudged_change().map(Blocker::Objection));
        match (blocker, &self.settings.check) {
            (Some(blocker), _) => RunVerdict::Blocked(blocker),
            (None, None) => RunVerdict::Untested(NoCheck::NotConfigured),
            (None, Some(check)) if self.check_of_result().is_some_and(Step::is_completed) => {
                RunVerdict::Passed { check: check.clone() }
            }
            (None, Some(_)) if self.check_of_result().is_some_and(Step::has_failed) => {
                RunVerdict::Untested(NoCheck::Obstructed)
            }
            (None, Some(_)) => RunVerdict::Untested(NoCheck::ReadOnly),
        }
    }

    /// Why the check blocks the run. `None` if it has passed on the result, or the run needs none.
    pub(super) fn check_blocker(&self) -> Option<Blocker> {
        match self.check_of_result().filter(|check| check.has_run()) {
            // Such a failure says nothing about the change that is being reviewed.
            Some(check)
                if self.review_check().is_some()
                    && !self.needs_check()
                    && self.obstacle_of(check).is_some() =>
            {
                None
            }
            Some(check) => self.failure_of(check),
            None => self.needs_check().then_some(Blocker::NotChecked),
        }
    }

    /// Why the run's changes should be applied only by force. A run that hasn't completed has no
    /// verdict, but the latest check of its work may have failed.
    pub fn apply_blocker(&self) -> Option<Blocker> {
        if let Some(verdict) = self.verdict() {
            return verdict.blocker().cloned();
        }
        let is_of_work = |step: &&Step| self.is_project_check(step) && !self.is_baseline(step.id);
        self.failure_of(
            self.result_steps().filter(is_of_work).filter(|step| step.has_run()).last()?,
        )
    }

    fn failure_of(&self, check: &Step) -> Option<Blocker> {
        let Some(StepResult::Failed { error }) = check.result() else { return None };
        Some(Blocker::CheckFailed {
            error: error.clone(),
            obstacle: self.obstacle_of(check).cloned(),
            failed_before: self.check_before().is_some_and(Step::has_failed),
        })
    }

    /// What the operator should know before relying on the verdict, as one sentence each.
    pub fn verdict_details(&self) -> Vec<String> {
        if self.verdict().is_none() {
            return Vec::new();
        }
        let mut details = Vec::new();
        if let Some(check) = self.check_of_result().filter(|check| check.has_run()) {
            let before = self.check_before().filter(|before| before.id != check.id);
            details
                .extend(before.map(|step| format!("Before the change: {}", step.check_summary())));
            let when =
                if self.is_baseline(check.id) { "With no change" } else { "After the change" };
            details.push(format!("{when}: {}", check.check_summary()));
            details.extend(self.caveats());
            if check.has_failed() && self.has_repair_given_up() {
                details.push("The failure went back to the agent, who changed nothing.".to_owned());
            }
            if check.is_completed() && self.workspace.is_in_place() {
                let remark = "The check ran in your folder, where it can use old build output.";
                details.push(remark.to_owned());
            }
        }
        details.extend(self.fixed_after_review());
        let stages = self.current_stage_runs().into_iter().flat_map(StageRun::outputs);
        let skipped = stages.filter(|job| {
            self[*job].agent().is_some() && self.job_result(*job) == Some(&StepResult::Skipped)
        });
        details
            .extend(skipped.map(|job| format!("You skipped {} (step {job}).", self[job].name())));
        details
    }

    /// A warning, if an agent changed files to fix the check after a stage had judged them.
    fn fixed_after_review(&self) -> Option<String> {
        let last = self.latest_stage_run()?;
        let is_command = last.stage.pattern.command().is_some();
        let later = self.rounds[last.start + last.rounds.len()..].iter();
        let repairs =
            later.filter(|round| round.phase == RoundPhase::Repair).flat_map(|round| &round.jobs);
        let files: Vec<_> = repairs.flat_map(|job| self.job_files(*job)).collect();
        let stage = last.index + 1;
        ((last.is_review() || is_command) && !files.is_empty()).then(|| {
            format!(
                "Stage {stage} never saw the fix for the check, which changed {}.",
                list(&files)
            )
        })
    }
}

impl Step {
    /// How a check came out, with the test runner's own count if it printed one.
    pub fn check_summary(&self) -> String {
        let outcome = if self.is_completed() { "the check passes" } else { "the check fails" };
        match self.history.check.as_ref().and_then(|report| report.summary.as_ref()) {
            Some(summary) => format!("{outcome} ({summary})"),
            None => outcome.to_owned(),
        }
    }
}

impl StageRun<'_> {
    fn skipped_command(self) -> Option<Blocker> {
        let command = self.stage.pattern.command()?;
        let step = self.jobs_without_result().find(|job| !self.run[*job].has_run())?;
        Some(Blocker::CommandSkipped { step, command: command.to_owned() })
    }

    fn missing_work(self) -> Option<Blocker> {
        let run = self.run;
        // A consensus loop's earlier iterations have been judged, and sent back.
        let jobs =
            if self.stage.pattern.has_gate() { self.outputs() } else { self.jobs().collect() };
        let splits_work = self.stage.pattern.splits_work();
        let mut kept = jobs.into_iter().filter(|job| run.is_part_of_result(&run[*job]));
        let missing = kept.find_map(|job| {
            if splits_work && run.is_left_undone(job) {
                Some(job)
            } else {
                run.undone_delegate(job)
            }
        })?;
        Some(run.work_missing(missing))
    }
}

impl Run {
    fn work_missing(&self, job: StepId) -> Blocker {
        let agent = self[job].name().to_owned();
        Blocker::WorkMissing { step: job, agent, status: self.last_of(job).status() }
    }

    /// Why the latest follow-up blocks the run, if it or one of its delegates gave no result.
    fn unfinished_follow_up(&self) -> Option<Blocker> {
        let job = self.follow_ups().filter(|job| self.is_part_of_result(job)).last()?.id;
        let missing = if self.is_left_undone(job) { job } else { self.undone_delegate(job)? };
        Some(self.work_missing(missing))
    }

    /// Finds a direct or indirect delegate of the job that failed or was blocked, and that nobody
    /// made up for.
    fn undone_delegate(&self, job: StepId) -> Option<StepId> {
        let mut planners = self.job(job).filter(|step| step.history.plan.is_some());
        planners.find_map(|planner| {
            let since_results: Vec<_> = self.job(self.results_receiver(planner.id)?.id).collect();
            let delegates = planner.history.delegates.iter();
            let mut undone = delegates.filter_map(|&delegate| {
                if self.is_left_undone(delegate) {
                    Some(delegate)
                } else {
                    self.undone_delegate(delegate)
                }
            });
            undone.find(|undone| !self.makes_up_for(&since_results, &self[*undone]))
        })
    }

    /// Whether a lead's steps, after it has heard of a failure, have dealt with it: by changing
    /// files, by asking the same agent again, or by any new plan if that agent only reads.
    fn makes_up_for(&self, steps: &[&Step], undone: &Step) -> bool {
        steps.iter().filter(|step| step.is_completed()).any(|step| {
            let replaces = |delegate: &StepId| {
                self.access(undone) != Access::Write
                    || self[*delegate].name() == undone.name()
                    || !self.job_files(*delegate).is_empty()
            };
            !step.files().is_empty() || step.history.delegates.iter().any(replaces)
        })
    }

    /// Whether the job failed or was blocked, and the operator has added no step to make up for it.
    fn is_left_undone(&self, job: StepId) -> bool {
        let result = self.job_result(job);
        let mut added = self.rounds.iter().flat_map(|round| &round.added);
        matches!(result, Some(StepResult::Failed { .. } | StepResult::Blocked { .. }))
            && !added
                .any(|step| *step > job && self.job_result(*step) == Some(&StepResult::Completed))
    }
}

/// The verdict's name, and its reason.
impl fmt::Display for RunVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.name())?;
        match self {
            Self::Passed { check } => {
                write!(f, "{} passes on the result", code_span(&headline(check, 120)))
            }
            Self::Untested(NoCheck::NotConfigured) => f.write_str("no check is configured"),
            Self::Untested(NoCheck::ReadOnly) => {
                f.write_str("the team changes no files, so the check didn't run")
            }
            Self::Untested(NoCheck::Obstructed) => {
                f.write_str("the check failed for a reason that may lie outside the change")
            }
            Self::Blocked(blocker) => blocker.fmt(f),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objection(reason) => f.write_str(reason),
            Self::CheckFailed { error, obstacle, failed_before } => {
                write!(f, "the check fails: {error}")?;
                match obstacle {
                    Some(obstacle) => write!(f, ". {obstacle}"),
                    None if *failed_before => f.write_str(". It failed before the run, too"),
                    None => Ok(()),
                }
            }
            Self::NotChecked => f.write_str("the check hasn't run on the result"),
            Self::CommandSkipped { step, command } => {
                write!(
                    f,
                    "the team's command {} (step {step}) didn't run",
                    code_span(&headline(command, 120))
                )
            }
            Self::WorkMissing { step, agent, status } => {
                write!(f, "the work of {agent} (step {step}, {status}) is missing")
            }
        }
    }
}

/// Describes the obstacle, and what the operator can do about it.
impl fmt::Display for CheckObstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetupFailed => f.write_str(
                "Fix `workspace.setup` in the config, or the files that it installs from",
            ),
            Self::SandboxDenied(line) => write!(
                f,
                "The sandbox may have denied it ({}); [sandbox] in the config opens paths, hosts and ports",
                headline(line, 200)
            ),
            Self::CommandUnavailable => f.write_str(
                "A command can't be found or started; install it with `workspace.setup`, or give \
                 another check with `resume --check`",
            ),
        }
    }
}
