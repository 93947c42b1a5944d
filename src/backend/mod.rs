//! Runs agents: each backend is a model API or a program, behind the [`Backend`] trait.
//!
//! A backend runs one turn at a time, and reports its output, its spending and its permission
//! requests through a [`TurnContext`]. Each kind of backend has one descriptor, which is listed in
//! this file.
//!
//! A backend promises to report the cost of its model calls, to end all that it started when its
//! turn ends or is cancelled, and to sort each failure into a [`Failure`]. It never knows about
//! patterns or runs, and never decides whether a step is retried.

mod api;
mod command;
mod descriptor;
mod error_class;
mod folder_instructions;
mod loop_detector;
pub mod mcp;
mod price_source;
mod program;
pub mod sandbox_status;
mod script;
mod skill_files;
mod stdio;
mod temp_files;
mod todo;
mod tool_executor;
mod turn_context;
mod value_ext;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

pub use program::relay::wire::{RelayRequest, RelayResponse};
pub use turn_context::{TurnContext, TurnReport};

use self::descriptor::{Descriptor, OpenRequest};
pub use self::program::interactive::SessionRequest;
use crate::config::{BackendConfig, Config};
use crate::environment::{self, Lookup};
use crate::models::Effort;
use crate::text::{count, nearest};
use crate::tools::ToolContext;
use crate::turn::Content;
use crate::turn::{Failure, Reply};

/// Every kind of backend, in the order in which messages list them. Register a new one here.
static DESCRIPTORS: &[Descriptor] = &[
    api::descriptors::ANTHROPIC,
    api::descriptors::OPENAI,
    api::descriptors::GEMINI,
    api::descriptors::OLLAMA,
    program::claude::DESCRIPTOR,
    program::codex::DESCRIPTOR,
    program::acp::descriptors::ANY_AGENT,
    program::acp::descriptors::GEMINI_CLI,
    program::acp::descriptors::OPENCODE,
    command::DESCRIPTOR,
    script::DESCRIPTOR,
];

/// How long a backend may take for work that is not a turn.
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// Opens the backend that `config` calls `name`. This is quick, and doesn't use the network.
///
/// Keep the backend for the whole run, because its turns share their connections.
pub fn open(name: &str, config: &Config) -> Result<Arc<dyn Backend>, Failure> {
    open_with(name, config, &environment::process_variable)
}

/// Like [`open`], but reads variables from `env` instead of our own environment.
pub fn open_with(
    name: &str,
    config: &Config,
    env: Lookup<'_>,
) -> Result<Arc<dyn Backend>, Failure> {
    let backend = configured(name, config)?;
    (Descriptor::of(backend.kind).open)(&OpenRequest { name, backend, config, env })
}

fn configured<'a>(name: &str, config: &'a Config) -> Result<&'a BackendConfig, Failure> {
    config.backends.get(name).ok_or_else(|| {
        let backend_names: Vec<_> = config.backends.keys().map(String::as_str).collect();
        Failure::Setup(match nearest(name, backend_names.iter().copied()) {
            Some(near) => format!("there is no backend `{name}`; did you mean `{near}`?"),
            None => {
                format!("there is no backend `{name}`; choose from {}", backend_names.join(", "))
            }
        })
    })
}

/// Fails unless [`open_session`] can open the sessions of the backend `name`.
pub fn ensure_interactive(name: &str, config: &Config) -> Result<(), Failure> {
    let descriptor = Descriptor::of(configured(name, config)?.kind);
    descriptor.open_session.map(drop).ok_or_else(|| not_interactive(name))
}

/// Runs a backend's own program on the terminal, with a fork of a conversation, until the operator
/// leaves it. Returns the handle of the conversation as it is then, or `None` if they added nothing
/// to it.
///
/// This blocks, and must be called within a tokio runtime.
pub fn open_session(
    name: &str,
    config: &Config,
    request: &SessionRequest<'_>,
) -> Result<Option<String>, Failure> {
    let backend = configured(name, config)?;
    let open = Descriptor::of(backend.kind).open_session.ok_or_else(|| not_interactive(name))?;
    open(&OpenRequest { name, backend, config, env: &environment::process_variable }, request)
}

fn not_interactive(name: &str) -> Failure {
    Failure::Setup(format!(
        "only sessions of Claude Code and Codex can be opened, and this step is on `{name}`; send its agent a message instead"
    ))
}

/// Checks whether a backend is ready for a turn, and describes what was found. This spends nothing.
pub async fn check(name: &str, config: &Config) -> Result<String, Failure> {
    let backend = open(name, config)?;
    outside_turn(|ctx| async move { backend.check(&ctx).await }).await
}

/// Runs `query` with a time limit, and with a context whose reports nobody reads.
async fn outside_turn<T, F>(query: impl FnOnce(TurnContext) -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let (reports, _unread) = mpsc::channel(64);
    let ctx = TurnContext::new(reports, watch::channel(Vec::new()).1, CancellationToken::new());
    tokio::time::timeout(QUERY_TIMEOUT, query(ctx)).await.unwrap_or_else(|_| {
        Err(Failure::Fault(format!("no answer in {QUERY_TIMEOUT:?}; try it by itself")))
    })
}

/// The failure for a turn that has used up its model calls without a final reply.
fn call_limit_failure(call_limit: usize) -> Failure {
    Failure::Fault(format!(
        "the agent hadn't finished after {}; split the task, or raise `turns` under [limits]",
        count(call_limit, "model call")
    ))
}

/// Something that can run an agent's turn: a model API, an agent program or a script.
pub trait Backend: Send + Sync {
    /// The model that a turn would use if its agent asked for `wanted`.
    fn model(&self, wanted: Option<&str>) -> Option<String>;

    /// Finds out, without spending anything, whether a turn could start. Says what it found.
    fn check<'a>(&'a self, ctx: &'a TurnContext) -> BoxFuture<'a, Result<String, Failure>>;

    /// Lets an agent work until it has a final reply.
    ///
    /// Once the context's token is cancelled, this ends whatever it started and returns
    /// [`Failure::Cancelled`].
    fn turn<'a>(
        &'a self,
        turn: Turn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>>;
}

/// The input of one turn, in which an agent works on a prompt until it has a final reply.
pub struct Turn {
    pub agent: String,
    /// The model, as the agent's file or the operator wrote it. It may be an alias.
    pub model: Option<String>,
    /// The effort that the agent's file or the operator set. Otherwise the backend's setting
    /// applies.
    pub effort: Option<Effort>,
    pub system: String,
    /// The start of the conversation's first prompt, if other agents' prompts start the same way.
    /// A backend may arrange for its provider to cache it.
    pub shared_prefix: Option<String>,
    /// The conversation so far, oldest first.
    pub history: Vec<Exchange>,
    pub prompt: Content,
    /// How many turns this agent began in this run before this one.
    pub ordinal: usize,
    /// The most model calls that the turn may make.
    pub call_limit: usize,
    /// Where the agent works, and which tools and permissions it has.
    pub tool_context: ToolContext,
}

/// An earlier turn of the same conversation.
#[derive(Clone)]
pub struct Exchange {
    pub prompt: Content,
    pub reply: String,
    /// That turn's [`Reply::conversation`], if this same backend ran it.
    pub conversation: Option<String>,
}
