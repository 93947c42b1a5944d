//! The Memory tool. The caller's identity comes from the hub and never from an argument, so an
//! agent can't pose as another.

use jiff::SignedDuration;
use serde_json::json;

use super::args::Args;
use super::files::path_policy::PathPolicy;
use super::{MAX_OUTPUT_BYTES, ToolContext};
use crate::permissions::Tool;
use crate::store::memory::{self, AccessLevel, AgentMemory, KeyQuery, LIFETIME, MemoryEntry};
use crate::text::headline;

/// How much of each value a listing shows.
const PREVIEW_CHARS: usize = 80;

/// The most entries that one call shows.
const MAX_LISTED: usize = 100;

/// A Memory call whose arguments have been checked.
pub(super) struct MemoryRequest {
    memory: AgentMemory,
    key: String,
    action: MemoryAction,
}

enum MemoryAction {
    Get,
    List,
    Set { value: String, level: AccessLevel, lifetime: SignedDuration },
    Delete { level: AccessLevel },
}

impl MemoryRequest {
    pub fn new(
        context: &ToolContext,
        args: &Args<'_>,
        policy: &PathPolicy,
    ) -> Result<Self, String> {
        let memory = context.memory.as_ref().ok_or("You have no memory here.")?;
        if let Some(rule) = policy.deny.iter().find(|rule| rule.is_for(Tool::Memory)) {
            return Err(rule.refusal("the memory"));
        }
        let level = || {
            let level = args.number("level")?.and_then(AccessLevel::numbered);
            level.ok_or_else(|| "`level` must be 1, 2, 3 or 4. Call again with one.".to_owned())
        };
        let action = match args.text("action")? {
            "get" => MemoryAction::Get,
            "list" => MemoryAction::List,
            "set" | "delete" if context.limit.read_only => {
                return Err("You are read-only, so you may only `get` and `list`.".into());
            }
            "set" => {
                let days = args.number("days")?.map(|days| u16::try_from(days).unwrap_or(u16::MAX));
                let lifetime = days.map(|days| SignedDuration::from_hours(24 * i64::from(days)));
                let value = (context.redact)(args.text("value")?.to_owned());
                MemoryAction::Set { value, level: level()?, lifetime: lifetime.unwrap_or(LIFETIME) }
            }
            "delete" => MemoryAction::Delete { level: level()? },
            _ => {
                return Err(
                    "`action` must be get, list, set or delete. Call again with one.".into()
                );
            }
        };
        let key = match action {
            MemoryAction::List => args.optional_text("key")?.unwrap_or_default(),
            MemoryAction::Get | MemoryAction::Set { .. } | MemoryAction::Delete { .. } => {
                args.text("key")?
            }
        };
        Ok(Self { memory: memory.clone(), key: (context.redact)(key.to_owned()), action })
    }

    pub fn run(self) -> Result<String, String> {
        self.answer().map_err(|cause| format!("Not done: {cause}."))
    }

    fn answer(&self) -> memory::Result<String> {
        let Self { memory, key, action } = self;
        Ok(match action {
            MemoryAction::Get => {
                describe(&memory.find(KeyQuery::Exactly(key), MAX_LISTED)?, "value", str::to_owned)
            }
            MemoryAction::List => {
                let entries = memory.find(KeyQuery::StartingWith(key), MAX_LISTED + 1)?;
                describe(&entries, "begins", |value| headline(value, PREVIEW_CHARS))
            }
            MemoryAction::Set { value, level, lifetime } => {
                memory.set(key, value, *level, *lifetime)?;
                "Stored.".to_owned()
            }
            MemoryAction::Delete { level } if memory.delete(key, *level)? => "Deleted.".to_owned(),
            MemoryAction::Delete { .. } => "There is no such entry at that level.".to_owned(),
        })
    }
}

/// Formats each entry as one line of JSON, so that no value can pose as another entry.
fn describe(entries: &[MemoryEntry], field: &str, show: impl Fn(&str) -> String) -> String {
    let mut text = String::new();
    for (index, MemoryEntry { key, level, author, written, value, .. }) in
        entries.iter().enumerate()
    {
        if index == MAX_LISTED || text.len() > MAX_OUTPUT_BYTES {
            return text + "[There are more. To list them, give more of the key.]";
        }
        let written = written.strftime("%F").to_string();
        let line = json!({"key": key, "level": level, "author": author, "written": written, field: show(value)});
        text += &format!("{line}\n");
    }
    if text.is_empty() { "There is no such entry.".to_owned() } else { text }
}
