//! Paces, breakpoints and the operator's commands.

use harness_tui::engine::*;
use harness_tui::turn::Failure;

use super::bench::*;

fn stepping(kind: &str, agents: &[&str]) -> Bench {
    Bench::planned(kind, agents, |l| l.pace = Pace::Step)
}

#[test]
fn in_step_pace_each_step_after_the_first_takes_a_key() {
    let mut bench = stepping("parallel", &["db", "api", "web", "ios"]);
    assert_eq!((bench.is_idle(), bench.run().status().name()), (true, "waiting"));
    bench.command(OperatorCommand::Dispatch { step: Some(id(4)) });
    bench.command(OperatorCommand::Dispatch { step: None });
    assert_eq!(bench.running(), [2, 4]);
    bench.command(OperatorCommand::DispatchReady);
    bench.refuses(OperatorCommand::Dispatch { step: None }, "no step is ready");
    (2..=5).for_each(|step| bench.reply(step, "Done."));
    assert_eq!(bench.wait(6), "ready");
    bench.command(OperatorCommand::SetPace { pace: Pace::Auto });
    assert_eq!(bench.running(), [6]);
}

#[test]
fn a_headless_run_cannot_be_paused() {
    Bench::new(headless).refuses(OperatorCommand::SetPace { pace: Pace::Step }, "headless");
}

#[test]
fn a_plan_is_approved_or_answered_as_a_whole() {
    let planned = || Bench::planned("sequential", &["db", "api"], |l| l.pace = Pace::Plan);
    let mut bench = planned();
    assert_eq!((bench.asks(), bench.is_idle()), ("plan".into(), true));
    bench.answer(Choice::Approve, None);
    bench.reply(2, "Done.");
    assert_eq!(bench.running(), [3]);

    let mut bench = planned();
    bench.command(OperatorCommand::AnswerPlan { step: id(1), text: "Too much".into() });
    assert_eq!(bench.statuses(), "completed skipped skipped running");
    assert_eq!(bench.step(4).messages[0].headline(), "Too much");
}

#[test]
fn pausing_takes_an_approval_back() {
    let mut bench = stepping("sequential", &["db", "api"]);
    bench.command(OperatorCommand::ApprovePlan { step: id(1) });
    bench.command(OperatorCommand::SetPace { pace: Pace::Step });
    bench.reply(2, "Done.");
    assert_eq!(bench.wait(3), "ready");
}

#[test]
fn a_step_is_edited_and_rerouted_until_it_starts() {
    let mut bench = stepping("sequential", &["db"]);
    let to = |agent: &str, backend: &str| OperatorCommand::Reroute {
        step: id(2),
        to: Reroute {
            agent: Some(agent.into()),
            backend: Some(backend.into()),
            model: Some("big".into()),
        },
    };
    bench.refuses(to("wbe", "main"), "no agent `wbe`");
    bench.refuses(to("web", "narow"), "did you mean `narrow`");
    bench.command(to("web", "narrow"));
    bench.command(OperatorCommand::EditPrompt { step: id(2), prompt: "Other".into() });
    bench.command(OperatorCommand::Dispatch { step: None });
    let route = Route { agent: "web".into(), backend: "narrow".into(), model: Some("big".into()) };
    assert_eq!(
        (&bench.step(2).history.route, bench.step(2).title()),
        (&Some(route), "Other".into())
    );
    bench.refuses(OperatorCommand::EditPrompt { step: id(2), prompt: "Late".into() }, "rewind it");
}

#[test]
fn a_run_without_a_snapshot_starts_no_program() {
    let mut bench = Bench::planned("sequential", &["db"], |l| {
        (l.pace, l.workspace) = (Pace::Step, WorkspaceMode::None)
    });
    let to = Reroute { backend: Some("program".into()), ..Reroute::default() };
    bench.refuses(OperatorCommand::Reroute { step: id(2), to }, "no snapshot");
    bench.command(OperatorCommand::Interrupt);
    let settings = RunSettings { backend: "program".into(), ..bench.run().settings.clone() };
    let refusal = CommandError::BackendNeedsSnapshot { backend: "program".into() };
    assert_eq!(bench.feed(Input::Resume(settings)), Err(refusal));
}

