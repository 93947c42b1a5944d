//! Where a request goes, and what it asks for beyond the conversation.

use std::io::{Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use harness_tui::backend::Turn;
use harness_tui::models::Effort;
use serde_json::json;

use super::{Bench, Outcome, assert_says};
use crate::support::model::{Answer, Model, PROTOCOLS};
use crate::support::sandbox::Sandbox;

async fn run_on(bench: &Bench, model: &str, effort: Option<Effort>) -> Outcome {
    bench.watch(Turn { model: Some(model.into()), effort, ..bench.turn() }, |_| {}).await
}

fn rejection(status: u16, message: &str) -> Answer {
    Answer::raw(status, json!({"error": {"message": message}}).to_string())
}

fn run_solo(sandbox: &Sandbox, config: &str) {
    sandbox.config(config);
    sandbox.exits(0, &["run", "Say hi", "--team", "solo"]);
}

#[tokio::test]
async fn effort_and_reasoning_summaries_are_asked_for_in_each_protocols_words() {
    let thinking = json!({"includeThoughts": true, "thinkingLevel": "HIGH"});
    for (protocol, name, place, expected) in [
        ("anthropic", "claude-opus-5-5", "/output_config", json!({"effort": "high"})),
        (
            "anthropic",
            "claude-opus-5-5",
            "/thinking",
            json!({"type": "adaptive", "display": "summarized"}),
        ),
        ("responses", "gpt-6.2-sol", "/reasoning", json!({"effort": "high", "summary": "auto"})),
        ("openai", "any", "/reasoning_effort", json!("high")),
        ("gemini", "gemini-3.8-flash", "/generationConfig/thinkingConfig", thinking),
        ("ollama", "any", "/think", json!("high")),
    ] {
        let model = Model::play([Answer::thought("Hm.").and_text("Hi.")]);
        let outcome = run_on(&Bench::api(protocol, &model), name, Some(Effort::High)).await;
        assert_eq!(outcome.transcript(), "(Hm.)Hi.");
        assert_eq!(model.requests()[0].body.pointer(place), Some(&expected), "{protocol}");
    }
}

#[tokio::test]
async fn what_a_server_turns_down_is_left_out_of_the_next_request() {
    let model = Model::start(|request| match &request.body["reasoning"] {
        asked if asked["summary"].is_string() => {
            rejection(400, "Your organization must be verified to generate reasoning summaries.")
        }
        asked if asked["effort"] != "high" => {
            rejection(400, "Unsupported value for 'reasoning.effort'.")
        }
        _ => Answer::text("Hi."),
    });
    let outcome = run_on(&Bench::api("responses", &model), "gpt-6.2-sol", Some(Effort::Max)).await;
    assert_eq!((outcome.reply(), outcome.notices(), model.requests().len()), ("Hi.", 1, 4));
}

#[tokio::test]
async fn a_gateway_is_called_by_whichever_of_openais_protocols_works() {
    let use_responses =
        rejection(400, "Function tools are not supported here. Use /v1/responses instead.");
    for (name, refusing, expected) in [
        ("gpt-6.2-sol", None, &["responses"][..]),
        ("gpt-6.2-sol", Some(rejection(404, "Not found")), &["responses", "completions"]),
        ("my-deployment", Some(use_responses), &["completions", "responses"]),
        ("openai/gpt-6.2-sol", None, &["completions"]),
    ] {
        let model = Model::play(refusing.into_iter().chain([Answer::text("Hi.")]));
        assert_eq!(run_on(&Bench::api("openai", &model), name, None).await.reply(), "Hi.");
        let requests = model.requests();
        let paths = requests.iter().map(|request| request.path.rsplit('/').next().unwrap());
        assert_eq!(paths.collect::<Vec<_>>(), expected, "{name}");
    }
}

#[tokio::test]
async fn a_claude_model_gets_cache_marks_through_chat_completions() {
    for (name, marks) in [("anthropic/claude-opus-5.5", 3), ("qwen/qwen3", 0)] {
        let model =
            Model::play([Answer::tool("Glob", json!({"pattern": "*"})), Answer::text("Hi.")]);
        run_on(&Bench::api("openai", &model), name, None).await.reply();
        assert_eq!(model.requests()[1].body.to_string().matches("cache_control").count(), marks);
    }
}

#[tokio::test]
async fn a_later_zero_does_not_replace_a_count() {
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 900}}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": 0, "output_tokens": 7}}),
    ];
    let model =
        Model::play([Answer::raw(200, events.map(|event| format!("data: {event}\r\r")).concat())]);
    let spent = Bench::api("anthropic", &model).run().await.spent[0];
    assert_eq!((spent.input, spent.output), (900, 7));
}

