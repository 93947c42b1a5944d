//! The settings in force, once the layers are merged.

mod address;
mod backend_kind;
mod backends;
mod billing;
mod claude;
mod declaration;
mod hosts;
mod keys;
mod layers;
mod mcp;
mod merge;
mod modes;
mod moved_checkout;
mod prices;
pub mod save;
mod shared;
mod trust;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::Limits;
use crate::models::{Effort, Price};
use crate::permissions::WrittenRules;

pub use backend_kind::{
    BackendDefaults, BackendKind, BillingModel, Credentials, DefaultServer, KindCapabilities,
    KindRegistry, KindSelector, RegisteredKinds,
};
pub use billing::{Billing, is_credential_header};
pub use claude::ClaudeSetup;
pub(super) use claude::adopt_from_claude;
pub use hosts::{Cluster, HostConfig, SshHost, Transport};
pub(super) use layers::load;
pub use mcp::{McpServer, McpSource, McpTransport, OAuthClient};
pub(super) use mcp::{ProjectServers, adopt_servers};
pub use modes::ConsensusConfig;
pub(super) use moved_checkout::MovedCheckout;
pub use shared::SharedSettings;
pub use trust::Untrusted;

/// All settings in force, from the defaults and from every config file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// The default backend. None is chosen without the user, because a backend spends money.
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
    /// The machines and clusters that `--on` can name.
    pub hosts: BTreeMap<String, HostConfig>,
    pub limits: Limits,
    /// Whether `limits.budget_usd` was set in a file, and is not just the default.
    pub budget_set: bool,
    pub permissions: WrittenRules,
    pub workspace: WorkspaceConfig,
    pub sandbox: SandboxConfig,
    /// The command that starts the project's dev server, from `workspace.run`.
    pub dev_server: Option<String>,
    /// The timeout for the check, the set-up and a team's commands.
    pub command_timeout: Option<Duration>,
    /// How many times a failing check may be sent back to an agent.
    pub check_retries: Option<usize>,
    pub consensus: ConsensusConfig,
    pub hooks: HooksConfig,
    pub redis_url: Option<String>,
    pub ui: UiConfig,
    /// The file named by `--config`.
    pub config_file: Option<PathBuf>,
    /// Where each setting was last set, by its dotted key. A default has no entry.
    pub origins: BTreeMap<String, Origin>,
}

/// The file and line in which a setting was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub layer: Layer,
    pub file: PathBuf,
    pub line: usize,
}

/// Which config file a setting comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    User,
    Project,
    /// The file named by `--config`.
    Flag,
}

/// The settings of one backend, from its kind's defaults and its `[backends.NAME]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct BackendConfig {
    pub kind: &'static BackendKind,
    /// The address that the config gives. [`BackendConfig::address`] has the one in force.
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// More headers for each request. A value may hold `${VARIABLE}`.
    pub headers: BTreeMap<String, String>,
    /// The model for an agent that names none, or that names an alias which isn't mapped.
    pub model: Option<String>,
    /// What the aliases `opus`, `sonnet`, `haiku`, `fable` and `inherit` stand for.
    pub models: BTreeMap<String, String>,
    /// The effort for an agent that names none.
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

/// The commands and file patterns under `[workspace]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkspaceConfig {
    pub check: Option<String>,
    /// The command that runs in each new worktree, and again when a lockfile changes.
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

/// Formats the settings as the lines of a `[workspace]` table.
impl std::fmt::Display for WorkspaceConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let entries = self.entries().into_iter();
        let lines = entries.filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// The settings under `[sandbox]`. Each path is absolute, or starts with `~/`.
#[derive(Clone, Debug, PartialEq)]
pub struct SandboxConfig {
    pub enabled: bool,
    /// Whether commands in a sealed sandbox run without asking.
    pub auto_allow: bool,
    pub write: Vec<String>,
    /// The paths that commands may read although they are hidden by default.
    pub read: Vec<String>,
    pub hide: Vec<String>,
    /// The hosts that commands may reach through the proxy.
    pub hosts: Vec<String>,
    /// The ports of this machine that allowed commands may connect to.
    pub ports: Vec<u16>,
    /// The variables that allowed commands get although they look like secrets.
    pub env: Vec<String>,
    /// Set only in an evaluation's attempt. No config file can set it.
    pub seal: Option<super::Seal>,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            auto_allow: true,
            seal: None,
            write: Vec::new(),
            read: Vec::new(),
            hide: Vec::new(),
            hosts: Vec::new(),
            ports: Vec::new(),
            env: Vec::new(),
        }
    }
}

/// The settings under `[hooks]`.
#[derive(Clone, Debug, PartialEq)]
pub struct HooksConfig {
    /// Each hook's command by its key, such as `on_ask`.
    pub commands: BTreeMap<String, String>,
    pub timeout: Duration,
}

impl Default for HooksConfig {
    fn default() -> Self {
        Self { commands: BTreeMap::new(), timeout: Duration::from_secs(10) }
    }
}

/// The settings under `[ui]`.
#[derive(Clone, Debug, PartialEq)]
pub struct UiConfig {
    pub theme: Option<String>,
    pub mouse: bool,
    /// Whether to draw with ASCII only. For this and for `color`, `None` means that it is detected
    /// from the terminal.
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
