//! Who writes an entry, and who may read it.

use std::fmt;

use jiff::Timestamp;

use crate::store::RunId;

/// How widely a memory entry can be read. Agents and the operator know the levels by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessLevel {
    Agent = 1,
    Stage = 2,
    Team = 3,
    Project = 4,
    Hub = 5,
}

impl AccessLevel {
    /// The level with this number, if there is one.
    pub fn numbered(number: usize) -> Option<Self> {
        let all = [Self::Agent, Self::Stage, Self::Team, Self::Project, Self::Hub];
        all.into_iter().find(|level| usize::from(level.number()) == number)
    }

    pub fn number(self) -> u8 {
        self as u8
    }
}

/// Who an agent is and where it works, which determines the entries that it can read.
#[derive(Clone, Debug)]
pub struct AgentIdentity {
    pub run: RunId,
    /// When the run started.
    pub started: Timestamp,
    pub team: String,
    pub stage: usize,
    pub agent: String,
}

/// Who wrote a memory entry.
#[derive(Clone, Debug)]
pub enum Author {
    Hub,
    Operator,
    Agent(String),
}

/// Who can read a memory entry.
#[derive(Clone, Debug)]
pub enum Audience {
    Agent {
        run: RunId,
        agent: String,
    },
    Stage {
        run: RunId,
        stage: usize,
    },
    /// The runs of a team that started at `since` or later.
    Team {
        team: String,
        since: Timestamp,
    },
    Project,
    /// Only the hub and the operator. The operator can read every other entry too.
    Hub,
}

impl AgentIdentity {
    /// The agent's audience at that level. An agent is in no audience of level 5.
    pub(super) fn audience(&self, level: AccessLevel) -> Option<Audience> {
        let Self { run, started, team, stage, agent } = self.clone();
        match level {
            AccessLevel::Agent => Some(Audience::Agent { run, agent }),
            AccessLevel::Stage => Some(Audience::Stage { run, stage }),
            AccessLevel::Team => Some(Audience::Team { team, since: started }),
            AccessLevel::Project => Some(Audience::Project),
            AccessLevel::Hub => None,
        }
    }
}

impl Audience {
    pub fn level(&self) -> AccessLevel {
        match self {
            Self::Agent { .. } => AccessLevel::Agent,
            Self::Stage { .. } => AccessLevel::Stage,
            Self::Team { .. } => AccessLevel::Team,
            Self::Project => AccessLevel::Project,
            Self::Hub => AccessLevel::Hub,
        }
    }

    /// The stored text that distinguishes the audiences of one level.
    pub(super) fn scope(&self) -> String {
        match self {
            Self::Agent { run, agent } => format!("run {run}, agent {agent}"),
            Self::Stage { run, stage } => format!("run {run}, stage {}", stage + 1),
            Self::Team { team, .. } => format!("team {team}"),
            Self::Project => "project".to_owned(),
            Self::Hub => "hub and operator".to_owned(),
        }
    }

    /// The earliest start, in microseconds, of a run that is in this audience.
    pub(super) fn since(&self) -> i64 {
        match self {
            Self::Team { since, .. } => since.as_microsecond(),
            Self::Agent { .. } | Self::Stage { .. } | Self::Project | Self::Hub => i64::MIN,
        }
    }
}

/// An agent's name gets a prefix, so that an agent called `hub` can't be mistaken for the hub.
impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub => f.write_str("hub"),
            Self::Operator => f.write_str("operator"),
            Self::Agent(name) => write!(f, "agent {name}"),
        }
    }
}
