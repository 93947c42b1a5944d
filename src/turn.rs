//! The plain data that a step's work reports. Backends and workspaces produce it, the engine
//! decides on it, the journal stores it and the screen shows it.
//!
//! The serialized forms are part of the journal's format, so they must stay readable. This module
//! does no I/O and depends on no other.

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
    /// A tool call has begun. `subject` is what it acts on: a path, a pattern or a whole command.
    ToolStarted {
        call: String,
        tool: String,
        subject: String,
    },
    ToolEnded {
        call: String,
        output: String,
        failed: bool,
        edit: Option<FileEdit>,
    },
    /// A message that the operator sent to the agent during its step.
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
    /// The text of the entry. Codex calls it `step`.
    #[serde(alias = "step")]
    pub content: String,
    pub status: TodoStatus,
}

/// How far an entry of a to-do list has come.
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
    /// The most bytes to join into one queued activity. A queue limits only the number of its
    /// items, so this bounds its memory.
    pub const QUEUED_BYTES: usize = 4 << 10;

    /// Appends `next` if it continues the same text or reasoning and the result fits in `room`
    /// bytes. Returns whether it did.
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
pub struct FileEdit {
    /// The file's path, relative to the workspace, or absolute for a file in a shared folder.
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

/// How far [`Usage::usd`] can be trusted. A sum takes the least certain value among its parts.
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
    /// The total of all four kinds of token.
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
    pub fn since(self, earlier: Self) -> Self {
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
    /// The agent could change a file by some means. Even `git log` can, with `--output`.
    Write,
}

/// Something that an agent may do only if the operator agrees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PermissionRequest {
    /// The id of the [`Activity::ToolStarted`] that waits for the answer, or else any unique id.
    pub call: String,
    pub tool: String,
    /// The whole command, path or address.
    pub subject: String,
    /// Why the operator has to be asked.
    pub reason: String,
    /// The rules that "always" would add. Empty if no rule could cover it safely.
    pub rules: Vec<String>,
    /// Unified hunks, if the tool would change a file.
    pub diff: Option<String>,
}

impl PermissionRequest {
    /// The value of `tool` when a command wants to reach a host. The `subject` is the host.
    pub const NETWORK: &str = "Network";
    /// The value of `tool` when the set-up is to run with the user's registry logins. The `subject`
    /// is the set-up command.
    pub const LOGINS: &str = "Logins";

    /// The first line of a command that asks for what the operator has opened in the sandbox.
    pub const ASK_OPERATOR: &str = "# ask-operator";

    /// The allow rule for a host, or for a pattern of hosts.
    pub fn network_rule(host: &str) -> String {
        format!("{}({host})", Self::NETWORK)
    }

    /// The host that a rule names, if the rule has the form that [`Self::network_rule`] gives.
    pub fn host_of_rule(rule: &str) -> Option<&str> {
        Some(rule.strip_prefix(Self::NETWORK)?.strip_prefix('(')?.strip_suffix(')')?.trim())
    }

    /// Whether the request comes from the sandbox. Such a request belongs to no tool call in the
    /// transcript.
    pub fn is_from_sandbox(&self) -> bool {
        matches!(&*self.tool, Self::NETWORK | Self::LOGINS)
    }

    /// The words between a step's name and the subject, such as "wants to run ".
    pub fn request_phrase(&self) -> String {
        match &*self.tool {
            "Bash" => "wants to run ".into(),
            Self::NETWORK => "wants to reach ".into(),
            Self::LOGINS => "wants to run the set-up with your registry logins: ".into(),
            tool => format!("wants to use {tool} on "),
        }
    }
}

/// The answer to a [`PermissionRequest`].
#[derive(Clone, Debug, PartialEq)]
pub enum PermissionDecision {
    Allow,
    /// `reason` is passed on to the agent.
    Deny {
        reason: String,
    },
}

/// The result of a turn that succeeded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The agent's final message alone: no tool output, and nothing said before a tool call.
    pub text: String,
    /// Whether the model ran into its output limit.
    pub cut_short: bool,
    /// Whether a budget ran out before the agent had finished. There is no text in that case.
    pub paused: bool,
    /// The backend's handle for continuing the conversation from exactly this point. It can be used
    /// any number of times.
    pub conversation: Option<String>,
}

/// Why a turn failed. Each message names the cause and what to try.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// A problem that only the operator can fix, such as a bad key, a missing program or an unknown
    /// model.
    #[error("{0}")]
    Setup(String),
    /// The backend can't serve anyone just now, which is no fault of the agent's.
    #[error("{}", .0.message)]
    Outage(Outage),
    /// A failure that another attempt may avoid, such as a refusal, a crash or an agent that made
    /// no progress.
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
    /// How long the backend has said that the outage will last.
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
    /// Whether the outage is likely to end without the operator's help.
    pub fn is_transient(self) -> bool {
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

/// The parts of a prompt or a message: its text, and the pictures that follow it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A picture that a model is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The image's MIME type, such as `image/png`.
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// The id of a commit in the project's private repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(pub String);

/// Accepts only hexadecimal ids. A journal can come with a cloned repository, and git could take
/// other text for an option.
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
pub enum MergeSide {
    Ours,
    Theirs,
}

/// A newer state of the project, onto which a run's result can be moved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RebaseTarget {
    /// The project's files, which may hold changes that were applied from the run.
    pub snapshot: Commit,
    /// The same files without the run's uncommitted changes. The run's changes count from this
    /// commit afterwards.
    pub base: Commit,
    /// What the project and the run's result have in common.
    pub merge_base: Commit,
}

/// The prefix and the suffix of the temporary file that a file tool writes and then renames into
/// place.
pub const TEMP_FILE_AFFIXES: (&str, &str) = (".harness-", ".tmp");
