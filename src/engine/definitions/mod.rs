//! What the user's files define for a run, as plain data: agents, teams and limits.

pub(super) mod agent;
pub(super) mod limits;
pub(super) mod run_settings;
pub(super) mod team;
