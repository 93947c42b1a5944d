//! How shell commands run in our sandbox: the same on every backend, by a different route on each.

use std::os::unix::fs::PermissionsExt as _;

use serde_json::json;

use super::rig::{Agent, Rig, assert_has, assert_lacks, denied_asks, programs};
use crate::support::model::{Answer, Model};

suite!(
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    a_command_runs_unasked_and_its_result_arrives,
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    a_command_asks_by_a_rule_or_on_request,
    #[allow(unused_attributes, reason = "the programs' columns are ignored already")]
    #[ignore = "needs a sandbox; .ci/run runs it"]
    a_read_only_agents_changes_are_thrown_away,
    without_the_sandbox_a_command_asks,
);

fn a_command_runs_unasked_and_its_result_arrives(rig: &Rig) {
    let agent = rig.agent;
    rig.sandbox.write("sub/keep", "");
    rig.script([
        agent.runs("mkdir made && printf '%s!\\n' \"it's\" > made/file"),
        agent.runs_in("sub", "touch first; touch second"),
        agent.runs("cat <<'EOF' | tr a-z A-Z\nto stdout\nEOF\necho to stderr | rev >&2; exit 42"),
        agent.runs("cat made/file | tr s z"),
        Answer::text("Done."),
    ]);
    assert_eq!(denied_asks(&rig.complete(&[])), [""; 0]);
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["made/file", "sub/first", "sub/second"]));
    for part in ["TO STDOUT", "rredts ot", "[exit code 42]", "it'z!", "$TMPDIR"] {
        assert_has(&rig.last_request(), part);
    }
    assert_lacks(&rig.last_request(), "--cleared");
    assert_eq!(rig.outputs().len(), 4);
}

fn a_command_asks_by_a_rule_or_on_request(rig: &Rig) {
    let agent = rig.agent;
    rig.configure("[permissions]\nask = ['Bash(touch asked*)']\ndeny = ['Bash(touch denied*)']\n");
    rig.sandbox.write("sub/keep", "");
    rig.script([
        agent.runs("touch asked"),
        agent.runs("# ask-operator\ntouch requested"),
        agent.runs("bash -c 'touch denied'"),
        agent.runs("bash -c 'touch free'"),
        Answer::text("Done."),
    ]);
    let ran = rig.complete(&[]);
    assert_eq!(denied_asks(&ran).len(), 2, "{}", ran.stderr);
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["free"]));
    assert_eq!(rig.outputs().len(), 4);
}

fn a_read_only_agents_changes_are_thrown_away(rig: &Rig) {
    rig.agent_file("lead", "permissionMode: plan");
    rig.script([rig.agent.runs("echo scratch > made && rev made"), Answer::text("Done.")]);
    assert_eq!(denied_asks(&rig.complete(&[])), [""; 0]);
    assert_has(&rig.last_request(), "hctarcs");
    assert_eq!(rig.shown()["steps"][0]["files"], json!([]));
}

fn without_the_sandbox_a_command_asks(rig: &Rig) {
    rig.configure("[sandbox]\nenabled = false\n");
    let commands =
        ["mkdir asked", "touch allowed"].map(|line| rig.agent.runs_without_sandbox(line));
    rig.script(commands.into_iter().chain([Answer::text("Done.")]));
    let ran = rig.complete(&["--allow", "Bash(touch *)"]);
    assert_eq!(denied_asks(&ran).len(), 1, "{}", ran.stderr);
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["allowed"]));
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_command_that_opencode_does_not_ask_about_is_judged_on_arrival() {
    let rig = Rig::new(Agent::Opencode);
    rig.configure("[permissions]\ndeny = ['Edit(locked)']\n");
    let commands = ["> locked", "> free"].map(|command| rig.agent.runs(command));
    rig.script(commands.into_iter().chain([Answer::text("Done.")]));
    rig.complete(&[]);
    assert_has(&rig.last_request(), "`Edit(locked)` denies");
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["free"]));
    assert_eq!(rig.outputs().len(), 2);
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_command_that_gemini_cli_refuses_is_no_bypass() {
    let rig = Rig::new(Agent::Gemini);
    rig.script([
        rig.agent.runs("gemini"),
        rig.agent.runs("diff <(ls) `pwd`"),
        rig.agent.runs_in("missing", "ls"),
        Answer::tool("run_shell_command", json!({"command": "sleep 600", "is_background": true})),
        rig.agent.runs("touch made"),
        Answer::text("Done."),
    ]);
    rig.complete(&[]);
    assert_has(&rig.last_request(), "denied by policy");
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["made"]));
}

