//! Refusals, signals, other processes and damaged journals.

use std::os::unix::process::ExitStatusExt as _;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::model::Gate;

#[test]
fn a_refused_key_is_named_and_the_run_resumes() {
    let model = Model::play([Answer::status(401, &[]), Answer::text("Done.")]);
    let mut stage = Stage::with(model, "api_key_env = \"MOCK_KEY\"\n");
    stage.sandbox.env("MOCK_KEY", "stale-dummy-key");
    says(&stage.solo(1, &[]).stderr, &["MOCK_KEY", "harness-tui resume"]);
    stage.sandbox.env("MOCK_KEY", "fresh-dummy-key");
    assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
    let requests = stage.model.requests();
    assert_eq!(requests[1].headers["authorization"], "Bearer fresh-dummy-key");
    assert!(!requests[1].last_user_text().contains("attempt"));
    assert_eq!(stage.show()["steps"][0]["failed_attempts"], json!([]));
}

#[test]
fn a_rate_limit_is_sat_out() {
    let stage = Stage::new(Model::play([
        Answer::status(429, &[("retry-after", "1")]),
        Answer::text("Done."),
    ]));
    says(&stage.solo(0, &[]).stderr, &["mock is rate-limited; it gets no calls for 1 s"]);
    assert_eq!(stage.show()["steps"][0]["failed_attempts"], json!([]));
}

/// The signal comes when database has completed, and backend has written a file.
fn cut_off_by(signal: Signal) -> std::process::ExitStatus {
    let stage = Stage::new(Model::play([
        Answer::text(delegation(json!({"agents": (["database", "backend"].map(entry))}))),
        Answer::text("Schema."),
        write("half.txt", "half done"),
        Answer::text("Thinking").hang(),
        read("half.txt"),
        Answer::text("Routes."),
        Answer::text("All done."),
    ]));
    let child = stage.spawn(&["run", TASK]);
    stage.model.wait_for(|request| request.number == 3);
    kill_process(Pid::from_child(&child), signal).unwrap();
    let status = child.wait_with_output().unwrap().status;
    assert_eq!(stage.show()["status"], "interrupted");
    assert_eq!(stage.exits(0, &["runs", "--json"]).json()[0]["status"], "interrupted");

    assert_eq!(stage.exits(0, &["resume"]).stdout, "All done.\n");
    let request = stage.last_of("backend");
    says(request.last_user_text(), &["Schema.", "cut off"]);
    says(request.tool_results()[0], &["half done"]);
    assert_eq!(stage.model.requests().len(), 7);
    assert_eq!(stage.show()["steps"][2]["files"], json!(["half.txt"]));
    status
}

#[test]
fn an_interrupted_run_resumes_with_its_work() {
    assert_eq!(cut_off_by(Signal::INT).code(), Some(130));
}

#[test]
fn a_killed_run_resumes_with_its_work() {
    assert_eq!(cut_off_by(Signal::KILL).signal(), Some(9));
}

#[test]
fn two_runs_share_a_project_but_a_run_has_one_hub() {
    let gate = Gate::default();
    let stage = Stage::new(Model::play([Answer::text("Done.").and_wait(&gate)]));
    let children = ["One", "Two"].map(|task| stage.spawn(&["run", task, "--team", "solo"]));
    stage.model.wait_for(|request| request.number == 1);
    assert_eq!(
        column(&stage.exits(0, &["runs", "--json"]).json(), "status"),
        json!(["running", "running"])
    );
    says(&stage.exits(2, &["resume"]).stderr, &["open in another harness-tui"]);
    gate.open();
    for ran in children.map(ended) {
        assert_eq!((ran.code, ran.stdout.as_str()), (0, "Done.\n"), "{ran:?}");
    }
}

#[test]
fn a_damaged_or_newer_journal_is_named() {
    let stage = Stage::new(Model::play([Answer::text("long ".repeat(100))]));
    stage.solo(0, &[]);
    for (damage, cause) in [
        ("UPDATE blobs SET text = 'other'", "missing or damaged"),
        ("DELETE FROM events WHERE seq = 3", "event 3 doesn't match its hash"),
        ("PRAGMA user_version = 999", "newer harness-tui"),
    ] {
        stage.journal().execute_batch(damage).unwrap();
        for command in ["show", "resume"] {
            says(&stage.exits(1, &[command]).stderr, &[cause]);
        }
    }
    stage.sandbox.write(stage.sandbox.layout().journal(), "no database ".repeat(100));
    says(&stage.solo(1, &[]).stderr, &["journal.db", "move the file away"]);
}

#[test]
fn a_cut_off_step_asks_only_if_it_could_have_reached_beyond_its_worktree() {
    let stage = Stage::new(Model::play([]));
    let agents = stage.sandbox.places().config.join("agents");
    for (name, tools) in [("writer", "Read, Write"), ("runner", "Bash")] {
        let file = format!("---\nname: {name}\ndescription: x\ntools: {tools}\n---\nWork.\n");
        stage.sandbox.write(agents.join(format!("{name}.md")), file);
    }
    let script = "echo working; test -e ran || { touch ran; sleep 600; }";
    stage.sandbox.config(&format!(
        "backend = \"mine\"\n[backends.mine]\nkind = \"command\"\ncommand = [\"sh\", \"-c\", {script:?}]"
    ));
    let stages =
        ["agent = \"writer\"".into(), "agent = \"runner\"".into(), format!("run = {script:?}")];
    for (keys, code) in stages.into_iter().zip([0, 3, 3]) {
        let team = stage.sandbox.write("../team.toml", format!("[[stage]]\n{keys}"));
        let mut hub = stage.spawn(&["run", TASK, "--in-place", "--team", team.to_str().unwrap()]);
        until(|| stage.sandbox.project().join("ran").exists());
        hub.kill().and_then(|()| hub.wait()).unwrap();
        stage.exits(code, &["resume"]);
        if code == 3 {
            assert_eq!(stage.show()["asks"][0]["choices"], json!(["rerun", "skip"]));
        }
        fs::remove_file(stage.sandbox.project().join("ran")).unwrap();
    }
}

#[test]
fn skipping_a_cut_off_step_says_where_its_work_is() {
    let stage = Stage::with(
        Model::play([write("half.txt", "half"), bash("rm -f none; sleep 600")]),
        "[permissions]\nallow = [\"Bash\"]",
    );
    let mut hub = stage.spawn(&["run", TASK, "--team", "solo"]);
    until(|| {
        let events = "SELECT count(*) FROM events WHERE body LIKE '%sleep 600%'";
        stage.model.requests().len() == 2
            && stage.journal().query_row(events, [], |row| row.get::<_, u32>(0)).unwrap() > 0
    });
    hub.kill().and_then(|()| hub.wait()).unwrap();
    stage.exits(3, &["resume"]);
    stage.exits(0, &["answer", "1", "skip"]);
    says(&stage.exits(0, &["show"]).stdout, &["set aside", "diff --step 1"]);
    says(&stage.exits(0, &["diff", "--step", "1"]).stdout, &["+half"]);
}
