//! The settings that the user's machine sends to a host along with a run.
//!
//! They are about the project and about what agents may do. Backends, logins, MCP servers and the
//! sandbox's folders and ports are about a machine, so the host keeps its own.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::moved_checkout::MovedCheckout;
use super::{Config, ConsensusConfig, WorkspaceConfig, trust};
use crate::config::{Catalog, Locations, Problem, source};
use crate::engine::Limits;
use crate::permissions::WrittenRules;

/// A project's settings as they are in force on the user's machine. On a host, they take the place
/// of the project's own config file.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedSettings {
    pub workspace: WorkspaceConfig,
    command_timeout: Option<Duration>,
    check_retries: Option<usize>,
    permissions: WrittenRules,
    allowed_hosts: Vec<String>,
    hidden_paths: Vec<String>,
    auto_allow: bool,
    limits: Limits,
    budget_set: bool,
    consensus: ConsensusConfig,
    /// The user's default backend, for a host that has no default of its own.
    backend: Option<String>,
    /// Where the project is on the user's machine. Rules and commands may name that path.
    checkout: MovedCheckout,
}

impl SharedSettings {
    pub fn of(catalog: &Catalog) -> Self {
        let config = catalog.config.clone();
        Self {
            workspace: config.workspace,
            command_timeout: config.command_timeout,
            check_retries: config.check_retries,
            permissions: config.permissions,
            allowed_hosts: config.sandbox.hosts,
            hidden_paths: config.sandbox.hide,
            auto_allow: config.sandbox.auto_allow,
            limits: config.limits,
            budget_set: config.budget_set,
            consensus: config.consensus,
            backend: config.backend,
            checkout: MovedCheckout::from(&catalog.locations),
        }
    }

    /// Makes these the settings of a host's copy of the project, from its next catalog on.
    pub fn install(&self, locations: &Locations) -> Result<(), Problem> {
        let file = file_of(locations);
        let json = serde_json::to_string(self).map_err(io::Error::from);
        source::write_atomically(&file, &json.map_err(|cause| source::unwritable(&file, &cause))?)
    }

    /// The settings that were installed for the project, if it is a host's copy.
    pub(super) fn installed(locations: &Locations) -> Result<Option<Self>, Problem> {
        let file = file_of(locations);
        if !file.exists() {
            return Ok(None);
        }
        let read = fs::read(&file).and_then(|json| Ok(serde_json::from_slice(&json)?));
        read.map(Some).map_err(|cause| {
            let cause = format!("can't read the settings that came with a run: {cause}");
            Problem::new(file, cause, "resume the run from the machine that started it")
        })
    }

    /// Adds these settings to a host's own. Its rules still hold, and its `limits.runs` too.
    pub(super) fn apply_to(self, config: &mut Config, locations: &Locations) {
        config.workspace = self.workspace;
        config.command_timeout = self.command_timeout;
        config.check_retries = self.check_retries;
        config.permissions.extend(self.permissions);
        config.sandbox.hosts.extend(self.allowed_hosts);
        config.sandbox.hide.extend(self.hidden_paths);
        config.sandbox.auto_allow &= self.auto_allow;
        config.limits = Limits { runs: config.limits.runs, ..self.limits };
        config.budget_set = self.budget_set;
        config.consensus = self.consensus;
        if config.backend.is_none() {
            config.backend = self.backend.filter(|name| config.backends.contains_key(name));
        }
        self.checkout.redirect(config, locations);
    }
}

/// The file lies among the records of trust, where no repository can put one.
fn file_of(locations: &Locations) -> PathBuf {
    let [of_config, ..] = trust::records(locations);
    of_config.with_extension("shared")
}
