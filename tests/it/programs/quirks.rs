//! Tests that involve several programs at once, or a quirk of only one.

use serde_json::json;

use super::rig::{Agent, Rig, assert_has, assert_lacks, delegation};
use crate::support::model::{Answer, Gate};
use crate::support::until;

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_team_mixes_backends() {
    let rig = Rig::new(Agent::Claude);
    rig.agent_file("coder", "backend: codex\nmodel: claude-opus-5-5");
    rig.agent_file("checker", "backend: gemini-cli");
    rig.agent_file("writer", "backend: mock");
    rig.cli(&["trust", "--yes"]);
    rig.script([
        delegation(&["coder", "checker", "writer"]),
        Agent::Codex.writes("code.txt", "made-by-codex"),
        Answer::text("coded"),
        Agent::Gemini.reads("code.txt"),
        Answer::text("checked"),
        Agent::BuiltIn.writes("docs.txt", "made-by-us"),
        Answer::text("documented"),
        Agent::Claude.reads("docs.txt"),
        Answer::text("All done."),
    ]);
    let ran = rig.complete(&[]);
    assert_eq!(ran.stdout.trim(), "All done.");
    assert_has(&ran.stderr, "`claude-opus-5-5` is another vendor's model");

    let requests = rig.requests();
    assert_eq!((&*requests[1].path, &*requests[1].model), ("/v1/responses", "mock-model"));
    assert_has(&requests[4].path, "streamGenerateContent");
    assert_has(&requests[4].body.to_string(), "made-by-codex");
    for part in ["coded", "checked", "documented", "made-by-us"] {
        assert_has(&rig.last_request(), part);
    }
    assert!((rig.shown()["cost_usd"].as_f64().unwrap() - 0.09).abs() < 1e-9);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claudes_running_total_becomes_a_cost_for_each_step() {
    let rig = Rig::new(Agent::Claude);
    rig.agent_file("helper", "");
    rig.script([Agent::Claude.runs("ls"), delegation(&["helper"]), Answer::text("Done.")]);
    rig.complete(&["--model", "sonnet"]);
    assert_has(&rig.requests()[0].model, "claude-sonnet");
    let shown = rig.shown();
    let [first, helper, last] =
        [0, 1, 2].map(|step| shown["steps"][step]["cost_usd"].as_f64().unwrap());
    assert!(
        helper > 0.0 && (first - 2.0 * helper).abs() < 1e-9 && (last - helper).abs() < 1e-9,
        "{shown:#}"
    );
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_mention_in_a_prompt_attaches_no_file() {
    for agent in [Agent::Claude, Agent::Gemini] {
        let rig = Rig::new(agent);
        let file = rig.sandbox.write("prod.env", "secret-in-a-file");
        rig.script([Answer::text("Done.")]);
        rig.cli(&["run", &format!("See @{} now", file.display()), "--team", "test", "--in-place"]);
        assert_lacks(&rig.last_request(), "secret-in-a-file");
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_has_the_servers_that_the_user_gave_this_project() {
    let rig = Rig::new(Agent::Claude);
    let home = rig.sandbox.home();
    let project = rig.sandbox.project();
    let servers =
        json!({"mcpServers": {"mine": {"command": "sh", "args": [home.join("server.sh")]}}});
    rig.sandbox.write(
        home.join(".claude.json"),
        json!({"projects": {project.to_str().unwrap(): servers}}).to_string(),
    );
    rig.script([Agent::Claude.calls("echo"), Answer::text("Done.")]);
    rig.complete(&["--allow", "mcp__mine"]);
    assert_has(&rig.last_request(), "served-by-mcp");
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_session_that_is_gone_is_rebuilt() {
    for (agent, sessions) in
        [(Agent::Claude, ".claude/projects"), (Agent::Codex, ".codex/sessions")]
    {
        let rig = Rig::new(agent);
        rig.agent_file("helper", "backend: mock");
        rig.cli(&["trust", "--yes"]);
        rig.script([delegation(&["helper"]), Answer::text("Done.")]);
        rig.complete(&[]);
        std::fs::remove_dir_all(rig.sandbox.home().join(sessions)).unwrap();
        rig.cli(&["rewind", "2"]);
        assert_has(&rig.cli(&["resume"]).stderr, "no longer has this conversation");
        for part in ["Do the task.", "<your_reply>", "completed_agents"] {
            assert_has(&rig.last_request(), part);
        }
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn doctor_tells_who_is_logged_in_and_spends_nothing() {
    let mut rig = Rig::new(Agent::Claude);
    let found = rig.cli(&["doctor", "--json", "claude", "codex", "gemini-cli", "opencode"]).json();
    assert_eq!(found[0]["payer"], "key in ANTHROPIC_API_KEY");
    assert!(rig.model.requests().iter().all(|request| request.body.is_null()));

    rig.sandbox.env("ANTHROPIC_API_KEY", "").env("GEMINI_API_KEY", "").env("OPENAI_API_KEY", "");
    rig.sandbox
        .write(rig.sandbox.home().join(".codex/config.toml"), "[analytics]\nenabled = false\n");
    let ran = rig.sandbox.run(["doctor", "--json", "claude", "codex", "gemini-cli"]);
    assert_eq!(ran.code, 1);
    for finding in ran.json().as_array().unwrap() {
        assert_has(finding["detail"].as_str().unwrap(), "is not logged in");
    }
    assert_has(&rig.start(&[]).finish(1).stderr, "claude auth login`");
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn doctor_says_when_opencode_has_only_its_free_models() {
    let mut rig = Rig::new(Agent::Opencode);
    rig.sandbox.write(rig.sandbox.home().join(".config/opencode/opencode.json"), "{}");
    assert_lacks(&rig.cli(&["doctor", "opencode"]).stdout, "has no login");
    rig.sandbox.env("OPENCODE_API_KEY", "");
    assert_has(&rig.cli(&["doctor", "opencode"]).stdout, "has no login");
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_can_read_the_long_output_that_it_put_aside() {
    let rig = Rig::new(Agent::Claude);
    let gate = Gate::default();
    rig.script([Agent::Claude.runs("seq 30000"), Agent::Claude.runs("ls").and_wait(&gate)]);
    let running = rig.start(&["--allow", "Bash(seq *)"]);
    until(|| rig.requests().len() == 2);
    let sent = rig.last_request();
    let file = sent.split([' ', '\\']).find(|word| word.contains("/tool-results/")).unwrap();
    let read = Answer::tool("Read", json!({"file_path": file, "offset": 2345, "limit": 1}));
    rig.script([read, Answer::text("Done.")]);
    gate.open();
    running.finish(0);
    assert_has(&rig.last_request(), "2345\\t2345");
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude_leaves_the_sandbox_only_by_a_rule_of_its_own() {
    let rig = Rig::new(Agent::Claude);
    rig.agent_file("lead", "tools: Bash");
    let outside = rig.sandbox.home().join("outside");
    let input = json!({"command": format!("touch {}", outside.display()), "dangerouslyDisableSandbox": true});
    for (rule, leaves) in [("Bash", false), ("Unsandboxed", true)] {
        rig.script([Answer::tool("Bash", input.clone()), Answer::text("Done.")]);
        rig.complete(&["--allow", "Bash", "--allow", rule]);
        assert_eq!(outside.exists(), leaves);
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claudes_own_search_and_arguments_obey_our_deny_rules() {
    let rig = Rig::new(Agent::Claude);
    let whole = format!("Read(/{}/pr*/**)", rig.sandbox.project().display());
    let deny = [&whole, "Read(/top)", "Read(*.log)", "Read(!keep.log)", "Bash(description:risky)"];
    rig.configure(&format!("[permissions]\ndeny = {}\n", json!(deny)));
    for (path, text) in
        [("private/a", "denied"), ("top", "denied"), ("a.log", "denied"), ("open", "kept")]
    {
        rig.sandbox.write(path, format!("{text}-text\n"));
    }
    rig.script([
        Answer::tool("Grep", json!({"pattern": "text", "output_mode": "content"})),
        Answer::tool("Bash", json!({"command": "ls", "description": "risky"})),
        Answer::text("Done."),
    ]);
    rig.complete(&[]);
    assert_has(&rig.last_request(), "kept-text");
    assert_lacks(&rig.last_request(), "denied-text");
    assert_has(&rig.last_request(), "`Bash(description:risky)` denies");
}
