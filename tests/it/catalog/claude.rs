//! The programs' ready-made backends, and what is taken over from Claude Code's settings.

use harness_tui::config::Billing;
use harness_tui::permissions::Effect;
use serde_json::json;

use super::{load, user_config, warnings};
use crate::support::sandbox::Sandbox;

#[test]
fn a_projects_allow_rules_count_only_once_claude_code_trusts_it() {
    let sandbox = Sandbox::new();
    let rules = |allow: &[&str], ask: &[&str], deny: &[&str]| {
        json!({"model": "opus", "permissions": {"allow": allow, "ask": ask, "deny": deny}})
            .to_string()
    };
    let own = rules(
        &["Bash(make:*)", "Bash(git *)", "Artifact"],
        &["Bash(git push *)"],
        &["Read(*.sql)"],
    );
    sandbox.write(sandbox.home().join(".claude/settings.json"), own);
    sandbox.write(".claude/settings.local.json", rules(&["Bash(npm test)"], &[], &["WebFetch"]));
    let catalog = load(&sandbox);
    assert_eq!(
        catalog.config.permissions.written(Effect::Allow),
        ["Bash(make:*)", "Bash(git *)", "Artifact"]
    );
    assert_eq!(catalog.config.permissions.written(Effect::Ask), ["Bash(git push *)"]);
    assert_eq!(catalog.config.permissions.written(Effect::Deny), ["Read(*.sql)", "WebFetch"]);
    assert!(catalog.untrusted().is_none());

    let state = json!({"projects": {sandbox.project().to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    sandbox.write(sandbox.home().join(".claude.json"), state.to_string());
    assert_eq!(
        load(&sandbox).config.permissions.written(Effect::Allow),
        ["Bash(make:*)", "Bash(git *)", "Artifact", "Bash(npm test)"]
    );
}

#[test]
fn settings_that_may_hide_a_deny_or_ask_rule_stop_the_run() {
    let sandbox = Sandbox::new();
    let file = sandbox.home().join(".claude/settings.json");
    let stops = |place: &str, cause: &str| {
        let said = sandbox.exits(2, &["run", "A task", "--backend", "ollama", "--dry-run"]).stderr;
        assert!(said.contains(&format!("settings.json{place} ")) && said.contains(cause), "{said}");
    };
    for (rules, cause) in [
        ("oops", "can't be read"),
        (r#""deny": "Read(.env)""#, "can't be read"),
        (r#""deny": ["Read", "Read(.\/private/**"]"#, "must end with `)`"),
        (r#""ask": ["bash(rm *)"]"#, "did you mean `Bash`"),
    ] {
        sandbox.write(&file, format!("{{\n\"permissions\": {{\n{rules}\n}}}}"));
        stops(":3:", cause);
    }

    sandbox.write(&file, "{\"permissions\": {\n\"allow\": [\"Bash(make\", \"*\"]}}");
    let catalog = load(&sandbox);
    assert!(catalog.config.permissions.written(Effect::Allow).is_empty());
    assert!(warnings(&catalog, &file)[1].starts_with("2: the rule `Bash(make`"));

    std::fs::remove_file(&file).unwrap();
    std::fs::create_dir(&file).unwrap();
    stops(":", "not a regular file");
}

#[test]
fn a_projects_ask_rules_need_no_trust() {
    let sandbox = Sandbox::new();
    sandbox.write(".harness/config.toml", "[permissions]\nask = [\"Bash(git push *)\"]\n");
    let catalog = load(&sandbox);
    assert!(catalog.untrusted().is_none());
    assert_eq!(catalog.config.permissions.written(Effect::Ask), ["Bash(git push *)"]);
}

#[test]
fn a_projects_mcp_server_waits_for_trust() {
    let sandbox = Sandbox::new();
    sandbox.write(".harness/config.toml", "[mcp.theirs]\ncommand = [\"server\"]\n");
    let catalog = load(&sandbox);
    assert!(catalog.config.mcp.is_empty());
    catalog.untrusted().unwrap().accept(&sandbox.places()).unwrap();
    assert!(load(&sandbox).config.mcp.contains_key("theirs"));
}

#[test]
fn an_acp_agent_is_known_by_its_backend_or_its_program() {
    let sandbox = Sandbox::new();
    let tables = r#"
        backends.opencode.command = ["wrapper.sh"]
        backends.by-npx = { kind = "acp", command = ["npx", "@google/gemini-cli@0.72.0"] }
        backends.other = { kind = "acp", command = ["qwen", "--acp"] }
    "#;
    user_config(&sandbox, tables);
    let backends = load(&sandbox).config.backends;
    let kinds = ["opencode", "by-npx", "gemini-cli", "other"].map(|name| backends[name].kind.id);
    assert_eq!(kinds, ["opencode", "gemini-cli", "gemini-cli", "acp"]);

    assert_eq!(
        backends["claude"].billing(&|_| Some("set".into())),
        Billing::Key("ANTHROPIC_API_KEY".into())
    );
    assert_eq!(backends["claude"].billing(&|_| None), Billing::Login);
    assert_eq!(backends["ollama"].billing(&|_| Some("set".into())), Billing::Free);
}

#[test]
fn command_folders_are_those_of_callable_skills_and_enabled_plugins() {
    let sandbox = Sandbox::new();
    let write = |path: &str, text: &str| {
        let file = sandbox.write(sandbox.home().join(path), text);
        file.parent().unwrap().canonicalize().unwrap()
    };
    let ship =
        write(".claude/skills/ship/SKILL.md", "---\ndisable-model-invocation: true\n---\nGo.");
    write(".claude/skills/lore/SKILL.md", "---\nuser-invocable: false\n---\nKnow.");
    let [enabled, disabled] = ["on/s.sh", "off/s.sh"].map(|script| write(script, "true"));
    let plugins = json!({"on@m": [{"installPath": enabled}], "off@m": [{"installPath": disabled}]});
    write(".claude/plugins/installed_plugins.json", &json!({"plugins": plugins}).to_string());
    write(".claude/settings.json", r#"{"enabledPlugins": {"on@m": true, "off@m": false}}"#);
    assert_eq!(load(&sandbox).command_folders(), [ship, enabled]);
}
