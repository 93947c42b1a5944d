//! Parses what agents say: delegation requests, questions, notes, and the structured output that
//! some steps must give.
//!
//! - `scan` finds the JSON objects that are the agent's own, as opposed to quoted ones.
//! - `message` tells the objects that are meant for the hub from sample data.
//! - `request` reads a delegation request, and works out which entry waits for which.
//! - `read` checks the reply as a whole, and `pieces` splits it up for display.
//! - `output` reads structured output, such as a review or a vote.
//!
//! Parsing takes time linear in the size of the reply. It accepts loose syntax, but never guesses
//! at a meaning: an ambiguous reply is an error, worded so that the agent can correct it. This
//! module does no I/O and knows nothing about runs.

mod draft;
mod error;
mod instructions;
mod json;
mod message;
mod output;
mod pieces;
mod read;
mod request;
mod scan;
mod tool_text;

use serde::{Deserialize, Serialize};

pub use draft::{Draft, DraftCommit};
pub use error::ReplyError;
pub use instructions::hub_instructions;
pub use output::ballot::{Ballot, Vote};
pub use output::consensus::{Proposal, ProposedAction, Rating, Score, Weights};
pub use output::review::{Finding, RatingLevel, Review};
pub use output::{OutputSchema, StructuredOutput};
pub use pieces::{Piece, pieces, prose};
pub use read::{read, read_pasted};

/// The largest reply that is read, in bytes.
pub const MAX_BYTES: usize = 4 << 20;
/// The largest pasted text that is read, in bytes. It can be a whole conversation, of which one
/// reply counts.
pub const MAX_PASTED_BYTES: usize = 8 << 20;
/// The most entries in one request.
pub const MAX_ENTRIES: usize = 50;
/// How deep JSON in a reply may nest.
pub const MAX_NESTING: usize = 64;

/// What the parser must know about the agent whose reply it reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParseContext<'a> {
    /// The agents that the replying agent may delegate to. Empty if it may not delegate.
    pub delegates: &'a [String],
    /// The other agents that the replying agent may name in `return_to`.
    pub leads: &'a [String],
    /// The names of the replying agent's built-in tools.
    pub tools: &'a [&'a str],
    /// The agent's previous delegation request, if that has just fully succeeded. The agent may
    /// quote that request in its summary without making it again.
    pub completed_request: Option<&'a Fingerprint>,
    /// Whether the agent has just been asked what it meant. If so, this reply is never treated as
    /// ambiguous.
    pub is_confirmed: bool,
    /// Whether the model ran into its output limit.
    pub cut_short: bool,
}

/// The structured parts of a reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedReply {
    pub intent: Intent,
    /// The structured output, if the step had to give any.
    pub structured_output: Option<StructuredOutput>,
    /// What the agent wants to be reminded of in later runs.
    pub notes: Option<String>,
    /// The decisions to add to the project's log.
    pub decisions: Vec<String>,
    /// What the parser dropped or corrected, for the operator to see.
    pub notices: Vec<String>,
    /// If this is set, the agent must be asked before the reply is accepted as its result.
    pub ambiguity: Option<ReplyAmbiguity>,
}

/// Why a reply that asks for nothing may not be the agent's result. The message is the question to
/// put to the agent.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ReplyAmbiguity {
    #[error(
        "Your reply holds a request like the one that you made last, so it isn't clear whether you \
         have finished. If you want it carried out again, send it again. If you only quoted it, \
         send your whole reply again without it."
    )]
    RepeatedRequest,
    #[error(
        "You wrote about a delegation request in your thinking, but your reply holds none. If you \
         meant to make one, send it now. Otherwise send your whole reply again."
    )]
    RequestInThinking,
    #[error(
        "Your reply ends with a colon, as if something was to follow, but nothing did. If you \
         haven't finished, go on. Otherwise send your whole result."
    )]
    BrokenOff,
}

/// What a reply asks the hub to do next.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Intent {
    /// The reply is the agent's result.
    #[default]
    Done,
    Delegate(DelegationRequest),
    Ask(Question),
}

/// A delegation request that can be carried out as it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct DelegationRequest {
    pub plan: Option<String>,
    pub task_id: Option<String>,
    /// The entries, of which there is at least one. Each comes after all that it waits for.
    pub entries: Vec<DelegationEntry>,
    pub context_file: Option<String>,
    pub return_to: Option<String>,
    pub blocking: bool,
    pub fingerprint: Fingerprint,
}

/// One agent's part of a delegation request.
#[derive(Clone, Debug, PartialEq)]
pub struct DelegationEntry {
    /// The agent's name, spelled as in [`ParseContext::delegates`].
    pub agent: String,
    pub prompt: String,
    pub reason: Option<String>,
    /// The indices of the earlier entries that this one waits for.
    pub after: Vec<usize>,
}

/// A hash that is equal for two requests that ask the same agents for the same things.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub String);

/// An agent's question to the operator, with any answers that it suggests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub options: Vec<String>,
}
