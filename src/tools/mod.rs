//! The built-in tools and the permission rules. Knows nothing about backends.

mod args;
mod bash;
mod edit;
mod fence;
mod fetch;
mod foreign;
mod grant;
pub mod http;
mod memory;
pub mod process;
mod read;
mod rules;
mod search;
pub mod shell;
mod spec;
mod toolbox;
mod walk;

use std::path::PathBuf;
use std::sync::Arc;

pub use foreign::{Original, Ruling};
pub use grant::{access, granted};
pub use memory::Recall;
pub use rules::{BadRule, Rule, Rules};
pub use spec::Spec;
pub use toolbox::{Call, Clearance, Output, Toolbox};

use crate::catalog::{Skill, ToolLimit};

/// About how many bytes a tool gives back at most.
pub const OUTPUT_LIMIT: usize = 50_000;

/// Everything that bounds what one step may do.
#[derive(Clone)]
pub struct Scope {
    /// The checkout. File tools can't leave it, except for the folders below.
    pub workspace: PathBuf,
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
    /// What the Memory tool reaches.
    pub memory: Option<Recall>,
    /// Changes to a child's environment; `None` removes the variable, as for the backends' keys.
    pub env: Vec<(String, Option<String>)>,
}
