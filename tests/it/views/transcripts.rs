//! The agent pane.

use harness_tui::store::TranscriptEntry;
use harness_tui::tui::view::Transcript;
use harness_tui::turn::Failure;
use insta::assert_snapshot;
use ratatui::buffer::Buffer;

use super::play::{Play, backend_at_work, call, entries, plan, result, say, transcript};
use super::{at_three_sizes, draw, find, text};

/// As the pane of a step that is running.
pub fn pane(play: &Play, transcript: &mut Transcript, size: (u16, u16)) -> Buffer {
    draw(size, |buf, area| transcript.draw(buf, area, play.scene(), play.step(1)))
}

/// Answers as the journal would, a few entries at a time. Returns whether a page was wanted.
fn serve(transcript: &mut Transcript, stored: &[TranscriptEntry], limit: usize) -> bool {
    let Some(range) = transcript.wants_older() else { return false };
    let found: Vec<_> = stored.iter().filter(|entry| range.contains(&entry.position)).collect();
    transcript
        .prepend(found[found.len().saturating_sub(limit)..].iter().map(|&e| e.clone()).collect());
    true
}

#[test]
fn agent_at_work() {
    let (play, mut transcript) = (Play::midway(), backend_at_work());
    assert_snapshot!(at_three_sizes(|buf, area| transcript.draw(
        buf,
        area,
        play.scene(),
        play.step(3)
    )));
}

#[test]
fn protocol() {
    let play = Play::hub();
    let more = r#"{"question": {"text": "Which hash?", "options": ["argon2id", "bcrypt"]},
        "notes": "Email is unique.", "decisions": ["Sessions, not tokens"]}"#;
    let mut transcript = transcript([say(&plan()), say(more)]);
    assert_snapshot!(at_three_sizes(|buf, area| transcript.draw(
        buf,
        area,
        play.scene(),
        play.step(1)
    )));
}

#[test]
fn a_request_is_never_raw_while_it_streams() {
    let (play, mut transcript) = (Play::hub(), Transcript::agent());
    // An empty line inside the object is where other text would be cut.
    let reply = plan()
        .replace("```json\n", "")
        .replace("```", "")
        .replace(",\n", ",\n\n")
        .replace("  ", "");
    for reply in [plan(), reply] {
        let offset = transcript.document().copy_all().len() as u64;
        for entry in entries(reply.chars().map(|c| say(&c.to_string()))) {
            transcript.push(TranscriptEntry { position: entry.position + offset, ..entry });
            let screen = text(&pane(&play, &mut transcript, (50, 20)));
            assert!(!screen.contains(['{', '"']), "{screen}");
        }
        find(&pane(&play, &mut transcript, (50, 20)), "b. backend  after a");
    }
}

#[test]
fn a_failure_shows_under_the_stream() {
    let mut play = Play::hub();
    (0..3).for_each(|_| play.fail(1, Failure::Fault("the server answered 500".into())));
    let mut transcript = transcript([say("Half a")]);
    transcript.set_footer(play.scene().footer(play.step(1)));
    let screen = pane(&play, &mut transcript, (50, 10));
    assert!(
        find(&screen, "Half a").y < find(&screen, "Attempts 1 to 3: the server answered 500").y
    );
    find(&screen, "waiting for you");
}

#[test]
fn a_command_s_output_is_plain() {
    let mut transcript = Transcript::command();
    let output = entries([say("# \x1b[3"), say("2mok\x1b[0m\t*1*\r\n10%\r100%\n")]);
    output.into_iter().for_each(|entry| transcript.push(entry));
    assert_eq!(text(&pane(&Play::hub(), &mut transcript, (20, 2))), " # ok    *1*\n 100%");
}

#[test]
fn a_call_unfolds_and_is_copied() {
    let play = Play::hub();
    let mut transcript = transcript([
        call("1", "Read", "a.txt"),
        result("1", "first"),
        call("2", "Read", "b.txt"),
        result("2", "second"),
    ]);
    let screen = pane(&play, &mut transcript, (40, 8));
    assert!(!text(&screen).contains("first"));
    transcript.document().move_cursor(-2);
    transcript.document().toggle();
    let screen = pane(&play, &mut transcript, (40, 8));
    find(&screen, "first");
    assert_eq!(transcript.document().copy_block().unwrap(), "Read a.txt\nfirst");

    transcript.document().click(find(&screen, "b.txt"));
    find(&pane(&play, &mut transcript, (40, 8)), "second");
    transcript.document().toggle_all();
    assert_eq!(text(&pane(&play, &mut transcript, (40, 8))).trim_end().lines().count(), 2);
}

