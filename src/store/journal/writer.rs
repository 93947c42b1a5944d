//! Appends to one run's journal, and signs each transaction.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rusqlite::{Transaction, TransactionBehavior};
use serde::Serialize;

use crate::engine::{Blob, EventEnvelope, Run, Take};
use crate::store::record::anchor::Anchor;
use crate::store::record::chain::{ChainHeads, digest};
use crate::store::{
    Error, Journal, Layout, PublicKey, Result, RunId, RunLock, RunSummary, Signer, TranscriptEntry,
};
use crate::turn::Activity;

/// How many transcript rows may wait for a commit, besides the row that each take is filling. That
/// is about a megabyte of text.
const UNSAVED_ROWS: usize = 64;

/// The only writer of a run's journal. It holds the run's lock.
pub struct JournalWriter {
    journal: Journal,
    id: RunId,
    /// The run's primary key. It is `None` until the run's first commit.
    key: Option<i64>,
    head: ChainHeads,
    signer: Signer,
    state: PathBuf,
    /// The run's anchor, which this writer's first commit opens.
    anchor: Option<Anchor>,
    /// Transcript entries that wait for the next commit.
    unsaved: BTreeMap<Take, Vec<TranscriptEntry>>,
    next_position: BTreeMap<Take, u64>,
    _lock: RunLock,
}

impl JournalWriter {
    /// A writer for a new run, which appears in the journal with its first commit.
    ///
    /// `state` is the user's state folder, which holds the key and the anchors.
    pub fn create(layout: &Layout, state: &Path, id: RunId) -> Result<Self> {
        layout.prepare(&id)?;
        Ok(Self {
            _lock: layout.lock(&id)?,
            journal: Journal::create(layout)?,
            head: ChainHeads::new(id.as_str()),
            id,
            key: None,
            signer: Signer::open(state)?,
            state: state.to_owned(),
            anchor: None,
            unsaved: BTreeMap::new(),
            next_position: BTreeMap::new(),
        })
    }

    /// A writer for an existing run. It refuses a run that doesn't verify under this user's key,
    /// because its events name commands to run, and because appending would put this user's
    /// signature on all earlier events.
    pub fn reopen(layout: &Layout, state: &Path, id: RunId) -> Result<Self> {
        let writer = Self::create(layout, state, id)?;
        let key = writer.signer.public_key();
        writer.continuing(key)
    }

    /// A writer for a run whose owner has lost the key that signed it. The record must be intact
    /// under that key, which is returned. The next commit must hold an event that names the key, or
    /// the run won't verify afterwards.
    pub fn reclaim(layout: &Layout, state: &Path, id: RunId) -> Result<(Self, PublicKey)> {
        let writer = Self::create(layout, state, id)?;
        let earlier = writer.journal.signer_of(&writer.id)?;
        let earlier = earlier.unwrap_or_else(|| writer.signer.public_key());
        Ok((writer.continuing(earlier)?, earlier))
    }

    /// Verifies the run under `key`, and moves this writer to its end.
    fn continuing(mut self, key: PublicKey) -> Result<Self> {
        let (journal, id) = (&self.journal, &self.id);
        match journal.verify(id, &self.state, Some(key))? {
            Ok(verified) => {
                self.key = Some(journal.run_key(id)?);
                self.head = verified.head;
            }
            Err(fault) => {
                // The error says that the run can still be read, so check that first.
                journal.events(id)?;
                return Err(Error::Unverified { run: self.id, fault });
            }
        }
        Ok(self)
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Numbers an activity, and keeps it for the next commit.
    pub fn transcribe(&mut self, take: Take, activity: Activity) -> Result<TranscriptEntry> {
        let position = match self.next_position.get(&take) {
            Some(position) => *position,
            None => self.key.map_or(Ok(0), |key| self.journal.next_position(key, take))?,
        };
        self.next_position.insert(take, position + 1);
        let entry = TranscriptEntry { take, position, activity };
        let unsaved = self.unsaved.entry(take).or_default();
        if !unsaved.last_mut().is_some_and(|last| last.absorb(&entry)) {
            unsaved.push(entry.clone());
        }
        Ok(entry)
    }

    /// Whether so many transcript entries are waiting that the caller should commit now.
    pub fn is_backed_up(&self) -> bool {
        self.unsaved.values().map(Vec::len).sum::<usize>() >= self.unsaved.len() + UNSAVED_ROWS
    }

    /// Stores the events, the blobs and the waiting transcript entries in one transaction, and
    /// returns once it is on disk. `run` is the state after `records`.
    pub fn commit(&mut self, run: &Run, records: &[EventEnvelope], blobs: &[Blob]) -> Result<()> {
        if records.is_empty() && self.unsaved.is_empty() {
            return Ok(());
        }
        let (key, head) =
            self.store(run, records, blobs).map_err(|cause| self.journal.failed(cause))?;
        self.key = Some(key);
        self.head = head;
        self.unsaved.clear();
        // The anchor is written last, so a crash can leave it behind the journal but never ahead of
        // it.
        let anchor = match &mut self.anchor {
            Some(anchor) => anchor,
            none => none.insert(Anchor::open(self.journal.anchor_path(&self.id, &self.state)?)?),
        };
        anchor.advance(&self.head)
    }

    fn store(
        &self,
        run: &Run,
        records: &[EventEnvelope],
        blobs: &[Blob],
    ) -> rusqlite::Result<(i64, ChainHeads)> {
        let tx = Transaction::new_unchecked(&self.journal.db, TransactionBehavior::Immediate)?;
        let summary = json(&RunSummary::of(run))?;
        let key = match self.key {
            Some(key) => {
                tx.prepare_cached("UPDATE runs SET summary = ? WHERE key = ?")?
                    .execute((&summary, key))?;
                key
            }
            None => tx
                .prepare("INSERT INTO runs (id, summary) VALUES (?, ?)")?
                .insert((self.id.as_str(), &summary))?,
        };
        for blob in blobs {
            tx.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
                .execute((&blob.hash, &blob.text))?;
        }
        let mut head = self.head.clone();
        for record in records {
            let body = json(record)?;
            let hash = head.events.push(&body);
            tx.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?
                .execute((key, record.seq, body, hash))?;
        }
        for TranscriptEntry { take, position, activity } in self.unsaved.values().flatten() {
            let step = take.step.index() + 1;
            let take_number = take.take;
            let body = json(activity)?;
            let hash = head.push_entry(step, take_number, *position, &body);
            tx.prepare_cached("INSERT INTO transcripts VALUES (?, ?, ?, ?, ?, ?, ?)")?
                .execute((key, step, take_number, position, body, head.entries.length, hash))?;
        }
        head.seals += 1;
        let summary = digest(&summary);
        tx.prepare_cached("INSERT INTO seals VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute((
            key,
            head.seals,
            head.events.length,
            head.entries.length,
            summary,
            self.signer.public_key().to_bytes(),
            self.signer.sign(head.seal(&hex::encode(summary)).as_bytes()),
        ))?;
        tx.commit()?;
        Ok((key, head))
    }
}

fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}
