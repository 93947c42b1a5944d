//! A router splits the work among a pool of experts.
//!
//! The router's picks are an ordinary delegation request, which may name only the pool's agents.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::single::plan_one_job;
use super::{
    Delegation, JobPolicy, NextAction, Participant, Pattern, PatternConfig, PatternSyntax,
    PlannedJob, StageReader,
};
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step, StepRole};
use crate::protocol::StructuredOutput;
use crate::schema::{Node, Schema, TEXT};

pub(super) const SYNTAX: PatternSyntax = PatternSyntax {
    name: "expert-pool",
    keys: || vec![("router", TEXT), ("experts", Schema::List(&TEXT)), ("optional", Schema::Flag)],
    read,
};

/// The settings of an `expert-pool` stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpertPool {
    pub router: String,
    pub experts: Vec<String>,
    /// Whether the router may pick nobody.
    pub optional: bool,
}

/// The role of a step in an expert pool. The experts are ordinary delegates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Route,
}

impl Role {
    pub fn title(self) -> &'static str {
        "pick the experts"
    }
}

fn read(reader: &mut dyn StageReader, table: &Node) -> Option<PatternConfig> {
    let router = reader.required_agent(table, "pool", "router");
    let experts = reader.required_agents(table, "pool", "experts");
    let optional = table.get("optional").and_then(Node::flag).unwrap_or(false);
    Some(PatternConfig::ExpertPool(ExpertPool { router: router?, experts, optional }))
}

impl Pattern for ExpertPool {
    fn name(&self) -> &'static str {
        "expert pool"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        [Participant::all([&self.router], "routes"), Participant::all(&self.experts, "if picked")]
            .concat()
    }

    fn outline(&self, _: &Stage) -> String {
        let or_none = if self.optional { ", or none" } else { "" };
        format!("{} picks from ({}){or_none}", self.router, self.experts.join(" | "))
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        plan_one_job(stage_run, PlannedJob::agent(&self.router, Role::Route))
    }

    fn inapplicable_keys(&self, _: bool) -> &'static [&'static str] {
        &["delegates"]
    }

    fn output_for_sending_back(&self) -> Option<RequiredOutput> {
        Some(RequiredOutput::Verdict)
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        let is_router = Role::of(step).is_some() || step.spec.role == StepRole::Repair;
        let delegation =
            if is_router { Delegation::PickFrom(&self.experts) } else { Delegation::Nobody };
        JobPolicy { delegation, ..JobPolicy::worker(run, step) }
    }

    fn check_reply(
        &self,
        run: &Run,
        step: &Step,
        _: Option<&mut StructuredOutput>,
    ) -> Result<(), String> {
        let must_pick = Role::of(step).is_some() && !self.optional;
        if must_pick && run.job(step.job).all(|step| step.history.plan.is_none()) {
            return Err("The reply picks no expert. End it with a delegation request.".into());
        }
        Ok(())
    }

    fn instructions(&self, _: StageRun, _: &Step, _: &Path) -> String {
        let if_none =
            if self.optional { " If none is needed, say why, and make no request." } else { "" };
        format!(
            "Split the work, and give each part to the expert that suits it, in a delegation request. \
             Leave out those that aren't needed.{if_none}"
        )
    }
}
