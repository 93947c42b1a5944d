//! Reads the files in which Claude Code keeps the user's set-up.
//!
//! Permission rules aren't read here, because a file that may hold one must not be skipped in silence.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::plugins::{self, Plugin};
use crate::config::{Locations, Omission, source};
use crate::text::decode;

/// The size limit for a file. It is high because Claude Code's state file grows with use.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The contents of Claude Code's files, for one project.
pub(in crate::config) struct ClaudeFiles {
    pub state_file: PathBuf,
    /// The MCP servers for all projects.
    pub user_servers: Map<String, Value>,
    pub project: ProjectState,
    /// The settings files, with the lowest precedence first.
    pub settings: Vec<SettingsFile>,
    pub plugins: Vec<Plugin>,
}

/// One `settings.json` or `settings.local.json`.
pub(in crate::config) struct SettingsFile {
    pub path: PathBuf,
    pub in_project: bool,
    /// Null if the file is missing or can't be read.
    pub json: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    mcp_servers: Map<String, Value>,
    projects: BTreeMap<PathBuf, ProjectState>,
}

/// What Claude Code's state file says about one project.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::config) struct ProjectState {
    pub has_trust_dialog_accepted: bool,
    pub mcp_servers: Map<String, Value>,
    enabled_mcpjson_servers: Vec<String>,
    disabled_mcpjson_servers: Vec<String>,
    disabled_mcp_servers: Vec<String>,
}

impl ClaudeFiles {
    pub fn read(locations: &Locations, omissions: &mut Vec<Omission>) -> Self {
        let state_file = locations.claude_state();
        // Claude Code may be writing this file just now.
        let state = read_text(&state_file).ok().and_then(|text| serde_json::from_str(&text).ok());
        let mut state: State = state.unwrap_or_default();
        let project = locations.roots().into_iter().find_map(|root| state.projects.remove(root));

        let read = |path: PathBuf| SettingsFile {
            json: read_json(&path, &mut Vec::new()),
            path,
            in_project: false,
        };
        let mut settings = vec![read(locations.claude().join("settings.json"))];
        for root in locations.roots().into_iter().rev() {
            for name in [".claude/settings.json", ".claude/settings.local.json"] {
                settings.push(SettingsFile { in_project: true, ..read(root.join(name)) });
            }
        }
        Self {
            plugins: plugins::find(locations, &settings, omissions),
            state_file,
            user_servers: state.mcp_servers,
            project: project.unwrap_or_default(),
            settings,
        }
    }

    /// Whether a settings file may widen what Claude Code does: the user's own, or one of a project
    /// that they have trusted there.
    pub fn is_trusted(&self, file: &SettingsFile) -> bool {
        !file.in_project || self.project.has_trust_dialog_accepted
    }

    /// Whether the user has let Claude Code start this server of the project's `.mcp.json`.
    pub fn is_project_server_approved(&self, name: &str) -> bool {
        let approves = |file: &SettingsFile| {
            file.json["enableAllProjectMcpServers"] == true
                || file.lists("enabledMcpjsonServers", name)
        };
        self.project.has_trust_dialog_accepted
            && (self.project.enabled_mcpjson_servers.iter().any(|enabled| enabled == name)
                || self.settings.iter().any(approves))
    }

    pub fn is_server_disabled(&self, name: &str) -> bool {
        let ProjectState { disabled_mcpjson_servers, disabled_mcp_servers, .. } = &self.project;
        disabled_mcpjson_servers.iter().chain(disabled_mcp_servers).any(|disabled| disabled == name)
            || self.settings.iter().any(|file| file.lists("disabledMcpjsonServers", name))
    }
}

impl SettingsFile {
    fn lists(&self, key: &str, name: &str) -> bool {
        self.json[key].as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
    }
}

/// Reads a text file. A file that doesn't exist reads as empty.
pub(in crate::config) fn read_text(file: &Path) -> io::Result<String> {
    match source::read_start(file, MAX_FILE_BYTES) {
        Ok(bytes) => Ok(decode(&bytes).into_owned()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(String::new())
        }
        Err(error) => Err(error),
    }
}

/// Reads a JSON file. The result is null if the file is missing, empty or unreadable, and an
/// unreadable one is added to `omissions`.
pub(in crate::config) fn read_json(file: &Path, omissions: &mut Vec<Omission>) -> Value {
    let json = read_text(file).and_then(|text| match text.trim() {
        "" => Ok(Value::Null),
        text => Ok(serde_json::from_str(text)?),
    });
    json.unwrap_or_else(|error| {
        omissions.push(Omission::new(
            "Everything",
            file,
            format!("the file can't be read: {error}"),
        ));
        Value::Null
    })
}
