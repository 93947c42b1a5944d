//! A step: one turn of one agent, one command or one merge.
//!
//! An agent that delegates or asks has ended its step, and goes on in a new one. Such a chain of
//! steps is a *job*, named by its first step. Whoever depends on an agent waits for the whole job.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{AskId, Board, Duty, Evidence, StepId, Take, Text};
use crate::reply::{Fingerprint, Statement};
use crate::turn::{Commit, Side, Usage};

/// A step as it is planned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub kind: Kind,
    pub origin: Origin,
    pub duty: Duty,
    /// The stage whose `delegates`, `backend` and `model` apply.
    pub stage: usize,
    pub depth: usize,
    /// The jobs that it waits for.
    pub after: Vec<StepId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Kind {
    /// `prompt` is what this step is told beyond the task and the results that it waited for.
    Agent { agent: String, prompt: Option<Text> },
    /// The project's check, or a stage's command. Its changes are not kept.
    Check { command: String },
    /// A consensus loop's look at what has changed, and then the project's check.
    Gate { check: Option<String> },
    /// A command that stands in for an agent: it is sent JSON, and owes what the agent would.
    Stand { name: String, run: String },
    /// Joins the work of the steps that it depends on.
    Merge,
    /// Edits that the operator made by hand. After a rewind they are merged into the new result.
    Operator { change: Change },
}

impl Kind {
    /// Whether it can conflict, and so can have a [`Resolution`].
    pub fn merges(&self) -> bool {
        matches!(self, Self::Merge | Self::Operator { .. })
    }

    /// Whether its output is what a command printed.
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Check { .. } | Self::Gate { .. } | Self::Stand { .. })
    }
}

/// Why a step exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Origin {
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
        with: Sequel,
    },
    /// The work of these steps conflicts.
    Conflict {
        between: Vec<StepId>,
    },
}

/// What an agent goes on with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequel {
    /// Its delegates' results.
    Results,
    /// Its own work, while its delegates do theirs.
    Meanwhile,
    /// The answer to its question.
    Answer,
    /// Another agent's work, to check it or to plan it anew.
    Aid,
    /// What its reflector found.
    Rework,
    /// Its senior's new plan.
    Retry,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Pending,
    Running,
    Ended(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Ending {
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

impl Ending {
    /// Whether the steps that wait for this one may go on.
    pub fn lets_pass(&self) -> bool {
        matches!(self, Self::Completed | Self::Skipped)
    }
}

/// Who runs an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub agent: String,
    pub backend: String,
    pub model: Option<String>,
}

/// The operator's changes to a step's route.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reroute {
    pub agent: Option<String>,
    pub backend: Option<String>,
    pub model: Option<String>,
}

/// Exactly what a backend was sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brief<T = Text> {
    pub system: T,
    pub prompt: T,
    pub tools: Vec<String>,
    /// With its alias resolved.
    pub model: Option<String>,
    pub seat: Option<Seat>,
}

/// Where an attempt works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub folder: PathBuf,
    /// The worktree's slot. The project folder has none.
    pub slot: Option<u32>,
    /// What the folder held when the attempt began.
    pub commit: Commit,
}

/// A prompt and the reply to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Exchange {
    pub backend: String,
    /// Where the agent worked.
    pub folder: Option<PathBuf>,
    pub prompt: Text,
    pub reply: Text,
    pub conversation: Option<Text>,
}

/// What an attempt did to the workspace or the blackboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub before: Commit,
    pub after: Commit,
    pub files: Vec<String>,
}

impl Change {
    pub(super) fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone(), files: self.files.clone() }
    }
}

/// A delegation request that is being carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub summary: Option<Text>,
    pub task_id: Option<String>,
    pub context_file: Option<String>,
    pub fingerprint: Fingerprint,
}

/// How the operator has settled a step ahead of its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Preset {
    Skip,
    Answer { text: String },
}

