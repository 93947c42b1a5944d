//! The built-in tools, and how the permission rules apply to their calls.
//!
//! A call has two phases. [`Toolbox::prepare`] checks it against the agent's tool list, the rules
//! and the files as they are now, and has no effect. The caller then asks the operator if the
//! [`PreparedCall`] needs that, and runs it. The same checks are available for the calls that an
//! agent program or an MCP server carries out itself.
//!
//! The file tools never leave the folders that the [`ToolContext`] opens, even through a symbolic
//! link. A command leaves no process behind. The size of every result is bounded, and errors are
//! worded for the model, with what to do next.
//!
//! This module never asks the operator itself, and knows nothing about backends.

mod args;
mod bash;
mod call;
mod external;
mod files;
pub mod http;
mod jobs;
mod memory;
pub mod process;
pub mod shell;
mod spec;
mod toolbox;
mod web;

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;

pub use bash::Script;
pub use call::{CANCELLED, CallPermission, CallReview, PreparedCall, ToolOutput};
pub use external::FileSnapshot;
pub use external::search::ExternalSearch;
pub use files::patch_filter::{FilteredPatch, PatchFilter};
pub use files::path_policy::configures_agents;
pub use files::secrets::{HEADER_BYTES, has_secret_name, is_example_name, starts_like_private_key};
pub use jobs::Jobs;
pub use spec::ToolSpec;
pub use toolbox::Toolbox;

use crate::config::{Instructions, Skill};
use crate::environment::Variable;
use crate::permissions::{Rules, ToolLimit};
use crate::sandbox::Sandbox;
use crate::store::memory::AgentMemory;

/// The text that replaces a known secret.
pub const REDACTED: &str = "[redacted]";

/// The approximate limit on a tool's output, in bytes.
pub const MAX_OUTPUT_BYTES: usize = 50_000;

/// Work that is put off until a command needs it, such as the project's set-up for an agent that
/// may never run a test.
pub type Preparation = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// The folders, rules and resources that determine what one step's tools may do.
#[derive(Clone)]
pub struct ToolContext {
    /// The worktree or checkout in which the step works. The file tools can't leave it, except for
    /// the other folders that this context names.
    pub workspace: PathBuf,
    /// The root of the user's own checkout, for which the rules are written. It differs from
    /// `workspace` when that is a worktree.
    pub checkout: PathBuf,
    /// The folder in which commands start and from which relative paths count. It is the workspace
    /// or a folder in it.
    pub cwd: PathBuf,
    /// The writable folders that steps share: the project's own `.agents/` and the run's
    /// blackboard.
    pub shared_folders: Vec<PathBuf>,
    /// Further folders that Read, Glob and Grep may open, but that no file tool may change. The
    /// rules still apply in them. A part that lies in `workspace` or `shared` stays writable.
    pub readable_folders: Vec<PathBuf>,
    /// The tools that the agent's file grants.
    pub limit: ToolLimit,
    /// The operator's rules, which all steps of a run share.
    pub rules: Arc<Rules>,
    /// The project's check command, which needs no permission.
    pub check: Option<String>,
    /// The skills that the Skill tool offers.
    pub skills: Vec<Arc<Skill>>,
    /// The source of the instruction files, such as `AGENTS.md`, that apply in each folder.
    pub instructions: Arc<Instructions>,
    /// The agent's view of the project's memory. Without it, the Memory tool isn't offered.
    pub memory: Option<AgentMemory>,
    /// Replaces known secrets by [`REDACTED`], in a tool's output and in what the memory stores.
    pub redact: Arc<dyn Fn(String) -> String + Send + Sync>,
    /// Changes to a child's environment, such as taking out the backends' keys.
    pub env: Vec<Variable>,
    /// The sandbox in which the Bash tool's commands run.
    pub sandbox: Option<Sandbox>,
    /// The work to await before each command that is not known to be read-only.
    pub preparation: Option<Preparation>,
}

impl ToolContext {
    /// The folder of the user's checkout that corresponds to `cwd`.
    pub fn cwd_in_checkout(&self) -> PathBuf {
        let inside = self.cwd.strip_prefix(&self.workspace).into_iter().flatten();
        self.checkout.iter().chain(inside).collect()
    }
}
