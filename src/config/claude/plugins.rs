//! Finds the Claude Code plugins that the user has installed and enabled.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::files::{SettingsFile, read_json};
use crate::config::{Locations, Omission};

/// In a plugin's files, this stands for the plugin's folder.
const ROOT_VARIABLE: &str = "${CLAUDE_PLUGIN_ROOT}";

/// A Claude Code plugin that is installed and enabled.
pub(in crate::config) struct Plugin {
    pub name: String,
    pub root: PathBuf,
    pub servers: Map<String, Value>,
    manifest: Value,
}

pub(in crate::config) fn find(
    locations: &Locations,
    settings: &[SettingsFile],
    omissions: &mut Vec<Omission>,
) -> Vec<Plugin> {
    let switches = settings.iter().filter_map(|file| file.json["enabledPlugins"].as_object());
    let switches: BTreeMap<_, _> = switches.flatten().collect();
    let list = locations.claude().join("plugins/installed_plugins.json");
    let installed = read_json(&list, omissions);
    let mut plugins = Vec::new();
    for id in switches.into_iter().filter(|(_, switch)| **switch == true).map(|(id, _)| id) {
        let is_for_here = |installation: &&Value| {
            let project = installation["projectPath"].as_str();
            project.is_none_or(|project| locations.roots().contains(&Path::new(project)))
        };
        let installations = installed["plugins"][id].as_array().into_iter().flatten();
        let roots = installations
            .filter(is_for_here)
            .filter_map(|installation| installation["installPath"].as_str());
        match roots.map(PathBuf::from).find(|root| root.is_dir()) {
            Some(root) => plugins.push(Plugin::open(id, root, omissions)),
            None => {
                let why =
                    "it is enabled, but not installed; install it with `claude plugin install`";
                omissions.push(Omission::new(format!("The plugin `{id}`"), &list, why));
            }
        }
    }
    plugins
}

impl Plugin {
    /// `id` is `NAME@MARKETPLACE`.
    fn open(id: &str, root: PathBuf, omissions: &mut Vec<Omission>) -> Self {
        let manifest = read_json(&root.join(".claude-plugin/plugin.json"), omissions);
        let name = manifest["name"].as_str().or(id.split('@').next()).unwrap_or(id).to_owned();
        let mut plugin = Self { name, root, servers: Map::new(), manifest };
        let files = plugin.paths("mcpServers", ".mcp.json");
        let inline = Some(plugin.manifest["mcpServers"].clone()).filter(Value::is_object);
        for mut listed in files.iter().map(|file| read_json(file, omissions)).chain(inline) {
            plugin.fill_in_json(&mut listed);
            let servers = listed.get("mcpServers").unwrap_or(&listed).as_object();
            plugin.servers.extend(servers.cloned().unwrap_or_default());
        }
        plugin
    }

    /// The existing files and folders of one kind: the usual one, and those that the manifest adds.
    pub fn paths(&self, key: &str, usual: &str) -> Vec<PathBuf> {
        let given = &self.manifest[key];
        let given = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        let names = [usual].into_iter().chain(given.iter().filter_map(Value::as_str));
        let mut paths: Vec<_> =
            names.flat_map(|name| self.root.join(name).canonicalize()).collect();
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        paths
    }

    /// Whether the plugin has something of this kind, in a file or in its manifest.
    pub fn has(&self, key: &str, usual: &str) -> bool {
        !self.manifest[key].is_null() || self.root.join(usual).exists()
    }

    /// The name under which an agent, a skill or a command of this plugin is known.
    pub fn qualify(&self, name: &str) -> String {
        format!("{}:{name}", self.name)
    }

    /// Replaces the variable that stands for the plugin's folder.
    pub fn fill_in(&self, text: &str) -> String {
        text.replace(ROOT_VARIABLE, &self.root.to_string_lossy())
    }

    fn fill_in_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.fill_in(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_in_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|value| self.fill_in_json(value)),
            _ => {}
        }
    }
}
