//! The asks of several runs, answered from the board or by going from run to run.

use serde_json::json;

use super::{rig, task_of};
use crate::app::{Rig, TASK, running};
use crate::support::model::{Answer, Gate, Request};
use crate::support::terminal::{ESC, TAB};
use crate::support::until;

const PAGE_DOWN: &str = "\x1b[6~";

/// What the agent of a task was told about its command.
fn result_of(rig: &Rig, task: &str) -> String {
    let is_its = |request: &Request| task_of(request) == task && !request.tool_results().is_empty();
    rig.model.wait_for(is_its).tool_results().concat()
}

fn answered(rig: &Rig) -> usize {
    rig.model.requests().iter().filter(|request| !request.tool_results().is_empty()).count()
}

#[test]
fn three_tasks_run_at_once_and_their_asks_are_answered_from_the_board() {
    let rig = rig(&Gate::default());
    let mut app = rig.open(&[]);
    app.start_task("Run one").see("1 needs you").start_task("Run two").see("2 need you");
    app.start_task("Run three").see("3 need you");
    assert_eq!(rig.sandbox.hubs().len(), 3);
    for word in ["one", "two", "three"] {
        let alert = format!("harness-tui: Run {word}: ann wants to run sh -c 'echo ran-{word}'");
        until(|| app.output().matches(&alert).count() == 1);
    }

    app.focus_list().armed("ran-three").see("Why approval is needed").press("y");
    assert_eq!(result_of(&rig, "Run three"), "ran-three");
    app.row("DONE", &["Run three"]).selected("Run three").press(">");
    app.armed("ran-one").press("Ntoo risky\r");
    assert!(result_of(&rig, "Run one").contains("too risky"));
    app.row("DONE", &["Run one"]).press(">").armed("ran-two").press("n");
    assert!(result_of(&rig, "Run two").contains("the operator said no"));
    app.see("DONE 3").see("New task");
    until(|| rig.sandbox.hubs().is_empty());
}

#[test]
fn typing_never_answers_an_ask_in_the_task_box_or_in_the_list() {
    let rig = rig(&Gate::default());
    let mut app = rig.open(&[]);
    app.start_task("Run one").see("Why approval is needed").press("y").see("│ y");
    app.press("n1A").see("│ yn1A");

    // The ask has been on screen for a while, but it takes no key just after the focus has moved.
    app.press(ESC).press("y").see("Too early");
    app.armed("ran-one").press("y").see("Answering").press("o").see("Not answered");
    app.armed("ran-one").paste("y\r").see("│ yn1Ay").see("esc runs");
    assert_eq!(answered(&rig), 0);
    app.row("NEEDS YOU", &["Run one"]);
}

#[test]
fn the_inbox_goes_from_run_to_run_and_a_repeated_key_answers_one_ask() {
    let rig = rig(&Gate::default());
    let mut app = rig.open(&[]);
    app.start_task("Run one").see("1 needs you").start_task("Run two").see("2 need you");
    app.focus_list().press("i").see("next ask").armed("ran-two").press("j").armed("ran-one");
    app.press("yyyy").selected("Run two").armed("ran-two");
    assert_eq!(result_of(&rig, "Run one"), "ran-one");
    assert_eq!(answered(&rig), 1);
    app.press("y").see("DONE 2").see_no("next ask").see("enter open");
}

#[test]
fn an_ask_that_the_preview_cannot_hold_is_read_in_the_inbox_first() {
    let script: Vec<_> = (1..=40).map(|line| format!("sh -c 'echo line-{line}'")).collect();
    let rig = Rig::new(move |_, request| running(request, &script.join("\n")));
    rig.sandbox.exits(0, &["run", TASK, "--team", "crew", "--detach"]);
    let mut app = rig.open(&[]);
    app.resize((80, 24)).selected(TASK).focus_list().armed("39 more lines").see("there is more");
    app.press("y").see("next ask").press(&PAGE_DOWN.repeat(4)).see("│ sh -c 'echo line-40'");
    assert_eq!(answered(&rig), 0);
    app.armed("39 more lines").press("y").row("DONE", &[TASK]);
}

#[test]
fn a_parked_run_has_no_process_until_its_question_is_answered_from_the_board() {
    let question = json!({"question": {"text": "Which store?", "options": ["Redis", "SQLite"]}});
    let rig = Rig::new(move |_, request| match request.messages.len() {
        1 => Answer::text(question.to_string()),
        _ => Answer::text("Stored."),
    });
    rig.sandbox.exits(0, &["run", TASK, "--team", "crew", "--detach"]);
    let mut app = rig.open(&[]);
    app.row("NEEDS YOU", &[TASK, "Which store?"]).focus_list().armed("Which store?");
    until(|| rig.sandbox.hubs().is_empty());
    app.armed("Which store?").see("2 SQLite").press("2").row("DONE", &[TASK]).see("Stored.");
    assert!(rig.sent("lead").last_user_text().contains("SQLite"));
}

#[test]
fn a_plan_waits_for_the_operator_who_has_left_its_run_for_the_board() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.open(&[]);
    app.see("New task").press("\x10").see("PLAN").press(TAB).press("g").see("for crew").press(ESC);
    app.start_task(TASK).row("NEEDS YOU", &[TASK, "has a plan to approve"]).see("Split the work");
    app.focus_list().press("\r").see("Steps").press("H").see("New task").armed("has a plan");
    assert_eq!(rig.callers(), ["lead"]);
    app.press("y").see("All is shipped.");
}

#[test]
fn a_runs_header_counts_the_others_that_need_you_and_one_key_goes_to_the_next() {
    let rig = rig(&Gate::default());
    let mut app = rig.open(&["run", "Run one"]);
    app.armed("ran-one").press(">").see("No other run needs you.");
    rig.sandbox.exits(0, &["run", "Run two", "--detach"]);
    app.see("▲ 1 other needs you >");
    until(|| app.output().contains("harness-tui: Run two: ann wants to run"));
    rig.sandbox.exits(0, &["run", "Run three", "--detach"]);
    app.see("▲ 2 others need you >");
    for word in ["two", "three", "one"] {
        app.press(">").see(&format!("hub › Run {word}")).see(&format!("ran-{word}"));
    }
    app.armed("ran-one").press("y").see("Completed.").press(">").armed("ran-two").press("y");
    app.see("▲ 1 other needs you >").see("Completed.");
    assert_eq!(answered(&rig), 2);
}
