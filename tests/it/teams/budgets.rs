//! A budget that runs out in the middle of a step.

use super::*;

#[test]
fn a_spent_budget_stops_the_next_model_call_and_the_step_goes_on_where_it_was() {
    let rig = Rig::new(|_, request| {
        let written = request.tool_results().len();
        let file = json!({"file_path": format!("{written}.txt"), "content": "x"});
        (!has(request, "You were paused")).then(|| Answer::tool("Write", file))
    });
    rig.sandbox.config(&(rig.model.config("openai") + "[limits.step]\ntokens = 1\n"));
    says(&rig.run(3, "solo").stderr, &["the limit of 1 token for step 1"]);
    assert_eq!(rig.model.requests().len(), 1);

    rig.exits(3, &["resume"]);
    rig.exits(0, &["answer", "1", "raise", "--text", "1_000_000"]);
    says(&rig.exits(0, &["resume"]).stdout, &["Result of developer."]);
    let requests = rig.model.requests();
    assert_eq!(requests.len(), 2);
    says(&requests[1].body.to_string(), &["0.txt", TASK]);
    says(&rig.exits(0, &["diff"]).stdout, &["0.txt"]);
}

#[test]
fn a_project_can_tighten_a_budget_but_not_widen_one() {
    let rig = Rig::plain();
    rig.sandbox.write("../home/.config/harness-tui/config.toml", "[limits.job]\ntime = \"1h\"\n");
    for (limits, code) in [
        ("tokens = 900_000\ntime = \"9h\"\nstep.budget_usd = 99\njob.time = \"5m\"", 0),
        ("tokens = 9_000_000", 2),
        ("job.time = \"2h\"", 2),
    ] {
        rig.sandbox.write(".harness/config.toml", format!("[limits]\n{limits}\n"));
        rig.run(code, "solo");
    }
}

#[test]
fn neither_a_retry_nor_a_lower_figure_after_a_raise_spends_past_the_budget() {
    let rig = Rig::new(|_, _| Some(Answer::text("word ".repeat(2_000)).cut()));
    rig.exits(3, &["run", TASK, "--team", "solo", "--budget", "0.01"]);
    rig.exits(0, &["answer", "1", "raise", "--text", "100"]);
    rig.exits(3, &["resume", "--budget", "0.02"]);
    assert_eq!(rig.model.requests().len(), 1);
}
