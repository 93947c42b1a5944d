//! The tools that an agent's own file lets it use. The permission rules still apply to a tool that
//! is granted.

use serde::{Deserialize, Serialize};

use super::{Effect, Rule, Tool};
use crate::turn::Access;

/// The tools that an agent's file grants, as written there: `Read`, `Bash(git log *)`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolLimit {
    /// The tools that the agent may use. `None` sets no limit, and an empty list grants nothing.
    pub allowed: Option<Vec<String>>,
    /// The tools that the agent may not use, whatever `allowed` says.
    pub denied: Vec<String>,
    /// Whether the agent may change nothing, by any tool.
    pub read_only: bool,
}

/// The names of the built-in tools that a limit grants, wholly or in part.
pub fn granted(limit: &ToolLimit) -> Vec<&'static str> {
    Grant::new(limit).tools().map(Tool::name).collect()
}

/// The most that the tools which a limit grants can do to the project.
pub fn access(limit: &ToolLimit) -> Access {
    let of = |tool| match tool {
        Tool::Skill | Tool::WebFetch | Tool::Memory => Access::None,
        Tool::Read | Tool::Glob | Tool::Grep => Access::Read,
        Tool::Bash if limit.read_only => Access::Read,
        Tool::Write | Tool::Edit | Tool::Bash => Access::Write,
    };
    Grant::new(limit).tools().map(of).max().unwrap_or(Access::None)
}

/// A [`ToolLimit`] whose entries have been parsed.
pub(crate) struct Grant {
    allowed: Option<Vec<Rule>>,
    /// The tools that are taken away entirely.
    removed: Vec<Tool>,
    /// Entries that take away part of a tool, such as `Bash(rm *)`.
    pub denied: Vec<Rule>,
}

impl Grant {
    /// Parses a limit. A malformed entry grants nothing in the allowed list, and removes the whole
    /// tool that it names in the denied list.
    pub fn new(limit: &ToolLimit) -> Self {
        let readable = |list: &Vec<String>| {
            Rule::apply_negations(list.iter().flat_map(|entry| Rule::parse(entry, Effect::Allow)))
        };
        let mut removed = if limit.read_only { vec![Tool::Write, Tool::Edit] } else { Vec::new() };
        let mut denied = Vec::new();
        for entry in &limit.denied {
            match Rule::parse(entry, Effect::Deny) {
                Ok(rule) if !rule.is_blanket() => denied.push(rule),
                Ok(rule) => removed.extend(Tool::ALL.into_iter().filter(|tool| rule.is_for(*tool))),
                Err(_) => {
                    removed.extend(entry.split('(').next().map(str::trim).and_then(Tool::from_name))
                }
            }
        }
        let denied = Rule::apply_negations(denied);
        Self { allowed: limit.allowed.as_ref().map(readable), removed, denied }
    }

    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        Tool::ALL.into_iter().filter(|tool| self.has(*tool))
    }

    /// Whether the tool is granted, wholly or in part. Granting Read also grants Skill.
    pub fn has(&self, tool: Tool) -> bool {
        let listed = |rules: &Vec<Rule>| rules.iter().any(|rule| rule.is_for(tool));
        let implied = tool == Tool::Skill && self.has(Tool::Read);
        !self.removed.contains(&tool) && (implied || self.allowed.as_ref().is_none_or(listed))
    }

    /// Whether the tool list has an entry for a tool that isn't built in. `None` without a list.
    pub fn lists(&self, tool: &str) -> Option<bool> {
        self.allowed.as_ref().map(|rules| rules.iter().any(|rule| rule.is_for_name(tool)))
    }

    /// The entries that limit the use of `tool`, if it is granted only in part.
    pub fn partial(&self, tool: Tool) -> Option<PartialGrant<'_>> {
        let rules: Vec<_> =
            self.allowed.iter().flatten().filter(|rule| rule.is_for(tool)).collect();
        (!rules.is_empty() && !rules.iter().any(|rule| rule.is_blanket()))
            .then_some(PartialGrant(rules))
    }
}

/// The entries of a tool list that grant part of one tool, such as `Bash(git log *)`.
pub(crate) struct PartialGrant<'a>(Vec<&'a Rule>);

impl PartialGrant<'_> {
    /// Whether `covers` is true for any of the entries.
    pub fn admits(&self, covers: impl Fn(&Rule) -> bool) -> bool {
        self.0.iter().any(|rule| covers(rule))
    }

    /// The limit, in words for the agent.
    pub fn notice(&self) -> String {
        let entries: Vec<_> = self.0.iter().map(|rule| format!("`{rule}`")).collect();
        format!("You may use this tool only as {}.", entries.join(", "))
    }
}
