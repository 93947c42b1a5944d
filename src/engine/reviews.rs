//! Whether the work passes its reviews and votes. What is missing never counts as a yes.

use super::{Pattern, RequiredOutput, Run, StageRun, StepId, StepResult, StepRole};

impl Run {
    /// Why the result hasn't passed, if it hasn't. A review that lacks a reviewer is no pass.
    pub fn objection(&self) -> Option<String> {
        self.latest_stage_run()?.objection().or_else(|| {
            let absent =
                self.current_stage_runs().into_iter().flat_map(StageRun::absent_reviewers).next();
            absent.map(|job| self.absence(job))
        })
    }

    fn absence(&self, job: StepId) -> String {
        let skipped = self.job_result(job) == Some(&StepResult::Skipped);
        let how = if skipped { "was skipped" } else { "gave no result" };
        format!("the review is incomplete: {} (step {job}) {how}", self[job].name())
    }

    /// The latest pass that ended in a review.
    pub fn last_review(&self) -> Option<StageRun<'_>> {
        let gave_one =
            |pass: &StageRun| pass.outputs().into_iter().any(|job| self.review(job).is_some());
        let reviews = self.current_stage_runs().into_iter().filter(|pass| pass.is_review());
        reviews.filter(gave_one).max_by_key(|pass| pass.start)
    }
}

impl StageRun<'_> {
    /// Whether the work passes or fails here.
    pub(super) fn decides(self) -> bool {
        // A vote with no way back leaves the verdict to a later stage, which its count binds.
        let is_last = self.index + 1 == self.run.team.stages.len();
        self.stage.required_output == Some(RequiredOutput::Verdict)
            || (self.weighs_work() && (self.stage.on_fail.is_some() || is_last))
    }

    /// Why the stage doesn't let the work go on.
    pub fn objection(self) -> Option<String> {
        let against = || self.fault().or_else(|| self.counted_against());
        self.decides().then(|| against().or_else(|| self.inconclusive()))?
    }

    /// Why the stage fails the work although its own judge doesn't.
    pub fn overruling(self) -> Option<String> {
        let judge_passes =
            self.stage.required_output == Some(RequiredOutput::Verdict) && self.fault().is_none();
        judge_passes.then(|| self.counted_against())?
    }

    /// Why the stage has ended with no verdict to go by. Past a reviewer that the operator has
    /// skipped or cancelled the run goes on, and only its result is held back.
    pub fn inconclusive(self) -> Option<String> {
        let run = self.run;
        if !self.has_ended() {
            return None;
        }
        if let Pattern::Vote { .. } = self.stage.pattern {
            let is_over = self.polls().count() >= self.stage.max_rounds;
            return (is_over && self.count().is_none())
                .then(|| "the vote on the work has no majority".to_owned());
        }
        let failed = |job: &StepId| matches!(run.job_result(*job), Some(StepResult::Failed { .. }));
        self.absent_reviewers().into_iter().find(failed).map(|job| run.absence(job))
    }

    /// The jobs of a review that ended without a result.
    fn absent_reviewers(self) -> Vec<StepId> {
        if !self.is_review() {
            return Vec::new();
        }
        let run = self.run;
        // At a blackboard, only the last member's last turn is the review.
        let reviews = |job: &StepId| {
            self.stage.judging_member().is_none_or(|last| self.last_turn(last) == Some(*job))
        };
        // A skipped delegate leaves a gap only as one of the experts that a router picked last.
        let is_last_pick = |by: StepId| {
            run[by].spec.role == StepRole::Route
                && run.job(by).skip(1).all(|later| later.history.plan.is_none())
        };
        let delegates = self.missing_delegates().into_iter().filter(|job| {
            run.job_result(*job) != Some(&StepResult::Skipped)
                || run[*job].requester().is_some_and(is_last_pick)
        });
        self.missing().filter(reviews).chain(delegates).collect()
    }

    fn fault(self) -> Option<String> {
        if self.stage.judging_member().is_some_and(|last| self.last_turn(last).is_none()) {
            return Some("the blackboard's last member never woke to give its verdict".to_owned());
        }
        self.outputs().into_iter().find_map(|job| {
            let review = self.run.review(job).filter(|review| review.blocks())?;
            let why =
                review.high().next().map(|finding| format!(": {finding}")).unwrap_or_default();
            Some(format!("{} (step {job}) fails the work{why}", self.run[job].name()))
        })
    }

    /// Why the work fails by a count, in this pass or in those that looked at the same work just
    /// before it. The latest count stands, and no single agent overrules it.
    fn counted_against(self) -> Option<String> {
        let only_looked = |pass: &Self| {
            let is_command = matches!(pass.stage.pattern, Pattern::Command { .. });
            (pass.is_review() || pass.weighs_work() || is_command)
                && pass.jobs().all(|job| self.run.job_files(job).is_empty())
        };
        // Before a pass that began again, there was another version of the work.
        let same_work = |pass: &Self| {
            pass.previous().filter(|earlier| only_looked(pass) && earlier.index < pass.index)
        };
        std::iter::successors(Some(self), same_work).find_map(Self::count)?.err()
    }

    /// `None` unless a majority has passed or failed the work.
    fn count(self) -> Option<Result<(), String>> {
        if let Some(poll) = self.polls().next_back().filter(|_| self.weighs_work()) {
            let tally = self.tally(poll);
            // Voters who differ only on why it fails still fail it together.
            let (against, seats) = (tally.votes.iter().skip(1).sum::<usize>(), tally.seats);
            return match against * 2 > seats {
                true => Some(Err(format!("the vote fails the work, by {against} of {seats}"))),
                false => tally.winner().map(|_| Ok(())),
            };
        }
        // Reviewers who all agree leave a mediator nothing to put to the vote.
        let Pattern::FanOut { .. } = self.stage.pattern else { return None };
        let reviewers = &self.rounds.first()?.jobs;
        let fails = |job: &_| self.run.review(*job).is_some_and(|review| review.blocks());
        (reviewers.len() > 1 && reviewers.iter().all(fails))
            .then(|| Err(format!("all {} reviewers fail the work", reviewers.len())))
    }
}
