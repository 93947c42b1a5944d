//! What the user has already told Claude Code: permission rules, and a project's own MCP servers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Config;
use crate::catalog::{Places, Problem, source};
use crate::rules::{Effect, Rule};
use crate::text::decode;

/// Claude Code's state file grows with use.
const FILE_LIMIT: u64 = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    projects: BTreeMap<PathBuf, Project>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Project {
    has_trust_dialog_accepted: bool,
    mcp_servers: Map<String, Value>,
}

/// A project's allow rules count only where the user has trusted it in Claude Code, as they do there.
///
/// To go on without a deny or ask rule would allow more than the user meant, so whatever may hide
/// one is among the `problems`. An allow rule that can't be read is left out, with a warning.
pub(in crate::catalog) fn adopt_from_claude(
    config: &mut Config,
    places: &Places,
    problems: &mut Vec<Problem>,
    warnings: &mut Vec<Problem>,
) {
    // Claude Code may be writing this file just now.
    let mut state: State = read(&places.home.join(".claude.json"))
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    let project = places.roots().into_iter().find_map(|root| state.projects.remove(root));
    let project = project.unwrap_or_default();
    config.claude_servers = project.mcp_servers;

    let mut files = vec![(places.home.join(".claude/settings.json"), true)];
    for root in places.roots() {
        let names = [".claude/settings.json", ".claude/settings.local.json"];
        files.extend(names.map(|name| (root.join(name), project.has_trust_dialog_accepted)));
    }
    for (file, is_trusted) in files {
        let (text, Permissions { allow, ask, deny }) = match read_permissions(&file) {
            Ok(read) => read,
            Err(problem) => {
                problems.push(problem);
                continue;
            }
        };
        let allow = if is_trusted { allow } else { Vec::new() };
        for (effect, mut rules) in
            [(Effect::Allow, allow), (Effect::Ask, ask), (Effect::Deny, deny)]
        {
            rules.retain(|rule| {
                let Err(bad) = Rule::parse(rule, effect) else { return true };
                let (found, hint) = match effect.restricts() {
                    true => (&mut *problems, "correct or remove the rule"),
                    false => (&mut *warnings, "it allows nothing until you correct it"),
                };
                found.push(Problem::new(&file, bad.to_string(), hint).at(line_of(rule, &text)));
                false
            });
            if !rules.is_empty() {
                config.permissions.add(effect, rules);
            }
        }
    }
}

/// The text of a settings file, and its rules.
fn read_permissions(file: &Path) -> Result<(String, Permissions), Problem> {
    let cause = |error: &dyn std::fmt::Display| {
        format!("this file may hold deny rules, and it can't be read: {error}")
    };
    let text = read(file).map_err(|error| {
        Problem::new(file, cause(&error), "make it a file that you can read, or remove it")
    })?;
    if text.trim().is_empty() {
        return Ok(Default::default());
    }
    match serde_json::from_str(&text) {
        Ok(Settings { permissions }) => Ok((text, permissions)),
        Err(error) => Err(Problem::new(file, cause(&error), "correct the JSON").at(error.line())),
    }
}

/// A file that doesn't exist reads as empty.
fn read(file: &Path) -> std::io::Result<String> {
    match source::read_start(file, FILE_LIMIT) {
        Ok(bytes) => Ok(decode(&bytes).into_owned()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(String::new())
        }
        Err(error) => Err(error),
    }
}

/// The first line of a JSON text that has `rule` as a string, however that is escaped.
fn line_of(rule: &str, text: &str) -> usize {
    let is_rule = |rest: &str| {
        let string = String::deserialize(&mut serde_json::Deserializer::from_str(rest));
        string.is_ok_and(|string| string == rule)
    };
    let has_rule = |line: &str| line.match_indices('"').any(|(at, _)| is_rule(&line[at..]));
    text.lines().position(has_rule).unwrap_or(0) + 1
}
