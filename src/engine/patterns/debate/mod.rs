//! Two advocates argue, are challenged and cross-examine each other, until the judges take a side.

mod prompt;

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ballots::{self, MAX_VOTES, PollKind};
use super::{
    JobPolicy, NextAction, Participant, Pattern, PatternConfig, PatternSyntax, PlannedJob,
    RoundLimit, StageReader, TextSource,
};
use crate::engine::{Run, Stage, StageRun, Step, StepRole};
use crate::protocol::{OutputSchema, StructuredOutput};
use crate::schema::{Node, Schema, TEXT};
use crate::text::count;

pub(super) const SYNTAX: PatternSyntax = PatternSyntax {
    name: "debate",
    keys: || {
        vec![("advocates", Schema::List(&TEXT)), ("challenger", TEXT), ("judge", super::JUDGES)]
    },
    read,
};

/// The settings of a `debate` stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debate {
    pub advocates: [String; 2],
    pub challenger: String,
    /// The first judge also frames the sides, and breaks a last tie.
    pub judges: Vec<String>,
}

/// The role of a step in a debate. A side is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Frame,
    Argue(usize),
    Challenge,
    Examine(usize),
    /// A judge's ruling. One that is `forced` may not be a tie.
    Rule {
        forced: bool,
    },
}

impl Role {
    pub fn title(self) -> &'static str {
        match self {
            Self::Frame => "frame the two sides",
            Self::Argue(0) => "argue side 1",
            Self::Argue(_) => "argue side 2",
            Self::Challenge => "challenge both sides",
            Self::Examine(0) => "cross-examine for side 1",
            Self::Examine(_) => "cross-examine for side 2",
            Self::Rule { forced: false } => "weigh the sides",
            Self::Rule { forced: true } => "break the tie",
        }
    }
}

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    let advocates = reader.required_agents(table, "debate", "advocates");
    let challenger = reader.required_agent(table, "debate", "challenger");
    let judges = reader.required_agents(table, "debate", "judge");
    if let Some(node) = table.get("advocates").filter(|node| !matches!(node.items().len(), 0 | 2)) {
        reader.report(
            node.line,
            "a debate has exactly two advocates",
            "list two; a name may repeat",
        );
    }
    let advocates = advocates.try_into().ok()?;
    Some(PatternConfig::Debate(Debate { advocates, challenger: challenger?, judges }))
}

impl Debate {
    /// A round in which each advocate has this role for its own side.
    fn assign_advocates(&self, role: fn(usize) -> Role) -> NextAction {
        let sides = self.advocates.iter().enumerate();
        NextAction::Assign(
            sides.map(|(side, agent)| PlannedJob::agent(agent, role(side))).collect(),
        )
    }
}

impl Pattern for Debate {
    fn name(&self) -> &'static str {
        "debate"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        [
            Participant::all(&self.advocates, "argues"),
            Participant::all([&self.challenger], "challenges"),
            Participant::all(&self.judges, "judges"),
        ]
        .concat()
    }

    fn outline(&self, stage: &Stage) -> String {
        format!(
            "{} → {} → cross-examination → {}, up to {}",
            self.advocates.join(" ⇄ "),
            self.challenger,
            self.judges.join(" + "),
            count(stage.max_rounds, "round"),
        )
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        let Some(last) = stage_run.jobs().next_back().map(|job| &stage_run.run[job]) else {
            return NextAction::assign_all(self.judges.first(), Role::Frame);
        };
        // Nobody but the first judge can frame the sides or break the tie.
        let without_judge = |consequence: &str| {
            if stage_run.last_round_succeeded() {
                NextAction::NoOutput(format!(
                    "{} (step {}) was skipped, so {consequence}",
                    last.name(),
                    last.id
                ))
            } else {
                NextAction::Fail
            }
        };
        if stage_run.ballot().is_none() {
            return without_judge("the debate has no sides");
        }
        let has_rounds_left = stage_run.polls().count() < stage_run.stage.max_rounds;
        match Role::of(last) {
            Some(Role::Rule { .. }) if stage_run.winner().is_some() => NextAction::Done,
            Some(Role::Rule { forced: true }) => without_judge("the debate ends in a tie"),
            Some(Role::Rule { .. }) if has_rounds_left => self.assign_advocates(Role::Argue),
            Some(Role::Rule { .. }) => {
                NextAction::assign_all(self.judges.first(), Role::Rule { forced: true })
            }
            // A side must not lose because its advocate's step failed.
            _ if !stage_run.last_round_succeeded() => NextAction::Fail,
            Some(Role::Frame) | None => self.assign_advocates(Role::Argue),
            Some(Role::Argue(_)) => NextAction::assign_all([&self.challenger], Role::Challenge),
            Some(Role::Challenge) => self.assign_advocates(Role::Examine),
            Some(Role::Examine(_)) => {
                NextAction::assign_all(&self.judges, Role::Rule { forced: false })
            }
        }
    }

    fn round_limit(&self) -> Option<RoundLimit> {
        Some(RoundLimit { default: MAX_VOTES, max: Some(MAX_VOTES) })
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        match Role::of(step) {
            Some(Role::Frame) => JobPolicy::discussion(Some(OutputSchema::Sides)),
            Some(Role::Rule { forced }) => {
                JobPolicy::discussion(Some(OutputSchema::Ruling { forced }))
            }
            Some(Role::Argue(_) | Role::Challenge | Role::Examine(_)) => {
                JobPolicy::discussion(None)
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
        Role::of(job).map(|role| prompt::instructions(stage_run, role)).unwrap_or_default()
    }

    fn report(&self, stage_run: StageRun, _: &dyn TextSource) -> String {
        let mut last_poll = stage_run.polls().next_back().into_iter().flat_map(|poll| &poll.jobs);
        let is_forced = last_poll
            .any(|job| Role::of(&stage_run.run[*job]) == Some(Role::Rule { forced: true }));
        ballots::report(stage_run, if is_forced { PollKind::TieBreak } else { PollKind::Ordinary })
    }

    fn report_heading(&self) -> Option<&'static str> {
        Some("Vote")
    }

    fn casts_vote(&self, role: StepRole) -> bool {
        [true, false].into_iter().any(|forced| role == Role::Rule { forced }.into())
    }

    fn votes_on_work(&self, stage_run: StageRun) -> bool {
        stage_run.stage.on_fail.is_some()
    }

    fn majority_verdict(&self, stage_run: StageRun) -> Option<Result<(), String>> {
        ballots::verdict_on_work(stage_run)
    }
}
