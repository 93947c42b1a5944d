//! What holds for any reply.

use harness_tui::protocol::{self, Intent, ParsedReply, ReplyError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{REQUEST, TEAM, read, request, team};

/// The fragments of prose that are most likely to confuse the parser.
const PROSE: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "\"",
    "'",
    "`",
    "```",
    ",",
    " ",
    "\n",
    "\\",
    "//",
    "/*",
    "*/",
    "<",
    ">",
    "é",
    "word",
    "{\"id\": 1}",
];
/// Parts of the protocol, from which only a `"prompt"` is missing.
const PROTOCOL: &[&str] = &[
    ":",
    "{\"delegation_request\":",
    "delegation_request",
    "{\"agent\": \"ios\"",
    "\"agents\":",
    "{\"question\":",
    "{\"notes\":",
    "{\"hub_results\":",
    "null",
    "\\u00",
    "“",
    "...",
    "<think>",
    "</think>",
    "<tool_result ",
    "</tool_result>",
];

fn joined_fragments(parts: Vec<&'static str>) -> impl Strategy<Value = String> {
    vec(select(parts), 0..30).prop_map(|parts| parts.concat())
}

fn delegates(text: &str) -> bool {
    matches!(read(text), Ok(ParsedReply { intent: Intent::Delegate(_), .. }))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics_or_invents_a_request(text in joined_fragments([PROSE, PROTOCOL].concat())) {
        prop_assert!(!delegates(&text));
        prop_assert!(protocol::read_pasted(&text, &team()).is_err());
        prop_assert!(!delegates(&protocol::prose(&text)));
    }

    #[test]
    fn a_request_in_a_string_or_in_tool_output_is_never_read(text in joined_fragments([PROSE, &[REQUEST]].concat())) {
        for quoted in [json!({ "log": text }).to_string(), format!("<tool_result>\n{text}\n</tool_result>")] {
            prop_assert!(!delegates(&quoted));
        }
    }

    #[test]
    fn a_request_survives_any_prose_and_never_travels_in_it(
        before in joined_fragments(PROSE.into()),
        prompt in joined_fragments([PROSE, PROTOCOL, &[REQUEST]].concat()),
        after in joined_fragments(PROSE.into()),
    ) {
        let prompt = format!("Do {prompt}.");
        let written = json!({"delegation_request": {"agent": "ios", "prompt": prompt}});
        let text = format!("{before}{written:#}{after}");
        prop_assert_eq!(&request(&text).entries[0].prompt, &prompt);
        prop_assert!(!protocol::prose(&text).contains("delegation_request"));
    }

    #[test]
    fn entries_come_after_all_that_they_wait_for(
        kind in select(&["sequential", "parallel", "mixed"][..]),
        entries in vec((select(&TEAM[..]), vec(select(&TEAM[..]), 0..3)), 1..8),
        groups in vec(vec(select(&TEAM[..]), 0..4), 0..3),
    ) {
        let entry = |(index, (agent, names)): (usize, &(&str, Vec<&str>))| {
            json!({"agent": agent, "prompt": index.to_string(), "depends_on": names})
        };
        let agents: Vec<_> = entries.iter().enumerate().map(entry).collect();
        let text = json!({"delegation_request": {"type": kind, "agents": agents, "parallel_groups": groups}}).to_string();
        let listed = |name: &str| entries.iter().position(|(agent, _)| *agent == name);

        if let Err(ReplyError::Cycle(_)) = read(&text) {
            let looks_ahead = |(index, (_, names)): (usize, &(&str, Vec<&str>))| {
                names.iter().any(|name| listed(name) > Some(index))
            };
            prop_assert!(entries.iter().enumerate().any(looks_ahead));
            return Ok(());
        }
        let ordered = request(&text).entries;
        let mut numbers: Vec<usize> = ordered.iter().map(|entry| entry.prompt.parse().unwrap()).collect();
        for (position, entry) in ordered.iter().enumerate() {
            prop_assert!(entry.after.iter().all(|&earlier| earlier < position));
            for name in entries[numbers[position]].1.iter().filter(|name| **name != entry.agent) {
                prop_assert_eq!(entry.after.iter().any(|&earlier| ordered[earlier].agent == *name), listed(name).is_some());
            }
        }
        numbers.sort_unstable();
        prop_assert_eq!(numbers, (0..entries.len()).collect::<Vec<_>>());
    }
}
