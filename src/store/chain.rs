//! A run's two hash chains, and the exact words that are signed about them.

use std::fmt;

use sha2::{Digest as _, Sha256};

pub(super) type Hash = [u8; 32];

pub(super) fn digest(text: &str) -> Hash {
    Sha256::digest(text).into()
}

/// It begins with the run's id, so no link of it fits into another run.
#[derive(Clone, Debug)]
pub(super) struct Chain {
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

/// How far a run's record has come.
#[derive(Clone, Debug)]
pub(super) struct Head {
    pub run: String,
    pub events: Chain,
    /// Of all its transcripts.
    pub entries: Chain,
    pub seals: u64,
}

impl Head {
    pub fn new(run: &str) -> Self {
        let (events, entries) = (Chain::of_events(run), Chain::new("entries", run));
        Self { run: run.to_owned(), events, entries, seals: 0 }
    }

    pub fn push_entry(&mut self, step: usize, take: usize, position: u64, body: &str) -> Hash {
        self.entries.push(&format!("{step} {take} {position} {body}"))
    }

    /// What a transaction signs.
    pub fn seal(&self, summary: &str) -> String {
        format!("harness-tui seal {self} {summary}")
    }

    /// What an export signs.
    pub fn end(&self, exported: &str, anchored: bool) -> String {
        format!("harness-tui end {self} {exported} {anchored}")
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.run, self.seals, self.events, self.entries)
    }
}
