//! A step: one turn of one agent, one command or one merge.
//!
//! When an agent delegates or asks a question, its step ends and the agent continues in a new one.
//! Such a chain of steps is a *job*, and its id is that of its first step. A step that depends on
//! an agent waits for the whole job.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::status::StepStatus;
use crate::engine::{
    AskId, ContinuationKind, StepHistory, StepId, StepKind, StepOrigin, StepRole, StepSpec,
    StoredText, Take, WorkDir,
};
use crate::turn::{Commit, MergeSide};

/// Where a step is in its life cycle.
#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    Pending,
    Running,
    Ended(StepResult),
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum StepResult {
    Completed,
    Failed {
        error: String,
    },
    /// It never ran, because job `by` didn't succeed.
    Blocked {
        by: StepId,
    },
    Skipped,
    Cancelled,
    /// A rewind removed the step from the run.
    Superseded,
}

impl StepResult {
    /// Whether the steps that wait for this one may go on.
    pub fn unblocks_dependents(&self) -> bool {
        matches!(self, Self::Completed | Self::Skipped)
    }
}

/// The operator's changes to a step's route.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reroute {
    pub agent: Option<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
}

/// An action that the operator has chosen in place of running a step. It takes effect when the
/// step is due to start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StepOverride {
    Skip,
    Answer { text: String },
}

/// How a merge step deals with its conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictResolution {
    /// Have this agent resolve the conflict.
    Agent(String),
    Side(MergeSide),
    /// Check the conflict out in a worktree, for the operator to edit.
    Edit,
    /// Use the files that the operator left in that worktree.
    Edited,
}

/// The current take of a step: its plan, its state, the operator's changes and its history.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    /// How many rewinds the run had seen when this take began.
    pub take: usize,
    pub spec: StepSpec,
    pub state: StepState,

    /// The first step of its job.
    pub job: StepId,
    /// The first step of the contestant that the step works for, if it is part of a race.
    pub contestant: Option<StepId>,
    /// The step before this one in its job.
    pub previous: Option<StepId>,
    /// The step after this one in its job.
    pub next: Option<StepId>,
    /// The jobs of `spec.after` that haven't ended.
    pub waits_for: BTreeSet<StepId>,
    /// The steps that wait for the job. Only a job's first step has any.
    pub(in crate::engine) dependents: Vec<StepId>,

    pub reroute: Reroute,
    pub pending_override: Option<StepOverride>,
    pub resolution: Option<ConflictResolution>,
    /// The operator's messages that no finished exchange has delivered yet.
    pub messages: Vec<StoredText>,
    /// Whether the step may start regardless of the pace and the breakpoints.
    pub released: bool,
    /// Whether the step has hit a breakpoint. If so, no breakpoint keeps it from starting again.
    pub hit_breakpoint: bool,
    pub cancelling: bool,
    /// Whether the operator has interrupted the running attempt, whose conversation is to be kept.
    pub interrupting: bool,
    /// The step's open asks. Only permission requests can be open several at a time.
    pub asks: Vec<AskId>,

    pub history: StepHistory,
}

impl Step {
    pub(in crate::engine) fn new(id: StepId, take: usize, spec: StepSpec) -> Self {
        Self {
            id,
            take,
            spec,
            state: StepState::Pending,
            job: id,
            contestant: None,
            previous: None,
            next: None,
            waits_for: BTreeSet::new(),
            dependents: Vec::new(),
            reroute: Reroute::default(),
            pending_override: None,
            resolution: None,
            messages: Vec::new(),
            released: false,
            hit_breakpoint: false,
            cancelling: false,
            interrupting: false,
            asks: Vec::new(),
            history: StepHistory::default(),
        }
    }

    /// Replaces the prompt, and clears the conversation because it was about the old prompt.
    pub(in crate::engine) fn edit_prompt(&mut self, text: StoredText) {
        if let StepKind::Agent { prompt, .. } = &mut self.spec.kind {
            *prompt = Some(text);
            self.history.exchanges.clear();
        }
    }

    pub(in crate::engine) fn change_route(&mut self, to: Reroute) {
        if let (StepKind::Agent { agent, .. }, Some(other)) = (&mut self.spec.kind, &to.agent)
            && agent != other
        {
            agent.clone_from(other);
            self.history.exchanges.clear();
        }
        // A model's name means nothing on another backend.
        let model = if to.backend.is_none() { self.reroute.model.take() } else { None };
        let backend = to.backend.or(self.reroute.backend.take());
        self.reroute = Reroute { agent: None, backend, model: to.model.or(model) };
    }

    pub fn this_take(&self) -> Take {
        Take { step: self.id, take: self.take }
    }

    /// The agent that does the work, if one does.
    pub fn agent(&self) -> Option<&str> {
        match (&self.spec.kind, &self.resolution) {
            (StepKind::Agent { agent, .. }, _) | (_, Some(ConflictResolution::Agent(agent))) => {
                Some(agent)
            }
            _ => None,
        }
    }

    /// The name of the step's agent or script, or else of its kind.
    pub fn name(&self) -> &str {
        match &self.spec.kind {
            StepKind::Agent { agent, .. } => agent,
            StepKind::Check { .. } | StepKind::CrossCheck { .. } => "check",
            StepKind::Gate { .. } if self.contestant.is_some() => "check",
            StepKind::Gate { .. } => "gate",
            StepKind::Script { name, .. } => name,
            StepKind::Merge => "merge",
            StepKind::Operator { .. } => "operator",
            StepKind::Rebase { .. } => "rebase",
        }
    }