#[tokio::test]
async fn keep_alives_alone_do_not_hold_a_call_for_ever() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let _ = client.read(&mut [0; 1 << 16]);
                let mut sent = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                while sent.is_ok() {
                    sent = client.write_all(b": keep-alive\n\n");
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
        }
    });
    let unused = Model::play([Answer::default()]);
    let runs = PROTOCOLS.map(async |protocol| {
        let mut bench = Bench::api(protocol, &unused);
        bench.config.base_url = bench.config.base_url.map(|base| base.replace(&unused.url(), &url));
        bench.config.stall_timeout = Some(Duration::from_millis(500));
        assert_says(&bench.run().await.outage().message, "raise `stall_timeout`");
    });
    futures::future::join_all(runs).await;
}

#[test]
fn the_sdks_usual_variables_move_a_backend_unless_the_config_has_an_address() {
    for (backend, variable) in [
        ("openai", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
        ("ollama", "OLLAMA_HOST"),
    ] {
        let [gateway, own] = [(); 2].map(|()| Model::play([Answer::text("Hi.")]));
        let mut sandbox = Sandbox::new();
        let address =
            if backend == "ollama" { gateway.url().replace("http://", "") } else { gateway.url() };
        sandbox.env(variable, &address);
        let config = format!("backend = '{backend}'\n[backends.{backend}]\nmodel = 'any'\n");
        run_solo(&sandbox, &config);
        run_solo(&sandbox, &format!("{config}base_url = '{}'", own.url()));
        assert_eq!((gateway.requests().len(), own.requests().len()), (1, 1), "{backend}");
    }
}

#[test]
fn headers_come_from_the_config_and_from_anthropics_variables() {
    let model = Model::play([Answer::text("The secret is dummy-gateway-key.")]);
    let mut sandbox = Sandbox::new();
    sandbox.env("ANTHROPIC_BASE_URL", &model.url()).env("ANTHROPIC_AUTH_TOKEN", "dummy-token");
    sandbox.env("ANTHROPIC_CUSTOM_HEADERS", "X-Team: red\nX-Cost-Center: 7");
    sandbox.env("GATEWAY", "dummy-gateway-key");
    run_solo(
        &sandbox,
        "backend = 'anthropic'\n[backends.anthropic.headers]\nX-Key = '${GATEWAY}'\nX-Team = 'blue'",
    );
    let headers = model.requests().remove(0).headers;
    let sent = ["authorization", "x-cost-center", "x-team", "x-key"].map(|name| &*headers[name]);
    assert_eq!(sent, ["Bearer dummy-token", "7", "blue", "dummy-gateway-key"]);
    assert_says(&sandbox.exits(0, &["show"]).stdout, "The secret is [redacted].");
}

#[test]
fn a_socks_proxy_is_used() {
    let model = Model::play([Answer::text("Hi.")]);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = model.url().replace("http://", "");
    let mut sandbox = Sandbox::new();
    sandbox.env("ALL_PROXY", &format!("socks5h://{}", proxy.local_addr().unwrap()));
    std::thread::spawn(move || {
        let mut client = proxy.accept().unwrap().0;
        // It needs no login, and says that it has connected.
        for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
            assert!(client.read(&mut [0; 512]).unwrap() > 0);
            client.write_all(answer).unwrap();
        }
        let server = TcpStream::connect(target).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &client, &mut &server));
            let _ = std::io::copy(&mut &server, &mut &client);
        });
    });
    run_solo(&sandbox, &model.config("openai").replace(&model.url(), "http://gateway.test"));
    assert_eq!(model.requests()[0].headers["host"], "gateway.test");
}
