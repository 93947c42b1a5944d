//! What goes over the wire, and replies that were captured from a real llama.cpp server.

use harness_tui::backend::Turn;
use harness_tui::turn::{Pricing, Usage};
use serde_json::{Value, json};

use super::{Bench, KEY, assert_says};
use crate::support::model::{Answer, Model, PROTOCOLS, Request};

/// `name` is `<case>.<status>.<format>`.
fn captured(name: &str) -> Answer {
    let path = format!("{}/tests/fixtures/wire/{name}", env!("CARGO_MANIFEST_DIR"));
    let status = name.split('.').nth(1).unwrap().parse().unwrap();
    Answer::raw(status, std::fs::read_to_string(path).unwrap())
}

/// The last request of a turn in which the model reasoned and called a tool, three times.
async fn fourth_request(kind: &str) -> Request {
    let think = Answer::thought("Hm.").and_tool("Read", json!({"file_path": "missing"}));
    let model = Model::play([think.clone(), think.clone(), think, Answer::text("Done.")]);
    assert_eq!(Bench::api(kind, &model).run().await.reply(), "Done.");
    model.requests().remove(3)
}

#[tokio::test]
async fn anthropic_gets_cache_marks_signatures_and_unique_ids() {
    let Request { body, headers, .. } = fourth_request("anthropic").await;
    assert_eq!((&*headers["x-api-key"], &*headers["anthropic-version"]), (KEY, "2023-06-01"));
    assert_eq!(body["max_tokens"], 32_000);
    let content = |n: usize| &body["messages"][n]["content"];
    let last_tool = body["tools"].as_array().unwrap().last().unwrap();
    for marked in [&body["system"][0], last_tool, &content(4)[0], &content(6)[0]] {
        assert_eq!(marked["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 4);
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "signed"});
    assert_eq!(content(1)[0], thinking);
    assert_ne!(content(1)[1]["id"], content(3)[1]["id"]);
    assert_eq!(content(3)[1]["id"], content(4)[0]["tool_use_id"]);
    assert_eq!(content(4)[0]["is_error"], true);
}

#[tokio::test]
async fn the_other_protocols_get_what_they_need_back() {
    let openai = fourth_request("openai").await;
    assert_eq!(openai.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(openai.body["messages"][2]["reasoning_content"], "Hm.");

    let gemini = fourth_request("gemini").await;
    assert_eq!(gemini.headers["x-goog-api-key"], KEY);
    let id = &gemini.body["contents"][4]["parts"][0]["functionResponse"]["id"];
    let call = json!({"id": id, "name": "Read", "args": {"file_path": "missing"}});
    let parts = json!([{"functionCall": call, "thoughtSignature": "c2lnbmVk"}]);
    assert_eq!(gemini.body["contents"][3]["parts"], parts);

    let ollama = fourth_request("ollama").await;
    assert_eq!(ollama.body["options"], json!({"num_ctx": 32_768, "num_predict": 8192}));
    assert_eq!(ollama.body["messages"][2]["thinking"], "Hm.");
    assert_eq!(ollama.body["messages"][3]["tool_name"], "Read");
}

#[tokio::test]
async fn an_address_works_as_people_write_it_and_needs_no_key() {
    let gemini = "/v1beta/models/mock-model:streamGenerateContent?alt=sse";
    let cases: [(_, &[_], _); 6] = [
        ("anthropic", &["", "/", "/v1", "/v1/"], "/v1/messages"),
        ("anthropic", &["/proxy", "/proxy/v1"], "/proxy/v1/messages"),
        ("openai", &["", "/v1", "/v1/", "/v1/chat/completions"], "/v1/chat/completions"),
        ("openai", &["/ai?version=2"], "/ai/chat/completions?version=2"),
        ("gemini", &["", "/v1beta", "/v1beta/"], gemini),
        ("ollama", &["", "/", "/api", "/v1"], "/api/chat"),
    ];
    for (kind, endings, path) in cases {
        for ending in endings {
            let model = Model::play([Answer::text("Hi.")]);
            let mut bench = Bench::api(kind, &model);
            bench.config.base_url = Some(model.url() + ending);
            bench.config.api_key_env = None;
            assert_eq!(bench.run().await.reply(), "Hi.");
            let request = &model.requests()[0];
            assert_eq!(request.path, path);
            assert!(!request.headers.keys().any(|h| h == "authorization" || h.ends_with("-key")));
        }
    }
}

#[tokio::test]
async fn a_models_name_is_sent_as_written() {
    for kind in PROTOCOLS {
        for name in ["qwen3-max", "mistral-medium", "org/model-high"] {
            let model = Model::play([Answer::text("Hi.")]);
            let bench = Bench::api(kind, &model);
            bench.watch(Turn { model: Some(name.into()), ..bench.turn() }, |_| {}).await.reply();
            let request = &model.requests()[0];
            assert_eq!(request.model, name, "{kind}");
            for key in ["reasoning_effort", "thinking", "output_config"] {
                assert_eq!(request.body[key], Value::Null, "{kind}");
            }
        }
    }
}

#[tokio::test]
async fn the_responses_api_gets_its_items_back_and_commentary_is_no_answer() {
    let reply = |items: &[&Value]| {
        let done =
            items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
        let events = done.chain([json!({"type": "response.completed", "response": {}})]);
        Answer::raw(200, String::from_iter(events.map(|event| format!("data: {event}\n\n"))))
    };
    let message = |phase: &str, text: &str| {
        let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
        json!({"type": "message", "id": "m", "role": "assistant", "status": "completed", "phase": phase, "content": content})
    };
    let reasoning =
        json!({"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"});
    let call = json!({"type": "function_call", "call_id": "c", "name": "Glob", "arguments": "{}"});
    let commentary = message("commentary", "Let me look.");
    let model = Model::play([
        reply(&[&reasoning, &commentary, &call]),
        reply(&[&commentary, &message("final_answer", "Done.")]),
    ]);
    assert_eq!(Bench::api("responses", &model).run().await.reply(), "Done.");
    let body = &model.requests()[1].body;
    assert_eq!(body["input"].as_array().unwrap()[1..4], [reasoning, commentary, call]);
    assert_eq!([&body["store"], &body["tools"][0]["strict"]], [false, false]);
}

#[tokio::test]
async fn llama_cpp_replies_are_read_with_their_counts() {
    let cases = [
        ("openai", "tool-call-stream.200.sse", "chat-stream-usage.200.sse"),
        ("anthropic", "messages-tool-use-stream.200.sse", "messages-stream.200.sse"),
    ];
    for (kind, call, text) in cases {
        let model = Model::play([captured(call), captured(text)]);
        let outcome = Bench::api(kind, &model).run().await;
        assert_eq!(outcome.transcript(), format!("[0.1 get_weather failed]{}", outcome.reply()));
        assert_says(&model.requests()[1].body.to_string(), "Paris");
        let Usage { input, cache_read, output, .. } = outcome.spent[1];
        assert_eq!((input + cache_read, output), (32, 3));
        assert!(outcome.result.unwrap().cut_short);
    }
}

#[tokio::test]
async fn a_reply_without_counts_is_estimated_so_that_budgets_hold() {
    let model = Model::play([captured("chat-stream-no-usage.200.sse")]);
    let spent = Bench::api("openai", &model).run().await.spent[0];
    assert!(
        spent.pricing == Pricing::Estimated && spent.output > 0 && spent.usd > 0.0,
        "{spent:?}"
    );
}

#[tokio::test]
async fn llama_cpp_errors_are_retried_a_few_times() {
    let model = Model::play([captured("bad-json.500.json"), captured("error-mid-stream.200.sse")]);
    let outcome = Bench::api("openai", &model).run().await;
    assert_says(&outcome.outage().message, "Failed to parse input");
    assert!(!outcome.transcript().contains("get_weather"));
}

#[tokio::test]
async fn an_overflow_is_answered_with_a_summary() {
    let read = Answer::tool("Read", json!({"file_path": "big.txt"}));
    let overflow = captured("overflow-chat.400.json");
    let summary = Answer::text("I read it once.");
    let done = Answer::text("Done.");
    let model = Model::play([read.clone(), read, overflow, summary, done]);
    let bench = Bench::api("openai", &model);
    bench.write("big.txt", &format!("{}\n", "word ".repeat(20)).repeat(100));
    assert_eq!(bench.run().await.reply(), "Done.");
    assert_says(&model.requests()[4].messages[0].text, "I read it once.");
}

#[tokio::test]
async fn an_overflow_with_no_room_for_a_summary_is_answered_with_one_more_trim() {
    let read = Answer::tool("Read", json!({"file_path": "big.txt"}));
    let overflow = captured("overflow-chat.400.json");
    for (then, recovers) in [(Answer::text("Done."), true), (overflow.clone(), false)] {
        let model =
            Model::play([read.clone(), read.clone(), overflow.clone(), overflow.clone(), then]);
        let bench = Bench::api("openai", &model);
        bench.write("big.txt", &format!("{}\n", "word ".repeat(20)).repeat(100));
        let outcome = bench.run().await;
        assert_eq!((outcome.result.is_ok(), model.requests().len()), (recovers, 5));
        assert_says(model.requests()[4].tool_results()[0], "Trimmed");
    }
}

#[test]
fn the_mocks_config_names_it() {
    let model = Model::play([Answer::text("Hi.")]);
    let config: toml::Table = model.config("gemini").parse().unwrap();
    assert_eq!(config["backends"]["mock"]["base_url"].as_str(), Some(&*model.url()));
}

#[tokio::test]
async fn a_compatible_servers_stream_is_read_however_it_is_spelled() {
    let delta = |delta: Value| json!({"choices": [{"delta": delta, "finish_reason": ""}]});
    let plain = [delta(json!({"reasoning": "Hm."})), delta(json!({"content": "Grüß dich."}))];
    let parts = json!([
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
        {"type": "text", "text": "Grüß dich."},
    ]);
    let nulls = json!({"content": parts, "reasoning_content": null, "tool_calls": {}});
    let end = json!({"error": null, "usage": null, "choices": [{"finish_reason": "stop"}]});
    let events = |events: &[Value], spell: fn(&Value) -> String| -> String {
        events.iter().chain([&end]).map(spell).collect()
    };
    for stream in [
        events(&plain, |event| format!("\u{feff}data: {event}\n\n")) + "data: [DONE]\n\n",
        events(&[delta(nulls)], |event| format!("data: {event}\n\n")) + "data: [DONE]",
        events(&plain, |event| format!(": waiting\r\n\r\nevent: chunk\r\ndata:{event}\r\n\r\n")),
        events(&plain, |event| format!("data: {event:#}").replace('\n', "\ndata: ") + "\n\n"),
    ] {
        let model = Model::play([Answer::raw(200, stream.clone())]);
        let outcome = Bench::api("openai", &model).run().await;
        assert_eq!(outcome.reply(), "Grüß dich.", "{stream}");
        assert_says(&outcome.transcript(), "Hm.");
    }
}

/// A Chat Completions stream.
fn stream(deltas: impl IntoIterator<Item = Value>, reason: &str) -> Answer {
    let choices = deltas.into_iter().map(|delta| json!({"delta": delta}));
    let choices = choices.chain([json!({"finish_reason": reason})]);
    let events = choices.map(|choice| format!("data: {}\n\n", json!({"choices": [choice]})));
    Answer::raw(200, events.collect::<String>())
}

fn read_call() -> Value {
    let function = json!({"name": "Read", "arguments": r#"{"file_path":"missing"}"#});
    json!({"type": "function", "id": "c", "function": function})
}

#[tokio::test]
async fn a_gateway_gets_its_models_signatures_back() {
    let text = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = |data| json!({"type": "reasoning.encrypted", "index": 0, "id": "c", "data": data});
    let pieces = [text("Let me ", ""), text("look.", ""), text("", "one"), text("More.", "two")];
    let pieces = pieces.into_iter().chain([sealed("a"), sealed("b")]);
    let thoughts =
        pieces.map(|piece| json!({"reasoning": piece["text"], "reasoning_details": [piece]}));
    let mut call = read_call();
    call["extra_content"] = json!({"google": {"thought_signature": "signed"}});
    let first = stream(thoughts.chain([json!({"tool_calls": [call]})]), "tool_calls");
    let model = Model::play([first, Answer::text("Done.")]);
    assert_says(&Bench::api("openai", &model).run().await.transcript(), "Let me look.More.");

    let details = [text("Let me look.", "one"), text("More.", "two"), sealed("a"), sealed("b")];
    let said = json!({"role": "assistant", "content": "", "tool_calls": [call], "reasoning_details": details});
    assert_eq!(model.requests()[1].body["messages"][2], said);
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let whole = |message: Value, reason| {
        let reply = json!({"choices": [{"message": message, "finish_reason": reason}]});
        Answer::raw(200, format!("{reply:#}"))
    };
    let model = Model::play([
        whole(json!({"content": null, "tool_calls": [read_call()]}), "tool_calls"),
        whole(json!({"content": "Done.", "refusal": null}), "stop"),
    ]);
    assert_eq!(Bench::api("openai", &model).run().await.reply(), "Done.");
    assert_eq!(model.requests()[1].tool_results().len(), 1);
}

#[tokio::test]
async fn a_servers_error_is_told_however_it_is_spelled() {
    let error = json!({"object": "error", "message": "Out of order"});
    for body in [
        format!("data: {error}\n\n"),
        format!("error: {error}\n\n"),
        format!("{:#}", json!({"error": error})),
        "event: error\ndata: Out of order\n\n".to_owned(),
        "<html>Out of order</html>".to_owned(),
    ] {
        let model = Model::play([Answer::raw(200, body)]);
        assert_says(&Bench::api("openai", &model).run().await.outage().message, "Out of order");
    }
}

#[tokio::test]
async fn a_reply_that_never_ends_is_cut_off_and_not_asked_for_again() {
    for kind in PROTOCOLS {
        let words = "word ".repeat(20_000);
        let model = Model::play([(0..90).fold(Answer::text(""), |more, _| more.and_text(&words))]);
        assert_says(Bench::api(kind, &model).run().await.fault(), "went on past 8 MiB");
        assert_eq!(model.requests().len(), 1);
    }
    for kind in PROTOCOLS {
        let model = Model::play([Answer::raw(200, format!("data: {}", "x".repeat(17 << 20)))]);
        assert_says(Bench::api(kind, &model).run().await.fault(), "over 16 MiB");
    }
}
