//! Runs in the background, and commands to a live run from another terminal.

use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::model::Gate;

fn gated(gate: &Gate) -> Stage {
    Stage::new(Model::play([Answer::text("Done.").and_wait(gate)]))
}

/// Its agent wants to run a command, and then reports what came of it.
fn asking(more: &str) -> Stage {
    let answer = |request: &Request| match request.tool_results().last() {
        None => bash("sh -c 'echo made'"),
        Some(result) => Answer::text(format!("It said: {result}")),
    };
    Stage::with(Model::start(answer), more)
}

fn sockets(stage: &Stage) -> Vec<PathBuf> {
    let folder = fs::read_dir(stage.sandbox.places().state.join("sockets")).unwrap();
    folder.map(|entry| entry.unwrap().path()).collect()
}

/// `attach`, once it has joined.
fn follower(stage: &Stage) -> Child {
    let mut child = stage.spawn(&["attach", "--json"]);
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    child
}

#[test]
fn a_detached_run_outlives_its_command_and_leaves_nothing_behind() {
    let gate = Gate::default();
    let stage = gated(&gate);
    let ran = stage.solo(0, &["--detach"]);
    let id = ran.stdout.trim();
    says(&ran.stderr, &[&format!("attach {id}"), "could still stop it", "10m", "$10, 200 steps"]);
    assert_eq!([&stage.show()["run"], &stage.show()["status"]], [id, "running"]);

    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let socket = sockets(&stage).remove(0);
    assert_eq!([mode(&socket), mode(socket.parent().unwrap())], [0o600, 0o700]);
    #[cfg(target_os = "linux")]
    {
        let hub = stage.sandbox.hubs()[0].as_raw_nonzero();
        let words = fs::read_to_string(format!("/proc/{hub}/cmdline")).unwrap();
        assert_eq!(words, format!("{}\0serve\0", env!("CARGO_BIN_EXE_harness-tui")));
    }

    gate.open();
    assert_eq!(stage.at_rest()["result"], "Done.");
    assert!(sockets(&stage).is_empty());
    let ran = stage.exits(0, &["attach"]);
    assert_eq!(ran.stdout, "Done.\n");
    says(&ran.stderr, &["[1 developer] started"]);
}

#[test]
fn errors_at_the_start_are_those_of_the_foreground() {
    let stage = gated(&Gate::default());
    let same = |args: &[&str]| {
        let here = stage.exits(2, args);
        assert_eq!(stage.exits(2, &[args, &["--detach"]].concat()).stderr, here.stderr);
    };
    same(&["run", TASK, "--team", "nobody"]);
    same(&["run", TASK, "--allow", "Bash("]);
    same(&["run", " "]);
    stage.sandbox.config("");
    same(&["run", TASK]);
    stage.sandbox.write(".harness/config.toml", "[hooks]\non_end = \"touch ran\"");
    same(&["run", TASK]);
    says(&stage.exits(2, &["run", TASK, "--detach"]).stderr, &["harness-tui trust"]);
    until(|| stage.sandbox.hubs().is_empty());
    assert_eq!(stage.exits(0, &["runs", "--json"]).json(), json!([]));
}

#[test]
fn of_many_answers_at_once_exactly_one_counts() {
    let race = |stage: &Stage, choice: &str| {
        let ask = stage.ask();
        let answers = [(); 4].map(|()| stage.spawn(&["answer", &ask, choice])).map(ended);
        let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|ran| ran.code == 0);
        assert_eq!(won.len(), 1, "{answers:#?}");
        lost.iter().for_each(|ran| says(&ran.stderr, &["no longer open"]));
    };
    let live = asking("");
    live.detach();
    race(&live, "allow");
    assert_eq!(live.at_rest()["result"], "It said: made");

    let parked = Stage::new(Model::play([Answer::status(400, &[])]));
    parked.solo(3, &[]);
    race(&parked, "retry");
}

#[test]
fn a_permission_that_waits_too_long_parks_the_run_and_can_still_be_given() {
    let stage = asking("[limits]\npermission_wait = \"50ms\"\n");
    let id = stage.detach();
    let run = stage.at_rest();
    assert_eq!([&run["status"], &run["asks"][0]["kind"]], ["waiting", "permission"]);
    stage.exits(3, &["resume", "--detach"]);
    says(&stage.exits(0, &["answer", &format!("{id}.1"), "allow"]).stderr, &["resume"]);
    stage.exits(0, &["resume", "--detach"]);
    assert_eq!(stage.at_rest()["result"], "It said: made");
}

