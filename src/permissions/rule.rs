//! One permission rule, in Claude Code's syntax: `Bash(cargo test *)`, `Read(./secrets/**)`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::command::CommandPattern;
use super::path::{Negation, PathPattern};
use super::{HostPattern, RuleRoots, Tool};
use crate::turn::PermissionRequest;

const MCP_PREFIX: &str = "mcp__";

/// What a rule does to the calls that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

impl Effect {
    /// Whether this is `Ask` or `Deny`. Where a rule can be read in two ways, one that restricts
    /// gets the wider reading, and one that allows gets the narrower.
    pub fn restricts(self) -> bool {
        self != Self::Allow
    }
}

/// A rule that can't be parsed. `problem` completes the sentence "the rule …".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` {problem}")]
pub struct RuleError {
    pub rule: String,
    pub problem: String,
}

/// One parsed permission rule, such as `Bash(cargo test *)`. It is displayed as it was written.
#[derive(Clone, Debug)]
pub struct Rule {
    written: String,
    effect: Effect,
    /// The tool's name, which may have wildcards.
    tool: String,
    target: Target,
    /// For a deny or ask rule like `Bash(run_in_background:true)`: an argument's name, and a
    /// pattern for its value.
    argument: Option<(String, String)>,
}

/// The calls of its tool that a rule covers.
#[derive(Clone, Debug)]
enum Target {
    Everything,
    Command(CommandPattern),
    Path(PathPattern),
    /// A pattern with `!`. It covers nothing by itself, and narrows the path rules before it.
    Negation(Negation),
    /// The hosts that commands reach through the sandbox's proxy.
    Host(HostPattern),
    /// A host, a skill, or the subject of a tool that isn't built in.
    Name(String),
    /// The rule is only about an argument.
    Nothing,
}

impl Rule {
    /// Parses a rule. A well-formed rule for a tool that no agent has is accepted, and never covers
    /// a call.
    pub fn parse(written: &str, effect: Effect) -> Result<Self, RuleError> {
        let written = written.trim();
        let bad = |problem: String| RuleError { rule: written.into(), problem };
        let (name, inner) = match written.split_once('(') {
            None => (written, "*"),
            Some((name, rest)) => {
                let inner = rest.strip_suffix(')');
                (name.trim_end(), inner.ok_or_else(|| bad("must end with `)`".into()))?.trim())
            }
        };
        check_tool_name(name, effect).map_err(bad)?;
        let argument = inner.split_once(':').filter(|(key, _)| {
            effect.restricts() && !key.is_empty() && key.chars().all(is_name_character)
        });
        let target = Target::parse(name, inner, argument.map(|(key, _)| key), effect);
        Ok(Self {
            written: written.into(),
            effect,
            tool: Tool::from_name(name).map_or(name, |tool| tool.name()).into(),
            target: target.map_err(bad)?,
            argument: argument.map(|(key, value)| (key.into(), value.trim().into())),
        })
    }

    /// Turns each negation of a list into an exception to the earlier rules for the same tool.
    pub(super) fn apply_negations(list: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut rules: Vec<Self> = Vec::new();
        for rule in list {
            let Target::Negation(negation) = &rule.target else {
                rules.push(rule);
                continue;
            };
            for earlier in rules.iter_mut().filter(|earlier| earlier.tool == rule.tool) {
                if let Target::Path(pattern) = &mut earlier.target {
                    pattern.except(&rule.written, negation);
                }
            }
        }
        rules
    }

    /// Whether the rule is about this built-in tool.
    pub(crate) fn is_for(&self, tool: Tool) -> bool {
        matches_wildcard(&self.tool, tool.name())
    }

