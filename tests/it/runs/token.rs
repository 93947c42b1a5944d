//! Acting on a run takes the operator token that it began under.

use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use super::*;

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Each command is refused with the token gone, unreadable or replaced; then the token is back.
fn refuses(stage: &Stage, commands: &[&[&str]]) {
    let token = stage.sandbox.places().state.join("keys/operator-token");
    let (kept, before) = (token.with_file_name("kept"), stage.show());
    let all_say = |words: &str| {
        for command in commands {
            says(&stage.exits(2, command).stderr, &["operator token", words]);
        }
    };
    fs::rename(&token, &kept).unwrap();
    all_say("can't be read");
    assert!(!token.exists());

    // Unlike a mode, this keeps root out too.
    std::os::unix::fs::symlink(&token, &token).unwrap();
    all_say("can't be read");
    says(&stage.solo(2, &[]).stderr, &["operator token"]);
    assert!(token.is_symlink());

    fs::remove_file(&token).unwrap();
    fs::write(&token, "0".repeat(64)).unwrap();
    chmod(&token, 0o644);
    all_say("chmod 600");
    chmod(&token, 0o600);
    all_say("another operator token");
    all_say("harness-tui reclaim");

    fs::rename(&kept, &token).unwrap();
    assert_eq!(stage.show(), before);
}

#[test]
fn a_live_run_takes_no_command_without_it() {
    let stage = Stage::new(Model::play([bash("mkdir made"), Answer::text("Done.")]));
    stage.detach();
    let ask = stage.ask();
    let keys = stage.sandbox.places().state.join("keys");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&keys), mode(&keys.join("operator-token"))], [0o700, 0o600]);
    refuses(&stage, &[&["answer", &ask, "allow"], &["stop"], &["rewind", "1"], &["attach"]]);
    stage.exits(0, &["answer", &ask, "allow"]);
    assert_eq!(stage.at_rest()["status"], "completed");
}

#[test]
fn nor_does_a_parked_one() {
    let stage = Stage::new(Model::play([Answer::status(400, &[])]));
    stage.solo(3, &[]);
    refuses(
        &stage,
        &[&["answer", "1", "skip"], &["resume"], &["resume", "--detach"], &["rewind", "1"]],
    );
    stage.exits(0, &["answer", "1", "skip"]);
}

#[test]
fn a_token_made_in_another_state_folder_opens_nothing() {
    let mut stage = Stage::new(Model::play([Answer::status(400, &[])]));
    let agent = "---\nname: talker\ndescription: Talks\ntools: []\n---\nTalk.";
    stage.sandbox.write(".harness/agents/talker.md", agent);
    stage.sandbox.write(".harness/teams/talk.toml", "[[stage]]\nagent = \"talker\"");
    stage.exits(3, &["run", TASK, "--team", "talk"]);
    let ask = stage.ask();
    let (elsewhere, usual) =
        ["elsewhere", ".local/state"].map(|it| stage.sandbox.home().join(it)).into();
    stage.sandbox.env("XDG_STATE_HOME", elsewhere.to_str().unwrap());
    stage.exits(3, &["run", TASK, "--team", "talk"]);
    assert_ne!(stage.sandbox.run(["answer", &ask, "skip"]).code, 0);
    stage.sandbox.env("XDG_STATE_HOME", usual.to_str().unwrap());
    let run = stage.exits(0, &["show", ask.split('.').next().unwrap(), "--json"]).json();
    assert_eq!(run["asks"][0]["id"], ask);
}

#[test]
fn the_owner_reclaims_a_run_after_losing_the_token_the_key_or_both() {
    for lost in [&["operator-token"][..], &["signing-key"], &["operator-token", "signing-key"]] {
        let answers = vec![Answer::status(400, &[]); 3].into_iter().chain([Answer::text("Done.")]);
        let stage = Stage::new(Model::play(answers));
        stage.solo(3, &[]);
        says(&stage.exits(0, &["reclaim"]).stdout, &["yours already"]);
        let earlier_key = stage.exits(0, &["verify", "--public-key"]).stdout;
        for name in lost {
            fs::remove_file(stage.sandbox.places().state.join("keys").join(name)).unwrap();
        }
        says(&stage.sandbox.run(["answer", "1", "retry"]).stderr, &["harness-tui reclaim"]);
        says(&stage.exits(1, &["reclaim"]).stderr, &["add --yes"]);

        stage.exits(0, &["reclaim", "--yes"]);
        stage.exits(0, &["answer", "1", "retry"]);
        assert_eq!(stage.exits(0, &["resume"]).stdout, "Done.\n");
        stage.exits(0, &["export", "-o", "run.jsonl"]);
        for verify in [&["verify", "--json"][..], &["verify", "run.jsonl", "--json"]] {
            let reclaimed = stage.exits(0, verify).json()["reclaimed"].take();
            assert_eq!(column(&reclaimed, "earlier_key"), json!([earlier_key.trim()]), "{lost:?}");
        }
    }
}

#[test]
fn reclaiming_a_live_run_interrupts_it_and_keeps_its_work() {
    let stage = Stage::new(Model::start(|request| match request.tool_results().len() {
        0 => write("kept.txt", "kept"),
        1 => bash("mkdir made"),
        _ => Answer::text("Done."),
    }));
    stage.detach();
    stage.ask();
    fs::remove_file(stage.sandbox.places().state.join("keys/operator-token")).unwrap();
    stage.exits(0, &["reclaim", "--yes"]);
    assert_eq!(stage.at_rest()["status"], "interrupted");
    stage.exits(0, &["resume", "--detach"]);
    until(|| stage.show()["status"] != "interrupted");
    stage.exits(0, &["stop"]);
    stage.at_rest();
    says(&stage.exits(0, &["diff", "--step", "1"]).stdout, &["+kept"]);
}

#[test]
fn a_record_that_was_tampered_with_can_not_be_reclaimed() {
    let stage = Stage::new(Model::play([Answer::status(400, &[])]));
    stage.solo(3, &[]);
    fs::remove_file(stage.sandbox.places().state.join("keys/signing-key")).unwrap();
    let edit = "UPDATE events SET body = replace(body, 'authentication', 'removal')";
    stage.journal().execute(edit, []).unwrap();
    says(&stage.exits(1, &["reclaim", "--yes"]).stderr, &["event 1 doesn't match its hash"]);
}
