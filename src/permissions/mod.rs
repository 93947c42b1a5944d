//! What agents may use: the operator's permission rules, and each agent's own list of tools.
//!
//! This module parses rules in Claude Code's syntax, and says whether a rule covers a command, a
//! path, a host or a tool. Where a rule can be read in two ways, a deny or ask rule gets the wider
//! reading and an allow rule the narrower. A rule that is malformed is an error, except in an
//! agent's tool list, where it grants nothing.
//!
//! This module never runs anything and never asks the operator. The `tools` and `sandbox` modules
//! apply the rules.

mod command;
mod grant;
mod host;
mod path;
mod rule;
mod set;
mod tool;

pub(crate) use grant::Grant;
pub use grant::{ToolLimit, access, granted};
pub use host::HostPattern;
pub(crate) use host::normalize_host;
pub(crate) use path::RuleRoots;
pub use rule::{Effect, Rule, RuleError};
pub(crate) use rule::{api_safe_name, matches_wildcard};
pub use set::{Rules, WrittenRules};
pub(crate) use tool::Tool;
