//! Verifies a record line by line, and finds the first place where it differs from what was signed.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::anchor::AnchoredLength;
use super::blobs_in;
use super::chain::{ChainHeads, digest};
use crate::store::{PublicKey, RecordLine};

/// The result of verifying a record.
pub type Verification = Result<Verified, RecordFault>;

/// A record that is as it was signed.
#[derive(Debug)]
pub struct Verified {
    pub key: PublicKey,
    /// How the run had stopped, if it had.
    pub status: Option<String>,
    /// Whether an anchor confirms that the record isn't an earlier state of a longer one.
    pub anchored: bool,
    /// When the export was made, if it is one.
    pub exported: Option<String>,
    pub reclaims: Vec<Reclaim>,
    pub(in crate::store) head: ChainHeads,
}

/// A point at which the run's owner took it over with a new token or key.
#[derive(Debug, Serialize)]
pub struct Reclaim {
    /// The number of the event that records the takeover.
    pub event: u64,
    /// The key that signed the events before it.
    pub earlier_key: String,
}

impl Verified {
    pub fn run(&self) -> &str {
        &self.head.run
    }

    pub fn events(&self) -> u64 {
        self.head.events.length
    }
}

/// Why a record doesn't verify. `event` is the first event that can't be trusted.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RecordFault {
    #[error("event {event} was changed, or comes from another run")]
    Changed { event: u64 },
    #[error("event {event} was removed")]
    Removed { event: u64 },
    #[error("event {event} was reordered: another stands in its place")]
    Reordered { event: u64 },
    #[error("a long text of event {event} is missing or damaged")]
    Blob { event: u64 },
    #[error("entry {entry} of the transcripts was changed, removed or moved")]
    Transcript { entry: u64 },
    #[error(
        "event {event}, or something stored with it up to event {last}, doesn't match its signature"
    )]
    /// The hashes are consistent but the signature is not, so the change can only be traced to a
    /// transaction.
    Forged { event: u64, last: u64 },
    #[error("event {event} is signed by an unknown key, {key}")]
    UnknownKey { event: u64, key: String },
    #[error("a signature is missing at event {event}")]
    Unsigned { event: u64 },
    #[error("its end was cut off at event {event}: it had {events} events and {seals} signatures")]
    CutOff { event: u64, events: u64, seals: u64 },
    #[error("its row in the list of runs was changed")]
    Summary,
    #[error("it has no signed end, so it may have been cut off at event {event}")]
    Endless { event: u64 },
    #[error("something that was never signed was added before event {event}")]
    Added { event: u64 },
    #[error("line {line}, at event {event}, can't be read")]
    Unreadable { event: u64, line: u64 },
}

/// A verification in progress. It is given a record's lines in order, and keeps the first fault.
pub(in crate::store) struct Verifier {
    /// The key that must have signed the end of the record.
    key: Option<PublicKey>,
    /// The key that signed the last transaction, and the first event that it signed.
    signer: Option<(PublicKey, u64)>,
    reclaims: Vec<Reclaim>,
    head: ChainHeads,
    fault: Option<RecordFault>,
    /// The lengths of the two chains at the last seal.
    sealed: ChainLengths,
    /// The hash of the run's summary, as the last seal has it.
    summary: String,
    blobs: HashSet<String>,
    /// The blobs that the last event named, and that haven't come yet.
    missing_blobs: HashSet<String>,
    status: Option<String>,
    end: Option<ExportEnd>,
}

/// The numbers of events and of transcript entries at some point of a record.
#[derive(Clone, Copy, Default, PartialEq)]
struct ChainLengths {
    events: u64,
    entries: u64,
}

/// What the last line of an export says.
struct ExportEnd {
    exported: String,
    anchored: bool,
}

impl Verifier {
    /// Starts to verify a run. With no `key`, every signature counts as that of an unknown key.
    pub fn new(run: &str, key: Option<PublicKey>) -> Self {
        Self {
            key,
            signer: None,
            reclaims: Vec::new(),
            head: ChainHeads::new(run),
            fault: None,
            sealed: ChainLengths::default(),
            summary: String::new(),
            blobs: HashSet::new(),
            missing_blobs: HashSet::new(),
            status: None,
            end: None,
        }
    }

