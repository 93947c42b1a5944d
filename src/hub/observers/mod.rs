//! What follows a run's events without steering it: hooks, files for people, and Redis.

pub(super) mod artifacts;
pub(super) mod consensus;
pub(super) mod hooks;
