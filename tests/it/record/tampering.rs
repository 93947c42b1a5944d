//! Each thing that someone who can write to the journal might do to it.

use sha2::{Digest as _, Sha256};

use super::*;

#[track_caller]
fn fault_after(signed: &SignedRun, sql: &str) -> Value {
    signed.journal().execute_batch(sql).unwrap();
    signed.sandbox.exits(1, &["rewind", "1"]);
    fault(&signed.sandbox, &[])
}

/// Makes the hashes of a run's events fit their bodies, as docs/reference/record.md defines them.
fn rehash(journal: &Connection, run: i64) {
    let id: String =
        journal.query_row("SELECT id FROM runs WHERE key = ?", [run], |row| row.get(0)).unwrap();
    let mut select = journal.prepare("SELECT body FROM events WHERE run = ? ORDER BY seq").unwrap();
    let bodies: Vec<String> =
        select.query_map([run], |row| row.get(0)).unwrap().flatten().collect();
    let mut hash = Sha256::digest(format!("harness-tui events {id}")).to_vec();
    for (seq, body) in (1..).zip(bodies) {
        hash = Sha256::digest([&hash, body.as_bytes()].concat()).to_vec();
        journal
            .execute("UPDATE events SET hash = ? WHERE run = ? AND seq = ?", (&hash, run, seq))
            .unwrap();
    }
}

#[test]
fn an_untouched_run_verifies_and_still_does_after_a_rewind() {
    let signed = SignedRun::new();
    for command in [&["show"][..], &["rewind", "1"], &["resume"]] {
        signed.sandbox.exits(0, command);
        let found = signed.sandbox.exits(0, &["verify", "--json"]).json();
        assert_eq!(found["events"], signed.number("SELECT count(*) FROM events"));
        assert_eq!(found["anchored"], true);
    }
    let key = public_key(&signed.sandbox);
    assert_has(
        &signed.sandbox.exits(0, &["verify"]).stdout,
        &format!("completed, signed by {key}"),
    );
}

#[test]
fn a_changed_event_is_named() {
    let sql = r#"UPDATE events SET body = replace(body, '"at":"2', '"at":"1') WHERE seq IN (4, 6)"#;
    assert_fault(&fault_after(&SignedRun::new(), sql), "changed", 4);
}

#[test]
fn a_change_with_fitting_hashes_is_named_by_its_transaction() {
    let signed = SignedRun::new();
    let changed = signed.number("SELECT seq FROM events WHERE body LIKE '%\"replied\"%'");
    let sql = r#"UPDATE events SET body = replace(body, '"heard":0', '"heard": 0')"#;
    signed.journal().execute_batch(sql).unwrap();
    rehash(&signed.journal(), 1);
    assert_has(&signed.sandbox.exits(1, &["resume"]).stderr, "doesn't match its signature");
    let fault = fault(&signed.sandbox, &[]);
    let sealed = signed.number(&format!("SELECT max(events) FROM seals WHERE events < {changed}"));
    assert_fault(&fault, "forged", sealed + 1);
    assert!(fault["last"].as_u64().unwrap() >= changed);
}

#[test]
fn any_removed_event_is_named() {
    let signed = SignedRun::new();
    for seq in (1..=signed.number("SELECT count(*) FROM events")).rev() {
        let sql = format!("DELETE FROM events WHERE seq = {seq}");
        assert_fault(&fault_after(&signed, &sql), "removed", seq);
    }
}

#[test]
fn reordered_events_are_named() {
    let sql = "UPDATE events SET seq = 0 WHERE seq = 3; UPDATE events SET seq = 3 WHERE seq = 7;
        UPDATE events SET seq = 7 WHERE seq = 0";
    assert_fault(&fault_after(&SignedRun::new(), sql), "reordered", 3);
}

#[test]
fn an_appended_event_is_unsigned() {
    let signed = SignedRun::new();
    let next = signed.number("SELECT count(*) + 1 FROM events");
    let body = json!({"seq": next, "at": "2030-01-01T00:00:00Z", "event": "noticed", "text": "Hi"});
    let journal = signed.journal();
    journal.execute("INSERT INTO events VALUES (1, ?, ?, x'')", (next, body.to_string())).unwrap();
    rehash(&journal, 1);
    assert_fault(&fault_after(&signed, ""), "unsigned", next);
}

