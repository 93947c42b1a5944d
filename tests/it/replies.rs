//! The reply reader, on replies as models write them.

mod display;
mod properties;
mod reading;
mod requests;
mod structured_output;

use std::path::Path;

use harness_tui::protocol::{
    self, DelegationEntry, DelegationRequest, Intent, ParseContext, ParsedReply, ReplyError,
};
use serde_json::Value;

const TEAM: [&str; 6] = ["database", "backend", "frontend", "ios", "designer", "devops"];
const REQUEST: &str = r#"{"delegation_request": {"agent": "backend", "prompt": "Add login"}}"#;

fn team() -> Vec<String> {
    TEAM.map(String::from).into()
}

/// Reads `text` as the architect's reply.
fn read(text: &str) -> Result<ParsedReply, ReplyError> {
    protocol::read(
        text,
        &ParseContext {
            delegates: &team(),
            leads: &["architect".to_owned()],
            ..ParseContext::default()
        },
    )
}

fn request(text: &str) -> DelegationRequest {
    match read(text) {
        Ok(ParsedReply { intent: Intent::Delegate(request), .. }) => request,
        other => panic!("{text}\nread as {other:?}"),
    }
}

/// Summarizes entries as in `database backend<0 ios<0,1`: each agent in order, with the indices of
/// the entries that it waits for.
fn shape(entries: &[DelegationEntry]) -> String {
    let entry = |entry: &DelegationEntry| {
        let after: Vec<_> = entry.after.iter().map(usize::to_string).collect();
        format!("{}<{}", entry.agent, after.join(",")).trim_end_matches('<').to_owned()
    };
    entries.iter().map(entry).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_small_models_replies_read_as_their_tags_imply() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/replies");
    let index = std::fs::read_to_string(folder.join("index.jsonl")).unwrap();
    assert_eq!(index.lines().count(), 30);
    for line in index.lines() {
        let fixture: Value = serde_json::from_str(line).unwrap();
        let file = fixture["file"].as_str().unwrap();
        let tagged = |tag: &str| fixture["tags"].as_array().unwrap().contains(&tag.into());
        let text = std::fs::read_to_string(folder.join(file)).unwrap();

        if tagged("truncated") {
            let context =
                ParseContext { delegates: &team(), cut_short: true, ..ParseContext::default() };
            assert_eq!(protocol::read(&text, &context), Err(ReplyError::CutShort), "{file}");
            assert_eq!(read(&text), Ok(ParsedReply::default()), "{file}");
        } else if tagged("cycle") {
            assert!(matches!(read(&text), Err(ReplyError::Cycle(_))), "{file}");
        } else {
            // Each of these is strict JSON between its outermost braces, and a chain in list order.
            let json: Value =
                serde_json::from_str(&text[text.find('{').unwrap()..=text.rfind('}').unwrap()])
                    .unwrap();
            let written = json["delegation_request"]["agents"].as_array().unwrap();
            let request = request(&text);
            assert_eq!(request.plan.as_deref(), json["plan"].as_str(), "{file}");
            assert_eq!(request.return_to.as_deref(), Some("architect"), "{file}");
            assert_eq!(request.entries.len(), written.len(), "{file}");
            for (index, (entry, written)) in request.entries.iter().zip(written).enumerate() {
                assert_eq!(
                    entry.agent,
                    written["agent"].as_str().unwrap().to_lowercase(),
                    "{file}"
                );
                assert_eq!(entry.prompt, written["prompt"], "{file}");
                assert_eq!(entry.after.last().copied(), index.checked_sub(1), "{file}");
            }
            let notices = read(&text).unwrap().notices;
            assert_eq!(!notices.is_empty(), tagged("self_dependency"), "{file}");
            assert!(
                notices.iter().all(|notice| notice.ends_with("on itself.")),
                "{file}: {notices:?}"
            );
        }
    }
}

#[test]
fn the_demos_replies_tell_its_story() {
    let script: Value = toml::from_str(include_str!("../../assets/demo/script.toml")).unwrap();
    let mut requests = Vec::new();
    for turn in script["turn"].as_array().unwrap() {
        let last = turn["act"].as_array().and_then(|acts| acts.last());
        let Some(text) = last.map_or(&turn["reply"], |act| &act["say"]).as_str() else { continue };
        let parsed = read(text).unwrap();
        assert_eq!(parsed.notices, [""; 0], "{text}");
        assert!(!protocol::prose(text).contains("```"), "{text}");
        match parsed.intent {
            Intent::Delegate(request) => requests.push(shape(&request.entries)),
            _ if turn["when"] == "keeps failing at this" => {}
            intent => assert_eq!((intent, parsed.notes.is_some()), (Intent::Done, true), "{text}"),
        }
    }
    assert_eq!(
        requests,
        ["database backend<0 frontend<1 ios<1", "designer", "ios devops", "devops"]
    );
}
