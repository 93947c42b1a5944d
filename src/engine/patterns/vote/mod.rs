//! A mediator frames what is in dispute, and the voters vote until an option has a majority.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ballots::{self, MAX_VOTES, PASS_AND_FAIL, PollKind};
use super::{
    JobPolicy, NextAction, Participant, Pattern, PatternConfig, PatternSyntax, ReplyUse,
    RoundLimit, StageReader, TextSource,
};
use crate::engine::{Run, Stage, StageRun, Step, StepId, StepRole};
use crate::protocol::{OutputSchema, StructuredOutput};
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
                // Where work can be sent back, a mediator must not pass it alone by calling no vote.
                let must_call_vote = run.stage(step).is_some_and(|stage| stage.on_fail.is_some());
                let output =
                    if must_call_vote { OutputSchema::Sides } else { OutputSchema::Ballot };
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

fn mediator_instructions(stage_run: StageRun) -> String {
    if !stage_run.votes_on_work() {
        return "Find where the results below conflict, and frame the options fairly for a vote. You have no vote.".into();
    }
    let purpose = match stage_run.stage.on_fail {
        Some(_) => "The voters decide whether the work below passes, or is sent back.",
        None => {
            "If the results below differ on whether the work can be accepted, the voters decide that."
        }
    };
    format!("{purpose} Frame two options fairly. {PASS_AND_FAIL} You have no vote.")
}

fn voter_instructions(stage_run: StageRun) -> String {
    let effect = if stage_run.votes_on_work() {
        " Your vote counts as the Pass or Fail before its option, however that is worded."
    } else {
        ""
    };
    format!(
        "Vote on this by your own judgment. {} Change your mind for an argument, never for a count.{effect}\n\n{}",
        ballots::round_line(stage_run, stage_run.polls().count()),
        ballots::ballot_text(stage_run),
    )
}
