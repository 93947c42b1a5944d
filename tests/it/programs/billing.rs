//! A budget holds on the real programs, for each way of paying.

use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use super::rig::{Agent, Rig, assert_has, assert_lacks};
use crate::support::model::Answer;

const CALLS: usize = 12;

/// A rig whose agent makes a dozen calls. Each counts 20,000 tokens of input, 10,000 cached and 4,000
/// of output, and no price is configured. `table` goes into the program's table in our config.
fn spending(agent: Agent, table: &str) -> Rig {
    let rig = Rig::new(agent);
    let backend = agent.backend();
    rig.sandbox.config(&format!("backend = '{backend}'\n[backends.{backend}]\n{table}"));
    let calls = (0..CALLS).map(|number| agent.runs(&format!("echo {number}")).scaled(200));
    rig.script(calls.chain([Answer::text("Done.")]));
    rig
}

/// The rig's agent is stopped by a budget that `calls` of its calls use up, within two more calls.
#[track_caller]
fn assert_held(rig: &Rig, usd: f64, calls: usize) {
    let ran = rig.start(&["--budget", &usd.to_string()]).finish(3);
    let made = rig.requests().len();
    assert!((calls..=calls + 2).contains(&made), "{made} calls\n{}", ran.stderr);
    assert_eq!(rig.shown()["asks"].as_array().unwrap().len(), 1, "{}", ran.stderr);
}

/// Checks the default budget, which doesn't limit a subscription.
#[track_caller]
fn assert_counts_by_default(rig: &Rig, counts: bool) {
    rig.script([Answer::text("Done.")]);
    rig.complete(&[]);
    let run = rig.run();
    assert!(run.usage.usd > 0.0);
    assert_eq!(run.budget_usd().is_some(), counts);
}

