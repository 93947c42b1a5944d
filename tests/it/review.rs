//! Runs in worktrees and in place, and what the operator does with their changes.
