//! `harness-tui mcp`, started as an agent program would start it.

use std::io::Write as _;
use std::process::Stdio;

use super::*;
use crate::support::sandbox::Ran;

/// An ACP agent that saves its request for a session, and ends once `$HOME/go` is there.
const AGENT: &str = r#"
read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1}}'
read -r line; printf '%s\n' "$line" >"$HOME/draft"; mv "$HOME/draft" "$HOME/session.json"
echo '{"jsonrpc":"2.0","id":2,"result":{"sessionId":"s"}}'
read -r _; while [ -d "$HOME" ] && [ ! -e "$HOME/go" ]; do sleep 0.02; done
echo '{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"Done."}}}}'
echo '{"jsonrpc":"2.0","id":3,"result":{"stopReason":"end_turn"}}'
"#;

fn serve(sandbox: &Sandbox, server: &Value, input: &str) -> Ran {
    let mut command = sandbox.command(["mcp"]);
    for variable in server["env"].as_array().unwrap() {
        command.env(variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap());
    }
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_ticket_gives_one_agents_rights_for_one_turn() {
    let sandbox = project();
    assert_has(&sandbox.exits(2, &["mcp"]).stderr, "only the hub");
    let (script, saved) = (sandbox.home().join("agent.sh"), sandbox.home().join("session.json"));
    sandbox.write(&script, AGENT);
    sandbox.config(&format!(
        "backend = \"own\"\n[backends.own]\nkind = \"acp\"\ncommand = [\"sh\", {script:?}]\n"
    ));
    let mut run = sandbox.command(["run", "Do the task", "--team", "ours"]);
    let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until(|| saved.exists());
    let server =
        &serde_json::from_str::<Value>(&sandbox.read(saved)).unwrap()["params"]["mcpServers"][0];
    assert_eq!(server["args"], json!(["mcp"]));

    let request = |method, params| json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
    let call = |input: Value| {
        let mut call = request("tools/call", json!({"name": "memory", "arguments": input}));
        call["id"] = format!("level {}", input["level"]).into();
        call
    };
    let requests = [
        request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
        ),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        request("tools/list", json!({})),
        call(set("k", 3, "v")),
        call(set("k", 5, "v")),
        request("no/such/method", json!({})),
    ];
    let input = requests.map(|request| format!("{request}\n")).concat() + "{broken\n";
    let served = serve(&sandbox, server, &input).stdout;
    let answers: Vec<Value> =
        served.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let answer = |id: &str| answers.iter().find(|answer| answer["id"] == id).unwrap();
    assert_eq!(answer("tools/list")["result"]["tools"][0]["name"], "memory");
    assert_eq!(
        [3, 5].map(|level| answer(&format!("level {level}"))["result"]["isError"].clone()),
        [false, true]
    );
    assert_eq!(answer("no/such/method")["error"]["code"], -32601);

    let late = format!("{}\n", call(set("late", 4, "v")));
    let mut forged = server.clone();
    forged["env"][1]["value"] = "0".repeat(64).into();
    assert_has(&serve(&sandbox, &forged, &late).stderr, "no hub takes this ticket");
    sandbox.write(sandbox.home().join("go"), "");
    assert_eq!(Ran::from(run.wait_with_output().unwrap()).stdout, "Done.\n");
    assert_has(&serve(&sandbox, server, &late).stderr, "no hub takes this ticket");

    let entries = sandbox.exits(0, &["memory", "--json"]).json();
    let [entry] = &entries.as_array().unwrap()[..] else { panic!("{entries}") };
    assert_eq!([&entry["author"], &entry["scope"]], ["agent lead", "team ours"]);
}
