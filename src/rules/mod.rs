//! What agents may use: the operator's permission rules, and each agent's own list of tools.

mod grant;
mod rule;
mod tool;

pub(crate) use grant::Grant;
pub use grant::{ToolLimit, access, granted};
pub(crate) use rule::wildcard;
pub use rule::{BadRule, Permissions, Rule, Rules};
pub(crate) use tool::Tool;
