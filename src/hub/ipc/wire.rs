//! The messages between a hub and a client, which are sent as lines of JSON.
//!
//! The hub opens with a [`Greeting`], the client answers with a [`Hello`], and the hub sends its
//! first [`HubMessage`]. From then on the client sends commands. To leave, it closes its sending
//! half of the connection.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use rustix::process::Pid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::token::Token;
use crate::engine::{CommandError, EventEnvelope, OperatorCommand};
use crate::project::{Error, Relayed, Result};
use crate::store::TranscriptEntry;

pub(in crate::hub) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The hub's first message. Its format must never change, so that any two versions can detect that
/// they differ.
#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct Greeting {
    version: String,
    pid: u32,
}

/// A client's answer to the [`Greeting`], with which it authenticates.
#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct Hello {
    pub token: Token,
    #[serde(rename = "presence")]
    pub role: ClientRole,
}

/// Whether a client counts as an attached operator, which decides how the run's asks are handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientRole {
    /// The client shows asks to a person, so they wait for an answer.
    Operator,
    /// The client only sends a command or prints progress, so the run stays detached.
    #[serde(rename = "visitor")]
    Observer,
}

/// A client's command.
#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct CommandMessage {
    /// Set if the command comes from another machine, which sends it again after a dropped link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(flatten)]
    pub command: OperatorCommand,
}

/// A message from a hub to a client, after the greeting.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::hub) enum HubMessage {
    /// All events up to `seq` are in the journal, and the following updates continue from there.
    Stored {
        run: String,
        seq: u64,
    },
    Update(Arc<Update>),
    /// A run that is to start on a host is waiting, for this reason.
    Starting(String),
    WrongToken,
    Failed(Relayed),
    /// The hub is closing the connection, and has sent every update.
    Bye,
}

impl Greeting {
    pub fn ours() -> Self {
        Self { version: VERSION.to_owned(), pid: std::process::id() }
    }

    pub fn process(&self) -> Option<Pid> {
        Pid::from_raw(self.pid.try_into().ok()?)
    }

    pub fn check_version(self) -> Result<()> {
        let Self { version, pid } = self;
        if version == VERSION {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "the run's hub is harness-tui {version}, and this is {VERSION}; use that version, or \
             interrupt the run with `kill {pid}`, which keeps its work, and resume it"
        )))
    }
}

pub(in crate::hub) fn encode_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

pub(in crate::hub) fn write(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode_line(value)?)
}

pub(in crate::hub) fn read<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    from.read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

/// What a client receives from a hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// A new event. It is already in the journal, with every text that it refers to.
    Record(Box<EventEnvelope>),
    /// Streamed output of a step. It reaches the journal within a moment, and at the latest when
    /// its attempt ends.
    Activity(TranscriptEntry),
    /// This client fell behind. It has received every event, but some activity is only in the
    /// journal.
    Skipped,
    /// A command from this client was carried out. Its events came before this update.
    Accepted,
    Refused(CommandError),
    /// The hub can't go on, most likely for a full disk. The run can be resumed later.
    Broken(String),
    /// The state of the link to the run's host. A client of a remote run gets one when it joins.
    Link(LinkState),
}

/// Whether this machine's copy of a remote run follows its host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Connecting,
    /// The host answers, but isn't ready, as when its pod is starting. The text says so.
    Waiting(String),
    /// The last attempt to connect has failed, and more will follow. The text says why.
    Unreachable(String),
    UpToDate,
}

impl LinkState {
    /// Why the copy may be out of date, if that is worth telling.
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Waiting(text) | Self::Unreachable(text) => Some(text),
            Self::Connecting | Self::UpToDate => None,
        }
    }
}