#[test]
fn search_unfolds_what_holds_a_match() {
    let (play, mut transcript) = (Play::hub(), backend_at_work());
    assert!(!text(&pane(&play, &mut transcript, (50, 8))).contains("needle"));
    assert!(transcript.document().search("CONST needle"));
    find(&pane(&play, &mut transcript, (50, 8)), "const needle");
    assert!(!transcript.document().search("haystack"));
}

#[test]
fn the_view_stays_put_while_the_operator_reads_back() {
    let play = Play::hub();
    let all = entries((0..60).map(|n| say(&format!("Paragraph {n}.\n\n"))));
    let mut transcript = Transcript::agent();
    all[..30].iter().for_each(|entry| transcript.push(entry.clone()));
    pane(&play, &mut transcript, (30, 6));
    transcript.document().page(-1);
    let before = find(&pane(&play, &mut transcript, (30, 6)), "Paragraph 26.");
    all.iter().for_each(|entry| transcript.push(entry.clone()));
    assert_eq!(find(&pane(&play, &mut transcript, (30, 6)), "Paragraph 26."), before);
    assert_eq!(transcript.document().copy_all().matches("Paragraph").count(), 60);
    transcript.document().scroll(isize::MAX);
    assert!(transcript.document().is_following());
    find(&pane(&play, &mut transcript, (30, 6)), "Paragraph 59.");
}

#[test]
fn pages_join_up_in_mid_sentence_and_in_mid_call() {
    let play = Play::hub();
    let turn = |n: usize| {
        let id = n.to_string();
        [
            say("```sh\necho "),
            say(&format!("{n}\n```\nThat ")),
            say("was it."),
            call(&id, "Bash", &id),
            result(&id, "ok"),
        ]
    };
    let stored = entries((0..20).flat_map(turn));
    let mut paged = Transcript::agent();
    paged.set_header("Task", "Count");
    paged.push(stored[stored.len() - 1].clone());
    while serve(&mut paged, &stored, 7) {
        pane(&play, &mut paged, (40, 6));
    }
    assert!(!paged.document().copy_all().contains("echo 0\n"), "it read more than it shows");
    paged.document().top();
    while serve(&mut paged, &stored, 7) {
        pane(&play, &mut paged, (40, 6));
    }
    let mut whole = transcript((0..20).flat_map(turn));
    whole.set_header("Task", "Count");
    assert_eq!(pane(&play, &mut paged, (40, 200)), pane(&play, &mut whole, (40, 200)));
}

#[test]
fn a_long_stream_is_held_in_part_and_can_be_read_back() {
    let play = Play::hub();
    let line = |n| format!("Line {n} {}\n", "of output ".repeat(20));
    let stored = entries((0..3_000).map(|n| say(&line(n))));
    let mut transcript = Transcript::command();
    serve(&mut transcript, &[], 0);
    stored.iter().for_each(|entry| transcript.push(entry.clone()));
    pane(&play, &mut transcript, (40, 6));
    assert!(transcript.document().copy_all().len() < 300 << 10);
    assert_eq!(transcript.wants_older(), None);

    transcript.document().top();
    while serve(&mut transcript, &stored, 1_000) {
        pane(&play, &mut transcript, (40, 6));
    }
    assert_eq!(transcript.document().copy_all(), (0..3_000).map(line).collect::<String>());
}

#[test]
fn long_code_and_long_requests_survive_being_cut_into_blocks() {
    let play = Play::hub();
    let code: String = (0..600).map(|n| format!("# comment {n}\n\n")).collect();
    let prompt = "Do it all. ".repeat(2_000);
    let request = serde_json::json!({"delegation_request": {"agent": "ios", "prompt": prompt}});
    let reply = format!(
        "```sh\n{code}```\n\n<think>\nhidden\n\nstill hidden\n</think>\n\n{request}\n\nEnd.\n"
    );
    let mut transcript = transcript(reply.split_inclusive(' ').map(say));
    let screen = text(&pane(&play, &mut transcript, (100, 1_500)));
    assert_eq!(screen.matches("│ # comment").count(), 600);
    assert_eq!(screen.lines().take_while(|line| line.starts_with(" │")).count(), 1_200);
    assert!(screen.contains("a. ios") && screen.contains("End."));
    assert!(!screen.contains(['{', '`']) && !screen.contains("hidden"));
    assert_eq!(transcript.document().copy_all(), reply);
}
