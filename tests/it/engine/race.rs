//! Races: who wins, what is asked for on the way, and the operator's pick.

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::consensus_loop::GateDiff;
use harness_tui::engine::patterns::race::{ContestantConfig, Race, Role};
use harness_tui::engine::*;

use super::bench::*;
use super::patterns::vote;

/// A race between this many copies of `api`, which `lead` judges.
pub fn race(contestants: usize) -> Stage {
    let contestant = ContestantConfig { agent: "api".into(), backend: None, model: None };
    let contestants = vec![contestant; contestants];
    stage(PatternConfig::Race(Race { contestants, judge: "lead".into() }))
}

pub fn diff_of(tree: &str, files: &[&str]) -> StepUpdate {
    StepUpdate::DiffCaptured(GateDiff {
        commit: commit("captured"),
        tree: tree.into(),
        files: files.iter().map(|file| (*file).to_owned()).collect(),
        added: tree.len() as u64,
        removed: 0,
        diff: String::new(),
        since: [].into(),
    })
}

/// The property tests call this after every input. No step may start from the work of two
/// contestants of one race, and only a winner's work may reach a step outside the race.
pub fn check_only_winners_count(run: &Run) {
    for step in run.live_steps() {
        for source in run.depends_on(step).into_iter().map(|id| &run[id]) {
            let is_own = source.contestant == step.contestant;
            assert!(is_own || run.is_part_of_result(source), "{} uses {}", step.id, source.id);
        }
    }
    let lost = run.live_steps().filter(|step| !run.is_part_of_result(step));
    let heads = run.heads();
    assert!(lost.filter_map(Step::commit).all(|commit| !heads.contains(commit)));
}

/// The baseline has passed. A, B and C are at work as steps 2 to 4, and 5 to 7 will check them.
fn three() -> Bench {
    let mut bench = Bench::new(|launch| {
        launch.team.stages = vec![race(3)];
        launch.settings.check = Some("make".into());
    });
    bench.check(1, None);
    bench
}

/// What a contestant hands in. Of equal results, the one with the shortest `tree` is the best.
#[derive(Clone, Copy)]
struct Entry {
    tree: &'static str,
    file: &'static str,
    error: Option<&'static str>,
    changes_tests: bool,
}

const fn passing(tree: &'static str) -> Entry {
    Entry { tree, file: "code.py", error: None, changes_tests: false }
}

const fn failing(tree: &'static str) -> Entry {
    Entry { error: Some("exit 1"), ..passing(tree) }
}

impl Bench {
    /// The step hands in this entry, and its check runs.
    #[track_caller]
    fn enter(&mut self, step: usize, entry: Entry) {
        self.write(step, entry.file);
        let gate =
            self.run().steps.iter().find(|it| it.spec.after == [id(step)]).unwrap().id.index() + 1;
        let changed_tests =
            entry.changes_tests.then(|| entry.file.to_owned()).into_iter().collect();
        let report = CheckReport { changed_tests, ..check_report(commit(&format!("c{step}"))) };
        self.news(gate, StepUpdate::CheckReported(report));
        self.news(gate, diff_of(entry.tree, &[entry.file]));
        self.check(gate, entry.error);
    }

    fn enter_all(&mut self, entries: [Entry; 3]) {
        (2..).zip(entries).for_each(|(step, entry)| self.enter(step, entry));
    }

    /// The one running step, which must have this role.
    #[track_caller]
    fn only(&self, role: impl Into<StepRole>) -> usize {
        let [step] = self.running()[..] else { panic!("{}", self.statuses()) };
        assert_eq!(self.step(step).spec.role, role.into());
        step
    }

    /// The winner's work is merged, and this returns who won and why.
    #[track_caller]
    fn keep_winner(&mut self) -> String {
        self.finish(self.only(Role::KeepWinner), AttemptResult::Merged, None);
        let race = self.run().latest_race().unwrap();
        let (winner, reason) = race.outcome().unwrap();
        format!("{} {reason}", winner.letter)
    }

