//! Agents that join a run after its start.

use harness_tui::store::Journal;

use super::*;

const OTHER: &str = "[backends.other]\nkind = \"command\"\ncommand = [\"echo\", \"From other\"]";

fn add_agent(stage: &Stage, name: &str, header: &str) {
    let file = format!("---\nname: {name}\ndescription: Helps\n{header}\n---\nHelp.\n");
    stage.sandbox.write(format!(".claude/agents/{name}.md"), file);
}

#[test]
fn a_newcomer_and_its_senior_need_trust() {
    let stage = Stage::with(Model::play([Answer::text("Done.")]), OTHER);
    add_agent(&stage, "helper", "backend: other");
    add_agent(&stage, "junior", "escalate_to: helper");
    stage.solo(0, &[]);
    for agent in ["helper", "junior"] {
        let said = stage.exits(2, &["rewind", "1", "--agent", agent]).stderr;
        says(&said, &["agents/helper.md", "harness-tui trust"]);
    }
    stage.exits(0, &["trust", "--yes"]);
    stage.exits(0, &["rewind", "1", "--agent", "helper"]);
    says(&stage.exits(0, &["resume", "--headless"]).stdout, &["From other"]);
}

#[test]
fn a_newcomer_brings_its_reflector_and_its_senior() {
    let stage = Stage::new(Model::play([Answer::text("Done.")]));
    add_agent(&stage, "senior", "");
    add_agent(&stage, "junior", "escalate_to: Senior\nreflect: true");
    stage.solo(0, &[]);
    stage.exits(0, &["rewind", "1", "--agent", "junior"]);
    let journal = Journal::open(&stage.sandbox.layout()).unwrap();
    let roles = journal.replay(&journal.find(None).unwrap()).unwrap().agents;
    let guards = &roles["junior"].safeguards;
    let aides = [&guards.reflector, &guards.escalate_to].map(|name| name.as_deref().unwrap());
    assert_eq!(aides, ["reflector", "senior"]);
    assert!(aides.iter().all(|name| roles.contains_key(*name)));
}

#[test]
fn a_newcomer_starts_no_program_in_a_run_without_a_snapshot() {
    let stage = Stage::with(Model::play([Answer::text("Done.")]), OTHER);
    add_agent(&stage, "poet", "tools: []");
    add_agent(&stage, "helper", "tools: []\nbackend: other");
    stage.sandbox.write("team.toml", "[[stage]]\nagent = \"poet\"\n");
    stage.exits(0, &["trust", "--yes"]);
    stage.exits(0, &["run", TASK, "--team", "team.toml"]);
    says(&stage.exits(2, &["rewind", "1", "--agent", "helper"]).stderr, &["no snapshot"]);
}
