//! One agent's view of the memory. No result depends on an entry that the agent can't read.

use jiff::SignedDuration;
use rusqlite::Connection;

use super::{
    AccessLevel, AgentIdentity, Audience, Author, KeyQuery, Memory, MemoryEntry, MemoryError,
    NewEntry, Result, select,
};

/// How many entries agents may keep for one audience.
const MAX_ENTRIES: usize = 1000;
const MAX_DAYS: i64 = 365;
/// The prefix of the hub's keys. Agents can't use it, so they can't plant an entry under a key that
/// the hub has yet to write.
const RESERVED: &str = "cfn/";

/// The SQL condition for the entries of one audience that the agent can read. It takes the
/// parameters 1 to 3.
const OF_AUDIENCE: &str = "level = ?1 AND scope = ?2 AND since <= ?3";

/// The memory, restricted to what one agent may read and change.
#[derive(Clone, Debug)]
pub struct AgentMemory {
    memory: Memory,
    identity: AgentIdentity,
}

impl AgentMemory {
    pub(super) fn new(memory: Memory, identity: AgentIdentity) -> Self {
        Self { memory, identity }
    }

    /// The first `limit` entries that the agent can read. Several may share a key, and none hides
    /// another.
    pub fn find(&self, keys: KeyQuery<'_>, limit: usize) -> Result<Vec<MemoryEntry>> {
        self.memory.read(|db| self.select(db, keys, "true", limit))
    }

    /// Stores an entry for the agent's audience at `level`, in place of any with the same key
    /// there.
    pub fn set(
        &self,
        key: &str,
        value: &str,
        level: AccessLevel,
        lifetime: SignedDuration,
    ) -> Result<()> {
        let author = Author::Agent(self.identity.agent.clone());
        let audience = self.audience(level)?;
        if lifetime > SignedDuration::from_hours(24 * MAX_DAYS) {
            return refuse(format!("an entry lasts {MAX_DAYS} days at most; ask for less"));
        }
        let new = NewEntry::checked(&author, &audience, key, value, Some(lifetime))?;
        self.change(key, |db| {
            let sql = format!(
                "SELECT count(*) FROM entries WHERE {OF_AUDIENCE} AND key != ?4 AND NOT fixed"
            );
            let others: usize =
                db.query_row(&sql, audience_params(&audience, key), |row| row.get(0))?;
            if others >= MAX_ENTRIES {
                return Ok(refuse(format!(
                    "this level is full, with {MAX_ENTRIES} entries; delete some"
                )));
            }
            remove(db, &audience, key)?;
            new.insert(db).map(Ok)
        })
    }

    /// Deletes an entry, and returns whether there was one.
    pub fn delete(&self, key: &str, level: AccessLevel) -> Result<bool> {
        let audience = self.audience(level)?;
        self.change(key, |db| Ok(Ok(remove(db, &audience, key)? > 0)))
    }

    /// Runs `work`, unless the key is reserved, or the hub or the operator has written it at a
    /// level that the agent can read.
    fn change<T>(
        &self,
        key: &str,
        work: impl FnOnce(&Connection) -> rusqlite::Result<Result<T>>,
    ) -> Result<T> {
        if key.starts_with(RESERVED) {
            return refuse(format!("keys that begin with `{RESERVED}` are the hub's; use another"));
        }
        self.memory.change(|db| {
            match self.select(db, KeyQuery::Exactly(key), "fixed", 1)?.first() {
                Some(MemoryEntry { author, .. }) => {
                    Ok(refuse(format!("the {author} wrote this key, and it stays so; use another")))
                }
                None => work(db),
            }
        })?
    }

    fn audience(&self, level: AccessLevel) -> Result<Audience> {
        let closed =
            || MemoryError::Refused("level 5 is the hub's and the operator's; use 1 to 4".into());
        self.identity.audience(level).ok_or_else(closed)
    }

    fn select(
        &self,
        db: &Connection,
        keys: KeyQuery<'_>,
        condition: &str,
        limit: usize,
    ) -> rusqlite::Result<Vec<MemoryEntry>> {
        let [agent, stage, team] = [AccessLevel::Agent, AccessLevel::Stage, AccessLevel::Team]
            .map(|level| self.identity.audience(level).map(|audience| audience.scope()));
        let readable = format!(
            "{condition} AND since <= :started
            AND (level = 4 OR (level, scope) IN (VALUES (1, :agent), (2, :stage), (3, :team)))"
        );
        let started = self.identity.started.as_microsecond();
        let bindings = rusqlite::named_params! {
            ":agent": agent, ":stage": stage, ":team": team, ":started": started,
        };
        select(db, keys, &readable, bindings, limit)
    }
}

/// The parameters of [`OF_AUDIENCE`], and the key as the fourth.
fn audience_params<'a>(audience: &Audience, key: &'a str) -> (u8, String, i64, &'a str) {
    (audience.level().number(), audience.scope(), audience.since(), key)
}

fn remove(db: &Connection, audience: &Audience, key: &str) -> rusqlite::Result<usize> {
    db.execute(
        &format!("DELETE FROM entries WHERE {OF_AUDIENCE} AND key = ?4"),
        audience_params(audience, key),
    )
}

fn refuse<T>(why: String) -> Result<T> {
    Err(MemoryError::Refused(why))
}
