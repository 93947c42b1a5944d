//! The steps that run the project's check, and what each of them is evidence for.
//!
//! The check runs on the untouched tree (the *baseline*), before a lead is given its delegates'
//! results, before the stages that review the work, and on the result. It is left out wherever it
//! has already run on the same commit.

use serde::{Deserialize, Serialize};

use crate::engine::patterns::{JobAction, PlannedJob};
use crate::engine::{
    ContinuationKind, Engine, Event, Round, RoundPhase, Run, Step, StepId, StepKind, StepOrigin,
    StepResult, StepRole, StepSpec,
};
use crate::turn::{Access, Commit};

/// What the hub observed while it ran the project's check, beyond its output and exit status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    /// The commit that the check ran on last. It includes any rewrites that were kept.
    pub commit: Commit,
    /// The id of that commit's tree, which is equal for any two commits with the same files.
    pub tree: String,
    /// The test runner's own count, such as `684 passed, 53 skipped`.
    pub summary: Option<String>,
    /// The existing tests and test settings that the run has changed.
    pub changed_tests: Vec<String>,
    /// The run's changed files that a failing check names in its output.
    pub named_files: Vec<String>,
    /// The tracked files that the check rewrote as it ran, where the rewrites were not kept.
    pub dropped_rewrites: Vec<String>,
    /// Set if the check failed for a reason that may have nothing to do with the code.
    pub obstacle: Option<CheckObstacle>,
}

/// Something in a check's environment that made it fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckObstacle {
    SetupFailed,
    /// What was denied, or the line of output that reports it.
    SandboxDenied(String),
    /// The shell could not find or start the command.
    CommandUnavailable,
}

impl Step {
    /// The command line of a check step, a gate or a command stage.
    pub fn command(&self) -> Option<&str> {
        match &self.spec.kind {
            StepKind::Check { command } | StepKind::Gate { check: Some(command) } => Some(command),
            StepKind::Gate { check: None }
            | StepKind::Agent { .. }
            | StepKind::CrossCheck { .. }
            | StepKind::Script { .. }
            | StepKind::Merge
            | StepKind::Operator { .. }
            | StepKind::Rebase { .. } => None,
        }
    }

    /// Whether the step runs a check, a check with another contestant's tests, or a command stage.
    pub(in crate::engine) fn runs_tests(&self) -> bool {
        self.command().is_some() || matches!(self.spec.kind, StepKind::CrossCheck { .. })
    }

    /// Whether the step ran to its end, as opposed to being open, skipped or cancelled.
    pub fn has_run(&self) -> bool {
        matches!(self.result(), Some(StepResult::Completed | StepResult::Failed { .. }))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result(), Some(StepResult::Failed { .. }))
    }
}

impl Run {
    /// Whether the step runs the check that is configured now. A command stage that has the same
    /// command line counts too.
    pub fn is_project_check(&self, step: &Step) -> bool {
        step.command().is_some_and(|command| self.settings.check.as_deref() == Some(command))
    }

    /// The step that checks the untouched tree. It runs beside the first stage, except in place.
    pub fn baseline(&self) -> Option<&Step> {
        let round = self.rounds.first().filter(|round| round.phase == RoundPhase::Baseline)?;
        self.step(*round.jobs.first()?)
    }

    pub fn is_baseline(&self, step: StepId) -> bool {
        self.baseline().is_some_and(|baseline| baseline.id == step)
    }

    /// The step that checks the change under review before any reviewer starts. A team that also
    /// changes files has a baseline instead.
    pub fn review_check(&self) -> Option<&Step> {
        let round = self.rounds.first().filter(|round| round.phase == RoundPhase::Check)?;
        self.step(*round.jobs.first()?)
    }

    /// The baseline, if it has run with the check that is configured now, and on the files that
    /// the run's changes count from.
    pub fn check_before(&self) -> Option<&Step> {
        let baseline = self.baseline().filter(|_| !self.is_rebased())?;
        (baseline.has_run() && self.is_project_check(baseline)).then_some(baseline)
    }

    /// The latest check whose subject is exactly the files that the run has now, between two
    /// rounds. It may have been skipped.
    pub fn check_of_result(&self) -> Option<&Step> {
        let result = self.heads_after_last_round();
        let checks = self.live_steps().filter(|step| self.is_project_check(step));
        checks.filter(|step| step.result().is_some() && step.history.final_commits == result).last()
    }

    /// The latest check that has run on exactly the files that the step starts from.
    pub fn check_of_input(&self, step: &Step) -> Option<&Step> {
        let input = if self.workspace.is_in_place() { self.heads() } else { self.parents(step) };
        let checks = self.live_steps().filter(|step| self.is_project_check(step));
        checks.filter(|step| step.has_run() && step.history.final_commits == input).last()
    }

