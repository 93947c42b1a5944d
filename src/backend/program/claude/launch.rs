//! How Claude Code is started: set to ask, with no subagents and no project config.

use serde_json::json;
use tokio::process::Command;

use crate::backend::program::briefing::{Briefing, hand_over};
use crate::backend::program::{Program, door};
use crate::turn::Failure;

/// `--setting-sources user` keeps out a project's hooks, MCP servers and CLAUDE.md, and only those.
pub(super) const FLAGS: &str = "--output-format stream-json --input-format stream-json --verbose \
    --include-partial-messages --permission-prompt-tool stdio --permission-mode manual \
    --setting-sources user --system-prompt-snapshot off";

/// Its subagents, its way to ask and its own skills are left out: the hub has ours.
const TOOLS: [&str; 9] =
    ["Read", "Write", "Edit", "Glob", "Grep", "Bash", "NotebookEdit", "WebFetch", "WebSearch"];

const SWITCHES: [&str; 3] = [
    // The rules judge a command as if it started in the working folder.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR",
    // One that finishes would start a turn of its own.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // It would remember what a rewind has superseded.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
];

pub(super) fn command(
    program: &Program,
    briefing: &Briefing,
    fork: Option<&str>,
) -> Result<Command, Failure> {
    let (turn, folder) = (&briefing.turn, program.folder.path());
    let mut command = program.command("-p", briefing.cwd(), &briefing.environment());
    let tools: Vec<_> = TOOLS.into_iter().filter(|tool| briefing.tools.has(tool)).collect();
    // An ask rule beats the user's allow rules, so every call comes to our judge.
    let mut settings = json!({
        "permissions": {"ask": ["*"], "deny": briefing.tools.hidden()},
        "sandbox": {"autoAllowBashIfSandboxed": false},
    });
    if briefing.is_sandboxed() {
        // Its own sandbox would hold only the relay, and keep it from reaching the hub.
        settings["sandbox"]["enabled"] = false.into();
    }
    command
        .args(FLAGS.split(' '))
        .args(["--tools", &tools.join(","), "--settings", &settings.to_string()])
        .args(["--max-turns", &turn.call_limit.to_string()])
        .arg("--append-system-prompt-file")
        .arg(hand_over(folder, "md", &turn.system)?)
        .args(briefing.model.iter().map(|model| format!("--model={model}")))
        .envs(SWITCHES.map(|name| (name, "1")));
    let mut servers = program.claude_servers.clone();
    servers.extend(briefing.door.iter().map(|door| (door::SERVER.into(), door.server.clone())));
    if !servers.is_empty() {
        let folder = briefing.door.as_ref().map_or(folder, door::Door::folder);
        let servers = json!({"mcpServers": servers}).to_string();
        command.arg("--mcp-config").arg(hand_over(folder, "json", &servers)?);
    }
    if let Some(session) = fork {
        command.args([&format!("--resume={session}"), "--fork-session"]);
    }
    Ok(command)
}