#[test]
fn a_background_run_can_be_headless() {
    let stage = asking("");
    let id = stage.solo(0, &["--detach", "--headless", "--json"]).json()["run"].clone();
    let run = stage.at_rest();
    assert_eq!(run["run"], id);
    says(run["result"].as_str().unwrap(), &["was denied Bash"]);
}

#[test]
fn a_live_runs_breaker_is_reset() {
    let model = Model::play([Answer::status(400, &[]), Answer::text("Thinking").hang()]);
    let stage = Stage::new(model);
    let id = stage.detach();
    stage.model.wait_for(|request| request.number == 1);
    says(&stage.exits(0, &["reset", "developer"]).stderr, &[&format!("Run {id} goes on")]);
    until(|| stage.read_json(".harness/circuit-state.json")["developer"]["failures"] == 0);
}

#[test]
fn a_detached_run_goes_on_from_an_earlier_one() {
    let answers =
        [write("a.txt", "first"), Answer::text("Written."), read("a.txt"), Answer::text("Read.")];
    let stage = Stage::new(Model::play(answers));
    let first = stage.detach();
    stage.at_rest();
    stage.solo(0, &["--detach", "--from", &first]);
    assert_eq!(stage.at_rest()["result"], "Read.");
    says(stage.last_of("developer").tool_results()[0], &["first"]);
}

#[test]
fn a_question_parks_a_detached_run() {
    let question = Answer::text(r#"{"question": {"text": "Which database?"}}"#);
    let stage = Stage::new(Model::play([question, Answer::text("Done.")]));
    stage.detach();
    assert_eq!(stage.at_rest()["asks"][0]["kind"], "question");
    stage.exits(0, &["answer", "1", "answer", "--text", "SQLite"]);
    assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
    says(stage.last_of("developer").last_user_text(), &["SQLite"]);
}

#[test]
fn a_headless_run_stays_in_the_foreground_and_takes_an_answer() {
    let gate = Gate::default();
    let plan = delegation(json!({"type": "parallel", "agents": (["frontend", "ios"].map(entry))}));
    let held = gate.clone();
    let stage = Stage::led(plan, move |request| match agent(request) {
        "frontend" => Answer::text("Web.").and_wait(&held),
        _ => Answer::text("App."),
    });
    stage.sandbox.config(&(stage.model.config("openai") + "[limits]\nsteps = 2\n"));
    let run = stage.spawn(&["run", TASK]);
    let ask = stage.ask();
    assert!(stage.sandbox.hubs().is_empty());
    says(&stage.exits(0, &["answer", &ask, "raise"]).stderr, &["goes on"]);
    stage.model.wait_for(|request| agent(request) == "ios");
    gate.open();
    let ran = ended(run);
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "All done.\n"), "{ran:?}");
    says(&ran.stderr, &[&format!("ask {ask}: "), "the operator's answer: raise"]);
}

#[test]
fn stop_ends_a_latest_run_that_is_parked_while_an_older_one_works() {
    let stage =
        Stage::new(Model::play([Answer::text("Thinking").hang(), Answer::status(400, &[])]));
    let older = stage.detach();
    stage.model.wait_for(|request| request.number == 0);
    stage.solo(3, &[]);

    stage.exits(0, &["stop"]);
    let runs = stage.exits(0, &["runs", "--json"]).json();
    assert_eq!(column(&runs, "status"), json!(["cancelled", "running"]));
    stage.exits(0, &["stop", &older]);
}

#[test]
fn runs_side_by_side_are_stopped_and_rewound_one_at_a_time() {
    let gate = Gate::default();
    let stage = gated(&gate);
    let (first, second) = (stage.detach(), stage.detach());
    let foreground = stage.spawn(&["run", TASK, "--team", "solo"]);
    stage.model.wait_for(|request| request.number == 2);
    says(&stage.exits(2, &["resume", &first, "--detach"]).stderr, &["harness-tui attach"]);

    stage.exits(0, &["stop"]);
    assert_eq!(ended(foreground).code, 1);
    says(&stage.exits(2, &["stop"]).stderr, &["isn't running", &first, &second]);
    stage.exits(0, &["stop", &first]);
    let statuses = || column(&stage.exits(0, &["runs", "--json"]).json(), "status");
    assert_eq!(statuses(), json!(["cancelled", "running", "cancelled"]));
    says(&stage.exits(2, &["stop", &first]).stderr, &["already ended"]);

    stage.exits(0, &["rewind", "1", "--run", &second, "--prompt", "Try harder"]);
    stage.model.wait_for(|request| request.last_user_text().contains("Try harder"));
    gate.open();
    stage.at_rest();
    assert_eq!(statuses(), json!(["cancelled", "completed", "cancelled"]));
}

