//! The consensus loop: its modes, its gate, its votes, and what the hub makes of the owner's word.

mod calibration;
mod never_by_default;
mod risk_and_vetoes;

use harness_tui::engine::patterns::PatternConfig;
use harness_tui::engine::patterns::consensus_loop::*;
use harness_tui::engine::patterns::consensus_loop::{ConsensusLoop, ConsensusMode, Validator};
use harness_tui::engine::*;
use harness_tui::engine::{Agent, Stage};
use harness_tui::protocol::{ProposedAction, Rating, RatingLevel};
use harness_tui::turn::{Access, Failure};
use serde_json::json;

use super::bench::*;

const VALIDATORS: [&str; 5] = ["v1", "v2", "v3", "v4", "v5"];
const PASSED: Option<StopReason> = Some(StopReason::Completed { blocking: None });

/// `api` works, `lead` owns and rates, and there is a check.
fn looping(mode: &str, adjust: impl FnOnce(&mut NewRunSpec)) -> Bench {
    let mut bench = Bench::new(|launch| {
        let panel = ConsensusLoop {
            workers: vec!["api".into()],
            validators: VALIDATORS.map(|name| Validator::Agent(name.into())).into(),
            owner: "lead".into(),
            rater: "lead".into(),
        };
        launch.team.stages = vec![Stage::new(PatternConfig::ConsensusLoop(panel))];
        let agent = |name: &str| Agent { name: name.into(), ..Agent::default() };
        launch.agents.extend(VALIDATORS.map(|name| (agent(name), Access::Read)));
        launch.settings.check = Some("make test".into());
        launch.settings.limits.parallel = 8;
        launch.consensus = Some(ConsensusSettings {
            selection: if mode == "auto" {
                ModeSelection::Step(None)
            } else {
                ModeSelection::Named(mode.into())
            },
            modes: RatingLevel::ALL
                .map(ConsensusMode::built_in)
                .map(|mode| (mode.name.clone(), mode))
                .into(),
            sensitive: [("enterprise".into(), vec!["auth".into()])].into(),
            weights: [].into(),
            weigher: None,
            rules: None,
        });
        adjust(launch);
    });
    bench.pass_checks();
    bench
}

fn terms(launch: &mut NewRunSpec) -> &mut ConsensusSettings {
    launch.consensus.as_mut().unwrap()
}

fn score(value: f64) -> String {
    json!({"vote": {"verdict": "pass", "score": value}}).to_string()
}

fn proposal(action: &str) -> String {
    json!({"decision": {"action": action, "reason": "because"}}).to_string()
}

fn evidence(tree: &str, files: &[&str]) -> StepUpdate {
    StepUpdate::DiffCaptured(GateDiff {
        commit: commit(tree),
        tree: tree.into(),
        files: files.iter().map(|file| (*file).to_owned()).collect(),
        added: 1,
        removed: 0,
        diff: String::new(),
        since: [].into(),
    })
}

impl Bench {
    /// The one running step, which must have this duty.
    #[track_caller]
    fn at(&self, role: impl Into<StepRole>) -> usize {
        let duty = role.into();
        let duties: Vec<_> = self.running().iter().map(|n| self.step(*n).spec.role).collect();
        assert_eq!(duties, [duty]);
        self.running()[0]
    }

    /// The checks before and after the stages.
    fn pass_checks(&mut self) {
        let is_check = |step: &usize| self.run().stage_run_of(id(*step)).is_none();
        if let Some(step) = self.running().into_iter().find(is_check) {
            self.check(step, None);
        }
    }

    #[track_caller]
    fn gate(&mut self, tree: &str, file: &str, error: Option<&str>) {
        let gate = self.at(StepRole::Gate);
        self.news(gate, evidence(tree, &[file]));
        self.check(gate, error);
    }

    /// The worker leaves this tree, which passes its check.
    #[track_caller]
    fn work(&mut self, tree: &str) {
        self.write(self.at(StepRole::Work), "a.rs");
        self.gate(tree, "a.rs", None);
    }

