//! A budget holds on a model API, whatever is known of the price.

use super::*;
use crate::programs::rig::{assert_has, assert_lacks};

/// An agent that never finishes. Each call counts 50,000 tokens of input, 25,000 cached and 10,000 of output.
fn spender() -> Model {
    Model::start(|request| {
        Answer::tool("Glob", json!({"pattern": format!("*{}", request.number)})).scaled(500)
    })
}

fn behind_a_gateway(model: Model) -> Stage {
    let mut sandbox = Sandbox::new();
    sandbox.env("ANTHROPIC_BASE_URL", &model.url()).config("backend = 'anthropic'");
    Stage { sandbox, model }
}

#[test]
fn a_price_is_estimated_from_the_models_name_behind_a_gateway() {
    // At $4, $20 and $0.20 for a million tokens, a call costs $0.405.
    for name in ["claude-opus-5-5", "eu.anthropic.claude-opus-5-5-20261001-v1:0", "claude-opus-5-9"]
    {
        let stage = behind_a_gateway(spender());
        let ran = stage.solo(3, &["--budget", "1", "--model", name]);
        assert_eq!(stage.model.requests().len(), 3, "{name}");
        assert_has(&ran.stderr, "~$1.2");
    }
}

#[test]
fn a_model_with_no_price_gets_a_token_cap_that_follows_the_budget() {
    let stage = behind_a_gateway(spender());
    let ran = stage.solo(3, &["--budget", "1", "--model", "house-model"]);
    assert_eq!(stage.model.requests().len(), 4);
    let announced = ran
        .stderr
        .find("no price is known for `house-model`, so the run stops to ask after 300000 tokens");
    assert!(announced.is_some() && announced < ran.stderr.find("Glob"), "{}", ran.stderr);
    stage.exits(3, &["resume", "--budget", "2"]);
    assert_eq!(stage.model.requests().len(), 8);
}

#[test]
fn the_cost_that_a_provider_reports_is_the_one_that_counts() {
    let byok =
        json!({"cost": 0.1, "is_byok": true, "cost_details": {"upstream_inference_cost": 2.0}});
    for (mut usage, usd) in [(json!({"cost": 0.75}), 0.75), (byok, 2.1)] {
        usage["prompt_tokens"] = 10.into();
        let chunk = json!({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}], "usage": usage});
        let stage = Stage::new(Model::play([Answer::raw(200, format!("data: {chunk}\n\n"))]));
        stage.solo(0, &["--model", "anthropic/claude-opus-5.5"]);
        assert_eq!(stage.show()["cost_usd"], usd);
    }
}

#[test]
fn a_cut_stream_is_billed_for_what_the_server_has_counted() {
    let stage = behind_a_gateway(Model::play([Answer::default().scaled(1000).cut()]));
    stage.solo(3, &["--budget", "1", "--model", "claude-opus-5-5"]);
    assert_eq!(stage.model.requests().len(), 3);
}

#[test]
fn a_time_budget_interrupts_a_call_or_a_command_and_the_conversation_goes_on() {
    for endless in [Answer::text("So").hang(), bash("sleep 600")] {
        let model = Model::play([write("a.txt", "one"), endless, Answer::text("Done.")]);
        let stage = Stage::new(model);
        let config = |time| {
            let model = stage.model.config("openai");
            stage.sandbox.config(&format!(
                "{model}[permissions]\nallow = ['Bash']\n[limits]\ntime = '{time}'"
            ))
        };
        config("5s");
        let ran = stage.solo(3, &[]);
        assert_has(&ran.stderr, "has reached its limit of 5s");
        assert_lacks(&ran.stderr, "attempt failed");
        config("1h");
        assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
        assert_has(&stage.model.requests().pop().unwrap().body["messages"].to_string(), "a.txt");
    }
}

#[test]
fn a_time_budget_interrupts_the_check() {
    let stage = Stage::with(
        Model::play([write("a.txt", "one"), Answer::text("Done.")]),
        "[limits]\ntime = '3s'",
    );
    assert_has(&stage.solo(3, &["--check", "sleep 600"]).stderr, "has reached its limit of 3s");
}
