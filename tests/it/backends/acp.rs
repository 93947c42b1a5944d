//! An ACP agent with no profile, played by a shell script so that it can misbehave.

use std::time::Duration;

use harness_tui::turn::{Activity, Failure, PermissionDecision};

use super::{Bench, assert_says};

/// Answers the handshake, reads the prompt, and then runs `turn`.
fn agent(turn: &str) -> Bench {
    let mut bench = Bench::new("acp");
    let script = r#"
        answer() { echo "{\"id\":$1,\"result\":$2}"; }
        update() { echo "{\"method\":\"session/update\",\"params\":{\"update\":$1}}"; }
        say() { update "{\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"text\":\"$1\"}}"; }
        finish() { answer "${1-3}" '{"stopReason":"end_turn"}'; }
        hear() { IFS= read -r line; printf '%s\n' "$line" >>heard; }
        ask() {
            options='[{"optionId":"ever","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]'
            echo "{\"id\":3,\"method\":\"session/request_permission\",\"params\":{\"toolCall\":$1,\"options\":$options}}"
            hear
        }
        hear; answer 1 '{}'; hear; answer 2 '{"sessionId":"s"}'; hear
    "#;
    bench.write("agent.sh", &format!("{script}\n{turn}"));
    bench.config.command = vec!["sh".into(), "agent.sh".into()];
    bench
}

const MAKE: &str =
    r#"ask '{"toolCallId":"c","kind":"execute","rawInput":{"command":"make","cwd":"sub"}}'"#;

#[tokio::test]
async fn the_operators_answer_reaches_it_as_a_choice_for_once() {
    let bench = agent(&format!("{MAKE}; say Made.; finish"));
    let outcome = bench.run().await;
    assert_eq!(outcome.reply(), "Made.");
    assert_eq!((&*outcome.asked[0].tool, &*outcome.asked[0].subject), ("Bash", "cd sub && make"));
    let heard = bench.file("heard").unwrap();
    assert_says(&heard, r#""optionId":"yes""#);
    assert_says(&heard, r"<system_instructions>\nBe brief.\n</system_instructions>\n\nDo it.");
}

#[tokio::test]
async fn one_that_stops_at_a_denial_is_told_why() {
    let mut bench = agent(&format!("{MAKE}; finish; hear; say Understood.; finish 4"));
    bench.verdict = PermissionDecision::Deny { reason: "not today".into() };
    assert_eq!(bench.run().await.reply(), "Understood.");
    let heard = bench.file("heard").unwrap();
    assert_says(&heard, r#""optionId":"no""#);
    assert_says(&heard, "not today");
}

#[tokio::test]
async fn noise_floods_and_a_refusal_to_exit_hold_nothing_up() {
    let bench = agent(
        r#"echo 'not JSON'; echo '[1]'; echo '{"method":"novel"}'; update '{"sessionUpdate":"novel"}'
        echo '{"id":"x","method":"novel/request"}'; hear
        head -c 34000000 /dev/zero; echo
        head -c 5000000 /dev/zero >&2
        say Done.; finish; trap '' TERM; sleep 600"#,
    );
    let outcome = bench.run().await;
    assert_eq!((outcome.reply(), outcome.notices()), ("Done.", 1));
    assert_says(&bench.file("heard").unwrap(), "-32601");
}

#[tokio::test]
async fn silence_is_shown_and_then_times_out() {
    let mut bench = agent("sleep 600");
    bench.config.stall_timeout = Some(Duration::from_millis(400));
    let outcome = bench.run().await;
    assert_says(outcome.fault(), "was silent for 400ms");
    assert!(matches!(&outcome.shown[0], Activity::Notice { text } if text.starts_with("stalled")));
}

#[tokio::test]
async fn failures_are_told_apart() {
    let crashed = agent("sleep 600 & echo 'out of memory' >&2; exit 7").run().await;
    assert_says(crashed.fault(), "(exit status: 7) before it had answered\nout of memory");

    let error = |code: i32, words| {
        agent(&format!(r#"echo '{{"id":3,"error":{{"code":{code},"message":"{words}"}}}}'"#))
    };
    assert_says(error(-32000, "Sign in first").run().await.setup(), "is not logged in");
    assert_says(
        error(-32603, "prompt is too long").run().await.fault(),
        "conversation is too long",
    );
    let limited = error(-32603, "Daily quota exceeded").run().await.result;
    assert!(matches!(limited, Err(Failure::Outage(_))), "{limited:?}");

    let mut missing = Bench::new("acp");
    missing.config.command = vec!["/no/such/agent".into()];
    assert_says(missing.run().await.setup(), "is not installed");
}

#[tokio::test]
async fn a_cancel_is_passed_on_before_force_is_used() {
    let bench = agent(r#"say Working; hear; answer 3 '{"stopReason":"cancelled"}'"#);
    let outcome = bench.watch(bench.turn(), |_| bench.cancel.cancel()).await;
    assert_eq!(outcome.result, Err(Failure::Cancelled));
    assert_says(&bench.file("heard").unwrap(), "session/cancel");
}
