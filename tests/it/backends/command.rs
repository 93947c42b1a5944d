//! The `command` backend.

use std::time::Duration;

use harness_tui::backend::{Exchange, Turn};
use harness_tui::turn::{Failure, Pricing};

use super::{Bench, assert_says};

fn shell(script: &str) -> Bench {
    let mut bench = Bench::new("command");
    bench.config.command = ["sh", "-c", script].map(String::from).into();
    bench
}

#[tokio::test]
async fn a_program_gets_the_prompt_and_its_setting() {
    let mut bench = shell(
        r#"echo "$HARNESS_AGENT $HARNESS_MODEL $OWN $SCOPED ${HOME-none}"
           cat "$HARNESS_SYSTEM_PROMPT_FILE" here.txt -"#,
    );
    bench.write("here.txt", " Here. ");
    bench.config.env.insert("OWN".into(), "own".into());
    let mut turn = Turn { model: Some("opus".into()), ..bench.turn() };
    turn.tool_context.env = vec![("SCOPED".into(), Some("scoped".into())), ("HOME".into(), None)];
    let outcome = bench.watch(turn, |_| {}).await;
    assert_eq!(outcome.reply(), "developer opus own scoped none\nBe brief. Here. Do it.");
    assert_eq!(outcome.transcript().trim(), outcome.reply());
    assert_eq!(outcome.spent[0].pricing, Pricing::Unknown);
}

#[tokio::test]
async fn earlier_exchanges_come_before_the_prompt() {
    let bench = shell("cat");
    let earlier = Exchange { prompt: "Plan.".into(), reply: "A plan.".into(), conversation: None };
    let outcome = bench.watch(Turn { history: vec![earlier], ..bench.turn() }, |_| {}).await;
    let places = ["Plan.", "A plan.", "Do it."].map(|part| outcome.reply().find(part).unwrap());
    assert!(places.is_sorted());
}

#[tokio::test]
async fn a_character_may_be_split_between_writes() {
    let bench = shell(r"printf 'a\303'; until [ -e go ]; do sleep 0.01; done; printf '\244'");
    assert_eq!(bench.watch(bench.turn(), |_| bench.write("go", "")).await.reply(), "aä");
}

#[tokio::test]
async fn failures_are_told_apart() {
    let mut missing = shell("");
    missing.config.command = vec!["no-such-agent-program".into()];
    assert_says(missing.run().await.setup(), "`no-such-agent-program`");

    let crash = shell("echo half; seq 200000 >&2; echo it broke >&2; exit 3").run().await;
    assert_says(crash.fault(), "exit status: 3");
    assert!(crash.fault().ends_with("it broke") && crash.fault().len() < 3000);

    assert_says(shell("yes").run().await.fault(), "more than 4 MiB");

    for script in ["sleep 600", "exec >&- 2>&-; sleep 600", "yes >&2"] {
        let mut silent = shell(script);
        silent.config.stall_timeout = Some(Duration::from_millis(100));
        assert_says(silent.run().await.fault(), "`stall_timeout`");
    }
}

#[tokio::test]
async fn neither_an_unread_prompt_nor_a_lingering_child_holds_up_the_reply() {
    let bench = shell("sleep 600 <&0 & echo Done.");
    let outcome =
        bench.watch(Turn { prompt: "x".repeat(1 << 20).into(), ..bench.turn() }, |_| {}).await;
    assert_eq!(outcome.reply(), "Done.");
}

#[tokio::test]
async fn cancelling_ends_the_program() {
    let bench = shell("echo $$; exec sleep 600");
    let outcome = bench.watch(bench.turn(), |_| bench.cancel.cancel()).await;
    assert_eq!(outcome.result, Err(Failure::Cancelled));
    let pid = rustix::process::Pid::from_raw(outcome.transcript().trim().parse().unwrap()).unwrap();
    assert_eq!(rustix::process::test_kill_process(pid), Err(rustix::io::Errno::SRCH));
}
