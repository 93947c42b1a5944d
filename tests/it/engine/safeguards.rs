//! The breaker, reflection and escalation, on a pretend clock.

use harness_tui::engine::*;
use harness_tui::turn::Failure;
use jiff::SignedDuration;

use super::bench::*;

pub const HIGH: &str = r#"{"findings": [{"severity": "HIGH", "issue": "Wrong"}]}"#;
pub const CLEAN: &str = r#"{"findings": [], "verdict": "pass"}"#;

fn state(bench: &Bench) -> CircuitState {
    bench.run().circuits["api"].state
}

fn fault(bench: &mut Bench, step: usize) {
    bench.fail(step, Failure::Fault("boom".into()));
}

/// `api` works alone, and `lead` looks after it.
fn guarded(reflects: bool) -> Bench {
    Bench::new(|launch| {
        launch.team.stages = vec![single("api")];
        let guards = &mut launch.agents[2].0.safeguards;
        (guards.escalate_to, guards.reflector) =
            (Some("lead".into()), reflects.then(|| "lead".into()));
    })
}

#[test]
fn an_open_breaker_holds_its_agent_alone_and_allows_one_trial() {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![fan_out(&["api", "api", "api", "web"], None)]
    });
    bench.command(OperatorCommand::SetPace { pace: Pace::Step });
    bench.keep_failing(1);
    bench.answer(Choice::Skip, None);
    [2, 3].into_iter().for_each(|step| fault(&mut bench, step));
    assert_eq!(
        (state(&bench), bench.wait(2).as_str(), bench.running()),
        (CircuitState::Open, "breaker open", vec![4])
    );

    bench.reopen();
    assert_eq!(bench.sleep(), 59);
    assert_eq!((state(&bench), bench.wait(3).as_str()), (CircuitState::HalfOpen, "after trial 2"));
    fault(&mut bench, 2);
    assert_eq!((state(&bench), bench.sleep()), (CircuitState::Open, 60));
    bench.write(2, "a");
    assert_eq!((state(&bench), bench.running()), (CircuitState::Closed, vec![3, 4]));
}

#[test]
fn failures_that_are_far_apart_leave_the_breaker_closed() {
    let mut bench = guarded(false);
    for _ in 0..3 {
        bench.now += SignedDuration::from_secs(31);
        fault(&mut bench, 1);
    }
    assert_eq!((state(&bench), bench.asks().as_str()), (CircuitState::Closed, "escalation"));
}

#[test]
fn a_senior_plans_once_and_then_the_operator_is_asked() {
    let mut bench = guarded(false);
    bench.keep_failing(1);
    bench.answer(Choice::Approve, None);
    bench.reply(2, "New plan");
    assert_eq!((bench.step(3).name(), bench.wait(3).as_str()), ("api", "breaker open"));
    bench.command(OperatorCommand::ResetBreaker { agent: "api".into() });
    fault(&mut bench, 3);
    assert_eq!(
        bench.run().inbox().next().unwrap().kind,
        AskKind::Escalation { reportable: false, escalation_agent: None }
    );
    bench.answer(Choice::Stronger, None);
    assert_eq!(bench.step(3).history.route.as_ref().unwrap().model.as_deref(), Some("opus"));
    bench.write(3, "a");
    assert_eq!(
        (bench.statuses().as_str(), bench.run().status().name()),
        ("failed completed completed", "completed")
    );
}

#[test]
fn each_high_finding_is_a_failed_attempt_and_prose_is_no_pass() {
    let mut bench = guarded(true);
    for step in [1, 3, 5] {
        bench.write(step, "a");
        bench.reply(step + 1, "Looks fine.");
        bench.reply(step + 1, HIGH);
    }
    assert_eq!((bench.asks().as_str(), state(&bench)), ("escalation", CircuitState::Open));
    bench.answer(Choice::Guidance, Some("Like this"));
    bench.write(7, "a");
    bench.reply(8, CLEAN);
    assert_eq!(
        (bench.run().status().name(), bench.run().heads()),
        ("completed", vec![commit("c7")])
    );
}

#[test]
fn skipping_the_reflector_keeps_the_work_and_skipping_the_rework_drops_it() {
    for (rejected, head) in [(false, "c1"), (true, "base")] {
        let mut bench = guarded(true);
        bench.command(OperatorCommand::SetPace { pace: Pace::Step });
        bench.write(1, "a");
        if rejected {
            bench.command(OperatorCommand::DispatchReady);
            bench.reply(2, HIGH);
        }
        bench.command(OperatorCommand::Skip { step: id(2 + usize::from(rejected)) });
        assert_eq!(
            (bench.run().status().name(), bench.run().heads()),
            ("completed", vec![commit(head)])
        );
    }
}

#[test]
fn a_reflectors_verdict_of_fail_goes_back_without_a_high_finding() {
    let mut bench = guarded(true);
    bench.write(1, "a");
    bench.reply(2, r#"{"findings": [{"severity": "MEDIUM", "issue": "Odd"}], "verdict": "fail"}"#);
    assert_eq!(bench.step(3).history.failures, ["lead found faults: - MEDIUM: Odd"]);
}

#[test]
fn a_trial_lasts_until_its_reflector_has_spoken() {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![fan_out(&["api", "api", "api"], None)];
        launch.agents[2].0.safeguards.reflector = Some("lead".into());
    });
    for step in [1, 2, 3, 1, 2] {
        fault(&mut bench, step);
    }
    bench.answer(Choice::Skip, None);
    bench.sleep();
    bench.write(1, "a");
    assert_eq!((bench.running(), bench.wait(2).as_str()), (vec![4], "after trial 4"));
    bench.reply(4, CLEAN);
    assert_eq!(bench.running(), [2]);
}

#[test]
fn work_that_is_skipped_after_its_reflector_refused_it_counts_as_no_change() {
    let mut bench = guarded(true);
    for _ in 0..3 {
        bench.write(bench.running()[0], "a");
        bench.reply(bench.running()[0], HIGH);
    }
    bench.answer(Choice::Skip, None);
    assert!(bench.run().is_set_aside(id(1)) && bench.run().job_files(id(1)).is_empty());
}

#[test]
fn stronger_never_picks_a_weaker_model() {
    for (used, expected) in [
        (Some("claude-haiku-5-5"), Some("sonnet")),
        (Some("claude-sonnet-5-6"), Some("opus")),
        (Some("claude-opus-5-6"), Some("fable")),
        (Some("claude-fable-5-2"), None),
        (Some("a-local-model"), Some("opus")),
        (None, None),
    ] {
        let mut bench = Bench::new(|launch| launch.team.stages = vec![single("api")]);
        bench.model = used;
        bench.keep_failing(1);
        bench.answer(Choice::Stronger, None);
        let route = bench.step(1).history.route.as_ref().unwrap();
        assert_eq!(route.model.as_deref(), expected, "after {used:?}");
        assert_eq!(bench.running(), [1]);
    }
}
