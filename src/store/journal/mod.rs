//! The project's SQLite journal. This file opens it and reads runs back, and `writer` appends to
//! it.

pub(super) mod apply_status;
pub(super) mod replica;
pub(super) mod transcript;
pub(super) mod writer;

use std::fmt;
use std::fs::File;
use std::ops::RangeBounds;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Url;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::record::chain::Chain;
use super::{Error, Layout, Result, RunId};
use crate::engine::{
    AttemptFailure, Event, EventEnvelope, Run, RunStatus, RunVerdict, StopReason, StoredText,
};
use crate::turn::Usage;

/// How long to wait for another process to release the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The schema's migrations. The schema's version is the number of migrations that have been
/// applied.
const MIGRATIONS: &[M<'_>] = &[M::up(include_str!("../migrations/1.sql"))];

/// A run, as listings show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub status: RunStatus,
    /// The run's verdict, once the run has completed.
    #[serde(default)]
    pub verdict: Option<VerdictKind>,
    /// Whether the run's check passed in a way that deserves a second look.
    #[serde(default)]
    pub has_caveats: bool,
    pub team: String,
    pub task: StoredText,
    pub started: Timestamp,
    pub updated: Timestamp,
    pub steps: usize,
    pub usage: Usage,
    /// The mode of the run's consensus loops, if it has any.
    pub mode: Option<String>,
    /// Whether the run had stopped when this summary was written. If not, its hub is either still
    /// running or has died.
    pub stopped: bool,
    /// Whether the run was queued with no running step, so that it can stay queued without a hub.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_only_queued: bool,
}

/// A [`RunVerdict`] without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerdictKind {
    Passed,
    Untested,
    Blocked,
}

impl VerdictKind {
    fn of(verdict: &RunVerdict) -> Self {
        match verdict {
            RunVerdict::Passed { .. } => Self::Passed,
            RunVerdict::Untested(_) => Self::Untested,
            RunVerdict::Blocked(_) => Self::Blocked,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Untested => "untested",
            Self::Blocked => "blocked",
        }
    }
}

impl RunSummary {
    pub(super) fn of(run: &Run) -> Self {
        Self {
            status: run.status(),
            verdict: run.verdict().as_ref().map(VerdictKind::of),
            has_caveats: run.verdict().is_some() && !run.caveats().is_empty(),
            team: run.team.name.clone(),
            task: run.task.clone(),
            started: run.started,
            updated: run.updated,
            steps: run.live_step_count(),
            usage: run.usage,
            mode: run.mode().map(|mode| mode.name.clone()),
            stopped: run.is_stopped(),
            is_only_queued: run.is_only_queued(),
        }
    }

    /// Corrects the status of a run that has no hub. Returns whether the run was cut off, which
    /// makes it interrupted.
    pub fn note_missing_hub(&mut self, layout: &Layout, run: &RunId) -> bool {
        let stays_queued = self.is_only_queued && layout.waits_for_restart(run);
        let is_cut_off = !self.stopped && !stays_queued && !layout.is_remote(run);
        if is_cut_off {
            self.status = RunStatus::Interrupted;
        }
        is_cut_off
    }
}

/// A connection to the database that holds all of a project's runs.
pub struct Journal {
    pub(super) db: Connection,
    path: PathBuf,
    pub(super) layout: Layout,
}

impl Journal {
    /// Opens the journal for reading. A project that has no journal yet doesn't get one, and reads
    /// as empty.
    pub fn open(layout: &Layout) -> Result<Self> {
        Self::connect(layout, layout.journal().exists().then(|| layout.journal()))
    }

    /// Opens the journal for writing, and creates it if need be.
    pub fn create(layout: &Layout) -> Result<Self> {
        layout.register()?;
        // SQLite gives its other files the mode of this one.
        let file = File::options().create(true).append(true).mode(0o600).open(layout.journal());
        file.map_err(Error::file(layout.journal()))?;
        Self::connect(layout, Some(layout.journal()))
    }

    /// Opens a journal that may have come with a repository, to read it without touching its folder.
    pub(super) fn open_foreign(layout: &Layout, path: &Path) -> Result<Self> {
        let failed = |cause: &dyn fmt::Display| Error::Journal {
            path: path.into(),
            cause: cause.to_string(),
        };
        let mut uri =
            Url::from_file_path(path).map_err(|()| failed(&"its path is not absolute"))?;
        // With no write-ahead log beside it, nobody is writing, and SQLite needn't make one.
        uri.set_query((!path.with_extension("db-wal").exists()).then_some("immutable=1"));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let db = Connection::open_with_flags(uri.as_str(), flags).and_then(configure_connection);
        Ok(Self {
            db: db.map_err(|cause| failed(&cause))?,
            path: path.into(),
            layout: layout.clone(),
        })
    }

