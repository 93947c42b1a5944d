//! Messages after an agent's work has ended, interruptions, and workers that are sent back.

use harness_tui::engine::*;
use harness_tui::turn::{Content, Failure, Image};

use super::bench::*;
use super::safeguards::CLEAN;
use super::verdicts::checked;

const FAULTY: &str = r#"{"findings": [{"severity": "HIGH", "issue": "Wrong"}], "verdict": "fail"}"#;

impl Bench {
    /// Sends a message, and resumes the run if it has stopped.
    #[track_caller]
    fn say(&mut self, step: usize, text: &str) {
        self.command(OperatorCommand::Message { step: id(step), content: text.into() });
        if self.run().is_stopped() {
            self.command(OperatorCommand::Resume);
        }
    }

    fn suspend(&mut self, step: usize) {
        let conversation = "so far".to_owned();
        let outcome =
            AttemptResult::Suspended { failure: Failure::Cancelled, conversation, heard: 0 };
        self.finish(step, outcome, Some(change("half", "half")));
    }
}

fn review(on_fail: Option<usize>) -> Stage {
    Stage { required_output: Some(RequiredOutput::Verdict), on_fail, ..single("lead") }
}

/// `api` has written a file in step 2, and the run has passed its check in step 3.
fn passed() -> Bench {
    let mut bench = checked(vec![single("api")], |_| {});
    bench.check(1, None);
    bench.write(2, "api");
    bench.check(3, None);
    bench
}

#[test]
fn a_question_continues_the_conversation_and_needs_no_check() {
    let mut bench = passed();
    bench.reopen();
    bench.say(2, "Why?");
    assert_eq!((bench.running(), bench.conversation(4)), (vec![4], vec!["Written.".to_owned()]));
    assert_eq!(bench.run().parents(bench.step(4)), [commit("c2")]);
    bench.reply(4, "Because.");
    assert_eq!(bench.names(), "check api check api");
    assert!(bench.verdict().starts_with("passed"));

    // Any step of the conversation stands for all of it.
    bench.say(2, "And then?");
    assert_eq!(bench.conversation(5), ["Written.", "Because."]);
    let thread = bench.run().thread(bench.step(4));
    assert_eq!(thread.iter().map(|step| step.id).collect::<Vec<_>>(), [id(2), id(4), id(5)]);
}

#[test]
fn a_change_is_checked_and_has_repairs_of_its_own() {
    let mut bench = checked(vec![single("api")], |launch| launch.settings.check_retries = 1);
    bench.check(1, None);
    bench.write(2, "api");
    bench.check(3, Some("exit 1"));
    bench.write(4, "api");
    bench.check(5, None);
    bench.say(2, "Now German");
    assert_eq!(bench.conversation(6).len(), 2);
    bench.write(6, "de");
    assert_eq!(bench.run().verdict(), None);
    bench.check(7, Some("exit 1"));
    assert_eq!((bench.step(8).spec.role, bench.conversation(8).len()), (StepRole::Repair, 3));
    bench.write(8, "de");
    bench.check(9, Some("exit 1"));
    assert!(bench.verdict().starts_with("blocked: the check fails"));

    bench.say(2, "Why does it fail?");
    bench.reply(10, "I can't tell.");
    assert!(bench.verdict().starts_with("blocked: the check fails"));
}

#[test]
fn a_change_is_reviewed_again_and_a_question_is_not() {
    let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api"), review(None)]);
    bench.write(1, "api");
    bench.reply(2, FAULTY);
    assert!(bench.verdict().starts_with("blocked"));
    assert_eq!(bench.run().lead().unwrap().id, id(1));

    bench.say(2, "Is it really wrong?");
    bench.reply(3, "Yes, in plain words.");
    assert!(bench.verdict().starts_with("blocked"));

    bench.say(1, "Fix the findings");
    bench.write(4, "api");
    assert_eq!((bench.step(5).name(), bench.conversation(5).len()), ("lead", 0));
    bench.reply(5, CLEAN);
    assert!(bench.verdict().starts_with("untested"));
}

#[test]
fn a_change_during_the_review_is_reviewed_too() {
    let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api"), review(None)]);
    bench.write(1, "api");
    bench.say(1, "One more thing");
    bench.reply(2, CLEAN);
    bench.write(3, "api");
    assert_eq!(
        (bench.running(), bench.run().parents(bench.step(4))),
        (vec![4], vec![commit("c1"), commit("c3")])
    );
    bench.reply(4, FAULTY);
    bench.finish(5, AttemptResult::Merged, Some(change("merged", "api")));
    assert!(bench.verdict().starts_with("blocked"));
}

