//! `run`, `hub`, `runs` and `show`: their output and their exit codes.

use std::io::Write as _;

use super::*;

fn done() -> Stage {
    Stage::new(Model::play([Answer::text("Done.")]))
}

fn piped(stage: &Stage, args: &[&str], input: &str) -> Ran {
    let mut child = stage.spawn(args);
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    ended(child)
}

#[test]
fn hub_carries_out_a_pasted_request_and_prints_its_results() {
    let stage = done();
    let ran = piped(&stage, &["hub"], &delegation(entry("backend")).replace('\n', "\r\n"));
    let completed = json!([{"agent": "backend", "summary": "Done.", "files_modified": []}]);
    let results = json!({"completed_agents": completed, "failed_agents": [], "blocked_agents": []});
    assert_eq!((ran.code, ran.json()), (0, json!({"hub_results": results})));
    assert_eq!(stage.model.requests().len(), 1);
}

#[test]
fn hub_takes_a_paste_of_up_to_8_mib() {
    let stage = done();
    let paste = |mib: usize| "Talk.\n".repeat((mib << 20) / 6) + &delegation(entry("backend"));
    stage.sandbox.write("long.md", paste(7));
    stage.exits(0, &["hub", "long.md"]);
    stage.sandbox.write("long.md", paste(9));
    says(&stage.exits(2, &["hub", "long.md"]).stderr, &["more than 8 MiB"]);
}

#[test]
fn the_log_can_time_each_step_and_call_and_holds_none_of_their_text() {
    let read = Answer::tool("Read", json!({"file_path": "private-name.txt"}));
    let mut stage = Stage::new(Model::play([read, Answer::text("Done.")]));
    stage.sandbox.env("HARNESS_LOG", "info");
    stage.solo(0, &[]);
    let log = stage.sandbox.read(stage.sandbox.places().log());
    let step = r#"}:step{id=1 name="developer"}:"#;
    says(
        &log,
        &[
            "run{id=",
            &format!("{step}model_call{{"),
            &format!(r#"{step}tool_call{{tool="Read"}}: close"#),
        ],
    );
    assert!(!log.contains(TASK) && !log.contains("private-name"), "{log}");
}

#[test]
fn hub_fails_with_the_results_when_a_delegate_does() {
    let stage = Stage::new(Model::play([Answer::status(400, &[])]));
    stage
        .sandbox
        .write("paste.md", delegation(json!({"agents": (["database", "ios"].map(entry))})));
    let results = &stage.exits(1, &["hub", "paste.md"]).json()["hub_results"];
    assert_eq!(
        [&results["failed_agents"][0]["agent"], &results["blocked_agents"][0]["agent"]],
        ["database", "ios"]
    );
}

#[test]
fn runs_are_listed_newest_first_and_found_by_the_start_of_their_id() {
    let stage = done();
    assert_eq!(stage.exits(0, &["runs", "--json"]).json(), json!([]));
    stage.solo(0, &[]);
    assert_eq!(piped(&stage, &["run", "-", "--team", "solo"], "\u{feff}From stdin\n").code, 0);
    let runs = stage.exits(0, &["runs", "--json"]).json();
    assert_eq!(column(&runs, "task"), json!(["From stdin", TASK]));
    let first = runs[1]["run"].as_str().unwrap();
    says(&stage.exits(0, &["runs"]).stdout, &[first, "completed", "solo", "$0.01"]);
    assert_eq!(stage.exits(0, &["show", &first[..6], "--json"]).json()["task"], TASK);
    assert_eq!(stage.exits(0, &["resume", first]).stdout, "Done.\n");
    assert_eq!(stage.model.requests().len(), 2);
}

#[test]
fn json_is_one_event_a_line_with_long_texts_in_full() {
    let reply = "long ".repeat(100) + "reply";
    let stage = Stage::new(Model::play([Answer::text(&reply)]));
    let lines = stage.solo(0, &["--json"]).stdout;
    let events: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(
        [&events[0]["event"], &events.last().unwrap()["event"]],
        ["run_started", "run_stopped"]
    );
    assert!(events.iter().any(|event| event["reply"] == reply));
}

#[test]
fn a_check_that_fails_on_the_result_is_a_blocking_verdict() {
    let stage = Stage::new(Model::play([write("broken", ""), Answer::text("Done.")]));
    let ran = stage.solo(4, &["--check", r"seq 50; printf '\033[31mred'; test ! -e broken"]);
    says(&ran.stderr, &["the check fails", "has what it printed"]);
    let shown = stage.exits(0, &["show"]).stdout;
    says(
        &shown,
        &["step 3 printed:\n  [11 lines left out; --json has all]\n  12\n", "  50\n  red\n"],
    );
    assert_eq!(ran.stdout, "Done.\n");
    assert_eq!(
        column(&stage.show()["steps"], "status"),
        json!(["completed", "completed", "failed", "completed"])
    );
}

#[test]
fn an_unknown_price_is_never_zero() {
    let stage = done();
    let ran = stage.solo(0, &["--model", "unlisted"]);
    for text in [ran.stderr, stage.exits(0, &["show"]).stdout, stage.exits(0, &["runs"]).stdout] {
        assert!(text.contains("$?") && !text.contains("$0"), "{text}");
    }
    let run = stage.show();
    assert_eq!([&run["cost_usd"], &run["steps"][0]["cost_usd"]], [&Value::Null; 2]);
    assert_eq!(run["steps"][0]["tokens"]["output"], 20);
}

#[test]
fn bad_input_exits_with_2_and_starts_no_run() {
    let stage = done();
    stage.sandbox.write("prose.md", "Nothing to do.");
    stage.sandbox.write("typo.md", delegation(entry("bakend")));
    stage.sandbox.write("team.toml", "[[stage]]\nagnet = \"ios\"\n");
    let cases: [(&[&str], &str); 14] = [
        (&["run", " "], "the task is empty"),
        (&["run", TASK, "--team", "slo"], "`solo`"),
        (&["run", TASK, "--team", "team.toml"], "team.toml:2"),
        (&["run", TASK, "--backend", "mokc"], "`mock`"),
        (&["run", TASK, "--budget", "0"], "above 0"),
        (&["run", TASK, "--allow", "Bash(make"], "Bash(make"),
        (&["run", TASK, "--base", "nowhere"], "nowhere"),
        (&["run", TASK, "--from", "zzz"], "no run `zzz`"),
        (&["hub", "missing.md"], "missing.md"),
        (&["hub", "prose.md"], "delegation_request"),
        (&["hub", "typo.md"], "backend"),
        (&["show"], "no runs yet"),
        (&["resume"], "no runs yet"),
        (&["answer", "1", "retry"], "no runs yet"),
    ];
    for (args, cause) in cases {
        says(&stage.exits(2, args).stderr, &[cause]);
    }
    stage.sandbox.config("");
    says(&stage.exits(2, &["run", TASK]).stderr, &["--backend"]);
    assert!(stage.model.requests().is_empty());
}
