//! A run's OpenTelemetry trace, as a collector receives it.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message as _;

use super::*;
use crate::support::model::Gate;
use crate::support::terminal::Terminal;

/// Each request's headers and body.
type Requests = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

fn stage(endpoint: &str) -> Stage {
    let mut stage =
        Stage::scripted(&["echo confidential > a.txt; env"], "[workspace]\ncheck = 'true'\n");
    stage.sandbox.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
    stage
}

fn collector() -> (String, Requests) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Requests::default());
    let (endpoint, received) =
        (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let lines = (&mut stream).lines().map_while(Result::ok);
            let headers = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let length =
                headers.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            received.lock().unwrap().push((headers, body));
            let _ = stream
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        }
    });
    (endpoint, requests)
}

fn spans(requests: &Requests) -> Vec<Span> {
    let requests = requests.lock().unwrap();
    let decoded =
        requests.iter().map(|(_, body)| ExportTraceServiceRequest::decode(&body[..]).unwrap());
    let scopes = decoded.flat_map(|request| request.resource_spans).flat_map(|it| it.scope_spans);
    scopes.flat_map(|scope| scope.spans).collect()
}

fn attribute(span: &Span, key: &str) -> Value {
    let found = span.attributes.iter().find(|attribute| attribute.key == key);
    match found.and_then(|attribute| attribute.value.clone()?.value) {
        Some(Attribute::StringValue(text)) => json!(text),
        Some(Attribute::IntValue(number)) => json!(number),
        Some(Attribute::DoubleValue(number)) => json!(number),
        _ => Value::Null,
    }
}

#[test]
fn a_run_is_one_trace_with_tokens_and_cost_and_no_text() {
    let (endpoint, requests) = collector();
    let mut stage = stage(&endpoint);
    stage.sandbox.env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ours");
    stage.solo(0, &["--detach"]);
    stage.at_rest();
    stage.exits(0, &["message", "Once more", "--detach"]);
    let cost = stage.at_rest()["cost_usd"].as_f64().unwrap();

    let spans = spans(&requests);
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));
    let parent = |span: &Span| {
        spans.iter().find(|it| it.span_id == span.parent_span_id).map_or("", |it| &it.name)
    };
    let edges: std::collections::BTreeSet<_> =
        spans.iter().map(|span| (parent(span), &*span.name)).collect();
    let (workflow, agent) = ("invoke_workflow solo", "invoke_agent developer");
    let expected = [
        ("", workflow),
        (workflow, workflow),
        (workflow, "check"),
        (workflow, agent),
        (agent, "chat mock-model"),
        (agent, "execute_tool Bash"),
    ];
    assert_eq!(edges, expected.into());

    let calls: Vec<_> = spans.iter().filter(|span| span.name == "chat mock-model").collect();
    assert_eq!(calls.len(), stage.model.requests().len());
    assert!(calls.iter().all(|call| call.start_time_unix_nano < call.end_time_unix_nano));
    let sum = |key| calls.iter().map(|call| attribute(call, key).as_f64().unwrap()).sum::<f64>();
    assert!((sum("harness.cost_usd") - cost).abs() < 1e-9);
    // The prices are 50, 20 and 200 dollars a million tokens, and the input includes the cached ones.
    let cached = sum("gen_ai.usage.cache_read.input_tokens");
    let priced = (sum("gen_ai.usage.input_tokens") - cached) * 50.0
        + cached * 20.0
        + sum("gen_ai.usage.output_tokens") * 200.0;
    assert!(cached > 0.0 && (priced / 1e6 - cost).abs() < 1e-9);
    assert_eq!(attribute(calls[0], "gen_ai.provider.name"), "openai");

    for (headers, body) in requests.lock().unwrap().iter() {
        says(headers, &["POST /v1/traces", "application/x-protobuf", "x-team: ours"]);
        let body = String::from_utf8_lossy(body);
        assert!(
            body.contains("harness-tui")
                && ![TASK, "confidential", "Done."].iter().any(|it| body.contains(it))
        );
    }
}

