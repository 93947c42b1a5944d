//! A mediator frames what is in dispute, and the voters vote until an option has a majority.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ballots::{self, MAX_VOTES, PASS_AND_FAIL, PollKind};
use super::{
    JobPolicy, NextAction, Participant, Pattern, PatternConfig, PatternSyntax, ReplyUse,
    RoundLimit, StageReader, TextSource,
};
use crate::engine::{Run, Stage, StageRun, Step, StepId, StepRole};
use crate::protocol::{OutputSchema, Review, StructuredOutput};
use crate::schema::{Node, Schema, TEXT};
use crate::text::count;

pub(super) const SYNTAX: PatternSyntax = PatternSyntax {
    name: "vote",
    keys: || vec![("mediator", TEXT), ("voters", Schema::List(&TEXT))],
    read,
};

/// The settings of a `vote` stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub mediator: String,
    pub voters: Vec<String>,
}

/// The role of a step in a vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Mediate,
    Vote,
}

impl Role {
    pub fn title(self) -> &'static str {
        match self {
            Self::Mediate => "frame the options",
            Self::Vote => "vote",
        }
    }
}

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    let mediator = reader.required_agent(table, "vote", "mediator");
    let voters = reader.required_agents(table, "vote", "voters");
    Some(PatternConfig::Vote(Vote { mediator: mediator?, voters }))
}

impl Pattern for Vote {
    fn name(&self) -> &'static str {
        "vote"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        [Participant::all([&self.mediator], "mediates"), Participant::all(&self.voters, "votes")]
            .concat()
    }

    fn outline(&self, stage: &Stage) -> String {
        let rounds = count(stage.max_rounds, "round");
        format!("{} frames → [{}] vote, up to {rounds}", self.mediator, self.voters.join(" + "))
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        let Some(last) = stage_run.rounds.last() else {
            if has_nothing_to_decide(stage_run) {
                return NextAction::Done;
            }
            return NextAction::assign_all([&self.mediator], Role::Mediate);
        };
        let has_no_dispute = stage_run.ballot().is_none_or(|ballot| ballot.options.is_empty());
        let polls = stage_run.polls().count();
        if !stage_run.any_job_succeeded(last) {
            NextAction::Fail
        } else if has_no_dispute || stage_run.winner().is_some() {
            NextAction::Done
        } else if polls < stage_run.stage.max_rounds {
            NextAction::assign_all(&self.voters, Role::Vote)
        } else {
            NextAction::Unsettled(format!(
                "no option has a majority after {}",
                count(polls, "round")
            ))
        }
    }

    fn round_limit(&self) -> Option<RoundLimit> {
        Some(RoundLimit { default: MAX_VOTES, max: Some(MAX_VOTES) })
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        match Role::of(step) {
            Some(Role::Mediate) => {
                let output = if run.stage_run_of(step.job).is_some_and(must_be_held) {
                    OutputSchema::Sides
                } else {
                    OutputSchema::Ballot
                };
                JobPolicy { is_absence_reported: true, ..JobPolicy::discussion(Some(output)) }
            }
            Some(Role::Vote) => {
                let ballot = run.stage_run_of(step.job).and_then(StageRun::ballot);
                let output =
                    ballot.map(|ballot| OutputSchema::Vote { options: ballot.options.len() });
                JobPolicy { reply: ReplyUse::Summarized, ..JobPolicy::discussion(output) }
            }
            None => JobPolicy::worker(run, step),
        }
    }

    fn check_reply(
        &self,
        run: &Run,
        step: &Step,
        output: Option<&mut StructuredOutput>,
    ) -> Result<(), String> {
        ballots::order_ballot(run, step, output)
    }

    fn can_continue_without(&self, _: StageRun, job: &Step) -> bool {
        self.casts_vote(job.spec.role)
    }

    fn instructions(&self, stage_run: StageRun, job: &Step, _: &Path) -> String {
        match Role::of(job) {
            Some(Role::Mediate) => mediator_instructions(stage_run),
            Some(Role::Vote) => voter_instructions(stage_run),
            None => String::new(),
        }
    }

    /// The mediator's reply, and the last round of votes if there was one.
    fn outputs(&self, stage_run: StageRun) -> Vec<StepId> {
        let mediator = if stage_run.rounds.len() > 1 { stage_run.jobs().next() } else { None };
        mediator.into_iter().chain(stage_run.last_round_jobs()).collect()
    }

    fn report(&self, stage_run: StageRun, _: &dyn TextSource) -> String {
        ballots::report(stage_run, PollKind::Ordinary)
    }

    fn report_heading(&self) -> Option<&'static str> {
        Some("Vote")
    }

    fn only_judges(&self, _: &Stage) -> bool {
        true
    }

    fn casts_vote(&self, role: StepRole) -> bool {
        role == Role::Vote.into()
    }

    /// A vote is on the work if it can send the work back, or if it follows a review.
    fn votes_on_work(&self, stage_run: StageRun) -> bool {
        let mut earlier = stage_run.run.team.stages[..stage_run.index].iter().rev();
        let input = earlier.find(|stage| stage.pattern.command().is_none());
        stage_run.stage.on_fail.is_some() || input.is_some_and(Stage::is_review)
    }

    fn majority_verdict(&self, stage_run: StageRun) -> Option<Result<(), String>> {
        ballots::verdict_on_work(stage_run)
    }

    fn inconclusive_reason(&self, stage_run: StageRun) -> Option<String> {
        let is_over = stage_run.polls().count() >= stage_run.stage.max_rounds;
        (is_over && self.majority_verdict(stage_run).is_none())
            .then(|| "the vote on the work has no majority".to_owned())
    }
}

