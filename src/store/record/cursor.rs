//! Reads a run's record from the journal as lines, going on from where an earlier reading ended.

use std::collections::HashSet;

use super::{RecordLine, Visited, blobs_in};
use crate::store::{Error, Journal, Result, RunId};

/// How much of a record has been read.
pub struct RecordCursor {
    next_seal: i64,
    next_event: i64,
    next_entry: i64,
    /// The long texts that have been read. Each follows only the first event that names it.
    blobs: HashSet<String>,
}

impl Default for RecordCursor {
    /// Starts before any row, also one that was forged with a number below 1.
    fn default() -> Self {
        let first = i64::MIN;
        Self { next_seal: first, next_event: first, next_entry: first, blobs: HashSet::new() }
    }
}

impl Journal {
    /// A cursor after the run's first `seals` transactions. Returns `None` if it has fewer.
    pub fn cursor_after(&self, run: &RunId, seals: u64) -> Result<Option<RecordCursor>> {
        if seals == 0 {
            return Ok(Some(RecordCursor::default()));
        }
        let run = self.run_key(run)?;
        let sql = "SELECT number, events, entries FROM seals WHERE run = ? AND number = ?";
        let found: Vec<(i64, i64, i64)> = self.query(sql, (run, seals))?;
        let Some(&(seal, events, entries)) = found.first() else { return Ok(None) };
        let mut blobs = HashSet::new();
        let sql = "SELECT body FROM events WHERE run = ? AND seq <= ?";
        self.each_row(sql, (run, events), |(body,): (String,)| {
            blobs.extend(blobs_in(&serde_json::from_str(&body).unwrap_or_default()));
            Ok::<_, Error>(())
        })?;
        let [next_seal, next_event, next_entry] =
            [seal, events, entries].map(|last| last.saturating_add(1));
        Ok(Some(RecordCursor { next_seal, next_event, next_entry, blobs }))
    }

    /// Visits the run's lines after `cursor`, and moves it. Each seal comes after what its
    /// transaction stored, and anything that no seal covers comes last. While the run is live, call
    /// this within [`Journal::begin_read`].
    pub fn read_on<E: From<Error>>(
        &self,
        run: &RunId,
        cursor: &mut RecordCursor,
        mut visit: impl FnMut(RecordLine) -> Visited<E>,
    ) -> Visited<E> {
        let run = self.run_key(run)?;
        let sql = "SELECT number, events, entries, lower(hex(summary)), lower(hex(key)),
            lower(hex(signature)) FROM seals WHERE run = ? AND number >= ? ORDER BY number";
        let from = (run, cursor.next_seal);
        self.each_row(sql, from, |(number, events, entries, summary, key, signature)| {
            let [seal, last_event, last_entry] = [number, events, entries].map(u64::cast_signed);
            self.read_rows(run, cursor, (last_event, last_entry), &mut visit)?;
            cursor.next_seal = seal.saturating_add(1);
            cursor.next_event = cursor.next_event.max(last_event.saturating_add(1));
            cursor.next_entry = cursor.next_entry.max(last_entry.saturating_add(1));
            visit(RecordLine::Seal { number, events, entries, summary, key, signature })
        })?;
        self.read_rows(run, cursor, (i64::MAX, i64::MAX), &mut visit)
    }

    /// Visits the events and the transcript entries from the cursor up to these numbers.
    fn read_rows<E: From<Error>>(
        &self,
        run: i64,
        cursor: &mut RecordCursor,
        (last_event, last_entry): (i64, i64),
        visit: &mut impl FnMut(RecordLine) -> Visited<E>,
    ) -> Visited<E> {
        let sql = "SELECT body, hash FROM events
            WHERE run = ? AND seq BETWEEN ? AND ? ORDER BY seq";
        let events = (run, cursor.next_event, last_event);
        self.each_row(sql, events, |(body, hash): (String, Vec<u8>)| {
            let named = blobs_in(&serde_json::from_str(&body).unwrap_or_default());
            visit(RecordLine::Event { body, hash: hex::encode(hash) })?;
            let mut unread = named.into_iter().filter(|hash| cursor.blobs.insert(hash.clone()));
            unread.try_for_each(|hash| {
                let sql = "SELECT hash, text FROM blobs WHERE hash = ?";
                self.each_row(sql, [hash], |(hash, text)| visit(RecordLine::Blob { hash, text }))
            })
        })?;
        let sql = "SELECT step, take, position, body, lower(hex(hash)) FROM transcripts
            WHERE run = ? AND number BETWEEN ? AND ? ORDER BY number";
        let entries = (run, cursor.next_entry, last_entry);
        self.each_row(sql, entries, |(step, take, position, body, hash)| {
            visit(RecordLine::Entry { step, take, position, body, hash })
        })
    }

    /// The run's row in the list of runs, exactly as the latest seal covers it.
    pub fn summary_text(&self, run: &RunId) -> Result<String> {
        let rows: Vec<(String,)> =
            self.query("SELECT summary FROM runs WHERE id = ?", [run.as_str()])?;
        Ok(rows.into_iter().map(|(summary,)| summary).collect())
    }
}
