//! The message box: follow-ups, interruptions, edited messages and fixes.

use serde_json::json;

use super::{Rig, TASK, running};
use crate::support::model::{Answer, Gate, Request};
use crate::support::terminal::{DOWN, ENTER, ESC, Terminal};

const INTERRUPT: &str = "\x13";
const EDIT_MESSAGE: &str = "\x12";
const FIX: &str = "\x06";
const CLEAR_LINE: &str = "\x15";
const PAGE_UP: &str = "\x1b[5~";

/// The operator's message, if the request is for a follow-up.
fn message_in(request: &Request) -> Option<&str> {
    let (_, rest) = request.last_user_text().split_once("A message from the operator")?;
    rest.trim_start().lines().next()
}

/// Writes a file, and then says `reply`. Earlier turns of the conversation may have written others.
fn writing_then(request: &Request, path: &str, reply: &str) -> Answer {
    if request.tool_results().iter().any(|result| result.contains(path)) {
        Answer::text(reply)
    } else {
        Answer::tool("Write", json!({"file_path": path, "content": "hello\n"}))
    }
}

/// The lead does the task alone, and answers each message by repeating it.
fn echoing() -> Rig {
    Rig::new(|_, request| match message_in(request) {
        Some(message) => Answer::text(format!("Answer to {message}")),
        None => Answer::text("All is shipped."),
    })
}

impl Terminal {
    /// Sends a message, and waits for this reply and for the end of the run.
    #[track_caller]
    fn exchange(&mut self, message: &str, reply: &str) -> &mut Self {
        self.press(&format!("m{message}\r")).see(reply).see("Completed.")
    }
}

#[test]
fn a_task_and_three_follow_ups_are_one_thread() {
    for size in [(80, 24), (200, 50)] {
        let rig = Rig::new(|_, request| match message_in(request) {
            None => writing_then(request, "en.txt", "I greet in English."),
            Some("Why English?") => Answer::text("It came first."),
            Some("Now German") => writing_then(request, "de.txt", "I greet in German too."),
            Some(_) => writing_then(request, "fr.txt", "And in French."),
        });
        rig.configure("[workspace]\ncheck = 'true'");
        let mut app = rig.auto();
        let screen = app.resize(size).see("1 file changed").see("Message to lead").text();
        assert!(screen.lines().last().unwrap().starts_with(" m message"), "{screen}");

        app.exchange("Why English?", "It came first.").see("I greet in English.");
        app.exchange("Now German", "I greet in German too.").see("2 files changed");
        app.press("mAnd French").see("enter send").see("And French");
        app.press(ENTER).see("And in French.").see("3 files changed").see(" You");
        let history = rig.sent("lead").body.to_string();
        assert!(history.contains("It came first.") && history.contains("I greet in English."));

        app.press("m").press(&PAGE_UP.repeat(5)).see("Task").see("I greet in English.").press(ESC);
        app.press("a").confirm("Apply the changes", "y").see("The changes are applied");
        assert_eq!(rig.sandbox.read("fr.txt"), "hello\n");
    }
}

#[test]
fn the_reply_stays_in_view_while_the_check_runs() {
    let rig = Rig::new(|_, request| match message_in(request) {
        None => Answer::text("Nothing to do."),
        Some(_) => writing_then(request, "slow.txt", "It is written."),
    });
    rig.configure("[workspace]\ncheck = '! test -e slow.txt || tail -f slow.txt'");
    let mut app = rig.auto();
    app.resize((80, 24)).see("Completed.").press("mWrite it\r").see("slow.txt");
    app.until("the reply and the check", |screen| {
        screen.contains("It is written.") && screen.contains("Running: check")
    });
    app.see("Message to lead").press("q").see("Quit?").press("y").exit();
}

#[test]
fn a_message_reaches_the_selected_agent_of_a_reopened_run_and_keeps_the_pace() {
    let rig = Rig::with_plan("sequential", &["ann"], |_, request| match message_in(request) {
        Some(_) => Answer::text("Because it is short."),
        None => Answer::text("ann is done"),
    });
    let mut app = rig.paused();
    app.press(" ").see("Next: 3 lead").press(" ").see("Completed.").press("q").exit();

    let mut app = rig.open(&[]);
    app.see("untested")
        .open_selected_run()
        .see("Message to lead")
        .press("gj")
        .see("Message to ann");
    app.exchange("Why so?", "Because it is short.").see("ann is done");
    app.press("gj").see("The conversation goes on in step 4.");
    app.press("FOnce more\r").see("crew › Once more").see(" STEP ").see("Next: 2 ann");
}

