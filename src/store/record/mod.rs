//! A run's signed record: one sequence of lines, whether it is read from the journal or from an
//! export. This module signs, verifies and exports it.

pub(super) mod anchor;
pub(super) mod chain;
pub(super) mod cursor;
pub(super) mod signer;
pub(super) mod verifier;

use std::io::{self, BufRead, Read as _};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::anchor::AnchoredLength;
use self::chain::digest;
use self::cursor::RecordCursor;
use self::verifier::{Verified, Verifier};
use super::{Error, Journal, PublicKey, RecordFault, Result, RunId, Signer, Verification};
use crate::engine::StoredText;
use crate::text::decode;

/// The version of the format of an export.
const FORMAT: u32 = 1;
/// The longest line of an export that is read, in MiB.
const LINE_MIB: u64 = 256;
const LINE_BYTES: u64 = LINE_MIB << 20;

/// A line of an export. Bodies are the stored bytes; hashes, keys and signatures are hexadecimal.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

    /// The key that must have signed a run: its host's if it ran on one, and otherwise the user's.
    pub fn expected_key(&self, run: &RunId, state_folder: &Path) -> Result<Option<PublicKey>> {
        Ok(match self.layout.remote_run(run)? {
            Some(remote) => remote.key,
            None => Signer::existing(state_folder)?.map(|signer| signer.public_key()),
        })
    }

    /// Signs that the run's record ends where it does now, if it verifies under this user's key.
    pub fn signed_end(&self, run: &RunId, state_folder: &Path) -> Result<Option<RecordLine>> {
        let signer = Signer::open(state_folder)?;
        let verification = self.verify(run, state_folder, Some(signer.public_key()))?;
        Ok(verification.ok().map(|verified| sign_end(&verified, &signer)))
    }

    /// Passes a run's lines to `write`, even if they are damaged. Only a record that verifies gets a
    /// signed end. For a run on a host, that is the one which the host signed when the run stopped.
    pub fn export<E: From<Error>>(
        &self,
        run: &RunId,
        state_folder: &Path,
        mut write: impl FnMut(&RecordLine) -> Visited<E>,
    ) -> std::result::Result<Verification, E> {
        let key = self.expected_key(run, state_folder)?;
        write(&RecordLine::Run { format: FORMAT, run: run.to_string() })?;
        let verification = self.verify_lines(run, state_folder, key, &mut write)?;
        if let Ok(verified) = &verification {
            let end = match self.layout.remote_run(run)? {
                Some(remote) => remote.signed_end,
                None => Some(sign_end(verified, &Signer::open(state_folder)?)),
            };
            end.iter().try_for_each(write)?;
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
        let summary = hex::encode(digest(&self.summary_text(run)?));
        Ok(verifier.close_journal(anchored_length, &summary))
    }

    /// Visits all of a run's lines in order.
    pub(super) fn each_line<E: From<Error>>(
        &self,
        run: &RunId,
        visit: impl FnMut(RecordLine) -> Visited<E>,
    ) -> Visited<E> {
        self.read_on(run, &mut RecordCursor::default(), visit)
    }
}

/// The last line of an export, which says that nothing follows.
fn sign_end(verified: &Verified, signer: &Signer) -> RecordLine {
    let exported = format!("{:.0}", Timestamp::now());
    let anchored = verified.anchored;
    let signature = signer.sign(verified.head.end(&exported, anchored).as_bytes());
    RecordLine::End { exported, anchored, signature: hex::encode(signature) }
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
