//! The steps that the operator adds to a run: for an agent, or of edits made by hand.

use crate::engine::StepResult;
use crate::engine::operator::preconditions::non_blank;
use crate::engine::patterns::race::Contestant;
use crate::engine::patterns::{Parents, PlannedJob};
use crate::engine::{
    Change, CommandError, Engine, Event, StepId, StepKind, StepOrigin, StepRole, StepSpec,
    WorkspaceMode,
};
use crate::engine::{Run, Step};

/// A delegation plan whose results haven't been delivered, so that a step can still join it.
#[derive(Clone, Copy)]
struct OpenPlan {
    requester: StepId,
    /// The step that will be given the results.
    receiver: StepId,
}

impl Run {
    /// The plan that `requester` has made, if it is still open.
    fn open_plan(&self, requester: StepId) -> Option<OpenPlan> {
        let receiver = self.results_receiver(requester)?;
        let is_untouched =
            receiver.history.changes.is_empty() && receiver.history.exchanges.is_empty();
        (receiver.is_pending() && is_untouched)
            .then_some(OpenPlan { requester, receiver: receiver.id })
    }

    /// The delegates that have completed, at any depth, within the jobs that haven't ended.
    fn finished_delegates_of_open_jobs(&self) -> Vec<StepId> {
        let mut finished = Vec::new();
        let mut open: Vec<_> = self.unfinished_jobs.iter().copied().collect();
        while let Some(job) = open.pop() {
            for &delegate in self.job(job).flat_map(|step| &step.history.delegates) {
                match self.job_result(delegate) {
                    None => open.push(delegate),
                    Some(StepResult::Completed) => finished.push(delegate),
                    Some(_) => {}
                }
            }
        }
        finished
    }

    /// The plan that the step's job is part of, if it is still open.
    fn open_plan_around(&self, step: &Step) -> Option<OpenPlan> {
        self.open_plan(self[step.job].requester()?)
    }
}

impl Engine {
    pub(in crate::engine) fn add_step(
        &mut self,
        agent: String,
        prompt: String,
        after: Option<StepId>,
    ) -> Result<(), CommandError> {
        self.run.check_agent(&agent)?;
        let after = after.map(|step| self.run.live_step(step)).transpose()?;
        let stage = after.or(self.run.steps.last()).map_or(0, |step| step.spec.stage);
        let (plan, after) = match after {
            Some(step) if let Some(plan) = self.run.open_plan(step.id) => (Some(plan), Vec::new()),
            Some(step)
                if step.contestant.is_some() && self.run.open_plan_around(step).is_none() =>
            {
                (None, self.work_around(step))
            }
            Some(step) => (self.run.open_plan_around(step), vec![step.job]),
            None => (None, self.finished_work()),
        };
        let kind = StepKind::Agent { agent, prompt: Some(self.store_text(non_blank(prompt)?)) };
        let spec = StepSpec {
            kind,
            origin: StepOrigin::Added,
            role: StepRole::Work,
            stage,
            depth: 0,
            after,
            resumes: None,
        };
        let step = self.plan_added_step(spec, plan);
        if plan.is_none() {
            self.emit(Event::StepReleased { step });
        }
        self.mark_resumable();
        Ok(())
    }

    /// Adds a follow-up to a run that hasn't completed. It starts from the work of the job that it
    /// continues, and from all work that has finished.
    pub(super) fn add_follow_up(&mut self, mut job: PlannedJob, earlier: StepId) {
        let earlier = &self.run[earlier];
        let stage = earlier.spec.stage;
        let plan = self.run.open_plan_around(earlier);
        let mut parents = match plan {
            Some(plan) => self.run[plan.requester].history.delegates.clone(),
            None => self.work_around(earlier),
        };
        if plan.is_some() || earlier.contestant.is_none() {
            parents.retain(|job| *job != earlier.job && self.run.job_result(*job).is_some());
            parents.push(earlier.job);
        }
        job.parents = Parents::Jobs(parents);
        let spec = StepSpec { origin: StepOrigin::Added, ..self.first_step_of(job, stage) };
        self.plan_added_step(spec, plan);
    }

    /// Plans an added step. With a `plan`, the step becomes one of that plan's delegates.
    fn plan_added_step(&mut self, mut spec: StepSpec, plan: Option<OpenPlan>) -> StepId {
        if let Some(OpenPlan { requester, .. }) = plan {
            spec.origin = StepOrigin::Delegated { by: requester };
            spec.depth = self.run[requester].spec.depth + 1;
        }
        let step = self.plan_step(spec);
        if let Some(OpenPlan { receiver, .. }) = plan {
            self.emit(Event::StepJoined { step, waiter: receiver });
        }
        self.woken.push(step);
        step
    }

    pub(in crate::engine) fn adopt(&mut self, change: Change) -> Result<(), CommandError> {
        if !matches!(self.run.workspace, WorkspaceMode::Worktrees { .. }) {
            return Err(CommandError::NoWorktrees);
        }
        self.plan_edits(change);
        self.mark_resumable();
        Ok(())
    }

    /// Plans a step that merges the operator's edits. The agents that haven't started wait for it.
    pub(in crate::engine) fn plan_edits(&mut self, change: Change) {
        let kind = StepKind::Operator { change };
        // The edits were made on all the work so far, including that of delegates whose lead has
        // yet to sum up.
        let mut after = self.finished_work();
        let delegates = self.run.finished_delegates_of_open_jobs().into_iter();
        after.extend(delegates.filter(|job| self.run[*job].contestant.is_none()));
        let unstarted = self.run.live_steps().filter(|step| {
            step.is_pending()
                && step.history.spans.is_empty()
                && step.spec.kind.is_agent()
                && step.contestant.is_none()
        });
        let unstarted: Vec<_> = unstarted.map(|step| step.id).collect();
        let step = self.plan_step(StepSpec {
            kind,
            origin: StepOrigin::Added,
            role: StepRole::Work,
            stage: 0,
            depth: 0,
            after,
            resumes: None,
        });
        self.emit(Event::StepReleased { step });
        for waiter in unstarted {
            self.emit(Event::StepJoined { step, waiter });
        }
    }

    /// The jobs that a step added near `step` starts from. While a race is open, a contestant sees
    /// only its own work.
    fn work_around(&self, step: &Step) -> Vec<StepId> {
        let race = self.run.race_around(step).filter(|race| race.winner().is_none());
        let contestant =
            race.as_ref().zip(step.contestant).and_then(|(race, id)| race.contestant(id));
        contestant.map_or_else(|| self.finished_work(), Contestant::job_ids)
    }

    /// The current round's jobs that have ended, and the round before it unless they all have.
    fn finished_work(&self) -> Vec<StepId> {
        let rounds = self.run.rounds.iter().rev().take(if self.run.unfinished_jobs.is_empty() {
            1
        } else {
            2
        });
        let jobs = rounds.rev().flat_map(|round| round.all());
        self.run
            .without_contestants(jobs.filter(|job| self.run.job_result(*job).is_some()).collect())
    }
}
