//! A run's signed record: one sequence of lines, whether it is read from the journal or from an
//! export. This module signs, verifies and exports it.

pub(super) mod anchor;
pub(super) mod chain;
pub(super) mod signer;
pub(super) mod verifier;

use std::collections::HashSet;
use std::io::{self, BufRead, Read as _};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::anchor::AnchoredLength;
use self::chain::digest;
use self::verifier::Verifier;
use super::{Error, Journal, PublicKey, RecordFault, Result, RunId, Signer, Verification};
use crate::engine::StoredText;
use crate::text::decode;

/// The version of the format of an export.
const FORMAT: u32 = 1;
/// The longest line of an export that is read, in MiB.
const LINE_MIB: u64 = 256;
const LINE_BYTES: u64 = LINE_MIB << 20;

/// A line of an export. Bodies are the stored bytes; hashes, keys and signatures are hexadecimal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum RecordLine {
    /// The first line of an export.
    Run {
        format: u32,
        run: String,
    },
    Event {
        body: String,
        hash: String,
    },
    /// A long text. It follows the first event that names it.
    Blob {
        hash: String,
        text: String,
    },
    /// An entry of a step's transcript.
    Entry {
        step: usize,
        take: usize,
        position: u64,
        body: String,
        hash: String,
    },
    /// The signature of one transaction, over both chains at these lengths.
    Seal {
        number: u64,
        events: u64,
        entries: u64,
        summary: String,
        key: String,
        signature: String,
    },
    /// The exporter's signed statement that nothing follows. `anchored` says whether an anchor
    /// confirmed that.
    End {
        exported: String,
        anchored: bool,
        signature: String,
    },
}

type Visited<E> = std::result::Result<(), E>;

impl Journal {
    /// Checks a run against `key`, and its end against the anchor in the state folder.
    pub fn verify(
        &self,
        run: &RunId,
        state_folder: &Path,
        key: Option<PublicKey>,
    ) -> Result<Verification> {
        self.verify_lines(run, state_folder, key, |_| Ok(()))
    }

    /// The key that the run's last transaction names as its signer. Only [`Journal::verify`] shows
    /// whether that key really signed it.
    pub fn signer_of(&self, run: &RunId) -> Result<Option<PublicKey>> {
        let sql = "SELECT lower(hex(key)) FROM seals WHERE run = ? ORDER BY number DESC LIMIT 1";
        let keys: Vec<(String,)> = self.query(sql, [self.run_key(run)?])?;
        Ok(keys.first().and_then(|(key,)| key.parse().ok()))
    }

    /// Passes a run's lines to `write`, even if they are damaged. Only a record that verifies under
    /// this user's key gets a signed end.
    pub fn export<E: From<Error>>(
        &self,
        run: &RunId,
        state_folder: &Path,
        mut write: impl FnMut(&RecordLine) -> Visited<E>,
    ) -> std::result::Result<Verification, E> {
        let signer = Signer::existing(state_folder)?;
        write(&RecordLine::Run { format: FORMAT, run: run.to_string() })?;
        let verification = self.verify_lines(
            run,
            state_folder,
            signer.as_ref().map(Signer::public_key),
            &mut write,
        )?;
        if let (Ok(verified), Some(signer)) = (&verification, signer) {
            let exported = format!("{:.0}", Timestamp::now());
            let anchored = verified.anchored;
            let signature = signer.sign(verified.head.end(&exported, anchored).as_bytes());
            write(&RecordLine::End { exported, anchored, signature: hex::encode(signature) })?;
        }
        Ok(verification)
    }

    fn verify_lines<E: From<Error>>(
        &self,
        run: &RunId,
        state_folder: &Path,
        key: Option<PublicKey>,
        mut also: impl FnMut(&RecordLine) -> Visited<E>,
    ) -> std::result::Result<Verification, E> {
        // Read the anchor first, so that a live run's anchor is never ahead of the journal that we
        // see.
        let anchored_length = AnchoredLength::read(&self.anchor_path(run, state_folder)?)?;
        let _read_transaction = self.begin_read()?;
        let mut verifier = Verifier::new(run.as_str(), key);
        self.each_line(run, |line| {
            verifier.add_line(&line);
            also(&line)
        })?;
        let row: Vec<(String,)> =
            self.query("SELECT summary FROM runs WHERE id = ?", [run.as_str()])?;
        let summary: String = row.iter().map(|(summary,)| hex::encode(digest(summary))).collect();
        Ok(verifier.close_journal(anchored_length, &summary))
    }

