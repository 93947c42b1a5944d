//! A file of a cloned project, read as its config, a team, an agent and a skill.

#![no_main]

use std::fs;

use harness_tui::config::{Catalog, Locations};

const FILES: [&str; 7] = [
    ".harness/config.toml",
    ".harness/teams/sample.toml",
    ".claude/agents/sample.md",
    ".claude/skills/sample/SKILL.md",
    ".claude/settings.json",
    ".codex/agents/sample.toml",
    ".mcp.json",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let root = tempfile::tempdir().unwrap();
    let [project, home, config, state] =
        ["project", "home", "config", "state"].map(|name| root.path().join(name));
    for file in FILES.map(|file| project.join(file)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }
    let locations = Locations { project, home, config, state, claude_config: None };
    let catalog = Catalog::load_unchecked(locations, None);
    let _ = catalog.ensure_valid();
    let _ = catalog.resolve_team("sample");
    let _ = (catalog.agents(), catalog.skills());
});
