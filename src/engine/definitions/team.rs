//! A team: stages in order, each with a pattern.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::patterns::PatternConfig;

/// How often a stage may send work back, unless its team file says otherwise.
const DEFAULT_SEND_BACKS: usize = 3;

/// A validated team. Every name in it is the exact name of an agent that was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Team {
    pub name: String,
    pub description: String,
    pub stages: Vec<Stage>,
    /// Whether the team is handed a diff to review. It doesn't start without one.
    pub reviews: bool,
    /// Whether its agents search the web.
    pub web: bool,
}

/// One part of a team's work. A run goes through the stages in order, unless one sends it back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub id: Option<String>,
    #[serde(flatten)]
    pub pattern: PatternConfig,
    /// The agents that this stage's agents, and their delegates, may delegate to. A `*` in the team
    /// file has been replaced by names.
    pub delegates: Vec<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
    /// The index of an earlier stage whose backend, model and effort this stage's agent uses in the
    /// place of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_from: Option<usize>,
    /// Whether the stage's agent reviews the run's changes. It is then given their diff and the
    /// result of the project's check, and its own edits aren't kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reviews_changes: bool,
    /// A template of further instructions for the stage's agents.
    pub prompt: Option<String>,
    #[serde(rename = "owes")]
    pub required_output: Option<RequiredOutput>,
    /// Whether the operator must approve the stage's result.
    pub approve: bool,
    /// The index of the stage that failing work goes back to: this stage or an earlier one.
    pub on_fail: Option<usize>,
    /// The most rounds of a pattern that has rounds of its own. In any other stage, it is the
    /// default for `max_send_backs`.
    pub max_rounds: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_send_backs: Option<usize>,
    /// The default escalation target, for agents in this stage that don't set their own.
    pub escalate_to: Option<String>,
}

/// What a stage's agents must hand back beside their prose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequiredOutput {
    Findings,
    /// Findings that decide whether the work goes on.
    Verdict,
    /// A choice among this many options.
    Choice(usize),
}

impl Team {
    /// The agents that lead the team. A lead is the one agent of a stage that has delegates and
    /// doesn't review.
    pub fn leads(&self) -> Vec<&str> {
        let led = self.stages.iter().filter(|it| !it.delegates.is_empty() && !it.is_review());
        let leads = led.filter_map(|stage| match &stage.pattern {
            PatternConfig::Single(single) => Some(single.agent.as_str()),
            _ => None,
        });
        leads.collect()
    }

    /// The name of every agent that the team's file names.
    pub fn agents(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for stage in &self.stages {
            names.extend(stage.pattern.participants().iter().map(|participant| participant.agent));
            names.extend(stage.delegates.iter().chain(&stage.escalate_to).map(String::as_str));
        }
        names
    }

    /// The files on the blackboard that the team's stages declare.
    pub fn blackboard_files(&self) -> BTreeSet<&str> {
        self.stages.iter().flat_map(|stage| stage.pattern.blackboard_files()).collect()
    }

    /// The commands of the stages that run one in the place of an agent.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.stages.iter().filter_map(|stage| stage.pattern.command())
    }
}

impl Stage {
    /// A stage with this pattern, and the default of every other setting.
    pub fn new(pattern: PatternConfig) -> Self {
        let round_limit = pattern.round_limit();
        Self {
            id: None,
            pattern,
            delegates: Vec::new(),
            backend: None,
            model: None,
            model_from: None,
            reviews_changes: false,
            prompt: None,
            required_output: None,
            approve: false,
            on_fail: None,
            max_rounds: round_limit.map_or(DEFAULT_SEND_BACKS, |rounds| rounds.default),
            max_send_backs: round_limit.map(|_| DEFAULT_SEND_BACKS),
            escalate_to: None,
        }
    }

    /// How often the stage may send work back.
    pub fn send_back_limit(&self) -> usize {
        self.max_send_backs.unwrap_or(self.max_rounds)
    }

    /// Whether the stage's agents must hand back findings.
    pub fn is_review(&self) -> bool {
        matches!(self.required_output, Some(RequiredOutput::Findings | RequiredOutput::Verdict))
    }
}
