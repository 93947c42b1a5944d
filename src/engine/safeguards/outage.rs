//! Handles a backend's outage: its steps move to a fallback backend, or they wait.
//!
//! An outage is no fault of an agent's, so it never counts as a failed attempt.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::{
    AskKind, AttemptFailure, Engine, Event, ReachedLimit, Route, Run, Step, StepId, StopReason,
    WorkspaceMode,
};
use crate::models::Alias;
use crate::turn::{Outage, OutageKind};

/// The number of consecutive holds after which the operator is asked, depending on whether the
/// backend says when to retry.
const MAX_HOLDS_WITHOUT_RESET_TIME: u32 = 6;
const MAX_HOLDS_WITH_RESET_TIME: u32 = 30;
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
const SHORTEST_HOLD: Duration = Duration::from_secs(1);
/// How long a backend's fallback stands in for it, if its outage won't end by itself.
const LASTING_HOLD: Duration = Duration::from_secs(300);

/// A backend that has had an outage, and hasn't answered since.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackendHold {
    /// `None` once the backend may be tried again.
    pub until: Option<Timestamp>,
    /// How many times in a row it has been held.
    pub count: u32,
    pub reason: OutageKind,
}

/// The backends that have had an outage, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackendHolds(BTreeMap<String, BackendHold>);

impl BackendHolds {
    pub fn get(&self, backend: &str) -> Option<&BackendHold> {
        self.0.get(backend)
    }

    pub(in crate::engine) fn iter(&self) -> impl Iterator<Item = (&String, &BackendHold)> {
        self.0.iter()
    }

    /// Holds a backend, or extends its hold.
    pub(in crate::engine) fn hold(
        &mut self,
        backend: String,
        until: Timestamp,
        reason: OutageKind,
    ) {
        let hold = self.0.entry(backend).or_default();
        if hold.until.is_none() {
            hold.count += 1;
        }
        hold.until = hold.until.max(Some(until));
        hold.reason = reason;
    }

    /// Lets a backend be tried again. Returns `None` if it has had no outage.
    pub(in crate::engine) fn release(&mut self, backend: &str) -> Option<()> {
        self.0.get_mut(backend)?.until = None;
        Some(())
    }

    pub(in crate::engine) fn forget(&mut self, backend: &str) {
        self.0.remove(backend);
    }

    /// Ends the outage of a backend that has answered, unless another step has had it held since.
    pub(in crate::engine) fn on_answered(&mut self, backend: &str) {
        if self.get(backend).is_some_and(|hold| hold.until.is_none()) {
            self.forget(backend);
        }
    }
}

impl Run {
    /// The route to use instead of `usual_route`, if its backend is held and a fallback isn't.
    pub(in crate::engine) fn fallback_route(
        &self,
        step: &Step,
        usual_route: &Route,
    ) -> Option<Route> {
        if !self.is_held(&usual_route.backend) {
            return None;
        }
        let backend = self.fallback(step, &usual_route.backend)?;
        // An alias means something on every backend, but a model's own name doesn't.
        let model = usual_route.model.clone().filter(|model| Alias::parse(model).is_some());
        Some(Route { agent: usual_route.agent.clone(), backend: backend.clone(), model })
    }

    /// Whether the step's latest attempt ran on another backend than its usual one.
    pub(in crate::engine) fn ran_on_fallback(&self, id: StepId) -> bool {
        match (&self[id].history.route, self.usual_route(&self[id])) {
            (Some(used_route), Some(usual_route)) => used_route.backend != usual_route.backend,
            _ => false,
        }
    }

    /// The first of a backend's fallbacks that could take the step now.
    fn fallback(&self, step: &Step, backend: &str) -> Option<&String> {
        self.usable_fallbacks(step, backend).find(|name| !self.is_held(name))
    }

    /// A step that must match another stage's model has no fallbacks, since they may be weaker.
    fn usable_fallbacks(&self, step: &Step, backend: &str) -> impl Iterator<Item = &String> {
        let fallbacks = self.settings.fallbacks.get(backend);
        fallbacks.filter(|_| self.inherited_route(step).is_none()).into_iter().flatten().filter(
            |name| {
                let capabilities = self.settings.backends.get(*name);
                capabilities.is_some_and(|capabilities| {
                    !capabilities.is_program || self.workspace != WorkspaceMode::None
                })
            },
        )
    }

