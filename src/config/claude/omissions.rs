//! The parts of the user's set-up for other programs that agents don't get here, for `doctor`.

use std::path::{Path, PathBuf};

use super::files::ClaudeFiles;
use crate::config::Locations;

/// Something that the user has set up, and that is left out.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Omission {
    /// The start of a sentence, such as "The plugin `kit`".
    pub what: String,
    pub file: PathBuf,
    pub why: String,
}

const ONLY_CLAUDE: &str = "only the backend `claude` uses that";

/// The settings that change how an agent works, and that nothing of ours takes over.
const SETTINGS: &[(&str, &str)] = &[
    ("hooks", "The hooks"),
    ("env", "The variables under `env`"),
    ("outputStyle", "The output style"),
    ("claudeMdExcludes", "The list `claudeMdExcludes`"),
];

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
        let is_set = |key: &str| file.json.get(key).is_some_and(|it| *it != serde_json::json!({}));
        for &(key, what) in SETTINGS.iter().filter(|(key, _)| is_set(key)) {
            let why = match (key, file.in_project) {
                ("hooks", true) => {
                    "they would run the worktree's files outside the sandbox; `workspace.check` can \
                     run formatters and linters"
                }
                ("env", true) if claude.is_trusted(file) => {
                    "the backend `claude` gets only those for its login; set the others in your shell"
                }
                (_, true) => {
                    "of a project's settings, only rules, plugins and a trusted login are used"
                }
                (_, false) => ONLY_CLAUDE,
            };
            found.push(Omission::new(what, &file.path, why));
        }
        if is_set("apiKeyHelper") && !claude.is_trusted(file) {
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
            ("hooks", "hooks/hooks.json", "hooks", ONLY_CLAUDE),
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

/// The files of other programs that exist, and that only those programs read, or none does.
pub(in crate::config) fn of_other_programs(places: &Locations) -> Vec<Omission> {
    let own = [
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
    let files = own.map(|(name, what, why)| (places.home.join(name), what, why)).into_iter();
    let files =
        files.chain(of_project.map(|(name, what, why)| (places.project.join(name), what, why)));
    let existing = files.filter(|(file, ..)| file.exists());
    existing.map(|(file, what, why)| Omission::new(what, &file, why)).collect()
}
