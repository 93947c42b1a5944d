//! Reflection, escalation and the breaker, with the files that they leave.

use super::*;

#[test]
fn high_findings_go_back_and_the_others_go_on_as_notes() {
    let rig = Rig::new(|name, request| match name {
        "fe-architect" => picks(request, "sequential", &["fe-implementer"]),
        "fe-implementer" if has(request, "No label") => Some(Answer::text("Labelled.")),
        "fe-reflector" if has(request, "Labelled.") => finds("LOW", "Odd name"),
        "fe-reflector" => finds("HIGH", "No label"),
        _ => None,
    });
    rig.exits(0, &["run", TASK, "--team", "fe-team", "--reflect"]);
    says(
        &rig.prompt("fe-reflector", 0),
        &[TASK, "Do the fe-implementer part", "Result of fe-implementer."],
    );
    says(&rig.prompt("fe-architect", 1), &["Labelled.", "Notes from fe-reflector", "Odd name"]);
}

#[test]
fn a_worker_of_hub_escalates_to_the_architect_and_tries_its_plan() {
    let rig = Rig::new(|name, request| match name {
        "architect" if has(request, "keeps failing") => Some(Answer::text("Use smaller steps.")),
        "architect" => picks(request, "sequential", &["backend"]),
        _ if has(request, "Use smaller steps.") => None,
        _ => Some(Answer::status(400, &[])),
    });
    says(&rig.run(0, "hub").stderr, &["the breaker of backend is open"]);
    says(&rig.prompt("architect", 1), &["Attempt 3:", "mock 400", "Do the backend part"]);
    says(&rig.prompt("backend", 3), &[TASK, "Do the backend part", "new plan from architect"]);
    says(&rig.prompt("architect", 2), &["Result of backend.", "\"failed_agents\": []"]);
    let log = rig.sandbox.read(".harness/escalation-log.md");
    says(
        &log,
        &[
            "from backend to architect",
            "mock 400",
            "The new plan for backend",
            "> Use smaller steps.",
        ],
    );
    says(&rig.sandbox.read(".harness/circuit-state.json"), &["\"CLOSED\""]);
}

#[test]
fn an_open_breaker_shows_in_its_file_until_it_is_reset() {
    let rig = Rig::new(|_, _| Some(Answer::status(400, &[])));
    rig.sandbox
        .config(&(rig.model.config("openai") + "[breaker]\nfailures = 2\ncooldown = \"1h\"\n"));
    rig.run(3, "solo");
    rig.exits(3, &["resume"]);
    let circuit = || {
        serde_json::from_str::<Value>(&rig.sandbox.read(".harness/circuit-state.json")).unwrap()["developer"].clone()
    };
    assert_eq!((&circuit()["state"], &circuit()["failures"]), (&json!("OPEN"), &json!(2)));
    rig.exits(0, &["reset", "developer"]);
    assert_eq!(
        circuit(),
        json!({"state": "CLOSED", "failures": 0, "last_failure": null, "opened_at": null})
    );
    rig.exits(2, &["reset", "developer"]);
}

#[test]
fn a_stronger_model_that_is_the_same_one_is_called_so() {
    for (models, is_same) in [("", true), ("models = { opus = \"big\" }\n", false)] {
        let rig = Rig::new(|_, _| Some(Answer::status(400, &[])));
        rig.sandbox.config(&(rig.model.config("openai") + models));
        rig.sandbox.write("one.toml", "[[stage]]\nagent = \"review-judge\"\n");
        rig.run(3, "one.toml");
        rig.exits(0, &["answer", "1", "stronger"]);
        let said = rig.exits(3, &["resume"]).stderr;
        assert_eq!(
            said.matches("the same model as before, mock-model").count(),
            usize::from(is_same)
        );
    }
}
