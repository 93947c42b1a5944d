//! Agent programs with tools of their own: Claude Code, Codex and whatever speaks ACP.
//!
//! Each turn starts one process. It forks the session of the previous turn, so that a session which
//! a stored reply refers to never changes. If it can't fork, it is sent the earlier exchanges as
//! text.

pub(super) mod acp;
mod action;
pub(super) mod claude;
pub(super) mod codex;
mod driver;
pub(super) mod environment;
mod error;
pub(super) mod interactive;
pub(super) mod isolation;
mod permission_broker;
mod program_turn;
pub(super) mod relay;
mod servers;
mod version;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;

use self::driver::Driver;
use self::program_turn::ProgramTurn;
use self::version::Version;
use super::descriptor::OpenRequest;
use super::mcp::Servers;
use super::price_source::PriceSource;
use super::stdio::{self, Child, ProgramLabel};
use super::{Backend, Turn, TurnContext};
use crate::config::{BackendConfig, Billing, ClaudeSetup};
use crate::environment::Variable;
use crate::models::{self, Alias, Price};
use crate::turn::{Failure, Reply};

/// The default `stall_timeout`. It is longer than any command that a program lets its model wait
/// for.
const STALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// The keys of `[backends.NAME]` that apply to an agent program.
const CONFIG_KEYS: &[&str] = &["api_key_env", "command", "env"];

/// A backend that runs an agent program. Its [`Driver`] speaks that program's protocol.
pub struct AgentProgram {
    driver: &'static dyn Driver,
    label: ProgramLabel,
    config: BackendConfig,
    prices: BTreeMap<String, Price>,
    billing: Billing,
    /// The changes to the program's environment. They remove every backend's key, and then set this
    /// backend's own variables.
    env: Vec<Variable>,
    claude: ClaudeSetup,
    servers: Servers,
    /// Whether the run is an evaluation's attempt. The program's own hooks, plugins and memory are
    /// then turned off, because they act outside the sandbox.
    is_sealed: bool,
    /// The version that the program has named, once it has been asked.
    version: OnceCell<Option<Version>>,
    /// Holds the files that are passed to the program. One folder serves the whole run, so that
    /// prompts which name it can be cached.
    folder: TempDir,
}

impl AgentProgram {
    fn open(
        request: &OpenRequest<'_>,
        driver: &'static dyn Driver,
    ) -> Result<Arc<dyn Backend>, Failure> {
        Ok(Arc::new(Self::new(request, driver)?))
    }

