//! What the user's files define for a run, as plain data: agents, teams and limits.

pub(super) mod agent;
pub(super) mod limits;
pub(super) mod team;