    /// Visits a run's lines in order. Each seal comes after what its transaction stored, and
    /// anything that no seal covers comes last.
    pub(super) fn each_line<E: From<Error>>(
        &self,
        run: &RunId,
        mut visit: impl FnMut(RecordLine) -> Visited<E>,
    ) -> Visited<E> {
        let run = self.run_key(run)?;
        let mut next_event = i64::MIN;
        let mut next_entry = i64::MIN;
        let mut blobs = HashSet::new();
        let mut up_to = |events: i64, entries: i64, seal: Option<RecordLine>| {
            let sql = "SELECT body, hash FROM events
                WHERE run = ? AND seq BETWEEN ? AND ? ORDER BY seq";
            self.each_row(sql, (run, next_event, events), |(body, hash): (String, Vec<u8>)| {
                let named = blobs_in(&serde_json::from_str(&body).unwrap_or_default());
                visit(RecordLine::Event { body, hash: hex::encode(hash) })?;
                named.into_iter().filter(|hash| blobs.insert(hash.clone())).try_for_each(|hash| {
                    let sql = "SELECT hash, text FROM blobs WHERE hash = ?";
                    self.each_row(sql, [hash], |(hash, text)| {
                        visit(RecordLine::Blob { hash, text })
                    })
                })
            })?;
            let sql = "SELECT step, take, position, body, lower(hex(hash)) FROM transcripts
                WHERE run = ? AND number BETWEEN ? AND ? ORDER BY number";
            self.each_row(
                sql,
                (run, next_entry, entries),
                |(step, take, position, body, hash)| {
                    visit(RecordLine::Entry { step, take, position, body, hash })
                },
            )?;
            next_event = next_event.max(events.saturating_add(1));
            next_entry = next_entry.max(entries.saturating_add(1));
            seal.map_or(Ok(()), &mut visit)
        };
        let sql = "SELECT number, events, entries, lower(hex(summary)), lower(hex(key)),
            lower(hex(signature)) FROM seals WHERE run = ? ORDER BY number";
        self.each_row(sql, [run], |(number, events, entries, summary, key, signature)| {
            let seal = RecordLine::Seal { number, events, entries, summary, key, signature };
            up_to(u64::cast_signed(events), u64::cast_signed(entries), Some(seal))
        })?;
        up_to(i64::MAX, i64::MAX, None)
    }
}

/// Checks an export against `key`, holding one line at a time.
pub fn verify_export(mut file: impl BufRead, key: Option<PublicKey>) -> io::Result<Verification> {
    let mut verifier: Option<Verifier> = None;
    let mut bytes = Vec::new();
    for number in 1.. {
        bytes.clear();
        let length = (&mut file).take(LINE_BYTES).read_until(b'\n', &mut bytes)? as u64;
        if length == LINE_BYTES {
            return Err(io::Error::other(format!("line {number} is longer than {LINE_MIB} MiB")));
        }
        if length == 0 {
            break;
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        match (serde_json::from_str(&decode(&bytes)), &mut verifier) {
            (Ok(RecordLine::Run { format: FORMAT, run }), None) => {
                verifier = Some(Verifier::new(&run, key))
            }
            (Ok(RecordLine::Run { .. }), None) => {
                return Err(io::Error::other("a newer harness-tui wrote it"));
            }
            (_, None) => break,
            (Ok(line), Some(verifier)) => verifier.add_line(&line),
            (Err(_), Some(verifier)) => {
                verifier.fail(|event| RecordFault::Unreadable { event, line: number })
            }
        }
    }
    verifier
        .map(Verifier::close_export)
        .ok_or_else(|| io::Error::other("it isn't an export in JSON Lines"))
}

/// The hashes of the long texts in an event, found by shape so that no kind of event is missed.
pub(super) fn blobs_in(json: &Value) -> Vec<String> {
    match json {
        Value::Object(fields) => {
            match fields.contains_key("blob").then(|| StoredText::deserialize(json)) {
                Some(Ok(StoredText::Long { blob, .. })) => vec![blob],
                _ => fields.values().flat_map(blobs_in).collect(),
            }
        }
        Value::Array(items) => items.iter().flat_map(blobs_in).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Vec::new(),
    }
}
