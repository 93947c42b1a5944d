//! Commands that run on an ask, an escalation and a run's end.

use super::*;

const RECORDING: &str = r#"
[hooks]
on_ask = "cat >> ask.jsonl"
on_escalation = "cat >> escalation.jsonl"
on_end = "env > env.txt; cat >> end.jsonl"
"#;

fn heard(stage: &Stage, hook: &str) -> Value {
    let lines = fs::read_to_string(stage.sandbox.project().join(format!("{hook}.jsonl")));
    let lines = lines.unwrap_or_default();
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[test]
fn each_gets_its_event_before_the_process_ends_and_no_key() {
    const KEY: &str = "dummy-key-for-hooks";
    let refusal = Answer::raw(400, format!("no good: {KEY}"));
    let model = Model::play([bash("mkdir denied"), refusal]);
    let mut stage = Stage::with(model, &format!("api_key_env = \"MOCK_KEY\"\n{RECORDING}"));
    stage.sandbox.env("MOCK_KEY", KEY);
    stage.exits(3, &["run", &format!("Use {KEY}"), "--team", "solo"]);

    // The permission was denied at once, and never waited for anybody.
    let asks = heard(&stage, "ask");
    assert_eq!(column(&asks, "asks"), json!([stage.show()["asks"]]));
    assert_eq!([&asks[0]["hook"], &asks[0]["text"]], ["on_ask", "developer keeps failing"]);
    assert_eq!([&asks[0]["task"], &asks[0]["event"]["event"]], ["Use [redacted]", "ask_opened"]);
    assert_eq!(column(&heard(&stage, "escalation"), "run"), json!([stage.show()["run"]]));
    assert!(!stage.sandbox.read("env.txt").contains(KEY));

    stage.exits(0, &["answer", "2", "skip"]);
    stage.sandbox.run(["resume"]);
    let ends = column(&heard(&stage, "end"), "status");
    assert_eq!(ends, json!(["waiting", stage.show()["status"]]));
}

#[test]
fn a_hook_that_hangs_holds_up_no_run_and_is_ended() {
    let hooks = r#"[hooks]
        on_ask = "while [ -e hold ]; do sleep 0.05; done"
        on_end = "touch ended"
        timeout = "10m""#;
    let stage = Stage::with(Model::play([bash("mkdir made"), Answer::text("Done.")]), hooks);
    let hold = stage.sandbox.write("hold", "");
    stage.detach();
    stage.exits(0, &["answer", &stage.ask(), "allow"]);
    until(|| stage.sandbox.project().join("ended").exists());
    assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
    fs::remove_file(hold).unwrap();
    stage.at_rest();

    let hooks = "[hooks]\non_end = \"sleep 600\"\ntimeout = \"200ms\"";
    let stage = Stage::with(Model::play([Answer::text("Done.")]), hooks);
    says(&stage.solo(0, &[]).stderr, &["on_end failed", "more than 200ms"]);
}

#[test]
fn a_failing_hook_is_a_remark_on_the_run() {
    let hooks = "[hooks]\non_ask = \"echo no network >&2; exit 7\"";
    let stage = Stage::with(Model::play([bash("mkdir made"), Answer::text("Done.")]), hooks);
    stage.detach();
    until(|| stage.show()["notices"] != json!([]));
    says(&stage.show()["notices"].to_string(), &["on_ask", "7", "no network"]);
    stage.exits(0, &["answer", "1", "allow"]);
    assert_eq!(stage.at_rest()["status"], "completed");
}

#[test]
fn a_projects_hooks_wait_for_trust() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    stage.sandbox.write(".harness/config.toml", RECORDING);
    says(&stage.solo(2, &[]).stderr, &["isn't trusted"]);
    assert_eq!(heard(&stage, "end"), json!([]));
    stage.exits(0, &["trust", "--yes"]);
    stage.solo(0, &[]);
    assert_eq!(column(&heard(&stage, "end"), "status"), json!(["completed"]));
}

#[test]
fn a_hook_is_told_why_a_run_parked_and_can_send_it_on() {
    let program = env!("CARGO_BIN_EXE_harness-tui");
    let hook = format!(
        "grep -q 'has spent' || exit 0; h() {{ {program} --config ../config.toml $@; }}; \
         h answer 1 raise --text 5; h resume --detach"
    );
    let model = Model::play([write("a.txt", "a"), Answer::text("Done.")]);
    let stage = Stage::with(model, &format!("[hooks]\non_end = {hook:?}\ntimeout = \"1m\""));
    stage.solo(3, &["--budget", "0.001"]);
    assert_eq!(stage.at_rest()["status"], "completed");
}
