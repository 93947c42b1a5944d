//! Observers react to a run's events without influencing it: hooks, files for people, and Redis.

pub(super) mod artifacts;
pub(super) mod board;
pub(super) mod consensus;
pub(super) mod hooks;
pub(super) mod trace;
