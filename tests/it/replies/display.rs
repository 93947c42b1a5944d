//! Replies taken apart for the screen, and for passing on.

use harness_tui::protocol::{Piece, Question, pieces, prose};

use super::{REQUEST, request};

#[test]
fn protocol_objects_become_pieces_without_their_fence() {
    let text = format!(
        "<think>Hm.</think>First:\n\n```json\n{REQUEST}\n{}\n```\n\nThen.",
        r#"{"question": "Why?", "notes": "n", "decisions": ["d"]}"#
    );
    assert_eq!(
        pieces(&text),
        [
            Piece::Prose("First:"),
            Piece::Plan { plan: None, entries: request(REQUEST).entries },
            Piece::Question(Question { text: "Why?".into(), options: Vec::new() }),
            Piece::Notes { notes: Some("n".into()), decisions: vec!["d".into()] },
            Piece::Prose("Then."),
        ]
    );
}

#[test]
fn other_code_blocks_and_other_content_are_kept() {
    for (text, expected) in [
        ("```sh\nls\n```\n@\n```js\nf()\n```", "```sh\nls\n```\n\n```js\nf()\n```"),
        ("```json\n{\"id\": 1}\n```\n```\n@\n```", "```json\n{\"id\": 1}\n```"),
        ("I sent `@` earlier.", "I sent\n\nearlier."),
        ("Done. {\"delegation_request\": null}", "Done."),
        (
            "{\"summary\": \"All done\", \"notes\": \"n\"}",
            "{\"summary\": \"All done\", \"notes\": \"n\"}",
        ),
        ("It said <tool_result>ok</tool_result>.", "It said <tool_result>ok</tool_result>."),
    ] {
        assert_eq!(prose(&text.replace('@', REQUEST)), expected, "{text}");
    }
}

#[test]
fn json_that_is_streaming_in_is_never_shown_raw() {
    let text = format!("First:\n```json\n{{\"plan\": \"Go\", {}\n```", &REQUEST[1..]);
    let closed = text.rfind('}').unwrap() + 1;
    for end in text.find("lan").unwrap()..closed {
        assert_eq!(
            pieces(&text[..end]),
            [Piece::Prose("First:"), Piece::Unfinished],
            "{}",
            &text[..end]
        );
    }
    for end in closed..=text.len() {
        assert!(
            matches!(pieces(&text[..end])[..], [Piece::Prose("First:"), Piece::Plan { .. }]),
            "{}",
            &text[..end]
        );
    }
}

#[test]
fn a_request_that_makes_no_sense_is_shown_but_not_passed_on() {
    for source in [r#"{"delegation_request": {"agent": "ios"}}"#, &REQUEST.replace(',', "")] {
        let text = format!("Before {source} after");
        assert_eq!(
            pieces(&text),
            [Piece::Prose("Before"), Piece::Unreadable(source), Piece::Prose("after")]
        );
        assert_eq!(prose(&text), "Before\n\nafter");
    }
}