    fn connect(layout: &Layout, file: Option<PathBuf>) -> Result<Self> {
        let path = layout.journal();
        let failed = |cause: &dyn fmt::Display| Error::Journal {
            path: path.clone(),
            cause: cause.to_string(),
        };
        // Neither the switch to WAL nor a migration waits for another process that does the same.
        let migration_lock =
            File::open(layout.folder()).and_then(|folder| folder.lock().map(|()| folder));
        let db = file.map_or_else(Connection::open_in_memory, Connection::open);
        let db = db.and_then(configure_connection).and_then(|db| {
            db.pragma_update(None, "journal_mode", "WAL")?;
            db.pragma_update(None, "synchronous", "FULL")?;
            // On macOS, a plain fsync leaves the data in the drive's cache.
            db.pragma_update(None, "fullfsync", true)?;
            Ok(db)
        });
        let mut db = db.map_err(|cause| failed(&cause))?;
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db).map_err(|cause| match cause {
            rusqlite_migration::Error::MigrationDefinition(
                MigrationDefinitionError::DatabaseTooFarAhead,
            ) => Error::TooNew(path.clone()),
            cause => failed(&cause),
        })?;
        drop(migration_lock);
        Ok(Self { db, path, layout: layout.clone() })
    }

    /// All runs, with the newest first. A run whose hub has died is listed as interrupted.
    pub fn runs(&self) -> Result<Vec<(RunId, RunSummary)>> {
        let mut runs = self.stored_summaries()?;
        for (id, summary) in &mut runs {
            if !summary.stopped && !self.layout.is_live(id) {
                summary.note_missing_hub(&self.layout, id);
            }
            // Version 1 stored no verdict, and a signed summary can't be rewritten.
            if summary.status == RunStatus::Completed && summary.verdict.is_none() {
                summary.verdict = self.replay(id).ok().and_then(|run| RunSummary::of(&run).verdict);
            }
        }
        Ok(runs)
    }

    /// All runs as their hubs last stored them, with the newest first.
    pub fn stored_summaries(&self) -> Result<Vec<(RunId, RunSummary)>> {
        let rows: Vec<(String, String)> =
            self.query("SELECT id, summary FROM runs ORDER BY key DESC", [])?;
        let read = |(id, summary): (String, String)| {
            Some((RunId::from_stored(id)?, serde_json::from_str(&summary).ok()?))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// One run as its hub last stored it. `None` if there is no such run.
    pub fn stored_summary(&self, run: &RunId) -> Result<Option<RunSummary>> {
        let rows: Vec<(String,)> =
            self.query("SELECT summary FROM runs WHERE id = ?", [run.as_str()])?;
        Ok(rows.first().and_then(|(summary,)| serde_json::from_str(summary).ok()))
    }

    /// The run whose id begins with `prefix`. Without a prefix, it is the latest run.
    pub fn find(&self, prefix: Option<&str>) -> Result<RunId> {
        let sql =
            "SELECT id FROM runs WHERE substr(id, 1, length(?1)) = ?1 ORDER BY key DESC LIMIT 2";
        let ids: Vec<(String,)> = self.query(sql, [prefix.unwrap_or_default()])?;
        let mut ids = ids.into_iter().filter_map(|(id,)| RunId::from_stored(id));
        match (ids.next(), ids.next(), prefix) {
            (Some(_), Some(_), Some(prefix)) => Err(Error::AmbiguousRun(prefix.to_owned())),
            (Some(id), _, _) => Ok(id),
            (None, _, Some(prefix)) => Err(Error::UnknownRun(prefix.to_owned())),
            (None, _, None) => Err(Error::NoRuns),
        }
    }

    /// A run's events. Fails if their hash chain is broken.
    pub fn events(&self, run: &RunId) -> Result<Vec<EventEnvelope>> {
        self.events_in(run, ..)
    }

    /// A run's events whose numbers are in `wanted`. The whole hash chain is checked, but the other
    /// events aren't parsed.
    pub fn events_in(
        &self,
        run: &RunId,
        wanted: impl RangeBounds<u64>,
    ) -> Result<Vec<EventEnvelope>> {
        let sql = "SELECT body, hash FROM events WHERE run = ? ORDER BY seq";
        let mut chain = Chain::of_events(run.as_str());
        let mut records = Vec::new();
        let damaged = |cause| Error::Damaged { run: run.clone(), cause };
        self.each_row(sql, [self.run_key(run)?], |(body, hash): (String, Vec<u8>)| {
            let link = chain.push(&body);
            let seq = chain.length;
            if hash != link {
                return Err(damaged(format!("event {seq} doesn't match its hash")));
            }
            if wanted.contains(&seq) {
                let record = serde_json::from_str(&body);
                records.push(record.map_err(|cause| damaged(format!("event {seq}: {cause}")))?);
            }
            Ok(())
        })?;
        Ok(records)
    }

    /// How many events the run has.
    pub fn length(&self, run: &RunId) -> Result<u64> {
        let sql = "SELECT seq FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1";
        let last: Vec<(u64,)> = self.query(sql, [self.run_key(run)?])?;
        Ok(last.first().map_or(0, |(seq,)| *seq))
    }

    /// Rebuilds a run's state from its events.
    pub fn replay(&self, run: &RunId) -> Result<Run> {
        let replayed = Run::replay(&self.events(run)?);
        replayed.map_err(|cause| Error::Damaged { run: run.clone(), cause: cause.to_string() })
    }

    /// Like [`Self::replay`], but a run whose hub has died is shown as interrupted.
    pub fn view(&self, id: &RunId) -> Result<Run> {
        let live = self.layout.is_live(id);
        let mut run = self.replay(id)?;
        if !live && self.layout.is_cut_off(id, &run) {
            let cut_off = run
                .running
                .iter()
                .map(|&step| Event::AttemptEnded { step, failure: AttemptFailure::Interrupted });
            let asks = run.running.iter().flat_map(|step| &run[*step].asks);
            let mut events: Vec<_> =
                asks.map(|&ask| Event::AskWithdrawn { ask }).chain(cut_off).collect();
            events.push(Event::RunStopped { stop: StopReason::Interrupted });
            for event in events {
                let _ = run.apply(&EventEnvelope { seq: run.seq + 1, at: run.updated, event });
            }
        }
        Ok(run)
    }

    /// The whole of a stored text. A long one is read from its blob and checked against its hash.
    pub fn text(&self, text: &StoredText) -> Result<String> {
        match text {
            StoredText::Short(text) => Ok(text.clone()),
            StoredText::Long { blob, .. } => {
                let rows: Vec<(String,)> =
                    self.query("SELECT text FROM blobs WHERE hash = ?", [blob])?;
                let mut texts = rows.into_iter().map(|(text,)| text);
                let verified = texts.find(|text| hex::encode(Sha256::digest(text)) == *blob);
                verified.ok_or_else(|| self.failed(format!("text {blob} is missing or damaged")))
            }
        }
    }

    /// The run's primary key, by which the other tables refer to it.
    pub(super) fn run_key(&self, run: &RunId) -> Result<i64> {
        let keys: Vec<(i64,)> = self.query("SELECT key FROM runs WHERE id = ?", [run.as_str()])?;
        keys.first().map(|(key,)| *key).ok_or_else(|| Error::UnknownRun(run.to_string()))
    }

    pub(super) fn query<T>(&self, sql: &str, params: impl rusqlite::Params) -> Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        let rows = self.db.prepare_cached(sql).and_then(|mut statement| {
            statement.query_map(params, |row| T::try_from(row))?.collect()
        });
        rows.map_err(|cause| self.failed(cause))
    }

    /// Like `query`, for more rows than should be held at once.
    pub(super) fn each_row<T, E: From<Error>>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
        mut visit: impl FnMut(T) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        let failed = |cause| self.failed(cause);
        let mut statement = self.db.prepare_cached(sql).map_err(failed)?;
        let mut rows = statement.query_map(params, |row| T::try_from(row)).map_err(failed)?;
        rows.try_for_each(|row| visit(row.map_err(failed)?))
    }

    /// Starts a read transaction, unless one is open. Until the result is dropped, every read sees
    /// the journal as the first one did.
    pub fn begin_read(&self) -> Result<Option<impl Sized + '_>> {
        let read_transaction = self.db.is_autocommit().then(|| self.db.unchecked_transaction());
        read_transaction.transpose().map_err(|cause| self.failed(cause))
    }

    pub(super) fn failed(&self, cause: impl fmt::Display) -> Error {
        Error::Journal { path: self.path.clone(), cause: cause.to_string() }
    }
}

impl Layout {
    /// Whether a run that has no hub was cut off. It wasn't if it has stopped, if it only waits in
    /// the queue, or if its hub is on a host.
    pub fn is_cut_off(&self, id: &RunId, run: &Run) -> bool {
        let stays_queued = run.is_only_queued() && self.waits_for_restart(id);
        !run.is_stopped() && !stays_queued && !self.is_remote(id)
    }
}

fn configure_connection(db: Connection) -> rusqlite::Result<Connection> {
    db.busy_timeout(BUSY_TIMEOUT)?;
    // In a tampered journal, views and triggers could give each reader different data.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    Ok(db)
}
