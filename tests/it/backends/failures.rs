//! Which failure each kind of API error becomes.

use std::time::Duration;

use futures::future::join_all;
use harness_tui::backend::Turn;
use harness_tui::turn::{Failure, OutageKind, Pricing};
use serde_json::json;

use super::api::write;
use super::{Bench, KEY, Outcome, assert_says};
use crate::support::model::{Answer, Model, PROTOCOLS};

/// The outcome on each protocol, and how many requests it took.
async fn everywhere(answers: &[Answer]) -> Vec<(Outcome, usize)> {
    let runs = PROTOCOLS.map(async |kind| {
        let model = Model::play(answers.to_vec());
        (Bench::api(kind, &model).run().await, model.requests().len())
    });
    join_all(runs).await
}

fn refusal(code: u16, error: serde_json::Value) -> Answer {
    Answer::raw(code, json!({"error": error}).to_string())
}

/// Whom a failure is blamed on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Blame {
    Operator,
    Backend(OutageKind),
    Attempt,
}

/// Each row has an error as a vendor words it, the status that it comes with, whom it is blamed on,
/// part of the message, and how many requests are made. It must come out the same on every protocol,
/// and the same whether it is the response or an event inside a stream.
#[tokio::test]
async fn every_class_of_failure_is_told_alike_on_every_protocol() {
    use Blame::*;
    use OutageKind::*;
    let typed = |kind: &str, message: &str| json!({"type": kind, "message": message});
    let coded = |code: &str, message: &str| json!({"code": code, "message": message});
    let google = |code: u16, message: &str| json!({"code": code, "message": message});
    let rows = [
        (
            typed("authentication_error", &format!("Bad key {KEY}")),
            401,
            Operator,
            "key in MOCK_KEY",
            1,
        ),
        (typed("permission_error", "Not for you"), 403, Operator, "key in MOCK_KEY", 1),
        (google(400, "API key not valid."), 400, Operator, "key in MOCK_KEY", 1),
        (typed("not_found_error", "model: x"), 404, Operator, "no model `mock-model`", 1),
        (
            google(429, "Quota exceeded for metric: requests, limit: 0, model: x"),
            429,
            Operator,
            "no model",
            1,
        ),
        (coded("usage_not_included", "Upgrade your plan"), 429, Operator, "no model", 1),
        (
            coded("insufficient_quota", "You exceeded your quota"),
            429,
            Backend(NoCredit),
            "out of credit",
            1,
        ),
        (coded("project_spend_limit_exceeded", "Stop"), 429, Backend(NoCredit), "out of credit", 1),
        (
            typed("invalid_request_error", "Your credit balance is too low"),
            400,
            Backend(NoCredit),
            "out of credit",
            1,
        ),
        (google(402, "Pay up"), 402, Backend(NoCredit), "out of credit", 1),
        (typed("rate_limit_error", "Slow down"), 429, Backend(RateLimit), "limiting requests", 1),
        (coded("rate_limit_exceeded", "Too fast"), 429, Backend(RateLimit), "limiting requests", 1),
        (
            google(429, "Resource has been exhausted"),
            429,
            Backend(RateLimit),
            "limiting requests",
            1,
        ),
        (typed("overloaded_error", "Overloaded"), 529, Backend(Overload), "is overloaded", 4),
        (coded("server_is_overloaded", "Later"), 503, Backend(Overload), "is overloaded", 4),
        (google(503, "The model is overloaded."), 503, Backend(Overload), "is overloaded", 4),
        (typed("api_error", "It melted"), 500, Backend(ServerError), "It melted", 4),
        (coded("cyber_policy", "Flagged"), 400, Attempt, "declined to answer", 1),
        (coded("content_filter", "Filtered"), 400, Attempt, "declined to answer", 1),
        (coded("context_length_exceeded", "Too much"), 400, Attempt, "too long", 1),
        (
            typed("invalid_request_error", "prompt is too long: 9 tokens"),
            400,
            Attempt,
            "too long",
            1,
        ),
        (
            coded("rate_limit_exceeded", "Request too large for x on tokens per min"),
            429,
            Attempt,
            "too long",
            1,
        ),
        (typed("invalid_request_error", "Unknown field"), 400, Attempt, "Unknown field", 1),
    ];
    let runs = rows.map(async |(error, status, blame, words, requests)| {
        let answers = [refusal(status, error.clone()), Answer::default().error(error.clone())];
        let outcomes = join_all(answers.map(async |answer| everywhere(&[answer]).await)).await;
        for (outcome, made) in outcomes.into_iter().flatten() {
            let failure = outcome.result.unwrap_err();
            let blamed = match &failure {
                Failure::Setup(_) => Operator,
                Failure::Outage(outage) => Backend(outage.kind),
                Failure::Fault(_) | Failure::Cancelled => Attempt,
            };
            assert_eq!((blamed, made), (blame, requests), "{error}: {failure}");
            assert_says(&failure.to_string(), words);
            assert!(!failure.to_string().contains(KEY));
        }
    });
    join_all(runs).await;
}

