//! The ballot of a vote or a debate, and how its rounds of votes come out.
//!
//! A vote can weigh the work itself. Then its first option passes the work and every other fails
//! it. The mediator says which is which, and the hub spells that out on the ballot.

use std::sync::LazyLock;

use super::{Pattern, Round, StageRun, StepId, StepResult, StepRole};
use crate::protocol::Ballot;

/// How one round of votes came out.
pub struct Tally {
    /// For each option.
    pub votes: Vec<usize>,
    pub seats: usize,
}

impl Tally {
    /// The option that more than half of all seats chose, so that a missing vote helps none.
    pub fn winner(&self) -> Option<usize> {
        self.votes.iter().position(|votes| votes * 2 > self.seats)
    }
}

impl<'a> StageRun<'a> {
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

    pub fn ballot(self) -> Option<&'a Ballot> {
        static PLAIN: LazyLock<Ballot> = LazyLock::new(|| Ballot {
            question: "Can the work be accepted as it is?".to_owned(),
            options: vec!["Yes".to_owned(), "No".to_owned()],
        });
        let framing = self.jobs().next()?;
        // To skip the mediator is not to skip the vote that gives the verdict.
        let is_owed = self.weighs_work()
            && self.decides()
            && self.run.job_result(framing) == Some(&StepResult::Skipped);
        self.run.ballot(framing).or(is_owed.then(|| &*PLAIN))
    }

    /// The rounds in which votes were cast.
    pub fn polls(self) -> impl DoubleEndedIterator<Item = &'a Round> {
        let votes = move |job: &StepId| {
            matches!(self.run[*job].spec.role, StepRole::Vote | StepRole::Rule { .. })
        };
        self.rounds.iter().filter(move |round| round.jobs.first().is_some_and(votes))
    }

    pub fn tally(self, poll: &Round) -> Tally {
        let cast = |option| {
            poll.jobs
                .iter()
                .filter(|job| self.run.vote(**job).is_some_and(|vote| vote.option == Some(option)))
                .count()
        };
        let options = self.ballot().map_or(0, |ballot| ballot.options.len());
        Tally { votes: (0..options).map(cast).collect(), seats: poll.jobs.len() }
    }

    /// The option that has won.
    pub fn winner(self) -> Option<usize> {
        self.tally(self.polls().next_back()?).winner()
    }
}