    /// Whether the run can pass only if the check does. A team that only reads needs no check,
    /// unless the run holds changes from elsewhere, such as an earlier run's.
    pub(in crate::engine) fn needs_check(&self) -> bool {
        let writes = |step: &Step| step.agent().is_some() && self.access(step) == Access::Write;
        self.settings.check.is_some()
            && (self.baseline().is_some()
                || self.heads_after_last_round().iter().ne(self.workspace.base())
                || self.live_steps().any(writes))
    }

    /// Whether resuming a completed run with this check could change its verdict: the check has
    /// not passed, or it is another one.
    pub fn can_check_again(&self, check: Option<&str>) -> bool {
        self.check_blocker().is_some() || self.settings.check.as_deref() != check
    }

    /// The checks that have passed in this run, in any take. A check of the same files by the same
    /// command needn't run again.
    pub fn passed_checks(&self) -> impl Iterator<Item = (&Step, &CheckReport)> {
        let superseded = self.rewinds.superseded_takes();
        let passed = self.live_steps().chain(superseded).filter(|step| step.is_completed());
        passed.filter_map(|step| Some((step, step.history.check.as_ref()?)))
    }

    /// The check that a step was planned to act on: the one that comes with a lead's results, or
    /// the one whose failure is to be fixed.
    pub fn check_for(&self, step: &Step) -> Option<&Step> {
        let mut after = step.spec.after.iter().map(|job| &self[*job]);
        after.rfind(|job| job.command().is_some() && job.has_run())
    }

    /// What makes the failure of a check the operator's to deal with, and not an agent's.
    pub(in crate::engine) fn obstacle_of<'a>(&self, check: &'a Step) -> Option<&'a CheckObstacle> {
        let obstacle = check.history.check.as_ref()?.obstacle.as_ref()?;
        // A command that ran on the untouched tree is missing now because the work removed it.
        let ran_before = self.check_before().is_some_and(Step::is_completed);
        (*obstacle != CheckObstacle::CommandUnavailable || !ran_before).then_some(obstacle)
    }

    /// Whether the round is the baseline, and the round after it didn't wait for it.
    pub(in crate::engine) fn ran_alongside(&self, round: &Round) -> bool {
        let next = self.rounds.get(1).and_then(|next| next.jobs.first());
        let waited =
            |job: &StepId| self[*job].spec.after.iter().any(|parent| round.jobs.contains(parent));
        round.phase == RoundPhase::Baseline && next.is_some_and(|job| !waited(job))
    }

    /// The steps whose work must be checked before this step starts. `None` unless it gives a lead
    /// the results of delegates that changed files, and no check of that work is planned yet.
    fn unchecked_results(&self, step: &Step) -> Option<Vec<StepId>> {
        let StepOrigin::Continues { of, with: ContinuationKind::Results } = step.spec.origin else {
            return None;
        };
        if step.spec.depth > 0 || !step.history.spans.is_empty() {
            return None;
        }
        let mut delegates = self[of].history.delegates.iter();
        if delegates.all(|job| self.job_files(*job).is_empty()) {
            return None;
        }
        let (checks, work): (Vec<_>, Vec<_>) = self
            .depends_on(step)
            .into_iter()
            .partition(|id| matches!(self[*id].spec.origin, StepOrigin::ResultsCheck { .. }));
        let covers = |check: &StepId| self[*check].spec.origin.between() == Some(&work);
        (!checks.iter().any(covers)).then_some(work)
    }
}

impl Engine {
    /// A job that runs the project's check, if one is configured.
    pub(in crate::engine) fn project_check(&self) -> Option<PlannedJob> {
        let command = self.run.settings.check.clone()?;
        Some(PlannedJob::new(JobAction::Command(command), StepRole::Work))
    }

    /// Makes a lead wait for a check of its delegates' work, so that it knows the outcome when it
    /// sums up. Returns whether the step now waits for one.
    pub(in crate::engine) fn check_results_first(&mut self, id: StepId) -> bool {
        let step = &self.run[id];
        let Some(command) = self.run.settings.check.clone() else { return false };
        let kind = StepKind::Check { command };
        let Some(between) = self.run.unchecked_results(step) else { return false };
        let check = self.plan_step(StepSpec {
            kind,
            origin: StepOrigin::ResultsCheck { between },
            role: StepRole::Work,
            after: self.run.baseline().map(|baseline| baseline.id).into_iter().collect(),
            resumes: None,
            ..step.spec
        });
        self.emit(Event::StepJoined { step: check, waiter: id });
        true
    }
}
