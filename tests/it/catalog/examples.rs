//! Loads the examples of the docs: every fence of TOML, and those marked `markdown agent` or `markdown skill`.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TextMergeStream};

use crate::support::sandbox::Sandbox;

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files =
        [root.to_owned(), root.join("docs"), root.join("docs/guides"), root.join("docs/reference")]
            .into_iter()
            .flat_map(|folder| fs::read_dir(folder).unwrap());
    files
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|found| found == "md"))
        .collect()
}

/// The label and the text of each fence.
fn fences(markdown: &str) -> Vec<(String, String)> {
    let events: Vec<Event> = TextMergeStream::new(Parser::new(markdown)).collect();
    let fence = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(label))), Event::Text(text)] => {
            Some((label.to_string(), text.to_string()))
        }
        _ => None,
    };
    events.windows(2).filter_map(fence).collect()
}

/// A page's examples share a project, so a team may use an agent from further up.
#[test]
fn every_example_is_valid() {
    let mut checked = 0;
    for page in pages() {
        let sandbox = Sandbox::new();
        for (n, (label, text)) in
            fences(&fs::read_to_string(&page).unwrap()).into_iter().enumerate()
        {
            let path = match label.as_str() {
                "toml config" => sandbox.places().user_config(),
                "toml team" => format!(".harness/teams/{n}.toml").into(),
                "markdown agent" => format!(".harness/agents/{n}.md").into(),
                "markdown skill" => format!(".harness/skills/{n}/SKILL.md").into(),
                "toml script" => {
                    let script = sandbox.write("script.toml", &text);
                    sandbox
                        .config(&format!("[backends.it]\nkind = \"script\"\nscript = {script:?}"));
                    sandbox.exits(0, &["doctor", "it"]);
                    continue;
                }
                // The tests of themes load this one.
                "toml theme" => continue,
                unmarked => {
                    assert!(!unmarked.starts_with("toml"), "mark in {}:\n{text}", page.display());
                    continue;
                }
            };
            let ran = sandbox.run([Path::new("validate"), &sandbox.write(path, &text)]);
            assert_eq!(ran.code, 0, "{}:\n{text}\n{}", page.display(), ran.stderr);
            checked += 1;
        }
    }
    assert!(checked >= 8, "only {checked} examples were found");
}
