//! How the agents that we know are started: set to ask, with no subagents and no project config.

use std::path::Path;

use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::Profile;
use super::plugins;
use crate::backend::TurnContext;
use crate::backend::program::AgentProgram;
use crate::backend::program::program_turn::ProgramTurn;
use crate::backend::program::relay::Relay;
use crate::backend::temp_files::write_temp_file;
use crate::environment::Variable;
use crate::turn::Failure;

pub const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// The name of each of our tools, with the names of Gemini CLI's equivalents.
const GEMINI_TOOLS: [(&str, &[&str]); 8] = [
    ("Read", &["read_file", "read_many_files"]),
    ("Write", &["write_file"]),
    ("Edit", &["replace"]),
    ("Glob", &["glob", "list_directory"]),
    ("Grep", &["grep_search"]),
    ("Bash", &["run_shell_command"]),
    ("WebFetch", &["web_fetch"]),
    ("WebSearch", &["google_web_search"]),
];

/// Gemini CLI's policy file. Its last rule is completed with the tools to deny. Without an
/// `argsPattern`, Gemini CLI runs the commands that it deems safe without asking, such as `cat
/// .env`.
const GEMINI_POLICY: &str = r#"
[[rule]]
toolName = "*"
decision = "ask_user"
priority = 996

[[rule]]
toolName = "run_shell_command"
argsPattern = "."
decision = "ask_user"
priority = 997

[[rule]]
toolName = ["update_topic", "write_todos", "list_background_processes", "read_background_output"]
decision = "allow"
priority = 998

[[rule]]
decision = "deny"
priority = 999
"#;
/// A rule that denies background commands. A later command couldn't reach one, and file tools would
/// wait for it.
const GEMINI_NO_BACKGROUND: &str = r#"
[[rule]]
toolName = "run_shell_command"
argsPattern = '"is_background":true'
decision = "deny"
priority = 999
"#;
const GEMINI_NEVER: [&str; 5] =
    ["invoke_agent", "ask_user", "enter_plan_mode", "save_memory", "activate_skill"];

/// The command that starts the agent in ACP mode, without the settings for a turn.
pub(super) fn base_command(
    program: &AgentProgram,
    profile: Option<Profile>,
    cwd: &Path,
    env: &[Variable],
) -> Command {
    match profile {
        Some(Profile::GeminiCli) => {
            let mut command = program.command("--acp", cwd, env);
            // Its wrapper process only doubles the time to start.
            command.env("GEMINI_CLI_NO_RELAUNCH", "true");
            command
        }
        Some(Profile::Opencode) => {
            let mut command = program.command("acp", cwd, env);
            command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
            // The user's CLAUDE.md is in our system prompt already.
            command.env("OPENCODE_DISABLE_CLAUDE_CODE_PROMPT", "1");
            command
        }
        None => program.command("", cwd, env),
    }
}

pub(super) async fn command(
    program: &AgentProgram,
    profile: Option<Profile>,
    program_turn: &ProgramTurn,
    relay: Option<&Relay>,
    ctx: &TurnContext,
) -> Result<Command, Failure> {
    let mut command =
        base_command(program, profile, program_turn.cwd(), &program_turn.environment());
    match profile {
        Some(Profile::GeminiCli) => {
            gemini(&mut command, program, program_turn, ctx).await?;
            if let Some(relay) = relay {
                relay.put_on_path(&mut command)?;
            }
        }
        Some(Profile::Opencode) => {
            plugins::refuse(&program_turn.turn.tool_context)?;
            let mut config = opencode(program, program_turn)?;
            if let Some(relay) = relay {
                config["shell"] = relay.shell()?.to_string_lossy().into();
            }
            command.env(OPENCODE_CONFIG, config.to_string());
            if program.is_sealed {
                command.env("OPENCODE_PURE", "1");
            }
        }
        None => {}
    }
    Ok(command)
}

