//! The key, and runs that another key signed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::sync::Barrier;

use harness_tui::store::Signer;

use super::*;

#[test]
fn first_users_agree_on_one_key_that_only_its_owner_can_read() {
    let sandbox = Sandbox::new();
    let state = sandbox.places().state;
    let start = Barrier::new(8);
    let open = || {
        start.wait();
        Signer::open(&state).unwrap()
    };
    let signers = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(open)).map(|thread| thread.join().unwrap())
    });
    let key: harness_tui::store::PublicKey = public_key(&sandbox).parse().unwrap();
    for signature in signers.map(|signer| signer.sign(b"words")) {
        assert!(key.verifies(b"words", &signature) && !key.verifies(b"other", &signature));
    }
    let mode = |path| fs::metadata(state.join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("keys"), mode("keys/signing-key")), (0o700, 0o600));
    assert_eq!(fs::read_dir(state.join("keys")).unwrap().count(), 1);
}

#[test]
fn an_exposed_or_broken_key_is_named_and_left_alone() {
    let sandbox = Sandbox::new();
    public_key(&sandbox);
    let file = sandbox.places().state.join("keys/signing-key");
    for (mode, cause) in [(0o644, "chmod 600"), (0o600, "64 hexadecimal digits")] {
        fs::write(&file, "broken").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        assert_has(&sandbox.exits(1, &["verify", "--public-key"]).stderr, cause);
        assert_eq!(sandbox.read(&file), "broken");
    }
}

#[test]
fn a_run_that_another_key_signed_can_be_read_but_runs_nothing() {
    let signed = SignedRun::playing(3, [Answer::status(400, &[])]);
    let theirs = public_key(&signed.sandbox);
    let calls = signed.model.requests().len();
    let ask = signed.sandbox.exits(0, &["show", "--json"]).json()["asks"][0]["id"].take();
    let events = signed.number("SELECT count(*) FROM events");
    let (sandbox, state) = (&signed.sandbox, signed.sandbox.places().state);
    fs::remove_file(state.join("keys/signing-key")).unwrap();
    fs::remove_dir_all(state.join("anchors")).unwrap();

    for command in [&["resume"][..], &["rewind", "1"], &["answer", ask.as_str().unwrap(), "retry"]]
    {
        let refusal = sandbox.exits(1, command).stderr;
        assert_has(&refusal, &format!("event 1 is signed by an unknown key, {theirs}"));
        assert_has(&refusal, "harness-tui reclaim");
    }
    assert_fault(&fault(sandbox, &[]), "unknown_key", 1);
    assert_has(&sandbox.exits(0, &["verify", "--key", &theirs]).stdout, "No anchor vouches");
    assert_has(&sandbox.exits(0, &["show"]).stdout, "Do the task");
    assert_has(&sandbox.exits(0, &["export", "-f", "md"]).stdout, "DOES NOT VERIFY");
    assert_has(&sandbox.exits(0, &["export", "-o", "run.jsonl"]).stderr, "unknown key");
    assert_fault(&fault(sandbox, &["run.jsonl", "--key", &theirs]), "endless", events + 1);
    assert_eq!(signed.model.requests().len(), calls);
    assert_eq!(signed.number("SELECT count(*) FROM events"), events);
}

#[test]
fn a_view_can_not_stand_in_for_a_table() {
    let signed = SignedRun::new();
    let sql = "ALTER TABLE events RENAME TO real; CREATE VIEW events AS SELECT * FROM real";
    signed.journal().execute_batch(sql).unwrap();
    assert_has(&signed.sandbox.exits(1, &["resume"]).stderr, "can't use the journal");
}
