//! Ballots, the counting of votes, and the text that describes them. The `vote` and `debate`
//! patterns share this module, which is not a pattern itself.
//!
//! A ballot can be about the work itself. Then its first option passes the work, and every other
//! fails it. The agent that frames the ballot says which is which, and the hub spells that out.

use std::sync::LazyLock;

use crate::engine::{Round, Run, StageRun, Step, StepId, StepResult};
use crate::markdown::Sections;
use crate::protocol::{Ballot, StructuredOutput};
use crate::text::count;

/// The most rounds that a vote or a debate may take.
pub const MAX_VOTES: usize = 5;

/// Tells the agent that frames a ballot on the work how to write its options.
pub(super) const PASS_AND_FAIL: &str = "The first begins with `Pass:`, and is the case for accepting the work as it \
is. The second begins with `Fail:`, and is the case against. The hub counts by these labels, so \
make each option a statement that can be read without the question, never a yes or a no.";

/// How one round of votes came out.
pub struct Tally {
    /// The number of votes for each option.
    pub votes: Vec<usize>,
    /// How many agents were asked to vote.
    pub voters: usize,
}

impl Tally {
    /// The option that more than half of all voters chose. A missing vote thus helps no option.
    pub fn winner(&self) -> Option<usize> {
        self.votes.iter().position(|votes| votes * 2 > self.voters)
    }
}

impl<'a> StageRun<'a> {
    /// "Pass" or "Fail" for an option of a ballot on the work, and `None` on any other ballot.
    pub fn effect_of(self, option: usize) -> Option<&'static str> {
        self.votes_on_work().then_some(if option == 0 { "Pass" } else { "Fail" })
    }

    /// The question and the options, which the stage's first job has framed.
    pub fn ballot(self) -> Option<&'a Ballot> {
        static PASS_OR_FAIL: LazyLock<Ballot> = LazyLock::new(|| Ballot {
            question: "Can the work be accepted as it is?".to_owned(),
            options: vec!["Yes".to_owned(), "No".to_owned()],
        });
        let framing = self.jobs().next()?;
        // Skipping the mediator must not skip a vote that gives the verdict.
        let needs_default = self.votes_on_work()
            && self.gives_verdict()
            && self.run.job_result(framing) == Some(&StepResult::Skipped);
        self.run.ballot(framing).or(needs_default.then(|| &*PASS_OR_FAIL))
    }

    /// The rounds in which votes were cast.
    pub fn polls(self) -> impl DoubleEndedIterator<Item = &'a Round> {
        let casts_vote =
            move |job: &StepId| self.stage.pattern.casts_vote(self.run[*job].spec.role);
        self.rounds.iter().filter(move |round| round.jobs.first().is_some_and(casts_vote))
    }

    pub fn tally(self, poll: &Round) -> Tally {
        let choices: Vec<_> =
            poll.jobs.iter().filter_map(|job| self.run.vote(*job)?.option).collect();
        let votes_for = |option| choices.iter().filter(|choice| **choice == option).count();
        let options = self.ballot().map_or(0, |ballot| ballot.options.len());
        Tally { votes: (0..options).map(votes_for).collect(), voters: poll.jobs.len() }
    }

    /// The option that has won the latest poll.
    pub fn winner(self) -> Option<usize> {
        self.tally(self.polls().next_back()?).winner()
    }
}

/// On a ballot about the work, puts the option that passes it first. The error is for the agent.
pub(super) fn order_ballot(
    run: &Run,
    step: &Step,
    output: Option<&mut StructuredOutput>,
) -> Result<(), String> {
    match output {
        Some(StructuredOutput::Ballot(ballot))
            if run.stage_run_of(step.job).is_some_and(StageRun::votes_on_work) =>
        {
            ballot.put_pass_first()
        }
        _ => Ok(()),
    }
}

/// What the latest poll says of the work, if it was about the work and has a majority.
pub(super) fn verdict_on_work(stage_run: StageRun) -> Option<Result<(), String>> {
    let poll = stage_run.polls().next_back()?;
    if !stage_run.votes_on_work() {
        return None;
    }
    let tally = stage_run.tally(poll);
    // Voters who differ only on why the work fails still fail it together.
    let against: usize = tally.votes.iter().skip(1).sum();
    if against * 2 > tally.voters {
        return Some(Err(format!("the vote fails the work, by {against} of {}", tally.voters)));
    }
    tally.winner().map(|_| Ok(()))
}

pub(super) fn round_line(stage_run: StageRun, round: usize) -> String {
    format!("This is round {round} of at most {}.", stage_run.stage.max_rounds)
}

/// The question, and the numbered options.
pub(super) fn ballot_text(stage_run: StageRun) -> String {
    let Some(ballot) = stage_run.ballot() else { return String::new() };
    let numbered = (1..).zip(option_texts(stage_run));
    let options: String =
        numbered.map(|(number, option)| format!("\n{number}. {option}")).collect();
    format!("{}\n{options}", ballot.question).trim().to_owned()
}

fn option_texts(stage_run: StageRun) -> Vec<String> {
    let options = stage_run.ballot().into_iter().flat_map(|ballot| &ballot.options);
    let label = |(index, option): (usize, &String)| match stage_run.effect_of(index) {
        Some(effect) => {
            let not = if index == 0 { "" } else { "not " };
            format!("{effect} (the work is {not}accepted): {option}")
        }
        None => option.clone(),
    };
    options.enumerate().map(label).collect()
}

/// Whether a poll is an ordinary round of votes, or a ruling that was forced to break a tie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PollKind {
    Ordinary,
    TieBreak,
}

/// Describes the ballot, the count of the latest poll, and each vote in that poll.
pub(super) fn report(stage_run: StageRun, latest_poll: PollKind) -> String {
    let Some(poll) = stage_run.polls().next_back() else { return String::new() };
    let tally = stage_run.tally(poll);
    let options = option_texts(stage_run);
    let is_forced = latest_poll == PollKind::TieBreak;
    let polls = stage_run.polls().count();
    // A tie-break doesn't count as a round.
    let rounds = count(if is_forced { polls - 1 } else { polls }, "round");
    let mut text = Sections::default();
    text.plain(&ballot_text(stage_run));
    text.plain(&match tally.winner() {
        Some(won) if is_forced => format!("**Forced after a tie in {rounds}:** {}", options[won]),
        Some(won) if tally.voters == 1 => format!("**Decided after {rounds}:** {}", options[won]),
        Some(won) => format!(
            "**Decided, by {} of {} after {rounds}:** {}",
            tally.votes[won], tally.voters, options[won]
        ),
        None => format!("**No consensus** after {rounds}."),
    });
    let lines = poll.jobs.iter().map(|job| vote_line(stage_run.run, *job, tally.winner()));
    text.plain(&lines.collect::<Vec<_>>().join("\n"));
    text.0
}

fn vote_line(run: &Run, job: StepId, winner: Option<usize>) -> String {
    let voter = run[job].label();
    let Some(vote) = run.vote(job) else { return format!("- {voter} cast no vote") };
    let dissents = winner.is_some() && vote.option != winner;
    let stance = if dissents { "dissents, for" } else { "is for" };
    let option = vote.option.map_or("a tie".to_owned(), |option| format!("option {}", option + 1));
    let doubt =
        vote.uncertainty.map(|level| format!(", with {level} uncertainty")).unwrap_or_default();
    format!("- {voter} {stance} {option}{doubt}: {}", vote.reason.replace('\n', " "))
}
