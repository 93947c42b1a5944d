//! Permission rules, in Claude Code's syntax: `Bash(cargo test *)`, `Read(./secrets/**)`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{PoisonError, RwLock};

use globset::{GlobBuilder, GlobMatcher};

use super::Tool;
use crate::text;

/// Tools that only outside programs have. Rules may name them, and match no built-in tool.
const FOREIGN: &str = "Agent BashOutput KillShell NotebookEdit NotebookRead SlashCommand Task TodoWrite \
    Unsandboxed WebSearch";

/// Stands between a command's words, so that a quoted space is never taken for a boundary.
const BOUNDARY: &str = "\0";

/// The operator's rules, as they are written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

/// The operator's rules. Deny beats allow.
#[derive(Debug, Default)]
pub struct Rules {
    allow: RwLock<Vec<Rule>>,
    deny: Vec<Rule>,
}

impl Rules {
    pub fn new(permissions: &Permissions) -> Result<Self, BadRule> {
        let parse = |rules: &[String]| -> Result<Vec<Rule>, BadRule> {
            rules.iter().map(|rule| rule.parse()).collect()
        };
        Ok(Self { allow: parse(&permissions.allow)?.into(), deny: parse(&permissions.deny)? })
    }

    /// Adds an allow rule, which holds from the next call of any step.
    pub fn allow(&self, rule: &str) -> Result<(), BadRule> {
        let rule = rule.parse()?;
        self.allow.write().unwrap_or_else(PoisonError::into_inner).push(rule);
        Ok(())
    }

    pub(crate) fn allowed(&self) -> Vec<Rule> {
        self.allow.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn denied(&self) -> &[Rule] {
        &self.deny
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` {problem}")]
pub struct BadRule {
    pub rule: String,
    pub problem: String,
}

#[derive(Clone, Debug)]
pub struct Rule {
    written: String,
    tool: Option<Tool>,
    target: Target,
}

#[derive(Clone, Debug)]
enum Target {
    Everything,
    /// `line` is as written; `shapes` are wildcard patterns over one command's words.
    Command {
        line: String,
        shapes: Vec<String>,
    },
    Path {
        glob: GlobMatcher,
        absolute: bool,
    },
    Name(String),
}

impl FromStr for Rule {
    type Err = BadRule;

    fn from_str(written: &str) -> Result<Self, BadRule> {
        let written = written.trim();
        let bad = |problem: &str| BadRule { rule: written.into(), problem: problem.into() };
        let (name, inner) = match written.split_once('(') {
            None => (written, "*"),
            Some((name, rest)) => {
                let inner = rest.strip_suffix(')').ok_or_else(|| bad("must end with `)`"))?;
                (name.trim_end(), inner.trim())
            }
        };
        let tool = Tool::listed_as(name);
        if tool.is_none() && !name.starts_with("mcp__") && !FOREIGN.split(' ').any(|t| t == name) {
            return Err(match text::nearest(name, Tool::ALL.map(Tool::name)) {
                Some(near) if !name.contains(' ') => {
                    bad(&format!("names no tool; did you mean `{near}`?"))
                }
                _ => bad("names no tool; write it like `Bash(npm test *)` or `Read(./docs/**)`"),
            });
        }
        let target = match (tool, inner) {
            (_, "") => return Err(bad(&format!("is empty; for every call, write `{name}`"))),
            (_, "*") => Target::Everything,
            (Some(Tool::Bash), _) => Target::command(inner).map_err(bad)?,
            (Some(Tool::WebFetch), _) => match inner.strip_prefix("domain:") {
                Some(host) => Target::Name(host.trim().trim_end_matches('.').to_lowercase()),
                None => return Err(bad("must name a host, like `WebFetch(domain:docs.rs)`")),
            },
            (Some(Tool::Memory), _) => return Err(bad("can't be narrowed; write `Memory`")),
            (Some(Tool::Skill) | None, _) => Target::Name(inner.replace(":*", "*")),
            (Some(_), _) => Target::path(inner).map_err(|problem| bad(&problem))?,
        };
        Ok(Self { written: written.into(), tool, target })
    }
}

impl Target {
    fn command(line: &str) -> Result<Self, &'static str> {
        let shape = |line| {
            let words = shlex::split(line).ok_or("has a quote that is never closed")?;
            Ok::<_, &str>(words.join(BOUNDARY))
        };
        let mut shapes = vec![shape(line)?];
        if let Some(prefix) = line.strip_suffix(" *").or_else(|| line.strip_suffix(":*")) {
            let prefix = shape(prefix)?;
            shapes.extend([format!("{prefix}{BOUNDARY}*"), prefix]);
        }
        Ok(Self::Command { line: line.into(), shapes })
    }

    /// As in .gitignore, but `//` starts at the file system's root and `~/` at the home folder.
    fn path(pattern: &str) -> Result<Self, String> {
        let pattern = pattern.trim_end_matches('/');
        let (glob, absolute) = if let Some(rest) = pattern.strip_prefix("//") {
            (format!("/{rest}"), true)
        } else if let Some(rest) = pattern.strip_prefix("~/") {
            let home = etcetera::home_dir().map_err(|_| "needs a home folder; set HOME")?;
            (format!("{}/{rest}", globset::escape(&home.to_string_lossy())), true)
        } else if pattern.split('/').any(|part| part == "..") {
            return Err("has `..`; write the path from the project's root, or from `//`".into());
        } else if matches!(pattern, "" | ".") {
            ("**".to_owned(), false)
        } else if pattern.contains('/') {
            (pattern.trim_start_matches("./").trim_start_matches('/').to_owned(), false)
        } else {
            (format!("**/{pattern}"), false)
        };
        // A rule for all that is in a folder is a rule for the folder.
        let glob = glob.strip_suffix("/**").filter(|folder| !folder.is_empty()).unwrap_or(&glob);
        // Letter case is ignored because macOS ignores it.
        let glob = GlobBuilder::new(glob).literal_separator(true).case_insensitive(true).build();
        let glob = glob.map_err(|error| format!("has a bad pattern: {}", error.kind()))?;
        Ok(Self::Path { glob: glob.compile_matcher(), absolute })
    }
}

