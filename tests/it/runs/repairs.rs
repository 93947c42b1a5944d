//! A failing check goes back to the agent that answers for the work.

use super::*;

const CHECK: &str = "! grep . broken";

/// The prompts that began each of the developer's turns.
fn prompts(stage: &Stage) -> Vec<Request> {
    let mut requests = stage.model.requests();
    requests.retain(|request| request.tool_results().is_empty());
    requests
}

#[test]
fn the_failure_goes_into_the_agents_own_conversation() {
    let stage = Stage::scripted(&["echo the reason > broken", "rm broken; touch fixed"], "");
    says(&stage.solo(0, &["--check", CHECK]).stderr, &["goes back to the agent (1 of at most 2)"]);
    let [first, repair] = prompts(&stage).try_into().ok().unwrap();
    says(first.last_user_text(), &[CHECK]);
    says(repair.last_user_text(), &[CHECK, "\nthe reason\n", "Don't weaken, skip or delete tests"]);
    assert!(repair.messages.iter().any(|message| message.text == first.last_user_text()));
    assert_eq!(column(&stage.exits(0, &["diff", "--json"]).json(), "path"), json!(["fixed"]));
}

#[test]
fn it_goes_back_as_often_as_the_config_says() {
    for (config, turns) in [("", 3), ("check_retries = 0", 1), ("check_retries = 3", 4)] {
        let stage = Stage::scripted(&["echo more >> broken"], &format!("[workspace]\n{config}"));
        stage.solo(4, &["--check", CHECK]);
        assert_eq!(prompts(&stage).len(), turns, "{config}");
    }
}

#[test]
fn a_check_that_was_failing_already_goes_back_once_and_the_agent_is_told() {
    let stage = Stage::scripted(&["echo more >> broken"], "");
    stage.sandbox.write("broken", "an old fault\n");
    stage.solo(4, &["--check", CHECK]);
    let [_, repair] = prompts(&stage).try_into().ok().unwrap();
    says(repair.last_user_text(), &["It was failing before the run began", "your last try"]);
}

#[test]
fn a_failure_of_the_set_up_or_a_missing_program_goes_to_the_operator() {
    let cases = [
        ("setup = '! test -e made'\ncheck = 'true'", "Fix `workspace.setup`"),
        ("check = './no-such-script'", "can't be found or started"),
    ];
    for (config, remedy) in cases {
        let stage = Stage::scripted(&["touch made"], &format!("[workspace]\n{config}"));
        says(&stage.solo(4, &[]).stderr, &[remedy]);
        assert_eq!(prompts(&stage).len(), 1, "{config}");
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn a_failure_that_the_sandbox_causes_goes_to_the_operator() {
    let stage = Stage::scripted(&["touch made"], "");
    says(&stage.solo(4, &["--check", "touch ~/outside"]).stderr, &["[sandbox] in the config"]);
    assert_eq!(prompts(&stage).len(), 1);
}

#[test]
fn a_lead_that_only_delegates_has_the_failure_fixed() {
    let fix = json!({"agent": "backend", "prompt": "Fix the check"});
    let stage = Stage::new(Model::play([
        Answer::text(delegation(entry("backend"))),
        write("broken", "the reason"),
        Answer::text("Done."),
        Answer::text("All done."),
        Answer::text(delegation(fix)),
        write("broken", ""),
        Answer::text("Fixed."),
        Answer::text("All done now."),
    ]));
    assert_eq!(stage.exits(0, &["run", TASK, "--check", CHECK]).stdout, "All done now.\n");
    let requests = stage.model.requests();
    assert_eq!(hub_results(&requests[3])["check"]["status"], "failed");
    assert_eq!(hub_results(&requests[7])["check"]["status"], "passed");
}
