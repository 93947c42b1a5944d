//! Git snapshots, worktrees, merges and apply. Knows nothing about agents.
