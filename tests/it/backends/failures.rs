//! What each kind of trouble with an API becomes.

use std::time::Duration;

use futures::future::join_all;
use harness_tui::backend::Turn;
use harness_tui::turn::{Failure, Pricing};
use serde_json::json;

use super::api::write;
use super::{Bench, KEY, Outcome, assert_says};
use crate::support::model::{Answer, KINDS, Model};

/// The outcome on each protocol, and how many requests it took.
async fn everywhere(answers: &[Answer]) -> Vec<(Outcome, usize)> {
    let runs = KINDS.map(async |kind| {
        let model = Model::play(answers.to_vec());
        (Bench::api(kind, &model).run().await, model.requests().len())
    });
    join_all(runs).await
}

fn refusal(code: u16, error: serde_json::Value) -> Answer {
    Answer::raw(code, json!({"error": error}).to_string())
}

#[tokio::test]
async fn what_only_the_operator_can_mend_fails_at_once() {
    let cases = [
        (refusal(401, json!({"message": format!("Bad key {KEY}")})), "key in MOCK_KEY"),
        (Answer::status(403, &[]), "key in MOCK_KEY"),
        (refusal(400, json!({"message": "API key not valid."})), "key in MOCK_KEY"),
        (Answer::status(404, &[]), "no model `mock-model`"),
        (Answer::status(402, &[]), "out of credit"),
        (refusal(429, json!({"code": "insufficient_quota"})), "out of credit"),
        (refusal(400, json!({"message": "Your credit balance is too low"})), "out of credit"),
    ];
    for (answer, remedy) in cases {
        for (outcome, requests) in everywhere(&[answer]).await {
            assert_says(outcome.setup(), remedy);
            assert!(!outcome.setup().contains(KEY));
            assert_eq!((requests, outcome.spent.len()), (1, 0));
        }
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
        assert_says(outcome.setup(), &format!("http://{address} ("));
        assert_says(outcome.setup(), remedy);
        assert!(!outcome.setup().contains("hunter2"));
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
        (vec![write("a"), limit("0")], Some(0), 6),
        (vec![Answer::status(503, &[("retry-after", "900")])], Some(900), 1),
    ];
    for (answers, seconds, expected) in cases {
        for (outcome, requests) in everywhere(&answers).await {
            let Err(Failure::RateLimited { retry_after, .. }) = outcome.result else {
                panic!("{:?}", outcome.result)
            };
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
        (write("a").error("it melted"), "it melted"),
        (Answer::raw(200, "<html>Sign in</html>"), "reply"),
    ];
    let runs = cases.map(async |(broken, cause)| {
        for (outcome, _) in everywhere(&[broken.clone(), Answer::text("Whole.")]).await {
            assert_eq!((outcome.reply(), outcome.notices()), ("Whole.", 1));
        }
        for (outcome, requests) in everywhere(&[broken]).await {
            assert_says(outcome.fault(), cause);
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
    let runs = KINDS.map(async |kind| {
        let model = Model::play([Answer::text("So").hang()]);
        let mut bench = Bench::api(kind, &model);
        bench.config.stall_timeout = Some(Duration::from_millis(100));
        let outcome = bench.run().await;
        assert_says(outcome.fault(), "`stall_timeout`");
        assert_eq!(outcome.notices(), 2);
    });
    join_all(runs).await;
}

#[tokio::test]
async fn a_refused_request_is_not_repeated() {
    for (outcome, requests) in everywhere(&[Answer::status(400, &[])]).await {
        assert_says(outcome.fault(), "mock 400");
        assert_eq!(requests, 1);
    }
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
        bench.watch(Turn { prompt: "word ".repeat(40_000), ..bench.turn() }, |_| {}).await;
    assert_says(outcome.fault(), "`context` under [backends.mock]");
    assert!(model.requests().is_empty());
}
