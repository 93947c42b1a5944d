//! The definition of an agent, as its file gives it.

use serde::{Deserialize, Serialize};

use crate::models::Effort;
use crate::permissions::ToolLimit;

/// An agent's prompt, tools and model settings, as read from its file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub tools: ToolLimit,
    /// Whether `tools.read_only` is lifted in a team that the agent leads.
    pub writes_as_lead: bool,
    /// The skills that go into the agent's prompt.
    pub skills: Vec<String>,
    /// The skills that the agent is told of, and loads when a task needs them.
    pub skills_on_demand: Vec<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub color: Option<String>,
    pub safeguards: Safeguards,
    /// The file's path, or `built-in`.
    pub source: String,
}

/// An agent's settings for reflection, escalation and its circuit breaker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Safeguards {
    pub reflect: bool,
    pub reflector: Option<String>,
    pub escalate_to: Option<String>,
    /// Whether the agent has a circuit breaker. By default, it has one if it can write.
    pub breaker: Option<bool>,
}
