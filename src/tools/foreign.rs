//! Judges and describes the calls that someone else carries out: an agent program, or an MCP server.

use std::path::Path;

use serde_json::json;

use super::call::Question;
use super::fence::{Fence, Place};
use super::sandbox::UNSANDBOXED;
use super::{Clearance, Ruling, Toolbox, edit, read};
use crate::rules::{Grant, Rule, Tool};
use crate::text::decode;
use crate::turn::Edit;

/// A file as it was before a program changed it.
pub struct Original {
    place: Place,
    name: std::path::PathBuf,
    text: String,
    is_secret: bool,
}

impl Toolbox {
    /// What the rules say to using `tool` on `subject`: a path, a command or an address.
    ///
    /// For Grep that is the path to search. A call is judged as the built-in one would be.
    pub async fn review(&self, tool: &str, subject: &str) -> Ruling {
        let input = match Tool::listed_as(tool) {
            None => {
                let clearance =
                    self.review_by_name(tool, subject).unwrap_or_else(Clearance::Refused);
                return Ruling { clearance, reaches_out: tool.starts_with("mcp__") };
            }
            Some(Tool::Glob) => json!({"pattern": subject}),
            Some(Tool::Grep) => json!({"pattern": ".", "path": subject}),
            Some(tool) => {
                json!({tool.subject(): subject, "content": "", "old_string": "", "new_string": ""})
            }
        };
        self.prepare(tool, &input).await.ruling()
    }

    /// Whether the agent has a tool, built in or not, wholly or in part.
    pub fn has(&self, tool: &str) -> bool {
        let (limit, grant) = (&self.scope.limit, Grant::new(&self.scope.limit));
        if let Some(tool) = Tool::listed_as(tool) {
            return grant.has(tool);
        }
        if tool == UNSANDBOXED {
            return grant.has(Tool::Bash) && !limit.read_only;
        }
        let mut denied = limit.denied.iter().flat_map(|entry| entry.parse::<Rule>());
        // Nothing says what such a tool changes, so a read-only agent has only those that it lists.
        let by_default = !limit.read_only || tool == "WebSearch";
        grant.lists(tool).unwrap_or(by_default)
            && !denied.any(|rule| rule.is_blanket() && rule.names(tool))
    }

    /// Whether the agent could have any tool of an MCP server.
    pub fn may_use_server(&self, server: &str) -> bool {
        let prefix = format!("mcp__{server}__");
        let mut listed = self.scope.limit.allowed.iter().flatten();
        self.has(&prefix) || listed.any(|entry| entry.starts_with(&prefix))
    }

    /// The rules that hide files, for a program whose searches we can't filter.
    pub fn hidden(&self) -> Vec<String> {
        let grant = Grant::new(&self.scope.limit);
        let rules = self.scope.rules.denied().iter().chain(&grant.denied);
        rules.filter(|rule| rule.is_for(Tool::Read)).map(Rule::to_string).collect()
    }

    /// Blocks while it reads the file. `None` for one that is outside the fence or too large.
    pub fn original(&self, path: &Path) -> Option<Original> {
        let fence = Fence::new(&self.scope).ok()?;
        let place = fence.locate(&fence.cwd, path.to_str()?).ok()?;
        let name = place.real.strip_prefix(&fence.workspace).unwrap_or(&place.real).to_owned();
        Some(Original { text: text_of(&place)?, is_secret: place.looks_secret(), name, place })
    }

    fn review_by_name(&self, tool: &str, subject: &str) -> Result<Clearance, String> {
        let fence = Fence::new(&self.scope)?;
        let covers = |rule: &&Rule| rule.names(tool) && rule.covers_name(subject);
        if let Some(rule) = fence.deny.iter().find(covers) {
            return Err(rule.refusal(&format!("`{tool}`")));
        }
        if !self.has(tool) {
            return Err(format!("You may not use `{tool}`. Do without it."));
        }
        if fence.allow.iter().any(|rule| covers(&rule)) {
            return Ok(Clearance::Allowed);
        }
        let rules = tool.parse::<Rule>().iter().map(Rule::to_string).collect();
        Ok(Question { reason: format!("no rule allows `{tool}`"), rules }.put(tool, subject))
    }
}

impl Original {
    /// How the file has changed since, if at all. Blocks while it reads the file.
    pub fn edit(&self) -> Option<Edit> {
        let now = text_of(&self.place).filter(|now| *now != self.text)?;
        Some(edit::describe(&self.name, &self.text, &now, self.is_secret))
    }
}

fn text_of(place: &Place) -> Option<String> {
    if !place.real.exists() {
        return Some(String::new());
    }
    read::load(place).ok().map(|bytes| decode(&bytes).into_owned())
}
