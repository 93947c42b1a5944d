//! How much a model is asked to reason.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A level of reasoning effort. More effort costs more tokens and time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    const ALL: [Self; 5] = [Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }

    /// This level and the lower ones, highest first. Few models have every level.
    pub fn and_lower(self) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().rev().filter(move |level| *level <= self)
    }
}

impl FromStr for Effort {
    /// What was expected.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            // Codex's agent files may have these, which only some of OpenAI's models take.
            "none" | "minimal" => Ok(Self::Low),
            text => (Self::ALL.into_iter().find(|level| level.name() == text))
                .ok_or("one of low, medium, high, xhigh and max"),
        }
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
