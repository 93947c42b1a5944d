//! Requests, stages, merges and checks.

use harness_tui::engine::*;
use harness_tui::turn::{Failure, MergeSide};
use serde_json::json;

use super::bench::*;

#[test]
fn a_sequence_runs_in_order_and_a_group_together() {
    let mut bench = Bench::new(|_| {});
    let mut plan = request("sequential", &["db", "web", "ios", "api"]);
    plan["parallel_groups"] = json!([["web", "ios"]]);
    bench.reply(1, &delegation(plan));
    assert_eq!(bench.running(), [2]);
    bench.write(2, "schema");
    assert_eq!(bench.running(), [3, 4]);
    bench.write(4, "ios");
    assert_eq!(bench.wait(5), "after 3");
    bench.write(3, "web");
    assert_eq!(bench.run().parents(bench.step(5)), [commit("c3"), commit("c4")]);
    bench.write(5, "api");
    assert_eq!((bench.step(6).name(), bench.conversation(6).len()), ("lead", 1));
    assert_eq!(Vec::from_iter(bench.run().job_files(id(1))), ["api", "ios", "schema", "web"]);
}

#[test]
fn a_failure_blocks_only_its_dependents() {
    let mut bench = Bench::new(headless);
    let mut plan = request("parallel", &["db", "api", "web", "ios"]);
    plan["agents"][1]["depends_on"] = json!("db");
    plan["agents"][2]["depends_on"] = json!(["api"]);
    bench.reply(1, &delegation(plan));
    bench.keep_failing(2);
    let ios = bench.running()[0];
    assert_eq!(bench.step(ios).name(), "ios");
    bench.reply(ios, "Done.");
    assert_eq!(bench.statuses().matches("blocked").count(), 2);
    assert_eq!((bench.step(2).status().name(), bench.running()), ("failed", vec![6]));
}

#[test]
fn a_requester_that_does_not_block_goes_on_twice() {
    let mut bench = Bench::new(|_| {});
    bench.reply(1, &delegation(json!({"agent": "db", "prompt": "Schema", "blocking": false})));
    assert_eq!(bench.running(), [2, 4]);
    bench.reply(2, "Done.");
    assert_eq!(bench.wait(3), "after 4");
    bench.reply(4, "Meanwhile.");
    assert_eq!(bench.conversation(3)[1..], ["Meanwhile."]);
    bench.reply(3, "Summary.");
    assert_eq!(bench.run().job_output(id(1)).unwrap().headline(), "Summary.");
    assert_eq!(bench.run().status().name(), "completed");
}

#[test]
fn the_results_go_to_return_to() {
    let mut bench = Bench::new(|_| {});
    bench.reply(1, &delegation(json!({"agent": "db", "prompt": "Schema", "return_to": "api"})));
    bench.reply(2, "Done.");
    assert_eq!((bench.step(3).name(), bench.conversation(3).len()), ("api", 0));
}

#[test]
fn dependents_wait_for_a_delegate_s_own_delegates() {
    let mut bench = Bench::planned("sequential", &["api", "web"], |_| {});
    bench.reply(2, &delegation(request("sequential", &["db"])));
    assert_eq!((bench.running(), bench.step(5).spec.depth), (vec![5], 2));
    bench.reply(5, "Done.");
    assert_eq!(bench.running(), [6]);
    bench.reply(6, "Done.");
    assert_eq!(bench.running(), [3]);
}

#[test]
fn past_the_depth_an_agent_is_told_to_do_the_work() {
    let mut bench = Bench::planned("sequential", &["api"], |l| l.settings.limits.depth = 1);
    bench.reply(2, &delegation(request("sequential", &["db"])));
    assert_eq!((bench.run().steps.len(), bench.running()), (3, vec![2]));
    assert!(bench.step(2).history.failures[0].contains("yourself"));
}