impl Rule {
    pub(crate) fn is_for(&self, tool: Tool) -> bool {
        self.tool == Some(tool)
    }

    /// Whether this is about a tool that isn't built in. `mcp__db` is about all of that server's.
    pub(crate) fn names(&self, tool: &str) -> bool {
        let name = self.tool_name();
        wildcard(name, tool) || (name.starts_with("mcp__") && wildcard(&format!("{name}__*"), tool))
    }

    pub(crate) fn tool_name(&self) -> &str {
        self.written.split('(').next().unwrap_or_default().trim_end()
    }

    /// Whether some call might be covered by both rules.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let heads = |a: &str, b: &str| {
            let head = |shape: &str| {
                shape.split('*').next().unwrap_or_default().trim_end_matches(':').to_owned()
            };
            head(a).starts_with(&head(b)) || head(b).starts_with(&head(a))
        };
        (self.names(other.tool_name()) || other.names(self.tool_name()))
            && match (&self.target, &other.target) {
                (Target::Command { line: a, .. }, Target::Command { line: b, .. })
                | (Target::Name(a), Target::Name(b)) => heads(a, b),
                _ => true,
            }
    }

    pub(crate) fn is_blanket(&self) -> bool {
        matches!(self.target, Target::Everything)
    }

    /// Whether this covers one simple command.
    pub(crate) fn covers_command(&self, words: &[&str]) -> bool {
        let Target::Command { shapes, .. } = &self.target else { return self.is_blanket() };
        let command = words.join(BOUNDARY);
        shapes.iter().any(|shape| wildcard(shape, &command))
    }

    /// The command line that this was written with, wildcards and all.
    pub(crate) fn line(&self) -> Option<&str> {
        let Target::Command { line, .. } = &self.target else { return None };
        Some(line)
    }

    /// Whether this covers an absolute path. A relative pattern counts from any of `bases`.
    pub(crate) fn covers_path(&self, path: &Path, bases: &[PathBuf]) -> bool {
        let Target::Path { glob, absolute } = &self.target else { return self.is_blanket() };
        let under = |path: &Path| {
            path.ancestors().any(|part| !part.as_os_str().is_empty() && glob.is_match(part))
        };
        if *absolute {
            return under(path);
        }
        // One slash means the project's root, but people write whole paths with it too.
        let top = self.written.contains("(/").then_some(Path::new("/"));
        let bases = bases.iter().map(PathBuf::as_path).chain(top);
        bases.filter_map(|base| path.strip_prefix(base).ok()).any(under)
    }

    pub(crate) fn covers_name(&self, name: &str) -> bool {
        let Target::Name(pattern) = &self.target else { return self.is_blanket() };
        wildcard(pattern, name)
    }

    /// What an agent is told when this rule stops it.
    pub(crate) fn refusal(&self, what: &str) -> String {
        format!("The rule `{self}` denies {what}. Do without it, and say so if that matters.")
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.written)
    }
}

/// Whether all of `text` matches `pattern`, in which only `*` is special.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}
