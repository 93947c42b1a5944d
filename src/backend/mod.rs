//! What runs an agent: a model API or a program, behind one trait. Knows nothing about patterns.

mod link;

use futures::future::BoxFuture;

pub use link::{Link, Report};

use crate::tools::Scope;
use crate::turn::{Failure, Reply};

pub trait Backend: Send + Sync {
    /// Lets an agent work until it has a final reply.
    ///
    /// Once the link is cancelled, this ends whatever it started and returns
    /// [`Failure::Cancelled`].
    fn turn<'a>(&'a self, turn: Turn, link: &'a Link) -> BoxFuture<'a, Result<Reply, Failure>>;
}

pub struct Turn {
    pub agent: String,
    /// As the agent's file or the operator wrote it; may be an alias.
    pub model: Option<String>,
    pub system: String,
    /// The conversation so far, oldest first.
    pub history: Vec<Exchange>,
    pub prompt: String,
    /// How many turns this agent began in this run before this one.
    pub ordinal: usize,
    /// Model calls at most.
    pub call_limit: usize,
    pub scope: Scope,
}

/// An earlier turn of the same conversation.
pub struct Exchange {
    pub prompt: String,
    pub reply: String,
    /// That turn's [`Reply::conversation`], if this same backend ran it.
    pub conversation: Option<String>,
}
