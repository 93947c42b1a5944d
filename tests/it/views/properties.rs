//! What holds at any size, for any text, in any chunks.

use harness_tui::text::escape_controls;
use harness_tui::tui::view::{
    Annotation, Diff, Document, Graph, Panel, Steps, Tone, Transcript, team_shape,
};
use harness_tui::turn::{Activity, Failure, FileEdit};
use harness_tui::workspace::{ChangeKind, FileChange, LineMap};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;

use super::play::{
    MARKDOWN, Play, backend_at_work, call, changes, entries, id, plan, say, transcript,
};
use super::transcripts::pane;
use super::{draw, text};

pub fn every_view(play: &Play, transcript: &mut Transcript, size: (u16, u16)) -> Vec<Buffer> {
    let (scene, look) = (play.scene(), &play.look);
    vec![
        draw(size, |buf, area| Graph::default().draw(buf, area, scene, Some(id(1)))),
        draw(size, |buf, area| team_shape(buf, area, look, &scene.run.team, &[])),
        draw(size, |buf, area| Steps::default().draw(buf, area, scene, true)),
        draw(size, |buf, area| Steps::default().draw_timeline(buf, area, scene, false)),
        draw(size, |buf, area| transcript.draw(buf, area, scene, play.step(1))),
        draw(size, |buf, area| Document::markdown(MARKDOWN).draw(buf, area, look)),
        draw(size, |buf, area| changes().draw(buf, area, look)),
        draw(size, |buf, area| {
            Panel::new(play.step(1).name()).right("right").bottom("bottom").draw(buf, area, look);
        }),
    ]
}

#[test]
fn no_size_is_too_small() {
    let (play, mut transcript) = (Play::midway(), backend_at_work());
    for width in (0..=14).chain([24, 25, 26, 37, 100]) {
        for height in [0, 1, 2, 3, 5, 12] {
            every_view(&play, &mut transcript, (width, height));
        }
    }
}

/// The neighbours that a piece of line leads to.
fn arms(symbol: &str) -> impl Iterator<Item = (i16, i16)> {
    let arms =
        [("│╰╯├┤┴┼", (0, -1)), ("│╭╮├┤┬┼", (0, 1)), ("─╮╯┤┬┴┼▸◂", (-1, 0)), ("─╭╰├┬┴┼▸◂", (1, 0))];
    arms.into_iter().filter(move |(symbols, _)| symbols.contains(symbol)).map(|(_, arm)| arm)
}