#[test]
fn the_next_hub_ends_the_spans_of_one_that_was_killed() {
    let (endpoint, requests) = collector();
    let answers = [write("a.txt", "a"), Answer::text("Thinking").hang(), Answer::text("Done.")];
    let mut stage = Stage::new(Model::play(answers));
    stage.sandbox.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint);
    let mut child = stage.spawn(&["run", TASK, "--team", "solo"]);
    stage.model.wait_for(|request| request.number == 1);
    until(|| spans(&requests).iter().any(|span| span.name.starts_with("chat")));
    child.kill().unwrap();
    child.wait().unwrap();
    stage.exits(0, &["resume", "--detach"]);
    let cost = stage.at_rest()["cost_usd"].as_f64().unwrap();

    let spans = spans(&requests);
    let has_parent = |span: &&Span| spans.iter().any(|it| it.span_id == span.parent_span_id);
    assert_eq!(spans.iter().filter(has_parent).count(), spans.len() - 1);
    let attempts: Vec<_> = spans.iter().filter(|it| it.name.starts_with("invoke_agent")).collect();
    assert_eq!(attribute(attempts[0], "error.type"), "interrupted");
    let costs = attempts.iter().map(|span| attribute(span, "harness.cost_usd").as_f64().unwrap());
    assert!((costs.sum::<f64>() - cost).abs() < 1e-9);
}

#[test]
fn prompts_and_replies_are_sent_on_request() {
    let (endpoint, requests) = collector();
    let mut stage = stage(&endpoint);
    stage.sandbox.env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    stage.solo(0, &["--detach"]);
    stage.at_rest();
    let spans = spans(&requests);
    for (key, text) in [
        ("gen_ai.input.messages", TASK),
        ("gen_ai.output.messages", "Done."),
        ("gen_ai.tool.call.arguments", "confidential"),
    ] {
        assert!(spans.iter().any(|span| attribute(span, key).to_string().contains(text)), "{key}");
    }
}

#[test]
fn the_run_says_once_that_the_collector_cannot_be_reached() {
    let gate = Gate::default();
    let waiting = gate.clone();
    let model = Model::start(move |request| match request.tool_results().len() {
        0 => write("a.txt", "written\n"),
        _ => Answer::text("Half way. ").and_wait(&waiting).and_text("Done."),
    });
    let mut stage = Stage::scripted(&[], "");
    stage.sandbox.config(&model.config("openai"));
    // Nothing can listen on port 0.
    stage.sandbox.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://me:hunter2@127.0.0.1:0");
    let id = stage.detach();
    let shown = || stage.exits(0, &["show", &id]).stdout;
    until(|| shown().contains("didn't reach the collector at http://127.0.0.1:0"));
    gate.open();
    stage.exits(0, &["attach", &id, "--headless"]);
    assert_eq!((shown().matches("collector").count(), shown().contains("hunter2")), (1, false));
}

#[test]
fn a_run_ends_although_its_collector_never_answers_or_speaks_grpc() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut stage = stage(&format!("http://{}", silent.local_addr().unwrap()));
    // A run that waited for the collector would outlast the test.
    stage.sandbox.env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000").env("OTEL_BSP_SCHEDULE_DELAY", "1");
    says(&stage.solo(0, &[]).stderr, &["spans didn't reach the collector"]);
    stage.sandbox.env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    says(&stage.solo(0, &[]).stderr, &["this run sends no trace", "http/protobuf"]);
}

#[test]
#[ignore = "needs otel-tui; .ci/run runs it"]
fn a_real_receiver_shows_the_trace() {
    let program = std::env::var("HARNESS_TEST_RECEIVER").expect("set it to the path of otel-tui");
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [http, grpc] = listeners.map(|listener| listener.local_addr().unwrap().port().to_string());
    let mut stage = stage(&format!("http://127.0.0.1:{http}"));
    stage.sandbox.env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    let mut receiver = std::process::Command::new(program);
    receiver.env_clear().env("HOME", stage.sandbox.home()).current_dir(stage.sandbox.home());
    receiver.args([
        "--host",
        "127.0.0.1",
        "--http",
        &http,
        "--grpc",
        &grpc,
        "--disable-internal-metrics",
    ]);
    let mut receiver = Terminal::start(&receiver, (200, 60));
    receiver.allow_other_programs();
    until(|| TcpStream::connect(format!("127.0.0.1:{http}")).is_ok());

    stage.solo(0, &["--detach"]);
    receiver.see("harness-tui").see("invoke_workflow solo").press("\r");
    receiver.see("invoke_agent developer").see("chat mock-model").see("execute_tool Bash");
}
