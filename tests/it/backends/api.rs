//! The tool loop, on every protocol.

use harness_tui::backend::{Exchange, Turn};
use harness_tui::turn::{Activity, Failure, PermissionDecision, Pricing, Reply};
use serde_json::json;

use super::{Bench, assert_says};
use crate::support::model::{Answer, COST, Gate, Model, PROTOCOLS, Role};

pub fn write(name: &str) -> Answer {
    Answer::tool("Write", json!({"file_path": name, "content": "hello\n"}))
}

#[tokio::test]
async fn an_agent_writes_reads_and_replies() {
    for kind in PROTOCOLS {
        let read = json!({"file_path": "a.txt"});
        let model = Model::play([
            Answer::thought("Hm.")
                .and_text("First this.")
                .and_tool("Write", json!({"file_path": "a.txt", "content": "hello\n"}))
                .and_tool("Read", read.clone()),
            Answer::tool("Read", read),
            Answer::text("Größe: done."),
        ]);
        let bench = Bench::api(kind, &model);
        let outcome = bench.run().await;

        assert_eq!(outcome.reply(), "Größe: done.");
        assert_eq!(
            outcome.transcript(),
            "(Hm.)First this.[0.1 Write][0.2 Read][0.3 Read]Größe: done."
        );
        assert_eq!(bench.file("a.txt").unwrap(), "hello\n");
        let costs: Vec<_> = outcome.spent.iter().map(|usage| usage.cost()).collect();
        assert_eq!(costs, [Some(COST); 3], "{kind}");

        let last = &model.requests()[2];
        assert_eq!((&*last.model, &*last.system), ("mock-model", "Be brief."));
        assert_eq!(last.last_user_text(), "Do it.");
        assert!(last.tools.contains(&"Bash".to_owned()));
        assert_eq!(last.tool_results().len(), 3);
        assert_says(last.tool_results()[2], "hello");
        assert_eq!(last.connection, 0, "{kind} keeps its connection");
    }
}

#[tokio::test]
async fn text_is_shown_as_it_comes_and_a_message_joins_the_next_call() {
    for kind in PROTOCOLS {
        let gate = Gate::default();
        let first = Answer::text("Wait").and_wait(&gate).and_tool("Glob", json!({"pattern": "*"}));
        let model = Model::play([first, Answer::text("Fine.")]);
        let bench = Bench::api(kind, &model);
        let outcome = bench.watch(bench.turn(), |_| {
            bench.messages.send_replace(vec!["Use tabs.".into()]);
            gate.open();
        });
        assert_eq!(outcome.await.transcript(), "Wait[0.1 Glob]<Use tabs.>Fine.");
        assert_eq!(model.wait_for(|request| request.number == 1).last_user_text(), "Use tabs.");
    }
}

#[tokio::test]
async fn a_later_turn_has_the_whole_conversation_once() {
    for kind in PROTOCOLS {
        let model = Model::start(|request| match request.tool_results().len() {
            0 => write("a.txt"),
            _ => Answer::text(format!("Did {}", request.last_user_text())),
        });
        let bench = Bench::api(kind, &model);
        let mut saved = vec![("one", None), ("two", Some("another backend's handle".to_owned()))];
        for prompt in ["three", "four", "five"] {
            let history = saved.iter().cloned().map(|(prompt, conversation)| Exchange {
                prompt: prompt.into(),
                reply: format!("Did {prompt}"),
                conversation,
            });
            let turn = Turn { history: history.collect(), prompt: prompt.into(), ..bench.turn() };
            saved.push((prompt, bench.watch(turn, |_| {}).await.result.unwrap().conversation));
        }
        let last = model.requests().pop().unwrap();
        let said =
            last.messages.iter().map(|m| if m.role == Role::Tool { "tool" } else { &m.text });
        assert_eq!(
            said.collect::<Vec<_>>().join(", "),
            "one, Did one, two, Did two, three, tool, Did three, four, tool, Did four, five, tool"
        );
    }
}

#[tokio::test]
async fn the_operator_decides_on_a_command() {
    let model = Model::start(|request| match request.tool_results()[..] {
        [] => Answer::tool("Bash", json!({"command": "sh -c 'echo x > made'"})),
        [result, ..] => Answer::text(result),
    });
    let mut bench = Bench::api("openai", &model);
    bench.verdict = PermissionDecision::Deny { reason: "not today".into() };
    let denied = bench.run().await;
    assert_says(denied.reply(), "not today");
    assert_eq!((&*denied.asked[0].call, bench.file("made")), ("0.1", None));

    bench.verdict = PermissionDecision::Allow;
    bench.run().await;
    assert_eq!(bench.file("made").unwrap(), "x\n");
}