#[test]
fn a_removed_or_foreign_signature_is_named() {
    let signed = SignedRun::new();
    let second = signed.number("SELECT events + 1 FROM seals WHERE number = 1");
    let sql = format!("UPDATE seals SET key = x'{}' WHERE number = 2", public_key(&Sandbox::new()));
    assert_fault(&fault_after(&signed, &sql), "unknown_key", second);
    assert_fault(&fault_after(&signed, "DELETE FROM seals WHERE number = 2"), "unsigned", second);
    assert_fault(&fault_after(&signed, "DELETE FROM seals"), "cut_off", 1);
}

#[test]
fn a_journal_that_is_put_back_to_an_earlier_state_is_cut_off() {
    let signed = SignedRun::new();
    let file = signed.sandbox.layout().journal();
    let events = signed.number("SELECT count(*) FROM events");
    let earlier = std::fs::read(&file).unwrap();
    signed.sandbox.exits(0, &["rewind", "1"]);
    signed.sandbox.exits(0, &["resume"]);
    signed.sandbox.write(file, earlier);
    assert_fault(&fault_after(&signed, ""), "cut_off", events + 1);

    assert_has(&signed.sandbox.exits(0, &["export", "-o", "run.jsonl"]).stderr, "cut off");
    assert_fault(&fault(&signed.sandbox, &["run.jsonl"]), "endless", events + 1);
}

#[test]
fn a_finished_run_that_loses_its_last_transaction_is_cut_off() {
    let sql = "DELETE FROM seals WHERE events = (SELECT max(events) FROM seals);
        DELETE FROM events WHERE seq > (SELECT max(events) FROM seals);
        DELETE FROM transcripts WHERE number > (SELECT max(entries) FROM seals);
        UPDATE runs SET summary = json_set(summary, '$.status', 'running', '$.stopped', json('false'))";
    let signed = SignedRun::new();
    let fault = fault_after(&signed, sql);
    assert_fault(&fault, "cut_off", signed.number("SELECT count(*) + 1 FROM events"));
}

#[test]
fn a_changed_or_missing_long_text_is_named_by_its_event() {
    let signed = SignedRun::new();
    let event = signed.number("SELECT seq FROM events WHERE body LIKE '%\"replied\"%'");
    for change in ["UPDATE blobs SET text = text || '!'", "DELETE FROM blobs"] {
        let sql = format!("{change} WHERE text LIKE 'A long reply%'");
        assert_fault(&fault_after(&signed, &sql), "blob", event);
    }
}

#[test]
fn a_changed_transcript_is_noticed() {
    for sql in [
        "UPDATE transcripts SET body = replace(body, 'A', 'No')",
        "UPDATE transcripts SET step = 2",
        "DELETE FROM transcripts",
    ] {
        assert_eq!(fault_after(&SignedRun::new(), sql), json!({"kind": "transcript", "entry": 1}));
    }
}

#[test]
fn a_changed_listing_is_noticed() {
    let sql = "UPDATE runs SET summary = replace(summary, 'completed', 'failed')";
    assert_eq!(fault_after(&SignedRun::new(), sql), json!({"kind": "summary"}));
}

#[test]
fn a_record_fits_no_other_run() {
    let signed = SignedRun::new();
    signed.sandbox.exits(0, &["run", "Another task", "--team", "solo"]);
    let sql =
        "UPDATE events SET (body, hash) = (SELECT body, hash FROM events WHERE run = 1 AND seq = 4)
        WHERE run = 2 AND seq = 4";
    assert_fault(&fault_after(&signed, sql), "changed", 4);

    let sql = ["events", "transcripts", "seals"]
        .map(|table| format!("DELETE FROM {table} WHERE run = 2; UPDATE {table} SET run = 2;"));
    assert_fault(&fault_after(&signed, &sql.concat()), "changed", 1);
    rehash(&signed.journal(), 2);
    assert_fault(&fault_after(&signed, ""), "forged", 1);
}
