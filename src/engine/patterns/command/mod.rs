//! A command does the stage, and no agent takes part.

use serde::{Deserialize, Serialize};

use super::single::plan_one_job;
use super::{JobAction, NextAction, Participant, Pattern, PlannedJob};
use crate::engine::{Stage, StageRun, StepRole};

/// A stage that has a command line under `run`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub run: String,
}

impl Pattern for Command {
    fn name(&self) -> &'static str {
        "command"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        Vec::new()
    }

    fn outline(&self, _: &Stage) -> String {
        format!("$ {}", self.run)
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        plan_one_job(
            stage_run,
            PlannedJob::new(JobAction::Command(self.run.clone()), StepRole::Work),
        )
    }

    fn inapplicable_keys(&self, _: bool) -> &'static [&'static str] {
        &["prompt", "owes", "delegates", "backend", "model", "escalate_to"]
    }

    fn command(&self) -> Option<&str> {
        Some(&self.run)
    }
}