#[test]
fn a_lead_delegates_again_at_the_step_pace_and_its_answer_ends_in_view() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.press(" ").see("Next: 3 lead").press(" ").see("Completed.");
    app.press("mOnce more\r").see("Next: 5 ann").see("Message to ann");
    app.press(" ").see("Next: 6 lead").press(" ").see("6/6 done").see("Completed.");
    app.see("╭─ ✓ 6 lead").see("▎ Once more").press(ESC).see("╭─ Result");
}

#[test]
fn a_new_run_from_the_result_keeps_the_pace() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.auto().see("Completed.").press("FOnce more\r").see("crew › Once more").see("Completed.");
}

#[test]
fn a_message_resumes_an_interrupted_run_at_the_step_pace() {
    let rig = Rig::planning("sequential", &["ann", "bob"]);
    assert_eq!(rig.paused().press("q").exit(), 130);
    let mut app = rig.open(&[]);
    app.see("interrupted")
        .open_selected_run()
        .see("c resumes it")
        .press("gj")
        .see("Message to ann");
    app.press("mUse tabs\r").see("ann is done").see("Next: 3 bob").see(" STEP ");
    assert!(rig.sent("ann").last_user_text().contains("Use tabs"));
}

#[test]
fn an_agent_is_interrupted_with_a_message_or_without_one() {
    let rig = Rig::new(|_, request| match request.last_user_text() {
        text if text.contains("Now finish") => Answer::text("Finished."),
        text if text.contains("Use tabs") => Answer::text("Tabs it is\n").hang(),
        _ => Answer::text("Using spaces\n").hang(),
    });
    let mut app = rig.auto();
    app.see("Using spaces").press("mUse tabs").see("ctrl-s interrupt and send").press(INTERRUPT);
    app.see("Tabs it is").see("ctrl-s interrupt").press(INTERRUPT);
    app.see("lead is interrupted, and waits for you");
    assert!(!app.text().contains("Yet to read"));
    app.exchange("Now finish", "Finished.");
}

#[test]
fn letters_in_the_box_never_answer_an_ask_and_the_draft_stays() {
    let gate = Gate::default();
    let held = gate.clone();
    let rig = Rig::new(move |_, request| {
        held.wait();
        running(request, "sh -c true")
    });
    let mut app = rig.auto();
    app.see("Message to lead").press("m").see("enter send");
    gate.open();
    app.see("wants to run").press("y").see("│ y ").press(" n A 1 ? : q").see("y n A 1 ? : q");
    app.press(ESC).armed("wants to run").see("y n A 1 ? : q");
    assert_eq!(rig.callers(), ["lead"]);

    app.press("n").see("Completed.").press(ESC).see("New task");
    app.see("untested").open_selected_run().see("Completed.").see("y n A 1 ? : q");
}

#[test]
fn a_message_that_the_hub_refuses_returns_to_the_box() {
    let rig = echoing();
    let mut app = rig.auto();
    app.see("Completed.").exchange("one", "Answer to one").exchange("two", "Answer to two");
    app.press("mKeep these words").see("Keep these words");
    // Another terminal rewinds the run, which drops the step that the box is addressed to.
    let mut other = rig.open(&["attach"]);
    other.see("Answer to two").press("gu\r");
    app.until("the rewind", |screen| screen.contains("1/1 done"));
    app.press(ENTER).see("Not done: a rewind superseded step 3").see("Keep these words");
    app.press("m\r").see("Answer to Keep these words");
}

#[test]
fn a_message_returns_to_the_box_if_the_run_is_not_opened() {
    let rig = echoing();
    rig.sandbox.exits(0, &["run", TASK, "--team", "crew"]);
    rig.sandbox.write(".harness/config.toml", "[permissions]\nallow = [\"Bash(make *)\"]\n");
    let mut app = rig.open(&[]);
    app.confirm("Trust this project's settings?", "n").see_no("Trust this");
    app.see("untested").open_selected_run().see("Completed.").press("mKeep these words\r");
    app.confirm("Trust this project's settings?", "n").see_no("Trust this");
    app.see("Keep these words");
}

#[test]
fn an_earlier_message_is_edited_and_sent_again() {
    let rig = echoing();
    let mut app = rig.auto();
    app.see("Completed.").exchange("one", "Answer to one").exchange("two", "Answer to two");
    app.press("m").press(EDIT_MESSAGE).see("Edit a message").press(DOWN).press(ENTER);
    app.see("drops the answer with its changes.").see("That includes 1 message of yours");
    app.press(CLEAR_LINE).press("three\r").see("Answer to three").see("Completed.");
    let screen = app.see("All is shipped.").text();
    assert!(!screen.contains("Answer to one") && !screen.contains("Answer to two"), "{screen}");

    app.press("e").see("Edit your message to lead, step 2").press(" more\r");
    app.see("Answer to three more");
}

