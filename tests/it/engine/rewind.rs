//! Redoing steps, and returning to what that superseded.

use harness_tui::engine::*;
use harness_tui::turn::{Failure, MergeSide};

use super::bench::*;

fn redo(step: usize) -> OperatorCommand {
    OperatorCommand::Rewind { step: id(step), prompt: None, to: Reroute::default() }
}

impl Bench {
    #[track_caller]
    fn through(&mut self, command: OperatorCommand) {
        self.command(command);
        assert!(matches!(self.effects[..], [Effect::Restore { .. }]), "{:?}", self.effects);
        self.restored();
    }

    fn restored(&mut self) {
        self.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
    }
}

/// Step 4 has summed up steps 2 and 3, and the run has completed.
fn completed(adjust: fn(&mut NewRunSpec)) -> Bench {
    let mut bench = Bench::planned("parallel", &["web", "ios"], adjust);
    bench.write(2, "web");
    bench.write(3, "ios");
    bench.finish(4, replied("Old summary."), Some(change("c4", "summary")));
    assert_eq!(bench.run().status().name(), "completed");
    bench
}

#[test]
fn siblings_keep_their_results_and_nothing_superseded_is_remembered() {
    let mut bench = completed(|_| {});
    let (sibling, plan) = (bench.step(3).history.clone(), bench.conversation(1));
    bench.through(OperatorCommand::Rewind {
        step: id(2),
        prompt: Some("Anew".into()),
        to: Reroute::default(),
    });
    assert_eq!(bench.run().status().name(), "interrupted");
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.statuses(), "completed running completed pending");
    assert_eq!((bench.step(2).title(), bench.conversation(2).len()), ("Anew".into(), 0));
    bench.finish(2, replied("New."), Some(change("new", "web")));
    assert_eq!((&bench.step(3).history, bench.conversation(4)), (&sibling, plan));
    assert_eq!(bench.run().parents(bench.step(4)), [commit("new"), commit("c3")]);
    assert_eq!(bench.run().earlier_takes(id(2))[0].commit(), Some(&commit("c2")));
}

#[test]
fn an_undo_returns_to_the_earlier_takes_and_a_second_one_comes_back() {
    let mut bench = completed(|_| {});
    bench.refuses(OperatorCommand::UndoRewind, "nothing has been rewound");
    bench.through(redo(1));
    bench.command(OperatorCommand::Resume);
    bench.reply(1, "No need.");
    assert_eq!(bench.statuses(), "completed superseded superseded superseded");
    for output in ["Old summary.", "No need."] {
        bench.through(OperatorCommand::UndoRewind);
        bench.command(OperatorCommand::Resume);
        assert_eq!(bench.run().status().name(), "completed");
        assert_eq!(bench.run().job_output(id(1)).unwrap().headline(), output);
    }
}

#[test]
fn a_live_rewind_first_ends_the_steps_in_its_reach() {
    let mut bench = Bench::planned("parallel", &["web", "ios"], |_| {});
    bench.refuses(redo(4), "hasn't started");
    bench.command(redo(2));
    assert_eq!(bench.effects, [Effect::Cancel { step: id(2) }]);
    bench.refuses(OperatorCommand::Skip { step: id(4) }, "under way");
    bench.fail(2, Failure::Cancelled);
    bench.restored();
    assert_eq!((bench.running(), bench.step(2).take, bench.step(3).take), (vec![2, 3], 1, 0));
}

#[test]
fn in_place_the_newest_change_goes_first_and_a_clash_is_an_ask() {
    let mut bench = completed(|l| l.workspace = WorkspaceMode::InPlace { base: commit("base") });
    let files = vec![change("c4", "summary"), change("c2", "web")];
    let restore = |side| [Effect::Restore { files: files.clone(), board: Vec::new(), side }];
    bench.command(redo(2));
    assert_eq!(bench.effects, restore(None));
    bench.feed(Input::Restored(RestoreResult::Conflict { files: vec!["web".into()] })).unwrap();
    bench.answer(Choice::Keep, None);
    assert_eq!(bench.effects, restore(Some(MergeSide::Ours)));
    bench.feed(Input::Restored(RestoreResult::Failed { cause: "disk full".into() })).unwrap();
    assert_eq!(bench.statuses(), "completed completed completed completed");
}

