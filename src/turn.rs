//! What a step's work reports: the plain data that backends and workspaces produce, the engine
//! decides on, the journal stores and the screen shows.
//!
//! The serialized forms here are part of the journal's format.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One piece of a step's transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Activity {
    /// More of what the agent says, or of what a command step prints.
    Text {
        text: String,
    },
    /// More of the model's reasoning.
    Thought {
        text: String,
    },
    /// `subject` is what the tool is aimed at: a path, a pattern, a whole command.
    ToolStarted {
        call: String,
        tool: String,
        subject: String,
    },
    ToolEnded {
        call: String,
        output: String,
        failed: bool,
        edit: Option<Edit>,
    },
    /// The operator or the hub, speaking to the agent in mid-step.
    Message {
        text: String,
    },
    /// A remark for the operator, such as a retry or a trimmed context.
    Notice {
        text: String,
    },
    /// The agent's whole to-do list, as it now stands.
    Todos {
        items: Vec<Todo>,
    },
}

/// One entry of an agent's to-do list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    /// Codex calls it `step`.
    #[serde(alias = "step")]
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    #[serde(alias = "inProgress")]
    InProgress,
    Completed,
}

/// The entry as a line of a Markdown task list.
impl fmt::Display for Todo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            TodoStatus::Pending => write!(f, "- [ ] {}", self.content),
            TodoStatus::InProgress => write!(f, "- [ ] {} (in progress)", self.content),
            TodoStatus::Completed => write!(f, "- [x] {}", self.content),
        }
    }
}

impl Activity {
    /// How much may be joined in a queue, which is bounded only by count.
    pub const QUEUED_BYTES: usize = 4 << 10;

    /// Adds the next chunk of the same stream, unless it is something else or would pass `room`.
    pub fn join(&mut self, next: &Self, room: usize) -> bool {
        match (self, next) {
            (Self::Text { text }, Self::Text { text: more })
            | (Self::Thought { text }, Self::Thought { text: more })
                if text.len() + more.len() <= room =>
            {
                text.push_str(more);
                true
            }
            _ => false,
        }
    }
}

/// A change that a file tool made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// Relative to the workspace, or absolute for a file in a shared folder.
    pub path: String,
    /// Unified hunks, without the file header.
    pub diff: String,
    pub added: usize,
    pub removed: usize,
}

/// Tokens and dollars. `input` leaves out the tokens that were read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of the cost that is known.
    pub usd: f64,
    pub pricing: Pricing,
}

/// How far [`Usage::usd`] can be trusted. A sum is as doubtful as its worst part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pricing {
    #[default]
    Known,
    /// The tokens or the price were estimated, as for a cut stream or behind a gateway.
    Estimated,
    /// A subscription pays, so the dollars are what a key would have been charged.
    Covered,
    Unknown,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }

    /// The tokens of the prompt, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.tokens().saturating_sub(self.output)
    }

    /// The part of this running total that an earlier total doesn't cover.
    pub fn beyond(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            usd: (self.usd - earlier.usd).max(0.0),
            pricing: self.pricing,
        }
    }

    /// The whole cost, or `None` if any part has no known price.
    pub fn cost(&self) -> Option<f64> {
        (self.pricing != Pricing::Unknown).then_some(self.usd)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.usd += other.usd;
        self.pricing = self.pricing.max(other.pricing);
    }
}

/// The cost: `$0.42`, `~$0.42` for an estimate, `$?` when unknown, `$0.42+?` when partly known.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.usd > 0.0 && self.usd < 0.005 { 4 } else { 2 };
        let usd = format!("${:.digits$}", self.usd);
        f.pad(&match self.pricing {
            Pricing::Known => usd,
            Pricing::Estimated | Pricing::Covered => format!("~{usd}"),
            Pricing::Unknown if self.usd > 0.0 => format!("{usd}+?"),
            Pricing::Unknown => "$?".to_owned(),
        })
    }
}

/// The most that an agent's tools can do to the project.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    None,
    Read,
    /// It could change a file by some means. Even `git log` can, with `--output`.
    Write,
}

