//! Permissions, questions and limits, with an operator and without.

use harness_tui::engine::*;
use harness_tui::turn::{Failure, PermissionDecision, PermissionRequest};

use super::bench::*;

#[test]
fn a_permission_waits_for_the_operator_and_passes_on_the_reason() {
    let mut bench = Bench::new(|_| {});
    bench.news(1, permission("a"));
    assert_eq!(bench.run().status().name(), "waiting");
    bench.answer(Choice::Deny, Some("Too slow"));
    let verdict = PermissionDecision::Deny { reason: "Too slow".into() };
    assert_eq!(bench.effects, [Effect::Permit { step: id(1), call: "a".into(), verdict }]);
}

#[test]
fn always_saves_the_rule_and_settles_the_asks_that_it_covers() {
    let mut bench = Bench::planned("parallel", &["web", "ios"], |_| {});
    bench.news(2, permission("a"));
    bench.news(3, permission("b"));
    bench.answer(Choice::Always, None);
    assert_eq!(bench.effects[0], Effect::SaveRules { rules: vec!["Bash(make *)".into()] });
    assert_eq!((bench.effects.len(), bench.asks()), (3, String::new()));
}

#[test]
fn only_a_host_can_be_allowed_everywhere() {
    let host = |call: &str| PermissionRequest {
        call: call.into(),
        tool: PermissionRequest::NETWORK.into(),
        subject: "a.test".into(),
        reason: String::new(),
        rules: vec![PermissionRequest::network_rule("a.test")],
        diff: None,
    };
    assert_eq!(AskKind::Permission(host("a")).to_string(), "wants to reach a.test");
    let mut bench = Bench::planned("parallel", &["web", "ios"], |_| {});
    bench.news(2, StepUpdate::Permission(host("a")));
    bench.news(3, StepUpdate::Permission(host("b")));
    bench.answer(Choice::Everywhere, None);
    assert_eq!(bench.effects[0], Effect::SaveHostEverywhere { host: "a.test".into() });
    assert_eq!((bench.effects.len(), bench.asks()), (3, String::new()));

    let other = AskKind::Permission(PermissionRequest { tool: "Bash".into(), ..host("c") });
    assert!(!other.choices().contains(&Choice::Everywhere));
}

#[test]
fn headless_a_permission_is_denied() {
    let mut bench = Bench::new(headless);
    bench.news(1, permission("a"));
    assert!(matches!(
        bench.effects[..],
        [Effect::Permit { verdict: PermissionDecision::Deny { .. }, .. }]
    ));
}

#[test]
fn a_question_takes_free_text_once() {
    let mut bench = Bench::new(|l| l.pace = Pace::Step);
    bench.reply(1, QUESTION);
    let answer = |choice, text: &str| OperatorCommand::Answer {
        ask: AskId::from_index(0),
        choice,
        text: Some(text.into()),
    };
    bench.refuses(answer(Choice::Answer, " "), "needs a text");
    bench.refuses(answer(Choice::Allow, ""), "answer, assume");
    bench.command(answer(Choice::Answer, "SQLite"));
    assert_eq!((bench.running(), bench.step(2).title()), (vec![2], "SQLite".into()));
    bench.refuses(answer(Choice::Answer, "Postgres"), "no longer open");
}

#[test]
fn headless_an_agent_assumes_and_cannot_keep_asking() {
    let mut bench = Bench::new(headless);
    bench.reply(1, QUESTION);
    assert!(bench.step(2).title().contains("assumption"));
    bench.reply(2, QUESTION);
    assert_eq!((bench.run().steps.len(), bench.step(2).history.consecutive_failures), (2, 1));
}

