//! How Claude Code is started: set to ask, with no subagents and no project config.

use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt as _;
use tokio::process::Command;

use crate::backend::program::AgentProgram;
use crate::backend::program::program_turn::ProgramTurn;
use crate::backend::temp_files::write_temp_file;
use crate::environment::Variable;
use crate::text::decode;
use crate::tools::process::ProcessTree;
use crate::turn::Failure;

/// `--setting-sources user` keeps out a project's hooks, MCP servers and CLAUDE.md, and only those.
const FLAGS: &[&[&str]] = &[
    &["--output-format", "stream-json"],
    &["--input-format", "stream-json"],
    &["--verbose"],
    &["--include-partial-messages"],
    &["--permission-prompt-tool", "stdio"],
    &["--permission-mode", "manual"],
    &["--setting-sources", "user"],
    &["--system-prompt-snapshot", "off"],
];

/// The tools of Claude Code that an agent may get. Its subagents, questions and skills are left
/// out, because the hub provides those.
const TOOLS: [&str; 9] =
    ["Read", "Write", "Edit", "Glob", "Grep", "Bash", "NotebookEdit", "WebFetch", "WebSearch"];

const ENABLED_VARIABLES: [&str; 3] = [
    // The rules judge a command as if it started in the working folder.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR",
    // A background task that finishes would start a turn of its own.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // Automatic memory would keep what a rewind has superseded.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
];

pub(super) fn command(
    program: &AgentProgram,
    program_turn: &ProgramTurn,
    fork: Option<&str>,
) -> Result<Command, Failure> {
    let turn = &program_turn.turn;
    let folder = program.folder.path();
    let mut command = program.command("-p", program_turn.cwd(), &program_turn.environment());
    let tools: Vec<_> = TOOLS.into_iter().filter(|tool| program_turn.tools.has(tool)).collect();
    // An ask rule outranks the user's allow rules, so every call comes to our permission broker.
    let mut settings = Value::Object(program.claude.login_settings.clone());
    settings["permissions"] = json!({"ask": ["*"], "deny": program_turn.tools.read_deny_rules()});
    settings["sandbox"] = json!({"autoAllowBashIfSandboxed": false});
    if program_turn.is_sandboxed() {
        // Claude Code's own sandbox would confine only the relay, and keep it from reaching the
        // hub.
        settings["sandbox"]["enabled"] = false.into();
    }
    if program.is_sealed {
        settings["disableAllHooks"] = true.into();
        command.arg("--strict-mcp-config");
    }
    command
        .args(FLAGS.concat())
        .args(["--tools", &tools.join(","), "--settings"])
        .arg(write_temp_file(folder, "json", &settings.to_string())?)
        .args(["--max-turns", &turn.call_limit.to_string()])
        .arg("--append-system-prompt-file")
        .arg(write_temp_file(folder, "md", &turn.system)?)
        .args(program_turn.model.iter().map(|model| format!("--model={model}")))
        .args(program_turn.effort.iter().map(|effort| format!("--effort={effort}")))
        .envs(ENABLED_VARIABLES.map(|name| (name, "1")));
    let mut servers = program.claude.local_servers.clone();
    servers.extend(program_turn.servers.for_claude());
    if !servers.is_empty() {
        let servers = json!({"mcpServers": servers}).to_string();
        command.arg("--mcp-config").arg(write_temp_file(folder, "json", &servers)?);
    }
    if let Some(session) = fork {
        command.args([&format!("--resume={session}"), "--fork-session"]);
    }
    Ok(command)
}

/// The command that starts Claude Code only to check its login.
pub(super) fn for_check(program: &AgentProgram) -> Result<Command, Failure> {
    let folder = program.folder.path();
    let settings = Value::Object(program.claude.login_settings.clone()).to_string();
    let mut command = program.command("-p", folder, &[]);
    command.args(FLAGS.concat()).args(["--strict-mcp-config", "--no-session-persistence"]);
    command.arg("--settings").arg(write_temp_file(folder, "json", &settings)?);
    Ok(command)
}

/// What Claude Code prints for `--version`. An old version would exit at our other options before
/// it could report its version.
pub(super) async fn version(program: &AgentProgram, env: &[Variable]) -> String {
    let mut printed = Vec::new();
    let command = program.command("--version", program.folder.path(), env);
    // If it can't be started, the turn will say why.
    if let Ok(mut tree) = ProcessTree::spawn(command, Stdio::null())
        && let Some(stdout) = tree.stdout.take()
    {
        let mut stdout = stdout.take(1000);
        let _ =
            tokio::time::timeout(Duration::from_secs(20), stdout.read_to_end(&mut printed)).await;
    }
    decode(&printed).into_owned()
}
