//! The settings in force, once the layers are merged.

mod address;
mod backend_kind;
mod backends;
mod claude;
mod declaration;
mod keys;
mod layers;
mod mcp;
mod merge;
mod modes;
mod payer;
mod prices;
pub mod save;
mod trust;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::engine::Limits;
use crate::models::{Effort, Price};
use crate::permissions::Permissions;

pub use backend_kind::{
    BackendDefaults, BackendKind, BillingModel, Credentials, DefaultServer, KindCapabilities,
    KindRegistry, KindSelector, RegisteredKinds,
};
pub use claude::ClaudeSetup;
pub(super) use claude::adopt_from_claude;
pub(super) use layers::load;
pub use mcp::{McpServer, McpSource, McpTransport, OAuthClient};
pub(super) use mcp::{ProjectServers, adopt_servers};
pub use modes::ConsensusConfig;
pub use payer::{Billing, is_credential_header};
pub use trust::Untrusted;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// Never chosen silently: a backend spends money.
    pub backend: Option<String>,
    /// The ready-made backends and the user's own.
    pub backends: BTreeMap<String, BackendConfig>,
    /// The user's own prices, by model.
    pub prices: BTreeMap<String, Price>,
    /// The MCP servers of the config, and those that the user has set up for Claude Code.
    pub mcp: BTreeMap<String, McpServer>,
    /// The folder that holds the tokens of `mcp login`.
    pub mcp_logins: PathBuf,
    pub claude: ClaudeSetup,
    pub limits: Limits,
    /// Whether `limits.budget_usd` was set in a file, and is not just the default.
    pub budget_set: bool,
    pub permissions: Permissions,
    pub workspace: WorkspaceConfig,
    pub sandbox: SandboxConfig,
    /// For the check, the set-up and a team's commands.
    pub command_timeout: Option<Duration>,
    /// How many times a failing check may be sent back to an agent.
    pub check_retries: Option<usize>,
    pub consensus: ConsensusConfig,
    pub hooks: HooksConfig,
    pub redis_url: Option<String>,
    pub ui: UiConfig,
    /// The file named by `--config`.
    pub flag_file: Option<PathBuf>,
    /// Where each setting was last set, by its dotted key. A default has no entry.
    pub origins: BTreeMap<String, Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub layer: Layer,
    pub file: PathBuf,
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    User,
    Project,
    /// The file named by `--config`.
    Flag,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackendConfig {
    pub kind: &'static BackendKind,
    /// The address that the config gives. [`BackendConfig::address`] has the one in force.
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// More headers for each request. A value may hold `${VARIABLE}`.
    pub headers: BTreeMap<String, String>,
    /// For an agent that names no model, or an alias that isn't mapped.
    pub model: Option<String>,
    /// What the aliases `opus`, `sonnet`, `haiku`, `fable` and `inherit` stand for.
    pub models: BTreeMap<String, String>,
    /// For an agent that names no effort.
    pub effort: Option<Effort>,
    /// The backends that take over its steps during an outage, in order of preference.
    pub fallback: Vec<String>,
    /// The context window, in tokens.
    pub context: Option<u64>,
    /// How many of its steps may run at once.
    pub parallel: Option<usize>,
    pub stall_timeout: Option<Duration>,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The file that a `script` backend plays, as an absolute path.
    pub script: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkspaceConfig {
    pub check: Option<String>,
    /// Run in each new worktree, and again when a lockfile changes.
    pub setup: Option<String>,
    pub teardown: Option<String>,
    /// Globs of ignored files that a worktree needs.
    pub copy: Vec<String>,
    /// Globs of the untracked files that one check may leave for the next.
    pub cache: Vec<String>,
    /// More ignore rules for worktrees, as in a `.gitignore` at the top of the repository.
    pub ignore: Vec<String>,
}

impl WorkspaceConfig {
    /// Each key with its value, if it has one.
    fn entries(&self) -> [(&'static str, Option<toml_edit::Value>); 6] {
        let Self { check, setup, teardown, copy, cache, ignore } = self;
        let text = |text: &Option<String>| text.as_ref().map(Into::into);
        let list = |list: &[String]| (!list.is_empty()).then(|| list.iter().collect());
        [
            ("setup", text(setup)),
            ("check", text(check)),
            ("teardown", text(teardown)),
            ("copy", list(copy)),
            ("cache", list(cache)),
            ("ignore", list(ignore)),
        ]
    }
}

/// As the lines of a `[workspace]` table.
impl std::fmt::Display for WorkspaceConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let entries = self.entries().into_iter();
        let lines = entries.filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// Each path is absolute, or starts with `~/`.
#[derive(Clone, Debug, PartialEq)]
pub struct SandboxConfig {
    pub enabled: bool,
    /// Whether commands in a sealed sandbox run without asking.
    pub auto_allow: bool,
    pub write: Vec<String>,
    /// What would otherwise be hidden.
    pub read: Vec<String>,
    pub hide: Vec<String>,
    /// The hosts that commands may reach through the proxy.
    pub hosts: Vec<String>,
    /// The ports of this machine that allowed commands may connect to.
    pub ports: Vec<u16>,
    /// The variables that allowed commands get although they look like secrets.
    pub env: Vec<String>,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            auto_allow: true,
            write: Vec::new(),
            read: Vec::new(),
            hide: Vec::new(),
            hosts: Vec::new(),
            ports: Vec::new(),
            env: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HooksConfig {
    /// By key, such as `on_ask`.
    pub commands: BTreeMap<String, String>,
    pub timeout: Duration,
}

impl Default for HooksConfig {
    fn default() -> Self {
        Self { commands: BTreeMap::new(), timeout: Duration::from_secs(10) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct UiConfig {
    pub theme: Option<String>,
    pub mouse: bool,
    /// `None` leaves it to the terminal, as for `color`.
    pub ascii: Option<bool>,
    pub color: Option<bool>,
    pub bell: bool,
    pub notify: bool,
    /// The keys of each action that the user has rebound.
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Default for UiConfig {
    fn default() -> Self {
        Self {
            theme: None,
            mouse: true,
            ascii: None,
            color: None,
            bell: true,
            notify: true,
            keys: BTreeMap::new(),
        }
    }
}
