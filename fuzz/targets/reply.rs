//! An agent's reply, read in every way that the hub can read one.

#![no_main]

use harness_tui::protocol::{self, Draft, OutputSchema, ParseContext};
use harness_tui::text::escape_controls;

const SCHEMAS: [OutputSchema; 10] = [
    OutputSchema::Review,
    OutputSchema::Verdict,
    OutputSchema::Ballot,
    OutputSchema::Sides,
    OutputSchema::Vote { options: 3 },
    OutputSchema::Ruling { forced: false },
    OutputSchema::Score,
    OutputSchema::Proposal,
    OutputSchema::Rating,
    OutputSchema::Weights,
];

libfuzzer_sys::fuzz_target!(|reply: &str| {
    let agents = ["developer".to_owned(), "backend".to_owned()];
    let context = ParseContext { delegates: &agents, tools: &["Read"], ..ParseContext::default() };
    let _ = protocol::read(reply, &context);
    let _ = protocol::read_pasted(reply, &agents);
    let _ = Draft::read(reply);
    for schema in SCHEMAS {
        let _ = schema.read(reply);
    }
    assert!(!escape_controls(&protocol::prose(reply)).contains('\x1b'));
});
