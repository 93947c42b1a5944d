//! What agents may use: the operator's permission rules, and each agent's own list of tools.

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
pub(crate) use path::Roots;
pub use rule::{BadRule, Effect, Rule};
pub(crate) use rule::{api_safe_name, wildcard};
pub use set::{Permissions, Rules};
pub(crate) use tool::Tool;
