//! Appends to one run's journal.

use std::collections::BTreeMap;

use rusqlite::{Transaction, TransactionBehavior};
use serde::Serialize;

use super::journal::chain;
use super::{Entry, Journal, Layout, Result, RunId, RunLock, Summary};
use crate::engine::{Blob, Record, Run, Take};
use crate::turn::Activity;

/// The one writer of a run: it holds the run's lock.
pub struct Writer {
    journal: Journal,
    id: RunId,
    /// `None` until the run's first commit.
    key: Option<i64>,
    last_hash: Vec<u8>,
    /// Transcript entries that wait for the next commit.
    unsaved: BTreeMap<Take, Vec<Entry>>,
    next_position: BTreeMap<Take, u64>,
    _lock: RunLock,
}

impl Writer {
    /// For a new run, which appears in the journal with its first commit.
    pub fn create(layout: &Layout, id: RunId) -> Result<Self> {
        layout.prepare(&id)?;
        Ok(Self {
            _lock: layout.lock(&id)?,
            journal: Journal::create(layout)?,
            id,
            key: None,
            last_hash: Vec::new(),
            unsaved: BTreeMap::new(),
            next_position: BTreeMap::new(),
        })
    }

    pub fn reopen(layout: &Layout, id: RunId) -> Result<Self> {
        let mut writer = Self::create(layout, id)?;
        let key = writer.journal.key(&writer.id)?;
        let sql = "SELECT hash FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1";
        let last: Vec<(Vec<u8>,)> = writer.journal.query(sql, [key])?;
        (writer.key, writer.last_hash) = (Some(key), last.into_iter().next().unwrap_or_default().0);
        Ok(writer)
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Numbers an activity, and keeps it for the next commit.
    pub fn transcribe(&mut self, take: Take, activity: Activity) -> Result<Entry> {
        let position = match self.next_position.get(&take) {
            Some(position) => *position,
            None => {
                let stored = self.journal.transcript(&self.id, take, 0..u64::MAX, 1)?;
                stored.last().map_or(0, |entry| entry.position + 1)
            }
        };
        self.next_position.insert(take, position + 1);
        let entry = Entry { take, position, activity };
        let unsaved = self.unsaved.entry(take).or_default();
        let rest = match unsaved.last_mut() {
            Some(last) => last.absorb(entry.clone()),
            None => Some(entry.clone()),
        };
        unsaved.extend(rest);
        Ok(entry)
    }

    /// Stores all of it or none, and returns once it is on disk. `run` is the state after `records`.
    pub fn commit(&mut self, run: &Run, records: &[Record], blobs: &[Blob]) -> Result<()> {
        if records.is_empty() && self.unsaved.is_empty() {
            return Ok(());
        }
        let stored = self.store(run, records, blobs).map_err(|cause| self.journal.failed(cause))?;
        (self.key, self.last_hash) = (Some(stored.0), stored.1);
        self.unsaved.clear();
        Ok(())
    }

    fn store(
        &self,
        run: &Run,
        records: &[Record],
        blobs: &[Blob],
    ) -> rusqlite::Result<(i64, Vec<u8>)> {
        let tx = Transaction::new_unchecked(&self.journal.db, TransactionBehavior::Immediate)?;
        let summary = json(&Summary::of(run))?;
        let key = match self.key {
            Some(key) => {
                tx.prepare_cached("UPDATE runs SET summary = ? WHERE key = ?")?
                    .execute((summary, key))?;
                key
            }
            None => tx
                .prepare("INSERT INTO runs (id, summary) VALUES (?, ?)")?
                .insert((self.id.as_str(), summary))?,
        };
        for blob in blobs {
            tx.prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
                .execute((&blob.hash, &blob.text))?;
        }
        let mut hash = self.last_hash.clone();
        for record in records {
            let body = json(record)?;
            hash = chain(&hash, &body);
            tx.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?
                .execute((key, record.seq, body, &hash))?;
        }
        for Entry { take, position, activity } in self.unsaved.values().flatten() {
            let row = (key, take.step.index() + 1, take.take, position, json(activity)?);
            tx.prepare_cached("INSERT INTO transcripts VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
        }
        tx.commit()?;
        Ok((key, hash))
    }
}

fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}
