//! `limits.runs`, and the queue of the runs that exceed it.

use std::sync::Arc;

use harness_tui::board::{Group, Scope};
use harness_tui::engine::{Event, Run};
use harness_tui::store::Journal;
use rustix::process::{Pid, Signal, kill_process};

use super::board::OpenBoard;
use super::*;
use crate::support::model::Gate;

const TASKS: [&str; 3] = ["First task", "Second task", "Third task"];

/// The index in [`TASKS`] of the task that a request belongs to.
fn task_of(request: &Request) -> usize {
    TASKS.iter().position(|task| format!("{request:?}").contains(task)).unwrap()
}

/// One run may work at a time, and the agent of each task ends when that task's gate opens.
fn one_at_a_time() -> (Stage, Arc<[Gate; 3]>) {
    let gates = Arc::<[Gate; 3]>::default();
    let of_model = gates.clone();
    let model =
        Model::start(move |request| Answer::text("Done.").and_wait(&of_model[task_of(request)]));
    (Stage::with(model, "api_key_env = 'MOCK_KEY'\n[limits]\nruns = 1\n"), gates)
}

#[track_caller]
fn detach(stage: &Stage, task: &str, more: &[&str]) -> String {
    let args = [&["run", task, "--team", "solo", "--detach"], more].concat();
    stage.exits(0, &args).stdout.trim().to_owned()
}

/// The runs' statuses, oldest first.
fn statuses(stage: &Stage) -> Vec<String> {
    let runs = stage.exits(0, &["runs", "--json"]).json();
    let runs = runs.as_array().unwrap().iter().rev();
    runs.map(|run| run["status"].as_str().unwrap().to_owned()).collect()
}

/// Sends a signal to a background process, and waits for it to end.
fn end_hub(stage: &Stage, hub: Pid, signal: Signal) {
    kill_process(hub, signal).unwrap();
    until(|| !stage.sandbox.hubs().contains(&hub));
}

#[test]
fn runs_beyond_the_limit_wait_and_start_in_order() {
    let (mut stage, gates) = one_at_a_time();
    stage.sandbox.env("MOCK_KEY", "key-of-this-terminal");
    let mut open = OpenBoard::new(&stage, Scope::Project);
    detach(&stage, TASKS[0], &[]);
    let second = detach(&stage, TASKS[1], &[]);
    let foreground = stage.spawn(&["run", TASKS[2], "--team", "solo"]);
    until(|| statuses(&stage) == ["running", "queued", "queued"]);
    says(&stage.exits(0, &["show", &second]).stdout, &[&format!("run {second} queued")]);
    open.row(&second, |row| row.group == Group::Queued);
    // A dry run takes no slot.
    says(&stage.exits(0, &["run", TASKS[0], "--dry-run"]).stdout, &["=== Step 1"]);

    gates[0].open();
    until(|| statuses(&stage) == ["completed", "running", "queued"]);
    open.row(&second, |row| row.group == Group::Working);
    // A hub that is killed frees its slot, too.
    stage.model.wait_for(|request| task_of(request) == 1);
    until(|| stage.sandbox.hubs().len() == 1);
    kill_process(stage.sandbox.hubs()[0], Signal::KILL).unwrap();
    gates[2].open();
    let ran = ended(foreground);
    assert_eq!((ran.code, &*ran.stdout), (0, "Done.\n"), "{ran:#?}");
    says(&ran.stderr, &["queued: limits.runs is 1"]);
    assert_eq!(Vec::from_iter(stage.model.requests().iter().map(task_of)), [0, 1, 2]);
}

#[test]
fn a_queued_run_can_be_stopped() {
    let (mut stage, gates) = one_at_a_time();
    stage.sandbox.env("MOCK_KEY", "key-of-this-terminal");
    let ids = TASKS.map(|task| detach(&stage, task, &[]));
    stage.exits(0, &["stop", &ids[1]]);
    gates.iter().for_each(Gate::open);
    stage.at_rest();
    assert_eq!(statuses(&stage), ["completed", "cancelled", "completed"]);
    assert_eq!(fs::read_dir(stage.sandbox.places().state.join("queue")).unwrap().count(), 0);
}

