//! The mechanisms that limit the damage when a run goes wrong: budgets, circuit breakers, backoff
//! during an outage, reflection and escalation.

pub(super) mod breaker;
pub(super) mod budget;
pub(super) mod escalation;
pub(super) mod outage;
pub(super) mod reflection;
pub(super) mod supervision;