#[test]
fn a_long_thread_is_read_only_as_far_as_it_is_scrolled() {
    let rig = Rig::new(|_, request| {
        let lines: String = (1..=60).map(|line| format!("Line {line}\n\n")).collect();
        Answer::text(format!("{lines}End of reply {}.", request.number))
    });
    rig.sandbox.exits(0, &["run", TASK, "--team", "crew"]);
    for _ in 0..4 {
        rig.sandbox.exits(0, &["message", "More"]);
    }
    let mut app = rig.open(&[]);
    app.see("untested").open_selected_run().see("End of reply 4.");
    app.press("\t/End of reply 0\r").see("isn't in this text").press(ESC);
    app.press("g").see("Task").press("/End of reply 0\r").see("End of reply 0.");
}

#[test]
fn one_key_asks_the_lead_to_fix_the_failed_check() {
    let rig = Rig::new(|_, request| match message_in(request) {
        None => writing_then(request, "greet.txt", "Written."),
        Some(_) => writing_then(request, "fixed.txt", "Fixed."),
    });
    let check = "! test -e greet.txt || cat fixed.txt";
    rig.configure(&format!("[workspace]\ncheck = '{check}'\ncheck_retries = 0"));
    let mut app = rig.auto();
    app.resize((80, 24)).see("Blocked: the check").see("ctrl-f fix").press(FIX).see("enter send");
    app.press(ENTER).see("Fixed.").see("PASSED").see_no("ctrl-f fix");
    let prompt = rig.sent("lead").last_user_text().to_owned();
    assert!(
        prompt.contains("Fix the failing check") && prompt.contains("No such file"),
        "{prompt}"
    );
}

#[test]
fn the_findings_of_a_review_team_become_the_task_of_a_new_run() {
    let rig = Rig::new(|agent, request| {
        let finding = json!({"severity": "HIGH", "issue": "Injection"});
        let ballot = json!({"question": "Safe?", "options": ["Pass: It is", "Fail: It isn't"]});
        let vote = |option| json!({"vote": {"option": option, "reason": "I looked"}}).to_string();
        let is_vote = request.last_user_text().contains("Vote on this");
        Answer::text(match agent {
            "ann" if is_vote => vote(1),
            "bob" | "cy" if is_vote => vote(2),
            "ann" => json!({"findings": [finding], "verdict": "pass"}).to_string(),
            "lead" => json!({"ballot": ballot}).to_string(),
            _ => "The injection is fixed.".to_owned(),
        })
    });
    let team = "[[stage]]\nagent = 'ann'\nowes = 'findings'\n\
        [[stage]]\npattern = 'vote'\nmediator = 'lead'\nvoters = ['ann', 'bob', 'cy']";
    rig.sandbox.write(rig.sandbox.places().config.join("teams/crew.toml"), team);
    let mut app = rig.auto();
    let screen = app.resize((200, 50)).see("Blocked:").see("✗ 1 ann").text();
    for step in ["✓ 3 ann", "✗ 4 bob", "✗ 5 cy"] {
        assert!(screen.contains(step), "{screen}");
    }
    app.press(FIX).see("Task for a new run").see("HIGH: Injection").press(ENTER);
    app.see("hub › Fix these findings").see("The injection is fixed.");
}

#[test]
fn names_keep_their_underscores_and_tab_stays_in_the_box() {
    let rig =
        Rig::new(|_, _| Answer::text("I changed shop/__init__.py, which is __very much__ needed."));
    let mut app = rig.auto();
    app.see("shop/__init__.py, which is very much needed").see("Completed.");
    app.press("m").press("see\t and then").see("see and then");
}

#[test]
fn a_message_that_reached_a_working_agent_is_edited_and_sent_again() {
    let rig = Rig::new(|_, request| match request.last_user_text().rsplit_once("Use ") {
        Some((_, choice)) => Answer::text(format!("Built on {choice}.")),
        None => Answer::text("Thinking away.").hang(),
    });
    let mut app = rig.auto();
    app.see("Thinking away.").press("mUse Redis\x13").see("Built on Redis.").see("Completed.");
    app.press("m")
        .press(EDIT_MESSAGE)
        .see("Edit a message")
        .press(ENTER)
        .see("redoes the whole step");
    app.press(CLEAR_LINE).press("Use SQLite\r").see("Built on SQLite.").see("Completed.");
    assert!(!rig.sent("lead").body.to_string().contains("Redis"));
}

#[test]
fn a_run_from_an_earlier_one_keeps_its_pace() {
    let rig = Rig::planning("sequential", &["ann"]);
    rig.auto().see("Completed.").press("q").exit();
    let earlier =
        rig.sandbox.exits(0, &["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    rig.open(&["run", "Once more", "--team", "crew", "--from", &earlier])
        .see("Once more")
        .see("Completed.");
}
