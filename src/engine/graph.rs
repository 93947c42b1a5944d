//! How a run's steps hang together: jobs, dependencies, conversations and commits.

use std::collections::BTreeSet;
use std::iter::successors;

use super::{
    Duty, Ending, Exchange, Matter, Origin, Plan, Round, Run, Sequel, Step, StepId, Stop, Text,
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

    pub fn job_ending(&self, job: StepId) -> Option<&Ending> {
        match self.last_of(job) {
            // To skip the check on a piece of work is to accept the work.
            last if last.spec.duty == Duty::Reflect && last.ending() == Some(&Ending::Skipped) => {
                Some(&Ending::Completed)
            }
            last => last.ending(),
        }
    }

    /// The last thing that a job's agent said.
    pub fn job_output(&self, job: StepId) -> Option<&Text> {
        let completed =
            self.job(job).filter(|step| step.is_completed() && !step.spec.duty.is_aide());
        completed.filter_map(|step| step.progress.output.as_ref()).last()
    }

    /// Whether the job ended with work that nobody accepted, and that no later step starts from.
    pub fn is_set_aside(&self, job: StepId) -> bool {
        let last = self.last_of(job);
        !self.ground.is_in_place() && last.ending().is_some_and(|end| self.is_rejected(last, end))
    }

    /// Whether this ends a job whose work neither its reflector nor the operator has accepted.
    pub(super) fn is_rejected(&self, step: &Step, ending: &Ending) -> bool {
        let waived = *ending == Ending::Skipped && step.spec.duty == Duty::Reflect;
        let given_up = *ending != Ending::Completed && !waived && step.next.is_none();
        given_up && self.job(step.job).any(|step| step.spec.duty == Duty::Reflect)
    }

    /// The files that a job changed, its delegates' included.
    pub fn job_files(&self, job: StepId) -> BTreeSet<&str> {
        let (mut files, mut jobs) = (BTreeSet::new(), vec![job]);
        while let Some(job) = jobs.pop() {
            let is_kept = !self.is_set_aside(job);
            for step in self.job(job).filter(|step| is_kept && step.is_completed()) {
                files.extend(step.files());
                jobs.extend(&step.progress.delegates);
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
        let asks = self.asks.iter().filter(|ask| ask.step == Some(step.id));
        let mut conflicts = asks.filter_map(|ask| match &ask.matter {
            Matter::Conflict { files, .. } => Some(files.as_slice()),
            _ => None,
        });
        let (all, latest) = (conflicts.next()?, conflicts.next_back()?);
        (latest.len() < all.len()).then_some(latest)
    }

    /// The plan that a job is part of.
    pub fn plan_of(&self, job: &Step) -> Option<&Plan> {
        match job.spec.origin {
            Origin::Delegated { by } => self[by].progress.plan.as_ref(),
            Origin::Round => self.pasted.as_ref(),
            _ => None,
        }
    }

    /// The step that goes on with the results of `requester`'s plan.
    pub fn receiver(&self, requester: StepId) -> Option<&Step> {
        let wanted = Origin::Continues { of: requester, with: Sequel::Results };
        self.job(requester).find(|step| step.spec.origin == wanted)
    }

    /// The earlier step whose conversation this one goes on with.
    pub fn recalls<'a>(&'a self, step: &'a Step) -> Option<&'a Step> {
        let job = step.previous.into_iter().flat_map(|_| self.lineage(step));
        let resumed = step.spec.resumes.map(|resumed| &self[resumed]);
        let resumed =
            resumed.into_iter().flat_map(|it| std::iter::once(it).chain(self.lineage(it)));
        job.chain(resumed).find(|earlier| {
            earlier.agent() == step.agent() && !earlier.progress.exchanges.is_empty()
        })
    }

    /// The step's conversation so far, oldest exchange first.
    pub fn conversation<'a>(&'a self, step: &'a Step) -> Vec<&'a Exchange> {
        let steps: Vec<_> = successors(Some(step), |step| self.recalls(step)).collect();
        steps.into_iter().rev().flat_map(|step| &step.progress.exchanges).collect()
    }

    /// The commits that a step starts from the merge of, until it has one of its own.
    pub fn parents(&self, step: &Step) -> Vec<Commit> {
        self.heads_of(self.depends_on(step))
    }

    /// The commits whose merge is the run's result so far.
    ///
    /// Until a run has completed, that includes the partial work of its unfinished steps.
    pub fn heads(&self) -> Vec<Commit> {
        if self.ground.is_in_place() || matches!(self.stop, Some(Stop::Completed { .. })) {
            return self.heads_after_last_round();
        }
        let kept = self.live_steps().filter(|step| match step.ending() {
            // What an unfinished merge has left holds conflict markers.
            None => !step.spec.kind.merges(),
            Some(Ending::Completed) => true,
            Some(Ending::Failed { .. }) if step.next.is_some() => false,
            // A delegate's failed work is set aside, but a stage's is all that the run has.
            Some(_) => {
                let job = &self[step.job];
                job.spec.origin == Origin::Round && !job.is_delegate() && !step.spec.kind.merges()
            }
        });
        self.or_start(kept.filter_map(Step::commit))
    }

    /// The commits whose merge is the run's work, once every job of the last round has ended.
    pub(super) fn heads_after_last_round(&self) -> Vec<Commit> {
        if self.ground.is_in_place() {
            return self.tip.iter().chain(self.ground.base()).take(1).cloned().collect();
        }
        let jobs = self.rounds.last().into_iter().flat_map(Round::all);
        self.heads_of(jobs.map(|job| self.last_of(job).id))
    }

    pub(super) fn heads_of(&self, steps: impl IntoIterator<Item = StepId>) -> Vec<Commit> {
        self.or_start(steps.into_iter().flat_map(|step| &self[step].progress.heads))
    }

    /// Each commit once, in order; the run's start if there is no other.
    fn or_start<'a>(&'a self, commits: impl Iterator<Item = &'a Commit>) -> Vec<Commit> {
        let mut seen: BTreeSet<_> = self.ground.start().into_iter().collect();
        let heads: Vec<_> = commits.filter(|commit| seen.insert(commit)).cloned().collect();
        if heads.is_empty() { self.ground.start().into_iter().cloned().collect() } else { heads }
    }
}