/// The jobs of the review that the vote follows. There are none if it follows no review.
fn reviewers(stage_run: StageRun) -> Vec<StepId> {
    let mut earlier = stage_run.and_earlier().filter(|earlier| earlier.index < stage_run.index);
    let input = earlier.find(|earlier| earlier.stage.pattern.command().is_none());
    input.into_iter().filter(|input| input.is_review()).flat_map(StageRun::jobs).collect()
}

/// For each of the reviewers that gave a review, whether that review fails the work.
fn failing_reviews(stage_run: StageRun) -> Vec<bool> {
    let reviews = reviewers(stage_run).into_iter().filter_map(|job| stage_run.run.review(job));
    reviews.map(Review::blocks).collect()
}

/// Whether the stage can be left out, mediator and all: it only advises a later stage, and the
/// reviewers before it all pass the work or all fail it.
fn has_nothing_to_decide(stage_run: StageRun) -> bool {
    // The result of an earlier vote would otherwise stand as this stage's latest result.
    let has_run_before =
        stage_run.and_earlier().skip(1).any(|earlier| earlier.index == stage_run.index);
    if stage_run.gives_verdict() || stage_run.stage.approve || has_run_before {
        return false;
    }
    let failing = failing_reviews(stage_run);
    failing.len() > 1 && failing.iter().all(|fails| *fails == failing[0])
}

/// Whether the mediator must call a vote, because it would otherwise pass the work by itself. That
/// is so if the vote can send work back, or has the last word on work that a reviewer fails.
fn must_be_held(stage_run: StageRun) -> bool {
    stage_run.stage.on_fail.is_some()
        || (stage_run.gives_verdict() && failing_reviews(stage_run).contains(&true))
}

/// Tells the mediator of a vote on the work when there is something to vote on.
const WHEN_TO_CALL_A_VOTE: &str = "Call a vote only if reviewers contradict each other about the \
same code, and whether the work can be accepted turns on that: one reports a fault that must not \
ship, and another says that this code is right or that this fault can wait. A finding that the \
others don't mention is not in dispute, even if they pass the work. It stands without a vote.";

fn mediator_instructions(stage_run: StageRun) -> String {
    if !stage_run.votes_on_work() {
        return "Find where the results below conflict, and frame the options fairly for a vote. You have no vote.".into();
    }
    let task = if must_be_held(stage_run) {
        "The voters decide whether the work below passes, so you must call a vote. Frame two options fairly."
            .to_owned()
    } else {
        format!("{WHEN_TO_CALL_A_VOTE}\n\nIf you call a vote, frame two options fairly.")
    };
    format!("{task} {PASS_AND_FAIL} You have no vote.")
}

fn voter_instructions(stage_run: StageRun) -> String {
    let effect = if stage_run.votes_on_work() {
        " Your vote counts as the Pass or Fail before its option, however that is worded."
    } else {
        ""
    };
    let round = stage_run.polls().count();
    let reconsider =
        if round > 1 { " Change your mind for an argument, never for a count." } else { "" };
    format!(
        "Vote on this by your own judgment. {}{reconsider}{effect}\n\n{}",
        ballots::round_line(stage_run, round),
        ballots::ballot_text(stage_run),
    )
}