fn log_in_to_claude(rig: &Rig) {
    let login = json!({
        "accessToken": "dummy-token",
        "refreshToken": "dummy-token",
        "expiresAt": 4_000_000_000_000_u64,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    });
    let file = rig.sandbox.home().join(".claude/.credentials.json");
    rig.sandbox.write(file, json!({"claudeAiOauth": login}).to_string());
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_code_is_held_on_a_key_a_bearer_token_and_a_cloud() {
    let vertex = |url: &str| {
        vec![
            ("CLAUDE_CODE_USE_VERTEX", "1".to_owned()),
            ("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1".to_owned()),
            ("CLOUD_ML_REGION", "global".to_owned()),
            ("ANTHROPIC_VERTEX_PROJECT_ID", "dummy".to_owned()),
            ("ANTHROPIC_VERTEX_BASE_URL", format!("{url}/v1")),
        ]
    };
    for way in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "vertex"] {
        let mut rig = spending(Agent::Claude, "model = 'claude-opus-5-6'");
        log_in_to_claude(&rig);
        rig.sandbox.env("ANTHROPIC_API_KEY", "");
        let variables = if way == "vertex" {
            vertex(&rig.model.url())
        } else {
            vec![(way, "dummy-key".into())]
        };
        for (name, value) in variables {
            rig.sandbox.env(name, &value);
        }
        // A call costs $0.162.
        assert_held(&rig, 0.4, 3);
        assert_counts_by_default(&rig, true);
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_code_on_a_subscription_is_held_only_by_a_budget_that_is_set() {
    let mut rig = spending(Agent::Claude, "model = 'opus'");
    log_in_to_claude(&rig);
    rig.sandbox.env("ANTHROPIC_API_KEY", "");
    assert_held(&rig, 0.4, 3);
    assert_counts_by_default(&rig, false);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_code_is_held_on_a_model_that_only_it_can_price() {
    let rig = spending(Agent::Claude, "model = 'house-model'");
    assert_held(&rig, 0.01, 1);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_code_uses_the_key_helper_of_a_trusted_project() {
    let mut rig = spending(Agent::Claude, "model = 'opus'");
    rig.sandbox.env("ANTHROPIC_API_KEY", "");
    rig.sandbox.write("key.txt", "dummy-key-from-helper");
    rig.sandbox.write(".claude/settings.json", r#"{"apiKeyHelper": "cat key.txt"}"#);
    assert_has(&rig.start(&[]).finish(1).stderr, "trusted it");
    let project = rig.sandbox.project();
    let state = json!({"projects": {project.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    rig.sandbox.write(rig.sandbox.home().join(".claude.json"), state.to_string());
    assert_held(&rig, 0.4, 3);
    assert_eq!(rig.requests()[0].headers["x-api-key"], "dummy-key-from-helper");
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn codex_is_held_at_a_list_price_or_by_tokens() {
    // A call costs $0.081, or 34,000 tokens, of which 300,000 go to a dollar.
    assert_held(&spending(Agent::Codex, "model = 'gpt-6.2.1-sol'"), 0.2, 3);
    assert_held(&spending(Agent::Codex, "model = 'house-model'"), 0.3, 3);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn codex_gets_its_providers_key_also_if_it_is_another_backends() {
    let rig = spending(Agent::Codex, "model = 'house-model'");
    let file = rig.sandbox.home().join(".codex/config.toml");
    rig.sandbox.write(&file, rig.sandbox.read(&file).replace("OPENAI_API_KEY", "GEMINI_API_KEY"));
    rig.script([Answer::text("Done.")]);
    rig.complete(&[]);
    assert_eq!(rig.requests()[0].headers["authorization"], "Bearer dummy-key-of-gemini-cli");
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn gemini_cli_is_held_in_the_middle_of_a_turn() {
    // A call costs $0.09.
    let rig = spending(Agent::Gemini, "model = 'gemini-3.1-pro-preview'");
    assert_held(&rig, 0.2, 3);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn opencode_is_held_in_the_middle_of_a_turn_with_a_key_in_its_own_config() {
    let mut rig = spending(Agent::Opencode, "model = 'mock-model'");
    let file = rig.sandbox.home().join(".config/opencode/opencode.json");
    rig.sandbox
        .write(&file, rig.sandbox.read(&file).replace("{env:OPENCODE_API_KEY}", "dummy-own"));
    rig.sandbox.env("OPENCODE_API_KEY", "");
    // A call costs $2.
    assert_held(&rig, 5.0, 3);
    assert_counts_by_default(&rig, true);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_code_is_not_started_with_settings_that_would_deny_every_call() {
    let rig = spending(Agent::Claude, "");
    let settings = json!({"permissions": {"denyInsteadOfPrompting": true}});
    rig.sandbox.write(rig.sandbox.home().join(".claude/settings.json"), settings.to_string());
    assert_has(&rig.start(&[]).finish(1).stderr, "denyInsteadOfPrompting");
    assert!(rig.requests().is_empty());
}

/// A rig in which a script stands in for Claude Code.
fn imitating_claude(script: &str) -> Rig {
    let rig = Rig::new(Agent::BuiltIn);
    let program =
        rig.sandbox.write(rig.sandbox.home().join("claude"), format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    rig.sandbox
        .config(&format!("backend = 'claude'\n[backends.claude]\ncommand = {}", json!([program])));
    rig
}

#[test]
fn a_program_that_is_too_old_is_named_with_both_versions() {
    let ran = imitating_claude("echo '2.1.233 (Claude Code)'").start(&[]).finish(1);
    assert_has(&ran.stderr, "is too old: it is version 2.1.233, and 2.1.273 or later is needed");
    assert_lacks(&ran.stderr, "attempt failed");
}

#[test]
fn a_renamed_cost_is_an_error_and_not_zero() {
    let answer = |id: &str, response| json!({"type": "control_response", "response": {"request_id": id, "response": response}});
    let lines = [
        answer("initialize", json!({"account": {}})),
        answer("get_settings", json!({"effective": {}})),
        json!({"type": "result", "subtype": "success", "is_error": false, "session_id": "s", "cost": 9}),
    ];
    let script = lines.map(|line| format!("echo '{line}'\n")).concat();
    assert_has(
        &imitating_claude(&script).start(&[]).finish(1).stderr,
        "missing field `total_cost_usd`",
    );
}