#[test]
fn a_skip_and_an_answer_by_hand_take_effect_in_their_turn() {
    let mut bench = Bench::planned("sequential", &["db", "api", "web", "ios"], |_| {});
    bench.command(OperatorCommand::Skip { step: id(3) });
    bench.command(OperatorCommand::AnswerByHand { step: id(4), text: "Mine.".into() });
    bench.command(OperatorCommand::Skip { step: id(5) });
    bench.command(OperatorCommand::Unset { step: id(5) });
    let text = delegation(request("sequential", &["nobody"]));
    bench.refuses(OperatorCommand::AnswerByHand { step: id(5), text }, "nobody");
    assert_eq!(bench.running(), [2]);
    bench.write(2, "schema");
    assert_eq!(bench.statuses(), "completed completed skipped completed running pending");
    assert_eq!(bench.run().job_output(id(4)).unwrap().headline(), "Mine.");
    assert_eq!(bench.run().parents(bench.step(5)), [commit("c2")]);
}

#[test]
fn an_added_step_joins_an_open_plan_or_reopens_the_run() {
    let add =
        |after| OperatorCommand::AddStep { agent: "web".into(), prompt: "More".into(), after };
    let mut bench = Bench::planned("sequential", &["db"], |_| {});
    bench.command(add(Some(id(2))));
    bench.write(2, "schema");
    assert_eq!((bench.running(), bench.wait(3)), (vec![4], "after 4".into()));
    bench.reply(4, "Done.");
    bench.reply(3, "Summary.");
    bench.refuses(OperatorCommand::Resume, "has completed");
    bench.command(add(None));
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.run().parents(bench.step(5)), [commit("c2")]);
    assert_eq!(bench.running(), [5]);
}

#[test]
fn a_reply_that_missed_a_message_is_asked_for_again() {
    let mut bench = Bench::new(|_| {});
    bench.command(OperatorCommand::Message { step: id(1), content: "Use JWT".into() });
    assert_eq!(bench.effects, [Effect::SendMessage { step: id(1), text: "Use JWT".into() }]);
    bench.reply(1, &delegation(request("sequential", &["db"])));
    assert_eq!(
        (bench.statuses(), bench.step(1).history.consecutive_failures),
        ("running".into(), 0)
    );
    bench.reply(1, "With JWT.");
    assert_eq!(bench.run().status().name(), "completed");
}

#[test]
fn one_step_is_cancelled_while_the_others_go_on() {
    let mut bench = Bench::planned("parallel", &["web", "ios"], |_| {});
    bench.command(OperatorCommand::Cancel { step: id(2) });
    assert_eq!(bench.effects, [Effect::Cancel { step: id(2) }]);
    bench.fail(2, Failure::Cancelled);
    assert_eq!(bench.statuses(), "completed cancelled running pending");
}

#[test]
fn each_breakpoint_pauses_where_it_should_and_survives_a_restart() {
    // How far `lead → db → api → lead` gets, when db fails once, costs $1 and writes a file.
    for (breakpoint, statuses) in [
        (Breakpoint::Plan, "completed pending pending pending"),
        (Breakpoint::Depth(1), "completed pending pending pending"),
        (Breakpoint::Failure, "completed pending pending pending"),
        (Breakpoint::Agent("api".into()), "completed completed pending pending"),
        (Breakpoint::Cost(1.0), "completed completed pending pending"),
        (Breakpoint::Path("./db/".into()), "completed completed pending pending"),
        (Breakpoint::Path("**/*.sql".into()), "completed completed pending pending"),
        (Breakpoint::Path("d".into()), "completed completed running pending"),
    ] {
        let mut bench = Bench::new(|_| {});
        bench.command(OperatorCommand::SetBreakpoint { breakpoint: breakpoint.clone() });
        bench.reopen();
        bench.reply(1, &delegation(request("sequential", &["db", "api"])));
        if !bench.is_idle() {
            bench.fail(2, Failure::Fault("boom".into()));
        }
        if !bench.is_idle() {
            bench.news(2, spent(1.0));
            bench.write(2, "db/users.sql");
        }
        assert_eq!(bench.statuses(), statuses, "{breakpoint}");
        bench.command(OperatorCommand::SetPace { pace: Pace::Auto });
        assert!(!bench.is_idle(), "{breakpoint}");
    }
}

#[test]
fn a_breakpoint_on_a_step_holds_unless_it_is_cleared() {
    let mut bench = Bench::planned("sequential", &["db", "api"], |_| {});
    bench.refuses(
        OperatorCommand::SetBreakpoint { breakpoint: Breakpoint::Step(id(1)) },
        "completed",
    );
    for step in [3, 4] {
        bench.command(OperatorCommand::SetBreakpoint { breakpoint: Breakpoint::Step(id(step)) });
    }
    bench.command(OperatorCommand::ClearBreakpoint { breakpoint: Breakpoint::Step(id(3)) });
    bench.reply(2, "Done.");
    bench.reply(3, "Done.");
    assert_eq!(bench.wait(4), "breakpoint");
}
