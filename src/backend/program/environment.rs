//! The environment of an agent program or an MCP server, while commands run in our sandbox.
//!
//! The program itself runs outside the sandbox, in a folder that its commands can write. It must
//! therefore not execute anything that it finds in that folder.

use std::env;
use std::path::PathBuf;

use crate::environment::Variable;
use crate::tools::ToolContext;

/// The variables that list folders in which programs and modules are looked up.
const SEARCH_PATHS: [&str; 3] = ["PATH", "PYTHONPATH", "NODE_PATH"];

/// Overrides the settings in `.git/config` that make an ordinary git command start a program.
const GIT_SETTINGS: [(&str, &str); 2] =
    [("core.fsmonitor", "false"), ("core.hooksPath", "/dev/null")];

/// The changes to the environment of the program itself. Its commands get [`ToolContext::env`]
/// instead.
pub fn outside_the_sandbox(tool_context: &ToolContext) -> Vec<Variable> {
    let current = |name: &str| match tool_context.env.iter().rfind(|(changed, _)| changed == name) {
        Some((_, value)) => value.clone(),
        None => env::var(name).ok(),
    };
    let mut changes = tool_context.env.clone();
    for name in SEARCH_PATHS {
        if let Some(value) = current(name) {
            changes.push((name.to_owned(), without_workspace(&value, tool_context)));
        }
    }
    // To fetch a missing object, git would start the programs that `.git/config` names.
    changes.push(("GIT_NO_LAZY_FETCH".into(), Some("1".into())));
    let first: u16 = current("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    let first = usize::from(first);
    for (number, (key, value)) in (first..).zip(GIT_SETTINGS) {
        changes.push((format!("GIT_CONFIG_KEY_{number}"), Some(key.to_owned())));
        changes.push((format!("GIT_CONFIG_VALUE_{number}"), Some(value.to_owned())));
    }
    changes.push(("GIT_CONFIG_COUNT".into(), Some((first + GIT_SETTINGS.len()).to_string())));
    changes
}

/// Points the entries of a search path that lie in the worktree at the user's checkout. Relative
/// entries are dropped, because they count from the worktree.
fn without_workspace(search_path: &str, tool_context: &ToolContext) -> Option<String> {
    let in_checkout = |entry: PathBuf| match entry.strip_prefix(&tool_context.workspace) {
        Ok(relative) => tool_context.checkout.join(relative),
        Err(_) => entry,
    };
    let entries = env::split_paths(search_path).filter(|entry| entry.is_absolute());
    let joined = env::join_paths(entries.map(in_checkout)).ok()?.into_string().ok()?;
    (!joined.is_empty()).then_some(joined)
}