    /// Whether the rule is about the named tool. `mcp__db` is about all of that server's tools.
    ///
    /// Claude Code writes `_` for the characters of an MCP tool's name that model APIs refuse, so
    /// a rule may too. Agent programs report such names in that form, and opencode also joins the
    /// server and the tool with a single `_`. A deny or ask rule holds in all of these spellings.
    pub(crate) fn is_for_name(&self, tool: &str) -> bool {
        let matches = |name: &str, tool: &str| {
            matches_wildcard(name, tool)
                || (name.starts_with(MCP_PREFIX) && matches_wildcard(&format!("{name}__*"), tool))
        };
        let safe_tool = api_safe_name(tool);
        if matches(&self.tool, tool) || matches(&self.tool, &safe_tool) {
            return true;
        }
        let safe_rule = self.tool.split('*').map(api_safe_name).collect::<Vec<_>>().join("*");
        self.effect.restricts()
            && (matches(&safe_rule, &safe_tool)
                || safe_rule.replace("__", "_") == safe_tool.replace("__", "_"))
    }

    /// Whether the rule covers every call of its tool.
    pub(crate) fn is_blanket(&self) -> bool {
        matches!(self.target, Target::Everything)
    }

    /// Whether the rule covers one simple command.
    pub(crate) fn covers_command(&self, words: &[&str]) -> bool {
        let Target::Command(pattern) = &self.target else { return self.is_blanket() };
        pattern.matches(words)
    }

    /// The command line of a `Bash(…)` rule as it was written, with its wildcards.
    pub(crate) fn line(&self) -> Option<&str> {
        let Target::Command(pattern) = &self.target else { return None };
        Some(pattern.line())
    }

    /// Whether the rule covers an absolute path.
    pub(crate) fn covers_path(&self, path: &Path, roots: &RuleRoots) -> bool {
        let Target::Path(pattern) = &self.target else { return self.is_blanket() };
        pattern.covers(path, roots)
    }

    /// Whether the rule names certain paths, as opposed to a whole tool.
    pub(crate) fn is_about_paths(&self) -> bool {
        matches!(self.target, Target::Path(_))
    }

    /// For a rule with an absolute path, the paths that come before its first wildcard.
    pub(crate) fn fixed_folders(&self) -> Vec<PathBuf> {
        let Target::Path(pattern) = &self.target else { return Vec::new() };
        pattern.fixed_folders()
    }

    /// Whether the rule covers a host, a skill, or the subject of a tool that isn't built in.
    pub(crate) fn covers_name(&self, name: &str) -> bool {
        let Target::Name(pattern) = &self.target else { return self.is_blanket() };
        matches_wildcard(pattern, name)
    }

    /// Whether the rule covers a command's connection to a host.
    ///
    /// A deny or ask rule for a `WebFetch` domain applies to commands too. An allow rule for
    /// `WebFetch`, or a rule about that whole tool, doesn't.
    pub(crate) fn covers_connection(&self, host: &str, port: u16) -> bool {
        match &self.target {
            Target::Host(pattern) => pattern.matches(host, port),
            Target::Everything => self.is_for_name(PermissionRequest::NETWORK),
            Target::Name(pattern) if self.tool == Tool::WebFetch.name() => {
                self.effect.restricts() && matches_wildcard(pattern, host)
            }
            Target::Name(_)
            | Target::Command(_)
            | Target::Path(_)
            | Target::Negation(_)
            | Target::Nothing => false,
        }
    }

    /// Whether the rule covers a call by one of its arguments.
    pub(crate) fn covers_arguments(&self, input: &Value) -> bool {
        let Some((key, pattern)) = &self.argument else { return self.is_blanket() };
        match &input[key] {
            Value::String(text) => matches_wildcard(pattern, text),
            value @ (Value::Bool(_) | Value::Number(_)) => {
                matches_wildcard(pattern, &value.to_string())
            }
            Value::Null | Value::Array(_) | Value::Object(_) => false,
        }
    }

    /// The negations that narrow this rule, as they were written.
    pub(crate) fn exceptions(&self) -> Vec<&str> {
        let Target::Path(pattern) = &self.target else { return Vec::new() };
        pattern.exceptions().collect()
    }

    /// Rules with absolute paths that cover in the workspace what this one covers in the checkout.
    pub(crate) fn moved_to_workspace(&self, roots: &RuleRoots) -> Vec<String> {
        let Target::Path(pattern) = &self.target else { return Vec::new() };
        let patterns = pattern.moved_to_workspace(roots).into_iter();
        patterns.map(|pattern| format!("{}({pattern})", self.tool)).collect()
    }

