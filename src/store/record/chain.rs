//! A run's two hash chains, and the exact messages that are signed about them.

use std::fmt;

use sha2::{Digest as _, Sha256};

pub(in crate::store) type Hash = [u8; 32];

pub(in crate::store) fn digest(text: &str) -> Hash {
    Sha256::digest(text).into()
}

/// A hash chain. It starts from the run's id, so none of its links fits into another run.
#[derive(Clone, Debug)]
pub(in crate::store) struct Chain {
    pub length: u64,
    hash: Hash,
}

impl Chain {
    pub fn of_events(run: &str) -> Self {
        Self::new("events", run)
    }

    fn new(kind: &str, run: &str) -> Self {
        Self { length: 0, hash: digest(&format!("harness-tui {kind} {run}")) }
    }

    pub fn push(&mut self, body: &str) -> Hash {
        self.length += 1;
        self.hash = Sha256::new().chain_update(self.hash).chain_update(body).finalize().into();
        self.hash
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.length, hex::encode(self.hash))
    }
}

/// The current ends of a run's two chains, and its number of seals. A seal is the signature of one
/// transaction.
#[derive(Clone, Debug)]
pub(in crate::store) struct ChainHeads {
    pub run: String,
    pub events: Chain,
    /// The chain over the entries of all the run's transcripts.
    pub entries: Chain,
    pub seals: u64,
}

impl ChainHeads {
    pub fn new(run: &str) -> Self {
        let events = Chain::of_events(run);
        let entries = Chain::new("entries", run);
        Self { run: run.to_owned(), events, entries, seals: 0 }
    }

    pub fn push_entry(&mut self, step: usize, take: usize, position: u64, body: &str) -> Hash {
        self.entries.push(&format!("{step} {take} {position} {body}"))
    }

    /// The message that is signed for a transaction.
    pub fn seal(&self, summary: &str) -> String {
        format!("harness-tui seal {self} {summary}")
    }

    /// The message that is signed at the end of an export.
    pub fn end(&self, exported: &str, anchored: bool) -> String {
        format!("harness-tui end {self} {exported} {anchored}")
    }
}

impl fmt::Display for ChainHeads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.run, self.seals, self.events, self.entries)
    }
}
