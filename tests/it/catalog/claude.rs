//! The programs' ready-made backends, and what is taken over from Claude Code's settings.

use harness_tui::catalog::{Payer, Profile};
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
    assert_eq!(catalog.config.permissions.allow, ["Bash(make:*)"]);
    assert_eq!(catalog.config.permissions.deny, ["Read(*.sql)", "WebFetch"]);
    assert!(catalog.untrusted().is_none());

    let state = json!({"projects": {sandbox.project().to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    sandbox.write(sandbox.home().join(".claude.json"), state.to_string());
    assert_eq!(load(&sandbox).config.permissions.allow, ["Bash(make:*)", "Bash(npm test)"]);

    let broken = sandbox.write(".claude/settings.json", "{\n\"permissions\": oops}");
    assert!(
        warnings(&load(&sandbox), &broken)[0].starts_with("2: its permission rules don't apply")
    );
}

#[test]
fn a_projects_mcp_server_waits_for_trust() {
    let sandbox = Sandbox::new();
    sandbox.write(".harness/config.toml", "[mcp.theirs]\ncommand = [\"server\"]\n");
    let catalog = load(&sandbox);
    assert!(catalog.config.mcp.is_empty());
    catalog.untrusted().unwrap().accept(&sandbox.places()).unwrap();
    assert_eq!(load(&sandbox).config.mcp["theirs"].command, ["server"]);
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
    let profiles = ["opencode", "by-npx", "gemini-cli", "other"].map(|name| backends[name].profile);
    assert_eq!(
        profiles,
        [Some(Profile::Opencode), Some(Profile::GeminiCli), Some(Profile::GeminiCli), None]
    );

    assert_eq!(backends["claude"].payer(|_| true), Payer::Key("ANTHROPIC_API_KEY".into()));
    assert_eq!(backends["claude"].payer(|_| false), Payer::Login);
    assert_eq!(backends["ollama"].payer(|_| true), Payer::Free);
}
