//! The catalog of a sealed attempt: a run in a project of its own, which must not find the later
//! versions of the real project.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::claude::files::ClaudeFiles;
use super::settings::MovedCheckout;
use super::skills::registry::SkillRegistry;
use super::{Catalog, Config, Locations, SandboxConfig};
use crate::permissions::Effect;

/// The tools that work only inside the workspace or the sandbox. A sealed attempt keeps the user's
/// allow rules for these, and no others.
const LOCAL_TOOLS: &[&str] = &["Bash", "Read", "Write", "Edit", "Glob", "Grep", "Skill"];

/// The tools that reach beyond the sandbox, and that a sealed attempt is denied.
const OUTSIDE_TOOLS: &[&str] = &["WebFetch", "WebSearch", "mcp__*", "Unsandboxed"];

/// What the commands of a sealed attempt are kept from. They also get no network, and none of the
/// user's cached packages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    /// The folder of the real project, whose settings the attempt uses.
    pub real_project: PathBuf,
    /// The user's own state folder, which says whether those settings are trusted.
    pub real_state: PathBuf,
    /// The folders that stay hidden whatever else would open them, as canonical paths.
    pub hidden: Vec<PathBuf>,
    /// The canonical path of the folder that holds the attempt's project and state. It may lie in
    /// a hidden folder.
    pub own_folder: PathBuf,
}

impl Seal {
    /// Whether the seal hides this canonical path.
    pub fn hides(&self, path: &Path) -> bool {
        !path.starts_with(&self.own_folder)
            && self.hidden.iter().any(|folder| path.starts_with(folder))
    }
}

impl Catalog {
    /// Loads the catalog of a sealed attempt at `locations`. Call [`Self::ensure_valid`] before using
    /// its config.
    ///
    /// The settings, teams and agents stay those of the real project, because they are what an
    /// evaluation compares. The project's instructions and skills describe its code, so they are
    /// read from the attempt's own files.
    pub fn load_sealed(locations: Locations, config_file: Option<&Path>, seal: Seal) -> Self {
        let (project, state) = (seal.real_project.clone(), seal.real_state.clone());
        let real = Locations { project, state, ..locations.clone() };
        Self::load_unchecked(real, config_file).into_sealed(locations, seal)
    }

    fn into_sealed(mut self, locations: Locations, seal: Seal) -> Self {
        let mut plugins = ClaudeFiles::read(&locations, &mut Vec::new()).plugins;
        plugins.retain(|plugin| plugin.root.canonicalize().is_ok_and(|root| !seal.hides(&root)));
        self.skill_registry = SkillRegistry::find(&locations, &plugins, &mut Vec::new());
        self.plugin_roots = plugins.into_iter().map(|plugin| plugin.root).collect();
        self.commands.clear();
        self.stacks = OnceLock::new();

        MovedCheckout::from(&self.locations).redirect(&mut self.config, &locations);
        close_openings(&mut self.config, seal);
        self.file_locations = locations.clone();
        self.locations = locations;
        self
    }
}

/// Turns off every setting through which a run can reach something outside its own project.
fn close_openings(config: &mut Config, seal: Seal) {
    let SandboxConfig { enabled, auto_allow, hide, .. } = std::mem::take(&mut config.sandbox);
    config.sandbox =
        SandboxConfig { enabled, auto_allow, hide, seal: Some(seal), ..SandboxConfig::default() };
    config.permissions.filter_map(|effect, rule| {
        let tool = rule.split('(').next().unwrap_or_default().trim();
        (effect.restricts() || LOCAL_TOOLS.contains(&tool)).then(|| rule.to_owned())
    });
    config.permissions.add(Effect::Deny, OUTSIDE_TOOLS.iter().copied());
    config.mcp.clear();
    config.claude.local_servers.clear();
    config.hooks.commands.clear();
    config.redis_url = None;
    config.workspace.teardown = None;
    // The work of a fallback would count for the backend that is being measured.
    for backend in config.backends.values_mut() {
        backend.fallback.clear();
    }
}
