//! The part of the fold that keeps the links between steps, so that no event rescans the run.

use crate::engine::StepRole;
use crate::engine::state::conversation::SentMessage;
use crate::engine::{Run, Step, StepId, StepKind, StepOrigin, StepSpec};

impl Run {
    pub(in crate::engine) fn on_planned(&mut self, id: StepId, spec: StepSpec) -> Option<()> {
        let named = match &spec.origin {
            StepOrigin::Round | StepOrigin::Triggered | StepOrigin::Added => &[],
            StepOrigin::Delegated { by: step } | StepOrigin::Continues { of: step, .. } => {
                std::slice::from_ref(step)
            }
            StepOrigin::Conflict { between } | StepOrigin::ResultsCheck { between } => {
                between.as_slice()
            }
        };
        let tests_of = match &spec.kind {
            StepKind::CrossCheck { tests_of, .. } => Some(tests_of),
            _ => None,
        };
        let mut named = named.iter().chain(&spec.after).chain(&spec.resumes).chain(tests_of);
        let known = named.all(|step| *step < id);
        // Each level of delegation takes one step, except the first level of a pasted request.
        let reachable = spec.depth <= id.index() + 1;
        if !known || !reachable || id.index() != self.steps.len() {
            return None;
        }

        let contestant = self.contestant_for(id, &spec);
        let mut step = Step { contestant, ..Step::new(id, self.rewinds.count(), spec) };
        let begins_job = !matches!(step.spec.origin, StepOrigin::Continues { .. });
        if begins_job && step.spec.role == StepRole::FollowUp {
            self.messages.push(SentMessage::FollowUp(id));
        }
        if let Some(resumed) = step.spec.resumes
            && begins_job
        {
            step.reroute = self[resumed].reroute.clone();
        }
        match step.spec.origin {
            StepOrigin::Round | StepOrigin::Triggered => self.rounds.last_mut()?.jobs.push(id),
            StepOrigin::Added => {
                self.rounds.last_mut()?.added.push(id);
                self.rewinds.forbid_undo();
            }
            StepOrigin::Continues { of, .. } if self[of].agent() == step.agent() => {
                step.reroute = self[of].reroute.clone();
            }
            StepOrigin::Delegated { .. } if let Some(first) = contestant => {
                step.reroute = self[first].reroute.clone();
            }
            StepOrigin::Continues { .. }
            | StepOrigin::Delegated { .. }
            | StepOrigin::Conflict { .. }
            | StepOrigin::ResultsCheck { .. } => {}
        }
        if let StepKind::Operator { change } = &step.spec.kind {
            self.rewinds.mark_reapplied(change);
        }
        let is_job_of_round =
            step.spec.origin.is_planned_for_round() || step.spec.origin == StepOrigin::Added;
        self.steps.push(step);
        if is_job_of_round && !self.is_baseline(id) {
            self.unfinished_jobs.insert(id);
        }
        self.attach(id);
        self.link_dependencies(id);
        Some(())
    }

    pub(in crate::engine) fn on_joined(&mut self, job: StepId, waiter: StepId) -> Option<()> {
        if job == waiter || !self.step(waiter)?.is_pending() {
            return None;
        }
        if self.step(job)?.requester().is_some() {
            self.rewinds.forbid_undo();
        }
        self.step_mut(waiter)?.spec.after.push(job);
        self.link(job, waiter);
        self.update_readiness(waiter);
        Some(())
    }

    /// Rebuilds every link from the steps' specs, after a rewind has changed which steps live.
    pub(in crate::engine) fn relink(&mut self) {
        let live: Vec<_> = self.steps.iter().map(|step| !step.is_superseded()).collect();
        self.reparent_added_steps();
        self.turns.clear();
        self.ready.clear();
        for step in &mut self.steps {
            step.previous = match step.spec.origin {
                StepOrigin::Continues { of, .. } => Some(of),
                _ => None,
            };
            step.next = None;
            step.waits_for.clear();
            step.dependents.clear();
            if live[step.id.index()] {
                step.history.delegates.clear();
                step.spec.after.retain(|job| live[job.index()]);
                if let Some(route) = &step.history.route {
                    *self.turns.entry(route.agent.clone()).or_default() += step.history.turns;
                }
            }
        }
        let ids: Vec<_> = self.live_steps().map(|step| step.id).collect();
        self.superseded_count = self.steps.len() - ids.len();
        for &id in &ids {
            self.attach(id);
        }
        for &id in &ids {
            self.link_dependencies(id);
        }
        let jobs = self.rounds.last().into_iter().flat_map(|round| round.all());
        let open = jobs.filter(|job| self.job_result(*job).is_none());
        self.unfinished_jobs = open.filter(|job| !self.is_baseline(*job)).collect();
    }

    /// Makes each added step that waited for a dropped delegate wait for the job that requested it.
    fn reparent_added_steps(&mut self) {
        for id in self.rounds.iter().flat_map(|round| round.added.clone()).collect::<Vec<_>>() {
            let after = self[id]
                .spec
                .after
                .iter()
                .filter_map(|job| self.nearest_live_ancestor(*job))
                .collect();
            self.steps[id.index()].spec.after = after;
        }
    }

    /// The nearest job that isn't superseded, among this one and its requesters. It doesn't use the
    /// links between steps, because they are stale when it is called.
    fn nearest_live_ancestor(&self, mut id: StepId) -> Option<StepId> {
        loop {
            id = match self[id].spec.origin {
                StepOrigin::Continues { of, .. } => of,
                _ if !self[id].is_superseded() => return Some(id),
                _ => self[id].requester()?,
            };
        }
    }

    /// Puts a step in its requester's plan, or in its job right after the step that it continues.
    fn attach(&mut self, id: StepId) {
        match self[id].spec.origin {
            StepOrigin::Delegated { by } => self.steps[by.index()].history.delegates.push(id),
            StepOrigin::Continues { of, .. } => {
                let previous = &mut self.steps[of.index()];
                let job = previous.job;
                let next = previous.next.replace(id);
                let step = &mut self.steps[id.index()];
                step.job = job;
                step.previous = Some(of);
                step.next = next;
                if let Some(next) = next {
                    self.steps[next.index()].previous = Some(id);
                }
            }
            StepOrigin::Round
            | StepOrigin::Triggered
            | StepOrigin::Added
            | StepOrigin::Conflict { .. }
            | StepOrigin::ResultsCheck { .. } => {}
        }
    }

    fn link_dependencies(&mut self, id: StepId) {
        for job in self[id].spec.after.clone() {
            self.link(job, id);
        }
        self.update_readiness(id);
    }

    fn link(&mut self, job: StepId, waiter: StepId) {
        self.steps[job.index()].dependents.push(waiter);
        if self.job_result(job).is_none() {
            self.steps[waiter.index()].waits_for.insert(job);
        }
    }

    /// Adds the step to the ready set, or removes it, according to its current state.
    pub(in crate::engine) fn update_readiness(&mut self, id: StepId) {
        let step = &self[id];
        let in_turn = step.previous.is_none_or(|previous| self[previous].result().is_some());
        if step.is_pending() && step.waits_for.is_empty() && in_turn {
            self.ready.insert(id);
        } else {
            self.ready.remove(&id);
        }
    }
}
