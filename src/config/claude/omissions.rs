//! Finds what the user has configured for other programs that is ignored here, or applies only to
//! some backends. `doctor` shows the list.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::files::ClaudeFiles;
use crate::config::Locations;
use crate::config::front_matter::Header;
use crate::engine::Agent;
use crate::permissions::Tool;
use crate::text::list;

/// Something that the user has set up, and that is left out.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Omission {
    /// The start of a sentence, such as "The plugin `kit`".
    pub what: String,
    pub file: PathBuf,
    pub why: String,
}

const ONLY_CLAUDE: &str = "this setting applies only to the backend `claude`";

/// The settings that change how an agent works, and that we don't take over. Each has a JSON
/// pointer, its name in a sentence, and the reason to give if it is in the user's own file.
const SETTINGS: &[(&str, &str, &str)] = &[
    ("/hooks", "The hooks", "only the backend `claude` runs them"),
    ("/env", "The variables under `env`", "only the backend `claude` sets them"),
    ("/outputStyle", "The output style", ONLY_CLAUDE),
    ("/claudeMdExcludes", "The list `claudeMdExcludes`", ONLY_CLAUDE),
    (
        "/language",
        "The `language`",
        "only the backend `claude` uses it; for the others, name the language in ~/.claude/CLAUDE.md",
    ),
    (
        "/model",
        "The `model`",
        "only the backend `claude` uses it; for the others, set `model` under [backends.NAME]",
    ),
    (
        "/effortLevel",
        "The `effortLevel`",
        "only the backend `claude` uses it; for the others, set `effort` under [backends.NAME]",
    ),
    ("/alwaysThinkingEnabled", "The `alwaysThinkingEnabled`", ONLY_CLAUDE),
    (
        "/permissions/defaultMode",
        "The `permissions.defaultMode`",
        "your permission rules and the sandbox decide which calls ask",
    ),
    (
        "/sandbox",
        "The `sandbox` settings",
        "commands run in harness-tui's sandbox, which is set up under [sandbox]",
    ),
];

/// The keys of an agent's header that Claude Code acts on and we don't. Each has its normalized
/// spelling, its usual spelling and the reason.
const AGENT_KEYS: &[(&str, &str, &str)] = &[
    ("hooks", "hooks", "an agent's own hooks aren't run"),
    ("mcpservers", "mcpServers", "define the servers under [mcp] or in .mcp.json"),
    ("memory", "memory", "agents keep notes with the Memory tool instead"),
    ("maxturns", "maxTurns", "`turns` under [limits] applies to every agent"),
    ("background", "background", "the team decides when an agent runs"),
    ("isolation", "isolation", "the run decides where an agent works"),
];

/// The tools that the built-in agent has besides those of [`Tool`] and of MCP servers.
const OTHER_BUILT_IN_TOOLS: &[&str] = &["BashOutput", "TodoWrite"];

impl Omission {
    pub(in crate::config) fn new(
        what: impl Into<String>,
        file: &Path,
        why: impl Into<String>,
    ) -> Self {
        Self { what: what.into(), file: file.to_owned(), why: why.into() }
    }
}

