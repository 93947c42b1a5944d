//! Reads the user's set-up for Claude Code: its settings, plugins and slash commands.

pub(super) mod commands;
pub(super) mod files;
pub(super) mod omissions;
pub(super) mod plugins;