#[test]
fn every_agent_is_drawn_whole_or_counted_and_no_line_dangles() {
    for agents in 1..=70 {
        let play = Play::crowd(agents, 5);
        for size in [(38, 8), (39, 9), (48, 11), (58, 17), (80, 24), (120, 40)] {
            // Fewer are drawn as a fan.
            if agents < size.1.into() {
                continue;
            }
            let mut graph = Graph::default();
            let buf = draw(size, |buf, area| graph.draw(buf, area, play.scene(), None));
            let screen = text(&buf);
            let words: Vec<_> = screen.split_whitespace().collect();
            let more = words.windows(2).find(|pair| pair[1] == "more");
            let more = more.map_or(0, |pair| pair[0].parse().unwrap());
            let shown = (1..=agents).filter(|n| screen.contains(&format!("worker-{n:02}"))).count();
            assert_eq!(shown + more, agents, "\n{screen}");
            assert!(screen.contains("HUB"), "\n{screen}");

            for at in buf.area.positions() {
                for (dx, dy) in arms(buf[at].symbol()) {
                    let next =
                        Position::new(at.x.wrapping_add_signed(dx), at.y.wrapping_add_signed(dy));
                    let joins = buf
                        .cell(next)
                        .is_some_and(|cell| arms(cell.symbol()).any(|arm| arm == (-dx, -dy)));
                    assert!(joins || graph.hit(next).is_some(), "at {at}:\n{screen}");
                }
            }
        }
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let parts = vec![
        "word ",
        "\n",
        "\n\n",
        "\r",
        "\t",
        "    ",
        "# ",
        "- ",
        "1. ",
        "> ",
        "**",
        "`",
        "```\n",
        "```rust\n",
        "| a | b |\n|---|---|\n",
        "[x](y)",
        "<think>",
        "</think>",
        "{",
        "}",
        "\"",
        "{\"notes\": \"a\\u001b[2J\"}",
        "\x1b[31m",
        "\x1b]0;",
        "\x07",
        "\u{9b}",
        "\u{202e}",
        "&#27;",
        "&#x202e;",
        "日本",
        "👩‍💻",
        "e\u{301}",
        "@@ -1 +1 @@\n",
        "\n+",
        "\n-",
    ];
    prop::collection::vec(select(parts), 0..40).prop_map(|parts| parts.concat())
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_text_steers_the_terminal(foreign in awkward_text(), size in (0..110_u16, 0..40_u16)) {
        let mut play = Play::fan_out([foreign.clone()], 1);
        play.fail(1, Failure::Fault(foreign.clone()));
        let text = || foreign.clone();
        let edit = Some(FileEdit { path: text(), diff: text(), added: 1, removed: 1 });
        let mut transcript = transcript([
            Activity::Thought { text: text() },
            Activity::Message { text: text() },
            Activity::Notice { text: text() },
            call("1", &foreign, &foreign),
            Activity::ToolEnded { call: "1".into(), output: text(), failed: false, edit },
            say(&foreign),
        ]);
        transcript.set_header(&foreign, &foreign);
        transcript.set_footer(play.scene().footer(play.step(1)));
        transcript.document().toggle_all();
        transcript.document().search("word");
        let mut screens = every_view(&play, &mut transcript, size);

        let kind = ChangeKind::Renamed;
        let file = FileChange { path: text(), old_path: Some(text()), kind, added: 1, removed: 1, binary: false, real_paths: Vec::new() };
        let mut diff = Diff::new(vec![file]);
        let annotation = Annotation { after: None, tone: Tone::Accent, heading: text(), text: text() };
        diff.set_hunks(&foreign, &[annotation], &LineMap::default());
        screens.push(draw(size, |buf, area| diff.draw(buf, area, &play.look)));
        let mut file = Document::source("a.rs", &foreign).then(Document::markdown(&foreign));
        screens.push(draw(size, |buf, area| file.draw(buf, area, &play.look)));
        for cell in screens.iter().flat_map(|screen| &screen.content) {
            prop_assert!(escape_controls(cell.symbol()) == cell.symbol() && !cell.symbol().contains(['\n', '\t']));
        }
        let copied = transcript.document().copy_all();
        prop_assert_eq!(escape_controls(&copied), &*copied);
    }

    #[test]
    fn any_chunking_ends_in_the_same_screen(
        parts in prop::collection::vec(prop_oneof![awkward_text(), Just(MARKDOWN.to_owned()), Just(plan())], 1..4),
        sizes in prop::collection::vec(1..90_usize, 1..6),
    ) {
        let (play, reply) = (Play::hub(), parts.concat());
        let (mut letters, mut sizes) = (reply.chars().peekable(), sizes.into_iter().cycle());
        let chunks = std::iter::from_fn(|| {
            letters.peek()?;
            Some(say(&letters.by_ref().take(sizes.next()?).collect::<String>()))
        });
        let mut streamed = Transcript::agent();
        for entry in entries([say("")].into_iter().chain(chunks)) {
            streamed.push(entry);
            pane(&play, &mut streamed, (44, 4));
        }
        prop_assert_eq!(pane(&play, &mut streamed, (44, 150)), pane(&play, &mut transcript([say(&reply)]), (44, 150)));
    }

    #[test]
    fn no_order_of_acts_breaks_a_transcript(acts in prop::collection::vec((0..14, -3..4_isize), 1..60)) {
        let (play, mut transcript) = (Play::hub(), backend_at_work());
        let more = |n| [say("More route\n\nand\n"), Activity::Thought { text: "a route\n".repeat(200) }, call(n, "Read", n)];
        let mut live = entries(["a"; 30].into_iter().flat_map(more)).into_iter().skip(20);
        for (act, by) in acts {
            let document = transcript.document();
            match act {
                0 => document.scroll(by),
                1 => document.page(by),
                2 => document.move_cursor(by),
                3 => document.toggle(),
                4 => document.toggle_all(),
                5 => _ = document.search("route"),
                6 => _ = document.previous_match(),
                7 => document.click(Position::new(5, (by + 5) as u16)),
                8 => _ = document.copy_block(),
                9 => transcript.set_footer(vec!["route".into(); by.max(0) as usize]),
                10 => transcript.set_header("Task", &"route\n".repeat(by.unsigned_abs())),
                11 => transcript.prepend(entries(more("b"))),
                12 => transcript.push(live.next().unwrap()),
                _ => _ = pane(&play, &mut transcript, ((20 + by * 6) as u16, (4 + by) as u16)),
            }
        }
        transcript.document().follow();
        transcript.set_footer(vec!["the end".into()]);
        prop_assert!(text(&pane(&play, &mut transcript, (30, 5))).contains("the end"));
    }
}
