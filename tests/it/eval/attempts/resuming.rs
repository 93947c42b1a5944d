//! An evaluation that is stopped, or run again, pays for nothing twice and mixes no results.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// How many times an agent has begun its turn.
fn turns_of(model: &Model, name: &str) -> usize {
    let begins = |request: &&Request| {
        request.system.contains(&format!("You are {name}.")) && request.tool_results().is_empty()
    };
    model.requests().iter().filter(begins).count()
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_stopped_evaluation_goes_on_without_repeating_finished_work() {
    for signal in [Signal::INT, Signal::KILL] {
        let hangs = Arc::new(AtomicBool::new(true));
        let is_last_step = |request: &Request| request.system.contains("You are finisher.");
        let model = Model::start({
            let hangs = hangs.clone();
            move |request| match is_last_step(request) {
                true if hangs.load(Ordering::SeqCst) => Answer::text("Wait").hang(),
                true => Answer::text("Done."),
                false => solve(request),
            }
        });
        let sandbox = project(&model, "");
        let tasks = Tasks::mine(&sandbox, 2);
        for name in ["alone", "starter", "finisher"] {
            tasks.add_team(name, "");
        }
        let stages = "[[stage]]\nagent = 'starter'\n[[stage]]\nagent = 'finisher'\n";
        sandbox.write(sandbox.places().config.join("teams/duo.toml"), stages);

        let folder = tasks.folder();
        let mut command =
            sandbox.command(["eval", "run", &folder, "--team", "alone", "--team", "duo", "--yes"]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        model.wait_for(is_last_step);
        says(&tasks.run(2, &["alone"], &[]).stderr, &["another evaluation"]);
        says(&tasks.eval(2, "clean", &[]).stderr, &["an evaluation is using it"]);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let code = child.wait().unwrap().code();
        assert_eq!(code, (signal == Signal::INT).then_some(130));
        // The second team got the first task before the first team got the second.
        assert_eq!([turns_of(&model, "alone"), turns_of(&model, "starter")], [1, 1]);

        hangs.store(false, Ordering::SeqCst);
        let resumed = tasks.run(0, &["alone", "duo"], &[]);
        says(&resumed.stderr, &["1 of 4 attempts are finished", "at most $15.00"]);
        let report = resumed.json();
        assert_eq!([score(&report, "alone"), score(&report, "duo")], [[2, 2, 0]; 2], "{report:#}");
        assert_eq!([turns_of(&model, "alone"), turns_of(&model, "starter")], [2, 2]);
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn results_from_before_a_change_are_set_aside() {
    let model = Model::start(solve);
    let sandbox = project(&model, "");
    let tasks = Tasks::mine(&sandbox, 1);
    tasks.add_team("coder", "");
    let run_again = |flags: &[&str], turns: usize| {
        let ran = tasks.run(0, &["coder"], flags);
        assert_eq!(turns_of(&model, "coder"), turns, "{ran:#?}");
        assert_eq!(score(&ran.json(), "coder"), [1, 1, 0]);
        assert_eq!(tasks.eval(0, "report", &["--json"]).json(), ran.json());
        ran.stderr
    };
    run_again(&[], 1);
    run_again(&["--backend", "mock"], 1);
    says(&run_again(&["--budget", "3"], 2), &["Set aside: 1 result"]);
    run_again(&[], 2);
    tasks.add_team("coder", "effort: high\n");
    run_again(&[], 3);
    tasks.sh("for file in ~/tasks/*/statement.md; do echo 'Keep it short.' >> $file; done");
    run_again(&[], 4);
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn an_infrastructure_failure_is_tried_again_in_the_same_run() {
    let is_down = Arc::new(AtomicBool::new(true));
    let model = Model::start({
        let is_down = is_down.clone();
        move |request| match is_down.load(Ordering::SeqCst) {
            true => Answer::status(401, &[]),
            false => solve(request),
        }
    });
    let sandbox = project(&model, "");
    let tasks = Tasks::mine(&sandbox, 1);
    let failed_with = |cause: &str| {
        let solo = team(&tasks.run(1, &["solo"], &[]).json(), "solo");
        assert_eq!([&solo["attempts"], &solo["infrastructure_failures"]], [0, 1]);
        says(solo["results"][0]["outcome"]["reason"].as_str().unwrap(), &[cause]);
        solo["results"][0]["run"].clone()
    };

    configure(&sandbox, &model, "setup = 'echo no mirror; false'\n");
    failed_with("no mirror");
    assert!(model.requests().is_empty());
    configure(&sandbox, &model, "");
    let run = failed_with("401");

    is_down.store(false, Ordering::SeqCst);
    let report = tasks.run(0, &["solo"], &[]).json();
    assert_eq!(score(&report, "solo"), [1, 1, 0]);
    assert_eq!(team(&report, "solo")["results"][0]["run"], run);
}