    #[track_caller]
    fn votes(&mut self, replies: &[String]) {
        assert_eq!(self.running().len(), replies.len());
        self.running().into_iter().zip(replies).for_each(|(step, reply)| self.reply(step, reply));
    }

    #[track_caller]
    fn scores(&mut self, values: &[f64]) {
        self.votes(&values.iter().copied().map(score).collect::<Vec<_>>());
    }

    #[track_caller]
    fn propose(&mut self, action: &str) {
        self.reply(self.at(Role::Decide), &proposal(action));
        self.pass_checks();
    }

    #[track_caller]
    fn iterate(&mut self, tree: &str, values: &[f64], action: &str) {
        self.work(tree);
        self.scores(values);
        self.propose(action);
    }

    fn decision(&self) -> &Decision {
        self.run().rounds.iter().flat_map(|round| &round.decisions).last().unwrap()
    }

    fn decided(&self) -> String {
        self.decision().to_string()
    }

    fn modes(&self) -> Vec<String> {
        self.run()
            .consensus
            .mode_changes
            .iter()
            .map(|it| format!("{}, {}", it.mode.name, it.why))
            .collect()
    }
}

#[test]
fn each_mode_has_its_seats_threshold_iterations_and_budget() {
    for (mode, seats, threshold, iterations, budget) in [
        ("mvp", 2, 0.85, 5, 10.0),
        ("standard", 4, 0.9, 10, 30.0),
        ("enterprise", 5, 0.95, 15, 60.0),
    ] {
        let mut bench = looping(mode, |_| {});
        assert_eq!(bench.run().budget_usd(), Some(budget));
        for number in 1..=iterations {
            assert_eq!(bench.asks(), "");
            let value = threshold - 0.001 - 0.02 * (iterations - number) as f64;
            bench.iterate(&format!("t{number}"), &vec![value; seats], "proceed");
        }
        assert_eq!(bench.decision().cause, DecisionCause::NoIterationsLeft);
        assert_eq!(bench.asks(), "escalation");

        bench.answer(Choice::Iterate, None);
        bench.iterate("last", &vec![threshold; seats], "proceed");
        if mode == "enterprise" {
            assert_eq!((bench.asks().as_str(), &bench.run().stop().cloned()), ("sign-off", &None));
            bench.answer(Choice::Approve, None);
            bench.pass_checks();
        }
        assert_eq!(bench.run().stop().cloned(), PASSED);
    }
    let own = looping("enterprise", |launch| launch.settings.budget_set = true);
    assert_eq!(own.run().budget_usd(), Some(10.0));
}

#[test]
fn proceed_below_the_threshold_or_against_a_fail_becomes_iterate() {
    let mut bench = looping("mvp", |_| {});
    bench.iterate("a", &[0.9, 0.7999], "proceed");
    assert_eq!(bench.decided(), "iterate, not proceed: the consensus of 0.849 is below 0.85");
    bench.work("b");
    bench.votes(&[score(1.0), json!({"vote": {"verdict": "fail", "score": 0.99}}).to_string()]);
    bench.propose("proceed");
    assert_eq!(bench.decided(), "iterate, not proceed: v2 voted `fail`");
    bench.at(StepRole::Work);
}

#[test]
fn on_the_last_iteration_only_iterate_is_corrected() {
    let last = |value, action| {
        let mut bench = looping("mvp", |it| terms(it).modes.get_mut("mvp").unwrap().iterations = 1);
        bench.iterate("a", &[value; 2], action);
        (bench.decided(), bench.run().status().name())
    };
    let said = |text: &str, status| (text.to_owned(), status);
    assert_eq!(last(0.9, "proceed"), said("proceed: as the owner proposes", "completed"));
    assert_eq!(last(0.9, "escalate"), said("escalate: as the owner proposes", "waiting"));
    assert_eq!(last(0.9, "abort"), said("abort: as the owner proposes", "failed"));
    assert_eq!(
        last(0.9, "iterate"),
        said("escalate, not iterate: no iterations are left", "waiting")
    );
}

