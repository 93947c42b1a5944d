//! What a hub and a client say to each other, as lines of JSON.
//!
//! The hub opens with a [`Greeting`], the client answers with a [`Hello`], and the hub with its first
//! [`Message`]. From then on the client sends commands, and closes its half of the line to leave.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use rustix::process::Pid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::token::Token;
use crate::hub::Update;
use crate::project::{Error, Relayed, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Keeps its form in every version, so that any two can tell that they differ.
#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct Greeting {
    version: String,
    pid: u32,
}

#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct Hello {
    pub token: Token,
    #[serde(rename = "presence")]
    pub role: ClientRole,
}

/// What a client means for the run's asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientRole {
    /// It shows them to a person, so they wait.
    Operator,
    /// It gives a command or prints progress, and the run stays detached.
    #[serde(rename = "visitor")]
    Observer,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::hub) enum HubMessage {
    /// All up to this record is in the journal, and the updates that follow go on from there.
    Stored {
        run: String,
        seq: u64,
    },
    Update(Arc<Update>),
    WrongToken,
    Failed(Relayed),
    /// Nothing has been left unsaid.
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
