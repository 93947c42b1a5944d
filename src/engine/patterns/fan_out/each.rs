//! A fan-out over a list, in which each agent gets each item.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSetBuilder};
use serde::{Deserialize, Serialize};

use super::{FanOut, Role};
use crate::engine::patterns::{
    JobAction, JobPolicy, NextAction, Participant, Pattern, PlannedJob, StageReader,
};
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step};
use crate::schema::{Node, Schema, require};
use crate::text::count;

const DEFAULT_SHARDS: usize = 4;
const MAX_SHARDED_FILES: usize = 5_000;

pub(super) const GLOB: Schema =
    Schema::Text(|glob| require(Glob::new(glob).is_ok(), "a glob, such as \"src/**/*.rs\""));

/// The settings of a `fan-out` stage that has `over` or `files`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Each {
    #[serde(flatten)]
    pub fan_out: FanOut,
    /// With `shards`, this is empty until the run starts. Each item is then a list of files.
    pub items: Vec<String>,
    pub shards: Option<Shards>,
}

/// Splits the project's files that match any of `globs` into `count` items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shards {
    pub globs: Vec<String>,
    pub count: usize,
}

impl Each {
    pub(super) fn read(
        fan_out: FanOut,
        reader: &mut dyn StageReader,
        table: &Node,
    ) -> Option<Self> {
        let (node, cause, hint) = match ["over", "files", "shards"].map(|key| table.get(key)) {
            [Some(_), Some(node), _] => {
                (node, "a fan-out takes `over` or `files`, not both", "remove one of the two")
            }
            [_, None, Some(node)] => (node, "`shards` needs `files`", "add files = \"GLOB\""),
            [Some(node), ..] | [_, Some(node), _] if node.items().is_empty() && !node.is_bad() => {
                (node, "there is nothing to fan out over", "list at least one item")
            }
            [over, files, count] => {
                let count = count.and_then(Node::count).unwrap_or(DEFAULT_SHARDS);
                let shards = files.map(|files| Shards { globs: files.strings(), count });
                let items = over.map(Node::strings).unwrap_or_default();
                return Some(Self { fan_out, items, shards });
            }
        };
        reader.report(node.line, cause, hint);
        None
    }
}

impl Pattern for Each {
    fn name(&self) -> &'static str {
        self.fan_out.name()
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        self.fan_out.participants()
    }

    fn outline(&self, _: &Stage) -> String {
        let over = match &self.shards {
            Some(shards) => {
                format!("{} of {}", count(shards.count, "shard"), shards.globs.join(", "))
            }
            None => count(self.items.len(), "item"),
        };
        self.fan_out.outline_over(&format!(" × {over}"))
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        if !stage_run.rounds.is_empty() {
            return self.fan_out.after_branches(stage_run);
        }
        let mut jobs = Vec::new();
        for item in &self.items {
            for agent in &self.fan_out.agents {
                let action = JobAction::Agent { agent: agent.clone(), prompt: Some(item.clone()) };
                jobs.push(PlannedJob::new(action, Role::Item));
            }
        }
        NextAction::Assign(jobs)
    }

    fn inapplicable_keys(&self, can_send_back: bool) -> &'static [&'static str] {
        self.fan_out.inapplicable_keys(can_send_back)
    }

    fn output_for_sending_back(&self) -> Option<RequiredOutput> {
        self.fan_out.output_for_sending_back()
    }

    fn needs_project_files(&self) -> bool {
        self.shards.is_some()
    }

    /// Turns the shards into items. Neighbouring files stay together.
    fn take_project_files(&mut self, files: &[&str]) -> Result<(), String> {
        let Some(Shards { globs, count }) = &self.shards else { return Ok(()) };
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            let glob =
                GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
            set.add(glob.map_err(|cause| cause.to_string())?);
        }
        let set = set.build().map_err(|cause| cause.to_string())?;
        let files: Vec<_> = files.iter().copied().filter(|file| set.is_match(file)).collect();
        if !(1..=MAX_SHARDED_FILES).contains(&files.len()) {
            return Err(format!(
                "{} files match {}, and a fan-out takes from 1 to {MAX_SHARDED_FILES}; change `files` in the team",
                files.len(),
                globs.join(", ")
            ));
        }
        let shards = files.len().min(*count);
        let start_of = |shard| shard * files.len() / shards;
        self.items = (0..shards)
            .map(|shard| files[start_of(shard)..start_of(shard + 1)].join("\n"))
            .collect();
        Ok(())
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        self.fan_out.job_policy(run, step)
    }

    fn can_continue_without(&self, stage_run: StageRun, job: &Step) -> bool {
        self.fan_out.can_continue_without(stage_run, job)
    }

    fn instructions(&self, stage_run: StageRun, job: &Step, blackboard: &Path) -> String {
        self.fan_out.instructions(stage_run, job, blackboard)
    }

    fn splits_work(&self) -> bool {
        true
    }
}
