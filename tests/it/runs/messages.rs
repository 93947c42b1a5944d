//! `message` and `--from`: going on from a run's result.

use super::*;

/// An agent that writes the file which its latest prompt ends on, and otherwise only replies.
fn writer(request: &Request) -> Answer {
    let message = request.last_user_text();
    let wanted = message.rsplit_once("Write ").and_then(|(_, rest)| rest.split_whitespace().next());
    let has_written = request.messages.last().is_some_and(|last| last.text != message);
    match wanted {
        Some(file) if !has_written => write(file, "text\n"),
        Some(file) => Answer::text(format!("Wrote {file}")),
        None => Answer::text("Because it is simpler."),
    }
}

fn after_first_task(more: &[&str]) -> Stage {
    let stage = Stage::new(Model::start(writer));
    stage.exits(0, &[&["run", "Write en.txt", "--team", "solo"], more].concat());
    stage
}

#[test]
fn a_message_continues_the_conversation_also_after_apply() {
    let stage = after_first_task(&["--check", "true"]);
    let checks = || column(&stage.show()["steps"], "agent").to_string().matches("check").count();
    let before = checks();
    let ran = stage.exits(0, &["message", "Why that way?"]);
    assert_eq!((ran.stdout.as_str(), checks()), ("Because it is simpler.\n", before));
    let request = stage.last_of("developer");
    says(&request.body.to_string(), &["Write en.txt", "Wrote en.txt"]);
    assert!(!request.last_user_text().contains("en.txt"), "{}", request.last_user_text());

    stage.exits(0, &["apply"]);
    let ran = stage.exits(0, &["message", "Write de.txt"]);
    assert_eq!((ran.stdout.as_str(), checks()), ("Wrote de.txt\n", before + 1));
    says(&ran.stderr, &["1 file", "not applied yet", "passed"]);
    stage.exits(0, &["apply"]);
    assert_eq!([stage.sandbox.read("en.txt"), stage.sandbox.read("de.txt")], ["text\n", "text\n"]);
    assert_eq!(stage.exits(0, &["runs", "--json"]).json().as_array().unwrap().len(), 1);
    says(&stage.exits(0, &["show"]).stdout, &["Wrote en.txt", "Wrote de.txt"]);
    stage.exits(0, &["verify"]);
}

#[test]
fn the_exit_code_is_the_verdicts() {
    let stage = after_first_task(&["--check", "! test -e bad.txt"]);
    let ran = stage.exits(4, &["message", "Write bad.txt"]);
    assert_eq!(ran.stdout, "Wrote bad.txt\n");
    says(&ran.stderr, &["the check fails"]);
}

#[test]
fn an_agent_is_told_what_others_changed() {
    let plan = delegation(json!({"type": "sequential", "agents": [
        {"agent": "database", "prompt": "Write db.txt"},
        {"agent": "backend", "prompt": "Write api.txt"},
    ]}));
    let stage = Stage::led(plan, writer);
    stage.exits(0, &["run", TASK]);
    stage.exits(0, &["message", "Any risks?", "--step", "2"]);
    let request = stage.last_of("database");
    says(
        request.last_user_text(),
        &["Any risks?", "Changed since your last turn", "api.txt +1 -0"],
    );
    assert!(!request.last_user_text().contains("db.txt"));

    stage.exits(0, &["message", "Write index.txt", "--step", "2"]);
    stage.exits(0, &["message", "Go on"]);
    let prompts = stage.last_of("architect").body.to_string();
    says(
        &prompts,
        &["told other agents", "> Write index.txt", "> Wrote index.txt", "index.txt +1 -0"],
    );
    assert_eq!(prompts.matches("Any risks?").count(), 1);
}

#[test]
fn a_message_reaches_a_run_in_the_background_or_starts_one() {
    let stage = Stage::new(Model::play([
        write("half.txt", "half\n"),
        Answer::text("Thinking").hang(),
        Answer::text("Changed course."),
    ]));
    stage.detach();
    stage.model.wait_for(|request| request.number == 1);
    let ran = stage.exits(0, &["message", "Use JWT", "--interrupt"]);
    assert_eq!(ran.stdout, "Changed course.\n");
    let request = stage.last_of("developer");
    says(request.last_user_text(), &["interrupted you", "Use JWT"]);
    assert_eq!(request.body["messages"][2]["tool_calls"][0]["function"]["name"], "Write");
    assert_eq!(column(&stage.at_rest()["steps"], "files"), json!([["half.txt"]]));

    stage.exits(0, &["message", "Thanks", "--detach"]);
    assert_eq!(column(&stage.at_rest()["steps"], "status"), json!(["completed", "completed"]));
}

#[test]
fn the_lead_is_told_what_the_operator_said_to_a_delegate_at_work() {
    let plan =
        delegation(json!({"type": "sequential", "agents": [entry("backend"), entry("frontend")]}));
    let stage = Stage::led(plan, |request| match request.number {
        1 => Answer::text("Thinking").hang(),
        _ => Answer::text("Done."),
    });
    stage.exits(0, &["run", TASK, "--detach"]);
    stage.model.wait_for(|request| request.number == 1);
    stage.exits(0, &["message", "Add no tests", "--step", "2", "--interrupt"]);
    stage.at_rest();
    for agent in ["frontend", "architect"] {
        says(stage.last_of(agent).last_user_text(), &["To backend (step 2):\n\n> Add no tests"]);
    }
    assert_eq!(stage.last_of("backend").body.to_string().matches("Add no tests").count(), 1);
}

#[test]
fn a_message_warns_of_applied_files_that_were_edited_since() {
    let stage = after_first_task(&[]);
    stage.exits(0, &["apply"]);
    assert!(!stage.exits(0, &["message", "Why?"]).stderr.contains("you have edited"));
    stage.sandbox.write("en.txt", "mine\n");
    says(&stage.exits(0, &["message", "Why?"]).stderr, &["you have edited en.txt since"]);
}

#[test]
fn a_message_that_cannot_be_sent_says_why_and_changes_nothing() {
    let stage = after_first_task(&["--check", "true"]);
    let before = stage.show();
    says(&stage.exits(2, &["message", " "]).stderr, &["the text is empty"]);
    says(&stage.exits(2, &["message", "Hi", "--step", "1"]).stderr, &["step 1 is a check step"]);
    says(&stage.exits(2, &["message", "Hi", "--step", "9"]).stderr, &["no step 9"]);
    assert_eq!(stage.show(), before);
}

#[test]
fn a_run_from_an_earlier_one_is_told_its_task_result_and_changes() {
    let stage = after_first_task(&[]);
    stage.exits(0, &["message", "Why that way?"]);
    let id = stage.show()["run"].as_str().unwrap().to_owned();
    stage.exits(0, &["run", "Explain it", "--team", "solo", "--from", &id]);
    let request = stage.model.wait_for(|request| request.last_user_text().contains("Explain it"));
    says(
        request.last_user_text(),
        &["> Write en.txt", "> Why that way?", "> Wrote en.txt", "en.txt +1 -0"],
    );
}
