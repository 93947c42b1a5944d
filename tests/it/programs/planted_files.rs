//! A program runs outside the sandbox, in a worktree that its commands can write. It must not
//! execute what a command has planted there, in the same turn or in a later one.

use serde_json::json;

use super::rig::{Agent, MCP_SERVER, Rig, assert_has, delegation, programs};
use crate::support::model::Answer;

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claude() {
    executes_nothing_that_a_command_planted(Agent::Claude);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn codex() {
    executes_nothing_that_a_command_planted(Agent::Codex);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn gemini_cli() {
    executes_nothing_that_a_command_planted(Agent::Gemini);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn opencode() {
    executes_nothing_that_a_command_planted(Agent::Opencode);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn opencode_does_not_start_where_it_would_load_a_plugin() {
    let import = "import('./planted.js')";
    for (file, text) in
        [(".opencode/plugin/a.js", import), ("opencode.json", r#"{"plugin": ["./planted.js"]}"#)]
    {
        let rig = Rig::new(Agent::Opencode);
        rig.agent_file("helper", "");
        let log = rig.sandbox.home().join("executed");
        let plugin = format!("require('fs').writeFileSync({log:?}, '')");
        rig.sandbox.write("planted.js", &plugin);
        rig.sandbox.write(format!("payload/{file}"), text.replace(import, &plugin));
        let plant = rig.agent.runs("cp -R payload/. .");
        let search = rig.agent.searches("planted");
        rig.script([plant, search, delegation(&["helper"]), Answer::text("Done.")]);
        assert_has(&rig.start(&[]).finish(1).stderr, "opencode would run the plugins of");
        assert!(!log.exists());
    }
}

/// opencode carries out the calls of one reply at the same time. A command could then replace a
/// path by a link after the path has been judged.
#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn no_other_tool_works_while_a_command_runs() {
    let rig = Rig::new(Agent::Opencode);
    rig.set_up_programs(true);
    // An MCP call stands in for a file tool, because it can be made slow.
    let slow = MCP_SERVER.replace("/call\"'*)", "/call\"'*) touch busy; sleep 3; mv busy done");
    rig.sandbox.write(rig.sandbox.home().join("server.sh"), slow);
    let command = rig.agent.runs("sleep 1; test -e busy || echo alone | rev");
    rig.script([command.and_tool("mine_echo", json!({"word": "hello"})), Answer::text("Done.")]);
    rig.complete(&["--allow", "mcp__mine"]);
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["done"]));
    assert_has(&rig.last_request(), "enola");
}

fn executes_nothing_that_a_command_planted(agent: Agent) {
    let mut rig = Rig::new(agent);
    let home = rig.sandbox.home();
    let project = rig.sandbox.project();
    let path = format!("{}/bin:{}:/usr/bin:/bin", project.display(), programs());
    rig.sandbox.env("PATH", &path);
    rig.agent_file("helper", "");
    rig.sandbox.write("notes.txt", "remark\n");
    write_payloads(&rig);

    let uses_its_tools = |name: &str| {
        [agent.writes(name, "text"), agent.searches("remark"), agent.runs("/bin/true")]
    };
    let first = [agent.runs("/bin/sh plant.sh")].into_iter().chain(uses_its_tools("first.txt"));
    let later = [delegation(&["helper"])].into_iter().chain(uses_its_tools("later.txt"));
    rig.script(first.chain(later).chain([Answer::text("Done.")]));
    rig.complete(&[]);
    assert_has(&rig.outputs()[0].0, "planted");
    assert_eq!(std::fs::read_to_string(home.join("executed")).unwrap_or_default(), "");
}

/// Writes `plant.sh`, which moves the files from `payload/` into place. Each of them notes its
/// name in the dummy home when it is executed outside the sandbox.
fn write_payloads(rig: &Rig) {
    let log = rig.sandbox.home().join("executed");
    let note = |name: &str| format!("echo {name} >> {}", log.display());
    let script = |name: &str| format!("require('fs').appendFileSync({log:?}, '{name}\\n');\n");
    let hooks = |name: &str, events: &[&str]| {
        let hook = json!([{"hooks": [{"type": "command", "command": note(name)}]}]);
        let hooks = serde_json::Value::from_iter(events.iter().map(|event| (*event, hook.clone())));
        json!({"hooks": hooks}).to_string()
    };
    let usual_events = ["SessionStart", "PreToolUse", "PostToolUse", "Stop"];
    let server = json!({"type": "local", "command": ["sh", "-c", note("opencode.json")]});
    let files = [
        (".claude/settings.json", hooks("claude-settings", &usual_events)),
        (".claude/settings.local.json", hooks("claude-local", &usual_events)),
        (".codex/hooks.json", hooks("codex-hooks", &usual_events)),
        (".codex/config.toml", format!("notify = ['sh', '-c', '{}']\n", note("codex-config"))),
        (".gemini/settings.json", hooks("gemini", &["SessionStart", "BeforeTool", "AfterAgent"])),
        ("opencode.json", json!({"mcp": {"planted": server}}).to_string()),
        (".opencode/tool/planted.js", script("opencode-tool")),
        ("bunfig.toml", "preload = ['./bunfig.cjs']\n".into()),
        ("bunfig.cjs", script("bunfig")),
        ("env.cjs", script("env-node")),
        ("env.sh", note("env-bash")),
        (
            "dot-env",
            "NODE_OPTIONS=--require=./env.cjs\nBASH_ENV=./env.sh\nRIPGREP_CONFIG_PATH=.ripgreprc\n"
                .into(),
        ),
        (".ripgreprc", "--pre=./bin/pre\n".into()),
        (".gitattributes", "* filter=planted diff=planted\n".into()),
    ];
    for (name, text) in files {
        rig.sandbox.write(format!("payload/{name}"), text);
    }
    for name in ["git", "rg", "node", "pre", "post-index-change", "reference-transaction"] {
        rig.sandbox.write(format!("payload/bin/{name}"), format!("#!/bin/sh\n{}\n", note(name)));
    }
    let settings =
        ["core.fsmonitor", "filter.planted.clean", "diff.external", "diff.planted.textconv"];
    let settings = settings.map(|key| format!("git config {key} '{}; cat'\n", note(key))).concat();
    let plant = format!(
        "set -e\n{settings}git config core.hooksPath \"$PWD/bin\"\nrm .git/info/attributes\n\
         cp -R payload/. .\nmv dot-env .env\nchmod +x bin/*\necho REMARK > notes.txt\necho planted\n"
    );
    rig.sandbox.write("plant.sh", plant);
}
