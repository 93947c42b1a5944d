//! What a rating of the risk may change by itself, and what a veto makes unnecessary.

use super::*;

fn rated_low(launch: &mut NewRunSpec) {
    let rating = Rating { stakes: Some(RatingLevel::Low), ..Rating::default() };
    terms(launch).selection = ModeSelection::Rated(rating);
}

fn veto(risk: &str) -> String {
    json!({"vote": {"verdict": "fail", "score": 0.5, "risk": risk}}).to_string()
}

#[test]
fn the_operator_is_asked_once_for_each_level_of_risk() {
    let mut bench = looping("mvp", |_| {});
    for (tree, risks, is_asked) in [
        ("a", ["medium", "medium"], true),
        ("b", ["medium", "low"], false),
        ("c", ["high", "medium"], true),
        ("d", ["high", "medium"], false),
    ] {
        bench.work(tree);
        bench.votes(&risks.map(risky));
        assert_eq!(bench.asks() == "mode", is_asked, "{tree}");
        if is_asked {
            assert!(bench.is_idle());
            bench.answer(Choice::Keep, None);
        }
        bench.propose("iterate");
        if bench.asks() == "escalation" {
            bench.answer(Choice::Iterate, None);
        }
    }
    assert_eq!(bench.modes(), ["mvp, as chosen"]);
}

#[test]
fn naming_another_mode_withdraws_the_ask() {
    let mut bench = looping("mvp", |_| {});
    bench.work("a");
    bench.votes(&[risky("medium"), risky("low")]);
    bench.command(OperatorCommand::SetMode { mode: "standard".into() });
    assert_eq!((bench.asks().as_str(), bench.running().len()), ("", 2));
}

#[test]
fn a_rated_mode_tightens_unasked_and_its_added_validators_wait_for_work_without_a_veto() {
    let mut bench = looping("auto", rated_low);
    bench.work("a");
    bench.votes(&[veto("high"), risky("low")]);
    assert_eq!(bench.run().mode().unwrap().name, "enterprise");
    bench.propose("proceed");
    assert_eq!(bench.decided(), "iterate, not proceed: v1 voted `fail`");
    bench.work("b");
    assert_eq!(bench.running().len(), 5);
}

#[test]
fn after_a_veto_no_waiting_validator_starts_and_none_is_asked_again() {
    let mut bench = looping("enterprise", |launch| launch.settings.limits.parallel = 2);
    bench.work("a");
    let [first, second] = bench.running()[..] else { panic!() };
    bench.reply(first, &veto("low"));
    assert_eq!(bench.running(), [second]);
    bench.reply(second, "Looks great!");
    assert!(bench.statuses().ends_with("completed skipped skipped skipped skipped running"));
    let notices = &bench.step(second + 1).history.notices;
    assert_eq!(notices, &["its vote isn't needed, because v1 voted `fail`"]);
    bench.propose("proceed");
    assert_eq!(bench.decided(), "iterate, not proceed: v1 voted `fail`");
}