/// Something that an agent may do only if the operator agrees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PermissionRequest {
    /// The [`Activity::ToolStarted`] that waits for the answer, or else any unique id.
    pub call: String,
    pub tool: String,
    /// The whole command, path or address.
    pub subject: String,
    /// Why no rule settles it.
    pub reason: String,
    /// The rules that "always" would add. Empty if no rule could cover it safely.
    pub rules: Vec<String>,
    /// Unified hunks, if the tool would change a file.
    pub diff: Option<String>,
}

impl PermissionRequest {
    /// The `tool` of a command's wish to reach a host, which is the `subject`.
    pub const NETWORK: &str = "Network";
    /// The `tool` of a wish to run the set-up, which is the `subject`, with the user's registry logins.
    pub const LOGINS: &str = "Logins";

    /// The first line of a command that asks for what the operator has opened in the sandbox.
    pub const ASK_OPERATOR: &str = "# ask-operator";

    /// The allow rule for a host, or for a pattern of hosts.
    pub fn network_rule(host: &str) -> String {
        format!("{}({host})", Self::NETWORK)
    }

    /// The host that a rule names, if the rule is like those of [`Permission::network_rule`].
    pub fn host_of_rule(rule: &str) -> Option<&str> {
        Some(rule.strip_prefix(Self::NETWORK)?.strip_prefix('(')?.strip_suffix(')')?.trim())
    }

    /// Whether the sandbox asks this. Such an ask belongs to no tool call of the transcript.
    pub fn is_from_sandbox(&self) -> bool {
        matches!(&*self.tool, Self::NETWORK | Self::LOGINS)
    }

    /// The words between a step's name and the subject, such as "wants to run ".
    pub fn wish(&self) -> String {
        match &*self.tool {
            "Bash" => "wants to run ".into(),
            Self::NETWORK => "wants to reach ".into(),
            Self::LOGINS => "wants to run the set-up with your registry logins: ".into(),
            tool => format!("wants to use {tool} on "),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum PermissionDecision {
    Allow,
    /// `reason` is passed on to the agent.
    Deny {
        reason: String,
    },
}

/// How a turn ended well.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The agent's final message alone: no tool output, and nothing said before a tool call.
    pub text: String,
    /// The model ran into its output limit.
    pub cut_short: bool,
    /// A budget ran out before the agent had finished, so there is no text yet.
    pub paused: bool,
    /// Whatever the backend needs to go on from exactly this point, as often as it is asked to.
    pub conversation: Option<String>,
}

/// How a turn ended badly. Each message names the cause and what to try.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// Only the operator can mend it: a bad key, a missing program, an unknown model.
    #[error("{0}")]
    Setup(String),
    /// The backend can't serve anyone just now, which is no fault of the agent's.
    #[error("{}", .0.message)]
    Outage(Outage),
    /// Another attempt may do better: a refusal, a crash, an agent that got nowhere.
    #[error("{0}")]
    Fault(String),
    #[error("cancelled")]
    Cancelled,
}

/// A time in which a backend serves no calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub kind: OutageKind,
    pub message: String,
    /// How long the backend has said that it will last.
    pub retry_after: Option<Duration>,
}

/// Why a backend serves no calls. `Display` gives the words that follow the backend's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutageKind {
    /// A limit on requests, or a subscription's usage limit.
    #[default]
    RateLimit,
    Overload,
    /// Server errors, broken replies, or a connection that was there and has been lost.
    ServerError,
    NoCredit,
    /// The server has never answered in this run, so its address may be wrong.
    Unreachable,
}

impl OutageKind {
    /// Whether it is likely to end without the operator.
    pub fn passes(self) -> bool {
        !matches!(self, Self::NoCredit | Self::Unreachable)
    }
}

impl fmt::Display for OutageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::RateLimit => "is rate-limited",
            Self::Overload => "is overloaded",
            Self::ServerError => "is down",
            Self::NoCredit => "is out of credit",
            Self::Unreachable => "is unreachable",
        })
    }
}

/// A picture that a model is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    pub base64: String,
}

/// The id of a commit in the project's private repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(pub String);

/// A journal can come with a cloned repository, and git would take other text for an option.
impl TryFrom<String> for Commit {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_id = matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id { Ok(Self(id)) } else { Err("a commit's id must be 40 or 64 hex digits") }
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whose lines win where a merge conflicts: the earlier step's or the later one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Ours,
    Theirs,
}

/// How the name of a file begins and ends while it is being written, before it takes its place.
pub const DRAFT: (&str, &str) = (".harness-", ".tmp");
