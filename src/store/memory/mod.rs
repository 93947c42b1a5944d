//! A project's key-value memory, with expiry and five access levels.
//!
//! The database is in the user's state folder, where no file tool reaches and no repository can
//! ship one.

mod agent_memory;
mod audience;

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Row, TransactionBehavior};
use serde::Serialize;

pub use self::agent_memory::AgentMemory;
pub use self::audience::{AccessLevel, AgentIdentity, Audience, Author};
use super::Layout;
use super::private::private_folder;
use crate::engine::Run;
use crate::text::escape_controls;

/// How long to wait for another process to release the database.
const BUSY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

pub const KEY_BYTES: usize = 200;
pub const VALUE_BYTES: usize = 32 << 10;
/// How long an agent's entry lasts by default, and how long the hub's entries for a team last.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

const SCHEMA: &str = include_str!("schema.sql");

/// The result of an operation on the memory.
pub type Result<T> = std::result::Result<T, MemoryError>;

/// Why the memory can't be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("can't use the memory {}: {cause}; check the free disk space, or move the file away to start a new one", path.display())]
    Database { path: PathBuf, cause: String },
    /// The request breaks a limit or an access rule. The text says what to do instead.
    #[error("{0}")]
    Refused(String),
}

/// A project's memory, with the full rights of the hub and the operator. It keeps no file open, and
/// its calls block.
#[derive(Clone, Debug)]
pub struct Memory {
    path: PathBuf,
}

/// A key and its value, with who wrote it and who can read it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MemoryEntry {
    pub key: String,
    pub value: String,
    pub level: u8,
    /// The agent, stage or team that can read the entry, at the levels where there are several.
    pub scope: String,
    /// Who wrote the entry: `hub`, `operator`, or `agent` and a name.
    pub author: String,
    pub written: Timestamp,
    pub expires: Option<Timestamp>,
}

/// The keys to look up.
#[derive(Clone, Copy)]
pub enum KeyQuery<'a> {
    Exactly(&'a str),
    StartingWith(&'a str),
}

impl Memory {
    /// The memory of a project. The project must be [registered](Layout::register) before anything
    /// is written to it.
    pub fn of(layout: &Layout) -> Self {
        Self { path: layout.memory() }
    }

    /// The memory, restricted to what one agent may read and change.
    pub fn for_agent(&self, identity: AgentIdentity) -> AgentMemory {
        AgentMemory::new(self.clone(), identity)
    }

    /// Stores an entry from the hub for a run and its team's later runs. It has level 3, and lasts
    /// for [`LIFETIME`].
    pub fn set_for_team(&self, run: &Run, key: &str, value: &str) -> Result<()> {
        let audience = Audience::Team { team: run.team.name.clone(), since: run.started };
        self.set(&Author::Hub, &audience, key, value, Some(LIFETIME))
    }

    /// Replaces the entry that `audience` has under `key`. With no `lifetime`, it never expires.
    pub fn set(
        &self,
        author: &Author,
        audience: &Audience,
        key: &str,
        value: &str,
        lifetime: Option<SignedDuration>,
    ) -> Result<()> {
        let new = NewEntry::checked(author, audience, key, value, lifetime)?;
        self.change(|db| {
            let sql = "DELETE FROM entries WHERE key = ? AND level = ? AND scope = ?";
            db.execute(sql, (key, audience.level().number(), audience.scope()))?;
            new.insert(db)
        })
    }

    /// The entries of every level, by key.
    pub fn find(&self, keys: KeyQuery<'_>) -> Result<Vec<MemoryEntry>> {
        self.read(|db| select(db, keys, "true", &[], usize::MAX))
    }

    /// Deletes a key at one level or at all levels, and returns the number of entries deleted.
    pub fn delete(&self, key: &str, level: Option<AccessLevel>) -> Result<usize> {
        let sql = "DELETE FROM entries WHERE key = ? AND level = coalesce(?, level)";
        self.change(|db| db.execute(sql, (key, level.map(AccessLevel::number))))
    }

    /// Like [`Self::change`], but doesn't create the database if there is none.
    fn read<T: Default>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        if self.path.exists() { self.change(work) } else { Ok(T::default()) }
    }

    /// Runs `work` in one transaction, after deleting the entries that have expired.
    fn change<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let failed = |cause: String| MemoryError::Database { path: self.path.clone(), cause };
        private_folder(&self.path).map_err(|cause| failed(cause.to_string()))?;
        let done = Connection::open(&self.path).and_then(|mut db| {
            db.busy_timeout(BUSY_TIMEOUT)?;
            db.pragma_update(None, "secure_delete", true)?;
            db.pragma_update(None, "fullfsync", true)?;
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            tx.execute_batch(SCHEMA)?;
            tx.execute(
                "DELETE FROM entries WHERE expires <= ?",
                [Timestamp::now().as_millisecond()],
            )?;
            let outcome = work(&tx)?;
            tx.commit().map(|()| outcome)
        });
        done.map_err(|cause| failed(cause.to_string()))
    }
}

