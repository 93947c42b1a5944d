//! The circuit breaker. An agent that keeps failing gets no steps during a cooldown, and then gets
//! one trial attempt.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::{CommandError, Engine, Event, Run, Step, StepId, StepRole, Wait};
use crate::turn::Access;

/// The circuit breaker of one agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Circuit {
    pub state: CircuitState,
    /// The time of each consecutive failure.
    pub failures: Vec<Timestamp>,
    pub opened_at: Option<Timestamp>,
}

/// Whether a breaker lets its agent's steps start: all (closed), none (open) or one trial (half
/// open).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CircuitState {
    #[default]
    Closed,
    Open,
    HalfOpen,
}

impl Run {
    /// The name of the step's agent, if that agent has a circuit breaker.
    fn agent_with_breaker(&self, step: &Step) -> Option<&str> {
        // Contestants share an agent, and one's failures say nothing about another's backend.
        if step.spec.kind.merges() || step.contestant.is_some() {
            return None;
        }
        let agent = self.agent_of(step)?;
        agent.safeguards.breaker.unwrap_or(agent.access == Access::Write).then_some(&agent.name)
    }

    /// When an open breaker allows its trial.
    pub fn trial_at(&self, circuit: &Circuit) -> Option<Timestamp> {
        if circuit.state != CircuitState::Open {
            return None;
        }
        let opened = circuit.opened_at?;
        Some(opened.saturating_add(self.settings.limits.breaker.cooldown).unwrap_or(opened))
    }

    pub(in crate::engine) fn wait_for_breaker(&self, step: &Step) -> Option<Wait> {
        let agent = self.agent_with_breaker(step)?;
        let circuit = self.circuits.get(agent)?;
        match circuit.state {
            CircuitState::Closed => None,
            CircuitState::Open => self.trial_at(circuit).map(|until| Wait::Breaker { until }),
            CircuitState::HalfOpen => {
                // A trial isn't over until its reflector has checked the work.
                let is_reflection = |step: &Step| step.spec.role == StepRole::Reflect;
                let is_trial = |other: &&Step| {
                    let checks_trial = is_reflection(other)
                        && !is_reflection(step)
                        && self.supervised_step(other).agent() == Some(agent);
                    checks_trial || (other.is_running() && other.agent() == Some(agent))
                };
                let mut open = self.running.iter().chain(&self.ready).map(|id| &self[*id]);
                open.find(is_trial).map(|trial| Wait::Trial(trial.id))
            }
        }
    }

    /// The times of the trials that a ready step waits for. Other trials don't keep the run alive.
    pub(in crate::engine) fn awaited_trials(&self) -> impl Iterator<Item = Timestamp> {
        self.circuits.iter().filter_map(|(agent, circuit)| {
            let at = self.trial_at(circuit)?;
            let mut ready = self.ready.iter().map(|id| &self[*id]);
            ready.any(|step| step.asks.is_empty() && step.agent() == Some(agent)).then_some(at)
        })
    }
}

impl Engine {
    /// Counts a failure against the step's agent, and returns whether that opened a breaker that
    /// was closed.
    pub(in crate::engine) fn count_failure(&mut self, step: StepId) -> bool {
        let Some(agent) = self.run.agent_with_breaker(&self.run[step]).map(str::to_owned) else {
            return false;
        };
        let settings = self.run.settings.limits.breaker;
        let now = self.now;
        let mut circuit = self.run.circuits.get(&agent).cloned().unwrap_or_default();
        let was_closed = circuit.state == CircuitState::Closed;
        circuit
            .failures
            .retain(|at| !was_closed || now.duration_since(*at).unsigned_abs() <= settings.window);
        circuit.failures.push(now);
        let reached_limit = was_closed && circuit.failures.len() >= settings.failures;
        if reached_limit || circuit.state == CircuitState::HalfOpen {
            circuit.state = CircuitState::Open;
            circuit.opened_at = Some(now);
        }
        self.emit(Event::CircuitSet { agent, circuit });
        reached_limit
    }

    /// Counts a success for the step's agent, which closes its breaker. If the breaker is open, the
    /// attempt began before it opened and is not a trial, so nothing changes.
    pub(in crate::engine) fn count_success(&mut self, step: StepId) {
        let circuit = self.run[step].agent().and_then(|agent| self.run.circuits.get(agent));
        if circuit.is_some_and(|circuit| circuit.state != CircuitState::Open) {
            self.close_breaker(step);
        }
    }

    pub(in crate::engine) fn close_breaker(&mut self, step: StepId) {
        if let Some(agent) = self.run[step].agent().map(str::to_owned) {
            let _ = self.reset_breaker(agent);
        }
    }

    pub(in crate::engine) fn reset_breaker(&mut self, agent: String) -> Result<(), CommandError> {
        if self.run.circuits.get(&agent).is_none_or(|circuit| *circuit == Circuit::default()) {
            return Err(CommandError::NoFailures { agent });
        }
        self.emit(Event::CircuitSet { agent, circuit: Circuit::default() });
        Ok(())
    }

    /// Moves each open breaker whose cooldown has passed to half open.
    pub(in crate::engine) fn allow_trials(&mut self) {
        let due = self
            .run
            .circuits
            .iter()
            .filter(|(_, circuit)| self.run.trial_at(circuit).is_some_and(|at| at <= self.now));
        let half_open = |(agent, circuit): (&String, &Circuit)| Event::CircuitSet {
            agent: agent.clone(),
            circuit: Circuit { state: CircuitState::HalfOpen, ..circuit.clone() },
        };
        for event in due.map(half_open).collect::<Vec<_>>() {
            self.emit(event);
        }
    }
}