#[tokio::test]
async fn a_refusal_in_a_whole_reply_is_told_in_its_own_words_and_paid_for() {
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    let part = json!({"type": "refusal", "refusal": "Not that."});
    let item = json!({"type": "message", "content": [part]});
    let details = json!({"stop_reason": "refusal", "stop_details": {"explanation": "Not that."}});
    let blocked = json!({"promptFeedback": {"blockReason": "Not that."}, "usageMetadata": {"promptTokenCount": 10}});
    let choice = json!({"delta": {"refusal": "Not that."}, "finish_reason": "stop"});
    for (protocol, event) in [
        ("anthropic", json!({"type": "message_delta", "delta": details, "usage": usage})),
        (
            "responses",
            json!({"type": "response.completed", "response": {"output": [item], "usage": usage}}),
        ),
        ("openai", json!({"choices": [choice], "usage": {"prompt_tokens": 10}})),
        ("gemini", blocked),
    ] {
        let model = Model::play([Answer::raw(200, format!("data: {event}\n\n"))]);
        let outcome = Bench::api(protocol, &model).run().await;
        assert_says(outcome.fault(), "declined to answer");
        assert_says(outcome.fault(), "Not that.");
        assert_eq!((model.requests().len(), outcome.spent[0].input), (1, 10), "{protocol}");
    }
}

#[test]
fn a_missing_key_is_named() {
    let mut bench = Bench::new("gemini");
    assert_says(&bench.open().err().unwrap().to_string(), "GEMINI_API_KEY, which isn't set");
    bench.config.base_url = Some("localhost:8080".into());
    assert_says(&bench.open().err().unwrap().to_string(), "isn't a web address");
}

