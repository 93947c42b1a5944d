//! A team: stages in order, each with a pattern.

use serde::{Deserialize, Serialize};

/// A validated team. Every name in it is the exact name of an agent that was found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Team {
    pub name: String,
    pub description: String,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub id: Option<String>,
    #[serde(flatten)]
    pub pattern: Pattern,
    /// Whom the stage's agents, and their delegates, may ask for, with `*` spelled out.
    pub delegates: Vec<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "pattern", rename_all = "kebab-case")]
pub enum Pattern {
    Single { agent: String },
    FanOut { agents: Vec<String>, aggregator: Option<String> },
}
