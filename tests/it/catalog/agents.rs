use std::fs;
use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value};

use super::{agent, agent_file, fixtures, load, warnings};
use crate::support::sandbox::Sandbox;
use harness_tui::permissions::ToolLimit;

#[test]
fn every_fixture_reads_as_expected() {
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(fixtures().join("expected.json")).unwrap()).unwrap();
    for (file, expected) in expected {
        let sandbox = Sandbox::new();
        let (kind, rest) = file.split_once('/').unwrap();
        let folder =
            if kind == "codex" { ".codex/agents".to_owned() } else { format!(".claude/{kind}") };
        let path =
            sandbox.write(format!("{folder}/{rest}"), fs::read(fixtures().join(&file)).unwrap());
        let listed = sandbox.run(["agents", "--json"]).json();
        let found = listed
            .as_array()
            .unwrap()
            .iter()
            .find(|agent| agent["source"] == path.to_str().unwrap());
        assert_eq!(found.is_none(), expected == "not an agent", "{file}");
        let Some(found) = found else { continue };
        for key in ["name", "model", "tools", "skills", "color"] {
            assert_eq!(found[key], expected[key], "{key} of {file}");
        }
        let description = found["description"].as_str().unwrap();
        match expected["description_starts"].as_str() {
            Some(start) => assert!(description.starts_with(start), "{file}: {description}"),
            None => assert_eq!(description, "", "{file}"),
        }
    }
}

fn limit(allowed: Option<&[&str]>, denied: &[&str], read_only: bool) -> ToolLimit {
    let owned = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    ToolLimit { allowed: allowed.map(owned), denied: owned(denied), read_only }
}

#[test]
fn limits_are_kept_however_they_are_typed() {
    let only_read = limit(Some(&["Read"]), &[], false);
    let no_writes = limit(None, &["Write", "Edit"], false);
    let cases = [
        ("Tools: Read", only_read.clone()),
        ("\"tools\" : Read", only_read.clone()),
        ("tools:Read", only_read.clone()),
        ("tools:\u{a0}Read", only_read.clone()),
        ("tools = [\"Read\"]", only_read.clone()),
        ("tools: [“Read”]", only_read.clone()),
        ("tools:\n- Read # only", only_read.clone()),
        ("allowed-tools: Read", only_read.clone()),
        ("color: \"blue\ntools: Read\"", only_read.clone()),
        ("base: &base {tools: Read}\n<<: *base", only_read),
        ("tools: Read Grep", limit(Some(&["Read", "Grep"]), &[], false)),
        ("tools: [Bash(echo a, b)]", limit(Some(&["Bash(echo a, b)"]), &[], false)),
        ("tools:", limit(Some(&[]), &[], false)),
        ("tools: \"\"", limit(Some(&[]), &[], false)),
        ("disallowedTools: *", limit(Some(&[]), &["*"], false)),
        ("disallowedTools: Write, Edit", no_writes.clone()),
        ("disallowed_tools: Write Edit", no_writes),
        ("disallowedTools: Bash(rm\u{a0}*)", limit(None, &["Bash(rm *)"], false)),
        ("permissionMode: plan", limit(None, &[], true)),
        ("permissionMode: paln", limit(None, &[], true)),
        ("permissionMode: acceptEdits", limit(None, &[], false)),
        ("readonly: true", limit(None, &[], true)),
    ];
    for (extra, expected) in cases {
        let sandbox = Sandbox::new();
        sandbox.write(".claude/agents/a.md", agent_file("a", extra));
        assert_eq!(agent(&load(&sandbox), "a").map(|agent| agent.tools), Some(expected), "{extra}");
    }
}

#[test]
fn a_doubtful_file_is_refused_and_stops_no_other() {
    let cases = [
        (agent_file("a", "tools: Read\ntools: *"), "5: `tools` is given twice"),
        (agent_file("a", "tools: Read\nTools: Bash"), "5: `tools` is given twice"),
        (agent_file("a", "tools: [Read, Grep"), "4: `tools` can't be read as a list"),
        (agent_file("a", "tools: Bash(git log"), "4: `tools` can't be read as a list"),
        (agent_file("a", "tools:\n  write: false"), "4: `tools` can't be read as a list"),
        (agent_file("a", "tools: false"), "4: `tools` can't be read as a list"),
        (
            agent_file("a", "disallowedTools: {Write"),
            "4: `disallowedTools` can't be read as a list",
        ),
        (
            agent_file("a", "disallowedTools: Edit, bash(rm *)"),
            "4: `bash(rm *)` names no tool, so it would not limit the agent",
        ),
        (
            agent_file("a", "disallowedTools: Ｗrite."),
            "4: `Ｗrite.` names no tool, so it would not limit the agent",
        ),
        (
            format!("```markdown\n{}\n```", agent_file("a", "")),
            "1: this agent is inside a code block",
        ),
        (agent_file("a", "tool: Read"), "4: unknown key `tool`"),
        (
            agent_file("a", "  tools: Read"),
            "4: `tools` is indented, so it would not limit the agent",
        ),
        (
            agent_file("a", "---\ntools: Read"),
            "1: the header closes before `tools`, so that would not limit the agent",
        ),
        (agent_file("a", "model: sonnet\n```"), "4: `model` runs on into the next line"),
        (agent_file("\"a\\e[2J\"", ""), "2: an agent can't have this name"),
        (
            "---\nname: a\ndescription: b\ntools: Read\n\nDo it.\n".to_owned(),
            "1: the header never closes",
        ),
        (agent_file("a", "") + &"x".repeat(1 << 20), "0: this file is over the limit of 1 MiB"),
    ];
    for (text, expected) in cases {
        let sandbox = Sandbox::new();
        let file = sandbox.write(".claude/agents/a.md", &text);
        sandbox.write(".claude/agents/b.md", agent_file("b", ""));
        sandbox.write(sandbox.home().join(".claude/agents/a.md"), agent_file("a", ""));
        let catalog = load(&sandbox);
        assert_eq!(warnings(&catalog, &file), [expected]);
        assert_eq!(agent(&catalog, "a"), None, "{expected}");
        assert!(agent(&catalog, "b").is_some());
    }
}

