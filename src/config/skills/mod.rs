//! Finds skills, and decides how each one reaches an agent.

pub(super) mod registry;
pub(super) mod skill;
pub(super) mod stack;
