//! Turns a run's result into commits in the user's repository, and from there into a pull request.
//!
//! This module neither prints nor prompts. It returns what the operator has to see or confirm, so
//! that the command line and the app can share it. It never feeds the engine or writes an event.

pub mod commit;
