//! The `script` backend.

use harness_tui::backend::Turn;
use harness_tui::turn::Failure;

use super::{Bench, assert_says};

fn bench(script: &str) -> Bench {
    let mut bench = Bench::new("script");
    bench.write("play.toml", script);
    bench.config.script = Some(bench.dir.path().join("play.toml"));
    bench
}

#[tokio::test]
async fn each_agent_plays_its_turns_in_order_and_then_repeats_the_last() {
    let bench = bench(
        r#"
        [[turn]]
        agent = "developer"
        [[turn.act]]
        say = "Let me see."
        [[turn.act]]
        tool = "Write"
        input = { file_path = "a.txt", content = "hello" }
        [[turn.act]]
        say = "All done."

        [[turn]]
        agent = "tester"
        reply = "Not mine."

        [[turn]]
        agent = "developer"
        act = [{ fail = "the disk is full" }]

        [[turn]]
        agent = "developer"
        act = [{ say = "Well." }]
        reply = "Again."
        "#,
    );
    let nth = |ordinal| bench.watch(Turn { ordinal, ..bench.turn() }, |_| {});
    let first = nth(0).await;
    assert_eq!(first.transcript(), "Let me see.[0.1 Write]All done.");
    assert_eq!((first.reply(), first.spent.len()), ("All done.", 0));
    assert_eq!(bench.file("a.txt").unwrap(), "hello");
    assert_eq!(nth(1).await.fault(), "the disk is full");
    assert_eq!(nth(2).await.transcript(), "Well.\n\nAgain.");
    assert_eq!(nth(9).await.reply(), "Again.");

    let stranger = bench.watch(Turn { agent: "ios".into(), ..bench.turn() }, |_| {}).await;
    assert_says(stranger.setup(), "no turn for `ios`");
}

#[tokio::test]
async fn a_slow_script_can_be_cancelled() {
    let bench =
        bench("\u{feff}delay = '1h'\r\n[[turn]]\r\nagent = 'developer'\r\nreply = 'One two'");
    let outcome = bench.watch(bench.turn(), |_| bench.cancel.cancel()).await;
    assert_eq!((outcome.transcript(), outcome.result), ("One ".into(), Err(Failure::Cancelled)));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, expected) in [
        ("\ndelay = 'soon'", "play.toml:2: `delay` isn't a length of time"),
        ("[[turn]]\nagent = 'a'\nrelpy = 'x'", "play.toml:3: unknown field `relpy`"),
        ("[[turn]]\nagent = 'a'", "play.toml:2: this turn has no reply"),
        ("[[turn]]\nagent = 'a'\n[[turn.act]]\nsay = 'x'\ntool = 'Read'", "play.toml:3: an act is"),
        ("\n\n[[turn]\n", "play.toml:3: "),
    ] {
        let bench = bench(text);
        let error = bench.open().map(drop).unwrap_err();
        assert_says(&error.to_string(), expected);
    }
}
