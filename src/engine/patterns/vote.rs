//! A mediator frames what is in dispute, and the voters vote until an option has a majority.
//!
//! A vote can weigh the work itself. Then its first option passes the work and every other fails
//! it. The hub says so on the ballot, so no mediator's wording changes what a vote counts for.

use super::{Duty, Move, Pass};
use crate::catalog::Pattern;
use crate::text::count;

pub fn next(pass: Pass, mediator: &String, voters: &[String]) -> Move {
    let polls = pass.polls().count();
    match pass.rounds {
        [] => Move::all([mediator], Duty::Mediate),
        [.., last] if !pass.passed(last).any(|passed| passed) => Move::GiveUp,
        _ if pass.ballot().is_none_or(|ballot| ballot.options.is_empty()) => Move::Done,
        _ if pass.winner().is_some() => Move::Done,
        _ if polls < pass.stage.max_rounds => Move::all(voters, Duty::Vote),
        _ => Move::Unsettled(format!("no option has a majority after {}", count(polls, "round"))),
    }
}

impl Pass<'_> {
    /// Whether its votes are on the work: it can send that back, or is a vote after a review.
    pub fn weighs_work(self) -> bool {
        let mut before = self.run.team.stages[..self.index].iter().rev();
        let input = before.find(|stage| !matches!(stage.pattern, Pattern::Command { .. }));
        let sends_back = self.stage.on_fail.is_some();
        match self.stage.pattern {
            Pattern::Vote { .. } => sends_back || input.is_some_and(|stage| stage.is_review()),
            Pattern::Debate { .. } => sends_back,
            _ => false,
        }
    }

    /// What an option does to the work, in the hub's own word.
    pub fn effect_of(self, option: usize) -> Option<&'static str> {
        self.weighs_work().then_some(if option == 0 { "Pass" } else { "Fail" })
    }

    /// Why the work fails by a count, in this pass or in those that looked at the same work just
    /// before it. The latest count stands, and no single agent overrules it.
    pub(in crate::engine) fn counted_against(self) -> Option<String> {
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