    fn new(request: &OpenRequest<'_>, driver: &'static dyn Driver) -> Result<Self, Failure> {
        let &OpenRequest { name, backend, config, env: lookup } = request;
        let keys = config.backends.values().flat_map(BackendConfig::key_variables);
        let mut env: Vec<_> = keys.map(|key| (key.to_owned(), None)).collect();
        env.extend(backend.key_variables().map(|key| (key.to_owned(), lookup(key))));
        if let Some(usual) = backend.kind.defaults.api_key_env {
            // The program looks for its key in the usual variable, whichever one the config names.
            env.push((usual.into(), backend.api_key_env.as_deref().and_then(lookup)));
        }
        // This variable may hold keys. opencode's driver puts it back for that program alone.
        env.push((acp::OPENCODE_CONFIG.into(), None));
        env.extend(driver.extra_environment(request));
        env.extend(backend.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        let program = backend.command.first().cloned().unwrap_or_default();
        Ok(Self {
            driver,
            label: ProgramLabel { program, table: format!("[backends.{name}]") },
            config: backend.clone(),
            prices: config.prices.clone(),
            billing: backend.billing(lookup),
            env,
            claude: config.claude.clone(),
            servers: Servers::new(config, lookup),
            is_sealed: config.sandbox.seal.is_some(),
            version: OnceCell::new(),
            folder: TempDir::with_prefix("harness-")
                .map_err(super::temp_files::temp_file_failure)?,
        })
    }

    async fn run(&self, turn: Turn, ctx: &TurnContext) -> Result<Reply, Failure> {
        if let Some(wanted) = turn.model.as_deref().filter(|name| self.is_foreign(name)) {
            let program = &self.label.program;
            ctx.notice(format!(
                "`{wanted}` is another vendor's model; `{program}` uses its default"
            ))
            .await;
        }
        let program_turn = ProgramTurn::new(self, turn, ctx).await?;
        let outcome = self.driver.turn(self, &program_turn, ctx).await;
        outcome.map_err(
            |failure| if ctx.cancel().is_cancelled() { Failure::Cancelled } else { failure },
        )
    }

    fn is_foreign(&self, name: &str) -> bool {
        match Alias::parse(name) {
            Some(alias) => {
                !self.driver.understands_aliases() && !self.config.models.contains_key(alias.name())
            }
            None => self.config.kind.vendor.is_some_and(|vendor| models::is_foreign(name, vendor)),
        }
    }

    /// The configured command, with the argument `word` added unless the user has written it too.
    fn command(&self, word: &str, cwd: &Path, env: &[Variable]) -> Command {
        let mut command = stdio::command(&self.config.command, cwd, &[env, &self.env].concat());
        if !word.is_empty() && !self.config.command.iter().any(|written| written == word) {
            command.arg(word);
        }
        command
    }

    fn start<'a>(&self, command: Command, ctx: &'a TurnContext) -> Result<Child<'a>, Failure> {
        let stall_timeout = self.config.stall_timeout.unwrap_or(STALL_TIMEOUT);
        Child::start(command, self.label.clone(), stall_timeout, ctx)
    }

    /// The failure for a command that the program ran itself, although it should have left it to us.
    fn sandbox_bypass_failure(&self) -> Failure {
        let ProgramLabel { program, table } = &self.label;
        Failure::Setup(format!(
            "`{program}` ran a command outside the sandbox, so this step was stopped; check what the \
             command did. A wrapper in `command` under {table}, a hook or an untested version of \
             the program can cause this. With `enabled = false` under [sandbox], commands ask instead"
        ))
    }

    /// Reads a message of the program's. Unknown fields are ignored, but a missing one is an error:
    /// to read a renamed count as zero would keep a budget from holding.
    fn parse<'a, T: Deserialize<'a>>(&self, what: &str, message: &'a Value) -> Result<T, Failure> {
        T::deserialize(message).map_err(|error| {
            Failure::Setup(format!(
                "`{}` sent {what} that can't be read ({error}), so its version may be too old or too \
                 new; update it and harness-tui, or use another backend",
                self.label.program
            ))
        })
    }

    fn price_source(&self, model: &str, at_vendor: bool) -> PriceSource {
        PriceSource::of(model, &self.prices, at_vendor)
    }
}

impl Backend for AgentProgram {
    /// Returns `None` if the program is to choose the model.
    fn model(&self, wanted: Option<&str>) -> Option<String> {
        let mapped = |name: &str| {
            let key = Alias::parse(name)
                .map_or_else(|| name.to_lowercase(), |alias| alias.name().to_owned());
            match self.config.models.get(&key) {
                Some(model) => Some(model.clone()),
                None if name.eq_ignore_ascii_case("inherit") => None,
                None => Some(name.to_owned()),
            }
        };
        let own = wanted.filter(|name| !self.is_foreign(name)).and_then(mapped);
        own.or_else(|| self.config.model.as_deref().and_then(mapped))
    }

    fn check<'a>(&'a self, ctx: &'a TurnContext) -> BoxFuture<'a, Result<String, Failure>> {
        self.driver.check(self, ctx)
    }

    fn turn<'a>(
        &'a self,
        turn: Turn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async {
            match (self.run(turn, ctx).await, ctx.fault()) {
                // A program that has bypassed the sandbox may still have had time to reply.
                (Err(_), Some(fault)) | (Ok(_), Some(fault @ Failure::Setup(_))) => Err(fault),
                (outcome, _) => outcome,
            }
        })
    }
}