#[test]
fn a_lead_delegates_again() {
    let mut bench = Bench::planned("sequential", &["db"], |_| {});
    bench.write(2, "db");
    bench.reply(3, "Done.");
    bench.say(1, "Add an API");
    bench.reply(4, &delegation(request("sequential", &["api"])));
    bench.write(5, "api");
    assert_eq!(bench.conversation(6).len(), 3);
    bench.reply(6, "Both are done.");
    assert!(bench.run().heads().contains(&commit("c5")));
    assert_eq!(bench.run().lead().unwrap().id, id(6));
}

#[test]
fn a_lead_gets_the_reply_of_a_delegate_that_was_sent_a_message() {
    let mut bench = Bench::planned("parallel", &["db", "api"], |_| {});
    bench.write(2, "db");
    bench.say(2, "Add an index");
    bench.write(3, "api");
    assert_eq!((bench.running(), bench.wait(4)), (vec![5], "after 5".to_owned()));
    bench.write(5, "db");
    assert!(bench.run().parents(bench.step(4)).contains(&commit("c5")));
}

#[test]
fn a_follow_up_that_fails_blocks_the_run() {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![single("api")];
        headless(launch);
    });
    bench.write(1, "api");
    bench.say(1, "More");
    bench.keep_failing(2);
    assert_eq!(bench.verdict(), "blocked: the work of api (step 2, failed) is missing");
    bench.say(1, "Try again");
    assert_eq!(bench.conversation(3), ["Written."]);
    bench.write(3, "api");
    assert!(bench.verdict().starts_with("untested"));
}

#[test]
fn an_edited_message_forgets_its_reply_and_all_later_ones() {
    let mut bench = passed();
    for (step, text) in [(4, "First"), (5, "Second")] {
        bench.say(2, text);
        bench.reply(step, text);
    }
    let prompt = Some("Better".to_owned());
    bench.command(OperatorCommand::Rewind { step: id(4), prompt, to: Reroute::default() });
    bench.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.conversation(4), ["Written."]);
    assert!(bench.step(5).is_superseded());
    assert_eq!(bench.run().lead().unwrap().id, id(4));
}

#[test]
fn a_message_answers_the_agents_question() {
    let mut bench = Bench::new(|_| {});
    bench.reply(1, QUESTION);
    bench.say(1, "Postgres");
    assert_eq!((bench.running(), bench.step(2).title()), (vec![2], "Postgres".to_owned()));
}

#[test]
fn an_interrupted_agent_keeps_its_work_and_waits_for_a_message() {
    let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api")]);
    bench.command(OperatorCommand::InterruptStep { step: id(1) });
    assert_eq!(bench.effects, [Effect::Cancel { step: id(1) }]);
    bench.suspend(1);
    assert_eq!(
        (bench.asks(), bench.step(1).commit()),
        ("paused".to_owned(), Some(&commit("half")))
    );
    bench.say(1, "Use JWT");
    assert_eq!((bench.running(), bench.conversation(1).len()), (vec![1], 1));
    assert!(bench.step(1).history.failures.is_empty());

    bench.command(OperatorCommand::InterruptWith { step: id(1), content: "No, cookies".into() });
    assert_eq!(bench.effects, [Effect::Cancel { step: id(1) }]);
    bench.suspend(1);
    assert_eq!((bench.running(), bench.asks()), (vec![1], String::new()));
    assert_eq!(bench.step(1).messages, [StoredText::Short("No, cookies".into())]);
}

#[test]
fn a_message_with_a_picture_waits_for_the_next_prompt() {
    let mut bench = Bench::new(|_| {});
    let images = vec![Image { media_type: "image/png".into(), base64: "AAAA".into() }];
    let content = Content { text: "Like this".into(), images };
    bench.command(OperatorCommand::Message { step: id(1), content });
    bench.say(1, "And this");
    assert_eq!(bench.effects, []);
    bench.reply(1, "Done.");
    let step = bench.step(1);
    assert_eq!(
        (step.is_running(), step.history.image_count, step.history.messages_sent),
        (true, 1, 2)
    );
}

#[test]
fn each_worker_that_is_sent_back_resumes_and_the_reviewer_does_not() {
    let stages = vec![fan_out(&["db", "api", "api"], None), review(Some(0))];
    let mut bench = Bench::new(|launch| launch.team.stages = stages);
    for step in 1..=3 {
        bench.reply(step, &format!("Reply {step}"));
    }
    bench.reply(4, FAULTY);
    assert_eq!(
        [5, 6, 7].map(|step| bench.conversation(step).join("")),
        ["Reply 1", "Reply 2", "Reply 3"]
    );
    for step in 5..=7 {
        bench.write(step, "file");
    }
    assert_eq!((bench.step(8).name(), bench.conversation(8).len()), ("lead", 0));
}