    /// Checks the next line. After a fault, it only looks for an event that seemed to be removed
    /// but was moved.
    pub fn add_line(&mut self, line: &RecordLine) {
        match (&self.fault, line) {
            (None, _) => self.fault = self.check(line).err(),
            (&Some(RecordFault::Removed { event }), RecordLine::Event { body, .. })
                if parse(body)["seq"] == event =>
            {
                self.fault = Some(RecordFault::Reordered { event });
            }
            _ => {}
        }
    }

    /// Notes a fault at the next event, unless there is an earlier one.
    pub fn fail(&mut self, fault: impl FnOnce(u64) -> RecordFault) {
        self.fault.get_or_insert(fault(self.head.events.length + 1));
    }

    /// Ends the verification of a journal. `summary` is the hash of the run's row in the list of
    /// runs.
    pub fn close_journal(
        mut self,
        anchored_length: Option<AnchoredLength>,
        summary: &str,
    ) -> Verification {
        self.check_signer();
        if let Some(AnchoredLength { seals, events }) =
            anchored_length.filter(|anchored_length| anchored_length.seals > self.head.seals)
        {
            let event = self.sealed.events + 1;
            self.fail(|_| RecordFault::CutOff { event, events, seals });
        }
        let is_listed_truly = self.summary == summary;
        let verified = self.close(anchored_length.is_some())?;
        if is_listed_truly { Ok(verified) } else { Err(RecordFault::Summary) }
    }

    /// Checks that the lines so far end with a seal by the expected key, over a run's row with the
    /// hash `summary`. More lines may follow.
    pub fn check_sealed(&mut self, summary: &str) -> Result<(), RecordFault> {
        self.check_signer();
        self.fault.clone().map_or(Ok(()), Err)?;
        let event = self.sealed.events + 1;
        require(self.end.is_none(), RecordFault::Added { event })?;
        require(
            self.sealed.events > 0 && self.sealed == self.lengths(),
            RecordFault::Unsigned { event },
        )?;
        require(self.summary == summary, RecordFault::Summary)
    }

    pub fn head(&self) -> &ChainHeads {
        &self.head
    }

    /// Ends the verification of an export, which must have a signed last line.
    pub fn close_export(mut self) -> Verification {
        self.check_signer();
        if self.end.is_none() {
            self.fail(|event| RecordFault::Endless { event });
        }
        let anchored = self.end.as_ref().is_some_and(|end| end.anchored);
        self.close(anchored)
    }

    /// Checks that the expected key signed the last transaction. Each key vouches for the one
    /// before it, so only the last has to be known.
    fn check_signer(&mut self) {
        if let Some((signer, event)) = self.signer.filter(|(signer, _)| self.key != Some(*signer)) {
            self.fault.get_or_insert(RecordFault::UnknownKey { event, key: signer.to_string() });
        }
    }

    /// Accepts the key of the next seal. The key may change only in a transaction that reclaims the
    /// run from the previous key.
    fn admit_signer(&mut self, key: &str, event: u64) -> Result<(), RecordFault> {
        let unknown = || RecordFault::UnknownKey { event, key: key.to_owned() };
        let parsed = key.parse().ok().filter(|parsed: &PublicKey| parsed.to_string() == key);
        let key = parsed.ok_or_else(unknown)?;
        match self.signer {
            Some((signer, _)) if signer == key => return Ok(()),
            Some((signer, since)) => {
                let reclaim = self.reclaims.last().filter(|reclaim| reclaim.event >= event);
                if reclaim.is_none_or(|reclaim| reclaim.earlier_key != signer.to_string()) {
                    let earlier = RecordFault::UnknownKey { event: since, key: signer.to_string() };
                    return Err(if self.key == Some(key) { earlier } else { unknown() });
                }
            }
            None => {}
        }
        self.signer = Some((key, event));
        Ok(())
    }

