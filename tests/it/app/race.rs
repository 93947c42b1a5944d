//! A race in the app: the contestants side by side, and the operator's pick.

use super::*;
use crate::support::model::Gate;

/// Each contestant writes its model's name. `slow` waits for the gate first, and the judge chooses
/// the file that says `slow`.
fn rig(gate: &Gate) -> Rig {
    let gate = gate.clone();
    Rig::new(move |_, request| {
        if let Some((_, candidates)) = request.messages[0].text.split_once("## Candidate 1") {
            let first = candidates.split("## Candidate 2").next().unwrap();
            let option = if first.contains("+slow") { 1 } else { 2 };
            return Answer::text(
                json!({"vote": {"option": option, "reason": "Thorough"}}).to_string(),
            );
        }
        if request.model == "slow" {
            gate.wait();
        }
        writing(request, "name.txt", &format!("{}\n", request.model))
    })
}

fn start(rig: &Rig) -> Terminal {
    rig.open(&["run", TASK, "--race", "mock:quick,mock:slow", "--check", "true", "--auto"])
}

#[test]
fn the_contestants_stand_side_by_side_and_another_can_be_picked_afterwards() {
    let gate = Gate::default();
    let rig = rig(&gate);
    let mut app = start(&rig);
    app.see("1 of 2 done").press("V").see("No winner yet").see("+1 -0").see("working");
    gate.open();
    app.see("B has won. The judge chose it. Thorough");
    let screen = app.text();
    let side_by_side =
        |left, right| screen.lines().any(|it| it.contains(left) && it.contains(right));
    assert!(
        side_by_side("mock/quick", "mock/slow") && side_by_side("+ quick", "+ slow"),
        "{screen}"
    );

    app.press("w").see("Pick A?").press("y").see("A has won. You picked it.").see("PASSED");
    assert!(rig.sandbox.exits(0, &["diff"]).stdout.contains("+quick"));
}

#[test]
fn an_early_pick_stops_the_others() {
    let gate = Gate::default();
    let rig = rig(&gate);
    let mut app = start(&rig);
    app.see("1 of 2 done").press("d").see("No winner yet").press("w").see("Pick A?").press("y");
    app.see("A has won. You picked it.").see("cancelled, no result").see("PASSED");
    gate.open();
}
