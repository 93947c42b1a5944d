//! What an agent is told besides its own prompt: skills, and the project's instructions.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use harness_tui::config::Skill;
use serde_json::{Map, Value};

use super::{agent, agent_file, fixtures, load, warnings};
use crate::support::sandbox::Sandbox;

fn skill(sandbox: &Sandbox, folder: &str, header: &str, body: &str) {
    sandbox
        .write(format!(".claude/skills/{folder}/SKILL.md"), format!("---\n{header}\n---\n{body}"));
}

/// The names of the inlined and the offered skills of the agent `a`.
fn given(sandbox: &Sandbox) -> [String; 2] {
    let catalog = load(sandbox);
    let skills = catalog.skills_for(&agent(&catalog, "a").unwrap());
    let names = |skills: Vec<Arc<Skill>>| {
        skills.iter().map(|skill| &*skill.name).collect::<Vec<_>>().join(", ")
    };
    [skills.inline, skills.offered].map(names)
}

#[test]
fn every_fixture_reads_as_expected() {
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(fixtures().join("expected-skills.json")).unwrap())
            .unwrap();
    let sandbox = Sandbox::new();
    for (file, expected) in expected {
        sandbox.write(format!(".agents/{file}"), fs::read(fixtures().join(&file)).unwrap());
        let skills = load(&sandbox).skills();
        let found = skills.iter().find(|skill| expected["name"] == skill.name).expect(&file);
        assert!(
            found.folder.as_ref().unwrap().ends_with(expected["directory"].as_str().unwrap()),
            "{file}"
        );
        match expected["description_starts"].as_str() {
            Some(start) => {
                assert!(found.description.as_ref().unwrap().starts_with(start), "{file}")
            }
            None => assert_eq!(found.description, None),
        }
    }
}

#[test]
fn a_listed_skill_is_inlined_unless_long_or_for_another_stack() {
    let sandbox = Sandbox::new();
    skill(&sandbox, "short", "name: Short Guide", "Brief.");
    skill(&sandbox, "long", "", &"Long. ".repeat(2000));
    skill(&sandbox, "apple", "stack: [swift]", "Brief.");
    skill(&sandbox, "unlisted", "", "Brief.");
    let file = sandbox.write(
        ".claude/agents/a.md",
        agent_file("a", "skills: short, Short Guide, long, apple, absent"),
    );
    assert_eq!(given(&sandbox), ["Short Guide", "long, apple, unlisted"]);
    assert_eq!(warnings(&load(&sandbox), &file), ["4: the skill `absent` was not found"]);
}

#[test]
fn a_skill_on_demand_is_only_offered() {
    let sandbox = Sandbox::new();
    let header = "skills: database-patterns\n\
                  skills_on_demand: devops-patterns, database-patterns, absent";
    let file = sandbox.write(".claude/agents/a.md", agent_file("a", header));
    assert_eq!(given(&sandbox), ["database-patterns", "devops-patterns"]);
    assert_eq!(warnings(&load(&sandbox), &file), ["5: the skill `absent` was not found"]);
}

#[test]
fn no_built_in_agent_has_a_skill_in_its_prompt() {
    let sandbox = Sandbox::new();
    sandbox.write("package.json", r#"{"dependencies": {"react": "1"}}"#);
    let catalog = load(&sandbox);
    for agent in catalog.agents() {
        let skills = catalog.skills_for(agent);
        assert_eq!(skills.inline, [], "{}", agent.name);
        assert_eq!(skills.offered.len(), agent.skills_on_demand.len(), "{}", agent.name);
    }
}

#[test]
fn stacks_are_told_by_marker_files() {
    let cases = [
        ("package.json", r#"{"description": "react"}"#, "node"),
        ("apps/web/package.json", r#"{"dependencies": {"next": "1"}}"#, "node, react"),
        ("package.json", "[", "node"),
        ("node_modules/x/package.json", "{}", ""),
        ("Package.swift", "", "swift"),
        ("ios/App.xcodeproj/project.pbxproj", "", "swift"),
        ("Dockerfile.dev", "", "docker"),
        ("compose.yaml", "", "docker"),
    ];
    for (marker, text, expected) in cases {
        let sandbox = Sandbox::new();
        for stack in ["node", "react", "swift", "docker"] {
            skill(&sandbox, stack, &format!("stack: {stack}"), "Brief.");
        }
        sandbox.write(".claude/agents/a.md", agent_file("a", "skills: node, react, swift, docker"));
        sandbox.write(marker, text);
        assert_eq!(given(&sandbox)[0], expected, "{marker}");
    }
}

fn instructions(sandbox: &Sandbox) -> String {
    harness_tui::config::InstructionFile::join(&load(sandbox).instructions().of_project)
}

#[test]
fn instructions_follow_imports_and_say_nothing_twice() {
    let sandbox = Sandbox::new();
    assert_eq!(instructions(&sandbox), "");
    sandbox.write("AGENTS.md", "Use tabs.\n");
    sandbox.write("CLAUDE.md", "Use tabs.\r\n");
    assert_eq!(instructions(&sandbox), "Contents of AGENTS.md:\n\nUse tabs.");

    let claude =
        "@AGENTS.md\nSee @docs/code_style.md. Not `@no.md`, nor me@no.md\n```\n@no.md\n```";
    sandbox.write("CLAUDE.md", claude);
    sandbox.write("docs/code_style.md", "Short lines. @../CLAUDE.md");
    sandbox.write("no.md", "Unwanted.");
    let expected = format!(
        "Contents of AGENTS.md:\n\nUse tabs.\n\nContents of CLAUDE.md:\n\n{claude}\n\n\
         Contents of docs/code_style.md:\n\nShort lines. @../CLAUDE.md"
    );
    assert_eq!(instructions(&sandbox), expected);

    sandbox.write("AGENTS.md", "ä".repeat(1 << 20));
    let long = instructions(&sandbox);
    assert!(long.len() < 66_000 && long.ends_with("cut at 64 KiB; read the files for the rest …]"));
}

#[test]
fn links_and_imports_do_not_reach_private_files() {
    let sandbox = Sandbox::new();
    let private = sandbox.write(sandbox.home().join("diary"), "Private.");
    sandbox.write(".env", "Private.");
    sandbox.write(".git/config", "Private.");
    sandbox.write("CLAUDE.md", format!("@../home/diary @{} @.env @.git/config", private.display()));
    symlink(&private, sandbox.project().join("AGENTS.md")).unwrap();
    let link = sandbox.write(".claude/skills/diary/notes.md", "").with_file_name("SKILL.md");
    symlink(sandbox.write("../home/diary.md", "Private."), &link).unwrap();
    let catalog = load(&sandbox);
    assert!(!instructions(&sandbox).contains("Private."));
    assert_eq!(warnings(&catalog, &link), ["0: this links to a file that is no skill or command"]);
    assert!(catalog.skills().iter().all(|skill| skill.name != "diary"));
}