    pub fn prompt(&self) -> Option<&StoredText> {
        match &self.spec.kind {
            StepKind::Agent { prompt, .. } => prompt.as_ref(),
            StepKind::Check { .. }
            | StepKind::Gate { .. }
            | StepKind::CrossCheck { .. }
            | StepKind::Script { .. }
            | StepKind::Merge
            | StepKind::Operator { .. }
            | StepKind::Rebase { .. } => None,
        }
    }

    /// What the step is for, in one line.
    pub fn title(&self) -> String {
        let fixed = match (&self.spec.kind, &self.spec.origin) {
            (StepKind::Agent { prompt: Some(prompt), .. }, _) => return prompt.headline(),
            (StepKind::Check { command } | StepKind::Gate { check: Some(command) }, _) => command,
            (StepKind::Merge, StepOrigin::Conflict { .. }) => "resolve a conflict",
            (StepKind::Merge, _) if self.spec.role == StepRole::Work => "join the work",
            (StepKind::Operator { .. }, _) => "your changes",
            (StepKind::Rebase { .. }, _) => "catch up with the project",
            (_, StepOrigin::Continues { with: ContinuationKind::Results, .. }) => {
                "go on with the results"
            }
            (_, StepOrigin::Continues { with: ContinuationKind::OwnWork, .. }) => "go on meanwhile",
            (_, StepOrigin::Continues { with: ContinuationKind::Answer, .. }) => {
                "go on with the answer"
            }
            (_, StepOrigin::Continues { with: ContinuationKind::Rework, .. }) => {
                "mend what was found"
            }
            (_, StepOrigin::Continues { with: ContinuationKind::Retry, .. }) => "try the new plan",
            _ if self.spec.role == StepRole::Work && self.spec.resumes.is_some() => {
                "revise the work"
            }
            _ => self.spec.role.title(),
        };
        fixed.to_owned()
    }

    /// The step that delegated this one.
    pub fn requester(&self) -> Option<StepId> {
        match self.spec.origin {
            StepOrigin::Delegated { by } => Some(by),
            StepOrigin::Round
            | StepOrigin::Triggered
            | StepOrigin::Added
            | StepOrigin::Continues { .. }
            | StepOrigin::Conflict { .. }
            | StepOrigin::ResultsCheck { .. } => None,
        }
    }

    pub fn result(&self) -> Option<&StepResult> {
        match &self.state {
            StepState::Ended(result) => Some(result),
            StepState::Pending | StepState::Running => None,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.state == StepState::Pending
    }

    pub fn is_running(&self) -> bool {
        self.state == StepState::Running
    }

    pub fn is_completed(&self) -> bool {
        self.state == StepState::Ended(StepResult::Completed)
    }

    pub fn is_superseded(&self) -> bool {
        self.state == StepState::Ended(StepResult::Superseded)
    }

    pub(in crate::engine) fn waits_on(&self, ask: AskId) -> bool {
        !self.is_superseded() && self.asks.contains(&ask)
    }

    /// The step's state in one word.
    pub fn status(&self) -> StepStatus {
        match &self.state {
            StepState::Pending if self.asks.is_empty() => StepStatus::Pending,
            StepState::Pending => StepStatus::Waiting,
            StepState::Running => StepStatus::Running,
            StepState::Ended(StepResult::Completed) => StepStatus::Completed,
            StepState::Ended(StepResult::Failed { .. }) => StepStatus::Failed,
            StepState::Ended(StepResult::Blocked { .. }) => StepStatus::Blocked,
            StepState::Ended(StepResult::Skipped) => StepStatus::Skipped,
            StepState::Ended(StepResult::Cancelled) => StepStatus::Cancelled,
            StepState::Ended(StepResult::Superseded) => StepStatus::Superseded,
        }
    }

    /// Whether the step begins a job from a delegation request, either an agent's or a pasted one.
    pub fn is_delegate(&self) -> bool {
        self.spec.depth > 0
            && matches!(self.spec.origin, StepOrigin::Delegated { .. } | StepOrigin::Round)
    }

    /// Where the step's latest attempt worked.
    pub fn work_dir(&self) -> Option<&WorkDir> {
        self.history.sent_prompt.as_ref()?.work_dir.as_ref()
    }

    /// The files that the step's attempts have changed.
    pub fn files(&self) -> BTreeSet<&str> {
        self.history.changes.iter().flat_map(|change| &change.files).map(String::as_str).collect()
    }

    /// The commit that the step's attempts have left, if they changed anything.
    pub fn commit(&self) -> Option<&Commit> {
        self.history.changes.last().map(|change| &change.after)
    }

    /// The commits before the step's first change and after its last.
    pub fn range(&self) -> Option<(&Commit, &Commit)> {
        Some((&self.history.changes.first()?.before, self.commit()?))
    }

    /// The total time that the step's attempts have taken.
    pub fn elapsed(&self, now: Timestamp) -> SignedDuration {
        let spans = self.history.spans.iter();
        spans.map(|(start, end)| end.unwrap_or(now).duration_since(*start)).sum()
    }
}