#[test]
fn retrying_a_failed_step_frees_what_it_blocked() {
    let mut bench = Bench::planned("sequential", &["db", "api"], |l| l.pace = Pace::Step);
    bench.command(OperatorCommand::DispatchReady);
    bench.keep_failing(2);
    bench.answer(Choice::Report, None);
    bench.refuses(redo(3), "blocked by step 2");
    bench.through(redo(2));
    assert_eq!(bench.statuses(), "completed running pending pending");
}

#[test]
fn an_undo_brings_back_a_plan_s_need_for_approval() {
    let mut bench = Bench::planned("sequential", &["db"], |l| l.pace = Pace::Plan);
    bench.through(redo(1));
    assert_eq!(bench.asks(), "");
    bench.reply(1, QUESTION);
    bench.through(OperatorCommand::UndoRewind);
    assert_eq!((bench.asks(), bench.is_idle()), ("plan".into(), true));
    bench.through(OperatorCommand::UndoRewind);
    assert_eq!((bench.asks(), bench.is_idle()), ("question".into(), true));
}

#[test]
fn an_undo_drops_a_conflict_that_only_the_redone_step_met() {
    let mut bench = completed(|_| {});
    bench.through(redo(4));
    bench.command(OperatorCommand::Resume);
    bench.finish(4, conflict(), None);
    bench.through(OperatorCommand::UndoRewind);
    assert_eq!(
        (bench.step(5).status().name(), bench.run().status().name()),
        ("superseded", "completed")
    );
    bench.through(OperatorCommand::UndoRewind);
    assert_eq!((bench.asks(), bench.wait(4)), ("conflict".into(), "after 5".into()));
}

#[test]
fn a_skipped_question_is_asked_again() {
    let mut bench = Bench::new(|_| {});
    bench.reply(1, QUESTION);
    bench.command(OperatorCommand::Skip { step: id(2) });
    bench.through(redo(2));
    assert_eq!(bench.asks(), "question");
}

#[test]
fn the_operator_s_step_waits_for_the_work_that_replaces_what_it_followed() {
    let mut bench = completed(|_| {});
    bench.command(OperatorCommand::AddStep {
        agent: "api".into(),
        prompt: "Test it".into(),
        after: Some(id(2)),
    });
    bench.command(OperatorCommand::Resume);
    bench.reply(5, "Tested.");
    bench.finish(6, AttemptResult::Merged, None);
    bench.through(redo(1));
    bench.command(OperatorCommand::Resume);
    assert_eq!(bench.wait(5), "after 1");
}

#[test]
fn the_operator_s_step_follows_a_job_whose_later_turn_is_redone() {
    let mut bench = Bench::planned("sequential", &["db"], |_| {});
    bench.reply(2, "Done.");
    bench.reply(3, &delegation(request("sequential", &["api"])));
    bench.reply(4, "Done.");
    bench.reply(5, "Summary.");
    let (agent, prompt) = ("web".into(), "Test it".into());
    bench.command(OperatorCommand::AddStep { agent, prompt, after: Some(id(4)) });
    bench.through(redo(3));
    bench.command(OperatorCommand::Resume);
    bench.reply(3, "No need.");
    assert_eq!(bench.running(), [6]);
}

#[test]
fn the_operator_s_edits_outlive_a_rewind() {
    let mut bench = Bench::new(|l| l.team.stages = vec![single("db"), single("api")]);
    bench.write(1, "db");
    bench.write(2, "api");
    bench.command(OperatorCommand::Adopt { change: change("mine", "api") });
    bench.through(redo(1));
    bench.command(OperatorCommand::Resume);
    bench.write(1, "db");
    bench.write(4, "api");
    assert_eq!(bench.step(5).spec.kind, StepKind::Operator { change: change("mine", "api") });
}
