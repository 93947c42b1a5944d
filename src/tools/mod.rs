//! The built-in tools and the permission rules. Knows nothing about backends.

use std::path::PathBuf;
use std::sync::Arc;

use crate::catalog::{Skill, ToolLimit};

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
    /// The project's check command, which needs no permission.
    pub check: Option<String>,
    /// What the Skill tool offers.
    pub skills: Vec<Arc<Skill>>,
    /// Changes to a child's environment; `None` removes the variable, as for the backends' keys.
    pub env: Vec<(String, Option<String>)>,
}