/// An entry to insert, which has been checked against the limits.
struct NewEntry<'a> {
    author: &'a Author,
    audience: &'a Audience,
    key: &'a str,
    value: &'a str,
    expires: Option<Timestamp>,
}

impl<'a> NewEntry<'a> {
    fn checked(
        author: &'a Author,
        audience: &'a Audience,
        key: &'a str,
        value: &'a str,
        lifetime: Option<SignedDuration>,
    ) -> Result<Self> {
        let is_plain =
            key == key.trim() && !key.contains(['\n', '\t']) && escape_controls(key) == key;
        if !(1..=KEY_BYTES).contains(&key.len()) || !is_plain {
            return Err(MemoryError::Refused(format!(
                "a key is one line of 1 to {KEY_BYTES} bytes, with no space at its ends; use one like `api/auth`"
            )));
        }
        if value.len() > VALUE_BYTES {
            return Err(MemoryError::Refused(format!(
                "a value may have {VALUE_BYTES} bytes at most; put the text in a file, and store its path"
            )));
        }
        let expiry = |lifetime: SignedDuration| match Timestamp::now().checked_add(lifetime) {
            Ok(end) if lifetime.is_positive() => Ok(end),
            _ => Err(MemoryError::Refused(
                "the lifetime must be above zero, and end before the year 9999".into(),
            )),
        };
        Ok(Self { author, audience, key, value, expires: lifetime.map(expiry).transpose()? })
    }

    fn insert(&self, db: &Connection) -> rusqlite::Result<()> {
        let Self { author, audience, key, value, expires } = *self;
        let row = (
            key,
            audience.level().number(),
            audience.scope(),
            audience.since(),
            author.to_string(),
            !matches!(author, Author::Agent(_)),
            Timestamp::now().as_millisecond(),
            expires.map(Timestamp::as_millisecond),
            value,
        );
        db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }
}

type Bindings<'a> = [(&'a str, &'a dyn rusqlite::ToSql)];

/// Finds the entries that meet the SQL `condition`. Under one key, the hub's and the operator's
/// entries come first, and then those with the narrowest audience.
fn select(
    db: &Connection,
    keys: KeyQuery<'_>,
    condition: &str,
    bindings: &Bindings<'_>,
    limit: usize,
) -> rusqlite::Result<Vec<MemoryEntry>> {
    let (wanted, key) = match keys {
        KeyQuery::Exactly(key) => ("key = :key", key),
        KeyQuery::StartingWith(start) => ("key BETWEEN :key AND :key || x'ff'", start),
    };
    let sql = format!(
        "SELECT key, value, level, scope, author, written, expires FROM entries
        WHERE {wanted} AND {condition} ORDER BY key, fixed DESC, level, scope, since DESC"
    );
    let bindings = [bindings, &[(":key", &key)]].concat();
    db.prepare(&sql)?.query_map(&*bindings, entry)?.take(limit).collect()
}

fn entry(row: &Row<'_>) -> rusqlite::Result<MemoryEntry> {
    let (key, value, level, scope, author, written, expires) = row.try_into()?;
    let time = |millis| Timestamp::from_millisecond(millis).unwrap_or_default();
    let written = time(written);
    let expires = Option::map(expires, time);
    Ok(MemoryEntry { key, value, level, scope, author, written, expires })
}