#[test]
fn scores_that_stop_improving_escalate_early() {
    let mut bench = looping("standard", |_| {});
    for (tree, value) in [("a", 0.5), ("b", 0.7), ("c", 0.6), ("d", 0.705)] {
        assert_eq!(bench.asks(), "");
        bench.iterate(tree, &[value; 4], "iterate");
    }
    assert_eq!(bench.decision().cause, DecisionCause::Stalled);
    bench.answer(Choice::Guidance, Some("Try the other way"));
    bench.iterate("e", &[0.7; 4], "iterate");
    assert_eq!(bench.decision().action, ProposedAction::Iterate);
}

#[test]
fn a_failing_check_or_no_change_pays_no_validator() {
    let mut bench = looping("standard", |_| {});
    bench.reply(bench.at(StepRole::Work), "All done!");
    // An earlier stage's file is in the diff, and is no work of this loop's.
    bench.gate("plan", "plan.md", None);
    assert_eq!(bench.decided(), "iterate: no file was changed");
    for _ in 0..3 {
        assert_eq!(bench.asks(), "");
        bench.write(bench.at(StepRole::Work), "a.rs");
        bench.gate("a", "a.rs", Some("exit code 1"));
    }
    assert_eq!(
        bench.decided(),
        "escalate: the work has stopped improving; the check fails (exit code 1)"
    );
    assert!(bench.run().steps.iter().all(|step| !bench.run().policy(step).judges()));
}

#[test]
fn a_seat_with_no_readable_vote_is_asked_once_more_and_then_the_round_escalates() {
    let crash = || AttemptResult::Failed(Failure::Fault("boom".into()));
    for bad in [crash(), replied("Looks great!"), replied(&score(1.01)), replied(&score(-0.1))] {
        let mut bench = looping("mvp", headless);
        bench.work("a");
        let [first, second] = bench.running()[..] else { panic!() };
        bench.reply(first, &score(1.0));
        bench.finish(second, bad.clone(), None);
        bench.finish(second, bad, None);
        assert_eq!(bench.decided(), "escalate: the round is inconclusive, with no vote from v2");
        assert_eq!(bench.run().stop().cloned(), Some(StopReason::Waiting));

        bench.answer(Choice::Retry, None);
        bench.command(OperatorCommand::Resume);
        bench.gate("a", "a.rs", None);
        bench.reply(bench.at(Role::Score(1)), &score(0.9));
        bench.propose("proceed");
        assert_eq!(bench.run().stop().cloned(), PASSED);
    }
}

#[test]
fn a_tree_is_voted_on_once() {
    let mut bench = looping("mvp", |_| {});
    bench.iterate("a", &[0.5; 2], "iterate");
    bench.iterate("b", &[0.7; 2], "iterate");
    bench.work("a");
    bench.propose("proceed");
    assert_eq!(bench.decided(), "iterate, not proceed: the consensus of 0.50 is below 0.85");
}

#[test]
fn a_change_after_the_gate_voids_the_votes() {
    let mut bench = looping("mvp", |_| {});
    bench.work("a");
    bench.scores(&[1.0; 2]);
    let owner = bench.at(Role::Decide);
    bench.command(OperatorCommand::AddStep {
        agent: "db".into(),
        prompt: "Also".into(),
        after: None,
    });
    bench.write(owner + 1, "b.rs");
    bench.propose("proceed");
    assert_eq!(bench.decided(), "check again: b.rs changed after the gate");
    bench.gate("b", "a.rs", None);
    bench.scores(&[0.1; 2]);
    bench.propose("proceed");
    assert_eq!((bench.decision().iteration, bench.decision().action), (1, ProposedAction::Iterate));
}

#[test]
fn with_no_check_only_mvp_passes_without_an_override() {
    let mut bench = looping("mvp", |launch| launch.settings.check = None);
    bench.iterate("a", &[1.0; 2], "proceed");
    assert_eq!(bench.run().stop().cloned(), PASSED);

    let mut bench = looping("standard", |launch| launch.settings.check = None);
    assert!(bench.run().notices[0].contains("only your override"));
    bench.iterate("a", &[1.0; 4], "proceed");
    assert_eq!(bench.decision().blocker, Some(ConsensusBlocker::NoCheck));
    bench.answer(Choice::Override, None);
    bench.pass_checks();
    assert_eq!(
        (&bench.decision().cause, &bench.run().stop().cloned()),
        (&DecisionCause::Override, &PASSED)
    );
}