    fn close(self, anchored: bool) -> Verification {
        let is_sealed = self.sealed.events > 0 && self.sealed == self.lengths();
        let Self { key, head, fault, status, end, sealed, reclaims, .. } = self;
        let sealing_key = if is_sealed { key } else { None };
        match (fault, sealing_key) {
            (Some(fault), _) => Err(fault),
            (None, None) => Err(RecordFault::Unsigned { event: sealed.events + 1 }),
            (None, Some(key)) => Ok(Verified {
                key,
                status,
                anchored,
                exported: end.map(|end| end.exported),
                reclaims,
                head,
            }),
        }
    }

    fn check(&mut self, line: &RecordLine) -> Result<(), RecordFault> {
        let last = self.head.events.length;
        let entry = self.head.entries.length + 1;
        let event = last + 1;
        require(self.end.is_none(), RecordFault::Added { event })?;
        let is_blob = matches!(line, RecordLine::Blob { .. });
        require(is_blob || self.missing_blobs.is_empty(), RecordFault::Blob { event: last })?;
        match line {
            RecordLine::Run { .. } => Err(RecordFault::Added { event }),
            RecordLine::Event { body, hash } => self.on_event(body, hash),
            RecordLine::Blob { hash, text } => {
                require(self.missing_blobs.remove(hash), RecordFault::Added { event })?;
                require(hex::encode(digest(text)) == *hash, RecordFault::Blob { event: last })
            }
            RecordLine::Entry { step, take, position, body, hash } => {
                let link = self.head.push_entry(*step, *take, *position, body);
                require(hex::encode(link) == *hash, RecordFault::Transcript { entry })
            }
            RecordLine::Seal { number, events, entries, summary, key, signature } => {
                require(*events <= last, RecordFault::Removed { event })?;
                require(*entries < entry, RecordFault::Transcript { entry })?;
                // A fault in a transaction without events is reported at the event before it.
                let event = (self.sealed.events + 1).min(last);
                self.head.seals += 1;
                require(*number == self.head.seals, RecordFault::Unsigned { event })?;
                self.admit_signer(key, event)?;
                self.sealed = ChainLengths { events: *events, entries: *entries };
                self.summary.clone_from(summary);
                let is_signed = self.is_signed(&self.head.seal(summary), signature);
                require(
                    is_signed && self.sealed == self.lengths(),
                    RecordFault::Forged { event, last },
                )
            }
            RecordLine::End { exported, anchored, signature } => {
                self.end = Some(ExportEnd { exported: exported.clone(), anchored: *anchored });
                let message = self.head.end(exported, *anchored);
                require(self.is_signed(&message, signature), RecordFault::Endless { event })
            }
        }
    }

    fn on_event(&mut self, body: &str, hash: &str) -> Result<(), RecordFault> {
        let link = self.head.events.push(body);
        let event = self.head.events.length;
        let json = parse(body);
        match json["seq"].as_u64() {
            // The event counts as removed unless it turns up later.
            Some(seq) if seq > event => return Err(RecordFault::Removed { event }),
            Some(seq) if seq < event => return Err(RecordFault::Reordered { event }),
            _ => require(hex::encode(link) == hash, RecordFault::Changed { event })?,
        }
        let named = blobs_in(&json).into_iter();
        self.missing_blobs = named.filter(|blob| self.blobs.insert(blob.clone())).collect();
        if json["event"] == "reclaimed" {
            let earlier_key = json["earlier_key"].as_str().unwrap_or_default().to_owned();
            self.reclaims.push(Reclaim { event, earlier_key });
        }
        if matches!(json["event"].as_str(), Some("run_stopped" | "run_resumed")) {
            self.status = json["stop"]["status"].as_str().map(str::to_owned);
        }
        Ok(())
    }

    fn lengths(&self) -> ChainLengths {
        ChainLengths { events: self.head.events.length, entries: self.head.entries.length }
    }

    fn is_signed(&self, message: &str, signature: &str) -> bool {
        let signature = hex::decode(signature).unwrap_or_default();
        self.signer.is_some_and(|(key, _)| key.verifies(message.as_bytes(), &signature))
    }
}

fn require(holds: bool, fault: RecordFault) -> Result<(), RecordFault> {
    if holds { Ok(()) } else { Err(fault) }
}

fn parse(body: &str) -> Value {
    serde_json::from_str(body).unwrap_or_default()
}
