//! What a take of a step has done: its attempts, what they were sent, and what they left.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::patterns::consensus_loop::GateDiff;
use crate::engine::{BlackboardFiles, CheckReport, StepId, StoredText};
use crate::protocol::{Fingerprint, StructuredOutput};
use crate::turn::{Commit, Usage};

/// The attempts of one take of a step, and their results. A rewind starts a new take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepHistory {
    /// The route of the latest attempt.
    pub route: Option<Route>,
    /// What the latest attempt sent to its backend.
    pub sent_prompt: Option<SentPrompt>,
    pub exchanges: Vec<Exchange>,
    pub output: Option<StoredText>,
    pub structured_output: Option<StructuredOutput>,
    /// Whether the operator wrote the step's output.
    pub by_hand: bool,
    pub gate_diff: Option<GateDiff>,
    pub check: Option<CheckReport>,
    pub plan: Option<DelegationPlan>,
    /// The jobs that the step's delegation plan started.
    pub delegates: Vec<StepId>,
    pub notices: Vec<String>,

    pub last_failure: Option<AttemptFailure>,
    /// The cause of every failed attempt.
    pub failures: Vec<String>,
    /// The number of failed attempts since the operator last intervened.
    pub consecutive_failures: usize,
    /// When each attempt ran. The last has no end while it runs.
    pub spans: Vec<(Timestamp, Option<Timestamp>)>,
    pub usage: Usage,

    /// The changes to the workspace, one for each attempt that changed something.
    pub changes: Vec<Change>,
    pub board_changes: Vec<Change>,
    /// The commands that the step ran whose effects may reach beyond the workspace.
    pub commands: Vec<String>,
    /// The commits that the step's dependents start from. This is set when the step ends, and stays
    /// empty in a run that works in place.
    pub heads: Vec<Commit>,
    /// The commits that hold the files as the step left them. They are the same as `heads`, or the
    /// project folder's snapshot in a run that works in place. This is set when the step ends.
    pub(in crate::engine) final_commits: Vec<Commit>,

    /// The blackboard's declared files when the step's latest attempt began, and when the step ended.
    pub(in crate::engine) blackboard_at_start: Option<BlackboardFiles>,
    pub(in crate::engine) blackboard_at_end: BlackboardFiles,

    /// How many of the step's `messages` went out with the latest attempt's prompt.
    pub messages_sent: usize,
    /// How many of those an earlier attempt had been sent too, and didn't get to answer.
    pub messages_resent: usize,
    /// How many pictures and messages the run had when the latest attempt began.
    pub image_count: usize,
    pub(in crate::engine) message_count: usize,
    /// The number of attempts that are running, or that ended in a reply or a failure.
    pub(in crate::engine) turns: usize,
}

/// The agent, backend and model that run an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub agent: String,
    pub backend: String,
    pub model: Option<String>,
}

/// Exactly what a backend was sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentPrompt<T = StoredText> {
    pub system: T,
    pub prompt: T,
    pub tools: Vec<String>,
    /// The model's name, with any alias resolved.
    pub model: Option<String>,
    #[serde(rename = "seat")]
    pub work_dir: Option<WorkDir>,
}

/// Where an attempt works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkDir {
    pub folder: PathBuf,
    /// The worktree's number in the project's pool. The project folder has none.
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
    pub prompt: StoredText,
    pub reply: StoredText,
    pub conversation: Option<StoredText>,
    /// How many pictures and messages the run had when the prompt was sent. The agent has been
    /// shown those.
    pub image_count: usize,
    pub(in crate::engine) message_count: usize,
}

/// What an attempt did to the workspace or the blackboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub before: Commit,
    pub after: Commit,
    pub files: Vec<String>,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone(), files: self.files.clone() }
    }
}

/// A delegation request that is being carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DelegationPlan {
    pub summary: Option<StoredText>,
    pub task_id: Option<String>,
    pub context_file: Option<String>,
    pub fingerprint: Fingerprint,
}

/// Why the last attempt gave no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AttemptFailure {
    /// The only kind that counts as a failed attempt.
    Failed {
        cause: String,
    },
    /// The backend or the workspace was unavailable.
    Unavailable {
        cause: String,
    },
    Interrupted,
    /// The reply came before the agent had read the operator's message.
    #[serde(rename = "unheard")]
    MessagePending,
    /// The reply could mean two things, so the agent is sent `question`.
    #[serde(rename = "unclear")]
    AmbiguousReply {
        question: String,
    },
    /// A budget ran out between two model calls. The conversation so far is kept.
    Paused,
    /// The operator interrupted the agent. The conversation so far is kept.
    InterruptedByOperator,
}
