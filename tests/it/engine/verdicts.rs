//! When the check runs, whom its failure goes to, and what the run's verdict is.

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::command;
use harness_tui::engine::*;
use harness_tui::engine::{RequiredOutput, Stage};
use harness_tui::turn::Failure;

use super::bench::*;
use super::safeguards::CLEAN;

const FAILS: Option<&str> = Some("exit 1");

/// A run of these stages with a check. Step 1 is the baseline.
pub(super) fn checked(stages: Vec<Stage>, adjust: impl FnOnce(&mut NewRunSpec)) -> Bench {
    Bench::new(|launch| {
        (launch.team.stages, launch.settings.check) = (stages, Some("make".into()));
        adjust(launch);
    })
}

/// `api` has written a file in step 2, and step 3 is checking it.
fn written(baseline: Option<&str>) -> Bench {
    let mut bench = checked(vec![single("api")], |_| {});
    bench.check(1, baseline);
    bench.write(2, "api");
    bench
}

impl Bench {
    #[track_caller]
    pub(super) fn verdict(&self) -> String {
        self.run().verdict().unwrap_or_else(|| panic!("{}", self.statuses())).to_string()
    }

    pub(super) fn names(&self) -> String {
        self.run().live_steps().map(Step::name).collect::<Vec<_>>().join(" ")
    }

    /// The check fails on `commit`, with this to report.
    fn fail_check(&mut self, step: usize, on: &str, adjust: impl FnOnce(&mut CheckReport)) {
        let mut report = check_report(commit(on));
        adjust(&mut report);
        self.news(step, StepUpdate::CheckReported(report));
        self.check(step, FAILS);
    }
}

#[test]
fn the_baseline_holds_no_step_back_but_the_verdict_waits_for_it() {
    let mut bench = checked(vec![single("api")], |launch| launch.settings.limits.parallel = 1);
    assert_eq!(bench.running(), [1, 2]);
    bench.reply(2, "Nothing to change.");
    assert_eq!(bench.run().stop().cloned(), None);
    bench.check(1, None);
    assert_eq!(bench.verdict(), "passed: `make` passes on the result");
    assert_eq!(bench.names(), "check api");
}

#[test]
fn in_place_the_first_step_waits_for_the_baseline() {
    let in_place = |launch: &mut NewRunSpec| {
        launch.workspace = WorkspaceMode::InPlace { base: commit("base") }
    };
    assert_eq!(checked(vec![single("api")], in_place).running(), [1]);
}

#[test]
fn rewinding_the_baseline_keeps_the_work() {
    let mut bench = written(None);
    bench.check(3, None);
    assert_eq!(bench.run().plan_rewind(id(1)).redone, [id(1), id(3)].into());
}

#[test]
fn a_failure_goes_back_into_the_authors_conversation_twice() {
    let mut bench = written(None);
    bench.check(3, FAILS);
    assert_eq!(bench.conversation(4), ["Written."]);
    bench.write(4, "api");
    bench.check(5, FAILS);
    assert_eq!(bench.conversation(6), ["Written.", "Written."]);
    bench.write(6, "api");
    bench.check(7, FAILS);
    assert_eq!(bench.verdict(), "blocked: the check fails: exit 1");

    bench.command(OperatorCommand::Resume);
    bench.check(8, None);
    assert_eq!(bench.verdict(), "passed: `make` passes on the result");
    bench.refuses(OperatorCommand::Resume, "has completed");
}

#[test]
fn a_check_that_was_failing_already_goes_back_once() {
    let mut bench = written(FAILS);
    assert!(bench.run().notices[0].contains("already fails"));
    bench.check(3, FAILS);
    bench.write(4, "api");
    bench.check(5, FAILS);
    assert_eq!(bench.verdict(), "blocked: the check fails: exit 1. It failed before the run, too");
}

#[test]
fn changing_nothing_on_a_failing_tree_is_no_pass() {
    let mut bench = checked(vec![single("api")], |_| {});
    bench.check(1, FAILS);
    bench.reply(2, "I fixed it.");
    bench.reply(3, "It has nothing to do with the task.");
    assert!(bench.verdict().starts_with("blocked: the check fails"));
    assert_eq!(bench.names(), "check api api");
}

#[test]
fn a_failure_of_the_environment_or_of_the_operators_edits_goes_to_no_agent() {
    for obstacle in
        [CheckObstacle::SetupFailed, CheckObstacle::SandboxDenied("Permission denied".into())]
    {
        let mut bench = written(None);
        bench.fail_check(3, "c2", |report| report.obstacle = Some(obstacle.clone()));
        assert!(bench.verdict().ends_with(&obstacle.to_string()));
    }

    // The command was there before the work, so the work has removed it.
    let mut bench = written(None);
    bench.fail_check(3, "c2", |report| report.obstacle = Some(CheckObstacle::CommandUnavailable));
    assert_eq!(bench.running(), [4]);

    let mut bench = written(None);
    bench.check(3, None);
    bench.command(OperatorCommand::Adopt { change: change("mine", "api") });
    bench.command(OperatorCommand::Resume);
    bench.finish(4, AttemptResult::Merged, Some(change("mine", "api")));
    bench.check(5, FAILS);
    assert_eq!(bench.verdict(), "blocked: the check fails: exit 1");
}

