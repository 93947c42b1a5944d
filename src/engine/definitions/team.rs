//! A team: stages in order, each with a pattern.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The most rounds of a debate or a vote.
pub const MAX_VOTES: usize = 5;

/// A validated team. Every name in it is the exact name of an agent that was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Team {
    pub name: String,
    pub description: String,
    pub stages: Vec<Stage>,
    /// It is handed a diff, and doesn't start without one.
    pub reviews: bool,
    /// Its agents search the web.
    pub web: bool,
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
    /// A template.
    pub prompt: Option<String>,
    #[serde(rename = "owes")]
    pub required_output: Option<RequiredOutput>,
    /// The operator approves its result.
    pub approve: bool,
    /// The stage, this or an earlier one, that work goes back to.
    pub on_fail: Option<usize>,
    /// Bounds the rounds of a vote, a debate or a blackboard. In any other stage, it is the default
    /// for `max_send_backs`.
    pub max_rounds: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_send_backs: Option<usize>,
    /// The senior of its agents that name none.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "pattern", rename_all = "kebab-case")]
pub enum Pattern {
    Single {
        agent: String,
    },
    Command {
        run: String,
    },
    FanOut {
        agents: Vec<String>,
        aggregator: Option<String>,
    },
    /// A fan-out in which each agent gets each item. Shards become items when a run starts.
    Each {
        agents: Vec<String>,
        aggregator: Option<String>,
        items: Vec<String>,
        shards: Option<Shards>,
    },
    /// With `optional`, the router may pick nobody.
    ExpertPool {
        router: String,
        experts: Vec<String>,
        optional: bool,
    },
    Vote {
        mediator: String,
        voters: Vec<String>,
    },
    /// The first judge frames the sides, and breaks a last tie.
    Debate {
        advocates: [String; 2],
        challenger: String,
        judges: Vec<String>,
    },
    Blackboard {
        members: Vec<BlackboardMember>,
        headings: BTreeMap<String, Vec<String>>,
    },
    ConsensusLoop(ConsensusLoop),
}

/// Who takes part in a consensus loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConsensusLoop {
    pub workers: Vec<String>,
    /// A mode seats the first so many.
    pub validators: Vec<Validator>,
    pub owner: String,
    /// Rates the task, where nothing else picks the mode.
    pub rater: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Validator {
    Agent(String),
    Command { name: String, run: String },
}

impl Validator {
    pub fn name(&self) -> &str {
        let (Self::Agent(name) | Self::Command { name, .. }) = self;
        name
    }

    pub fn agent(&self) -> Option<&String> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }

    pub fn command(&self) -> Option<&str> {
        if let Self::Command { run, .. } = self { Some(run) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shards {
    pub globs: Vec<String>,
    pub count: usize,
}

/// An agent at a blackboard, and its files there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlackboardMember {
    pub agent: String,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

impl Team {
    /// The name of every agent that the team's file names.
    pub fn agents(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for stage in &self.stages {
            names.extend(stage.pattern.parts().into_iter().map(|(agent, _)| agent));
            names.extend(stage.delegates.iter().chain(&stage.escalate_to).map(String::as_str));
        }
        names
    }

    /// The files that its blackboard stages declare.
    pub fn board_files(&self) -> BTreeSet<&str> {
        let members = self.stages.iter().flat_map(|stage| stage.pattern.members());
        members
            .flat_map(|member| member.reads.iter().chain(&member.writes))
            .map(String::as_str)
            .collect()
    }

    pub fn panels(&self) -> impl Iterator<Item = &ConsensusLoop> {
        self.stages.iter().filter_map(|stage| stage.pattern.panel())
    }

    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.stages.iter().filter_map(|stage| match &stage.pattern {
            Pattern::Command { run } => Some(run.as_str()),
            _ => None,
        })
    }
}

impl Stage {
    /// At a blackboard that can send work back: the member that gives the verdict.
    pub fn judging_member(&self) -> Option<usize> {
        self.pattern.members().len().checked_sub(1).filter(|_| self.on_fail.is_some())
    }

    pub fn new(pattern: Pattern) -> Self {
        const SEND_BACKS: usize = 3;
        let own_rounds = match pattern {
            Pattern::Vote { .. } | Pattern::Debate { .. } => Some(MAX_VOTES),
            Pattern::Blackboard { .. } => Some(12),
            _ => None,
        };
        Self {
            id: None,
            pattern,
            delegates: Vec::new(),
            backend: None,
            model: None,
            prompt: None,
            required_output: None,
            approve: false,
            on_fail: None,
            max_rounds: own_rounds.unwrap_or(SEND_BACKS),
            max_send_backs: own_rounds.map(|_| SEND_BACKS),
            escalate_to: None,
        }
    }

    /// How often the stage may send work back.
    pub fn send_back_limit(&self) -> usize {
        self.max_send_backs.unwrap_or(self.max_rounds)
    }

    pub fn is_review(&self) -> bool {
        matches!(self.required_output, Some(RequiredOutput::Findings | RequiredOutput::Verdict))
    }
}

impl Pattern {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Single { .. } => "agent",
            Self::Command { .. } => "command",
            Self::FanOut { .. } | Self::Each { .. } => "fan-out",
            Self::ExpertPool { .. } => "expert pool",
            Self::Vote { .. } => "vote",
            Self::Debate { .. } => "debate",
            Self::Blackboard { .. } => "blackboard",
            Self::ConsensusLoop(_) => "consensus loop",
        }
    }

    /// Its agents in order, each with its part in a word or two. A name may repeat.
    pub fn parts(&self) -> Vec<(&str, &'static str)> {
        fn all<'a>(
            agents: impl IntoIterator<Item = &'a String>,
            part: &'static str,
        ) -> Vec<(&'a str, &'static str)> {
            agents.into_iter().map(|agent| (agent.as_str(), part)).collect()
        }
        match self {
            Self::Single { agent } => all([agent], "works alone"),
            Self::Command { .. } => Vec::new(),
            Self::FanOut { agents, aggregator } | Self::Each { agents, aggregator, .. } => {
                [all(agents, "in parallel"), all(aggregator, "sums up")].concat()
            }
            Self::ExpertPool { router, experts, .. } => {
                [all([router], "routes"), all(experts, "if picked")].concat()
            }
            Self::Vote { mediator, voters } => {
                [all([mediator], "mediates"), all(voters, "votes")].concat()
            }
            Self::Debate { advocates, challenger, judges } => {
                [all(advocates, "argues"), all([challenger], "challenges"), all(judges, "judges")]
                    .concat()
            }
            Self::Blackboard { members, .. } => {
                all(members.iter().map(|member| &member.agent), "at the board")
            }
            Self::ConsensusLoop(ConsensusLoop { workers, validators, owner, rater }) => [
                all(workers, "works"),
                all(validators.iter().filter_map(Validator::agent), "scores"),
                all([owner], "proposes"),
                all([rater], "rates the task"),
            ]
            .concat(),
        }
    }

    pub fn panel(&self) -> Option<&ConsensusLoop> {
        if let Self::ConsensusLoop(panel) = self { Some(panel) } else { None }
    }

    pub fn members(&self) -> &[BlackboardMember] {
        if let Self::Blackboard { members, .. } = self { members } else { &[] }
    }
}
