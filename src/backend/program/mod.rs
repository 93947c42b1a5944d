//! Agent programs with tools of their own: Claude Code, Codex and whatever speaks ACP.
//!
//! A turn is one process. It forks the session of the turn before, so that no session that a
//! reply names ever changes; where that can't be done, it is told the exchanges so far.

mod acp;
mod act;
mod briefing;
mod claude;
mod codex;
pub(super) mod door;
mod environment;
pub(super) mod isolation;
pub(super) mod relay;
mod trouble;
mod warden;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Map, Value};
use tempfile::TempDir;
use tokio::process::Command;

use self::briefing::Briefing;
use super::api::{self, Protocol};
use super::stdio::{self, Child, Label};
use super::{Backend, Link, Turn};
use crate::catalog::{BackendConfig, BackendKind, Config, Payer, Price, Profile};
use crate::environment::Variable;
use crate::turn::{Failure, Pricing, Reply, Usage};

/// Longer than the longest command that a program lets its model wait for.
const STALL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub struct Program {
    label: Label,
    config: BackendConfig,
    prices: BTreeMap<String, Price>,
    payer: Payer,
    /// Takes away every backend's key, and then sets what is this one's own.
    env: Vec<Variable>,
    claude_servers: Map<String, Value>,
    /// Holds what is handed over by file. One for the run, so that prompts which name it can be cached.
    folder: TempDir,
}

impl Program {
    pub fn new(
        name: &str,
        backend: &BackendConfig,
        config: &Config,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Failure> {
        let lookup = |variable: &str| lookup(variable).filter(|value| !value.is_empty());
        let keys = config.backends.values().flat_map(BackendConfig::key_variables);
        let mut env: Vec<_> = keys.map(|key| (key.to_owned(), None)).collect();
        env.extend(backend.key_variables().map(|key| (key.to_owned(), lookup(key))));
        let usual = match (backend.kind, backend.profile) {
            (BackendKind::Claude, _) => Some("ANTHROPIC_API_KEY"),
            (_, Some(Profile::GeminiCli)) => Some("GEMINI_API_KEY"),
            _ => None,
        };
        env.extend(
            usual.map(|usual| (usual.into(), backend.api_key_env.as_deref().and_then(lookup))),
        );
        env.push((
            acp::OPENCODE_CONFIG.into(),
            lookup(acp::OPENCODE_CONFIG).filter(|_| backend.profile == Some(Profile::Opencode)),
        ));
        env.extend(backend.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))));
        let program = backend.command.first().cloned().unwrap_or_default();
        Ok(Self {
            label: Label { program, table: format!("[backends.{name}]") },
            config: backend.clone(),
            prices: config.prices.clone(),
            payer: backend.payer(|variable| lookup(variable).is_some()),
            env,
            claude_servers: config.claude_servers.clone(),
            folder: TempDir::with_prefix("harness-").map_err(briefing::unwritable)?,
        })
    }

    async fn run(&self, turn: Turn, link: &Link) -> Result<Reply, Failure> {
        if let Some(wanted) = turn.model.as_deref().filter(|name| self.is_foreign(name)) {
            let program = &self.label.program;
            link.notice(format!(
                "`{wanted}` is another vendor's model; `{program}` uses its default"
            ))
            .await;
        }
        let briefing = Briefing::new(self, turn, link).await?;
        let outcome = match self.config.kind {
            BackendKind::Claude => claude::turn(self, &briefing, link).await,
            BackendKind::Codex => codex::turn(self, &briefing, link).await,
            _ => acp::turn(self, &briefing, link).await,
        };
        outcome.map_err(
            |failure| if link.cancel().is_cancelled() { Failure::Cancelled } else { failure },
        )
    }

    fn is_foreign(&self, name: &str) -> bool {
        let alias = api::ALIASES.into_iter().find(|alias| alias.eq_ignore_ascii_case(name));
        match (alias, self.config.kind, self.config.profile) {
            (Some("inherit"), ..) | (Some(_), BackendKind::Claude, _) => false,
            (Some(alias), ..) => !self.config.models.contains_key(alias),
            (None, BackendKind::Claude, _) => api::is_foreign(name, Protocol::Anthropic),
            (None, BackendKind::Codex, _) => api::is_foreign(name, Protocol::OpenAi),
            (None, _, Some(Profile::GeminiCli)) => api::is_foreign(name, Protocol::Gemini),
            (None, ..) => false,
        }
    }

    /// The configured command, with `word` unless the user has written that too.
    fn command(&self, word: &str, cwd: &Path, env: &[Variable]) -> Command {
        let mut command = stdio::command(&self.config.command, cwd, &[env, &self.env].concat());
        if !word.is_empty() && !self.config.command.iter().any(|written| written == word) {
            command.arg(word);
        }
        command
    }

    fn start<'a>(&self, command: Command, link: &'a Link) -> Result<Child<'a>, Failure> {
        let patience = self.config.stall_timeout.unwrap_or(STALL_TIMEOUT);
        Child::start(command, self.label.clone(), patience, link)
    }

    /// The failure for a command that the program ran itself, although it should have left it to us.
    fn bypassed_the_sandbox(&self) -> Failure {
        let Label { program, table } = &self.label;
        Failure::Setup(format!(
            "`{program}` ran a command outside the sandbox, so this step was stopped; check what the \
             command did. A wrapper in `command` under {table}, a hook or an untested version of \
             the program can cause this. With `enabled = false` under [sandbox], commands ask instead"
        ))
    }

    /// How far dollars can be trusted, unless the program says what pays.
    fn pricing(&self) -> Pricing {
        if self.payer == Payer::Login { Pricing::Covered } else { Pricing::Known }
    }

    fn bill(&self, model: &str, tokens: Usage) -> Usage {
        api::bill(model, &self.prices, tokens)
    }
}

impl Backend for Program {
    /// `None` leaves it to the program.
    fn model(&self, wanted: Option<&str>) -> Option<String> {
        let mapped = |name: &str| match self.config.models.get(&name.to_lowercase()) {
            Some(model) => Some(model.clone()),
            None => (!name.eq_ignore_ascii_case("inherit")).then(|| name.to_owned()),
        };
        let own = wanted.filter(|name| !self.is_foreign(name)).and_then(mapped);
        own.or_else(|| self.config.model.as_deref().and_then(mapped))
    }

    fn check<'a>(&'a self, link: &'a Link) -> BoxFuture<'a, Result<String, Failure>> {
        match self.config.kind {
            BackendKind::Claude => Box::pin(claude::check(self, link)),
            BackendKind::Codex => Box::pin(codex::check(self, link)),
            _ => Box::pin(acp::check(self, link)),
        }
    }

    fn turn<'a>(&'a self, turn: Turn, link: &'a Link) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async {
            match (self.run(turn, link).await, link.fault()) {
                // A program that has bypassed the sandbox may still have had time to reply.
                (Err(_), Some(fault)) | (Ok(_), Some(fault @ Failure::Setup(_))) => Err(fault),
                (outcome, _) => outcome,
            }
        })
    }
}
