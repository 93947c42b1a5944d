//! What earlier versions have stored must open, verify and go on in this one.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use super::*;

const KEYS: [&str; 2] = ["signing-key", "operator-token"];

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journals")
}

fn key(stage: &Stage, name: &str) -> PathBuf {
    stage.sandbox.places().state.join("keys").join(name)
}

/// The lead delegates to two agents, and then fails until the operator helps.
fn stage() -> Stage {
    let plan = delegation(json!({"type": "sequential", "agents": [entry("ann"), entry("bob")]}));
    let stage = Stage::new(Model::start(move |request| {
        let is_helped = request.last_user_text().contains("Try SQL");
        match request.system.lines().next().unwrap() {
            "You are lead." if is_helped => Answer::text("All done."),
            "You are lead." if has_results(request) => Answer::status(400, &[]),
            "You are lead." => Answer::text(&plan),
            "You are ann." => Answer::text("Ann's finding. ".repeat(500)),
            _ => Answer::text("Bob's finding."),
        }
    }));
    for name in ["lead", "ann", "bob"] {
        let file = format!("---\nname: {name}\ndescription: x\ntools: []\n---\nYou are {name}.\n");
        stage.sandbox.write(format!(".harness/agents/{name}.md"), file);
    }
    stage
        .sandbox
        .write(".harness/teams/crew.toml", "[[stage]]\nagent = 'lead'\ndelegates = ['ann', 'bob']");
    stage
}

#[test]
fn every_stored_journal_opens_verifies_and_resumes() {
    let versions: Vec<_> = fixtures().read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!versions.is_empty());
    for version in versions {
        let stage = stage();
        let stored = |name| fs::read(version.join(name)).unwrap();
        stage.sandbox.write(".harness/journal.db", stored("journal.db"));
        for name in KEYS {
            let file = stage.sandbox.write(key(&stage, name), stored(name));
            fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
        }

        stage.exits(0, &["verify"]);
        assert_eq!(stage.show()["asks"][0]["kind"], "escalation");
        stage.exits(0, &["answer", &stage.ask(), "guidance", "--text", "Try SQL"]);
        assert_eq!(stage.exits(0, &["resume"]).stdout, "All done.\n");
        let [lead] = &stage.model.requests()[..] else { panic!("a step was repeated") };
        says(lead.last_user_text(), &["Ann's finding.", "Bob's finding."]);
        stage.exits(0, &["verify"]);
    }
}

#[test]
#[ignore = "writes to tests/fixtures; run it once for each new format version"]
fn store_a_journal_of_this_version() {
    let stage = stage();
    stage.exits(3, &["run", TASK, "--team", "crew"]);
    let journal = stage.journal();
    let version: u32 = journal.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    let folder = fixtures().join(version.to_string());
    fs::create_dir(&folder).expect("this version has its fixture");
    journal.execute("VACUUM INTO ?", [folder.join("journal.db").to_str()]).unwrap();
    for name in KEYS {
        fs::copy(key(&stage, name), folder.join(name)).unwrap();
    }
}