#[test]
fn a_run_that_waits_for_the_operator_frees_its_slot_and_queues_for_one_again() {
    let gate = Gate::default();
    let of_model = gate.clone();
    let model =
        Model::start(move |request| match (task_of(request), request.tool_results().last()) {
            (0, None) => bash("sh -c 'echo made'"),
            (0, Some(result)) => Answer::text(format!("It said: {result}")),
            _ => Answer::text("Done.").and_wait(&of_model),
        });
    let stage = Stage::with(model, "[limits]\nruns = 1\n");
    let asking = detach(&stage, TASKS[0], &[]);
    let ask = stage.ask();
    detach(&stage, TASKS[1], &[]);
    stage.model.wait_for(|request| task_of(request) == 1);

    stage.exits(0, &["answer", &ask, "allow"]);
    assert_eq!(statuses(&stage), ["queued", "running"]);
    assert_eq!(stage.model.requests().len(), 2);
    gate.open();
    stage.at_rest();
    assert_eq!(stage.exits(0, &["show", &asking, "--json"]).json()["result"], "It said: made");

    // The step was running while the run was queued, but that time counts against no budget.
    let journal = Journal::open(&stage.sandbox.layout()).unwrap();
    let id = journal.find(Some(&asking)).unwrap();
    let events = journal.events(&id).unwrap();
    let time_worked_until = |event| {
        let last = events.iter().position(|record| record.event == event).unwrap();
        Run::replay(&events[..=last]).unwrap().time_worked(events[last].at)
    };
    assert_eq!(time_worked_until(Event::RunQueued), time_worked_until(Event::RunDequeued));
}

#[test]
fn the_queue_survives_a_restart_but_starts_no_run_on_another_key() {
    for signal in [Signal::KILL, Signal::TERM] {
        let (mut stage, gates) = one_at_a_time();
        stage.sandbox.env("MOCK_KEY", "key-of-this-terminal");
        detach(&stage, TASKS[0], &[]);
        stage.model.wait_for(|_| true);
        let working_hub = stage.sandbox.hubs()[0];
        let queued = detach(&stage, TASKS[1], &["--model", "chosen-model"]);
        let queued_hub = stage.sandbox.hubs().into_iter().find(|hub| *hub != working_hub).unwrap();
        end_hub(&stage, queued_hub, signal);
        end_hub(&stage, working_hub, signal);
        stage.exits(0, &["diff", &queued]);
        assert_eq!(statuses(&stage), ["interrupted", "queued"]);
        assert_eq!(stage.exits(0, &["show", &queued, "--json"]).json()["status"], "queued");
        gates.iter().for_each(Gate::open);

        stage.sandbox.env("MOCK_KEY", "key-of-another-terminal");
        let ran = stage.exits(0, &["run", TASKS[2], "--team", "solo"]);
        says(&ran.stderr, &[&format!("queued run {queued}"), "other keys", "resume"]);
        assert_eq!(statuses(&stage), ["interrupted", "queued", "completed"]);

        stage.sandbox.env("MOCK_KEY", "key-of-this-terminal");
        stage.exits(0, &["run", TASKS[2], "--team", "solo"]);
        assert_eq!(stage.exits(0, &["show", &queued, "--json"]).json()["status"], "completed");
        let requests = stage.model.requests();
        assert_eq!(Vec::from_iter(requests.iter().map(task_of)), [0, 2, 1, 2]);
        says(&format!("{:?}", requests[2]), &["chosen-model"]);
        stage.exits(0, &["verify", &queued]);
    }
}

#[test]
fn a_project_cannot_set_the_limit_for_all_projects() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    stage.sandbox.write(".harness/config.toml", "[limits]\nruns = 100\n");
    says(&stage.solo(2, &[]).stderr, &["limits.runs", "all projects", "move it to"]);
}
