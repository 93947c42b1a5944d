//! What the user has already told Claude Code: permission rules, and how it logs in for a project.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Config;
use crate::config::claude::files::{ClaudeFiles, read_text};
use crate::config::{Locations, Problem};
use crate::permissions::{Effect, Rule};

/// The settings that name a command which gives Claude Code its credentials.
const LOGIN_COMMANDS: &[&str] =
    &["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];
/// The prefixes of the variables that choose Claude Code's provider and account.
const LOGIN_VARIABLES: &[&str] =
    &["ANTHROPIC_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_", "AWS_", "CLOUD_ML_", "VERTEX_"];

/// What Claude Code would find by itself in the user's checkout, but not in a worktree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaudeSetup {
    /// The MCP servers that the user gave it for this project alone, in its own format.
    pub local_servers: Map<String, Value>,
    /// The part of a trusted project's settings that says how it logs in.
    pub login_settings: Map<String, Value>,
    /// Whether the project has such settings, but isn't trusted.
    pub has_untrusted_login: bool,
}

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

/// Adds Claude Code's permission rules and login settings to `config`. A project's allow rules
/// count only if the user has trusted the project in Claude Code, as they do there.
///
/// To go on without a deny or ask rule would allow more than the user meant, so whatever may hide
/// one is among the `problems`. An allow rule that can't be read is left out, with a warning.
pub(in crate::config) fn adopt_from_claude(
    config: &mut Config,
    locations: &Locations,
    claude: &ClaudeFiles,
    problems: &mut Vec<Problem>,
    warnings: &mut Vec<Problem>,
) {
    let login_settings = login_settings(claude, locations);
    let is_project_trusted = claude.project.has_trust_dialog_accepted;
    config.claude = ClaudeSetup {
        local_servers: claude.project.mcp_servers.clone(),
        has_untrusted_login: !is_project_trusted && !login_settings.is_empty(),
        login_settings: if is_project_trusted { login_settings } else { Map::new() },
    };
    for (file, is_trusted) in
        claude.settings.iter().map(|file| (&file.path, claude.is_trusted(file)))
    {
        let (text, Permissions { allow, ask, deny }) = match read_permissions(file) {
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
                let (found, hint) = if effect.restricts() {
                    (&mut *problems, "correct or remove the rule")
                } else {
                    (&mut *warnings, "the rule allows nothing until you correct it")
                };
                found.push(Problem::new(file, bad.to_string(), hint).at(line_of(rule, &text)));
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
    let text = read_text(file).map_err(|error| {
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

fn login_settings(claude: &ClaudeFiles, locations: &Locations) -> Map<String, Value> {
    let mut settings = Map::new();
    let mut env = Map::new();
    // A command may name a script of the project, which an agent could change in its worktree.
    let project = locations.project.to_string_lossy();
    let project = shlex::try_quote(&project).unwrap_or_default();
    for file in claude.settings.iter().filter(|file| file.in_project) {
        for &key in LOGIN_COMMANDS {
            if let Some(command) = file.json[key].as_str() {
                settings.insert(key.to_owned(), format!("cd {project} || exit; {command}").into());
            }
        }
        let variables = file.json["env"].as_object().cloned().unwrap_or_default().into_iter();
        env.extend(
            variables
                .filter(|(name, _)| LOGIN_VARIABLES.iter().any(|prefix| name.starts_with(prefix))),
        );
    }
    if !env.is_empty() {
        settings.insert("env".to_owned(), env.into());
    }
    settings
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
