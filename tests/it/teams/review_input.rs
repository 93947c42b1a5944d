//! What the agents of `review-team` are sent: the check's result, and a prefix that can be cached.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::review::{REVIEW, REVIEWERS, repository};
use super::*;
use crate::support::model::{Gate, PROTOCOLS};

/// A change that one reviewer fails, so that the moderator has a turn too.
fn changed() -> Rig {
    let rig =
        repository(|name, _| finds("HIGH", "Injection").filter(|_| name == "review-security"));
    rig.sandbox.write("new.js", "query(input)\n");
    rig
}

#[test]
fn every_agent_gets_the_checks_result_and_a_failing_check_blocks_the_review() {
    let rig = changed();
    let review = |code, check| rig.exits(code, &[&REVIEW[..], &["--check", check]].concat());
    let ran = review(4, "sed s/query/BROKEN/ new.js; false");
    assert_eq!(rig.order(), format!("check {REVIEWERS} review-moderator review-judge"));
    says(&ran.stderr, &["blocked: the check fails"]);
    for request in rig.model.requests() {
        says(request.last_user_text(), &["and the check fails"]);
        assert_eq!(request.last_user_text().matches("BROKEN(input)").count(), 1);
    }

    says(&review(0, "test -f new.js").stderr, &["passed: `test -f new.js`"]);
    says(&rig.prompt("review-judge", 1), &["and the check passes"]);

    says(&review(0, "no-such-runner").stderr, &["untested: the check failed for a reason"]);
    says(&rig.prompt("review-judge", 2), &["may be its environment", "not found"]);

    review(0, "");
    says(&rig.prompt("review-judge", 3), &["The hub has run no check"]);
}

#[test]
fn a_strangers_change_is_not_checked_outside_the_sandbox_unless_the_operator_asks() {
    let rig = changed();
    let config = "[sandbox]\nenabled = false\n[workspace]\ncheck = 'test -f new.js'\n";
    rig.sandbox.config(&(rig.model.config("openai") + config));
    for (flags, is_checked) in [
        (&[][..], true),
        (&["--in-place"], false),
        (&["--base", "main"], false),
        (&["--base", "main", "--check", "true"], true),
    ] {
        rig.exits(0, &[&REVIEW[..], flags].concat());
        assert_eq!(rig.order().starts_with("check"), is_checked, "{flags:?}");
    }
}

#[test]
#[ignore = "needs a sandbox; .ci/run runs it"]
fn the_set_up_for_a_reviews_check_gets_no_logins_and_may_fail() {
    let mut rig = changed();
    rig.sandbox.write(rig.sandbox.home().join(".npmrc"), "//packages.test/:_authToken=Dummy-1\n");
    rig.sandbox.env("NPM_TOKEN", "Dummy-2");
    let logins =
        "grep -q Dummy ~/.npmrc || test -n \"$NPM_TOKEN\" || { echo 401 No login; false; }";
    rig.sandbox.write("setup.sh", logins);
    let config = "[workspace]\nsetup = 'sh setup.sh'\ncheck = 'true'\n";
    rig.sandbox.config(&(rig.model.config("openai") + config));
    rig.exits(0, &[&REVIEW[..], &["--base", "main"]].concat());
    says(&rig.prompt("review-security", 0), &["may be its environment", "\n401 No login"]);

    // Resuming runs a failed check again, and its set-up has no logins either.
    let config = "[workspace]\nsetup = 'if sh setup.sh; then touch leaked; fi'\n\
        check = 'test -f leaked'\n";
    rig.sandbox.config(&(rig.model.config("openai") + config));
    rig.exits(4, &[&REVIEW[..], &["--base", "main"]].concat());
    rig.exits(4, &["resume"]);
    assert!(rig.order().ends_with("review-judge check"));
}

#[test]
fn the_agents_requests_are_the_same_up_to_the_end_of_the_diff() {
    for protocol in PROTOCOLS {
        let rig = changed();
        rig.sandbox.config(&rig.model.config(protocol));
        rig.exits(0, &[&REVIEW[..], &["--check", "true"]].concat());
        let requests = rig.model.requests();
        assert_eq!(requests.len(), 5, "{protocol}");
        let prefix = |request: &Request| {
            let first = request.messages[0].text.split("\n\n# Your role").next().unwrap();
            (request.body["tools"].clone(), request.system.clone(), first.to_owned())
        };
        assert!(requests.iter().all(|it| prefix(it) == prefix(&requests[0])), "{requests:#?}");
        let (_, system, first) = prefix(&requests[0]);
        says(&first, &["+query(input)", "the check passes"]);
        assert!(!system.contains("query(input)") && system.contains("Be strict."));
    }
}

#[test]
fn anthropic_gets_a_breakpoint_after_the_diff_and_never_more_than_four() {
    let rig = repository(|_, request| {
        let read = Answer::tool("Read", json!({"file_path": "new.js"}));
        request.tool_results().is_empty().then_some(read)
    });
    rig.sandbox.write("new.js", "query(input)\n");
    rig.sandbox.config(&rig.model.config("anthropic"));
    rig.exits(0, &REVIEW);
    let requests = rig.model.requests();
    assert_eq!(requests.len(), 8);
    let first_block = |request: &Request| request.body["messages"][0]["content"][0].clone();
    let shared = first_block(&requests[0]);
    assert_eq!(shared["cache_control"]["type"], "ephemeral");
    says(shared["text"].as_str().unwrap(), &["+query(input)"]);
    for request in &requests {
        assert_eq!(first_block(request), shared);
        let marks = request.body.to_string().matches("cache_control").count();
        assert_eq!(marks, if request.tool_results().is_empty() { 3 } else { 4 });
    }
}

#[test]
fn a_large_diff_is_sent_again_only_once_the_first_reply_has_begun() {
    let (may_begin, may_end) = (Gate::default(), Gate::default());
    let (has_begun, came_early) = (AtomicBool::new(false), Arc::new(AtomicBool::new(false)));
    let rig = repository({
        let (may_begin, came_early) = (may_begin.clone(), came_early.clone());
        move |_, request| {
            if request.number == 0 {
                may_begin.wait();
                has_begun.store(true, Ordering::SeqCst);
                // The reply ends only after the other reviewers' requests, which mustn't wait for that.
                let reply = Answer::text("Looking.\n").and_wait(&may_end);
                return Some(reply.and_text(r#"{"findings": []}"#));
            }
            came_early.fetch_or(!has_begun.load(Ordering::SeqCst), Ordering::SeqCst);
            if request.number == 2 {
                may_end.open();
            }
            None
        }
    });
    rig.sandbox.write("new.js", "a line of the change\n".repeat(500));
    rig.sandbox.config(&rig.model.config("anthropic"));
    let id = rig.exits(0, &[&REVIEW[..], &["--detach"]].concat()).stdout;
    let prompts_sent = || rig.exits(0, &["export", id.trim()]).stdout.matches("briefed").count();
    crate::support::until(|| prompts_sent() >= 3);
    may_begin.open();
    rig.exits(0, &["attach", id.trim(), "--headless"]);
    assert!(!came_early.load(Ordering::SeqCst));
}

#[test]
fn an_agent_program_keeps_its_role_in_the_system_prompt() {
    let rig = changed();
    rig.sandbox
        .config("backend = \"own\"\n[backends.own]\nkind = \"command\"\ncommand = [\"cat\"]\n");
    let printed = rig.exits(0, &[&REVIEW[..], &["--dry-run"]].concat()).stdout;
    says(&printed, &["--- System prompt\n\nYou are the security reviewer."]);
    assert!(!printed.contains("# Your role"));
}