#[test]
fn of_several_writers_the_one_whose_file_the_failure_names_is_sent_it() {
    let mut bench = checked(vec![fan_out(&["web", "ios"], None)], |_| {});
    bench.check(1, None);
    bench.write(2, "web.ts");
    bench.write(3, "ios.swift");
    bench.fail_check(4, "merged", |report| report.named_files = vec!["web.ts".into()]);
    assert_eq!(bench.step(5).agent(), Some("web"));
}

#[test]
fn a_failure_is_fixed_before_the_review_which_then_needs_no_second_check() {
    let review = Stage { required_output: Some(RequiredOutput::Verdict), ..single("lead") };
    let mut bench = checked(vec![single("api"), review], |_| {});
    bench.check(1, None);
    bench.write(2, "api");
    bench.check(3, FAILS);
    bench.write(4, "api");
    bench.check(5, None);
    assert_eq!(bench.run().stage_run_of(id(6)).unwrap().inputs()[0].outputs(), [id(2)]);
    bench.reply(6, CLEAN);
    assert_eq!(bench.names(), "check api check api check lead");
    assert_eq!(bench.verdict(), "passed: `make` passes on the result");
}

#[test]
fn a_lead_waits_for_a_check_of_its_delegates_work() {
    let mut bench = checked(vec![single("lead")], |_| {});
    bench.check(1, None);
    bench.reply(2, &delegation(request("parallel", &["api"])));
    bench.write(3, "api");
    assert_eq!((bench.running(), bench.wait(4)), (vec![5], "after 5".into()));
    bench.check(5, FAILS);
    assert_eq!(bench.run().check_for(bench.step(4)).map(|check| check.id), Some(id(5)));
    bench.reply(4, "All done.");
    assert_eq!((bench.step(6).agent(), bench.conversation(6).len()), (Some("lead"), 2));
    assert!(bench.run().delegates(bench.step(6)).contains(&"api".to_owned()));
}

#[test]
fn a_skipped_or_cancelled_check_or_command_is_no_pass() {
    let mut bench = written(None);
    bench.command(OperatorCommand::Cancel { step: id(3) });
    bench.fail(3, Failure::Cancelled);
    assert_eq!(bench.verdict(), "blocked: the check hasn't run on the result");
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.running(), [4]);

    let lint = stage(PatternConfig::Command(command::Command { run: "lint".into() }));
    let mut bench = Bench::new(|launch| {
        (launch.team.stages, launch.pace) = (vec![single("api"), lint], Pace::Step);
    });
    bench.write(1, "api");
    bench.command(OperatorCommand::Skip { step: id(2) });
    assert_eq!(bench.verdict(), "blocked: the team's command `lint` (step 2) didn't run");
}

#[test]
fn a_failed_delegate_blocks_unless_something_is_done_about_it() {
    let failed = |lead: &str| {
        let mut bench = Bench::planned("sequential", &["db"], |launch| {
            headless(launch);
            launch.team.stages = vec![single(lead)];
        });
        bench.keep_failing(2);
        bench
    };
    let mut bench = failed("lead");
    bench.reply(3, "All done.");
    assert_eq!(bench.verdict(), "blocked: the work of db (step 2, failed) is missing");

    let mut bench = failed("lead");
    bench.reply(3, &delegation(request("sequential", &["api"])));
    bench.write(4, "db");
    bench.reply(5, "All done.");
    assert_eq!(bench.verdict(), "untested: no check is configured");

    let mut bench = failed("api");
    bench.write(3, "db");
    assert_eq!(bench.verdict(), "untested: no check is configured");
}

#[test]
fn a_team_that_only_reads_is_checked_if_it_has_taken_over_changes() {
    let reader = |start: &str| {
        let mut bench = checked(vec![single("lead")], |launch| {
            launch.agents.truncate(1);
            launch.workspace =
                WorkspaceMode::Worktrees { base: commit("base"), start: commit(start) };
        });
        bench.reply(1, "It looks fine.");
        bench
    };
    assert!(reader("base").verdict().starts_with("untested: the team changes no files"));
    let mut bench = reader("earlier");
    bench.check(2, FAILS);
    assert_eq!(bench.verdict(), "blocked: the check fails: exit 1");
}
