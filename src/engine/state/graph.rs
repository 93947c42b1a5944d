//! Queries on the links between a run's steps: jobs, dependencies and commits.

use std::collections::BTreeSet;
use std::iter::successors;

use crate::engine::{
    AskKind, ContinuationKind, DelegationPlan, Round, Run, Step, StepId, StepOrigin, StepResult,
    StepRole, StoredText,
};
use crate::turn::Commit;

impl Run {
    /// A job's steps, in order.
    pub fn job(&self, job: StepId) -> impl Iterator<Item = &Step> {
        successors(Some(&self[job]), |step| step.next.map(|next| &self[next]))
    }

    /// The step that ends a job, as far as is known yet.
    pub fn last_of(&self, job: StepId) -> &Step {
        self.job(job).last().unwrap_or(&self[job])
    }

    /// How the job ended, or `None` if it hasn't.
    pub fn job_result(&self, job: StepId) -> Option<&StepResult> {
        match self.last_of(job) {
            // Skipping the reflection on a piece of work accepts the work.
            last if last.spec.role == StepRole::Reflect
                && last.result() == Some(&StepResult::Skipped) =>
            {
                Some(&StepResult::Completed)
            }
            last => last.result(),
        }
    }

    /// The last thing that a job's agent said.
    pub fn job_output(&self, job: StepId) -> Option<&StoredText> {
        let completed =
            self.job(job).filter(|step| step.is_completed() && !step.spec.role.is_supervisor());
        completed.filter_map(|step| step.history.output.as_ref()).last()
    }

    /// Whether the job ended with work that nobody accepted, and that no later step starts from.
    pub fn is_set_aside(&self, job: StepId) -> bool {
        let last = self.last_of(job);
        !self.workspace.is_in_place()
            && last.result().is_some_and(|end| self.is_rejected(last, end))
    }

    /// Whether the step, by ending with this result, ends a job whose work neither its reflector
    /// nor the operator has accepted.
    pub(in crate::engine) fn is_rejected(&self, step: &Step, result: &StepResult) -> bool {
        let waived = *result == StepResult::Skipped && step.spec.role == StepRole::Reflect;
        let given_up = *result != StepResult::Completed && !waived && step.next.is_none();
        given_up && self.job(step.job).any(|step| step.spec.role == StepRole::Reflect)
    }

    /// The files that a job changed, its delegates' included.
    pub fn job_files(&self, job: StepId) -> BTreeSet<&str> {
        let mut files = BTreeSet::new();
        let mut jobs = vec![job];
        while let Some(job) = jobs.pop() {
            let is_kept = !self.is_set_aside(job);
            for step in self.job(job).filter(|step| is_kept && step.is_completed()) {
                files.extend(step.files());
                jobs.extend(&step.history.delegates);
            }
        }
        files
    }

    /// The steps that this one starts from.
    pub fn depends_on(&self, step: &Step) -> Vec<StepId> {
        let mut steps = match step.spec.origin.between() {
            Some(between) => between.to_vec(),
            None => step.previous.or(step.requester()).into_iter().collect(),
        };
        steps.extend(step.spec.after.iter().map(|job| self.last_of(*job).id));
        steps
    }

    /// The steps that led to this one, nearest first: its job's earlier steps, then its requester's.
    pub fn lineage<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a Step> {
        let parent = |step: &&Step| step.previous.or(step.requester()).map(|id| &self[id]);
        successors(Some(step), parent).skip(1)
    }

    /// The files that a merge step still has to decide, if its agent has resolved the others.
    pub fn conflicts_left(&self, step: &Step) -> Option<&[String]> {
        let asks = self.asks.all().iter().filter(|ask| ask.step == Some(step.id));
        let mut conflicts = asks.filter_map(|ask| match &ask.kind {
            AskKind::Conflict { files, .. } => Some(files.as_slice()),
            _ => None,
        });
        let all = conflicts.next()?;
        let latest = conflicts.next_back()?;
        (latest.len() < all.len()).then_some(latest)
    }

    /// The plan that a job is part of.
    pub fn plan_of(&self, job: &Step) -> Option<&DelegationPlan> {
        match job.spec.origin {
            StepOrigin::Delegated { by } => self[by].history.plan.as_ref(),
            StepOrigin::Round => self.pasted.as_ref(),
            StepOrigin::Triggered
            | StepOrigin::Added
            | StepOrigin::Continues { .. }
            | StepOrigin::Conflict { .. }
            | StepOrigin::ResultsCheck { .. } => None,
        }
    }

    /// The step that receives the results of `requester`'s plan.
    pub fn results_receiver(&self, requester: StepId) -> Option<&Step> {
        let wanted = StepOrigin::Continues { of: requester, with: ContinuationKind::Results };
        self.job(requester).find(|step| step.spec.origin == wanted)
    }

    /// The commits whose merge a step starts from, until it has a commit of its own.
    pub fn parents(&self, step: &Step) -> Vec<Commit> {
        self.heads_of(self.depends_on(step))
    }

    /// The commits whose merge is the run's result so far.
    ///
    /// Until a run has completed, that includes the partial work of its unfinished steps.
    pub fn heads(&self) -> Vec<Commit> {
        if self.workspace.is_in_place() || self.is_completed() {
            return self.heads_after_last_round();
        }
        let kept = self.result_steps().filter(|step| match step.result() {
            // What an unfinished merge has left holds conflict markers.
            None => !step.spec.kind.merges(),
            Some(StepResult::Completed) => true,
            Some(StepResult::Failed { .. }) if step.next.is_some() => false,
            // A delegate's failed work is set aside, but a stage's is all that the run has.
            Some(_) => {
                let job = &self[step.job];
                job.spec.origin.is_planned_for_round()
                    && !job.is_delegate()
                    && !step.spec.kind.merges()
            }
        });
        self.distinct_or_start(kept.filter_map(Step::commit))
    }

    /// The commits whose merge is the run's work, once every job of the last round has ended.
    pub(in crate::engine) fn heads_after_last_round(&self) -> Vec<Commit> {
        if self.workspace.is_in_place() {
            return self.tip.iter().chain(self.workspace.base()).take(1).cloned().collect();
        }
        let jobs = self.rounds.last().into_iter().flat_map(Round::all);
        self.heads_of(jobs.map(|job| self.last_of(job).id))
    }

    pub(in crate::engine) fn heads_of(
        &self,
        steps: impl IntoIterator<Item = StepId>,
    ) -> Vec<Commit> {
        self.distinct_or_start(steps.into_iter().flat_map(|step| &self[step].history.heads))
    }

    /// Removes duplicates and the run's start commit from `commits`, keeping their order. If none
    /// is left, returns the start commit alone.
    fn distinct_or_start<'a>(&'a self, commits: impl Iterator<Item = &'a Commit>) -> Vec<Commit> {
        let mut seen: BTreeSet<_> = self.workspace.start().into_iter().collect();
        let heads: Vec<_> = commits.filter(|commit| seen.insert(commit)).cloned().collect();
        if heads.is_empty() { self.workspace.start().into_iter().cloned().collect() } else { heads }
    }
}
