//! The login of `gh` is out of agents' reach.

use std::os::unix::net::UnixListener;

use super::*;

const VARIABLES: [&str; 4] =
    ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

/// Lets an agent make these tool calls under `config`, and returns what it was told of each.
fn results_of(sandbox: &mut Sandbox, config: &str, calls: Vec<Answer>) -> Vec<String> {
    for name in VARIABLES {
        sandbox.env(name, &format!("PRIVATE-0123456789-{name}"));
    }
    let model = Model::play(calls.into_iter().chain([Answer::text("Done.")]));
    sandbox.config(&format!("{}[permissions]\nallow = ['Bash']\n{config}", model.config("openai")));
    sandbox.write("notes.txt", "one\n");
    sandbox.exits(0, &["run", "Do it", "--team", "solo"]);
    let last = model.requests().pop().unwrap();
    last.tool_results().into_iter().map(str::to_owned).collect()
}

fn bash(command: &str) -> Answer {
    Answer::tool("Bash", json!({"command": command}))
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_login_stays_hidden_even_if_the_home_folder_is_opened() {
    let mut sandbox = Sandbox::new();
    let home = sandbox.home();
    let files = [".config/gh/hosts.yml", "moved/hosts.yml", ".local/share/keyrings/login.keyring"];
    for file in files {
        sandbox.write(home.join(file), "PRIVATE");
    }
    sandbox.write(home.join("shown.txt"), "shown");
    // On Linux, `gh` asks the keyring for its token over the session's message bus.
    let runtime_folder = tempfile::tempdir().unwrap();
    let bus = runtime_folder.path().join("bus");
    let _listener = UnixListener::bind(&bus).unwrap();
    sandbox.env("DBUS_SESSION_BUS_ADDRESS", &format!("unix:path={}", bus.display()));
    sandbox.env("GH_CONFIG_DIR", home.join("moved").to_str().unwrap());

    let mut calls = vec![
        bash("cat ~/shown.txt"),
        bash(&format!("test -S {} || echo unreachable", bus.display())),
        bash("env | grep -c _TOKEN=; true"),
        bash(&format!("cd ~; cat {}; true", files.join(" "))),
    ];
    calls.extend(files.map(|file| Answer::tool("Read", json!({"file_path": home.join(file)}))));
    let results = results_of(&mut sandbox, "[sandbox]\nread = ['~/']\n", calls);
    assert_eq!(results[..3], ["shown", "unreachable", "0"]);
    assert!(results.len() == 7 && !results.concat().contains("PRIVATE"), "{results:#?}");
}

#[test]
fn without_a_sandbox_the_tokens_are_still_removed_and_redacted() {
    let mut sandbox = Sandbox::new();
    let print = format!("printf 'PRIVATE-0123456789-%s ' {}", VARIABLES.join(" "));
    let calls = vec![bash("env | grep -c _TOKEN=; true"), bash(&print)];
    let results = results_of(&mut sandbox, "[sandbox]\nenabled = false\n", calls);
    assert_eq!([&results[0], results[1].trim()], ["0", "[redacted] ".repeat(4).trim()]);
}