#[test]
fn a_codex_sandbox_mode_is_a_limit() {
    let sandbox = Sandbox::new();
    for (name, line) in [
        ("a", "sandbox_mode = 'read-only'"),
        ("b", "sandbox_mode = 'readonly'"),
        ("c", "sandbox-mode = 'read-only'"),
    ] {
        sandbox.write(
            format!(".codex/agents/{name}.toml"),
            format!("developer_instructions = 'Look.'\n{line}"),
        );
    }
    let catalog = load(&sandbox);
    assert_eq!(
        ["a", "b", "c"].map(|name| agent(&catalog, name).map(|agent| agent.tools.read_only)),
        [Some(true), None, None]
    );
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let sandbox = Sandbox::new();
    let text = agent_file("café", "tools: Read") + "And more.\n";
    sandbox.write(".claude/agents/a.md", &text);
    let clean = agent(&load(&sandbox), "café").unwrap();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        sandbox.write(".claude/agents/a.md", bytes);
        assert_eq!(agent(&load(&sandbox), "café").as_ref(), Some(&clean));
    }
}

#[test]
fn link_loops_and_fifos_do_not_hang() {
    let sandbox = Sandbox::new();
    let folder = sandbox.write(".claude/agents/a.md", agent_file("a", "")).with_file_name("");
    symlink(&folder, folder.join("again")).unwrap();
    symlink("self.md", folder.join("self.md")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(folder.join("pipe.md"))
            .status()
            .unwrap()
            .success()
    );
    let catalog = load(&sandbox);
    assert!(agent(&catalog, "a").is_some());
    assert_eq!(
        warnings(&catalog, &folder.join("pipe.md")),
        ["0: can't read this file: it is not a regular file"]
    );
    assert_eq!(warnings(&catalog, &folder.join("self.md")).len(), 1);
    assert!(warnings(&catalog, &folder.join("again/a.md")).is_empty());
}

#[test]
fn the_nearest_folder_wins() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let project = sandbox.project();
    sandbox.write(".git/HEAD", "");
    let mut places = sandbox.places();
    places.project = project.join("app");
    let weakest_first = [
        home.join(".claude/agents"),
        places.config.join("agents"),
        project.join(".claude/agents"),
        project.join("app/.claude/agents"),
        project.join("app/.harness/agents"),
    ];
    for folder in weakest_first {
        let file = sandbox.write(folder.join("a.md"), agent_file("a", ""));
        let catalog = harness_tui::config::Catalog::load(places.clone(), None).unwrap();
        assert_eq!(agent(&catalog, "a").unwrap().source, file.to_str().unwrap());
    }
}

const NOISE: &[&str] = &[
    "",
    "  ",
    "\t",
    "#",
    "\"",
    "'",
    "[",
    "]",
    "{",
    "(",
    "*",
    "&a",
    "|",
    ">",
    "- ",
    ": ",
    "? ",
    "\n",
    "\n",
    "\n  ",
    "ü",
    "\u{a0}",
    "...",
    "model: ",
    "color: ",
    "user: ",
    "<example>",
    "\\",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_noise_around_a_limit_lifts_it(
        before in prop::collection::vec(prop::sample::select(NOISE), 0..8),
        after in prop::collection::vec(prop::sample::select(NOISE), 0..8),
    ) {
        let sandbox = Sandbox::new();
        let text = format!("---\nname: a\ndescription: b{}\ntools: Read\ncolor: {}\n---\nDo it.", before.concat(), after.concat());
        let file = sandbox.write(".claude/agents/a.md", &text);
        let catalog = load(&sandbox);
        match agent(&catalog, "a") {
            Some(agent) => prop_assert_eq!(agent.tools.allowed, Some(vec!["Read".to_owned()]), "{}", text),
            None => prop_assert!(!warnings(&catalog, &file).is_empty(), "{}", text),
        }
    }
}

#[test]
fn a_misspelt_safeguard_is_reported() {
    let sandbox = Sandbox::new();
    let file = sandbox.write(".harness/agents/a.md", agent_file("a", "reflct: true\nhooks: none"));
    assert_eq!(warnings(&load(&sandbox), &file), ["4: unknown key `reflct`"]);
}
