//! Reads what a session has used so far from the records that the program keeps of it.
//!
//! Gemini CLI and opencode report usage over the protocol only when a turn ends, which is too late
//! for a budget. Their records aren't a public interface, so if one can't be read, an estimate
//! takes its place.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead as _, BufReader, Seek as _, SeekFrom};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use serde::Deserialize;

use super::Profile;
use crate::environment::Lookup;
use crate::turn::Usage;

/// Where a program records a session's usage, and how much of it we have read.
pub(super) enum Records {
    /// A JSON Lines file in the folder `chats` of one of these projects.
    GeminiCli { projects: PathBuf, session: String, read_bytes: u64, seen: HashSet<String> },
    /// A row in this SQLite database.
    Opencode { database: PathBuf, session: String, last_total: Usage },
}

/// The usage of one or more model calls. `usage.usd` is zero unless the program has priced them.
pub(super) struct UsageRecord {
    pub model: Option<String>,
    pub usage: Usage,
}

#[derive(Deserialize)]
struct GeminiMessage {
    id: String,
    model: String,
    tokens: GeminiTokens,
}

#[derive(Deserialize)]
struct GeminiTokens {
    /// This includes the cached tokens.
    input: u64,
    output: u64,
    cached: u64,
    thoughts: u64,
}

impl Records {
    /// `env` is the program's environment.
    pub fn of(profile: Profile, session: &str, env: Lookup<'_>) -> Option<Self> {
        let folder = |name| env(name).map(PathBuf::from);
        let session = session.to_owned();
        Some(match profile {
            Profile::GeminiCli => {
                let projects =
                    folder("GEMINI_CLI_HOME").or_else(|| folder("HOME"))?.join(".gemini/tmp");
                Self::GeminiCli { projects, session, read_bytes: 0, seen: HashSet::new() }
            }
            Profile::Opencode => {
                let data = folder("XDG_DATA_HOME")
                    .or_else(|| Some(folder("HOME")?.join(".local/share")))?;
                let name = folder("OPENCODE_DB").unwrap_or_else(|| "opencode.db".into());
                let database = data.join("opencode").join(name);
                Self::Opencode { database, session, last_total: Usage::default() }
            }
        })
    }

    /// Reads what has been added since the last call, or returns `None` if the records can't be
    /// read. This blocks.
    pub fn read_new(&mut self) -> Option<Vec<UsageRecord>> {
        match self {
            Self::GeminiCli { projects, session, read_bytes, seen } => {
                let messages = read_gemini(&find_gemini_file(projects, session)?, read_bytes)?;
                // A message is written again whenever one of its tool calls has changed.
                let new = messages.into_iter().filter(|message| seen.insert(message.id.clone()));
                Some(new.map(GeminiMessage::into_entry).collect())
            }
            Self::Opencode { database, session, last_total } => {
                let total = read_opencode(database, session).ok()?;
                Some(vec![UsageRecord {
                    model: None,
                    usage: total.since(std::mem::replace(last_total, total)),
                }])
            }
        }
    }
}

impl GeminiMessage {
    fn into_entry(self) -> UsageRecord {
        let GeminiTokens { input, output, cached, thoughts } = self.tokens;
        let input = input.saturating_sub(cached);
        let output = output.saturating_add(thoughts);
        let usage = Usage { input, output, cache_read: cached, ..Usage::default() };
        UsageRecord { model: Some(self.model), usage }
    }
}

/// The file's name ends in the first eight characters of the session's id.
fn find_gemini_file(projects: &Path, session: &str) -> Option<PathBuf> {
    let ending = format!("-{}.jsonl", session.get(..8)?);
    let chats = projects
        .read_dir()
        .ok()?
        .flatten()
        .flat_map(|project| project.path().join("chats").read_dir());
    let mut files = chats.flatten().flatten();
    files.find(|file| file.file_name().to_string_lossy().ends_with(&ending)).map(|file| file.path())
}

/// The model's messages in the whole lines after `read_bytes`, which this advances.
fn read_gemini(file: &Path, read_bytes: &mut u64) -> Option<Vec<GeminiMessage>> {
    let mut file = BufReader::new(File::open(file).ok()?);
    file.seek(SeekFrom::Start(*read_bytes)).ok()?;
    let mut messages = Vec::new();
    let mut line = Vec::new();
    while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        *read_bytes += line.len() as u64;
        messages.extend(serde_json::from_slice(&line).ok());
        line.clear();
    }
    Some(messages)
}

fn read_opencode(database: &Path, session: &str) -> rusqlite::Result<Usage> {
    let query = "SELECT cost, tokens_input, tokens_output + tokens_reasoning, tokens_cache_read, \
                 tokens_cache_write FROM session WHERE id = ?";
    let database = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    database.query_row(query, [session], |row| {
        Ok(Usage {
            usd: row.get(0)?,
            input: row.get(1)?,
            output: row.get(2)?,
            cache_read: row.get(3)?,
            cache_write: row.get(4)?,
            ..Usage::default()
        })
    })
}