#[test]
fn a_killed_hub_is_noticed_and_its_socket_replaced() {
    let gate = Gate::default();
    let stage = gated(&gate);
    stage.detach();
    let watcher = follower(&stage);
    kill_process(stage.sandbox.hubs()[0], Signal::KILL).unwrap();
    let ran = ended(watcher);
    assert_eq!(ran.code, 1);
    says(&ran.stderr, &["process has died", "harness-tui resume"]);
    assert_eq!(sockets(&stage).len(), 1);

    stage.exits(0, &["resume", "--detach"]);
    let watcher = follower(&stage);
    kill_process(stage.sandbox.hubs()[0], Signal::TERM).unwrap();
    assert_eq!(ended(watcher).code, 130);
    assert_eq!(stage.at_rest()["status"], "interrupted");
}

#[test]
fn a_client_that_stands_still_holds_nothing_up_and_misses_no_event() {
    let gate = Gate::default();
    // In turns, so that no two chunks can be joined.
    let flood = |answer: Answer| {
        (0..4_000).fold(answer, |answer, _| answer.and_text("word\n").and_thought("hm"))
    };
    let first = flood(Answer::text("Go\n").and_wait(&gate));
    let stage = Stage::new(Model::play([
        first.and_tool("Glob", json!({"pattern": "*"})),
        flood(Answer::text("Done.")),
    ]));
    stage.detach();
    let slow = follower(&stage);
    kill_process(Pid::from_child(&slow), Signal::STOP).unwrap();
    gate.open();
    let finished = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        until(|| stage.show()["status"] == "completed");
    }));
    kill_process(Pid::from_child(&slow), Signal::CONT).unwrap();
    finished.unwrap();

    let ran = ended(slow);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    says(&ran.stderr, &["fell behind"]);
    assert_eq!(format!("{{{}", ran.stdout), stage.exits(0, &["attach", "--json"]).stdout);
}

#[test]
fn leaving_a_followed_run_lets_it_go_on() {
    let gate = Gate::default();
    let stage = gated(&gate);
    stage.detach();
    let [leaves, stays] = [(); 2].map(|()| follower(&stage));
    kill_process(Pid::from_child(&leaves), Signal::INT).unwrap();
    says(&ended(leaves).stderr, &["goes on in the background"]);
    gate.open();
    says(&ended(stays).stdout, &["\"completed\""]);
}

#[test]
fn a_state_folder_too_deep_for_a_socket_works_too() {
    let mut stage = asking("");
    let deep = stage.sandbox.home().join("deep".repeat(30));
    stage.sandbox.env("XDG_STATE_HOME", deep.to_str().unwrap());
    stage.detach();
    stage.exits(0, &["answer", &stage.ask(), "deny", "--text", "Not now"]);
    says(stage.at_rest()["result"].as_str().unwrap(), &["Not now"]);
}

#[test]
fn a_hub_of_another_version_is_named_and_sent_nothing() {
    let stage = gated(&Gate::default());
    stage.detach();
    let socket = sockets(&stage).remove(0);
    fs::remove_file(&socket).unwrap();
    let older = UnixListener::bind(&socket).unwrap();
    let stop = stage.spawn(&["stop"]);
    let (mut line, _) = older.accept().unwrap();
    writeln!(line, r#"{{"version": "0.0.1", "pid": 4242, "more": true}}"#).unwrap();
    let ran = ended(stop);
    assert_eq!(ran.code, 2);
    says(&ran.stderr, &["harness-tui 0.0.1", env!("CARGO_PKG_VERSION"), "kill 4242"]);
    assert_eq!(BufReader::new(line).lines().count(), 0);
}

#[test]
fn a_socket_folder_that_others_can_enter_is_not_used() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    let folder = stage.sandbox.places().state.join("sockets");
    fs::create_dir_all(&folder).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    says(&stage.solo(1, &["--detach"]).stderr, &["sockets", "chmod 700"]);
    says(&stage.solo(0, &[]).stderr, &["no other terminal can reach this run"]);
}
