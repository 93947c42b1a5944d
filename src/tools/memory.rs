//! The Memory tool. The caller's identity comes from the hub and never from an argument, so an
//! agent can't pose as another.

use jiff::SignedDuration;
use serde_json::json;

use super::args::Args;
use super::fence::PathPolicy;
use super::{OUTPUT_LIMIT, ToolContext};
use crate::permissions::Tool;
use crate::store::memory::{self, AgentMemory, Keys, LIFETIME, Level, MemoryEntry};
use crate::text::headline;

/// The most entries that one call shows.
const LISTED: usize = 100;

/// A Memory call whose arguments have been checked.
pub(super) struct Request {
    visitor: AgentMemory,
    key: String,
    action: Action,
}

enum Action {
    Get,
    List,
    Set { value: String, level: Level, lifetime: SignedDuration },
    Delete { level: Level },
}

impl Request {
    pub fn new(scope: &ToolContext, args: &Args<'_>, fence: &PathPolicy) -> Result<Self, String> {
        let visitor = scope.memory.as_ref().ok_or("You have no memory here.")?;
        if let Some(rule) = fence.deny.iter().find(|rule| rule.is_for(Tool::Memory)) {
            return Err(rule.refusal("the memory"));
        }
        let level = || {
            let level = args.number("level")?.and_then(Level::numbered);
            level.ok_or_else(|| "`level` must be 1, 2, 3 or 4. Call again with one.".to_owned())
        };
        let action = match args.text("action")? {
            "get" => Action::Get,
            "list" => Action::List,
            "set" | "delete" if scope.limit.read_only => {
                return Err("You are read-only, so you may only `get` and `list`.".into());
            }
            "set" => {
                let days = args.number("days")?.map(|days| u16::try_from(days).unwrap_or(u16::MAX));
                let lifetime = days.map(|days| SignedDuration::from_hours(24 * i64::from(days)));
                let value = (scope.redact)(args.text("value")?.to_owned());
                Action::Set { value, level: level()?, lifetime: lifetime.unwrap_or(LIFETIME) }
            }
            "delete" => Action::Delete { level: level()? },
            _ => {
                return Err(
                    "`action` must be get, list, set or delete. Call again with one.".into()
                );
            }
        };
        let key = match action {
            Action::List => args.optional("key")?.unwrap_or_default(),
            Action::Get | Action::Set { .. } | Action::Delete { .. } => args.text("key")?,
        };
        Ok(Self { visitor: visitor.clone(), key: (scope.redact)(key.to_owned()), action })
    }

    pub fn run(self) -> Result<String, String> {
        self.answer().map_err(|cause| format!("Not done: {cause}."))
    }

    fn answer(&self) -> memory::Result<String> {
        let Self { visitor, key, action } = self;
        Ok(match action {
            Action::Get => {
                describe(&visitor.find(Keys::Exactly(key), LISTED)?, "value", str::to_owned)
            }
            Action::List => {
                let entries = visitor.find(Keys::StartingWith(key), LISTED + 1)?;
                describe(&entries, "begins", |value| headline(value, 80))
            }
            Action::Set { value, level, lifetime } => {
                visitor.set(key, value, *level, *lifetime)?;
                "Stored.".to_owned()
            }
            Action::Delete { level } if visitor.delete(key, *level)? => "Deleted.".to_owned(),
            Action::Delete { .. } => "There is no such entry at that level.".to_owned(),
        })
    }
}

/// Formats each entry as one line of JSON, so that no value can pose as another entry.
fn describe(entries: &[MemoryEntry], field: &str, show: impl Fn(&str) -> String) -> String {
    let mut text = String::new();
    for (index, MemoryEntry { key, level, author, written, value, .. }) in
        entries.iter().enumerate()
    {
        if index == LISTED || text.len() > OUTPUT_LIMIT {
            return text + "[There are more. To list them, give more of the key.]";
        }
        let written = written.strftime("%F").to_string();
        let line = json!({"key": key, "level": level, "author": author, "written": written, field: show(value)});
        text += &format!("{line}\n");
    }
    if text.is_empty() { "There is no such entry.".to_owned() } else { text }
}
