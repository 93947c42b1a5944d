//! A step as it is planned: what it does, and why it exists.

use serde::{Deserialize, Serialize};

use crate::engine::{Change, StepId, StepRole, StoredText};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub kind: StepKind,
    pub origin: StepOrigin,
    #[serde(rename = "duty")]
    pub role: StepRole,
    /// The stage whose `delegates`, `backend` and `model` apply.
    pub stage: usize,
    pub depth: usize,
    /// The jobs that it waits for.
    pub after: Vec<StepId>,
    /// A step of an earlier job, whose conversation this job goes on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes: Option<StepId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StepKind {
    /// `prompt` is what this step is told beyond the task and the results that it waited for.
    Agent { agent: String, prompt: Option<StoredText> },
    /// The project's check, or a stage's command.
    Check { command: String },
    /// A consensus loop's look at what has changed, and then the project's check.
    Gate { check: Option<String> },
    /// A command that stands in for an agent: it is sent JSON, and owes what the agent would.
    #[serde(rename = "stand")]
    Script { name: String, run: String },
    /// Joins the work of the steps that it depends on.
    Merge,
    /// Edits that the operator made by hand. After a rewind they are merged into the new result.
    Operator { change: Change },
}

impl StepKind {
    /// Whether it can conflict, and so can have a [`Resolution`](crate::engine::Resolution).
    pub fn merges(&self) -> bool {
        matches!(self, Self::Merge | Self::Operator { .. })
    }

    /// Whether its output is what a command printed.
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Check { .. } | Self::Gate { .. } | Self::Script { .. })
    }
}

/// Why a step exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StepOrigin {
    /// It is one of the current round's jobs.
    Round,
    /// The operator added it to the current round.
    Added,
    Delegated {
        by: StepId,
    },
    /// The agent of step `of` goes on.
    Continues {
        of: StepId,
        with: ContinuationKind,
    },
    /// The work of these steps conflicts.
    Conflict {
        between: Vec<StepId>,
    },
    /// It checks the joined work of these steps, before their lead is given its results.
    ResultsCheck {
        between: Vec<StepId>,
    },
}

impl StepOrigin {
    /// For a step that the hub put in front of another: the steps whose work it starts from.
    pub fn between(&self) -> Option<&[StepId]> {
        match self {
            Self::Conflict { between } | Self::ResultsCheck { between } => Some(between),
            Self::Round | Self::Added | Self::Delegated { .. } | Self::Continues { .. } => None,
        }
    }
}

/// What an agent goes on with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContinuationKind {
    /// Its delegates' results.
    Results,
    /// Its own work, while its delegates do theirs.
    #[serde(rename = "meanwhile")]
    OwnWork,
    /// The answer to its question.
    Answer,
    /// Another agent's work, to check it or to plan it anew.
    #[serde(rename = "aid")]
    Supervision,
    /// What its reflector found.
    Rework,
    /// Its senior's new plan.
    Retry,
}
