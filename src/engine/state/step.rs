//! A step: one turn of one agent, one command or one merge.
//!
//! An agent that delegates or asks has ended its step, and goes on in a new one. Such a chain of
//! steps is a *job*, named by its first step. Whoever depends on an agent waits for the whole job.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::status::StepStatus;
use crate::engine::{
    AskId, ContinuationKind, StepHistory, StepId, StepKind, StepOrigin, StepSpec, StoredText, Take,
    WorkDir,
};
use crate::turn::{Commit, MergeSide};

#[derive(Clone, Debug, PartialEq)]
pub enum StepState {
    Pending,
    Running,
    Ended(StepResult),
}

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
    /// A rewind took away the reason for it.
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

/// How the operator has settled a step ahead of its turn.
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
    Agent(String),
    Side(MergeSide),
    /// Lay the conflict out in a worktree for the operator.
    Edit,
    /// Take what the operator left there.
    Edited,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    pub take: usize,
    pub spec: StepSpec,
    pub state: StepState,

    /// The first step of its job.
    pub job: StepId,
    pub previous: Option<StepId>,
    pub next: Option<StepId>,
    /// The jobs of `spec.after` that haven't ended.
    pub waits_for: BTreeSet<StepId>,
    /// On a job's first step: the steps that wait for the job.
    pub(in crate::engine) dependents: Vec<StepId>,

    pub reroute: Reroute,
    pub pending_override: Option<StepOverride>,
    pub resolution: Option<ConflictResolution>,
    /// What the operator said to it that no finished exchange has carried yet.
    pub messages: Vec<StoredText>,
    /// It may start, whatever the pace and the breakpoints.
    pub released: bool,
    /// It has stopped at a breakpoint, and won't again.
    pub hit_breakpoint: bool,
    pub cancelling: bool,
    /// Its open asks. Only permissions come several at a time.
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
            asks: Vec::new(),
            history: StepHistory::default(),
        }
    }

    /// The conversation starts over: it was about the old prompt.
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
        let model = self.reroute.model.take().filter(|_| to.backend.is_none());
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

    /// Its agent, or else its kind.
    pub fn name(&self) -> &str {
        match &self.spec.kind {
            StepKind::Agent { agent, .. } => agent,
            StepKind::Check { .. } => "check",
            StepKind::Gate { .. } => "gate",
            StepKind::Script { name, .. } => name,
            StepKind::Merge => "merge",
            StepKind::Operator { .. } => "operator",
        }
    }

    pub fn prompt(&self) -> Option<&StoredText> {
        match &self.spec.kind {
            StepKind::Agent { prompt, .. } => prompt.as_ref(),
            _ => None,
        }
    }

    /// What it is for, in one line.
    pub fn title(&self) -> String {
        let fixed = match (&self.spec.kind, &self.spec.origin) {
            (StepKind::Agent { prompt: Some(prompt), .. }, _) => return prompt.headline(),
            (StepKind::Check { command } | StepKind::Gate { check: Some(command) }, _) => command,
            (StepKind::Merge, StepOrigin::Conflict { .. }) => "resolve a conflict",
            (StepKind::Merge, _) => "join the work",
            (StepKind::Operator { .. }, _) => "edits by hand",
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
            _ => self.spec.role.title(),
        };
        fixed.to_owned()
    }

    pub fn requester(&self) -> Option<StepId> {
        match self.spec.origin {
            StepOrigin::Delegated { by } => Some(by),
            _ => None,
        }
    }

    pub fn result(&self) -> Option<&StepResult> {
        match &self.state {
            StepState::Ended(ending) => Some(ending),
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

    /// Its state in one word.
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

    /// A job that was asked for in a delegation request, an agent's or a pasted one.
    pub fn is_delegate(&self) -> bool {
        self.spec.depth > 0
            && matches!(self.spec.origin, StepOrigin::Delegated { .. } | StepOrigin::Round)
    }

    /// Where its latest attempt worked.
    pub fn work_dir(&self) -> Option<&WorkDir> {
        self.history.sent_prompt.as_ref()?.work_dir.as_ref()
    }

    pub fn files(&self) -> BTreeSet<&str> {
        self.history.changes.iter().flat_map(|change| &change.files).map(String::as_str).collect()
    }

    /// What its attempts have left, if they changed anything.
    pub fn commit(&self) -> Option<&Commit> {
        self.history.changes.last().map(|change| &change.after)
    }

    /// The commits before its first change and after its last.
    pub fn range(&self) -> Option<(&Commit, &Commit)> {
        Some((&self.history.changes.first()?.before, self.commit()?))
    }

    /// The time that its attempts have taken.
    pub fn elapsed(&self, now: Timestamp) -> SignedDuration {
        let spans = self.history.spans.iter();
        spans.map(|(start, end)| end.unwrap_or(now).duration_since(*start)).sum()
    }
}
