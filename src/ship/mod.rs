//! Turns a run's result into commits in the user's repository, and from there into a pull request.
//!
//! This module neither prints nor prompts. It returns what the operator has to see or confirm, so
//! that the command line and the app can share it. It never feeds the engine: what a draft
//! costs reaches the run as a command to its hub.

pub mod commit;
pub mod draft;
pub mod pull_request;