/// How a merge step deals with its conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Agent(String),
    Side(Side),
    /// Lay the conflict out in a worktree for the operator.
    Edit,
    /// Take what the operator left there.
    Edited,
}

/// Why the last attempt gave no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Setback {
    /// The only kind that counts as a failed attempt.
    Failed {
        cause: String,
    },
    /// The backend or the workspace wasn't to be had.
    Unavailable {
        cause: String,
    },
    Interrupted,
    /// The reply came before the agent had read the operator's message.
    Unheard,
    /// A budget ran out between two model calls. The conversation so far is kept.
    Paused,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: StepId,
    pub take: usize,
    pub spec: Spec,
    pub state: State,

    /// The first step of its job.
    pub job: StepId,
    pub previous: Option<StepId>,
    pub next: Option<StepId>,
    /// The jobs of `spec.after` that haven't ended.
    pub waits_for: BTreeSet<StepId>,
    /// On a job's first step: the steps that wait for the job.
    pub(super) dependents: Vec<StepId>,

    pub reroute: Reroute,
    pub preset: Option<Preset>,
    pub resolution: Option<Resolution>,
    /// What the operator said to it that no finished exchange has carried yet.
    pub messages: Vec<Text>,
    /// It may start, whatever the pace and the breakpoints.
    pub released: bool,
    /// It has stopped at a breakpoint, and won't again.
    pub hit_breakpoint: bool,
    pub cancelling: bool,
    /// Its open asks. Only permissions come several at a time.
    pub asks: Vec<AskId>,

    pub progress: Progress,
}

/// What a take has done so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// Of the latest attempt, like `brief`.
    pub route: Option<Route>,
    pub brief: Option<Brief>,
    pub exchanges: Vec<Exchange>,
    pub output: Option<Text>,
    pub statement: Option<Statement>,
    /// The operator wrote its output.
    pub by_hand: bool,
    pub evidence: Option<Evidence>,
    pub plan: Option<Plan>,
    /// The jobs that its plan started.
    pub delegates: Vec<StepId>,
    pub notices: Vec<String>,

    pub setback: Option<Setback>,
    /// The cause of every failed attempt.
    pub failures: Vec<String>,
    /// Failed attempts since the operator last stepped in.
    pub strikes: usize,
    /// When each attempt ran. The last has no end while it runs.
    pub spans: Vec<(Timestamp, Option<Timestamp>)>,
    pub usage: Usage,

    /// One for each attempt that changed something.
    pub changes: Vec<Change>,
    pub board_changes: Vec<Change>,
    /// The commands that it ran whose effects may reach beyond the workspace.
    pub commands: Vec<String>,
    /// Once it has ended: the commits that its dependents start from.
    pub heads: Vec<Commit>,

    /// The declared files of the blackboard when its latest attempt began, and when it ended.
    pub(super) board_found: Option<Board>,
    pub(super) board_left: Board,

    /// How many of the step's messages went out with the running attempt's prompt.
    pub messages_sent: usize,
    /// Attempts that run, or ended in a reply or a failure.
    pub(super) turns: usize,
}

impl Step {
    pub(super) fn new(id: StepId, take: usize, spec: Spec) -> Self {
        Self {
            id,
            take,
            spec,
            state: State::Pending,
            job: id,
            previous: None,
            next: None,
            waits_for: BTreeSet::new(),
            dependents: Vec::new(),
            reroute: Reroute::default(),
            preset: None,
            resolution: None,
            messages: Vec::new(),
            released: false,
            hit_breakpoint: false,
            cancelling: false,
            asks: Vec::new(),
            progress: Progress::default(),
        }
    }

    pub fn this_take(&self) -> Take {
        Take { step: self.id, take: self.take }
    }

    /// The agent that does the work, if one does.
    pub fn agent(&self) -> Option<&str> {
        match (&self.spec.kind, &self.resolution) {
            (Kind::Agent { agent, .. }, _) | (_, Some(Resolution::Agent(agent))) => Some(agent),
            _ => None,
        }
    }

