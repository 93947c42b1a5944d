//! The teams that hand back a document: exploring and debating.

use super::*;

#[test]
fn explore_team_scouts_on_a_strong_model_and_changes_nothing() {
    let rig = Rig::new(|name, request| match name {
        "explore-scout" => {
            picks(request, "sequential", &["explore-hypothesizer", "explore-evidence"])
        }
        "explore-evidence" => writes(request, "stray.txt", "x"),
        _ => None,
    });
    rig.sandbox
        .config(&(rig.model.config("openai") + "models = { opus = \"big\", haiku = \"small\" }\n"));
    let ran = rig.exits(0, &["run", TASK, "--team", "explore-team", "--in-place"]);
    assert_eq!(ran.stdout, "Result of explore-synthesizer.\n");
    assert_eq!(
        rig.order(),
        "explore-scout explore-hypothesizer explore-evidence explore-scout explore-synthesizer"
    );
    assert_eq!(
        ["explore-scout", "explore-evidence"].map(|name| rig.turns(name)[0].model.clone()),
        ["big", "small"]
    );
    says(&rig.prompt("explore-synthesizer", 0), &["Result of explore-scout."]);
    assert!(!rig.sandbox.project().join("stray.txt").exists());
}

fn debate(option: Value) -> Rig {
    Rig::new(move |name, request| match name {
        "debate-judge" if has(request, "Frame the task") => {
            says_json(json!({"ballot": {"question": "Which?", "options": ["Sessions", "Tokens"]}}))
        }
        "debate-judge" if has(request, "you decide") => {
            says_json(json!({"vote": {"option": 1, "uncertainty": "high"}}))
        }
        "debate-judge" => says_json(json!({"vote": {"option": option, "reason": "It scales"}})),
        _ => None,
    })
}

#[test]
fn a_debate_ends_when_the_judge_takes_a_side() {
    let rig = debate(json!(2));
    says(&rig.run(0, "debate-team").stdout, &["after 1 round:** Tokens", "It scales"]);
    let both = "debate-advocate+debate-advocate";
    assert_eq!(rig.order(), format!("debate-judge {both} debate-challenger {both} debate-judge"));
    let openings = [0, 1].map(|turn| rig.prompt("debate-advocate", turn)).concat();
    says(&openings, &["case for option 1", "case for option 2", "2. Tokens"]);
    says(
        &rig.prompt("debate-judge", 1),
        &["to argue side 1", "to argue side 2", "Result of debate-challenger.", "to cross-examine"],
    );
}

#[test]
fn five_ties_force_a_verdict_with_its_uncertainty() {
    let rig = debate(json!("tie"));
    says(
        &rig.run(0, "debate-team").stdout,
        &["Forced after a tie in 5 rounds:** Sessions", "HIGH uncertainty"],
    );
    assert_eq!(rig.turns("debate-challenger").len(), 5);
}

#[test]
fn no_side_loses_because_its_advocate_failed() {
    let rig = Rig::new(|name, request| match name {
        "debate-judge" => says_json(json!({"ballot": {"options": ["Sessions", "Tokens"]}})),
        _ if has(request, "case for option 2") => Some(Answer::status(400, &[])),
        _ => None,
    });
    says(&rig.run(3, "debate-team").stderr, &["debate-advocate keeps failing"]);
    says(&rig.exits(2, &["answer", "1", "report"]).stderr, &["is no answer to this ask"]);
    assert_eq!((rig.turns("debate-challenger").len(), rig.turns("debate-judge").len()), (0, 1));
}
