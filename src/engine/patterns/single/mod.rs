//! One agent does the stage, with whatever help it may ask for.

use serde::{Deserialize, Serialize};

use super::{JobPolicy, JobPurpose, NextAction, Participant, Pattern, PlannedJob};
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step, StepRole};

/// A stage that names one `agent`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Single {
    pub agent: String,
}

impl Pattern for Single {
    fn name(&self) -> &'static str {
        "agent"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        Participant::all([&self.agent], "works alone")
    }

    fn outline(&self, _: &Stage) -> String {
        self.agent.clone()
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        plan_one_job(stage_run, PlannedJob::agent(&self.agent, StepRole::Work))
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        let worker = JobPolicy::worker(run, step);
        if run.reviews_changes(step) {
            JobPolicy { purpose: JobPurpose::Judge, ..worker }
        } else {
            worker
        }
    }

    fn inapplicable_keys(&self, _: bool) -> &'static [&'static str] {
        &[]
    }

    fn output_for_sending_back(&self) -> Option<RequiredOutput> {
        Some(RequiredOutput::Verdict)
    }
}

/// Plans a stage that consists of this job alone.
pub(super) fn plan_one_job(stage_run: StageRun, job: PlannedJob) -> NextAction {
    if stage_run.rounds.is_empty() {
        NextAction::Assign(vec![job])
    } else if stage_run.last_round_succeeded() {
        NextAction::Done
    } else {
        NextAction::Fail
    }
}
