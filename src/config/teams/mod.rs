//! Reads team files, and resolves the agents that a team can reach.

pub(super) mod file;
pub(super) mod loop_rules;
pub(super) mod pattern;
mod race;
pub(super) mod resolved;
mod reviewer;
pub(super) mod schema;
