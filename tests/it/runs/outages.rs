//! What becomes of a step when its backend serves no calls.

use super::*;
use crate::programs::rig::{assert_has, assert_lacks};

fn overloaded() -> Answer {
    Answer::status(529, &[("retry-after", "0")])
}

fn no_credit() -> Answer {
    Answer::raw(429, json!({"error": {"code": "insufficient_quota"}}).to_string())
}

fn with_fallback(first: Model, spare: &Model) -> Stage {
    let table = format!("kind = 'anthropic'\nbase_url = '{}'\nmodel = 'mock-model'", spare.url());
    Stage::with(first, &format!("fallback = ['spare']\n[backends.spare]\n{table}"))
}

#[test]
fn an_outage_costs_no_attempt_and_the_conversation_goes_on_after_it() {
    // Each try makes four requests, so this outage outlasts the three attempts that an agent has.
    let stage = Stage::new(Model::start(|request| match request.number {
        0 => write("a.txt", "one"),
        1..=16 => overloaded(),
        _ => Answer::text("Done."),
    }));
    let ran = stage.solo(0, &[]);
    assert_eq!(
        ran.stderr.matches("mock is overloaded; it gets no calls").count(),
        4,
        "{}",
        ran.stderr
    );
    assert_lacks(&ran.stderr, "attempt failed");
    assert_lacks(&ran.stderr, "breaker");
    let last = stage.model.requests().pop().unwrap();
    assert_eq!(last.body["messages"][2]["tool_calls"][0]["function"]["name"], "Write");
    assert_has(last.last_user_text(), "Go on where you were");
}

#[test]
fn a_step_moves_to_the_fallback_with_its_files_and_a_summary() {
    let limited = Answer::status(429, &[("retry-after", "3600")]);
    for (outage, reason) in [
        (limited, "is rate-limited"),
        (overloaded(), "is overloaded"),
        (no_credit(), "is out of credit"),
    ] {
        let first = Answer::text("The bug is in the parser.");
        let first = first.and_tool("Write", json!({"file_path": "a.txt", "content": "half done"}));
        let spare = Model::play([read("a.txt"), Answer::text("Done.")]);
        let stage = with_fallback(Model::play([first, outage]), &spare);
        let ran = stage.solo(0, &["--model", "only-on-the-first"]);
        assert_has(&ran.stderr, &format!("mock {reason}, so step 1 (developer) moves to spare"));
        assert_lacks(&ran.stderr, "attempt failed");

        let last = spare.requests().pop().unwrap();
        assert_eq!(last.model, "mock-model");
        assert_has(&last.messages[0].text, TASK);
        assert_has(last.last_user_text(), "- Said: The bug is in the parser.\n- Write a.txt");
        assert_has(last.tool_results()[0], "half done");
    }
}

#[test]
fn a_fallback_that_lacks_its_key_is_replaced_in_built_in_teams() {
    let spare = Model::play([Answer::text("Done.")]);
    let stage =
        with_fallback(Model::play([Answer::status(429, &[("retry-after", "3600")])]), &spare);
    let file = stage.sandbox.config_file();
    let config = stage.sandbox.read(&file).replace("fallback = [", "fallback = ['anthropic', ");
    stage.sandbox.config(&config);
    let ran = stage.solo(0, &[]);
    assert_has(&ran.stderr, "a fallback can't be used: backend `anthropic` takes its key from");
    assert_has(&ran.stderr, "moves to spare");
}

#[test]
fn with_no_credit_anywhere_the_run_stops_and_a_resume_tries_again() {
    let spare = Model::play([no_credit()]);
    let stage = with_fallback(Model::play([no_credit(), Answer::text("Done.")]), &spare);
    assert_has(&stage.solo(1, &[]).stderr, "out of credit");
    assert_eq!((stage.model.requests().len(), spare.requests().len()), (1, 1));
    assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
}

#[test]
fn a_fallback_must_be_another_backend_that_exists() {
    for (name, cause) in [("mock", "is its own fallback"), ("codx", "did you mean `codex`?")] {
        let stage =
            Stage::with(Model::play([Answer::text("Done.")]), &format!("fallback = ['{name}']"));
        assert_has(&stage.solo(2, &[]).stderr, cause);
    }
}
