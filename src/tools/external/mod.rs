//! Applies the rules to tool calls that an agent program or an MCP server carries out, and
//! describes their effects.

pub(super) mod search;

use std::path::Path;

use serde_json::{Value, json};

use super::call::PermissionQuestion;
use super::files::path_policy::{PathPolicy, ResolvedPath};
use super::files::{edit, read};
use super::{CallPermission, CallReview, ToolOutput, Toolbox};
use crate::permissions::{Effect, Grant, Rule, Tool, api_safe_name};
use crate::sandbox::UNSANDBOXED;
use crate::text::decode;
use crate::turn::FileEdit;

/// A file's content from before an agent program changed it, kept to compute the diff.
pub struct FileSnapshot {
    resolved: ResolvedPath,
    name: std::path::PathBuf,
    text: String,
    is_secret: bool,
}

impl Toolbox {
    /// Checks the use of `tool` on `subject`, which is a path, a command or an address. For Grep it
    /// is the path to search.
    ///
    /// The result is the one that a call of the built-in tool would get.
    pub async fn review(&self, tool: &str, subject: &str) -> CallReview {
        let input = match Tool::from_name(tool) {
            None => {
                let permission =
                    self.review_by_name(tool, subject).unwrap_or_else(CallPermission::Refused);
                return CallReview { permission, has_external_effects: tool.starts_with("mcp__") };
            }
            Some(Tool::Glob) => json!({"pattern": subject}),
            Some(Tool::Grep) => json!({"pattern": ".", "path": subject}),
            Some(tool) => {
                json!({tool.subject(): subject, "content": "", "old_string": "", "new_string": ""})
            }
        };
        self.prepare(tool, &input).await.review()
    }

    /// Makes a result of [`Toolbox::review`] stricter by the rules about the tool's own name and
    /// arguments, which that method doesn't see.
    pub fn review_arguments(&self, ruling: CallReview, tool: &str, input: &Value) -> CallReview {
        let permission = match (self.check_arguments(tool, input), ruling.permission) {
            (_, refused @ CallPermission::Refused(_)) => refused,
            (Err(refusal), _) => CallPermission::Refused(refusal),
            (Ok(Some(question)), CallPermission::Ask(ask)) => {
                question.to_permission(&ask.tool, &ask.subject)
            }
            (Ok(Some(question)), CallPermission::Allowed) => {
                question.to_permission(tool, &input.to_string())
            }
            (Ok(None), permission) => permission,
        };
        CallReview { permission, ..ruling }
    }

    /// Whether a deny or ask rule names this tool. This matters for an agent program that would
    /// otherwise use the tool without asking.
    pub fn is_restricted(&self, tool: &str) -> bool {
        let rules = &self.context.rules;
        rules.deny_rules().iter().chain(rules.ask_rules()).any(|rule| rule.is_for_name(tool))
    }

    /// Whether the agent has a tool, built in or not, wholly or in part.
    pub fn has(&self, tool: &str) -> bool {
        let limit = &self.context.limit;
        let grant = Grant::new(limit);
        if let Some(tool) = Tool::from_name(tool) {
            return grant.has(tool);
        }
        if tool == UNSANDBOXED {
            return grant.has(Tool::Bash) && !limit.read_only;
        }
        let mut denied = limit.denied.iter().flat_map(|entry| Rule::parse(entry, Effect::Deny));
        // We can't know what such a tool changes, so a read-only agent has only those that it
        // lists.
        let by_default = !limit.read_only || matches!(tool, "WebSearch" | "TodoWrite");
        grant.lists(tool).unwrap_or(by_default)
            && !denied.any(|rule| rule.is_blanket() && rule.is_for_name(tool))
    }

    /// Whether the agent has a tool that isn't built in, and no rule denies all use of it.
    pub fn offers(&self, tool: &str) -> bool {
        self.has(tool) && !self.is_denied(tool)
    }

    fn is_denied(&self, tool: &str) -> bool {
        self.context
            .rules
            .deny_rules()
            .iter()
            .any(|rule| rule.is_blanket() && rule.is_for_name(tool))
    }

    /// Whether the agent could have any tool of an MCP server.
    pub fn may_use_server(&self, server: &str) -> bool {
        let prefix = format!("mcp__{server}__");
        let mut listed = self.context.limit.allowed.iter().flatten();
        !self.is_denied(&prefix)
            && (self.has(&prefix) || listed.any(|entry| entry.starts_with(&prefix)))
    }

