//! `memory`: lets the operator list, read, store and delete what agents remember.

use std::io::{self, Read as _};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde_json::json;

use super::{Error, Global, Result, note, print, print_json, print_table};
use crate::store::Layout;
use crate::store::memory::{
    self, AccessLevel, Audience, Author, KeyQuery, Memory, MemoryEntry, VALUE_BYTES,
};
use crate::text::{decode, headline};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Who can read it: 1 an agent, 2 a stage, 3 a team, 4 the project, 5 the hub and you
    #[arg(long, global = true, value_parser = level)]
    level: Option<AccessLevel>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the entries (the default)
    List {
        /// Only the keys that begin with this
        prefix: Option<String>,
    },
    /// Print a key's value
    Get { key: String },
    /// Store a value that no agent can change, by default at level 4
    Set {
        key: String,
        /// `-` reads it from standard input
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// Store it at level 3, for this team
        #[arg(long)]
        team: Option<String>,
        /// How long it lasts, such as 12h or 90d [default: for good]
        #[arg(long, value_parser = lifetime)]
        ttl: Option<SignedDuration>,
    },
    /// Delete a key, by default at every level
    Delete { key: String },
}

pub(super) fn run(global: &Global, Args { action, json, level }: Args) -> Result {
    let layout = Layout::open(&global.locations()?)?;
    if let Some(Action::Set { .. }) = action {
        layout.register()?;
    }
    let memory = Memory::of(&layout);
    let find = |keys: KeyQuery<'_>| {
        let mut entries = memory.find(keys)?;
        entries.retain(|entry| level.is_none_or(|level| level.number() == entry.level));
        Ok::<_, Error>(entries)
    };
    match action.unwrap_or(Action::List { prefix: None }) {
        Action::List { prefix } => match find(KeyQuery::StartingWith(&prefix.unwrap_or_default()))?
        {
            entries if json => print_json(&entries),
            entries => list(entries),
        },
        Action::Get { key } => match &find(KeyQuery::Exactly(&key))?[..] {
            [] => Err(missing(&key)),
            entries if json => print_json(&entries),
            [only] => print(&only.value),
            several => Err(Error::usage(format!("{} entries have the key `{key}`", several.len()))
                .hint("pick one with --level, or see them all with --json")),
        },
        Action::Set { key, value, team, ttl } => {
            let project = global.project()?;
            let audience = audience(level, team)?;
            let key = project.redact(key);
            let value = project.redact(read_value(value)?);
            memory.set(&Author::Operator, &audience, &key, &value, ttl)?;
            let level = audience.level().number();
            if json {
                print_json(&json!({"key": key, "level": level}))
            } else {
                print(format_args!("Stored at level {level}."))
            }
        }
        Action::Delete { key } => match memory.delete(&key, level)? {
            0 => Err(missing(&key)),
            deleted if json => print_json(&json!({"deleted": deleted})),
            deleted => print(format_args!("Deleted {deleted}.")),
        },
    }
}

fn list(entries: Vec<MemoryEntry>) -> Result {
    if entries.is_empty() {
        note("No entries. Store one with `harness-tui memory set KEY VALUE`.");
        return Ok(());
    }
    let rows = entries.into_iter().map(
        |MemoryEntry { key, value, level, scope, author, expires, .. }| {
            let expires =
                expires.map_or("never".to_owned(), |at| at.strftime("%F %R UTC").to_string());
            [key, level.to_string(), scope, author, expires, headline(&value, 50)]
        },
    );
    print_table(["KEY", "LEVEL", "FOR", "BY", "EXPIRES", "VALUE"], rows)
}

fn audience(level: Option<AccessLevel>, team: Option<String>) -> Result<Audience> {
    match (level, team) {
        (None | Some(AccessLevel::Team), Some(team)) => {
            Ok(Audience::Team { team, since: Timestamp::MIN })
        }
        (None | Some(AccessLevel::Project), None) => Ok(Audience::Project),
        (Some(AccessLevel::Hub), None) => Ok(Audience::Hub),
        _ => Err(Error::usage("you can store at level 3 for a team, at level 4 or at level 5")
            .hint("pass one of --team NAME, --level 4 and --level 5")),
    }
}

/// Returns `value`, or reads it from stdin if it is `-`. The read is limited, but leaves room to
/// detect a value that is too long.
fn read_value(value: String) -> Result<String> {
    if value != "-" {
        return Ok(value);
    }
    let mut bytes = Vec::new();
    let read = io::stdin().take(4 * VALUE_BYTES as u64).read_to_end(&mut bytes);
    read.map_err(|cause| Error::usage(format!("can't read standard input: {cause}")))?;
    Ok(decode(&bytes).trim_end_matches(['\r', '\n']).to_owned())
}

fn missing(key: &str) -> Error {
    Error::failed(format!("there is no entry `{key}`")).hint("`harness-tui memory list` shows them")
}

fn level(text: &str) -> std::result::Result<AccessLevel, &'static str> {
    text.parse().ok().and_then(AccessLevel::numbered).ok_or("give a number from 1 to 5")
}

fn lifetime(text: &str) -> std::result::Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>();
    let lifetime = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    lifetime.map_err(|_| "write it like 30m, 12h or 90d")
}

impl From<memory::MemoryError> for Error {
    fn from(error: memory::MemoryError) -> Self {
        match error {
            memory::MemoryError::Refused(why) => Self::usage(why),
            memory::MemoryError::Database { .. } => Self::failed(error.to_string()),
        }
    }
}
