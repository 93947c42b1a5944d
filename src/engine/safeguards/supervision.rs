//! What reflection and escalation share: a second agent, the supervisor, takes a step in a worker's
//! job, and may then return the job to the worker.
//!
//! The supervisor's step and the worker's next one both continue the same job. Whatever waits for
//! the job therefore waits for them too, and a rewind needs no special case for them.

use crate::engine::{
    ContinuationKind, Engine, Event, MAX_ATTEMPTS, Reroute, StepId, StepKind, StepOrigin,
    StepResult, StepRole, StepSpec,
};

impl Engine {
    /// Ends a step whose agent has given its result. If the work needs reflection, or the step was
    /// a supervisor's, this also plans the job's next step.
    pub(in crate::engine) fn complete(&mut self, id: StepId) {
        let step = &self.run[id];
        match step.spec.role {
            StepRole::Reflect => return self.on_reflected(id),
            StepRole::Replan => {
                self.return_to_worker(id, ContinuationKind::Retry, None, MAX_ATTEMPTS - 1);
            }
            // A step that judges the work of others is not reflected on.
            _ if self.run.policy(step).judges() => self.count_success(id),
            _ => {
                let reflector =
                    self.run.agent_of(step).and_then(|role| role.safeguards.reflector.clone());
                match reflector
                    .filter(|name| step.next.is_none() && self.run.agents.contains_key(name))
                {
                    Some(reflector) => {
                        self.continue_job(
                            id,
                            reflector,
                            ContinuationKind::Supervision,
                            StepRole::Reflect,
                        );
                    }
                    None => self.count_success(id),
                }
            }
        }
        self.end_step(id, StepResult::Completed);
    }

    /// Plans the worker's next step after a supervisor's. It inherits the worker's failures and
    /// route.
    pub(super) fn return_to_worker(
        &mut self,
        supervisor: StepId,
        with: ContinuationKind,
        cause: Option<String>,
        consecutive_failures: usize,
    ) -> StepId {
        let worker = self.run.supervised_step(&self.run[supervisor]);
        let failures = worker.history.failures.iter().cloned().chain(cause).collect();
        let agent = worker.name().to_owned();
        let role = worker.spec.role;
        let to = worker.reroute.clone();
        let step = self.continue_job(supervisor, agent, with, role);
        self.emit(Event::FailuresInherited { step, failures, consecutive_failures });
        if to != Reroute::default() {
            self.emit(Event::Rerouted { step, to });
        }
        step
    }

    /// Plans a step in which `agent` continues the job of step `of`.
    pub(super) fn continue_job(
        &mut self,
        of: StepId,
        agent: String,
        with: ContinuationKind,
        role: StepRole,
    ) -> StepId {
        let kind = StepKind::Agent { agent, prompt: None };
        let origin = StepOrigin::Continues { of, with };
        self.plan_step(StepSpec { kind, origin, role, after: Vec::new(), ..self.run[of].spec })
    }
}