#[test]
fn the_highest_rating_picks_the_mode_and_none_means_standard() {
    let rated = |reply: String| {
        let mut bench = looping("auto", |_| {});
        bench.reply(bench.at(Role::Rate), &reply);
        bench.at(StepRole::Work);
        bench.modes().join("")
    };
    let rating = |[complexity, stakes, compliance]: [&str; 3]| {
        json!({"rating": {"complexity": complexity, "stakes": stakes, "compliance": compliance}})
            .to_string()
    };
    assert_eq!(rated(rating(["low", "low", "low"])), "mvp, for low complexity");
    assert_eq!(rated(rating(["low", "medium", "low"])), "standard, for medium stakes");
    assert_eq!(rated(rating(["medium", "low", "high"])), "enterprise, for high compliance needs");
    assert_eq!(rated(rating(["low", "low", ""])), "standard, since the task has no rating");
    assert_eq!(rated("Easy.".into()), "standard, since the task has no rating");

    let flags = Rating { stakes: Some(RatingLevel::High), ..Rating::default() };
    let bench = looping("auto", |launch| terms(launch).selection = ModeSelection::Rated(flags));
    bench.at(StepRole::Work);
    assert_eq!(bench.modes(), ["enterprise, for high stakes"]);
}

fn risky(risk: &str) -> String {
    json!({"vote": {"verdict": "pass", "score": 0.92, "risk": risk}}).to_string()
}

#[test]
fn risk_and_sensitive_paths_tighten_the_mode_and_only_the_operator_loosens_it() {
    let mut bench = looping("mvp", |_| {});
    bench.work("a");
    bench.votes(&[risky("medium"), risky("low")]);
    bench.answer(Choice::Approve, None);
    bench.votes(&[risky("low"), risky("low")]);
    bench.propose("iterate");
    bench.write(bench.at(StepRole::Work), "src/Auth/token.rs");
    bench.gate("b", "src/Auth/token.rs", None);
    bench.votes(&vec![risky("low"); 5]);
    bench.propose("escalate");

    bench.refuses(OperatorCommand::SetMode { mode: "mpv".into() }, "there is no mode `mpv`");
    bench.command(OperatorCommand::SetMode { mode: "mvp".into() });
    bench.answer(Choice::Iterate, None);
    bench.write(bench.at(StepRole::Work), "src/Auth/token.rs");
    bench.gate("c", "src/Auth/token.rs", None);
    bench.votes(&[risky("high"), risky("low")]);
    bench.propose("proceed");
    assert_eq!(bench.run().stop().cloned(), PASSED);
    assert_eq!(
        bench.modes(),
        [
            "mvp, as chosen",
            "standard, since v1 finds the work riskier",
            "enterprise, since the change reaches src/Auth/token.rs",
            "mvp, by the operator's override"
        ]
    );
}

#[test]
fn a_move_keeps_what_the_earlier_mode_demanded_more_of() {
    let mut bench = looping("mvp", |it| terms(it).modes.get_mut("mvp").unwrap().threshold = 0.99);
    bench.work("a");
    bench.votes(&[risky("medium"), risky("low")]);
    bench.answer(Choice::Approve, None);
    let mode = bench.run().mode().unwrap();
    assert_eq!((mode.name.as_str(), mode.threshold, mode.validators), ("standard", 0.99, 4));
}

#[test]
fn a_risk_that_the_team_is_too_small_for_escalates() {
    let mut bench = looping("mvp", |launch| {
        let PatternConfig::ConsensusLoop(panel) = &mut launch.team.stages[0].pattern else {
            panic!()
        };
        panel.validators.truncate(2);
    });
    bench.work("a");
    bench.votes(&[risky("high"), risky("low")]);
    bench.propose("proceed");
    assert_eq!(
        bench.decision().blocker,
        Some(ConsensusBlocker::TooFewValidators("enterprise".into()))
    );
    assert_eq!(bench.asks(), "escalation");
    bench.refuses(OperatorCommand::SetMode { mode: "standard".into() }, "seats 4 validators");
}

