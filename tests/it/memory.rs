//! The memory: its levels, the tool, the MCP server and the operator's command.

mod levels;
mod server;

use harness_tui::store::Journal;
use harness_tui::store::memory::Memory;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::programs::rig::{assert_has, assert_lacks};
use crate::support::model::{Answer, Model};
use crate::support::sandbox::Sandbox;
use crate::support::until;

const KEY: &str = "dummy-key-of-the-mock";

fn project() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.env("MOCK_KEY", KEY);
    sandbox.write(".harness/teams/ours.toml", "[[stage]]\nagent = \"lead\"\n");
    sandbox.write(".harness/teams/theirs.toml", "[[stage]]\nagent = \"lead\"\n");
    agent(&sandbox, "");
    sandbox
}

fn agent(sandbox: &Sandbox, header: &str) {
    let file = format!("---\nname: lead\ndescription: Leads\n{header}\n---\nLead.\n");
    sandbox.write(".harness/agents/lead.md", file);
}

/// Runs a team whose agent makes these calls, and gives back their results.
fn calls<const N: usize>(sandbox: &Sandbox, team: &str, inputs: [Value; N]) -> [String; N] {
    let calls = inputs.map(|input| Answer::tool("Memory", input));
    let model = Model::play(calls.into_iter().chain([Answer::text("Done.")]));
    sandbox.config(&(model.config("openai") + "api_key_env = \"MOCK_KEY\"\n"));
    sandbox.exits(0, &["run", "Do the task", "--team", team]);
    let requests = model.requests();
    std::array::from_fn(|call| (*requests[call + 1].tool_results().last().unwrap()).to_owned())
}

fn set(key: &str, level: u8, value: &str) -> Value {
    json!({"action": "set", "key": key, "level": level, "value": value})
}

fn get(key: &str) -> Value {
    json!({"action": "get", "key": key})
}

#[test]
fn later_runs_read_by_their_real_team_whatever_they_claim() {
    let sandbox = project();
    calls(&sandbox, "ours", [1, 2, 3, 4].map(|level| set("k", level, &format!("at-{level}"))));
    let seen = |text: &str| [1, 2, 3, 4].map(|level| text.contains(&format!("at-{level}")));
    assert_eq!(seen(&calls(&sandbox, "ours", [get("k")])[0]), [false, false, true, true]);
    let claim = json!({"action": "list", "team": "ours", "scope": "team ours", "level": 3});
    assert_eq!(seen(&calls(&sandbox, "theirs", [claim])[0]), [false, false, false, true]);
}

#[test]
fn the_hubs_entry_reaches_the_team_for_ninety_days() {
    let sandbox = project();
    calls(&sandbox, "ours", []);
    let journal = Journal::open(&sandbox.layout()).unwrap();
    let run = journal.replay(&journal.find(None).unwrap()).unwrap();
    let key = "cfn/phase-1/coordination/mvp";
    Memory::of(&sandbox.layout()).set_for_team(&run, key, "passed").unwrap();

    let [refusal, found] = calls(&sandbox, "ours", [set(key, 3, "failed"), get(key)]);
    assert_has(&refusal, "are the hub's");
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_eq!(
        [&found["author"], &found["level"], &found["value"]],
        [&json!("hub"), &json!(3), &json!("passed")]
    );
    let entry = &sandbox.exits(0, &["memory", "get", key, "--json"]).json()[0];
    let time = |field: &str| entry[field].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert_eq!((time("expires").duration_since(time("written")).as_secs() + 30) / 60, 90 * 24 * 60);
}

#[test]
fn configured_keys_are_never_stored() {
    let sandbox = project();
    calls(&sandbox, "ours", [set(&format!("a/{KEY}"), 4, &format!("Use {KEY}"))]);
    sandbox.exits(0, &["memory", "set", "b", KEY]);
    let stored = sandbox.exits(0, &["memory", "--json"]).stdout;
    assert_lacks(&stored, KEY);
    assert_eq!(stored.matches("[redacted]").count(), 3);
}

#[test]
fn a_bad_call_is_told_what_to_do() {
    let lasting =
        |days: u64| json!({"action": "set", "key": "k", "level": "4", "value": "", "days": days});
    let (inputs, causes): (Vec<_>, Vec<_>) = [
        (set("k", 5, "v"), "use 1 to 4"),
        (set("k", 0, "v"), "`level` must be"),
        (set("", 4, "v"), "one line of 1 to 200 bytes"),
        (set("a\nb", 4, "v"), "one line of 1 to 200 bytes"),
        (set("k", 4, &"v".repeat(32769)), "32768 bytes at most"),
        (lasting(0), "above zero"),
        (lasting(u64::MAX), "365 days at most"),
        (json!({"action": "forget"}), "get, list, set or delete"),
        (json!({"action": "list"}), "no such entry"),
    ]
    .into_iter()
    .unzip();
    let results = calls::<9>(&project(), "ours", inputs.try_into().unwrap());
    results.iter().zip(causes).for_each(|(result, cause)| assert_has(result, cause));
}

#[test]
fn an_agent_with_a_list_of_tools_has_it_only_by_name() {
    let sandbox = project();
    for (header, result) in [
        ("tools: Memory", "Stored."),
        ("tools: Read", "no tool called `Memory`"),
        ("disallowedTools: Memory", "no tool called `Memory`"),
        ("tools: []", "You have no tools"),
        ("permissionMode: plan", "You are read-only"),
    ] {
        agent(&sandbox, header);
        assert_has(&calls(&sandbox, "ours", [set("k", 1, "v")])[0], result);
    }
}

#[test]
fn the_operator_lists_gets_sets_and_deletes() {
    let sandbox = project();
    let memory = |code, args: &[&str]| sandbox.exits(code, &[&["memory"], args].concat());
    assert_eq!(memory(0, &["--json"]).json(), json!([]));
    assert!(!sandbox.places().state.exists());
    memory(0, &["set", "a/1", "for all\x1b[2J"]);
    memory(0, &["set", "a/1", "for us", "--level", "5"]);
    memory(0, &["set", "a_2", "for ours", "--team", "ours", "--ttl", "90d"]);
    assert_has(&memory(2, &["set", "a", "b", "--level", "3"]).stderr, "--team");

    assert_has(&memory(2, &["get", "a/1"]).stderr, "--level");
    assert_eq!(memory(0, &["get", "a/1", "--level", "4"]).stdout, "for all<U+001B>[2J\n");
    assert_has(&memory(0, &["list"]).stdout, "team ours");
    assert_eq!(memory(0, &["list", "a_", "--json"]).json().as_array().unwrap().len(), 1);
    let [listed] = calls(&sandbox, "ours", [json!({"action": "list", "key": "a"})]);
    assert_eq!(
        ["for all", "for ours", "for us"].map(|value| listed.contains(value)),
        [true, true, false]
    );

    assert_eq!(memory(0, &["delete", "a/1", "--json"]).json(), json!({"deleted": 2}));
    for action in ["get", "delete"] {
        assert_has(&memory(1, &[action, "a/1"]).stderr, "no entry `a/1`");
    }
}

#[test]
fn expiry_leaves_the_journal_alone() {
    let sandbox = project();
    calls(&sandbox, "ours", [set("lasting", 4, "v")]);
    let journal = || std::fs::read(sandbox.layout().journal()).unwrap();
    let before = journal();
    sandbox.exits(0, &["memory", "set", "brief", "v", "--ttl", "50ms"]);
    until(|| sandbox.run(["memory", "get", "brief"]).code == 1);
    sandbox.exits(0, &["memory", "get", "lasting"]);
    assert!(journal() == before);
}
