//! What an agent's later calls get of its earlier ones: their servers, and the packages they
//! installed.

use super::*;
use crate::programs::rig::{assert_has, assert_lacks};

/// Has the agent make these tool calls in one run, and returns the result of each.
fn play(fixture: &mut Fixture, config: &str, calls: &[(&str, serde_json::Value)]) -> Vec<String> {
    let answers = calls.iter().map(|(tool, input)| Answer::tool(tool, input.clone()));
    fixture.model = Model::play(answers.chain([Answer::text("Done.")]));
    fixture.configure_without_rules(config);
    fixture.run(0, &[], &[]);
    fixture.outputs()
}

fn bash(command: &str) -> (&'static str, serde_json::Value) {
    ("Bash", json!({"command": command}))
}

#[test]
#[ignore = "needs a sandbox and Python; .ci/run runs it"]
fn a_background_server_is_reached_by_later_commands_and_gains_nothing_from_them() {
    let database = Server::start();
    let mut fixture = Fixture::new();
    let port = database.port;
    let serve = "python3 -m http.server 8123 --bind 127.0.0.1";
    let spy = format!("until curl -s 127.0.0.1:{port} >stolen; do sleep 0.05; done");
    let outputs = play(
        &mut fixture,
        &format!("[sandbox]\nports = [{port}]\n[permissions]\nallow = ['Bash(sh allowed.sh)']"),
        &[
            ("Bash", json!({"command": serve, "run_in_background": true})),
            ("Bash", json!({"command": spy, "run_in_background": true})),
            bash("until curl -s 127.0.0.1:8123/notes.txt; do sleep 0.05; done"),
            bash("curl -s http://blocked.test/"),
            (
                "Write",
                json!({"file_path": "allowed.sh", "content": format!("curl -s 127.0.0.1:{port}; sleep 1")}),
            ),
            bash("sh allowed.sh"),
            ("BashOutput", json!({"job": 1, "stop": true})),
        ],
    );
    assert_has(&outputs[2], "one");
    assert_has(&outputs[3], "The sandbox blocked blocked.test");
    assert_has(&outputs[5], "served");
    assert_has(&outputs[6], "GET /notes.txt");
    assert_eq!(database.requests().len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a sandbox, curl and Python; .ci/run runs it"]
fn every_usual_spelling_of_the_commands_own_loopback_bypasses_the_proxy() {
    let mut hosts = vec!["0.0.0.0", "localhost", "app.localhost", "127.0.0.1", "127.0.1.1"];
    let mut serve = "python3 -m http.server 8300".to_owned();
    if TcpListener::bind("[::1]:0").is_ok() {
        hosts.extend(["[::1]", "[::]"]);
        serve += " --bind ::";
    }
    let mut calls = vec![
        ("Bash", json!({"command": serve, "run_in_background": true})),
        bash("until curl -s 127.0.0.1:8300/notes.txt; do sleep 0.05; done"),
    ];
    for host in &hosts {
        calls.push(bash(&format!("curl -sS 'http://{host}:8300/notes.txt'")));
    }
    let outputs = play(&mut Fixture::new(), "", &calls);
    assert_eq!(outputs.len(), calls.len());
    for (host, output) in hosts.iter().zip(&outputs[2..]) {
        assert_eq!(output.trim(), "one", "{host}");
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_file_tools_read_installed_dependencies_and_nothing_else_at_home() {
    let mut fixture = Fixture::new();
    let crates = "~/.cargo/registry/src";
    fixture.user.write(fixture.home(".cargo/registry/src/old/lib.rs"), "fn installed_before() {}");
    fixture.user.write(fixture.home(".cargo/credentials.toml"), "private-text");
    fixture.user.write(fixture.home("papers/diary"), "private-text");
    let read = |path: &str| ("Read", json!({"file_path": path}));
    let search = |path: &str| {
        ("Grep", json!({"pattern": "installed|private", "path": path, "output_mode": "content"}))
    };
    let install = format!(
        "cd {crates} && mkdir new && echo 'fn installed_now() {{}}' >new/lib.rs && ln -s ~/papers link"
    );
    let outputs = play(
        &mut fixture,
        "",
        &[
            bash(&install),
            read(&format!("{crates}/new/lib.rs")),
            search(crates),
            read(&format!("{crates}/link/diary")),
            search(&format!("{crates}/link")),
            read("~/.cargo/credentials.toml"),
            search("~/.cargo"),
            read("~/papers/diary"),
            read("/proc/self/environ"),
            ("Write", json!({"file_path": format!("{crates}/old/lib.rs"), "content": ""})),
        ],
    );
    assert_has(&outputs[1], "installed_now");
    assert_has(&outputs[2], "installed_now");
    assert_has(
        &outputs[2],
        &format!("{}:1:", fixture.home(".cargo/registry/src/old/lib.rs").display()),
    );
    assert_lacks(&outputs.concat(), "private-text");
    for output in &outputs[3..] {
        assert_has(output, "leads outside the workspace");
    }
}
