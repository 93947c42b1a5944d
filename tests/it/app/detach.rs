//! The app as one client of a run that lives in the background.

use rustix::process::Signal;
use serde_json::Value;

use super::{Rig, START_AND_OPEN, TASK, running};
use crate::support::model::{Answer, Gate};
use crate::support::until;

/// `ann` is at work until the gate opens, and `bob` comes after her.
fn gated(gate: &Gate) -> Rig {
    let gate = gate.clone();
    Rig::with_plan("sequential", &["ann", "bob"], move |agent, _| {
        Answer::text(format!("{agent} begins\n")).and_wait(&gate).and_text("and ends")
    })
}

#[track_caller]
fn at_rest(rig: &Rig) -> Value {
    until(|| rig.sandbox.hubs().is_empty());
    rig.sandbox.run(["show", "--json"]).json()
}

#[test]
fn detaching_says_what_could_stop_the_run_and_attach_has_all_of_it() {
    let gate = Gate::default();
    let rig = gated(&gate);
    let mut app = rig.auto();
    app.see("ann begins").press("q").see("What could still stop it").see("d detach").press("d");
    assert_eq!(app.exit(), 0);
    app.see("harness-tui attach").see("An agent's question").assert_restored();

    let mut app = rig.open(&["attach"]);
    app.see("ann begins").press("g").see("Split the work");
    gate.open();
    app.see("Completed.");
    assert_eq!(rig.sandbox.hubs().len(), 1);
    assert_eq!(app.press("q").exit(), 0);
    assert_eq!(at_rest(&rig)["result"], "All is shipped.");
}

#[test]
fn without_its_terminal_a_continuing_run_continues() {
    for signal in [Signal::HUP, Signal::KILL] {
        let gate = Gate::default();
        let rig = gated(&gate);
        let mut app = rig.auto();
        app.see("ann begins").signal(signal);
        app.exit();
        gate.open();
        assert_eq!(at_rest(&rig)["status"], "completed");
    }
}

#[test]
fn without_its_terminal_a_stepped_run_pauses() {
    let gate = Gate::default();
    let rig = gated(&gate);
    let mut app = rig.paused();
    app.press(" ").see("ann begins").signal(Signal::HUP);
    app.exit();
    app.see("Its pace is step").assert_restored();
    gate.open();
    let run = at_rest(&rig);
    assert_eq!([&run["status"], &run["steps"][1]["status"]], ["interrupted", "completed"]);
    assert_eq!(rig.callers(), ["lead", "ann"]);
    rig.open(&["attach"]).see("The run is interrupted").press("c").see("Completed.");
}

#[test]
fn two_apps_see_one_ask_and_a_watcher_leaves_the_run_alone() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| running(request, "sh -c true"));
    let mut first = rig.auto();
    first.see("wants to run");
    let mut watcher = rig.open(&["attach"]);
    watcher.see("wants to run").signal(Signal::TERM);
    assert_eq!(watcher.exit(), 0);

    let mut second = rig.open(&["resume"]);
    second.see("live already").press("j").armed("wants to run").press("y").see("Completed.");
    first.see("Completed.");
    assert_eq!(first.press("q").exit(), 0);
    assert_eq!(rig.callers(), ["lead", "ann", "ann", "lead"]);
}

#[test]
fn a_run_that_is_left_for_the_board_goes_on_beside_the_next() {
    let gate = Gate::default();
    let rig = gated(&gate);
    let mut app = rig.auto();
    app.see("ann begins").press("H").see("New task").see("1 working");
    app.press("Another").press(START_AND_OPEN).see("Next: 2 ann");
    assert_eq!(rig.sandbox.hubs().len(), 2);
    rig.sandbox.exits(0, &["stop"]);
    app.see("The run is cancelled");
}

#[test]
fn an_app_outlives_a_killed_hub_and_resumes_the_run() {
    let gate = Gate::default();
    let rig = gated(&gate);
    let mut app = rig.auto();
    app.see("ann begins");
    rustix::process::kill_process(rig.sandbox.hubs()[0], Signal::KILL).unwrap();
    gate.open();
    app.see("process has died").see_no("Reading the run").see("INTERRUPTED");
    app.press("c").see("Completed.");
}

#[test]
fn a_headless_run_is_resumed_at_the_apps_pace() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.configure("[limits]\nsteps = 1");
    rig.sandbox.exits(3, &["run", TASK, "--team", "crew"]);
    rig.configure("");
    rig.open(&["resume"]).see("Next: 2 ann");
    assert_eq!(rig.callers(), ["lead"]);
}

#[test]
fn settings_that_came_since_the_app_opened_are_shown_for_trust() {
    let rig = Rig::planning("sequential", &[]);
    let mut app = rig.open(&[]);
    app.see("New task");
    rig.sandbox.write(".harness/config.toml", "[hooks]\non_end = \"touch ended\"");
    app.press("Ship it\r").see("Trust this project's settings?").see("hooks.on_end");
    assert!(rig.callers().is_empty());
}

#[test]
fn an_app_on_a_parked_run_follows_it_when_another_terminal_resumes_it() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.sandbox.exits(3, &["run", TASK, "--team", "crew", "--budget", "0.001"]);
    let mut app = rig.open(&["attach"]);
    app.see("has spent its");
    rig.sandbox.exits(0, &["answer", "1", "raise", "--text", "5"]);
    rig.sandbox.exits(0, &["resume", "--detach"]);
    app.see("Completed.");
}

#[test]
fn a_live_run_can_be_joined_answered_and_stopped_whatever_has_become_of_the_config() {
    let rig = Rig::with_plan("sequential", &["ann", "bob"], |_, r| running(r, "sh -c 'echo made'"));
    rig.sandbox.exits(0, &["run", TASK, "--team", "crew", "--detach"]);
    rig.configure("[ui]\ntheme = \"none\"");
    let mut app = rig.open(&["attach"]);
    app.see("no theme called `none`").see("ann wants to run");

    rig.sandbox.config("broken = [");
    rig.sandbox.exits(0, &["answer", "1", "allow"]);
    rig.open(&["attach"]).see("bob wants to run");
    rig.sandbox.exits(0, &["stop"]);
    app.see("CANCELLED").press("q").exit();
    assert_eq!(at_rest(&rig)["status"], "cancelled");
}