#[test]
fn the_operators_own_vote_or_a_skipped_gate_or_owner_passes_nothing() {
    let mut bench = looping("mvp", |_| {});
    bench.write(bench.at(StepRole::Work), "a.rs");
    bench.command(OperatorCommand::SetPace { pace: Pace::Step });
    bench.gate("a", "a.rs", None);
    for step in bench.run().ready.clone() {
        bench.command(OperatorCommand::AnswerByHand { step, text: score(1.0) });
    }
    bench.command(OperatorCommand::SetPace { pace: Pace::Auto });
    bench.propose("proceed");
    assert_eq!(bench.decided(), "escalate, not proceed: the operator voted for v1, v2");

    let skip_next = |bench: &mut Bench| {
        bench.command(OperatorCommand::Skip { step: *bench.run().ready.first().unwrap() });
        bench.decided()
    };
    let mut bench = looping("mvp", |launch| launch.pace = Pace::Step);
    bench.write(bench.at(StepRole::Work), "a.rs");
    assert_eq!(skip_next(&mut bench), "escalate: the gate didn't run to its end");
    bench.answer(Choice::Retry, None);
    bench.command(OperatorCommand::DispatchReady);
    bench.gate("a", "a.rs", None);
    bench.command(OperatorCommand::DispatchReady);
    bench.scores(&[1.0; 2]);
    assert_eq!(skip_next(&mut bench), "escalate: the owner proposed nothing");
}

#[test]
fn a_rewind_takes_a_decision_back_and_its_undo_returns_it() {
    let mut bench = looping("mvp", |_| {});
    bench.iterate("a", &[0.9; 2], "proceed");
    bench.command(OperatorCommand::Rewind { step: id(4), prompt: None, to: Reroute::default() });
    bench.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
    bench.command(OperatorCommand::Resume);
    bench.scores(&[0.1]);
    bench.propose("escalate");
    assert_eq!(bench.decision().consensus, Some(0.5));

    bench.command(OperatorCommand::UndoRewind);
    bench.feed(Input::Restored(RestoreResult::Done { tip: None })).unwrap();
    assert_eq!(
        (bench.decided().as_str(), &bench.run().stop().cloned()),
        ("proceed: as the owner proposes", &PASSED)
    );
}

#[test]
fn the_operator_can_take_up_what_the_owner_aborted() {
    let mut bench = looping("mvp", |_| {});
    bench.iterate("a", &[0.2; 2], "abort");
    let reason = "the owner aborts the work: because".to_owned();
    assert_eq!(bench.run().stop().cloned(), Some(StopReason::Failed { reason }));
    bench.command(OperatorCommand::Resume);
    bench.answer(Choice::Iterate, None);
    bench.at(StepRole::Work);
}

#[test]
fn a_vote_against_the_work_outlasts_a_stray_file_and_a_looser_mode() {
    let fail = json!({"vote": {"verdict": "fail", "score": 1}}).to_string();
    let mut bench = looping("mvp", |_| {});
    bench.work("a");
    let [first, second] = bench.running()[..] else { panic!() };
    bench.reply(first, &fail);
    bench.finish(second, replied(&score(1.0)), Some(change("b", "scratch.txt")));
    bench.propose("proceed");
    assert_eq!(bench.decided(), "iterate, not proceed: v1 voted `fail`");

    let mut bench =
        looping("standard", |it| terms(it).modes.values_mut().for_each(|it| it.iterations = 1));
    bench.work("a");
    bench.votes(&[score(1.0), score(1.0), fail, score(1.0)]);
    bench.propose("proceed");
    bench.command(OperatorCommand::SetMode { mode: "mvp".into() });
    assert_eq!(bench.decision().blocker, Some(ConsensusBlocker::Vetoed(vec!["v3".into()])));
}