    /// Whether a step of the backend `usual` has anywhere to go but `failed`, now or after a wait.
    fn has_alternative(&self, step: &Step, usual: &String, failed: &str) -> bool {
        let is_out_for_good = |name: &String| {
            self.holds
                .get(name)
                .is_some_and(|hold| hold.until.is_some() && !hold.reason.is_transient())
        };
        let mut all = std::iter::once(usual).chain(self.usable_fallbacks(step, usual));
        all.any(|name| name != failed && !is_out_for_good(name))
    }

    fn is_held(&self, backend: &str) -> bool {
        self.holds.get(backend).is_some_and(|hold| hold.until.is_some())
            || self.limit_ask(&ReachedLimit::Outage(backend.to_owned())).is_some()
    }

    /// The end times of the holds that a ready step waits for. Other holds don't keep the run
    /// alive.
    pub(in crate::engine) fn awaited_releases(&self) -> impl Iterator<Item = Timestamp> {
        self.holds.iter().filter_map(|(backend, hold)| {
            let until = hold.until?;
            let could_use = |route: Route| {
                let fallbacks = self.settings.fallbacks.get(&route.backend);
                route.backend == *backend || fallbacks.is_some_and(|names| names.contains(backend))
            };
            let mut routes = self.ready.iter().filter_map(|id| self.route(&self[*id]));
            routes.any(could_use).then_some(until)
        })
    }
}

impl Engine {
    pub(in crate::engine) fn on_outage(
        &mut self,
        id: StepId,
        Outage { kind, message, retry_after }: Outage,
    ) {
        self.end_attempt(id, AttemptFailure::Unavailable { cause: message.clone() });
        let Some(Route { backend, .. }) = self.run[id].history.route.clone() else { return };
        let usual_backend =
            self.run.usual_route(&self.run[id]).map_or(backend.clone(), |route| route.backend);
        let must_wait =
            usual_backend == backend && self.run.fallback(&self.run[id], &backend).is_none();
        let hold = self.run.holds.get(&backend).cloned().unwrap_or_default();
        let max_holds = if retry_after.is_some() {
            MAX_HOLDS_WITH_RESET_TIME
        } else {
            MAX_HOLDS_WITHOUT_RESET_TIME
        };
        let wait = if kind.is_transient() {
            if must_wait && hold.until.is_none() && hold.count >= max_holds {
                let limit = ReachedLimit::Outage(backend);
                if self.run.limit_ask(&limit).is_none() {
                    self.open_ask(None, AskKind::Limit { limit });
                }
                return;
            }
            let doublings = hold.count.min(MAX_HOLDS_WITHOUT_RESET_TIME);
            retry_after.unwrap_or(FIRST_BACKOFF * 2_u32.pow(doublings))
        } else if self.run.has_alternative(&self.run[id], &usual_backend, &backend) {
            LASTING_HOLD
        } else {
            return self.begin_stopping(StopReason::Failed { reason: message });
        };
        let until = self.now.saturating_add(wait.max(SHORTEST_HOLD)).unwrap_or(self.now);
        self.emit(Event::BackendHeld { backend, until, reason: kind });
    }

    /// Adds a notice if the step is about to start on a fallback.
    pub(in crate::engine) fn announce_fallback(&mut self, id: StepId) {
        let Some(usual_route) = self.run.usual_route(&self.run[id]) else { return };
        if let Some(Route { backend, .. }) = self.run.fallback_route(&self.run[id], &usual_route) {
            let reason = self
                .run
                .holds
                .get(&usual_route.backend)
                .map(|hold| hold.reason)
                .unwrap_or_default();
            let name = self.run[id].name();
            let text = format!(
                "{} {reason}, so step {id} ({name}) moves to {backend}",
                usual_route.backend
            );
            self.emit(Event::NoticeAdded { step: None, text });
        }
    }

    pub(in crate::engine) fn release_holds(&mut self) {
        let holds = self.run.holds.iter();
        let due = holds.filter(|(_, hold)| hold.until.is_some_and(|at| at <= self.now));
        for backend in due.map(|(backend, _)| backend.clone()).collect::<Vec<_>>() {
            self.emit(Event::BackendReleased { backend });
        }
    }
}