    /// The judge chooses the contestant with this index.
    #[track_caller]
    fn judge_for(&mut self, contestant: usize) {
        let race = self.run().latest_race().unwrap();
        let number = race.candidate_number(&race.contestants[contestant]).unwrap();
        self.reply(self.only(Role::Compare), &vote(number));
    }

    fn outcome(&self) -> String {
        self.run().verdict().unwrap().to_string()
    }
}

#[test]
fn a_single_survivor_wins_with_no_judge_and_no_second_check() {
    let mut bench = three();
    bench.enter(2, failing("a"));
    bench.enter(3, passing("b"));
    bench.reply(4, "Nothing to do");
    bench.news(7, diff_of("base", &[]));
    bench.check(7, None);
    assert!(bench.keep_winner().starts_with("B No different result"));
    assert_eq!(bench.run().heads(), [commit("c3")]);
    assert_eq!(bench.outcome(), "passed: `make` passes on the result");
    assert_eq!(bench.run().steps.len(), 8);
}

#[test]
fn equal_results_need_no_judge() {
    let mut bench = three();
    bench.enter_all([failing("a"), passing("same"), passing("same")]);
    assert!(bench.keep_winner().starts_with("B No different result"));
}

#[test]
fn a_single_survivor_that_changed_existing_tests_goes_before_the_judge() {
    let mut bench = three();
    let cheat = Entry { file: "tests/test_old.py", changes_tests: true, ..passing("c") };
    bench.enter_all([failing("a"), failing("b"), cheat]);
    bench.reply(bench.only(Role::Compare), &vote(2));
    let revision = bench.only(Role::AnswerJudge);
    assert_eq!(bench.conversation(revision), ["Written."]);
    bench.enter(revision, Entry { tree: "c again", ..cheat });
    bench.reply(bench.only(Role::Compare), &vote(2));
    assert!(bench.keep_winner().starts_with("C The judge accepts none"));
    bench.check(bench.only(StepRole::Work), None);
    assert!(bench.outcome().starts_with("blocked: the race's judge accepts no result"));
}

#[test]
fn each_survivor_is_tried_on_the_tests_that_the_others_added() {
    let mut bench = three();
    bench.enter_all([
        passing("a"),
        Entry { file: "tests/test_b.py", ..passing("b") },
        passing("c"),
    ]);
    for (title, error) in [("A", Some("exit 1")), ("C", None)] {
        let step = bench.only(Role::CrossCheck);
        assert_eq!(bench.run().title_of(bench.step(step)), format!("{title} with the tests of B"));
        bench.check(step, error);
    }
    // Another's tests are evidence for the judge, and don't put a contestant out.
    bench.judge_for(0);
    assert_eq!(bench.keep_winner(), "A The judge chose it.");
    assert_eq!(bench.outcome(), "passed: `make` passes on the result");
}

#[test]
fn if_none_passes_the_best_is_sent_back_until_its_tries_run_out() {
    let mut bench = three();
    bench.enter_all([failing("long"), failing("b"), failing("longer")]);
    for tree in ["the longest of all", "still the longest"] {
        let repair = bench.only(StepRole::Repair);
        assert_eq!(bench.step(repair).contestant, Some(id(3)));
        bench.enter(repair, failing(tree));
    }
    assert!(bench.keep_winner().starts_with("B No contestant passed"));
    bench.check(bench.only(StepRole::Work), Some("exit 1"));
    assert!(bench.outcome().starts_with("blocked: the check fails"));
}

#[test]
fn a_contestant_that_keeps_failing_drops_out_without_an_ask() {
    let mut bench = three();
    bench.keep_failing(2);
    assert_eq!(bench.asks(), "");
    for gate in bench.running().into_iter().filter(|step| *step == 5) {
        bench.check(gate, None);
    }
    bench.enter(3, failing("b"));
    bench.enter(4, passing("c"));
    assert!(bench.keep_winner().starts_with("C "));
    assert_eq!(bench.outcome(), "passed: `make` passes on the result");
    bench.refuses(OperatorCommand::Pick { contestant: id(2) }, "no result");
}

