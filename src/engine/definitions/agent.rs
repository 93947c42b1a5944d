//! An agent: a role, as its file describes it.

use serde::{Deserialize, Serialize};

use crate::models::Effort;
use crate::permissions::ToolLimit;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub tools: ToolLimit,
    pub skills: Vec<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub color: Option<String>,
    pub safeguards: Safeguards,
    /// The file's path, or `built-in`.
    pub source: String,
}

/// What looks after an agent's work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Safeguards {
    pub reflect: bool,
    pub reflector: Option<String>,
    pub escalate_to: Option<String>,
    /// Unless it is set, an agent has a breaker if it can write.
    pub breaker: Option<bool>,
}
