//! Several agents get the same input and can't see each other. An aggregator may join their results.

mod each;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::each::{Each, Shards};
use super::{
    JobPolicy, NextAction, Participant, Pattern, PatternConfig, PatternSyntax, StagePrompt,
    StageReader,
};
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step, StepRole};
use crate::schema::{Node, PROSE, Schema, TEXT};
use crate::turn::Access;

pub(super) const SYNTAX: PatternSyntax = PatternSyntax {
    name: "fan-out",
    keys: || {
        vec![
            ("agents", super::AGENTS),
            ("aggregator", TEXT),
            ("over", Schema::List(&PROSE)),
            ("files", Schema::OneOrMore(&each::GLOB)),
            ("shards", Schema::Count(1)),
        ]
    },
    read,
};

/// The settings of a `fan-out` stage in which each agent gets the whole task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FanOut {
    pub agents: Vec<String>,
    pub aggregator: Option<String>,
}

/// The role of a step in a fan-out. A branch that gets the whole task has the plain role `Work`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A branch whose prompt is one item of a list.
    Item,
    /// The aggregator.
    Join,
}

impl Role {
    pub fn title(self) -> &'static str {
        match self {
            Self::Item => StepRole::Work.title(),
            Self::Join => "join the results",
        }
    }
}

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    if let Some(node) = table.get("agent") {
        let hint = r#"list them: agents = ["NAME", "NAME"]"#;
        reader.report(node.line, "a fan-out takes `agents`, not `agent`", hint);
        table.get("agents")?;
    }
    let agents = reader.required_agents(table, "fan-out", "agents");
    let aggregator = table.get("aggregator").and_then(|node| reader.agent(node));
    let fan_out = FanOut { agents, aggregator };
    if ["over", "files", "shards"].iter().all(|key| table.get(key).is_none()) {
        return Some(PatternConfig::FanOut(fan_out));
    }
    Each::read(fan_out, reader, table).map(PatternConfig::Each)
}

impl FanOut {
    /// What follows the round of the branches.
    fn after_branches(&self, stage_run: StageRun) -> NextAction {
        match (stage_run.rounds, &self.aggregator) {
            ([branches], _) if !stage_run.any_job_succeeded(branches) => NextAction::Fail,
            ([_], Some(aggregator)) => NextAction::assign_all([aggregator], Role::Join),
            ([_], None) => NextAction::Done,
            _ if stage_run.last_round_succeeded() => NextAction::Done,
            _ => NextAction::Fail,
        }
    }

    /// The outline, with `over` after the list of agents.
    fn outline_over(&self, over: &str) -> String {
        let joined = self.aggregator.as_ref().map(|aggregator| format!(" → {aggregator}"));
        format!("[{}]{over}{}", self.agents.join(" + "), joined.unwrap_or_default())
    }
}

impl Pattern for FanOut {
    fn name(&self) -> &'static str {
        "fan-out"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        [
            Participant::all(&self.agents, "in parallel"),
            Participant::all(&self.aggregator, "sums up"),
        ]
        .concat()
    }

    fn outline(&self, _: &Stage) -> String {
        self.outline_over("")
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        if stage_run.rounds.is_empty() {
            return NextAction::assign_all(&self.agents, StepRole::Work);
        }
        self.after_branches(stage_run)
    }

    fn inapplicable_keys(&self, _: bool) -> &'static [&'static str] {
        &[]
    }

    fn output_for_sending_back(&self) -> Option<RequiredOutput> {
        Some(RequiredOutput::Verdict)
    }

    /// An aggregator names the gap that a branch leaves, and a branch that only reads leaves none.
    fn can_continue_without(&self, stage_run: StageRun, job: &Step) -> bool {
        self.aggregator.is_some() || stage_run.run.access(job) != Access::Write
    }

    fn instructions(&self, _: StageRun, job: &Step, _: &Path) -> String {
        match Role::of(job) {
            Some(Role::Item) => {
                "Do the task for your item alone. Other steps have the other items."
            }
            Some(Role::Join) => {
                "Join the results below into one. Name every step that gave no result, and what is \
                 therefore not covered."
            }
            None => "",
        }
        .to_owned()
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        let stage_prompt = match Role::of(step) {
            Some(Role::Item) => StagePrompt::WithItem,
            Some(Role::Join) => StagePrompt::Withheld,
            None => StagePrompt::Given,
        };
        JobPolicy { stage_prompt, is_absence_reported: true, ..JobPolicy::worker(run, step) }
    }

    fn splits_work(&self) -> bool {
        true
    }

    /// Reviewers who all fail the work leave a mediator nothing to put to the vote.
    fn majority_verdict(&self, stage_run: StageRun) -> Option<Result<(), String>> {
        let reviewers = &stage_run.rounds.first()?.jobs;
        let fails = |job: &_| stage_run.run.review(*job).is_some_and(|review| review.blocks());
        (reviewers.len() > 1 && reviewers.iter().all(fails))
            .then(|| Err(format!("all {} reviewers fail the work", reviewers.len())))
    }
}
