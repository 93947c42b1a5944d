//! Decides whether the work passes its reviews and votes. A missing review never counts as a pass.

use crate::engine::patterns::Delegation;
use crate::engine::{RequiredOutput, Run, StageRun, StepId, StepResult};

impl Run {
    /// Why the run's result hasn't passed its reviews, if it hasn't.
    pub fn objection(&self) -> Option<String> {
        self.latest_stage_run()?.objection().or_else(|| {
            let mut absent =
                self.current_stage_runs().into_iter().flat_map(StageRun::absent_reviewers);
            absent.next().map(|job| self.describe_absence(job))
        })
    }

    fn describe_absence(&self, reviewer: StepId) -> String {
        let was_skipped = self.job_result(reviewer) == Some(&StepResult::Skipped);
        let how = if was_skipped { "was skipped" } else { "gave no result" };
        format!("the review is incomplete: {} {how}", self[reviewer].label())
    }

    /// The latest stage run that ended in a review.
    pub fn last_review(&self) -> Option<StageRun<'_>> {
        let gave_review = |stage_run: &StageRun| {
            stage_run.is_review()
                && stage_run.outputs().into_iter().any(|job| self.review(job).is_some())
        };
        self.current_stage_runs()
            .into_iter()
            .filter(gave_review)
            .max_by_key(|stage_run| stage_run.start)
    }
}

impl StageRun<'_> {
    /// Whether the stage's ballot is about passing or failing the work.
    pub fn votes_on_work(self) -> bool {
        self.stage.pattern.votes_on_work(self)
    }

    /// Whether the work passes or fails in this stage.
    pub(in crate::engine) fn gives_verdict(self) -> bool {
        // A vote that can't send work back leaves the verdict to a later stage, which its count binds.
        let is_last = self.index + 1 == self.run.team.stages.len();
        self.stage.required_output == Some(RequiredOutput::Verdict)
            || self.stage.pattern.gives_verdict()
            || (self.votes_on_work() && (self.stage.on_fail.is_some() || is_last))
    }

    /// Why the stage doesn't let the work go on, if it doesn't.
    pub fn objection(self) -> Option<String> {
        if !self.gives_verdict() {
            return None;
        }
        self.failing_review().or_else(|| self.failing_majority()).or_else(|| self.inconclusive())
    }

    /// Why the stage fails the work although its own judge passes it, if that is so.
    pub fn overruling(self) -> Option<String> {
        let judge_passes = self.stage.required_output == Some(RequiredOutput::Verdict)
            && self.failing_review().is_none();
        if judge_passes { self.failing_majority() } else { None }
    }

    /// Why the stage has ended with no verdict to go by, if it has.
    pub fn inconclusive(self) -> Option<String> {
        if self.has_ended() { self.stage.pattern.inconclusive_reason(self) } else { None }
    }

    /// Names a reviewer that failed. One that the operator skipped or cancelled doesn't count here:
    /// the run goes on without it, and only its result is blocked.
    pub(in crate::engine) fn failed_reviewer(self) -> Option<String> {
        let has_failed =
            |job: &StepId| matches!(self.run.job_result(*job), Some(StepResult::Failed { .. }));
        self.absent_reviewers()
            .into_iter()
            .find(has_failed)
            .map(|job| self.run.describe_absence(job))
    }

    /// The jobs of a review that ended without a result.
    fn absent_reviewers(self) -> Vec<StepId> {
        if !self.is_review() {
            return Vec::new();
        }
        let run = self.run;
        // A skipped delegate leaves a gap only if it was among the last picks from a pool.
        let made_last_pick = |requester: StepId| {
            matches!(run.policy(&run[requester]).delegation, Delegation::PickFrom(_))
                && run.job(requester).skip(1).all(|later| later.history.plan.is_none())
        };
        let delegates = self.missing_delegates().into_iter().filter(|job| {
            run.job_result(*job) != Some(&StepResult::Skipped)
                || run[*job].requester().is_some_and(made_last_pick)
        });
        self.jobs_without_result()
            .filter(|job| self.stage.pattern.is_reviewer(self, *job))
            .chain(delegates)
            .collect()
    }

    /// Why the stage's own review fails the work, if it does.
    fn failing_review(self) -> Option<String> {
        self.stage.pattern.objection(self).or_else(|| {
            self.outputs().into_iter().find_map(|job| {
                let review = self.run.review(job).filter(|review| review.blocks())?;
                let why =
                    review.high().next().map(|finding| format!(": {finding}")).unwrap_or_default();
                Some(format!("{} fails the work{why}", self.run[job].label()))
            })
        })
    }

    /// Why a majority fails the work, in this stage or in those that looked at the same work just
    /// before it. The latest majority stands, and no single agent overrules it.
    fn failing_majority(self) -> Option<String> {
        let left_work_unchanged = |stage_run: &Self| {
            let is_command = stage_run.stage.pattern.command().is_some();
            (stage_run.is_review() || stage_run.votes_on_work() || is_command)
                && stage_run.jobs().all(|job| self.run.job_files(job).is_empty())
        };
        // Before a stage that began again, there was another version of the work.
        let earlier_look = |stage_run: &Self| {
            stage_run
                .previous()
                .filter(|earlier| left_work_unchanged(stage_run) && earlier.index < stage_run.index)
        };
        let mut looks = std::iter::successors(Some(self), earlier_look);
        looks.find_map(|stage_run| stage_run.stage.pattern.majority_verdict(stage_run))?.err()
    }
}
