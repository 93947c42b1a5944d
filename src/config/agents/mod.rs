//! Finds agent files, and reads them into agents.

pub(super) mod file;
pub(super) mod registry;
pub(super) mod tools;
