//! What keeps a run from going wrong for long: budgets, circuit breakers, holds during an outage,
//! and the agents that check or re-plan another's work.

pub(super) mod breaker;
pub(super) mod budget;
pub(super) mod outage;
pub(super) mod supervision;
