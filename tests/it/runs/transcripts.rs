//! What a step streamed, read back from the journal.

use harness_tui::store::{Journal, TranscriptEntry};
use harness_tui::turn::Activity;

use super::*;

#[test]
fn a_long_transcript_comes_back_whole_in_small_pages() {
    let lines = Vec::from_iter((0..400).map(|n| format!("{n} {}\n", "word ".repeat(300))));
    let answer = lines.iter().fold(Answer::text(""), |answer, line| answer.and_text(line));
    let stage = Stage::new(Model::play([answer]));
    stage.solo(0, &[]);

    let journal = Journal::open(&stage.sandbox.layout()).unwrap();
    let id = journal.find(None).unwrap();
    let take = journal.replay(&id).unwrap().steps[0].this_take();
    let words = |entry: &TranscriptEntry| match &entry.activity {
        Activity::Text { text } => text.clone(),
        _ => String::new(),
    };
    let (mut whole, mut end) = (String::new(), u64::MAX);
    while let page @ [first, ..] = journal.transcript(&id, take, 0..end).unwrap().as_slice() {
        let text: String = page.iter().map(words).collect();
        assert!(text.len() < 150 << 10);
        whole.insert_str(0, &text);
        end = first.position;
    }
    assert_eq!(whole, lines.concat());
}
