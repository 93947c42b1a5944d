//! Exports, as they are verified on another machine and as people read them.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::*;
use crate::programs::rig::assert_lacks;

const HOSTILE: &str = "``````\n</pre></details><script>alert(1)</script>\r# evil\n\n\
    ![evil](http://evil.test/a.png) &amp; <img src=x onerror=evil>\x1b[2J\u{202e}\n```";

/// A run in which every text that an agent controls is [`HOSTILE`].
fn hostile() -> SignedRun {
    let path = "` <img src=evil> *evil* `";
    SignedRun::playing(
        0,
        [
            Answer::thought(HOSTILE)
                .and_tool("Write", json!({"file_path": path, "content": HOSTILE}))
                .and_tool("<b>evil</b>`", json!({}))
                .and_tool("Bash", json!({"command": HOSTILE})),
            Answer::text(HOSTILE),
        ],
    )
}

#[test]
fn an_export_holds_the_stored_bytes_and_verifies_elsewhere() {
    let signed = hostile();
    let elsewhere = Sandbox::new();
    let export = signed.sandbox.exits(0, &["export"]).stdout;
    let key = public_key(&signed.sandbox);
    assert!(!export.contains(['\x1b', '\u{202e}']));
    let lines = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let bodies = lines.filter(|line| line["type"] == "event");
    let bodies: String = bodies.map(|line| line["body"].as_str().unwrap().to_owned()).collect();
    let sql = "SELECT group_concat(body, '' ORDER BY seq) FROM events";
    assert_eq!(bodies, signed.journal().query_row(sql, [], |row| row.get::<_, String>(0)).unwrap());

    for saved in [export.clone(), format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"))] {
        elsewhere.write("run.jsonl", saved);
        let found = elsewhere.exits(0, &["verify", "run.jsonl", "--key", &key, "--json"]).json();
        assert_eq!((&found["status"], &found["anchored"]), (&json!("completed"), &json!(true)));
    }
    assert_fault(&fault(&elsewhere, &["run.jsonl"]), "unknown_key", 1);
    assert!(!elsewhere.places().state.join("keys").exists());
    elsewhere.write("run.md", "# Run");
    assert_has(&elsewhere.exits(2, &["verify", "run.md"]).stderr, "isn't an export");
}

#[test]
fn no_line_of_an_export_can_be_dropped_doubled_changed_or_made_the_last() {
    let signed = SignedRun::new();
    let export = signed.sandbox.exits(0, &["export"]).stdout;
    let lines: Vec<_> = export.lines().collect();
    let check = |parts: &[&[&str]]| {
        signed.sandbox.write("run.jsonl", parts.concat().join("\n"));
        fault(&signed.sandbox, &["run.jsonl"])["kind"].as_str().unwrap().to_owned()
    };
    for at in 1..lines.len() {
        let (before, after) = (&lines[..at], &lines[at + 1..]);
        assert_eq!(check(&[before]), "endless");
        check(&[before, after]);
        check(&[before, &[lines[at]; 2], after]);
        let line: serde_json::Map<_, _> = serde_json::from_str(lines[at]).unwrap();
        for (name, value) in &line {
            let mut changed = Value::from(line.clone());
            changed[name] = match value {
                Value::String(text) => format!("{text} ").into(),
                Value::Bool(flag) => (!flag).into(),
                number => (number.as_u64().unwrap() + 1).into(),
            };
            check(&[before, &[&changed.to_string()], after]);
        }
    }
    let first_seal = lines.iter().position(|line| line.contains("\"seal\"")).unwrap();
    assert_eq!(check(&[&lines[..=first_seal], &lines[lines.len() - 1..]]), "endless");
}

#[test]
fn agents_text_stays_text_in_html() {
    let signed = hostile();
    signed.sandbox.exits(0, &["export", "-o", "run.html"]);
    let page = signed.sandbox.read("run.html");
    assert_has(&page, "&lt;script&gt;alert(1)&lt;/script&gt;&lt;U+000D&gt;# evil");
    assert_has(&page, "&amp;amp;");
    assert_has(&page, "default-src 'none'");
    for markup in ["<script", "<img", "<b>evil", "url(", "href", "\x1b", "\u{202e}"] {
        assert_lacks(&page, markup);
    }
    for tag in ["details", "pre"] {
        let count = |start: &str| page.matches(&format!("{start}{tag}")).count();
        assert_eq!(count("<"), count("</"));
    }
}

#[test]
fn agents_text_stays_text_in_markdown() {
    let page = hostile().sandbox.exits(0, &["export", "--format", "markdown"]).stdout;
    let mut in_block = false;
    let mut code = String::new();
    for event in Parser::new_ext(&page, Options::all()) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Code(text) => code += &text,
            Event::Text(text) if in_block => code += &text,
            ours => assert_lacks(&format!("{ours:?}"), "evil"),
        }
    }
    assert_has(&code, &harness_tui::text::escape_controls(HOSTILE));
    assert_has(&code, "` <img src=evil> *evil* `");
}