#[tokio::test]
async fn a_call_that_is_malformed_or_cut_goes_back_unrun() {
    for kind in PROTOCOLS {
        let model = Model::play([
            Answer::tool("Write", json!(r#"{"file_path": "a.txt", "content": "hel"#)),
            write("a.txt").out_of_tokens(),
            Answer::text("Half a rep").out_of_tokens(),
        ]);
        let bench = Bench::api(kind, &model);
        let outcome = bench.run().await;
        assert_eq!(outcome.transcript(), "[0.1 Write failed][0.2 Write failed]Half a rep");
        assert!(outcome.result.unwrap().cut_short);
        assert_eq!(bench.file("a.txt"), None);
        let last = &model.requests()[2];
        assert_says(last.tool_results()[0], "valid JSON");
        assert_says(last.tool_results()[1], "output limit");
    }
}

#[tokio::test]
async fn an_agent_that_never_finishes_is_stopped() {
    let busy = Model::start(|request| write(&request.number.to_string()));
    let bench = Bench::api("openai", &busy);
    let outcome = bench.watch(Turn { call_limit: 12, ..bench.turn() }, |_| {}).await;
    assert_says(outcome.fault(), "after 12 model calls");
    assert_eq!(busy.requests().len(), 12);

    let stuck = Model::play([Answer::tool("Read", json!({"file_path": "missing"}))]);
    assert_says(Bench::api("openai", &stuck).run().await.fault(), "same Read call");
    assert_eq!(stuck.requests().len(), 8);
    assert_says(stuck.requests()[4].last_user_text(), "Try another way");
}

#[tokio::test]
async fn old_output_is_trimmed_if_the_model_writes_no_summary() {
    let reads = std::sync::atomic::AtomicUsize::new(0);
    let model = Model::start(move |request| {
        if request.last_user_text().contains("replaced by a summary") {
            return Answer::tool("Glob", json!({"pattern": "*"}));
        }
        match reads.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            n @ 0..20 => Answer::tool("Read", json!({"file_path": format!("{n}.txt")})),
            _ => Answer::text("Done."),
        }
    });
    let mut bench = Bench::api("anthropic", &model);
    bench.config.context = Some(16_000);
    for n in 0..20 {
        bench.write(&format!("{n}.txt"), &format!("{}\n", "word ".repeat(20)).repeat(50));
    }
    let outcome = bench.run().await;
    assert_eq!(outcome.reply(), "Done.");
    assert!((2..=8).contains(&outcome.notices()));
    assert!(model.requests().iter().all(|request| request.body.to_string().len() < 4 * 16_000));
    let last = model.requests().pop().unwrap();
    assert_says(last.tool_results()[0], "Trimmed");
    assert_says(last.tool_results()[19], "word word");
}

#[tokio::test]
async fn cancelling_ends_a_stream_a_wait_and_a_command() {
    let sleep = Answer::tool("Bash", json!({"command": "sleep 600"}));
    let stream = PROTOCOLS.map(|kind| (kind, Answer::text("So").hang()));
    let others = [("openai", Answer::status(503, &[("retry-after", "5")])), ("openai", sleep)];
    for (kind, answer) in stream.into_iter().chain(others) {
        let model = Model::play([answer]);
        let bench = Bench::api(kind, &model);
        let outcome = bench.watch(bench.turn(), |_| bench.cancel.cancel()).await;
        assert_eq!(outcome.result, Err(Failure::Cancelled));
        assert_eq!(model.requests().len(), 1);
        let open = matches!(outcome.shown.last(), Some(Activity::ToolStarted { .. }));
        assert!(!open, "a started tool is also ended");
    }
}

#[tokio::test]
async fn a_model_without_a_price_costs_an_unknown_amount_except_on_ollama() {
    for kind in PROTOCOLS {
        let model = Model::play([Answer::text("Hi.")]);
        let mut bench = Bench::api(kind, &model);
        bench.config.api_key_env = None;
        let turn = Turn { model: Some("unheard-of".into()), ..bench.turn() };
        let spent = bench.watch(turn, |_| {}).await.spent[0];
        let pricing = if kind == "ollama" { Pricing::Known } else { Pricing::Unknown };
        assert_eq!((spent.usd, spent.pricing, spent.output), (0.0, pricing, 20));
    }
}

#[tokio::test]
async fn an_alias_maps_through_the_config_then_the_vendor() {
    let resolve = |bench: &Bench| {
        let backend = bench.open().unwrap();
        let wanted = [None, Some("inherit"), Some("Opus"), Some("haiku"), Some("other")];
        wanted.map(|wanted| backend.model(wanted).unwrap_or("-".into())).join(" ")
    };
    // Nothing is sent to the vendor: opening a backend doesn't use the network.
    let mut bench = Bench::new("anthropic");
    bench.config.api_key_env = Some("MOCK_KEY".into());
    bench.config.models.insert("opus".into(), "big".into());
    assert_eq!(resolve(&bench), "claude-sonnet-5-6 claude-sonnet-5-6 big claude-haiku-5-5 other");
    bench.config.model = Some("mine".into());
    assert_eq!(resolve(&bench), "mine mine big claude-haiku-5-5 other");

    let model = Model::play([Answer::text("Hi.")]);
    bench.config.base_url = Some(model.url());
    assert_eq!(resolve(&bench), "mine mine big mine other");
    bench.config.model = None;
    assert_eq!(resolve(&bench), "- - big - other");
    assert_says(bench.run().await.setup(), "`model = \"NAME\"` under [backends.mock]");
}

#[tokio::test]
async fn a_later_turn_is_told_once_that_its_background_jobs_have_ended() {
    let job = Answer::tool("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    let model = Model::play([Answer::text("No job."), job, Answer::text("Done.")]);
    let bench = Bench::api("openai", &model);
    let mut history = Vec::new();
    for expected in [0, 0, 1, 1] {
        let turn = Turn { history: history.clone(), ..bench.turn() };
        let Reply { text, conversation, .. } = bench.watch(turn, |_| {}).await.result.unwrap();
        history.push(Exchange { prompt: "Do it.".into(), reply: text, conversation });
        let sent = model.requests().pop().unwrap().body.to_string();
        assert_eq!(sent.matches("All background jobs that you started").count(), expected);
    }
}