pub(in crate::config) fn of_settings_and_plugins(claude: &ClaudeFiles) -> Vec<Omission> {
    let mut found = Vec::new();
    for file in &claude.settings {
        let is_set = |pointer: &str| {
            file.json.pointer(pointer).is_some_and(|value| !value.is_null() && *value != json!({}))
        };
        for &(pointer, what, why) in SETTINGS.iter().filter(|(pointer, ..)| is_set(pointer)) {
            let why = match (pointer, file.in_project) {
                ("/hooks", true) => {
                    "they would run the worktree's files outside the sandbox; `workspace.check` can \
                     run formatters and linters"
                }
                ("/env", true) if claude.is_trusted(file) => {
                    "the backend `claude` gets only those for its login; set the others in your shell"
                }
                (_, true) => {
                    "of a project's settings, only rules, plugins and a trusted login are used"
                }
                (_, false) => why,
            };
            found.push(Omission::new(what, &file.path, why));
        }
        if is_set("/apiKeyHelper") && !claude.is_trusted(file) {
            let why = "it runs a command, so trust the project in Claude Code first";
            found.push(Omission::new("The `apiKeyHelper`", &file.path, why));
        }
        if file.json["permissions"].get("additionalDirectories").is_some() {
            let why = "agents stay in their workspace; `sandbox.read` lets them read other folders";
            found.push(Omission::new("The `additionalDirectories`", &file.path, why));
        }
    }
    for plugin in &claude.plugins {
        let parts = [
            ("hooks", "hooks/hooks.json", "hooks", "only the backend `claude` runs them"),
            ("lspServers", ".lsp.json", "language servers", "no agent has the LSP tool here"),
        ];
        for (_, _, what, why) in parts.into_iter().filter(|(key, usual, ..)| plugin.has(key, usual))
        {
            let what = format!("The {what} of the plugin `{}`", plugin.name);
            found.push(Omission::new(what, &plugin.root, why));
        }
    }
    found
}

/// The keys in an agent file's header that have no effect here, each with the reason.
pub(in crate::config) fn ignored_agent_keys(header: &Header) -> Vec<(&'static str, &'static str)> {
    let present = AGENT_KEYS.iter().filter(|(key, ..)| header.text(key).is_some());
    present.map(|&(_, spelling, why)| (spelling, why)).collect()
}

/// What an agent's file asks for and doesn't get: its `ignored_keys`, and the tools that the
/// built-in agent lacks.
pub(in crate::config) fn of_agent(agent: &Agent, ignored_keys: &[(&str, &str)]) -> Vec<Omission> {
    let omission = |what: &str, why: &str| {
        Omission::new(
            format!("The {what} of the agent `{}`", agent.name),
            Path::new(&agent.source),
            why,
        )
    };
    let mut found: Vec<_> =
        ignored_keys.iter().map(|(key, why)| omission(&format!("`{key}`"), why)).collect();

    let is_built_in = |tool: &str| {
        Tool::from_name(tool).is_some()
            || OTHER_BUILT_IN_TOOLS.contains(&tool)
            || tool.starts_with("mcp__")
    };
    let listed = agent.tools.allowed.iter().flatten().filter_map(|entry| entry.split('(').next());
    let lacking: Vec<_> = listed
        .map(str::trim)
        .filter(|tool| !is_built_in(tool))
        .map(|tool| format!("`{tool}`"))
        .collect();
    if !lacking.is_empty() {
        let noun = if lacking.len() == 1 { "tool" } else { "tools" };
        let why = format!("the built-in agent, which model APIs use, has no such {noun}");
        found.push(omission(&format!("{noun} {}", list(&lacking)), &why));
    }
    found
}

/// Lists the files that the user or the project has for Codex, Gemini CLI and opencode. Each is
/// either read only by that program's backend, or not used at all.
pub(in crate::config) fn of_other_programs(locations: &Locations) -> Vec<Omission> {
    let of_user = [
        (".codex/AGENTS.md", "Your instructions for Codex", "only the backend `codex` reads them"),
        (".codex/prompts", "Your prompts for Codex", "copy them to ~/.claude/commands to use them"),
        (".gemini/GEMINI.md", "Your instructions for Gemini CLI", "only `gemini-cli` reads them"),
    ];
    let off = "a project's settings can start programs outside the sandbox, so they stay off";
    let of_project = [
        (".codex/config.toml", "The project's settings for Codex", off),
        (".gemini/settings.json", "The project's settings for Gemini CLI", off),
        ("opencode.json", "The project's settings for opencode", off),
    ];
    let files = of_user.map(|(name, what, why)| (locations.home.join(name), what, why)).into_iter();
    let files =
        files.chain(of_project.map(|(name, what, why)| (locations.project.join(name), what, why)));
    let existing = files.filter(|(file, ..)| file.exists());
    existing.map(|(file, what, why)| Omission::new(what, &file, why)).collect()
}