    /// What an agent is told when this deny rule stops it.
    pub(crate) fn refusal(&self, what: &str) -> String {
        format!("The rule `{self}` denies {what}. Do without it, and say so if that matters.")
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.written)
    }
}

impl Target {
    /// `argument` is the name before the colon, if `inner` may be about an argument.
    fn parse(
        name: &str,
        inner: &str,
        argument: Option<&str>,
        effect: Effect,
    ) -> Result<Self, String> {
        let is_mcp = name.starts_with(MCP_PREFIX);
        let cant_be_narrowed = || Err(format!("can't be narrowed like this; write `{name}`"));
        match (Tool::from_name(name), inner) {
            (_, "") => Err(format!("is empty; for every call, write `{name}`")),
            (_, "*" | ":*") => Ok(Self::Everything),
            (Some(Tool::Bash), _) => CommandPattern::parse(inner, effect).map(Self::Command),
            (Some(Tool::WebFetch), _) if argument == Some("prompt") => Ok(Self::Nothing),
            (Some(Tool::WebFetch), _) => match inner.strip_prefix("domain:").map(str::trim) {
                Some(host) if is_host(host) => {
                    Ok(Self::Name(host.trim_end_matches('.').to_lowercase()))
                }
                _ => Err("must name a host alone, like `WebFetch(domain:docs.rs)`".into()),
            },
            (None, _) if name == PermissionRequest::NETWORK => match HostPattern::parse(inner) {
                Some(pattern) => Ok(Self::Host(pattern)),
                None => Err("must name a host alone, like `Network(api.example.com)`".into()),
            },
            (Some(Tool::Memory), _) => cant_be_narrowed(),
            (None, _) if argument.is_some() && is_mcp => Ok(Self::Nothing),
            (None, _) if effect.restricts() && (is_mcp || name.contains('*')) => cant_be_narrowed(),
            (Some(Tool::Skill) | None, _) => Ok(Self::Name(inner.replace(":*", "*"))),
            (Some(Tool::Read | Tool::Write | Tool::Edit | Tool::Glob | Tool::Grep), _) => {
                match inner.strip_prefix('!') {
                    Some(pattern) => Negation::parse(pattern).map(Self::Negation),
                    None => PathPattern::parse(inner, effect).map(Self::Path),
                }
            }
        }
    }
}

/// Refuses a name that no tool could have, and one that is a built-in tool's name with a typo.
fn check_tool_name(name: &str, effect: Effect) -> Result<(), String> {
    let is_mcp = name.strip_prefix(MCP_PREFIX).is_some_and(|rest| {
        !rest.is_empty() && !rest.contains(|c: char| c.is_whitespace() || matches!(c, ',' | ')'))
    });
    if is_mcp || Tool::from_name(name).is_some() {
        return Ok(());
    }
    let is_word = name.chars().all(|c| c == '*' || is_name_character(c));
    if is_word && name.contains('*') {
        return if effect.restricts() {
            Ok(())
        } else {
            Err("allows tools by a wildcard; name each tool".into())
        };
    }
    let is_typo_of =
        |tool: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &tool.to_lowercase()) <= 1;
    match Tool::ALL.map(Tool::name).into_iter().find(is_typo_of) {
        Some(tool) => Err(format!("names no tool; did you mean `{tool}`?")),
        None if is_word && name.starts_with(|c: char| c.is_ascii_uppercase()) => Ok(()),
        None => Err("names no tool; write it like `Bash(npm test *)` or `Read(./docs/**)`".into()),
    }
}

/// Whether the text is a host without a scheme, port or path. Only an IPv6 address, in brackets,
/// may have colons.
fn is_host(host: &str) -> bool {
    let is_address = host.starts_with('[') && host.ends_with(']');
    !host.is_empty() && (is_address || !host.contains([':', '/', ' ']))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A tool's name with `_` for each character that model APIs refuse in one.
pub(crate) fn api_safe_name(name: &str) -> String {
    name.replace(|c| !is_name_character(c), "_")
}

/// Whether all of `text` matches `pattern`, in which only `*` is special.
pub(crate) fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}
