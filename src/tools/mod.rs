//! The built-in tools, and how the rules judge their calls. Knows nothing about backends.

mod args;
mod bash;
mod call;
mod capture;
mod edit;
mod fence;
mod fetch;
mod foreign;
mod foreign_search;
mod html;
pub mod http;
mod jobs;
mod memory;
mod patch;
pub mod process;
mod read;
mod search;
mod secrets;
pub mod shell;
mod spec;
mod toolbox;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;

pub use call::{CANCELLED, CallPermission, PreparedCall, Ruling, ToolOutput};
pub use fence::steers_agents;
pub use foreign::Original;
pub use foreign_search::ForeignSearch;
pub use jobs::Jobs;
pub use patch::{FilteredPatch, PatchFilter};
pub use spec::ToolSpec;
pub use toolbox::Toolbox;

use crate::config::{Instructions, Skill};
use crate::environment::Variable;
use crate::permissions::{Rules, ToolLimit};
use crate::sandbox::Sandbox;
use crate::store::memory::AgentMemory;

/// What stands in the place of a known secret.
pub const REDACTED: &str = "[redacted]";

/// About how many bytes a tool gives back at most.
pub const OUTPUT_LIMIT: usize = 50_000;

/// Work that is put off until a command needs it, such as the set-up for an agent that may never
/// run a test.
pub type Preparation = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// Everything that bounds what one step may do.
#[derive(Clone)]
pub struct ToolContext {
    /// The worktree or checkout. File tools can't leave it, except for the folders below.
    pub workspace: PathBuf,
    /// The top of the user's own files, for which the rules are written. It differs from
    /// `workspace` when that is a worktree.
    pub checkout: PathBuf,
    /// Where commands start and relative paths count from: the workspace or a folder in it.
    pub cwd: PathBuf,
    /// The live `.agents/` and the run's blackboard.
    pub shared: Vec<PathBuf>,
    pub limit: ToolLimit,
    /// The operator's rules, which all steps of a run share.
    pub rules: Arc<Rules>,
    /// The project's check command, which needs no permission.
    pub check: Option<String>,
    /// What the Skill tool offers.
    pub skills: Vec<Arc<Skill>>,
    /// Where the instructions for each folder are looked up.
    pub instructions: Arc<Instructions>,
    /// What the Memory tool reaches.
    pub memory: Option<AgentMemory>,
    /// Replaces known secrets by [`REDACTED`], in a tool's output and in what the memory stores.
    pub redact: Arc<dyn Fn(String) -> String + Send + Sync>,
    /// Changes to a child's environment, such as taking out the backends' keys.
    pub env: Vec<Variable>,
    /// What the Bash tool's commands run in.
    pub sandbox: Option<Sandbox>,
    /// Is awaited before each command that does more than plainly read.
    pub preparation: Option<Preparation>,
}

impl ToolContext {
    /// The folder of the user's checkout that corresponds to `cwd`.
    pub fn cwd_in_checkout(&self) -> PathBuf {
        let inside = self.cwd.strip_prefix(&self.workspace).into_iter().flatten();
        self.checkout.iter().chain(inside).collect()
    }
}
