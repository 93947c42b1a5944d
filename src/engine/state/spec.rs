//! A step as it is planned: what it does, and why it exists.

use serde::{Deserialize, Serialize};

use crate::engine::{Change, StepId, StepRole, StoredText};
use crate::turn::RebaseTarget;

/// The plan for one step: what it does, why it exists and what it waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepSpec {
    pub kind: StepKind,
    pub origin: StepOrigin,
    #[serde(rename = "duty")]
    pub role: StepRole,
    /// The stage whose `delegates`, `backend` and `model` apply.
    pub stage: usize,
    /// How many levels of delegation lie above the step.
    pub depth: usize,
    /// The jobs that the step waits for.
    pub after: Vec<StepId>,
    /// A step of an earlier job whose conversation this job continues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes: Option<StepId>,
}

/// What a step executes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StepKind {
    /// `prompt` is what this step is told beyond the task and the results that it waited for.
    Agent { agent: String, prompt: Option<StoredText> },
    /// The project's check, or a stage's command.
    Check { command: String },
    /// Runs the project's check and captures the diff, for a consensus loop or a race's contestant.
    Gate { check: Option<String> },
    /// Runs the project's check on one contestant's code with the tests of another, which the gate
    /// `tests_of` has captured. The outcome is evidence for a judge, and never for the verdict.
    CrossCheck { check: String, tests_of: StepId },
    /// A command that takes the place of an agent. It is sent JSON, and must print the structured
    /// output that the agent would give.
    #[serde(rename = "stand")]
    Script { name: String, run: String },
    /// Joins the work of the steps that it depends on.
    Merge,
    /// Edits that the operator made by hand. After a rewind they are merged into the new result.
    Operator { change: Change },
    /// Moves the run's result onto a newer state of the project.
    Rebase { target: RebaseTarget },
}

/// What a step merges with the work that it starts from.
#[derive(Clone, Debug)]
pub enum MergeInput {
    /// Nothing: the step only joins its parents.
    Parents,
    Edits(Change),
    Project(RebaseTarget),
}

impl StepKind {
    pub fn is_agent(&self) -> bool {
        matches!(self, Self::Agent { .. })
    }

    /// Whether the step merges work, and so can need a
    /// [`ConflictResolution`](crate::engine::ConflictResolution).
    pub fn merges(&self) -> bool {
        matches!(self, Self::Merge | Self::Operator { .. } | Self::Rebase { .. })
    }

    pub fn merge_input(&self) -> MergeInput {
        match self {
            Self::Operator { change } => MergeInput::Edits(change.clone()),
            Self::Rebase { target } => MergeInput::Project(target.clone()),
            Self::Agent { .. }
            | Self::Check { .. }
            | Self::Gate { .. }
            | Self::CrossCheck { .. }
            | Self::Script { .. }
            | Self::Merge => MergeInput::Parents,
        }
    }

    pub fn is_rebase(&self) -> bool {
        matches!(self, Self::Rebase { .. })
    }

    /// Whether the step's output is what a command printed.
    pub fn is_command(&self) -> bool {
        matches!(
            self,
            Self::Check { .. } | Self::Gate { .. } | Self::CrossCheck { .. } | Self::Script { .. }
        )
    }
}

/// Why a step exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StepOrigin {
    /// It is one of the current round's jobs.
    Round,
    /// The stage's pattern added it to the current round while that was under way.
    Triggered,
    /// The operator added it to the current round.
    Added,
    Delegated {
        by: StepId,
    },
    /// It continues the job of step `of`.
    Continues {
        of: StepId,
        with: ContinuationKind,
    },
    /// It resolves a conflict between the work of these steps.
    Conflict {
        between: Vec<StepId>,
    },
    /// It checks the joined work of these steps, before their lead is given its results.
    ResultsCheck {
        between: Vec<StepId>,
    },
}

impl StepOrigin {
    /// Whether the step is one of a round's own jobs, and not one that the operator added.
    pub fn is_planned_for_round(&self) -> bool {
        matches!(self, Self::Round | Self::Triggered)
    }

    /// The steps whose work this step starts from, if the hub inserted it before another step.
    pub fn between(&self) -> Option<&[StepId]> {
        match self {
            Self::Conflict { between } | Self::ResultsCheck { between } => Some(between),
            Self::Round
            | Self::Triggered
            | Self::Added
            | Self::Delegated { .. }
            | Self::Continues { .. } => None,
        }
    }
}

/// Why a step continues an earlier step of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContinuationKind {
    /// The agent receives its delegates' results.
    Results,
    /// The agent does its own work while its delegates do theirs.
    #[serde(rename = "meanwhile")]
    OwnWork,
    /// The agent receives the answer to its question.
    Answer,
    /// A reflector checks the job's work, or an escalation agent plans the job again.
    #[serde(rename = "aid")]
    Supervision,
    /// The agent fixes what its reflector found.
    Rework,
    /// The agent tries again with the escalation agent's new plan.
    Retry,
}