#[test]
fn without_an_answer_from_the_judge_the_smallest_diff_wins() {
    let mut bench = three();
    bench.enter_all([passing("long"), passing("longer"), passing("c")]);
    bench.keep_failing(bench.only(Role::Compare));
    assert!(bench.keep_winner().starts_with("C The judge gave no answer"));
}

#[test]
fn an_early_pick_stops_the_others_and_waits_for_the_picked_one() {
    let mut bench = three();
    bench.command(OperatorCommand::Pick { contestant: id(3) });
    assert_eq!(bench.effects, [2, 4].map(|step| Effect::Cancel { step: id(step) }));
    for step in [2, 4] {
        bench.fail(step, harness_tui::turn::Failure::Cancelled);
    }
    bench.enter(3, passing("b"));
    assert_eq!(bench.keep_winner(), "B You picked it.");
    assert_eq!(bench.outcome(), "passed: `make` passes on the result");
}

#[test]
fn a_later_pick_is_a_rewind_and_the_verdict_follows_it() {
    let mut bench = three();
    bench.enter_all([failing("a"), passing("b"), failing("c")]);
    bench.keep_winner();
    bench.refuses(OperatorCommand::Pick { contestant: id(3) }, "already");
    let restore = |bench: &mut Bench| {
        if bench.run().rewinds.in_progress().is_some() {
            bench.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
        }
        bench.command(OperatorCommand::Resume);
    };

    bench.command(OperatorCommand::Pick { contestant: id(2) });
    restore(&mut bench);
    assert_eq!(bench.keep_winner(), "A You picked it.");
    let repair = bench.only(StepRole::Repair);
    assert_eq!(bench.run().parents(bench.step(repair)), [commit("c2")]);
    bench.reply(repair, "I can't fix it");
    assert!(bench.outcome().starts_with("blocked: the check fails"));

    bench.command(OperatorCommand::UndoRewind);
    restore(&mut bench);
    assert_eq!(bench.run().heads(), [commit("c3")]);
    assert_eq!(bench.outcome(), "passed: `make` passes on the result");
}

#[test]
fn work_that_a_review_sends_back_goes_to_the_winner_alone() {
    let mut bench = Bench::new(|launch| {
        let review = Stage {
            on_fail: Some(0),
            required_output: Some(RequiredOutput::Verdict),
            ..single("lead")
        };
        launch.team.stages = vec![race(3), review];
        launch.settings.check = Some("make".into());
    });
    bench.check(1, None);
    bench.enter_all([failing("a"), passing("b"), failing("c")]);
    bench.keep_winner();
    bench.reply(bench.only(StepRole::Work), super::safeguards::HIGH);
    let revision = bench.step(bench.only(StepRole::Work));
    assert_eq!(revision.spec.resumes, Some(id(3)));
    assert_eq!(bench.run().parents(revision), [commit("c3")]);
}

#[test]
fn without_a_judge_the_others_tests_count_first_and_equal_results_share_them() {
    let mut bench = three();
    let tested = Entry { file: "tests/test_c.py", ..passing("the longest") };
    bench.enter_all([passing("a"), passing("a"), tested]);
    bench.check(bench.only(Role::CrossCheck), Some("exit 1"));
    let race = bench.run().latest_race().unwrap();
    let failed: Vec<_> = race.contestants.iter().map(|it| race.failed_tests_of(it)).collect();
    assert_eq!(failed, [vec!['C'], vec!['C'], vec![]]);

    bench.keep_failing(bench.only(Role::Compare));
    assert!(bench.keep_winner().starts_with("C The judge gave no answer"));
    assert_eq!(bench.outcome(), "passed: `make` passes on the result");
}

#[test]
fn a_winner_that_fails_anothers_tests_does_not_pass_unjudged() {
    let mut bench = three();
    let tested = |tree| Entry { file: "tests/test_new.py", ..passing(tree) };
    bench.enter_all([tested("a"), tested("bb"), failing("c")]);
    for _ in 0..2 {
        bench.check(bench.only(Role::CrossCheck), Some("exit 1"));
    }
    bench.keep_failing(bench.only(Role::Compare));
    assert!(bench.keep_winner().starts_with("A "));
    assert!(bench.outcome().starts_with("blocked: the race's winner fails another"));
}
