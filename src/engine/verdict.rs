//! Whether the work passes its reviews and votes. What is missing never counts as a yes.

use super::{Ending, Pass, Run};
use crate::catalog::{Owes, Pattern};

impl Run {
    /// Why the stages' verdict is against the result, if it is. A review that lacks a reviewer is no pass.
    pub fn objection(&self) -> Option<String> {
        let reviews = self.standing_passes().into_iter().filter(|pass| pass.is_review());
        let absent = reviews
            .flat_map(|pass| pass.missing().chain(pass.missing_delegates()))
            .find(|job| self.job_ending(*job) != Some(&Ending::Skipped));
        let absent = absent.map(|job| {
            format!("the review is incomplete: {} (step {job}) gave no result", self[job].name())
        });
        // With its judge skipped, the last review that was given stands.
        let unjudged = self.last_review().filter(|review| {
            let is_judged_later =
                |pass: &Pass| pass.index > review.index && pass.stage.owes == Some(Owes::Verdict);
            self.standing_passes().iter().any(is_judged_later)
        });
        self.latest_pass()?.objection().or(absent).or_else(|| unjudged?.fault())
    }

    /// The latest pass that ended in a review.
    pub fn last_review(&self) -> Option<Pass<'_>> {
        let gave_one =
            |pass: &Pass| pass.outputs().into_iter().any(|job| self.review(job).is_some());
        let reviews = self.standing_passes().into_iter().filter(|pass| pass.is_review());
        reviews.filter(gave_one).max_by_key(|pass| pass.start)
    }
}

impl Pass<'_> {
    /// Why the stage's verdict is `fail`.
    pub fn objection(self) -> Option<String> {
        // A vote with no way back leaves the verdict to a later stage, which its count binds.
        let is_last = self.index + 1 == self.run.team.stages.len();
        let decides = self.stage.owes == Some(Owes::Verdict)
            || (self.weighs_work() && (self.stage.on_fail.is_some() || is_last));
        decides.then(|| self.fault().or_else(|| self.counted_against()))?
    }

    /// Why the stage fails the work although its own judge doesn't.
    pub fn overruling(self) -> Option<String> {
        self.objection().filter(|_| self.is_review() && self.fault().is_none())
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