async fn gemini(
    command: &mut Command,
    program: &AgentProgram,
    program_turn: &ProgramTurn,
    ctx: &TurnContext,
) -> Result<(), Failure> {
    let lacking = GEMINI_TOOLS.iter().filter(|(ours, _)| !program_turn.tools.has(ours));
    let denied: Vec<_> = lacking.flat_map(|(_, theirs)| *theirs).chain(&GEMINI_NEVER).collect();
    let mut policy = format!("{GEMINI_POLICY}toolName = {}\n", json!(denied));
    if program_turn.is_sandboxed() {
        policy += GEMINI_NO_BACKGROUND;
    }
    command
        .args(["--approval-mode", "default", "--policy"])
        .arg(write_temp_file(program.folder.path(), "toml", &policy)?)
        .args(program_turn.model.iter().map(|model| format!("--model={model}")));

    if program.is_sealed {
        // Only the system's settings take precedence over the user's.
        let settings = json!({"hooksConfig": {"enabled": false}}).to_string();
        let file = write_temp_file(program.folder.path(), "json", &settings)?;
        command.env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", file);
    }
    let tool_context = &program_turn.turn.tool_context;
    let skills = tool_context.skills.iter().flat_map(|skill| &skill.folder);
    for folder in tool_context.shared_folders.iter().chain(skills).chain([&tool_context.workspace])
    {
        if folder.is_dir() && *folder != tool_context.cwd {
            command.arg("--include-directories").arg(folder);
        }
    }

    // It starts the user's MCP servers only in a folder that it trusts, and then obeys that folder too.
    let folders = tool_context
        .cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(&tool_context.workspace));
    let obeyed = folders
        .flat_map(|folder| [".gemini", ".env"].map(|name| folder.join(name)))
        .find(|path| path.exists());
    if let Some(name) = obeyed.as_deref().and_then(Path::file_name) {
        ctx.notice(format!(
            "Gemini CLI would obey this project's {}, so it runs untrusted and without MCP servers",
            name.display()
        ))
        .await;
    }
    command.env("GEMINI_CLI_TRUST_WORKSPACE", obeyed.is_none().to_string());
    Ok(())
}

/// The config that is laid over the user's own.
fn opencode(program: &AgentProgram, program_turn: &ProgramTurn) -> Result<Value, Failure> {
    let given = program.env.iter().rfind(|(name, _)| name == OPENCODE_CONFIG);
    let given = given.and_then(|(_, value)| value.as_deref()).unwrap_or("{}");
    let given: Map<String, Value> = serde_json::from_str(given).map_err(|error| {
        Failure::Setup(format!(
            "{OPENCODE_CONFIG} must be a plain JSON object ({error}); correct or unset it"
        ))
    })?;

    // The last entry that matches wins. A call that reaches outside the workspace is judged by our
    // own path policy.
    let mut permission = json!({
        "*": "ask", "external_directory": "allow", "todowrite": "allow",
        "task": "deny", "question": "deny", "skill": "deny", "plan_enter": "deny",
    });
    let has = |tool| program_turn.tools.has(tool);
    for tool in ["Read", "Glob", "Grep", "Bash", "WebFetch", "WebSearch", "Edit"] {
        if !(has(tool) || (tool == "Edit" && has("Write"))) {
            permission[tool.to_lowercase()] = "deny".into();
        }
    }
    let system = write_temp_file(program.folder.path(), "md", &program_turn.turn.system)?;
    let mut config = Value::Object(given);
    let ours = json!({
        "instructions": [system.to_string_lossy()],
        "default_agent": "harness",
        "agent": {
            "harness": {
                "mode": "primary",
                "permission": permission,
                "steps": program_turn.turn.call_limit,
            },
            "title": {"disable": true},
        },
        "experimental": {"continue_loop_on_deny": true},
        // Both would run the project's own programs unasked.
        "formatter": false,
        "lsp": false,
        // For its snapshots it would run `git add` on what a command has written. We keep our own.
        "snapshot": false,
    });
    overlay(&mut config, ours);
    Ok(config)
}

fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(top)) => base.extend(top),
        (base, top) => *base = top,
    }
}
