//! The signed record, through the real binary.

mod exports;
mod keys;
mod tampering;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::programs::rig::assert_has;
use crate::support::model::{Answer, Model};
use crate::support::sandbox::Sandbox;

/// A project with one run, which has long texts and a transcript.
struct SignedRun {
    sandbox: Sandbox,
    model: Model,
}

impl SignedRun {
    fn new() -> Self {
        Self::playing(0, [Answer::text("A long reply. ".repeat(40))])
    }

    fn playing(code: i32, answers: impl IntoIterator<Item = Answer>) -> Self {
        let signed = Self { sandbox: Sandbox::new(), model: Model::play(answers) };
        signed.sandbox.config(&signed.model.config("openai"));
        signed.sandbox.exits(code, &["run", "Do the task", "--team", "solo"]);
        signed
    }

    fn journal(&self) -> Connection {
        Connection::open(self.sandbox.layout().journal()).unwrap()
    }

    fn number(&self, sql: &str) -> u64 {
        self.journal().query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

/// The fault that `verify --json` reports.
#[track_caller]
fn fault(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.exits(1, &[&["verify", "--json"], args].concat()).json()["fault"].take()
}

#[track_caller]
fn assert_fault(fault: &Value, kind: &str, event: u64) {
    assert_eq!((&fault["kind"], &fault["event"]), (&json!(kind), &json!(event)), "{fault}");
}

fn public_key(sandbox: &Sandbox) -> String {
    sandbox.exits(0, &["verify", "--public-key"]).stdout.trim().to_owned()
}