    /// Its agent, or else its kind.
    pub fn name(&self) -> &str {
        match &self.spec.kind {
            Kind::Agent { agent, .. } => agent,
            Kind::Check { .. } => "check",
            Kind::Gate { .. } => "gate",
            Kind::Stand { name, .. } => name,
            Kind::Merge => "merge",
            Kind::Operator { .. } => "operator",
        }
    }

    pub fn prompt(&self) -> Option<&Text> {
        match &self.spec.kind {
            Kind::Agent { prompt, .. } => prompt.as_ref(),
            _ => None,
        }
    }

    /// What it is for, in one line.
    pub fn title(&self) -> String {
        let fixed = match (&self.spec.kind, &self.spec.origin) {
            (Kind::Agent { prompt: Some(prompt), .. }, _) => return prompt.headline(),
            (Kind::Check { command } | Kind::Gate { check: Some(command) }, _) => command,
            (Kind::Merge, Origin::Conflict { .. }) => "resolve a conflict",
            (Kind::Merge, _) => "join the work",
            (Kind::Operator { .. }, _) => "edits by hand",
            (_, Origin::Continues { with: Sequel::Results, .. }) => "go on with the results",
            (_, Origin::Continues { with: Sequel::Meanwhile, .. }) => "go on meanwhile",
            (_, Origin::Continues { with: Sequel::Answer, .. }) => "go on with the answer",
            (_, Origin::Continues { with: Sequel::Rework, .. }) => "mend what was found",
            (_, Origin::Continues { with: Sequel::Retry, .. }) => "try the new plan",
            _ => self.spec.duty.title(),
        };
        fixed.to_owned()
    }

    pub fn requester(&self) -> Option<StepId> {
        match self.spec.origin {
            Origin::Delegated { by } => Some(by),
            _ => None,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            State::Ended(ending) => Some(ending),
            State::Pending | State::Running => None,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.state == State::Pending
    }

    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    pub fn is_completed(&self) -> bool {
        self.state == State::Ended(Ending::Completed)
    }

    pub fn is_superseded(&self) -> bool {
        self.state == State::Ended(Ending::Superseded)
    }

    pub(super) fn waits_on(&self, ask: AskId) -> bool {
        !self.is_superseded() && self.asks.contains(&ask)
    }

    /// Its state in one word.
    pub fn status(&self) -> &'static str {
        match &self.state {
            State::Pending if self.asks.is_empty() => "pending",
            State::Pending => "waiting",
            State::Running => "running",
            State::Ended(Ending::Completed) => "completed",
            State::Ended(Ending::Failed { .. }) => "failed",
            State::Ended(Ending::Blocked { .. }) => "blocked",
            State::Ended(Ending::Skipped) => "skipped",
            State::Ended(Ending::Cancelled) => "cancelled",
            State::Ended(Ending::Superseded) => "superseded",
        }
    }

    /// A job that was asked for in a delegation request, an agent's or a pasted one.
    pub fn is_delegate(&self) -> bool {
        self.spec.depth > 0 && matches!(self.spec.origin, Origin::Delegated { .. } | Origin::Round)
    }

    pub fn files(&self) -> BTreeSet<&str> {
        self.progress.changes.iter().flat_map(|change| &change.files).map(String::as_str).collect()
    }

    /// What its attempts have left, if they changed anything.
    pub fn commit(&self) -> Option<&Commit> {
        self.progress.changes.last().map(|change| &change.after)
    }

    /// The commits before its first change and after its last.
    pub fn range(&self) -> Option<(&Commit, &Commit)> {
        Some((&self.progress.changes.first()?.before, self.commit()?))
    }

    /// The time that its attempts have taken.
    pub fn elapsed(&self, now: Timestamp) -> SignedDuration {
        let spans = self.progress.spans.iter();
        spans.map(|(start, end)| end.unwrap_or(now).duration_since(*start)).sum()
    }
}
