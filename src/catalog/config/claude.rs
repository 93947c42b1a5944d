//! What the user has already told Claude Code: permission rules, and a project's own MCP servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Config;
use crate::catalog::{Places, Problem, source};
use crate::rules::Rule;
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
pub(in crate::catalog) fn adopt_from_claude(
    config: &mut Config,
    places: &Places,
    warnings: &mut Vec<Problem>,
) {
    // Claude Code may be writing this file just now.
    let mut state: State = read(&places.home.join(".claude.json")).unwrap_or_default();
    let project = places.roots().into_iter().find_map(|root| state.projects.remove(root));
    let project = project.unwrap_or_default();
    config.claude_servers = project.mcp_servers;

    let mut files = vec![(places.home.join(".claude/settings.json"), true)];
    for root in places.roots() {
        let names = [".claude/settings.json", ".claude/settings.local.json"];
        files.extend(names.map(|name| (root.join(name), project.has_trust_dialog_accepted)));
    }
    let (mut allow, mut ask) = (Vec::new(), Vec::new());
    for (file, is_trusted) in files {
        let Settings { permissions } = read(&file).unwrap_or_else(|problem| {
            warnings.push(problem);
            Settings::default()
        });
        allow.extend(readable(&permissions.allow).filter(|_| is_trusted));
        ask.extend(readable(&permissions.ask));
        config.permissions.deny.extend(readable(&permissions.deny).map(|rule| rule.to_string()));
    }
    // We have no ask rules, so an allow rule that one of them narrows is left out whole.
    allow.retain(|rule| !ask.iter().any(|asked| rule.may_overlap(asked)));
    config.permissions.allow.extend(allow.iter().map(Rule::to_string));
}

/// The rest are for tools that no agent of ours is given.
fn readable(rules: &[String]) -> impl Iterator<Item = Rule> {
    rules.iter().flat_map(|rule| rule.parse())
}

fn read<T: Default + DeserializeOwned>(file: &Path) -> Result<T, Problem> {
    let bytes = source::read_start(file, FILE_LIMIT).unwrap_or_default();
    let text = decode(&bytes);
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    serde_json::from_str(&text).map_err(|error| {
        let cause = format!("its permission rules don't apply, since it can't be read: {error}");
        Problem::new(file, cause, "mend the JSON").at(error.line())
    })
}
