//! Why a pending step doesn't start. The scheduler and the screen ask the same question.

use std::fmt;

use jiff::Timestamp;

use crate::engine::RunState;
use crate::engine::{
    AskId, AskKind, BackendHold, BudgetUnit, Pace, ReachedLimit, Run, Step, StepId,
};
use crate::turn::{Access, OutageKind, Usage};

/// The reason why a pending step doesn't start.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// These steps must end first.
    After(Vec<StepId>),
    /// The operator must answer this ask first.
    Ask(AskId),
    /// The run has stopped, is stopping or is being rewound.
    Run,
    /// The operator must start the step by hand.
    ManualStart,
    Breakpoint,
    Limit(ReachedLimit),
    /// The step's backend has an outage.
    Held {
        backend: String,
        reason: OutageKind,
        until: Timestamp,
    },
    /// The circuit breaker of the step's agent is open, and allows no trial yet.
    Breaker {
        until: Timestamp,
    },
    /// The breaker of the step's agent is half open, and this step is its trial.
    Trial(StepId),
    /// Too many steps are running, in the whole run or on the step's backend.
    Slot,
    /// The run works in place, and this other step is writing to the project folder.
    Writer(StepId),
    /// This other step is running the project's tests, and two runs of them may get in each other's way.
    Tests(StepId),
    /// The run is queued, because `limits.runs` other runs are working.
    Queue,
}

impl Run {
    /// Why the step doesn't start. `None` if it isn't pending, or nothing holds it back.
    pub fn wait(&self, step: &Step) -> Option<Wait> {
        if !step.is_pending() {
            return None;
        }
        if let Some(ask) = step.asks.first() {
            return Some(Wait::Ask(*ask));
        }
        if !self.ready.contains(&step.id) {
            let previous = step.previous.filter(|id| self[*id].result().is_none());
            let jobs = step.waits_for.iter().map(|job| self.last_of(*job).id);
            return Some(Wait::After(previous.into_iter().chain(jobs).collect()));
        }
        if !self.can_start_steps() {
            return Some(Wait::Run);
        }
        self.wait_for_operator(step)
            .or_else(|| self.wait_for_breaker(step))
            .or_else(|| self.wait_for_resources(step))
            .or(self.is_queued.then_some(Wait::Queue))
    }

    /// Whether steps may start at all.
    pub(in crate::engine) fn can_start_steps(&self) -> bool {
        self.state == RunState::Active && self.rewinds.in_progress().is_none()
    }

    /// The ready steps that wait for the operator to start them, in order.
    pub fn awaiting_manual_start(&self) -> impl Iterator<Item = &Step> {
        let ready = self.ready.iter().map(|id| &self[*id]);
        ready.filter(|step| step.asks.is_empty() && self.wait_for_operator(step).is_some())
    }

    fn wait_for_operator(&self, step: &Step) -> Option<Wait> {
        if step.released || self.stepping.is_approved(step.id) {
            return None;
        }
        if let Some(ask) = step.requester().and_then(|requester| self[requester].asks.first()) {
            return Some(Wait::Ask(*ask));
        }
        let at_breakpoint = self.stepping.paused_at().is_some_and(|(_, at)| *at == step.id);
        if self.stepping.pace() != Pace::Step {
            None
        } else if at_breakpoint {
            Some(Wait::Breakpoint)
        } else {
            Some(Wait::ManualStart)
        }
    }

    fn wait_for_resources(&self, step: &Step) -> Option<Wait> {
        let running = || self.running.iter().map(|id| &self[*id]);
        if let Some(limit) = self.exhausted_budget(step, self.updated, Usage::default()) {
            return Some(Wait::Limit(ReachedLimit::Budget(limit)));
        }
        if let Some(route) = self.route(step) {
            if let Some(&BackendHold { until: Some(until), reason, .. }) =
                self.holds.get(&route.backend)
            {
                return Some(Wait::Held { backend: route.backend, reason, until });
            }
            let outage = ReachedLimit::Outage(route.backend.clone());
            if self.limit_ask(&outage).is_some() {
                return Some(Wait::Limit(outage));
            }
            let routes = running().filter_map(|other| other.history.route.as_ref());
            if let Some(max_parallel) = self.capabilities(&route).parallel
                && routes.filter(|other| other.backend == route.backend).count() >= max_parallel
            {
                return Some(Wait::Slot);
            }
        }
        if self.workspace.is_in_place()
            && self.access(step) == Access::Write
            && let Some(writer) = running().find(|other| self.access(other) == Access::Write)
        {
            return Some(Wait::Writer(writer.id));
        }
        if step.contestant.is_some()
            && step.runs_tests()
            && let Some(other) = running().find(|other| other.runs_tests())
        {
            return Some(Wait::Tests(other.id));
        }
        self.is_at_parallel_limit().then_some(Wait::Slot)
    }

    pub(in crate::engine) fn is_at_parallel_limit(&self) -> bool {
        self.running_besides_baseline() >= self.settings.limits.parallel
    }

    /// How many steps are running. The baseline doesn't count, so that it holds no step back.
    pub(in crate::engine) fn running_besides_baseline(&self) -> usize {
        self.running.len() - usize::from(self.baseline().is_some_and(Step::is_running))
    }

    /// The open ask about this limit.
    pub(in crate::engine) fn limit_ask(&self, wanted: &ReachedLimit) -> Option<AskId> {
        let mut inbox = self.inbox();
        inbox
            .find(|ask| matches!(&ask.kind, AskKind::Limit { limit } if limit == wanted))
            .map(|ask| ask.id)
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(steps) if steps.len() > 4 => write!(f, "after {} steps", steps.len()),
            Self::After(steps) => {
                let steps: Vec<_> = steps.iter().map(StepId::to_string).collect();
                write!(f, "after {}", steps.join(", "))
            }
            Self::Ask(_) => write!(f, "waiting for you"),
            Self::Run => write!(f, "on hold"),
            Self::ManualStart => write!(f, "ready"),
            Self::Breakpoint => write!(f, "breakpoint"),
            Self::Limit(ReachedLimit::Budget(limit)) if limit.unit == BudgetUnit::Steps => {
                write!(f, "step limit")
            }
            Self::Limit(ReachedLimit::Budget(_)) => write!(f, "budget spent"),
            Self::Limit(ReachedLimit::Outage(backend)) => write!(f, "{backend} is unavailable"),
            Self::Held { backend, reason, .. } => write!(f, "{backend} {reason}"),
            Self::Breaker { .. } => write!(f, "breaker open"),
            Self::Trial(step) => write!(f, "after trial {step}"),
            Self::Slot => write!(f, "queued"),
            Self::Writer(step) => write!(f, "{step} is writing"),
            Self::Tests(step) => write!(f, "after check {step}"),
            Self::Queue => write!(f, "queued behind other runs"),
        }
    }
}
