//! Keeps opencode from executing a project's plugins.
//!
//! It imports them when a session opens, even with `OPENCODE_DISABLE_PROJECT_CONFIG`, and has no
//! other switch for that. They would run outside the sandbox, whoever wrote them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::text::decode;
use crate::tools::ToolContext;
use crate::turn::Failure;

const PLUGIN_FOLDERS: [&str; 2] = [".opencode/plugin", ".opencode/plugins"];
const CONFIG_FILES: [&str; 4] =
    ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
const CONFIG_BYTES: u64 = 1 << 20;

/// Fails if opencode would find a plugin in the workspace.
pub(super) fn refuse(tool_context: &ToolContext) -> Result<(), Failure> {
    let mut folders = tool_context
        .cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(&tool_context.workspace));
    let Some(found) = folders.find_map(plugin_source) else { return Ok(()) };
    Err(Failure::Setup(format!(
        "opencode would run the plugins of `{}` outside the sandbox, and can't be told not to; \
         move them to your own config for opencode, or use another backend",
        found.strip_prefix(&tool_context.workspace).unwrap_or(&found).display()
    )))
}

fn plugin_source(folder: &Path) -> Option<PathBuf> {
    let has_entries =
        |path: &PathBuf| path.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let plugins = PLUGIN_FOLDERS.map(|name| folder.join(name)).into_iter().find(has_entries);
    plugins.or_else(|| {
        CONFIG_FILES.map(|name| folder.join(name)).into_iter().find(|file| may_name_plugins(file))
    })
}

/// Whether a config file may name plugins. It may have comments, so we search its text instead of
/// parsing it. A Unicode escape could spell a key's letters, so that counts too.
fn may_name_plugins(config: &Path) -> bool {
    let Ok(about) = config.metadata() else { return false };
    if !about.is_file() || about.len() > CONFIG_BYTES {
        return true;
    }
    let bytes = fs::read(config).unwrap_or_default();
    let text = decode(&bytes);
    ["\"plugin\"", "\"plugins\"", "\\u006", "\\u007"].iter().any(|part| text.contains(part))
}
