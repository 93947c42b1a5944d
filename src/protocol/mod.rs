//! Reads what agents say. Knows nothing about runs.
//!
//! `scan` finds the JSON objects that are the agent's own, `message` tells protocol from sample data,
//! `draft` reads a request as it was written, `order` works out what waits for what, and `read`
//! judges the whole. `owed` finds the structured answer that a step owes, if it owes one.
//! Time is linear in the size of the reply.

mod ballot;
mod consensus;
mod draft;
mod fields;
mod instructions;
mod json;
mod message;
mod order;
mod owed;
mod pieces;
mod read;
mod review;
mod scan;
mod tool_text;
mod unusable;

use serde::{Deserialize, Serialize};

pub use ballot::{Ballot, Vote};
pub use consensus::{Proposal, ProposedAction, Rating, Score, Weights};
pub use instructions::protocol;
pub use owed::{OutputSchema, StructuredOutput};
pub use pieces::{Piece, pieces, prose};
pub use read::{read, read_pasted};
pub use review::{Finding, Level, Review};
pub use unusable::ReplyError;

/// The largest reply that is read, in bytes.
pub const MAX_BYTES: usize = 4 << 20;
/// The most that a pasted text may have. It can be a whole conversation, of which one reply counts.
pub const MAX_PASTED_BYTES: usize = 8 << 20;
/// The most entries in one request.
pub const MAX_ENTRIES: usize = 50;
/// How deep JSON in a reply may nest.
pub const MAX_NESTING: usize = 64;

/// What the reader must know about the agent whose reply it reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct ParseContext<'a> {
    /// Whom it may ask for. Empty if it may not delegate.
    pub delegates: &'a [String],
    /// Who else may be named in `return_to`.
    pub leads: &'a [String],
    /// The names of its built-in tools.
    pub tools: &'a [&'a str],
    /// A request of its own that has just fully succeeded, and that its summary may quote.
    pub done: Option<&'a Fingerprint>,
    /// It has just been asked what it meant, so this reply raises no [`Doubt`].
    pub is_confirmed: bool,
    /// The model ran into its output limit.
    pub cut_short: bool,
}

/// The structured parts of a reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedReply {
    pub intent: Intent,
    /// What it owed, if it owed anything.
    pub statement: Option<StructuredOutput>,
    pub notes: Option<String>,
    pub decisions: Vec<String>,
    /// What was dropped or mended on the way, for the operator to see.
    pub notices: Vec<String>,
    /// If this is set, the agent must be asked before the reply is taken for its result.
    pub doubt: Option<Doubt>,
}

/// Why a reply that asks for nothing may not be the agent's result. The message asks the agent.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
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
    /// Never empty, and ordered so that an entry comes after all that it waits for.
    pub entries: Vec<DelegationEntry>,
    pub context_file: Option<String>,
    pub return_to: Option<String>,
    pub blocking: bool,
    pub fingerprint: Fingerprint,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DelegationEntry {
    /// Spelled as in [`Speaker::delegates`].
    pub agent: String,
    pub prompt: String,
    pub reason: Option<String>,
    /// The earlier entries that it waits for.
    pub after: Vec<usize>,
}

/// Equal for two requests that ask the same agents for the same things.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub options: Vec<String>,
}
