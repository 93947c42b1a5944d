//! The inbox, and the guards against answering by accident.

use serde_json::json;

use super::{Rig, agent_of, running};
use crate::support::model::{Answer, Gate, Request};
use crate::support::terminal::{ENTER, ESC, Terminal};

/// The number in the step's prompt, `part n`.
fn part(request: &Request) -> usize {
    (1..10).find(|n| request.last_user_text().contains(&format!("part {n}"))).unwrap()
}

fn result_of(rig: &Rig, n: usize) -> String {
    let is_its =
        |r: &Request| agent_of(r) != "lead" && part(r) == n && !r.tool_results().is_empty();
    rig.model.wait_for(is_its).tool_results().concat()
}

#[test]
fn seven_asks_at_once_are_answered_out_of_order() {
    let agents = &["ann", "bob", "cy", "ann", "bob", "cy", "ann"];
    let rig = Rig::with_plan("parallel", agents, |_, request| {
        running(request, &format!("sh -c 'echo ran-{}'", part(request)))
    });
    rig.configure("[limits]\nparallel = 7");
    let mut app = rig.auto();
    app.see("1 of 7").press("i").see("Inbox");
    let asked = |screen: &str| {
        let line = screen.lines().nth(34).unwrap_or_default();
        line.split_once("ran-").map(|(_, rest)| rest[..1].parse::<usize>().unwrap())
    };
    let mut order = Vec::new();
    for (open, key) in (1..=7).rev().zip(["y", "n", "y", "Ntoo risky\r", "y", "n", "y"]) {
        // Always the one before the one on show, which wraps round to the newest.
        let before = asked(&app.see(&format!(" of {open} ")).text());
        if open > 1 {
            app.press("k").until("another ask", |screen| asked(screen) != before);
        }
        let n = asked(&app.armed(&format!(" of {open} ")).text()).unwrap();
        app.press(key);
        let expected = match key {
            "y" => format!("ran-{n}"),
            "n" => "the operator said no".to_owned(),
            _ => "too risky".to_owned(),
        };
        assert!(result_of(&rig, n).contains(&expected), "{n}: {}", result_of(&rig, n));
        order.push(n);
    }
    order.sort_unstable();
    assert_eq!(order, [1, 2, 3, 4, 5, 6, 7]);
    app.see("Completed.");
}

#[test]
fn a_repeated_key_answers_one_ask_only() {
    let rig =
        Rig::with_plan("parallel", &["ann", "bob"], |_, request| running(request, "sh -c true"));
    let mut app = rig.auto();
    app.armed("1 of 2").press("yyyy").see("○ 1 of 1").press("yyyy").armed("1 of 1");
    let answered = rig.model.requests().into_iter().filter(|r| !r.tool_results().is_empty());
    assert!(answered.count() <= 1);
    assert!(app.output().contains("\x1b]9;harness-tui: ann wants to run sh -c true\x1b\\\x07"));
}

#[test]
fn an_escalation_in_mid_sentence_takes_no_key_and_no_text() {
    let gate = Gate::default();
    let held = gate.clone();
    let rig = Rig::with_plan("parallel", &["ann", "bob"], move |agent, request| {
        if agent == "bob" || request.last_user_text().contains("Ask nobody") {
            return Answer::text("done");
        }
        held.wait();
        Answer::text(super::plan("sequential", &["zed"]).to_string())
    });
    let mut app = rig.paused();
    app.press(" ").see("Next: 3");
    app.press("gjje").see("Prompt of step 3").press(" and the");
    gate.open();
    app.see("ann keeps failing").press("n say yes, quickly 1 2 3\r");
    app.armed("ann keeps failing").press("i").see("What went wrong").see("Attempts 1 to 3:");
    app.armed("ann keeps failing")
        .press("1Ask nobody\r")
        .see("✓ 2 ann")
        .press("c")
        .see("Completed.");
    assert!(rig.sent("bob").last_user_text().contains("part 2 and then say yes, quickly 1 2 3"));
    assert!(rig.sent("ann").last_user_text().contains("Ask nobody"));
}

#[test]
fn a_paste_is_never_keys() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| running(request, "sh -c true"));
    let mut app = rig.auto();
    app.armed("wants to run").paste("y\rq\ry").see("The paste was ignored");
    app.armed("wants to run").press("N").paste("y\rq\r\x1b[2J").see("│ q").see("Why not?");
    assert_eq!(rig.callers(), ["lead", "ann"]);
    app.press(ENTER).see("Completed.");
    assert!(result_of(&rig, 1).contains("y\nq"));
}

#[test]
fn a_command_that_the_line_cannot_hold_is_read_in_full_first() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| {
        running(request, "sh -c 'echo harmless'\nsh -c 'echo \u{202e}sly\x1b[8m'")
    });
    let mut app = rig.auto();
    app.armed("and 1 more line").see("there is more").press("y").see("Inbox");
    app.see("echo <U+202E>sly<U+001B>[8m");
    assert_eq!(rig.callers(), ["lead", "ann"]);
    assert!(!app.output().contains("\x1b[8m") && !app.output().contains('\u{202e}'));
    app.armed("wants to run").press("y");
    assert!(result_of(&rig, 1).contains("harmless"));
}

