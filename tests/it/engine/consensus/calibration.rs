//! Weights and drift, which can hold work back and can never pass it.

use super::*;

#[test]
fn a_weight_holds_work_back_and_never_turns_a_miss_into_a_pass() {
    let weighted = |scores: [f64; 2]| {
        let weights = [("v1".into(), 100.0), ("v2".into(), 0.0)].into();
        let mut bench = looping("mvp", |launch| terms(launch).weights = weights);
        bench.iterate("a", &scores, "proceed");
        (RoundedScore(bench.decision().consensus.unwrap()).to_string(), bench.decision().action)
    };
    assert_eq!(weighted([0.75, 1.0]), ("0.80".into(), ProposedAction::Iterate));
    assert_eq!(weighted([1.0, 0.6]), ("0.80".into(), ProposedAction::Iterate));
    assert_eq!(weighted([1.0, 0.8]), ("0.90".into(), ProposedAction::Proceed));
}

#[test]
fn a_score_that_rises_with_no_issue_closed_counts_as_before() {
    let vote = |score: f64, issues: &[&str]| {
        vec![json!({"vote": {"verdict": "pass", "score": score, "issues": issues}}).to_string(); 2]
    };
    let mut bench = looping("mvp", |_| {});
    for (tree, votes, consensus) in [
        ("a", vote(0.6, &["No test", "Slow"]), 0.6),
        ("b", vote(0.95, &["slow.", "no test", "Typo"]), 0.6),
        ("c", vote(0.9, &["Slow", "Typo"]), 0.9),
    ] {
        bench.work(tree);
        bench.votes(&votes);
        bench.propose("proceed");
        assert_eq!(bench.decision().consensus, Some(consensus));
    }
    assert_eq!(bench.run().stop().cloned(), PASSED);
}

#[test]
fn weights_are_equal_until_there_is_enough_history_and_then_bounded() {
    let lesson = |validator: &str, score, outcome| CalibrationSample {
        validator: validator.into(),
        score,
        failed: false,
        outcome,
    };
    let pair = [
        lesson("sharp", 0.1, VoteOutcome::Discarded),
        lesson("kind", 1.0, VoteOutcome::Discarded),
        lesson("sharp", 0.9, VoteOutcome::Applied),
        lesson("kind", 1.0, VoteOutcome::Applied),
    ];
    let history = |times: usize| pair.iter().cycle().take(4 * times).cloned().collect::<Vec<_>>();
    assert!(learn_weights(&history(4)).is_empty());
    let weights = learn_weights(&history(5));
    assert_eq!((weights["sharp"], RoundedScore(weights["kind"]).value()), (2.0, 0.554));
}

#[test]
fn only_work_that_the_operator_has_judged_is_learnt_from() {
    let mut bench = looping("enterprise", |_| {});
    bench.iterate("a", &[0.5; 5], "iterate");
    bench.iterate("b", &[0.96; 5], "proceed");
    bench.answer(Choice::Guidance, Some("Not like this"));
    bench.iterate("c", &[0.7; 5], "escalate");
    let outcomes = |bench: &Bench, fate| {
        let lessons =
            bench.run().calibration_samples(fate).into_iter().filter(|it| it.validator == "v1");
        lessons.map(|lesson| (lesson.score, lesson.outcome)).collect::<Vec<_>>()
    };
    let refused = (0.96, VoteOutcome::Refused);
    assert_eq!(outcomes(&bench, None), [refused]);
    assert_eq!(
        outcomes(&bench, Some(ApplyStatus::Applied)),
        [refused, (0.7, VoteOutcome::Applied)]
    );
    bench.answer(Choice::Override, None);
    assert_eq!(outcomes(&bench, None), [refused, (0.7, VoteOutcome::Overridden)]);
    assert_eq!(
        outcomes(&bench, Some(ApplyStatus::Discarded)),
        [refused, (0.7, VoteOutcome::Discarded)]
    );
}
