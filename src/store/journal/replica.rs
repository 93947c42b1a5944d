//! Keeps a copy of a run that another machine writes and signs.
//!
//! Nothing is stored unless it continues the copy, verifies under the host's pinned key, and can be
//! read. So the copy is at all times a record that `verify` accepts.

use std::collections::HashMap;
use std::path::PathBuf;

use rusqlite::{Transaction, TransactionBehavior};

use crate::engine::EventEnvelope;
use crate::store::record::anchor::Anchor;
use crate::store::record::chain::{ChainHeads, digest};
use crate::store::record::verifier::Verifier;
use crate::store::{
    Error, Journal, Layout, PublicKey, RecordLine, Result, RunId, RunLock, RunSummary,
    TranscriptEntry,
};
use crate::turn::Activity;

/// The only writer of a remote run's copy in the journal. It holds the run's lock.
pub struct JournalReplica {
    journal: Journal,
    id: RunId,
    key: PublicKey,
    state: PathBuf,
    verifier: Verifier,
    /// The position of the last stored transcript entry, by the numbers of its step and its take.
    positions: HashMap<(usize, usize), u64>,
    _lock: RunLock,
}

impl JournalReplica {
    /// Opens the copy of a run that `key` signs. The journal needn't have the run yet.
    pub fn open(layout: &Layout, id: RunId, key: PublicKey, lock: RunLock) -> Result<Self> {
        layout.prepare(&id)?;
        let mut replica = Self {
            journal: Journal::create(layout)?,
            verifier: Verifier::new(id.as_str(), Some(key)),
            positions: HashMap::new(),
            state: layout.locations().state.clone(),
            id,
            key,
            _lock: lock,
        };
        replica.read_stored_lines()?;
        Ok(replica)
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// How many of the run's transactions the copy has.
    pub fn seals(&self) -> u64 {
        self.verifier.head().seals
    }

    pub fn has_stored(&self, TranscriptEntry { take, position, .. }: &TranscriptEntry) -> bool {
        self.positions.get(&(take.step.index() + 1, take.take)).is_some_and(|last| last >= position)
    }

    /// Appends whole transactions, and returns their events once they are on disk. `summary` is the
    /// run's row in the list of runs. `accept` is given the events first, and may say why they must
    /// not be stored.
    pub fn append(
        &mut self,
        lines: &[RecordLine],
        summary: &str,
        accept: impl FnOnce(&[EventEnvelope]) -> std::result::Result<(), String>,
    ) -> Result<Vec<EventEnvelope>> {
        let before = self.verifier.head().clone();
        let checked =
            self.check(lines, summary).and_then(|events| accept(&events).map(|()| events));
        let checked = checked.map_err(|cause| Error::BadCopy { run: self.id.clone(), cause });
        let stored = checked.and_then(|events| {
            self.store(before, lines, summary).map_err(|cause| self.journal.failed(cause))?;
            Ok(events)
        });
        if stored.is_err() {
            self.read_stored_lines()?;
            return stored;
        }
        lines.iter().for_each(|line| note_position(&mut self.positions, line));
        Anchor::open(self.journal.anchor_path(&self.id, &self.state)?)?
            .advance(self.verifier.head())?;
        stored
    }

    /// Moves the verifier to the end of what the journal holds.
    fn read_stored_lines(&mut self) -> Result<()> {
        self.verifier = Verifier::new(self.id.as_str(), Some(self.key));
        let summary = self.journal.summary_text(&self.id)?;
        if summary.is_empty() {
            return Ok(());
        }
        self.journal.each_line(&self.id, |line| {
            self.verifier.add_line(&line);
            note_position(&mut self.positions, &line);
            Ok::<_, Error>(())
        })?;
        let checked = self.verifier.check_sealed(&hex::encode(digest(&summary)));
        checked.map_err(|fault| Error::Damaged { run: self.id.clone(), cause: fault.to_string() })
    }

    /// Verifies new lines, and parses their events.
    fn check(
        &mut self,
        lines: &[RecordLine],
        summary: &str,
    ) -> std::result::Result<Vec<EventEnvelope>, String> {
        lines.iter().for_each(|line| self.verifier.add_line(line));
        let verified = self.verifier.check_sealed(&hex::encode(digest(summary)));
        verified.map_err(|fault| fault.to_string())?;

        let unreadable = |cause| format!("a part of it can't be read: {cause}");
        serde_json::from_str::<RunSummary>(summary).map_err(unreadable)?;
        let mut events = Vec::new();
        for line in lines {
            match line {
                RecordLine::Event { body, .. } => {
                    events.push(serde_json::from_str(body).map_err(unreadable)?);
                }
                RecordLine::Entry { body, .. } => {
                    serde_json::from_str::<Activity>(body).map_err(unreadable)?;
                }
                _ => {}
            }
        }
        Ok(events)
    }

    /// Stores verified lines that follow `head`, in one transaction.
    fn store(&self, head: ChainHeads, lines: &[RecordLine], summary: &str) -> rusqlite::Result<()> {
        let tx = Transaction::new_unchecked(&self.journal.db, TransactionBehavior::Immediate)?;
        let sql = "INSERT INTO runs (id, summary) VALUES (?1, ?2)
            ON CONFLICT (id) DO UPDATE SET summary = ?2 RETURNING key";
        let run: i64 = tx.query_row(sql, (self.id.as_str(), summary), |row| row.get(0))?;
        let (mut event, mut entry) = (head.events.length, head.entries.length);
        for line in lines {
            match line {
                RecordLine::Event { body, hash } => {
                    event += 1;
                    tx.prepare_cached("INSERT INTO events VALUES (?, ?, ?, unhex(?))")?
                        .execute((run, event, body, hash))?
                }
                RecordLine::Blob { hash, text } => tx
                    .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
                    .execute((hash, text))?,
                RecordLine::Entry { step, take, position, body, hash } => {
                    entry += 1;
                    tx.prepare_cached(
                        "INSERT INTO transcripts VALUES (?, ?, ?, ?, ?, ?, unhex(?))",
                    )?
                    .execute((run, step, take, position, body, entry, hash))?
                }
                RecordLine::Seal { number, events, entries, summary, key, signature } => tx
                    .prepare_cached(
                        "INSERT INTO seals VALUES (?, ?, ?, ?, unhex(?), unhex(?), unhex(?))",
                    )?
                    .execute((run, number, events, entries, summary, key, signature))?,
                RecordLine::Run { .. } | RecordLine::End { .. } => continue,
            };
        }
        tx.commit()
    }
}

fn note_position(positions: &mut HashMap<(usize, usize), u64>, line: &RecordLine) {
    if let RecordLine::Entry { step, take, position, .. } = line {
        positions.insert((*step, *take), *position);
    }
}