#[test]
fn the_step_limit_parks_the_run_once_nothing_else_can_go_on() {
    let mut bench = Bench::planned("parallel", &["web", "ios"], |l| {
        headless(l);
        l.settings.limits.steps = 2;
    });
    assert_eq!((bench.asks(), &bench.run().stop().cloned()), ("limit".into(), &None));
    bench.reply(2, "Done.");
    assert_eq!(bench.run().stop().cloned(), Some(StopReason::Waiting));
    let (ask, text) = (AskId::from_index(0), Some("2".into()));
    bench.refuses(OperatorCommand::Answer { ask, choice: Choice::Raise, text }, "above 2");
    bench.answer(Choice::Raise, None);
    bench.command(OperatorCommand::Resume);
    let steps = bench.run().budget_limit(BudgetScope::Run, BudgetUnit::Steps).unwrap();
    assert_eq!((bench.running(), steps.amount), (vec![3], 4.0));
}

#[test]
fn a_spent_budget_asks_and_a_resume_with_more_withdraws_the_ask() {
    let mut bench = Bench::new(headless);
    bench.news(1, spent(10.0));
    bench.reply(1, &delegation(request("sequential", &["db"])));
    assert_eq!((bench.asks(), bench.run().status().name()), ("limit".into(), "waiting"));
    let mut settings = bench.run().settings.clone();
    settings.limits.budget_usd = 11.0;
    bench.feed(Input::Resume(settings)).unwrap();
    assert_eq!((bench.asks(), bench.running()), (String::new(), vec![2]));
}

/// Lets the time pass until a permission has waited long enough.
fn lapse(bench: &mut Bench) {
    bench.now = bench.run().next_lapse().unwrap();
    bench.feed(Input::Tick).unwrap();
}

#[test]
fn detached_a_permission_waits_then_parks_and_its_late_answer_counts_once() {
    let mut bench = Bench::new(|_| {});
    bench.news(1, permission("a"));
    assert_eq!(bench.run().next_lapse(), None);
    bench.feed(Input::OperatorAttached(false)).unwrap();
    assert_eq!((bench.asks(), &bench.run().stop().cloned()), ("permission".into(), &None));
    lapse(&mut bench);
    assert_eq!(bench.effects, [Effect::Cancel { step: id(1) }]);
    bench.fail(1, Failure::Cancelled);
    assert_eq!(
        (bench.asks(), &bench.run().stop().cloned()),
        ("permission".into(), &Some(StopReason::Waiting))
    );

    bench.reopen();
    bench.answer(Choice::Allow, None);
    bench.command(OperatorCommand::Resume);
    bench.effects.clear();
    bench.news(1, permission("b"));
    let allowed =
        Effect::Permit { step: id(1), call: "b".into(), verdict: PermissionDecision::Allow };
    assert_eq!(bench.effects, [allowed]);
    bench.news(1, permission("c"));
    assert_eq!(bench.asks(), "permission");
}

#[test]
fn an_operator_who_comes_back_stops_the_wait() {
    let mut bench = Bench::new(|_| {});
    bench.feed(Input::OperatorAttached(false)).unwrap();
    bench.news(1, permission("a"));
    assert!(bench.run().next_lapse().is_some());
    bench.feed(Input::OperatorAttached(true)).unwrap();
    assert_eq!(bench.run().next_lapse(), None);
}

#[test]
fn detached_a_plan_goes_ahead_unless_a_breakpoint_holds_it() {
    let detached = |breakpoint: Option<Breakpoint>| {
        let mut bench = Bench::planned("sequential", &["db"], |l| l.pace = Pace::Plan);
        breakpoint
            .into_iter()
            .for_each(|breakpoint| bench.command(OperatorCommand::SetBreakpoint { breakpoint }));
        assert_eq!(bench.asks(), "plan");
        bench.feed(Input::OperatorAttached(false)).unwrap();
        (bench.running(), bench.run().stop().cloned())
    };
    assert_eq!(detached(None), (vec![2], None));
    assert_eq!(detached(Some(Breakpoint::Plan)), (vec![], Some(StopReason::Waiting)));
}

#[test]
fn detached_an_escalation_to_the_operator_parks() {
    let mut bench = Bench::new(|_| {});
    bench.feed(Input::OperatorAttached(false)).unwrap();
    bench.keep_failing(1);
    assert_eq!(
        (bench.asks(), &bench.run().stop().cloned()),
        ("escalation".into(), &Some(StopReason::Waiting))
    );
}
