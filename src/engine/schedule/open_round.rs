//! Lets a stage's pattern change a round that is under way, by adding jobs or skipping some.

use crate::engine::{Engine, Run, StageRun, StepOrigin, StepResult, StepSpec};

impl Run {
    /// The current stage run, if its last round has a planned job that hasn't ended.
    fn stage_run_under_way(&self) -> Option<StageRun<'_>> {
        let mut open = self.unfinished_jobs.iter();
        self.stage_run_of(*open.find(|job| self[**job].is_of_stage())?)
    }
}

impl Engine {
    /// Skips the jobs of the current round that its pattern no longer needs.
    pub(super) fn skip_unneeded_jobs(&mut self) {
        let Some(stage_run) = self.run.stage_run_under_way() else { return };
        for (job, reason) in stage_run.stage.pattern.unneeded_jobs(stage_run) {
            self.add_notice(job, reason);
            self.end_step(job, StepResult::Skipped);
        }
    }

    /// Adds the jobs to the current round that its pattern says can start now.
    pub(super) fn plan_triggered_jobs(&mut self) {
        let Some(stage_run) = self.run.stage_run_under_way() else { return };
        if self.is_blackboard_unsettled {
            return;
        }
        let stage = stage_run.index;
        let jobs = stage_run.stage.pattern.triggered_jobs(stage_run);
        if jobs.is_empty() {
            return;
        }
        let first_step =
            |job| StepSpec { origin: StepOrigin::Triggered, ..self.first_step_of(job, stage) };
        let mut specs: Vec<_> = jobs.into_iter().map(first_step).collect();
        self.run.resume_earlier_workers(stage, None, &mut specs);
        for spec in specs {
            self.plan_step(spec);
        }
    }
}
