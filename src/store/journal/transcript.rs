//! Steps' transcripts, which are stored in batches beside the events and read back a page at a
//! time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::Take;
use crate::store::{Error, Journal, Result, RunId};
use crate::turn::Activity;

/// Text that streams in is joined into rows of up to this size.
const ROW_BYTES: usize = 16 << 10;
/// A page ends with the row that brings it to this many rows, or to [`PAGE_BYTES`].
const PAGE_ROWS: usize = 200;
const PAGE_BYTES: usize = 128 << 10;

/// A piece of a take's transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TranscriptEntry {
    pub take: Take,
    /// The number of the activity within its take. An entry that joins several activities has the
    /// position of the last, so a live entry is new exactly if its position is higher.
    pub position: u64,
    pub activity: Activity,
}

impl TranscriptEntry {
    /// Appends the text of the entry that directly follows, if there is room. Returns whether it
    /// did.
    pub(in crate::store) fn absorb(&mut self, next: &Self) -> bool {
        let joined = self.activity.join(&next.activity, ROW_BYTES);
        if joined {
            self.position = next.position;
        }
        joined
    }
}

impl Journal {
    /// The last page of the entries whose positions are in `range`, oldest first.
    pub fn transcript(
        &self,
        run: &RunId,
        take: Take,
        range: Range<u64>,
    ) -> Result<Vec<TranscriptEntry>> {
        let sql = "SELECT position, body FROM transcripts
            WHERE run = ? AND step = ? AND take = ? AND position >= ? AND position < ?
            ORDER BY position DESC LIMIT ?";
        let [start, end] = [range.start, range.end].map(|n| i64::try_from(n).unwrap_or(i64::MAX));
        let params = (self.run_key(run)?, take.step.index() + 1, take.take, start, end, PAGE_ROWS);
        let failed = |cause| self.failed(cause);
        let mut statement = self.db.prepare_cached(sql).map_err(failed)?;
        let mut rows = statement.query_map(params, |row| row.try_into()).map_err(failed)?;
        let mut page = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE_BYTES
            && let Some(row) = rows.next()
        {
            let (position, body): (u64, String) = row.map_err(failed)?;
            let activity = serde_json::from_str(&body).map_err(|cause| self.failed(cause))?;
            page.push(TranscriptEntry { take, position, activity });
            bytes += body.len();
        }
        page.reverse();
        Ok(page)
    }

    pub(in crate::store) fn next_position(&self, run: i64, take: Take) -> Result<u64> {
        let sql = "SELECT max(position) FROM transcripts WHERE run = ? AND step = ? AND take = ?";
        let last: Vec<(Option<u64>,)> = self.query(sql, (run, take.step.index() + 1, take.take))?;
        Ok(last.first().and_then(|(last,)| *last).map_or(0, |last| last + 1))
    }

    /// Visits a take's whole transcript, oldest first, with one entry in memory at a time.
    pub fn each_activity<E: From<Error>>(
        &self,
        run: &RunId,
        take: Take,
        mut visit: impl FnMut(Activity) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let sql = "SELECT body FROM transcripts
            WHERE run = ? AND step = ? AND take = ? ORDER BY position";
        let params = (self.run_key(run)?, take.step.index() + 1, take.take);
        self.each_row(sql, params, |(body,): (String,)| {
            visit(serde_json::from_str(&body).map_err(|cause| self.failed(cause))?)
        })
    }
}