#[tokio::test]
async fn an_address_that_nobody_answers_is_named() {
    // Bound but not listening, so that no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    for (kind, remedy) in [("openai", "`base_url`"), ("ollama", "`ollama serve`")] {
        let mut bench = Bench::new(kind);
        bench.config.base_url = Some(format!("http://user:hunter2@{address}/"));
        bench.config.model = Some("any".into());
        let outcome = bench.run().await;
        let outage = outcome.outage();
        assert_eq!(outage.kind, OutageKind::Unreachable);
        assert_says(&outage.message, &format!("http://{address} ("));
        assert_says(&outage.message, remedy);
        assert!(!outage.message.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_redirect_to_another_server_is_not_followed() {
    let other = Model::play([Answer::text("Hi.")]);
    for (outcome, _) in everywhere(&[Answer::status(307, &[("location", &other.url())])]).await {
        assert_says(outcome.setup(), &other.url());
    }
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn a_rate_limit_is_the_hubs_to_wait_for() {
    let limit = |seconds| Answer::status(429, &[("retry-after", seconds)]);
    let gemini = json!({"message": "check your billing", "details": [{}, {"retryDelay": "7s"}]});
    let cases = [
        (vec![limit("7")], Some(7), 1),
        (vec![refusal(429, gemini)], Some(7), 1),
        (vec![Answer::status(429, &[])], None, 1),
        (vec![write("a"), limit("61")], Some(61), 2),
        (vec![write("a"), limit("0")], Some(0), 5),
        (vec![Answer::status(503, &[("retry-after", "900")])], Some(900), 1),
    ];
    for (answers, seconds, expected) in cases {
        for (outcome, requests) in everywhere(&answers).await {
            let retry_after = outcome.outage().retry_after;
            assert_eq!((retry_after, requests), (seconds.map(Duration::from_secs), expected));
        }
    }
}

#[tokio::test]
async fn a_short_rate_limit_does_not_throw_paid_work_away() {
    let answers = [write("a"), Answer::status(429, &[("retry-after", "0")]), Answer::text("Done.")];
    for (outcome, _) in everywhere(&answers).await {
        assert_eq!((outcome.reply(), outcome.notices()), ("Done.", 1));
    }
}

#[tokio::test]
async fn a_broken_reply_is_retried_and_never_used() {
    let cases = [
        (Answer::status(500, &[]), "mock 500"),
        (Answer::text("Half").cut(), "broke off"),
        (write("a").cut(), "broke off"),
        (write("a").error(json!({"message": "it melted"})), "it melted"),
        (Answer::raw(200, "<html>Sign in</html>"), "reply"),
    ];
    let runs = cases.map(async |(broken, cause)| {
        for (outcome, _) in everywhere(&[broken.clone(), Answer::text("Whole.")]).await {
            assert_eq!((outcome.reply(), outcome.notices()), ("Whole.", 1));
        }
        for (outcome, requests) in everywhere(&[broken]).await {
            assert_says(&outcome.outage().message, cause);
            assert!(!outcome.transcript().contains("Write"));
            assert_eq!(requests, 4);
        }
    });
    join_all(runs).await;
}

#[tokio::test]
async fn a_cut_reply_is_paid_for_by_estimate() {
    for (outcome, _) in everywhere(&[Answer::text("Half").cut(), Answer::text("Whole.")]).await {
        assert_eq!(outcome.spent[0].pricing, Pricing::Estimated);
        assert!(outcome.spent[0].usd > 0.0);
    }
}

#[tokio::test]
async fn silence_times_out() {
    let runs = PROTOCOLS.map(async |kind| {
        let model = Model::play([Answer::text("So").hang()]);
        let mut bench = Bench::api(kind, &model);
        bench.config.stall_timeout = Some(Duration::from_millis(100));
        let outcome = bench.run().await;
        assert_says(&outcome.outage().message, "`stall_timeout`");
        assert_eq!(outcome.notices(), 1);
    });
    join_all(runs).await;
}

#[tokio::test]
async fn reasoning_that_the_server_disowns_is_dropped() {
    let model = Model::play([
        Answer::thought("Hm.").and_tool("Glob", json!({"pattern": "*"})),
        refusal(400, json!({"message": "Invalid `signature` in `thinking` block"})),
        Answer::text("Done."),
    ]);
    assert_eq!(Bench::api("anthropic", &model).run().await.reply(), "Done.");
    let signed = model.requests().into_iter().map(|r| r.body.to_string().contains("\"signed\""));
    assert_eq!(signed.collect::<Vec<_>>(), [false, true, false]);
}

#[tokio::test]
async fn ollama_is_not_sent_more_than_it_would_read() {
    let model = Model::play([Answer::text("I read some of it.")]);
    let bench = Bench::api("ollama", &model);
    let outcome =
        bench.watch(Turn { prompt: "word ".repeat(40_000).into(), ..bench.turn() }, |_| {}).await;
    assert_says(outcome.fault(), "`context` under [backends.mock]");
    assert!(model.requests().is_empty());
}
