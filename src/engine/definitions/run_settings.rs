//! What a run is given from outside.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::patterns::consensus_loop::ConsensusSettings;
use crate::engine::{Agent, Limits, Safeguards, StoredText, Team};
use crate::models::Effort;
use crate::permissions::ToolLimit;
use crate::protocol::DelegationRequest;
use crate::turn::Image;
use crate::turn::{Access, Commit};

/// All that [`Engine::start`](crate::engine::Engine::start) needs.
pub struct NewRunSpec {
    pub task: String,
    pub images: Vec<Image>,
    /// A description of the earlier run that this one goes on from.
    pub earlier_run: Option<String>,
    pub review_target: Option<ReviewTarget<String>>,
    /// A request to carry out in place of the team's stages.
    pub pasted: Option<DelegationRequest>,
    /// The consensus settings, if the team has a consensus loop.
    pub consensus: Option<ConsensusSettings>,
    pub team: Team,
    pub agents: Vec<(Agent, Access)>,
    pub workspace: WorkspaceMode,
    pub settings: RunSettings,
    pub pace: Pace,
}

/// The change that a reviewing team is given to review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewTarget<T = StoredText> {
    pub diff: T,
    /// The user's commit that the run's config, agents and instructions come from.
    pub base: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<ReviewedPullRequest>,
    /// Whether the project's check may run on the change, before the reviewers start.
    #[serde(default)]
    pub is_checked: bool,
}

/// The pull request whose diff a run reviews.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewedPullRequest {
    pub url: String,
    /// The request's head commit when the run started.
    pub head: String,
}

/// Where a run's steps work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum WorkspaceMode {
    /// No agent of the team has a tool, so there is no snapshot.
    None,
    /// In worktrees that begin at `start`. The run's changes count from `base`, which is older
    /// than `start` when the run goes on from an earlier one.
    Worktrees { base: Commit, start: Commit },
    /// In the project folder itself, one writer at a time.
    InPlace { base: Commit },
}

impl WorkspaceMode {
    pub fn base(&self) -> Option<&Commit> {
        match self {
            Self::None => None,
            Self::Worktrees { base, .. } | Self::InPlace { base } => Some(base),
        }
    }

    pub fn start(&self) -> Option<&Commit> {
        match self {
            Self::Worktrees { start, .. } => Some(start),
            Self::None | Self::InPlace { .. } => self.base(),
        }
    }

    pub fn is_in_place(&self) -> bool {
        matches!(self, Self::InPlace { .. })
    }
}

/// The settings of a run that can change each time it is resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    #[serde(rename = "attendance")]
    pub presence: OperatorPresence,
    /// The default backend, for agents and stages that don't name one.
    pub backend: String,
    /// Overrides the model of every step on that backend.
    pub model: Option<String>,
    /// Overrides the effort of every step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Every backend that a step may use.
    pub backends: BTreeMap<String, BackendCapabilities>,
    /// For a backend, those that take over its steps during an outage, in order of preference.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fallbacks: BTreeMap<String, Vec<String>>,
    pub limits: Limits,
    /// The budget was given for this run alone, so a resume doesn't take the config's.
    pub own_budget: bool,
    /// The user has set the budget, by flag or in a file.
    pub budget_set: bool,
    pub check: Option<String>,
    /// Whether the check came from the config and not from a flag. If so, a resume reads it from
    /// the config again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_follows_config: bool,
    /// How many times a failing check may be sent back to an agent.
    #[serde(default)]
    pub check_retries: usize,
    /// Every search and fetch is allowed.
    pub web: bool,
}

/// What scheduling must know about a backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BackendCapabilities {
    /// How many of its steps may run at once.
    pub parallel: Option<usize>,
    /// Whether the backend starts a program, which needs a workspace even for an agent without
    /// tools.
    #[serde(rename = "program")]
    pub is_program: bool,
    /// Whether the backend's tokens may cost money. This is assumed unless it is known to be free.
    #[serde(rename = "paid")]
    pub is_paid: bool,
}

/// Whether an operator is there to answer asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperatorPresence {
    Attached,
    /// The operator has left, and may come back.
    Detached {
        since: Timestamp,
    },
    Headless,
}

/// How far a run goes without the operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    /// No step starts before the operator dispatches it.
    #[default]
    Step,
    /// Each new plan waits for approval.
    Plan,
    Auto,
}

/// An agent as it was when the run took it on; later edits to its file don't reach the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSnapshot {
    pub name: String,
    /// The start of its description.
    #[serde(rename = "trade")]
    pub summary: String,
    pub prompt: StoredText,
    pub tools: ToolLimit,
    pub access: Access,
    pub skills: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills_on_demand: Vec<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    pub color: Option<String>,
    pub safeguards: Safeguards,
}