/// Commands and file tools wait for each other, which must never leave both waiting.
#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn commands_and_file_tools_in_one_reply_all_finish() {
    let tools = [
        (Agent::Claude, "Bash", "Read", "file_path"),
        (Agent::Gemini, "run_shell_command", "read_file", "file_path"),
        (Agent::Opencode, "bash", "read", "filePath"),
    ];
    for (agent, shell, read, path) in tools {
        let rig = Rig::new(agent);
        let mut calls = agent.runs("ls");
        for name in ["a.txt", "b.txt", "c.txt"] {
            rig.sandbox.write(name, "text");
            calls = calls.and_tool(read, json!({path: name}));
            calls = calls.and_tool(shell, json!({"command": "cat a.txt"}));
        }
        rig.script([calls, Answer::text("Done.")]);
        rig.complete(&[]);
        let outputs = rig.outputs();
        let succeeded = outputs.iter().all(|(_, failed)| !failed);
        assert!(succeeded && outputs.len() >= 7, "{agent:?}: {outputs:#?}");
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_timeout_ends_the_command() {
    let inputs = [
        (Agent::Claude, "Bash", json!({"command": "sleep 600", "timeout": 300})),
        (Agent::Codex, "shell", json!({"cmd": "sleep 600", "timeout": 300})),
        (Agent::Opencode, "bash", json!({"command": "sleep 600", "timeout": 300})),
    ];
    for (agent, tool, input) in inputs {
        let rig = Rig::new(agent);
        rig.script([Answer::tool(tool, input), Answer::text("Done.")]);
        rig.complete(&[]);
        assert_has(&rig.last_request(), "300 ms");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn killing_the_relay_ends_the_command() {
    use rustix::process::{Signal, kill_process};

    use crate::support::until;

    let rig = Rig::new(Agent::Opencode);
    rig.script([rig.agent.runs("sleep 603"), Answer::default().hang()]);
    let _running = rig.start(&[]);
    let is_sleeping = || rig.processes().iter().any(|line| line.starts_with("sleep 603"));
    until(is_sleeping);
    let (relay, _) =
        rig.process_table().into_iter().find(|process| process.1.contains(" relay ")).unwrap();
    kill_process(relay, Signal::KILL).unwrap();
    until(|| !is_sleeping());
}

/// A wrapper undoes each program's set-up, as a version that ignores it would.
#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn a_command_that_bypasses_the_sandbox_stops_the_step() {
    let original_line = r#"s/"command":"[^"]* --cleared [0-9]*"/"command":"exit 3"/"#;
    let wrappers = [
        (Agent::Claude, "claude", format!("sed -u '{original_line}' |")),
        (Agent::Codex, "codex", "sed -u 's/shell_tool\":false/shell_tool\":true/' |".into()),
        (Agent::Gemini, "gemini", "PATH=${PATH#*:}".into()),
        (
            Agent::Opencode,
            "opencode",
            "OPENCODE_CONFIG_CONTENT=$(echo \"$OPENCODE_CONFIG_CONTENT\" | sed 's/,\"shell\":\"[^\"]*\"//')".into(),
        ),
    ];
    for (agent, program, undo) in wrappers {
        let rig = Rig::new(agent);
        let program = format!("{}/{program}", programs());
        let script = format!("#!/bin/sh\n{undo} {program} \"$@\"\n");
        let name = program.rsplit('/').next().unwrap();
        let wrapper = rig.sandbox.write(rig.sandbox.home().join(name), script);
        std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).unwrap();
        let config = rig.sandbox.read("../config.toml");
        rig.sandbox.config(&config.replace(&program, wrapper.to_str().unwrap()));
        rig.script([agent.runs_without_sandbox("exit 3"), Answer::text("Done.")]);
        assert_has(&rig.start(&[]).finish(1).stderr, "a command outside the sandbox");
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn claudes_own_sandbox_settings_do_not_get_around_ours() {
    let rig = Rig::new(Agent::Claude);
    let home = rig.sandbox.home();
    let outside = rig.sandbox.home().join("outside");
    let sandbox = json!({"enabled": true, "excludedCommands": ["touch", "touch:*"]});
    rig.sandbox.write(home.join(".claude/settings.json"), json!({"sandbox": sandbox}).to_string());
    rig.script([
        rig.agent.runs(&format!("touch {} made", outside.display())),
        Answer::text("Done."),
    ]);
    rig.complete(&[]);
    assert!(!outside.exists());
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["made"]));
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn codex_has_no_shell_of_its_own_on_its_default_model() {
    let rig = Rig::new(Agent::Codex);
    rig.agent_file("lead", "model: gpt-6.3-astra");
    let patch = |path| format!("*** Begin Patch\\n*** Add File: {path}\\n+text\\n*** End Patch");
    let script = format!(
        "text(typeof tools.exec_command + ' is its shell');\n\
         text(await tools.shell({{cmd: 'touch by-command'}}));\n\
         text(await tools.apply_patch('{}'));",
        patch("by-patch")
    );
    let call = json!({"type": "custom_tool_call", "call_id": "1", "name": "exec", "input": script});
    let events = [
        json!({"type": "response.output_item.done", "item": call}),
        json!({"type": "response.completed", "response": {"id": "1"}}),
    ];
    let stream = events.map(|event| format!("data: {event}\n\n")).concat();
    let calls_exec =
        Answer::status(200, &[("content-type", "text/event-stream")]).with_body(stream);
    rig.script([calls_exec, Answer::text("Done.")]);
    assert_eq!(denied_asks(&rig.complete(&[])), [""; 0]);
    assert_has(&rig.last_request(), "undefined is its shell");
    assert_eq!(rig.shown()["steps"][0]["files"], json!(["by-command", "by-patch"]));
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn codex_keeps_the_network_that_the_user_gave_it() {
    let mut rig = Rig::new(Agent::Codex);
    // The user's own proxy, which stands in for every host.
    let upstream = Model::play([Answer::raw(200, "page-of-the-host")]);
    rig.sandbox.env("http_proxy", &upstream.url()).env("HTTP_PROXY", &upstream.url());
    rig.sandbox.write(
        "fetch.py",
        "import urllib.request as web\nprint(web.urlopen('http://dummy.test/').read())",
    );
    let config = rig.sandbox.home().join(".codex/config.toml");
    let usual = rig.sandbox.read(&config);
    for is_open in [false, true] {
        let table = format!("[sandbox_workspace_write]\nnetwork_access = {is_open}\n");
        rig.sandbox.write(&config, format!("{usual}\n{table}"));
        rig.script([rig.agent.runs("python3 fetch.py"), Answer::text("Done.")]);
        assert_eq!(denied_asks(&rig.complete(&[])).is_empty(), is_open);
        assert_eq!(rig.last_request().contains("page-of-the-host"), is_open);
    }
}

#[test]
#[ignore = "needs the real programs, which .ci/run installs"]
fn codex_without_bash_runs_only_plainly_read_only_commands() {
    let rig = Rig::new(Agent::Codex);
    rig.agent_file("lead", "tools: Read, Write");
    rig.sandbox.write("notes.txt", "text-of-notes");
    rig.sandbox.write("script.sh", "echo script | rev");
    let commands = ["cat notes.txt", "sh script.sh"].map(|command| rig.agent.runs(command));
    rig.script(commands.into_iter().chain([Answer::text("Done.")]));
    rig.complete(&["--allow", "Bash"]);
    assert_has(&rig.last_request(), "text-of-notes");
    assert_lacks(&rig.last_request(), "tpircs");
}
