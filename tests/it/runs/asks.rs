//! What needs an operator, when there is none.

use super::*;

#[test]
fn a_denied_command_and_an_assumption_are_listed_in_the_result() {
    let question = Answer::text(r#"{"question": {"text": "Which database?"}}"#);
    let stage =
        Stage::new(Model::play([bash("mkdir made"), question, Answer::text("I chose SQLite.")]));
    let ran = stage.solo(0, &["--in-place"]);
    says(
        &ran.stdout,
        &["I chose SQLite.", "denied Bash: mkdir made", "assumption about: Which database?"],
    );
    let requests = stage.model.requests();
    says(requests[1].tool_results()[0], &["nobody is there to allow it"]);
    says(requests[2].last_user_text(), &["assumption"]);
    assert!(!stage.sandbox.project().join("made").exists());
}

#[test]
fn a_rule_allows_a_command() {
    let stage = Stage::new(Model::play([bash("mkdir made"), Answer::text("Made.")]));
    assert_eq!(stage.solo(0, &["--in-place", "--allow", "Bash(mkdir *)"]).stdout, "Made.\n");
    assert!(stage.sandbox.project().join("made").exists());
}

#[test]
fn an_escalation_parks_until_it_is_answered_and_resumed() {
    let stage =
        Stage::new(Model::start(|request| match request.last_user_text().contains("Try SQL") {
            true => Answer::text("That worked."),
            false => Answer::status(400, &[]),
        }));
    let ran = stage.solo(3, &[]);
    let run = stage.show();
    assert_eq!([&run["status"], &run["asks"][0]["kind"]], ["waiting", "escalation"]);
    assert_eq!(
        run["asks"][0]["choices"],
        json!(["retry", "guidance", "stronger", "skip", "abort"])
    );
    let ask = run["asks"][0]["id"].as_str().unwrap();
    says(&ran.stderr, &["mock 400", &format!("harness-tui answer {ask} ")]);

    stage.exits(3, &["resume"]);
    says(&stage.exits(2, &["answer", ask, "yes"]).stderr, &["retry, guidance"]);
    says(&stage.exits(2, &["answer", ask, "guidance"]).stderr, &["--text"]);
    says(&stage.exits(2, &["answer", "9", "retry"]).stderr, &["no ask `9`"]);
    stage.exits(0, &["answer", ask, "guidance", "--text", "Try SQL"]);
    says(&stage.exits(2, &["answer", ask, "retry"]).stderr, &["no longer open"]);
    assert_eq!(stage.model.requests().len(), 3);
    assert_eq!(stage.exits(0, &["resume"]).stdout, "That worked.\n");
}

#[test]
fn limits_park_the_run_and_can_be_raised() {
    let answers = [delegation(entry("ios")), "Built.".into(), "All done.".into()];
    let stage = Stage::with(Model::play(answers.map(Answer::text)), "[limits]\nsteps = 1\n");
    says(&stage.exits(3, &["run", TASK, "--budget", "0.015"]).stderr, &["limit of 1 step"]);
    stage.exits(0, &["answer", "1", "raise", "--text", "9"]);
    says(&stage.exits(3, &["resume"]).stderr, &["$0.015 budget"]);
    assert_eq!(stage.model.requests().len(), 2);
    assert_eq!(stage.exits(0, &["resume", "--budget", "1"]).stdout, "All done.\n");
}

#[test]
fn a_conflict_parks_until_a_side_is_taken() {
    let plan = delegation(json!({"type": "parallel", "agents": (["frontend", "ios"].map(entry))}));
    let stage = Stage::new(Model::start(move |request| match agent(request) {
        _ if !request.tool_results().is_empty() => Answer::text(request.tool_results().concat()),
        "architect" if has_results(request) => read("shared.txt"),
        "architect" => Answer::text(&plan),
        name => write("shared.txt", &format!("by {name}\n")),
    }));
    says(&stage.exits(3, &["run", TASK]).stderr, &["conflict in shared.txt"]);
    stage.exits(0, &["answer", "1", "theirs"]);
    let result = stage.exits(0, &["resume"]).stdout;
    assert!(result.contains("by ios") && !result.contains("by frontend"), "{result}");
}