    /// The deny rules that hide files, to be passed to an agent program whose search results we
    /// can't filter.
    ///
    /// The program reads them as one list, in which a negation narrows all earlier rules. The rules
    /// that have negations therefore come first. A rule for a path in the checkout is repeated for
    /// the worktree.
    pub fn read_deny_rules(&self) -> Vec<String> {
        let Ok(policy) = PathPolicy::new(&self.context) else {
            return vec![Tool::Read.name().into()];
        };
        let mut rules: Vec<_> = policy.deny.iter().filter(|rule| rule.is_for(Tool::Read)).collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.exceptions().len()));
        let spelled = |rule: &Rule| {
            let exceptions = rule.exceptions().into_iter().map(str::to_owned).collect();
            [vec![rule.to_string()], exceptions, rule.moved_to_workspace(&policy.roots)].concat()
        };
        rules.into_iter().flat_map(spelled).collect()
    }

    /// Reads a file before an agent program changes it, and blocks while it does. Returns `None`
    /// for a file that the file tools can't reach or that is too large.
    pub fn snapshot_file(&self, path: &Path) -> Option<FileSnapshot> {
        let policy = PathPolicy::new(&self.context).ok()?;
        let resolved = policy.locate(&policy.cwd, path.to_str()?).ok()?;
        let name =
            resolved.real.strip_prefix(&policy.workspace).unwrap_or(&resolved.real).to_owned();
        Some(FileSnapshot {
            text: text_of(&resolved)?,
            is_secret: resolved.looks_secret(),
            name,
            resolved,
        })
    }

    /// Checks a call of a tool that isn't built in. The error is the refusal.
    fn review_by_name(&self, tool: &str, subject: &str) -> Result<CallPermission, String> {
        let policy = PathPolicy::new(&self.context)?;
        let covers = |rule: &&Rule| rule.is_for_name(tool) && rule.covers_name(subject);
        if let Some(rule) = policy.deny.iter().find(covers) {
            return Err(rule.refusal(&format!("`{tool}`")));
        }
        if !self.has(tool) {
            return Err(format!("You may not use `{tool}`. Do without it."));
        }
        // The subject of an MCP call is its arguments.
        let by_argument =
            self.check_arguments(tool, &serde_json::from_str(subject).unwrap_or_default())?;
        if let Some(question) =
            policy.ask.iter().find(covers).map(PermissionQuestion::by_rule).or(by_argument)
        {
            return Ok(question.to_permission(tool, subject));
        }
        if policy.allow.iter().any(|rule| covers(&rule)) {
            return Ok(CallPermission::Allowed);
        }
        // In a rule, these characters would mean something else than they do in a tool's name.
        let name =
            if tool.contains(['*', '(', ')', ' ', ',']) { &api_safe_name(tool) } else { tool };
        let rules = Rule::parse(name, Effect::Allow).iter().map(Rule::to_string).collect();
        Ok(PermissionQuestion { reason: format!("no rule allows `{tool}`"), rules }
            .to_permission(tool, subject))
    }
}

impl ToolOutput {
    /// The exit code for a process that relays this Bash call to an agent program. It is 1 for a
    /// command that was refused, timed out or was ended by a signal.
    pub fn exit_code(&self) -> u8 {
        let code = |line: &str| line.strip_prefix("[exit code ")?.strip_suffix(']')?.parse().ok();
        if self.failed { self.text.lines().rev().find_map(code).unwrap_or(1).max(1) } else { 0 }
    }
}

impl FileSnapshot {
    /// How the file has changed since it was read, if at all. Blocks while it reads the file again.
    pub fn edit(&self) -> Option<FileEdit> {
        let now = text_of(&self.resolved).filter(|now| *now != self.text)?;
        Some(edit::describe(&self.name, &self.text, &now, self.is_secret))
    }
}

/// A file's text. A file that doesn't exist counts as empty.
fn text_of(resolved: &ResolvedPath) -> Option<String> {
    if !resolved.real.exists() {
        return Some(String::new());
    }
    read::load(resolved).ok().map(|bytes| decode(&bytes).into_owned())
}
