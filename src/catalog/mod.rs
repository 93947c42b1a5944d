//! Finds and validates config, agents, skills and teams. Never starts a program.

mod agent;
mod config;
mod skill;
mod team;

pub use agent::{Agent, ToolLimit};
pub use config::{BackendConfig, BackendKind, Config, Limits, Permissions, Price, WorkspaceConfig};
pub use skill::Skill;
pub use team::{Pattern, Stage, Team};
