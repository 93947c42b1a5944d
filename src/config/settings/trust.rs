//! Holds back the settings with which a cloned repository could do harm, until the user has trusted
//! them.

use std::fmt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::layers::Setting;
use super::{Layer, Origin};
use crate::config::agents::registry::AgentRegistry;
use crate::config::problem::one_line;
use crate::config::teams::file;
use crate::config::{Locations, Problem, source};
use crate::engine::Agent;
use crate::schema::{Node, Value, dotted};

/// The settings of the project's config that wait for trust. `Display` lists them, one a line.
#[derive(Clone, Debug)]
pub struct Untrusted {
    pub file: PathBuf,
    /// Whether other settings of this project were trusted before.
    pub changed: bool,
    settings: Vec<Setting>,
    /// The settings in the project's team and agent files.
    of_files: Vec<Setting>,
    /// The servers in the project's `.mcp.json`.
    servers: Vec<Setting>,
}

/// The settings in the project's own team and agent files that could run commands or spend money.
pub(super) fn of_teams_and_agents(
    locations: &Locations,
    agent_registry: &AgentRegistry,
) -> Vec<Setting> {
    let mut found = Vec::new();
    let mut note = |key: [&str; 3], file: &Path, node: Node| {
        let origin = Origin { layer: Layer::Project, file: file.to_owned(), line: node.line };
        found.push(Setting { key: key.map(str::to_owned).into(), origin, node });
    };
    for root in locations.roots() {
        let is_team = |path: &Path| source::has_extension(path, "toml");
        for file in source::walk(&root.join(".harness/teams"), is_team, &mut Vec::new()) {
            let Ok(team) = source::Source::read(&file) else { continue };
            for (key, node) in file::risks(&team) {
                note(["teams", &source::stem_of(&file), key], &file, node);
            }
        }
    }
    for file in agent_registry.of_project() {
        if let Agent { name, backend: Some(backend), source, .. } = &file.agent {
            let node = Node { line: file.backend_line, value: Value::Text(backend.clone()) };
            note(["agents", name, "backend"], Path::new(source), node);
        }
    }
    found
}

impl Untrusted {
    /// Keeps the groups of settings that the user hasn't trusted in exactly this form. Returns
    /// `None` if none is left.
    pub(super) fn unless_trusted(
        mut settings: Vec<Setting>,
        mut of_files: Vec<Setting>,
        mut servers: Vec<Setting>,
        locations: &Locations,
    ) -> Option<Self> {
        let mut changed = false;
        for (wanted, record) in
            [&mut settings, &mut of_files, &mut servers].into_iter().zip(records(locations))
        {
            let recorded = std::fs::read_to_string(record).ok();
            if recorded == Some(hash(wanted)) {
                wanted.clear();
            }
            changed |= recorded.is_some() && !wanted.is_empty();
        }
        let file = if settings.is_empty() {
            of_files.first().or(servers.first())?.origin.file.clone()
        } else {
            locations.project_config()
        };
        Some(Self { file, changed, settings, of_files, servers })
    }

    /// Trusts the settings as they were read, whatever the file holds by now. Load the catalog again
    /// to use them.
    pub fn accept(&self, locations: &Locations) -> Result<(), Problem> {
        let waiting =
            [&self.settings, &self.of_files, &self.servers].into_iter().zip(records(locations));
        waiting
            .filter(|(settings, _)| !settings.is_empty())
            .try_for_each(|(settings, record)| source::write_atomically(&record, &hash(settings)))
    }

    /// `key = value` for each setting, in the order of the keys.
    pub fn settings(&self) -> Vec<String> {
        [lines(&self.settings), lines(&self.of_files), lines(&self.servers)].concat()
    }

    /// Whether settings of the project's config file wait for trust.
    pub fn has_config_settings(&self) -> bool {
        !self.settings.is_empty()
    }

    /// The `.mcp.json` whose servers wait for trust, if one does. A run goes on without them.
    pub fn file_of_servers(&self) -> Option<&Path> {
        self.servers.first().map(|setting| &*setting.origin.file)
    }

    /// The file that waits for trust, if the team of this name or one of its agents has one.
    pub fn file_of_team(&self, name: &str, agents: &[Agent]) -> Option<&Path> {
        let is_used = |setting: &&Setting| match setting.path()[..] {
            ["teams", team, key] => team == name && key != "pattern",
            _ => false,
        };
        let of_team = self.of_files.iter().find(is_used).map(|setting| &*setting.origin.file);
        self.file_of_agents(agents).or(of_team)
    }

    /// The file that waits for trust, if one of these agents has one.
    pub fn file_of_agents(&self, agents: &[Agent]) -> Option<&Path> {
        let mut files = self.of_files.iter().map(|setting| &*setting.origin.file);
        files.find(|file| agents.iter().any(|agent| agent.source == file.display().to_string()))
    }

    /// Whether the user has trusted these teams and agents since they were read, in another process.
    pub fn has_files_accepted(&self, locations: &Locations) -> bool {
        let [_, record, _] = records(locations);
        std::fs::read_to_string(record).is_ok_and(|recorded| recorded == hash(&self.of_files))
    }

    /// Whether the team's loop waits for trust before its modes may raise the budget.
    pub fn blocks_budget_of(&self, team: &str) -> bool {
        self.of_files.iter().any(|setting| setting.path() == ["teams", team, "pattern"])
    }

    /// Whether the table `[HEADING.NAME]` is among the settings that wait for trust.
    pub(in crate::config) fn defines(&self, heading: &str, name: &str) -> bool {
        self.settings.iter().any(|setting| setting.path().starts_with(&[heading, name]))
    }
}

fn lines(settings: &[Setting]) -> Vec<String> {
    settings.iter().map(|setting| format!("{} = {}", dotted(&setting.key), setting.node)).collect()
}

fn hash(settings: &[Setting]) -> String {
    hex::encode(Sha256::digest(format!("{:?}", lines(settings))))
}

/// The files that record trust in the config, in teams and agents, and in MCP servers. They are
/// separate, so that a change to one group doesn't stop the others.
pub(super) fn records(locations: &Locations) -> [PathBuf; 3] {
    let name = hex::encode(Sha256::digest(locations.project.as_os_str().as_encoded_bytes()));
    ["", "teams", "mcp"]
        .map(|extension| locations.state.join("trust").join(&name).with_extension(extension))
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> =
            self.settings().iter().map(|setting| format!("  {}", one_line(setting))).collect();
        f.write_str(&lines.join("\n"))
    }
}