#[test]
fn always_shows_its_rule_and_saves_it_as_edited() {
    let rig = Rig::with_plan("sequential", &["ann", "bob"], |agent, request| {
        running(request, &format!("git tag {agent}"))
    });
    let mut app = rig.auto();
    app.armed("git tag ann").press("A").see("Always allow").see("Bash(git tag");
    app.press("\x15Bash(git *)\r").see("Completed.");
    let config = rig.sandbox.read(rig.sandbox.places().user_config());
    assert!(config.contains("allow = [\"Bash(git *)\"]"), "{config}");
}

#[test]
fn a_question_takes_an_option_or_free_text() {
    let rig =
        Rig::with_plan("sequential", &["ann", "bob"], |_, request| match request.messages.len() {
            1 => Answer::text(
                json!({"question": {"text": "Which store?", "options": ["Redis", "SQLite"]}})
                    .to_string(),
            ),
            _ => Answer::text("done"),
        });
    let mut app = rig.auto();
    app.armed("ann asks: Which store?").see("2 SQLite").press("2");
    app.armed("bob asks").press("yFlat files\r").see("Completed.");
    assert!(rig.sent("ann").last_user_text().contains("SQLite"));
    assert!(rig.sent("bob").last_user_text().contains("Flat files"));
}

#[test]
fn no_never_ends_a_run() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.configure("[limits]\nsteps = 2");
    let mut app = rig.auto();
    app.armed("limit of 2 steps").press("n").see("Left open");
    app.armed("limit of 2 steps").press("2").see("End the run?").press(ESC).see_no("End the run?");
    app.armed("limit of 2 steps").see("y raise to 4").press("y").see("Completed.");
}

#[test]
fn a_conflict_is_settled_by_taking_a_side() {
    let rig = Rig::with_plan("parallel", &["ann", "bob"], |agent, request| {
        super::writing(request, "both.txt", &format!("by {agent}\n"))
    });
    let mut app = rig.auto();
    app.armed("has a conflict in both.txt").press("i").see("2 take bob's (step 3)");
    app.armed("has a conflict")
        .press("2")
        .see("not applied")
        .press("d")
        .see("Changes of the whole run")
        .see("1 + by bob");
}

#[test]
fn a_sentence_with_no_text_box_answers_and_steers_nothing() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| running(request, "sh -c true"));
    let mut app = rig.auto();
    app.armed("wants to run").press("i").see("Inbox").armed("wants to run");
    app.press("look, maybe pass the tests").see("No text box is open");
    assert_eq!(rig.callers(), ["lead", "ann"]);
    app.see("AUTO").armed("wants to run").press("n");
    assert!(result_of(&rig, 1).contains("denied"));
}

#[test]
fn a_sentence_that_starts_with_an_answers_key_answers_nothing() {
    let rig = Rig::with_plan("sequential", &["ann", "bob"], |_, request| {
        running(request, "sh -c 'echo ran'")
    });
    let mut app = rig.auto();
    for sentence in ["you should keep that file", "not that one\r", "Always ask me (first)\r"] {
        // The first letter is on the screen before the second is typed.
        let (first, rest) = sentence.split_at(1);
        app.armed("ann wants to run").press(first).see("Answering").press(&rest[..1]);
        app.see("Not answered").press(&rest[1..]).see("○ 1 of 1").armed("ann wants to run");
        assert_eq!(rig.callers(), ["lead", "ann"]);
        app.press(ESC);
    }
    app.armed("ann wants to run").press("y");
    assert_eq!(result_of(&rig, 1), "ran");
    app.armed("bob wants to run").press("n\r").see("Completed.");
    assert!(result_of(&rig, 2).contains("denied"));
}

#[test]
fn a_conflict_names_its_sides_shows_its_lines_and_opens_in_the_editor() {
    let mut rig = Rig::with_plan("parallel", &["ann", "bob"], |agent, request| {
        super::writing(request, "README.md", &format!("# By {agent}\n"))
    });
    let editor = rig.sandbox.write("../editor.sh", "echo '# By both' > \"$1\"");
    rig.sandbox.env("EDITOR", &format!("sh {}", editor.display()));
    let mut app = rig.auto();
    app.armed("has a conflict")
        .press("i")
        .see("1 take ann's (step 2)")
        .see("2 take bob's (step 3)");
    app.press("d").see("=======").see("# By bob").armed("has a conflict").press("3");
    app.see("I have edited it").armed("has a conflict").press("3");
    let in_editor = |app: &Terminal| app.output().matches("\x1b[?1049h").count() < 2;
    crate::support::until(|| !in_editor(&app));
    app.armed("has a conflict").press("y").see("Completed.");
    assert!(rig.sandbox.run(["diff"]).stdout.contains("+# By both"));
}
