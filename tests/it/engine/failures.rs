//! What each kind of failure comes to.

use std::time::Duration;

use harness_tui::engine::*;
use harness_tui::turn::{Failure, Outage, OutageKind};

use super::bench::*;

fn rate_limit(seconds: Option<u64>) -> Failure {
    Failure::Outage(Outage {
        kind: OutageKind::RateLimit,
        message: "429".into(),
        retry_after: seconds.map(Duration::from_secs),
    })
}

#[test]
fn a_bad_key_fails_the_run_but_is_no_attempt() {
    let mut bench = Bench::planned("parallel", &["web", "ios"], |_| {});
    bench.fail(2, Failure::Setup("set KEY".into()));
    assert_eq!(bench.running(), [3]);
    bench.reply(3, "Done.");
    assert_eq!(bench.run().stop().cloned(), Some(StopReason::Failed { reason: "set KEY".into() }));
    bench.command(OperatorCommand::Resume);
    assert_eq!((bench.running(), bench.step(2).history.consecutive_failures), (vec![2], 0));
}

#[test]
fn a_rate_limit_holds_only_its_backend_until_the_reset() {
    let mut bench = Bench::planned("parallel", &["web", "api", "ios"], |l| {
        headless(l);
        l.settings.limits.parallel = 1;
        l.agents[4].0.backend = Some("narrow".into());
    });
    bench.fail(2, rate_limit(Some(90)));
    assert_eq!((bench.running(), bench.wait(3)), (vec![4], "main is rate-limited".into()));
    assert_eq!(bench.sleep(), 90);
    bench.reply(4, "Done.");
    assert_eq!((bench.running(), bench.step(2).history.consecutive_failures), (vec![2], 0));
}

#[test]
fn with_no_reset_it_backs_off_and_at_last_parks() {
    let mut bench = Bench::new(headless);
    for seconds in [5, 10, 20, 40, 80, 160] {
        bench.fail(1, rate_limit(None));
        assert_eq!((bench.run().status().name(), bench.sleep()), ("running", seconds));
    }
    bench.fail(1, rate_limit(None));
    assert_eq!(
        (&bench.run().stop().cloned(), bench.asks()),
        (&Some(StopReason::Waiting), "limit".into())
    );
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.running(), [1]);
}

#[test]
fn faults_and_unusable_replies_share_one_counter() {
    let mut bench = Bench::new(headless);
    bench.fail(1, Failure::Fault("500".into()));
    bench.reply(1, &delegation(request("sequential", &["nobody"])));
    assert!(bench.step(1).history.failures[1].contains("nobody"));
    assert_eq!((bench.run().steps.len(), bench.running()), (1, vec![1]));
    bench.fail(1, Failure::Fault("cut".into()));
    assert_eq!(
        (&bench.run().stop().cloned(), bench.asks()),
        (&Some(StopReason::Waiting), "escalation".into())
    );
}

#[test]
fn an_interruption_does_not_hide_why_a_reply_was_refused() {
    let mut bench = Bench::new(|_| {});
    bench.reply(1, &delegation(request("sequential", &["nobody"])));
    bench.command(OperatorCommand::Interrupt);
    bench.fail(1, Failure::Cancelled);
    bench.command(OperatorCommand::Resume);
    assert!(matches!(bench.step(1).history.last_failure, Some(AttemptFailure::Failed { .. })));
}

#[test]
fn each_answer_to_an_escalation_does_what_it_says() {
    let answered = |choice, text| {
        let mut bench = Bench::planned("sequential", &["db", "api"], |_| {});
        bench.keep_failing(2);
        bench.answer(choice, text);
        bench
    };
    assert_eq!(answered(Choice::Retry, None).step(2).history.consecutive_failures, 0);
    assert_eq!(answered(Choice::Retry, None).running(), [2]);
    assert_eq!(
        answered(Choice::Guidance, Some("Use SQL")).step(2).messages[0].headline(),
        "Use SQL"
    );
    assert_eq!(answered(Choice::Report, None).statuses(), "completed failed blocked running");
    assert_eq!(answered(Choice::Skip, None).statuses(), "completed skipped running pending");
    assert_eq!(answered(Choice::Abort, None).run().status().name(), "cancelled");
}

#[test]
fn after_a_crash_only_a_step_that_ran_commands_asks_before_it_reruns() {
    let mut bench = Bench::planned("parallel", &["web", "ios"], |_| {});
    bench.news(2, StepUpdate::CommandRun("deploy".into()));
    bench.reopen();
    bench.command(OperatorCommand::Interrupt);
    bench.fail(2, Failure::Cancelled);
    bench.fail(3, Failure::Cancelled);
    bench.command(OperatorCommand::Resume);
    assert_eq!((bench.asks(), bench.running()), ("interrupted".into(), vec![3]));
    bench.answer(Choice::Rerun, None);
    assert_eq!(bench.running(), [2, 3]);
}

#[test]
fn a_stop_outranks_an_interruption_that_is_under_way() {
    let mut bench = Bench::new(|_| {});
    for command in [OperatorCommand::Interrupt, OperatorCommand::Stop, OperatorCommand::Interrupt] {
        bench.command(command);
    }
    bench.fail(1, Failure::Cancelled);
    assert_eq!(bench.run().status().name(), "cancelled");
}

#[test]
fn events_that_cannot_happen_are_incoherent() {
    let bench = Bench::planned("sequential", &["db", "api"], |_| {});
    let deep = StepSpec { depth: usize::MAX, ..bench.step(2).spec.clone() };
    for event in [
        Event::AttemptStarted { step: id(2), route: None },
        Event::AttemptStarted { step: id(3), route: None },
        Event::AttemptEnded { step: id(1), failure: AttemptFailure::Interrupted },
        Event::StepEnded { step: id(1), result: StepResult::Skipped },
        Event::StepEnded { step: id(3), result: StepResult::Blocked { by: id(99) } },
        Event::StepJoined { step: id(3), waiter: id(3) },
        Event::StepPlanned { step: id(5), spec: deep },
        Event::AskOpened {
            ask: AskId::from_index(0),
            step: Some(id(1)),
            kind: AskKind::Interrupted,
        },
        Event::AskWithdrawn { ask: AskId::from_index(0) },
        Event::RunStopped { stop: StopReason::Waiting },
        Event::Rewound { tip: None },
    ] {
        let mut run = bench.run().clone();
        let record = EventEnvelope { seq: run.seq + 1, at: bench.now, event };
        assert_eq!(run.apply(&record), Err(ReplayError { seq: record.seq }), "{record:?}");
    }
}
