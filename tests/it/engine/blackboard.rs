//! Members of a blackboard that wake while others are still at work.

use std::collections::BTreeSet;

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::*;

use super::bench::*;
use super::patterns::{board, pages};

/// The property tests call this after every input. No file may have two writers at once, and no
/// member more turns than its stage has rounds.
pub fn check_turns(run: &Run) {
    let turns = run.running.iter().map(|id| &run[*id]).filter(|step| run[step.job].is_of_stage());
    let written: Vec<_> = turns.filter_map(|step| run.policy(step).own_files).flatten().collect();
    assert_eq!(written.len(), BTreeSet::from_iter(&written).len(), "a file has two writers");
    for stage_run in run.current_stage_runs() {
        if let PatternConfig::Blackboard(_) = stage_run.stage.pattern {
            let roles: Vec<_> = stage_run.jobs().map(|job| run[job].spec.role).collect();
            let turns_of = |role| roles.iter().filter(|other| *other == role).count();
            assert!(roles.iter().all(|role| turns_of(role) <= stage_run.stage.max_rounds));
        }
    }
}

/// `db` (step 1) and the slow `ios` (step 2) are at work. `api` reads what `db` writes.
fn beside_a_slow_member(max_rounds: usize) -> Bench {
    let members = board(
        &[("db", &[], &["a"]), ("ios", &[], &[]), ("api", &["a"], &["b"]), ("web", &["b"], &[])],
        &[],
    );
    Bench::new(|launch| launch.team.stages = vec![Stage { max_rounds, ..members }])
}

impl Bench {
    /// The step ends, and leaves the files `a` and `b` with these texts.
    #[track_caller]
    fn leave(&mut self, step: usize, a: &str, b: &str) {
        self.feed(pages(a, b)).unwrap();
        self.reply(step, "Done");
    }

    /// The hub notices that the files have these texts.
    fn notice(&mut self, a: &str, b: &str) {
        self.feed(pages(a, b)).unwrap();
        self.feed(Input::Tick).unwrap();
    }

    fn at_work(&self) -> Vec<&str> {
        self.running().into_iter().map(|step| self.step(step).name()).collect()
    }

    /// The hub has put the files back to these texts for a rewind.
    fn restore(&mut self, a: &str, b: &str) {
        self.feed(pages(a, b)).unwrap();
        self.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
    }
}

#[test]
fn a_member_waits_for_the_writer_of_its_input_and_for_nobody_else() {
    let mut bench = beside_a_slow_member(12);
    bench.notice("half a plan", "");
    assert_eq!(bench.at_work(), ["db", "ios"]);
    bench.leave(1, "plan", "");
    assert_eq!(bench.at_work(), ["ios", "api"]);
    bench.leave(3, "plan", "work");
    bench.reply(4, "Done");
    assert_eq!(bench.at_work(), ["ios"]);
    bench.reply(2, "Done");
    assert_eq!((bench.run().is_completed(), bench.run().steps.len()), (true, 4));
}

#[test]
fn the_limit_on_rounds_holds_while_a_slow_member_is_at_work() {
    let mut bench = beside_a_slow_member(2);
    bench.leave(1, "plan", "");
    bench.leave(3, "plan", "work");
    assert_eq!(bench.at_work(), ["ios"]);
    bench.reply(2, "Done");
    assert_eq!(bench.run().notices, ["the blackboard still isn't quiet after 2 rounds"]);
}

#[test]
fn unrelated_members_do_not_use_up_each_others_rounds() {
    let members = board(
        &[("db", &[], &["a"]), ("ios", &[], &["b"]), ("api", &["a"], &[]), ("web", &["b"], &[])],
        &[],
    );
    let mut bench =
        Bench::new(|launch| launch.team.stages = vec![Stage { max_rounds: 2, ..members }]);
    bench.leave(1, "plan", "");
    bench.reply(3, "Done");
    bench.leave(2, "plan", "late");
    assert_eq!(bench.at_work(), ["web"]);
}

#[test]
fn an_edit_wakes_its_reader_at_once_but_never_beside_itself() {
    let mut bench = beside_a_slow_member(12);
    bench.leave(1, "plan", "");
    bench.leave(3, "plan", "work");
    bench.notice("edited", "work");
    assert_eq!(bench.at_work(), ["ios", "web", "api"]);
    bench.notice("edited again", "work");
    assert_eq!(bench.at_work(), ["ios", "web", "api"]);
    bench.reply(5, "Done");
    assert_eq!((bench.running(), bench.step(6).name()), (vec![2, 4, 6], "api"));
}

#[test]
fn a_write_that_may_be_reverted_wakes_nobody() {
    let mut bench = beside_a_slow_member(12);
    bench.reply(1, "Done");
    bench.feed(Input::BlackboardUnsettled(true)).unwrap();
    bench.notice("not the writer's", "");
    bench.feed(Input::BlackboardUnsettled(false)).unwrap();
    bench.notice("", "");
    assert_eq!(bench.run().steps.len(), 2);
}

#[test]
fn a_woken_member_waits_for_a_key_at_the_step_pace() {
    let mut bench = beside_a_slow_member(12);
    bench.command(OperatorCommand::SetPace { pace: Pace::Step });
    bench.leave(1, "plan", "");
    assert_eq!((bench.wait(3).as_str(), bench.running()), ("ready", vec![2]));
}

#[test]
fn a_rewind_drops_the_turns_that_a_member_woke_and_its_undo_returns_them() {
    let mut bench = beside_a_slow_member(12);
    bench.leave(1, "plan", "");
    bench.leave(3, "plan", "work");
    bench.reply(4, "Done");
    bench.command(OperatorCommand::Rewind { step: id(1), prompt: None, to: Reroute::default() });
    bench.restore("", "");
    assert_eq!(bench.statuses(), "running running superseded superseded");

    bench.leave(1, "another plan", "");
    bench.leave(5, "another plan", "");
    bench.command(OperatorCommand::UndoRewind);
    bench.restore("plan", "work");
    assert_eq!(bench.statuses(), "completed running completed completed superseded");
    bench.reply(2, "Done");
    assert_eq!((bench.run().is_completed(), bench.run().steps.len()), (true, 5));
}

#[test]
fn a_failing_check_does_not_go_to_a_member_that_changed_no_file_of_the_project() {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![board(&[("db", &[], &["a"])], &[])];
        launch.settings.check = Some("make".into());
    });
    bench.check(1, Some("exit 1"));
    bench.leave(2, "notes", "");
    assert_eq!((bench.run().is_completed(), bench.run().steps.len()), (true, 2));
}