#[test]
fn a_repeated_request_runs_at_once_if_it_failed_and_else_the_agent_is_asked() {
    let plan = delegation(request("sequential", &["db"]));
    let mut bench = Bench::planned("sequential", &["db"], headless);
    bench.keep_failing(2);
    bench.reply(3, &plan);
    bench.sleep();
    bench.reply(4, "Done.");
    bench.reply(5, QUESTION);
    bench.reply(6, &format!("I asked for {plan} and it is done."));
    assert!(matches!(
        bench.step(6).history.last_failure,
        Some(AttemptFailure::AmbiguousReply { .. })
    ));
    assert_eq!((bench.running(), bench.step(6).history.consecutive_failures), (vec![6], 0));
    bench.reply(6, &plan);
    bench.reply(7, "Done.");
    bench.reply(8, &format!("I asked for {plan} and it is done."));
    bench.reply(8, "It is done.");
    assert_eq!((bench.run().status().name(), bench.run().steps.len()), ("completed", 8));
}

#[test]
fn a_fan_out_goes_on_while_one_branch_succeeds() {
    for (survivor, status) in [(true, "running"), (false, "cancelled")] {
        let mut bench =
            Bench::new(|l| l.team.stages = vec![fan_out(&["web", "ios"], Some("lead"))]);
        for step in [1, 2] {
            if step == 2 && survivor {
                bench.reply(step, "Done.");
            } else {
                bench.command(OperatorCommand::Cancel { step: id(step) });
                bench.fail(step, Failure::Cancelled);
            }
        }
        assert_eq!(bench.run().status().name(), status);
    }
}

#[test]
fn room_is_bounded_in_all_by_backend_and_in_place() {
    let running = |adjust: fn(&mut NewRunSpec)| {
        Bench::planned("parallel", &["db", "api", "lead"], adjust).running()
    };
    assert_eq!(running(|_| {}), [2, 3, 4]);
    assert_eq!(running(|l| l.settings.limits.parallel = 2), [2, 3]);
    assert_eq!(running(|l| l.settings.backend = "narrow".into()), [2]);
    assert_eq!(running(|l| l.workspace = WorkspaceMode::InPlace { base: commit("base") }), [2, 4]);
}

/// Step 5 is the merge that step 4 waits for.
fn conflicting(adjust: fn(&mut NewRunSpec)) -> Bench {
    let mut bench = Bench::planned("parallel", &["web", "ios"], adjust);
    bench.write(2, "shared");
    bench.write(3, "shared");
    bench.finish(4, conflict(), None);
    assert_eq!((bench.asks(), bench.wait(4)), ("conflict".into(), "after 5".into()));
    bench
}

#[test]
fn a_conflict_parks_until_a_side_is_taken() {
    let mut bench = conflicting(headless);
    assert_eq!(bench.run().stop().cloned(), Some(StopReason::Waiting));
    bench.refuses(OperatorCommand::Skip { step: id(5) }, "take a side");
    bench.answer(Choice::Theirs, None);
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.step(5).resolution, Some(ConflictResolution::Side(MergeSide::Theirs)));
    bench.finish(5, AttemptResult::Merged, Some(change("merged", "shared")));
    assert!(bench.run().parents(bench.step(4)).contains(&commit("merged")));
    assert_eq!((bench.running(), bench.step(4).history.consecutive_failures), (vec![4], 0));
}

#[test]
fn markers_that_an_agent_leaves_bring_the_conflict_back() {
    let mut bench = conflicting(|_| {});
    bench.answer(Choice::Agent, None);
    assert_eq!(bench.step(5).agent(), Some("ios"));
    for _ in 0..MAX_ATTEMPTS {
        bench.finish(5, conflict(), None);
    }
    assert_eq!((bench.asks(), bench.is_idle()), ("conflict".into(), true));
}

#[test]
fn cancelling_a_merge_s_agent_brings_the_conflict_back() {
    let mut bench = conflicting(|_| {});
    bench.answer(Choice::Agent, Some("web"));
    bench.command(OperatorCommand::Cancel { step: id(5) });
    bench.fail(5, Failure::Cancelled);
    assert_eq!((bench.asks(), bench.is_idle()), ("conflict".into(), true));
    bench.answer(Choice::Agent, None);
    bench.reply(5, "Resolved.");
    assert_eq!(bench.running(), [4]);
}
