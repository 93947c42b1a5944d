//! What we send and serve, as the vendors' own Python SDKs and the official MCP SDK see it.

use std::io::{BufRead as _, BufReader};
use std::os::unix::fs::PermissionsExt as _;
use std::process::Command;

use super::*;
use crate::programs::rig::{Running, assert_has};
use crate::support::model::PROTOCOLS;

/// "picture" in Base64.
const PICTURE: &str = "cGljdHVyZQ==";

/// The command line that runs one of the scripts in `tests/sdks`.
fn script(name: &str, args: &[&str]) -> Vec<String> {
    let python = std::env::var("HARNESS_TEST_PYTHON")
        .expect("set HARNESS_TEST_PYTHON to what tests/sdks/install.sh prints");
    let script = format!("{}/tests/sdks/{name}", env!("CARGO_MANIFEST_DIR"));
    [&python, "-B", &script].iter().chain(args).map(|word| word.to_string()).collect()
}

fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear();
    command
}

/// A server over HTTP, which ends when this is dropped.
struct HttpServer {
    process: Child,
    url: String,
}

impl HttpServer {
    fn start(mode: &str) -> Self {
        let mut process =
            command(&script("mcp_server.py", &[mode])).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A project whose agent reasons, calls each tool of the server `sample`, and then replies.
fn using_sample(protocol: &str, server: &str) -> Stage {
    let call = |tool: &str, input| Answer::tool(&format!("mcp__sample__{tool}"), input);
    let first = Answer::thought("Hm.").and_text("First this.");
    let mut stage = Stage::new(Model::play([
        first.and_tool("mcp__sample__add", json!({"numbers": [20, 22]})),
        call("greeting", json!({})),
        call("fail", json!({})),
        call("draw", json!({})),
        Answer::text("Done."),
    ]));
    stage.sandbox.env("WORD", "hello");
    let model = stage.model.config(protocol);
    stage
        .sandbox
        .config(&format!("{model}[permissions]\nallow = ['mcp__sample']\n[mcp.sample]\n{server}"));
    stage
}

fn over_stdio() -> String {
    format!("command = {}\nenv.GREETING = '${{WORD}}'", json!(script("mcp_server.py", &["stdio"])))
}

#[track_caller]
fn assert_used_sample(stage: &Stage) {
    stage.solo(0, &[]);
    let last = stage.model.requests().pop().unwrap();
    assert_eq!(last.tool_results()[..2], ["42", "hello"]);
    assert_eq!(last.body["messages"][4]["content"][0]["is_error"], false);
    assert_eq!(last.body["messages"][6]["content"][0]["is_error"], true);
    assert_eq!(last.body["messages"][8]["content"][0]["content"][1]["source"]["data"], PICTURE);
    assert_has(&last.system, "Add before you draw.");
}

#[test]
#[ignore = "needs the SDKs, which .ci/run installs"]
fn every_request_fits_the_types_of_its_vendors_sdk() {
    let mut sent = Vec::new();
    let models = ["claude-opus-5-5", "gpt-4o", "gpt-6.2-sol", "gemini-3.8-flash", "qwen3"];
    for (protocol, model) in PROTOCOLS.into_iter().zip(models) {
        let stage = using_sample(protocol, &over_stdio());
        let picture = stage.sandbox.home().join("shot.png");
        fs::write(&picture, crate::support::png(40, 30)).unwrap();
        stage.solo(
            0,
            &["--model", model, "--effort", "xhigh", "--image", picture.to_str().unwrap()],
        );
        let requests = stage.model.requests();
        assert_has(&requests[4].body.to_string(), PICTURE);
        for mut request in requests {
            // This goes back only to the compatible servers that send it, as the mock does.
            let messages = request.body.get_mut("messages").and_then(Value::as_array_mut);
            for message in messages.into_iter().flatten() {
                message.as_object_mut().unwrap().remove("reasoning_content");
            }
            sent.push(json!({"protocol": protocol, "body": request.body}));
        }
    }
    let folder = Sandbox::new();
    let validate = |sent: &[Value]| {
        let file = folder.write("sent.json", json!(sent).to_string());
        Ran::from(command(&script("validate.py", &[file.to_str().unwrap()])).output().unwrap())
    };
    let ran = validate(&sent);
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);

    // The check does notice a fault.
    sent[10]["body"]["tools"][0].as_object_mut().unwrap().remove("strict");
    sent[15]["body"]["contents"][0]["parts"][0]["txt"] = "typo".into();
    let complaints = validate(&sent).stdout;
    assert_has(&complaints, "responses.tools[0]");
    assert_has(&complaints, "txt");
}

#[test]
#[ignore = "needs the SDKs, which .ci/run installs"]
fn a_server_on_the_official_sdk_works_over_stdio_and_http() {
    assert_used_sample(&using_sample("anthropic", &over_stdio()));
    let server = HttpServer::start("http");
    let table = format!("url = '{}'\nheaders.X-Greeting = '${{WORD}}'", server.url);
    assert_used_sample(&using_sample("anthropic", &table));
}

#[test]
#[ignore = "needs the SDKs, which .ci/run installs"]
fn a_login_with_oauth_is_kept_and_refreshed() {
    let server = HttpServer::start("oauth");
    let table = format!("url = '{}'\nheaders.X-Greeting = 'hello'", server.url);
    let mut stage = using_sample("anthropic", &table);
    assert_has(&stage.exits(1, &["mcp", "list"]).stdout, "harness-tui mcp login sample");

    let browser =
        stage.sandbox.write(stage.sandbox.home().join("browser"), "#!/bin/sh\ncurl -sL \"$1\"\n");
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o755)).unwrap();
    stage.sandbox.env("BROWSER", browser.to_str().unwrap());
    let login = Running::start(stage.sandbox.command(["mcp", "login", "sample"])).finish(0);
    assert_has(&login.stdout, "Logged in to sample.");
    let stored = fs::read_dir(stage.sandbox.places().state.join("mcp-logins")).unwrap();
    let modes = stored.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600]);

    assert_used_sample(&stage);
    assert_has(&stage.exits(0, &["mcp", "list"]).stdout, "sample: ready, 4 tools");
    stage.exits(0, &["mcp", "logout", "sample"]);
    stage.exits(1, &["mcp", "list"]);
}

#[test]
#[ignore = "needs the SDKs, which .ci/run installs"]
fn the_official_sdks_client_can_use_our_memory_server() {
    let sandbox = Sandbox::new();
    let agent = json!(script("mcp_agent.py", &[]));
    sandbox.config(&format!("backend = 'own'\n[backends.own]\nkind = 'acp'\ncommand = {agent}"));
    sandbox.write(".harness/agents/clerk.md", "---\nname: clerk\ndescription: Files\n---\nFile.");
    sandbox.write("team.toml", "[[stage]]\nagent = \"clerk\"\n");
    assert_eq!(sandbox.exits(0, &["run", TASK, "--team", "team.toml"]).stdout, "kept\n");
}
